/* Where indexes are kept, and which file each belongs to. */
#include "dom0/trace/index/index.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <zstd.h>

#include "dom0/trace/index/cache_dir.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

/* File times come from a clock that ticks at least this often. */
#define TICK_NS (20 * XT_NS_PER_MS)
#define DIRECTORY "index"
#define MAX_INDEX_BYTES (64 * XT_MIB)
#define MAX_DIR_BYTES (256 * XT_MIB)

enum {
	SAMPLE_BYTES = 256,
	/* A smaller run is scanned as quickly as its index would be read. */
	MIN_RUN_BYTES = 16 * 1024,
};

/* It begins the index. A zstd frame follows, for the sake of its checksum. */
struct identity {
	char magic[8];
	uint64_t version;
	uint64_t size;
	uint64_t modified_ns;
	uint64_t changed_ns;
	uint64_t digest; /* a run has this instead of the others */
	/* For file systems whose times are coarse. */
	uint8_t head[SAMPLE_BYTES];
	uint8_t tail[SAMPLE_BYTES];
};

struct file_name {
	char text[NAME_MAX + 1];
};

static bool identify(const struct xt_source *source, struct identity *identity)
{
	const struct stat *file = &source->file;
	size_t len = xt_min(file->st_size, SAMPLE_BYTES);

	*identity = (struct identity){ .version = XT_INDEX_VERSION,
				       .size = file->st_size,
				       .modified_ns = xt_timespec_to_ns(file->st_mtim),
				       .changed_ns = xt_timespec_to_ns(file->st_ctim) };
	memcpy(identity->magic, "xtrlindx", sizeof(identity->magic));
	return S_ISREG(file->st_mode) && !source->start &&
	       xt_pread_all(source->file_fd, identity->head, len, 0) == 0 &&
	       xt_pread_all(source->file_fd, identity->tail, len, file->st_size - len) == 0;
}

static struct file_name name_index(const struct xt_file_version *version)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "%" PRIx64 "-%" PRIx64, (uint64_t)version->device,
		 (uint64_t)version->inode);
	return name;
}

static bool read_index(const struct xt_file_version *version, struct xt_buffer *contents)
{
	int dir = xt_cache_dir_open(DIRECTORY, false);
	int fd = xt_cache_dir_open_file(dir, name_index(version).text);
	struct stat file;

	if (fd >= 0 && fstat(fd, &file) == 0 && (uint64_t)file.st_size <= MAX_INDEX_BYTES &&
	    xt_buffer_reserve(contents, file.st_size) &&
	    xt_pread_all(fd, contents->data, file.st_size, 0) == 0)
		contents->len = file.st_size;
	xt_close(&fd);
	xt_close(&dir);
	return contents->len > sizeof(struct identity);
}

static bool unpack(const struct xt_buffer *contents, struct xt_buffer *plain)
{
	const uint8_t *frame = contents->data + sizeof(struct identity);
	size_t frame_len = contents->len - sizeof(struct identity);
	unsigned long long len = ZSTD_getFrameContentSize(frame, frame_len);

	if (len > MAX_INDEX_BYTES || !xt_buffer_reserve(plain, len) ||
	    ZSTD_decompress(plain->data, len, frame, frame_len) != len)
		return false;
	plain->len = len;
	return true;
}

static bool load(const struct xt_file_version *version, const struct identity *identity,
		 struct xt_buffer *plain)
{
	struct xt_buffer contents = { 0 };
	bool is_found = read_index(version, &contents) &&
			memcmp(contents.data, identity, sizeof(*identity)) == 0 &&
			unpack(&contents, plain);

	xt_buffer_release(&contents);
	return is_found;
}

bool xt_index_load(struct xt_source *source, struct xt_scan *scan)
{
	struct xt_buffer plain = { 0 };
	struct identity identity;

	bool is_found = identify(source, &identity) && load(&source->version, &identity, &plain) &&
			xt_index_decode(xt_buffer_borrow(&plain), source, scan);
	xt_buffer_release(&plain);
	return is_found;
}

/* Its index goes by the name of its first file. Returns false if it is not worth one. */
static bool identify_run(const struct xt_run *run, struct identity *identity)
{
	*identity = (struct identity){ .version = XT_INDEX_VERSION, .digest = run->digest };
	memcpy(identity->magic, "xtrlnode", sizeof(identity->magic));
	for (size_t i = 0; i < run->stream_count; i++)
		identity->size += run->streams[i].version.size;
	return identity->size >= MIN_RUN_BYTES && !run->streams->is_unreadable;
}

bool xt_run_index_load(struct xt_run *run)
{
	struct xt_buffer plain = { 0 };
	struct identity identity;

	bool is_found = identify_run(run, &identity) &&
			load(&run->streams->version, &identity, &plain) &&
			xt_run_index_decode(xt_buffer_borrow(&plain), run);
	xt_buffer_release(&plain);
	return is_found;
}

void xt_index_await_rest(uint64_t changed_ns)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	uint64_t age_ns = xt_timespec_to_ns(now) - changed_ns;
	if (age_ns < TICK_NS)
		xt_sleep_ns(TICK_NS - age_ns);
}

static bool pack(const struct xt_buffer *plain, struct xt_buffer *contents)
{
	size_t space_len = ZSTD_compressBound(plain->len);
	uint8_t *space = xt_buffer_reserve(contents, space_len);
	ZSTD_CCtx *compressor = ZSTD_createCCtx();
	bool is_packed = false;

	if (space && compressor && !plain->failed) {
		ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, 1);
		ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
		size_t len = ZSTD_compress2(compressor, space, space_len, plain->data, plain->len);
		is_packed = !ZSTD_isError(len);
		contents->len += is_packed ? len : 0;
	}
	ZSTD_freeCCtx(compressor);
	return is_packed;
}

/* A reader that meets it half written finds the checksum wrong. */
static void write_index(const struct xt_file_version *version, const struct xt_buffer *contents)
{
	struct file_name name = name_index(version);
	int dir = xt_cache_dir_open(DIRECTORY, true);

	if (dir < 0)
		return;

	int fd = xt_cache_dir_create_file(dir, name.text);
	if (fd >= 0 && xt_write_all(fd, contents->data, contents->len))
		unlinkat(dir, name.text, 0);
	xt_close(&fd);
	xt_close(&dir);
}

/* It releases @plain. */
static void save(const struct xt_file_version *version, const struct identity *identity,
		 struct xt_buffer *plain)
{
	struct xt_buffer contents = { 0 };

	xt_buffer_add(&contents, identity, sizeof(*identity));
	if (pack(plain, &contents))
		write_index(version, &contents);
	xt_buffer_release(plain);
	xt_buffer_release(&contents);
}

void xt_index_prune(void)
{
	int dir = xt_cache_dir_open(DIRECTORY, false);

	if (dir >= 0)
		xt_cache_dir_prune(dir, MAX_DIR_BYTES);
}

void xt_index_save(struct xt_source *source, struct xt_scan *scan)
{
	struct xt_buffer plain = { 0 };
	struct identity identity;

	/* Unpacking such a file gives warnings, which a command that used an index would miss. */
	if (source->lacks_end || source->form.old_record_bytes || !identify(source, &identity))
		return;
	xt_index_encode(source, scan, &plain);
	save(&source->version, &identity, &plain);
	xt_index_prune();
}

bool xt_run_index_save(struct xt_run *run)
{
	struct xt_buffer plain = { 0 };
	struct identity identity;

	if (!identify_run(run, &identity))
		return false;
	xt_run_index_encode(run, &plain);
	save(&run->streams->version, &identity, &plain);
	return true;
}
