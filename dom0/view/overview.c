#include "dom0/view/overview.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/trace/index/cache_dir.h"
#include "formats/base/hash.h"
#include "formats/base/io.h"

#define DIRECTORY "overview"
#define MAX_DIR_BYTES (2 * XT_GIB)
#define MAX_FILE_BYTES (MAX_DIR_BYTES / 2)
#define TILE_BYTES (XT_TILE_COLUMNS * sizeof(struct xt_pixel))

enum {
	/* It changes with the layout, or with what the rasteriser paints. */
	VERSION = 3,
	/* The finest level has up to this many in the longest range that is quick to replay. */
	COLUMNS_IN_QUICK_RANGE = 1024,
	MIN_COLUMNS = 4096,
	TRACE_BYTES_FOR_A_BYTE = 32,
	CHECKSUM_PIECE_WORDS = 8192,
};

/* It is written last. */
struct header {
	uint64_t fingerprint;
	uint64_t thread_count;
	uint64_t checksum; /* of all that follows the header */
};

static uint64_t count_tiles(const struct xt_overview *overview, unsigned int level)
{
	return ((overview->finest.count - 1) >> level) / XT_TILE_COLUMNS + 1;
}

static unsigned int count_levels(const struct xt_overview *overview)
{
	return 65 - __builtin_clzll((overview->finest.count - 1) | 1);
}

static uint64_t locate(const struct xt_overview *overview, unsigned int level, uint64_t tile,
		       size_t lane)
{
	while (level--)
		tile += count_tiles(overview, level);
	return sizeof(struct header) + (tile * overview->lane_count + lane) * TILE_BYTES;
}

static uint64_t locate_threads(const struct xt_overview *overview)
{
	return locate(overview, count_levels(overview), 0, 0);
}

int xt_overview_read(const struct xt_overview *overview, uint16_t lane, const struct xt_grid *grid,
		     struct xt_pixel *pixels, struct xt_error *err)
{
	for (uint64_t done = 0; done < grid->count;) {
		uint64_t within = (grid->first + done) % XT_TILE_COLUMNS;
		uint64_t count = xt_min(XT_TILE_COLUMNS - within, grid->count - done);
		uint64_t tile = locate(overview, grid->shift - overview->finest.shift,
				       (grid->first + done) / XT_TILE_COLUMNS, lane);

		if (xt_pread_all(overview->fd, pixels + done, count * sizeof(*pixels),
				 tile + within * sizeof(*pixels)))
			return XT_FAIL_ERRNO(err, "read-failed", "cannot read the overview");
		done += count;
	}
	return 0;
}

static int fail_writing(struct xt_error *err)
{
	return XT_FAIL_ERRNO(err, "no-temporary",
			     "cannot write the overview, which needs free space in TMPDIR");
}

static int write_pixels(void *context, size_t lane, uint64_t column, const struct xt_pixel *pixels,
			size_t count, struct xt_error *err)
{
	const struct xt_overview *overview = context;

	for (size_t done = 0; done < count; done += XT_TILE_COLUMNS) {
		if (xt_pwrite_all(overview->fd, pixels + done,
				  xt_min(count - done, XT_TILE_COLUMNS) * sizeof(*pixels),
				  locate(overview, 0, (column + done) / XT_TILE_COLUMNS, lane)))
			return fail_writing(err);
	}
	return 0;
}

static int halve_tiles(const struct xt_overview *overview, unsigned int level, uint64_t tile,
		       size_t lane)
{
	struct xt_pixel pixels[2 * XT_TILE_COLUMNS] = { 0 };

	for (uint64_t i = 0; i < 2 && 2 * tile + i < count_tiles(overview, level - 1); i++) {
		if (xt_pread_all(overview->fd, pixels + i * XT_TILE_COLUMNS, TILE_BYTES,
				 locate(overview, level - 1, 2 * tile + i, lane)))
			return -1;
	}
	for (size_t i = 0; i < XT_TILE_COLUMNS; i++)
		pixels[i] = xt_pixels_join(&pixels[2 * i]);
	return xt_pwrite_all(overview->fd, pixels, TILE_BYTES, locate(overview, level, tile, lane));
}

static int add_coarser_levels(const struct xt_overview *overview)
{
	for (unsigned int level = 1; level < count_levels(overview); level++) {
		for (uint64_t i = 0; i < count_tiles(overview, level) * overview->lane_count; i++) {
			if (halve_tiles(overview, level, i / overview->lane_count,
					i % overview->lane_count))
				return -1;
		}
	}
	return 0;
}

/* Returns 0, or -1 with errno set. */
static int compute_checksum(const struct xt_overview *overview, uint64_t thread_count,
			    uint64_t *checksum)
{
	uint64_t end = locate_threads(overview) + thread_count * sizeof(struct xt_thread_name);
	uint64_t words[CHECKSUM_PIECE_WORDS];

	*checksum = end;
	for (uint64_t at = sizeof(struct header); at < end; at += sizeof(words)) {
		size_t len = xt_min(end - at, sizeof(words));
		size_t count = (len - 1) / sizeof(*words) + 1;

		words[count - 1] = 0;
		if (xt_pread_all(overview->fd, words, len, at))
			return -1;
		*checksum = xt_hash_words(*checksum, words, count);
	}
	return 0;
}

