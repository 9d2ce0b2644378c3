#include "guest-agent/os/images.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/hash.h"
#include "formats/base/io.h"
#include "guest-agent/os/proc.h"

#define MAX_SECTION_BYTES (256 * XT_MIB)
#define MAX_VDSO_BYTES (64 * XT_KIB)

enum {
	MAX_BUILD_ID_BYTES = 64,
};

static struct xt_image *find_known(struct xt_images *images, const uint64_t identity[4])
{
	for (size_t i = 0; i < images->count; i++) {
		if (memcmp(images->all[i].identity, identity, sizeof(images->all[i].identity)) == 0)
			return &images->all[i];
	}
	return NULL;
}

static struct xt_image *add_image(struct xt_images *images, const uint64_t identity[4],
				  const char *path)
{
	char *copy = images->count < XT_MAX_IMAGES ? strdup(path) : NULL;

	if (!copy)
		return NULL;

	struct xt_image *image = &images->all[images->count++];
	*image = (struct xt_image){ .path = copy, .fd = -1, .debug_fd = -1 };
	memcpy(image->identity, identity, sizeof(image->identity));
	return image;
}

struct xt_image *xt_images_find_file(struct xt_images *images, const char *link, const char *path)
{
	int handle = open(link, O_PATH | O_CLOEXEC);
	struct xt_image *image = NULL;
	struct stat status;

	if (handle >= 0 && fstat(handle, &status) == 0 && S_ISREG(status.st_mode)) {
		const uint64_t identity[4] = { status.st_dev, status.st_ino, status.st_mtim.tv_sec,
					       status.st_mtim.tv_nsec };

		image = find_known(images, identity);
		if (!image) {
			image = add_image(images, identity, path);
			/* Reopen the very file that was found to be regular. */
			if (image)
				image->fd = open(xt_proc_path("self/fd/%d", handle).text,
						 O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		}
	}
	xt_close(&handle);
	return image;
}

static char *read_memory(uint32_t pid, uint64_t start, size_t len)
{
	int fd = open(xt_proc_path("%u/mem", pid).text, O_RDONLY | O_CLOEXEC);
	char *bytes = fd >= 0 ? malloc(len) : NULL;

	if (bytes && xt_pread_all(fd, bytes, len, start)) {
		free(bytes);
		bytes = NULL;
	}
	xt_close(&fd);
	return bytes;
}

struct xt_image *xt_images_find_vdso(struct xt_images *images, uint32_t pid, uint64_t start,
				     size_t len)
{
	char *bytes = len <= MAX_VDSO_BYTES ? read_memory(pid, start, len) : NULL;

	if (!bytes)
		return NULL;

	/* Known by its contents, since a process can rewrite its own. */
	uint64_t identity[4] = { 0, 0, len, xt_fnv1a(XT_FNV1A_START, bytes, len) };
	struct xt_image *image = find_known(images, identity);
	if (!image)
		image = add_image(images, identity, "[vdso]");
	if (image && !image->vdso)
		image->vdso = bytes;
	else
		free(bytes);
	return image;
}

/* Charge the sections whose names contain @word to the budget. Returns false if they exceed it. */
static bool charge_sections(struct xt_images *images, Elf *elf, const char *word)
{
	uint64_t total = images->section_bytes;
	size_t names;

	if (!elf || elf_getshdrstrndx(elf, &names))
		return false;
	for (Elf_Scn *section = elf_nextscn(elf, NULL); section && total <= MAX_SECTION_BYTES;
	     section = elf_nextscn(elf, section)) {
		GElf_Shdr header;
		GElf_Chdr packed;
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;

		if (!name || !strstr(name, word) || header.sh_type == SHT_NOBITS)
			continue;
		total += xt_min(header.sh_size, 2 * MAX_SECTION_BYTES);
		if (total <= MAX_SECTION_BYTES && header.sh_flags & SHF_COMPRESSED &&
		    gelf_getchdr(section, &packed))
			total += xt_min(packed.ch_size, 2 * MAX_SECTION_BYTES);
	}
	if (total > MAX_SECTION_BYTES)
		return false;
	images->section_bytes = total;
	return true;
}

/* Read and not mapped: its owner could cut a mapped file short, and so kill us. */
static Elf *begin_elf(struct xt_images *images, int fd)
{
	Elf *elf = fd >= 0 ? elf_begin(fd, ELF_C_READ, NULL) : NULL;

	/* .symtab and .strtab; .dynsym and .dynstr; .eh_frame. */
	if (charge_sections(images, elf, "tab") && charge_sections(images, elf, ".dyn") &&
	    charge_sections(images, elf, ".eh_"))
		return elf;
	elf_end(elf);
	return NULL;
}

static int open_debug_file(Elf *elf)
{
	char path[sizeof(XT_BUILD_ID_DIR "/.debug") + (size_t)2 * MAX_BUILD_ID_BYTES] =
		XT_BUILD_ID_DIR;
	size_t at = strlen(path);
	const void *id;
	ssize_t len = dwelf_elf_gnu_build_id(elf, &id);

	if (len < 2 || len > MAX_BUILD_ID_BYTES)
		return -1;
	for (ssize_t i = 0; i < len; i++)
		at += snprintf(path + at, sizeof(path) - at, "%s%02x", i == 1 ? "/" : "",
			       ((const uint8_t *)id)[i]);
	snprintf(path + at, sizeof(path) - at, ".debug");
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static Dwarf *begin_dwarf(struct xt_images *images, Elf *elf)
{
	return charge_sections(images, elf, "debug_") ? dwarf_begin_elf(elf, DWARF_C_READ, NULL)
						      : NULL;
}

void xt_images_load(struct xt_images *images, struct xt_image *image)
{
	if (image->is_loaded)
		return;
	image->is_loaded = true;
	elf_version(EV_CURRENT);
	image->elf = image->vdso ? elf_memory(image->vdso, image->identity[2])
				 : begin_elf(images, image->fd);
	if (!image->elf)
		return;
	image->eh_frame = dwarf_getcfi_elf(image->elf);
	image->dwarf = begin_dwarf(images, image->elf);
	if (image->dwarf)
		return;
	image->debug_fd = open_debug_file(image->elf);
	image->debug_elf = begin_elf(images, image->debug_fd);
	image->dwarf = begin_dwarf(images, image->debug_elf);
}

uint64_t xt_image_find_address(const struct xt_image *image, uint64_t offset)
{
	GElf_Phdr segment;

	for (int i = 0; image->elf && gelf_getphdr(image->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
			return offset - segment.p_offset + segment.p_vaddr;
	}
	return 0;
}

void xt_images_clear(struct xt_images *images)
{
	XT_EACH (image, images->all, images->count) {
		dwarf_cfi_end(image->eh_frame);
		dwarf_end(image->dwarf);
		elf_end(image->debug_elf);
		elf_end(image->elf);
		xt_close(&image->debug_fd);
		xt_close(&image->fd);
		free(image->vdso);
		free(image->path);
	}
	images->count = 0;
	images->section_bytes = 0;
}
