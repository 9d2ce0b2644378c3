#include "dom0/vmcore/core.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/buffer.h"
#include "formats/base/io.h"
#include "formats/base/units.h"

/* No processor has wider physical addresses. A segment that has none says ~0. */
#define ADDRESS_LIMIT ((uint64_t)1 << 56)

enum {
	CHUNK_BYTES = 256 * 1024,
};

static const struct foreign_format {
	const char *magic;
	const char *name;
	const char *remedy;
} foreign_formats[] = {
	{ "KDUMP   ", "in kdump's compressed format",
	  "take the dump with `makedumpfile -E`, or QEMU's dump-guest-memory without a format" },
	{ "makedumpfile", "in makedumpfile's flattened format",
	  "`makedumpfile -R` rearranges it, which gives ELF if it was taken with -E" },
	{ "\x1f\x8b", "compressed with gzip", "unpack it first" },
	{ "\x28\xb5\x2f\xfd", "compressed with zstd", "unpack it first" },
	{ "\3757zXZ", "compressed with xz", "unpack it first" },
	{ "BZh", "compressed with bzip2", "unpack it first" },
	{ "\x04\x22\x4d\x18", "compressed with lz4", "unpack it first" },
};

bool xt_core_is_zero(const void *bytes, size_t len)
{
	const uint8_t *first = bytes;

	return !len || (!*first && memcmp(first, first + 1, len - 1) == 0);
}