static int write_header(const struct xt_overview *overview, uint64_t fingerprint)
{
	struct header header = { fingerprint, overview->threads.count };

	return compute_checksum(overview, header.thread_count, &header.checksum)
		       ?: xt_pwrite_all(overview->fd, &header, sizeof(header), 0);
}

static int paint(struct xt_overview *overview, const struct xt_cursor *whole,
		 const struct xt_view_lanes *lanes, struct xt_error *err)
{
	struct xt_thread_names *threads = &overview->threads;
	const struct xt_painting painting = {
		lanes, NULL, lanes->count, overview->finest, "", threads, overview, write_pixels,
	};

	/* A full disk shows now, and not after the replay. */
	errno = posix_fallocate(overview->fd, 0, (off_t)locate_threads(overview));
	if (errno)
		return fail_writing(err);
	if (xt_paint(&painting, whole, err))
		return -EIO;
	if (add_coarser_levels(overview) ||
	    xt_pwrite_all(overview->fd, threads->list, threads->count * sizeof(*threads->list),
			  locate_threads(overview)))
		return fail_writing(err);
	return 0;
}

static bool load(struct xt_overview *overview, uint64_t fingerprint)
{
	struct xt_thread_names *threads = &overview->threads;
	struct header header;
	uint64_t checksum = 0;

	if (xt_pread_all(overview->fd, &header, sizeof(header), 0) ||
	    header.fingerprint != fingerprint || header.thread_count > XT_MAX_THREAD_NAMES ||
	    compute_checksum(overview, header.thread_count, &checksum) ||
	    checksum != header.checksum)
		return false;

	struct xt_thread_name *list = calloc(header.thread_count + 1, sizeof(*list));
	if (!list || xt_pread_all(overview->fd, list, header.thread_count * sizeof(*list),
				  locate_threads(overview))) {
		free(list);
		return false;
	}
	*threads = (struct xt_thread_names){ list, header.thread_count };
	return true;
}

static uint64_t take_fingerprint(const struct xt_trace *trace, const struct xt_view_lanes *lanes)
{
	uint64_t hash = XT_DIGEST(VERSION, xt_trace_digest(trace));

	XT_EACH (lane, lanes->list, lanes->count)
		hash = XT_DIGEST(hash, lane->kind, lane->host, lane->from_time, lane->to_time);
	return hash;
}

/* Returns false if it can be neither loaded from the cache nor built there. */
static bool take_from_cache(struct xt_overview *overview, const struct xt_cursor *whole,
			    const struct xt_view_lanes *lanes)
{
	uint64_t fingerprint = take_fingerprint(whole->trace, lanes);
	int dir = xt_cache_dir_open(DIRECTORY, true);
	struct xt_error unused;
	char name[24];

	if (dir < 0)
		return false;
	snprintf(name, sizeof(name), "%016" PRIx64, fingerprint);
	overview->fd = xt_cache_dir_open_file(dir, name);

	bool is_there = load(overview, fingerprint);
	if (!is_there) {
		xt_close(&overview->fd);
		overview->fd = xt_cache_dir_create_file(dir, name);
		is_there = overview->fd >= 0 && paint(overview, whole, lanes, &unused) == 0 &&
			   write_header(overview, fingerprint) == 0;
	}
	if (!is_there)
		unlinkat(dir, name, 0);
	xt_cache_dir_prune(dir, MAX_DIR_BYTES);
	return is_there;
}

int xt_overview_open(struct xt_overview *overview, const struct xt_cursor *whole,
		     const struct xt_view_lanes *lanes, struct xt_error *err)
{
	const struct xt_trace *trace = whole->trace;
	uint64_t bytes = xt_trace_weigh(trace, xt_trace_range(trace));

	*overview = (struct xt_overview){ -1, lanes->count };
	if (bytes <= XT_QUICK_BYTES || !lanes->count)
		return 0;

	/* The coarser levels together are as large as the finest. */
	uint64_t affordable = xt_min(bytes / TRACE_BYTES_FOR_A_BYTE, MAX_FILE_BYTES) / 2 /
			      sizeof(struct xt_pixel) / lanes->count;
	uint64_t wished = bytes / XT_QUICK_BYTES * COLUMNS_IN_QUICK_RANGE;
	overview->finest =
		xt_grid_fit(0, trace->end_time, xt_max(xt_min(wished, affordable), MIN_COLUMNS));
	if (trace->options.capture.index_from_bytes != UINT64_MAX &&
	    take_from_cache(overview, whole, lanes))
		return 0;

	xt_overview_close(overview);
	overview->fd = xt_source_create_copy(&trace->hosts->segments->capture->source, err);
	return overview->fd < 0 ? -EIO : paint(overview, whole, lanes, err);
}

void xt_overview_close(struct xt_overview *overview)
{
	xt_close(&overview->fd);
	free(overview->threads.list);
	overview->threads = (struct xt_thread_names){ 0 };
}