static int check_magic(const struct xt_core *core, struct xt_error *err)
{
	char start[16] = "";

	if (pread(core->fd, start, sizeof(start), 0) < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot read %s", core->name);
	XT_EACH (format, foreign_formats, XT_COUNT(foreign_formats)) {
		if (memcmp(start, format->magic, strlen(format->magic)) == 0)
			return XT_FAIL(err, EBADMSG, "dump-compressed",
				       "%s is %s, and only a plain ELF core can be read; %s",
				       core->name, format->name, format->remedy);
	}
	if (memcmp(start, ELFMAG, SELFMAG) != 0)
		return XT_FAIL(
			err, EBADMSG, "not-a-dump",
			"%s is not an ELF file; give a copy of /proc/vmcore, or what QEMU's dump-guest-memory wrote",
			core->name);
	return 0;
}

static int fail_for_headers(const struct xt_core *core, struct xt_error *err)
{
	return XT_FAIL(
		err, EBADMSG, "bad-dump",
		"the ELF headers of %s are cut or damaged, so no address can be found in it; copy it again",
		core->name);
}

static int check_header(struct xt_core *core, Elf *elf, size_t *count, struct xt_error *err)
{
	GElf_Ehdr header;

	if (!elf || !gelf_getehdr(elf, &header))
		return fail_for_headers(core, err);
	if (header.e_type != ET_CORE || !header.e_phnum)
		return XT_FAIL(
			err, EBADMSG, "not-a-dump",
			"%s is an ELF file, but no dump of a host's memory; one of a guest, as from `xl dump-core`, has none of Xen's",
			core->name);
	if (header.e_ident[EI_DATA] != ELFDATA2LSB || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
		return XT_FAIL(err, EBADMSG, "not-a-dump",
			       "%s or this machine is big-endian, and Xen's rings are not",
			       core->name);
	if (elf_getphdrnum(elf, count) || *count < header.e_phnum)
		return fail_for_headers(core, err);
	if (*count > XT_CORE_MAX_SEGMENTS)
		return XT_FAIL(err, E2BIG, "bad-dump",
			       "%s has %zu segments, and the limit is %d; filter it less",
			       core->name, *count, XT_CORE_MAX_SEGMENTS);
	core->arch = header.e_machine == EM_X86_64    ? "x86_64"
		     : header.e_machine == EM_AARCH64 ? "aarch64"
						      : NULL;
	return 0;
}

/* *@wanted_size becomes the size that the file should have. */
static int read_segments(struct xt_core *core, Elf *elf, uint64_t size, uint64_t *wanted_size,
			 struct xt_error *err)
{
	size_t count = 0;

	int result = check_header(core, elf, &count, err);
	if (result)
		return result;
	core->segments = calloc(count + 1, sizeof(*core->segments));
	if (!core->segments)
		return XT_FAIL_MEMORY(err);

	for (size_t i = 0; i < count; i++) {
		GElf_Phdr load;

		if (!gelf_getphdr(elf, (int)i, &load))
			return fail_for_headers(core, err);
		if (load.p_type != PT_LOAD || !load.p_filesz || load.p_paddr >= ADDRESS_LIMIT ||
		    load.p_filesz >= ADDRESS_LIMIT || load.p_offset >= ADDRESS_LIMIT)
			continue;
		*wanted_size = xt_max(*wanted_size, load.p_offset + load.p_filesz);
		if (load.p_offset < size)
			core->segments[core->count++] =
				(struct xt_core_segment){ load.p_paddr, load.p_offset,
							  xt_min(load.p_filesz,
								 size - load.p_offset) };
	}
	return 0;
}

static int compare_addresses(const void *first, const void *second)
{
	const struct xt_core_segment *a = first;
	const struct xt_core_segment *b = second;

	return XT_COMPARE(a->address, b->address);
}

/* Keep whole pages, each once: kdump lists the kernel's text twice. */
static void tidy_segments(struct xt_core *core)
{
	uint64_t covered = 0;
	size_t kept = 0;

	XT_SORT(core->segments, core->count, compare_addresses);
	for (size_t i = 0; i < core->count; i++) {
		struct xt_core_segment segment = core->segments[i];
		uint64_t from = xt_max(xt_round_up(segment.address, XT_CORE_PAGE_BYTES), covered);
		uint64_t to = (segment.address + segment.len) & ~(uint64_t)(XT_CORE_PAGE_BYTES - 1);

		if (from >= to)
			continue;
		core->segments[kept++] =
			(struct xt_core_segment){ from, segment.offset + (from - segment.address),
						  to - from };
		core->bytes += to - from;
		covered = to;
	}
	core->count = kept;
}

int xt_core_open(struct xt_core *core, const char *path, const struct xt_notes *notes,
		 struct xt_error *err)
{
	uint64_t wanted_size = 0;

	*core = (struct xt_core){ .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK),
				  .name = path };
	if (core->fd < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot read %s", path);
	off_t size = lseek(core->fd, 0, SEEK_END);
	if (size < 0 && errno == ESPIPE)
		return XT_FAIL(err, ESPIPE, "cannot-open",
			       "%s is a pipe, and a dump is read out of order; save it to a file",
			       path);
	int result = check_magic(core, err);
	if (result)
		return result;

	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(core->fd, ELF_C_READ, NULL);
	result = read_segments(core, elf, size, &wanted_size, err);
	elf_end(elf);
	if (result)
		return result;
	tidy_segments(core);
	if (wanted_size > (uint64_t)size)
		xt_note(notes, "dump-truncated",
			"%s is cut short, and lacks its last %s of %s; what is there is read", path,
			xt_format_size(wanted_size - size).text, xt_format_size(wanted_size).text);
	return 0;
}

void xt_core_close(struct xt_core *core)
{
	xt_close(&core->fd);
	free(core->segments);
	core->segments = NULL;
}

static int compare_with_segment(const void *key, const void *element)
{
	const struct xt_core_segment *segment = element;
	uint64_t address = *(const uint64_t *)key;

	return address < segment->address ? -1 : address - segment->address >= segment->len;
}

bool xt_core_read_page(const struct xt_core *core, uint64_t frame, void *page)
{
	uint64_t address = frame * XT_CORE_PAGE_BYTES;
	const struct xt_core_segment *segment = bsearch(&address, core->segments, core->count,
							sizeof(*segment), compare_with_segment);

	if (segment && frame < ADDRESS_LIMIT / XT_CORE_PAGE_BYTES &&
	    xt_pread_all(core->fd, page, XT_CORE_PAGE_BYTES,
			 segment->offset + (address - segment->address)) == 0)
		return true;
	memset(page, 0, XT_CORE_PAGE_BYTES);
	return false;
}

/* The bytes of whole pages from @offset on that are a hole, up to @max_bytes. */
static uint64_t measure_hole(const struct xt_core *core, uint64_t offset, uint64_t max_bytes)
{
	off_t data = lseek(core->fd, (off_t)offset, SEEK_DATA);

	if (data < 0)
		return errno == ENXIO ? max_bytes : 0;
	return xt_min(((uint64_t)data - offset) & ~(uint64_t)(XT_CORE_PAGE_BYTES - 1), max_bytes);
}

/* Returns how many of the pages could not be read. */
static uint64_t visit_chunk(const struct xt_core *core, struct xt_core_segment part, uint8_t *chunk,
			    const struct xt_core_visitor *visitor)
{
	bool is_read = xt_pread_all(core->fd, chunk, part.len, part.offset) == 0;
	uint64_t unreadable = 0;

	for (size_t at = 0; at < part.len; at += XT_CORE_PAGE_BYTES) {
		uint64_t frame = (part.address + at) / XT_CORE_PAGE_BYTES;

		if (is_read || xt_core_read_page(core, frame, chunk + at))
			visitor->page(visitor->context, frame, chunk + at);
		else
			unreadable++;
	}
	return unreadable;
}

int xt_core_scan(const struct xt_core *core, const struct xt_core_visitor *visitor,
		 const struct xt_notes *notes, struct xt_error *err)
{
	uint8_t *chunk = malloc(CHUNK_BYTES);
	uint64_t unreadable = 0;
	uint64_t done = 0;

	if (!chunk)
		return XT_FAIL_MEMORY(err);
	for (size_t i = 0; i < core->count; i++) {
		for (struct xt_core_segment rest = core->segments[i]; rest.len;) {
			uint64_t hole = measure_hole(core, rest.offset, rest.len);
			struct xt_core_segment part = { rest.address, rest.offset,
							hole ?: xt_min(rest.len, CHUNK_BYTES) };

			if (!hole)
				unreadable += visit_chunk(core, part, chunk, visitor);
			rest.address += part.len;
			rest.offset += part.len;
			rest.len -= part.len;
			done += part.len;
			if (visitor->progress)
				visitor->progress(visitor->progress_context, done, core->bytes);
		}
	}
	free(chunk);
	if (unreadable)
		xt_note(notes, "dump-unreadable",
			"%s pages of %s could not be read, and are passed over; check its disk",
			xt_format_count(unreadable).text, core->name);
	return 0;
}
