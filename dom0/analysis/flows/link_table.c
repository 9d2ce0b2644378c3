#include "dom0/analysis/flows/link_table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dom0/trace/index/cache_dir.h"
#include "dom0/trace/index/index.h"
#include "dom0/trace/input/scratch.h"
#include "formats/base/hash.h"
#include "formats/base/io.h"
#include "formats/base/units.h"

#define DIRECTORY "links"
#define MAX_DIR_BYTES (4 * XT_GIB)
/* A trace up to this size has its temporary table in memory, and so needs no TMPDIR. */
#define MAX_SMALL_TRACE_BYTES (16 * XT_MIB)

enum {
	/* It changes with the file's layout, or with what the matcher finds. */
	VERSION = 2,
};

struct xt_link_table {
	struct xt_cursor *cursor;
	struct xt_link_file file;
	struct xt_buffer bytes; /* of the block that was read last */
};

static struct xt_link_file name_file(const struct xt_trace *trace)
{
	return (struct xt_link_file){ -1, XT_DIGEST(VERSION, XT_INDEX_VERSION, trace->start_time,
						    xt_trace_digest(trace)) };
}

/* Returns the cache's directory, or -1 if this trace is to have nothing there. */
static int open_dir(const struct xt_trace *trace, const struct xt_link_file *file, char name[24])
{
	snprintf(name, 24, "%016" PRIx64, file->fingerprint);
	for (size_t i = 0; i < trace->options.recording_count; i++) {
		if (xt_scratch_holds(trace->options.capture.scratch,
				     trace->options.recordings[i]->dir))
			return -1;
	}
	return xt_trace_weigh(trace, xt_trace_range(trace)) >=
			       trace->options.capture.index_from_bytes / XT_NODE_INDEX_SHARE
		       ? xt_cache_dir_open(DIRECTORY, true)
		       : -1;
}

static bool load(const struct xt_trace *trace, struct xt_link_file *file)
{
	char name[24];
	int dir = open_dir(trace, file, name);

	file->fd = xt_cache_dir_open_file(dir, name);
	xt_close(&dir);
	if (!xt_link_file_load(file))
		xt_link_file_close(file);
	return file->fd >= 0;
}

/* Match, and write @file if it is open. It is closed if that fails, and *@failure is the errno. */
static int match(struct xt_cursor *cursor, const struct xt_match_listener *listener,
		 struct xt_link_file *file, int *failure, struct xt_error *err)
{
	struct xt_link_writer *writer =
		file->fd < 0 ? NULL : xt_link_writer_create(file, cursor->trace);
	struct xt_requests own = { .max_ranked = 1 };
	const struct xt_match_listener pairing = { .requests = &own };
	const struct xt_requests *requests = listener ? listener->requests : &own;

	int result = xt_match(cursor, listener ?: &pairing, writer, &file->given_up, err);
	if (result == 0 && requests && xt_cursor_is_everything(cursor))
		file->requests = xt_requests_save(requests);
	xt_requests_release(&own);
	*failure = writer ? xt_link_writer_finish(writer, result == 0) : ENOMEM;
	if (result || *failure)
		xt_close(&file->fd);
	return result;
}

/* @file is left closed if the cache cannot have it. With no @listener, nothing is then matched. */
static int match_into_cache(struct xt_cursor *cursor, const struct xt_match_listener *listener,
			    struct xt_link_file *file, struct xt_error *err)
{
	char name[24];
	int dir = open_dir(cursor->trace, file, name);
	int result = 0;

	file->fd = xt_cache_dir_create_file(dir, name);
	if (listener || file->fd >= 0)
		result = match(cursor, listener, file, &(int){ 0 }, err);
	if (dir < 0)
		return result;
	if (file->fd < 0)
		unlinkat(dir, name, 0);
	xt_cache_dir_prune(dir, MAX_DIR_BYTES);
	return result;
}

/* With no cache the table goes to TMPDIR, or to memory if it is small or there is no space. */
static int build(const struct xt_cursor *cursor, struct xt_link_file *file, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_cursor unfiltered = xt_cursor_within(cursor, 0, UINT64_MAX);
	bool is_small = xt_trace_weigh(trace, xt_trace_range(trace)) <= MAX_SMALL_TRACE_BYTES;
	int failure = 0;

	int result = match_into_cache(&unfiltered, NULL, file, err);
	for (int in_memory = is_small; result == 0 && file->fd < 0 && in_memory < 2; in_memory++) {
		xt_link_file_close(file);
		file->fd = in_memory ? memfd_create("links", MFD_CLOEXEC)
				     : xt_temporary_create(xt_trace_borrow_name(trace), err);
		failure = errno;
		if (file->fd >= 0)
			result = match(&unfiltered, NULL, file, &failure, err);
	}
	errno = failure;
	return result || file->fd >= 0
		       ? result
		       : XT_FAIL_ERRNO(err, "no-temporary",
				       "cannot keep the table of links, in TMPDIR or in memory");
}

static void explain_limit(const struct xt_trace *trace, uint64_t given_up)
{
	if (given_up)
		xt_note(&trace->options.capture.notes, "match-limit",
			"%s sends and receives were let go to make room, so an other end that came much later has no link; `xentrail sender` would still find it",
			xt_format_count(given_up).text);
}

int xt_links_stream(struct xt_cursor *cursor, const struct xt_match_listener *listener,
		    struct xt_error *err)
{
	struct xt_link_file file = name_file(cursor->trace);

	int result = load(cursor->trace, &file)
			     ? xt_match(cursor, listener, NULL, &file.given_up, err)
			     : match_into_cache(cursor, listener, &file, err);
	if (result == 0)
		explain_limit(cursor->trace, file.given_up);
	xt_link_file_close(&file);
	return result;
}

int xt_link_table_open(struct xt_cursor *cursor, struct xt_link_table **out, struct xt_error *err)
{
	struct xt_link_table *table = malloc(sizeof(*table));

	if (!table)
		return XT_FAIL_MEMORY(err);
	*table = (struct xt_link_table){ cursor, name_file(cursor->trace) };
	if (!load(cursor->trace, &table->file) && build(cursor, &table->file, err)) {
		xt_link_table_close(table);
		return -EIO;
	}
	*out = table;
	return 0;
}

void xt_link_table_close(struct xt_link_table *table)
{
	if (!table)
		return;
	xt_link_file_close(&table->file);
	xt_buffer_release(&table->bytes);
	free(table);
}

struct xt_cursor *xt_link_table_borrow_cursor(const struct xt_link_table *table)
{
	return table->cursor;
}

int xt_link_table_find_requests(struct xt_link_table *table, struct xt_requests *requests,
				struct xt_error *err)
{
	struct xt_cursor *cursor = table->cursor;

	if (table->file.requests.is_known && !requests->chooses && xt_cursor_is_everything(cursor))
		return xt_requests_restore(requests, &table->file.requests, cursor, err);
	return xt_requests_gather(requests, cursor, xt_trace_range(cursor->trace), err);
}

void xt_link_table_explain(const struct xt_link_table *table)
{
	explain_limit(table->cursor->trace, table->file.given_up);
}

bool xt_link_table_has_given_up(const struct xt_link_table *table)
{
	return table->file.given_up;
}

static bool is_of(const struct xt_link_block *block, uint64_t kind, struct xt_range range)
{
	return block->kind == kind && block->span.from_time <= range.to_time &&
	       block->span.to_time >= range.from_time;
}

const struct xt_link_block *xt_link_table_next(const struct xt_link_table *table,
					       const struct xt_link_block *block,
					       enum xt_link_block_kind kind, struct xt_range range)
{
	const struct xt_link_file *file = &table->file;

	for (size_t i = block ? block - file->blocks + 1 : 0; i < file->block_count; i++) {
		if (is_of(&file->blocks[i], kind, range))
			return &file->blocks[i];
	}
	return NULL;
}

/* The saved table is removed, so that the next command makes it afresh. */
static int fail_damaged(const struct xt_link_table *table, struct xt_error *err)
{
	char name[24];
	int dir = open_dir(table->cursor->trace, &table->file, name);

	unlinkat(dir, name, 0);
	xt_close(&dir);
	return XT_FAIL(err, EBADMSG, "damaged",
		       "the table of links does not fit the trace; try again");
}

/*
 * One trace always gives the same file, so the question goes on in a new one, with the directory
 * that it has. Another process may have made it already, as in the viewer.
 */
static int replace_file(struct xt_link_table *table, const struct xt_link_block *block,
			struct xt_error *err)
{
	struct xt_link_file fresh = { -1, table->file.fingerprint };
	int result = 0;

	if (!load(table->cursor->trace, &fresh) ||
	    !xt_link_file_read(fresh.fd, block, &table->bytes)) {
		xt_link_file_close(&fresh);
		result = build(table->cursor, &fresh, err);
		if (result == 0 && !xt_link_file_read(fresh.fd, block, &table->bytes))
			result = table->bytes.failed ? XT_FAIL_MEMORY(err)
						     : fail_damaged(table, err);
	}
	xt_close(&table->file.fd);
	table->file.fd = fresh.fd;
	free(fresh.blocks);
	return result;
}

int xt_link_table_read(struct xt_link_table *table, const struct xt_link_block *block,
		       const struct xt_row_listener *listener, struct xt_error *err)
{
	if (!xt_link_file_read(table->file.fd, block, &table->bytes) &&
	    replace_file(table, block, err))
		return -EIO;

	int result = xt_link_block_decode(table->cursor->trace, block->kind,
					  xt_buffer_borrow(&table->bytes), listener);
	return result == -ENOMEM ? XT_FAIL_MEMORY(err) : result ? fail_damaged(table, err) : 0;
}

int xt_link_table_scan(struct xt_link_table *table, enum xt_link_block_kind kind,
		       struct xt_range range, const struct xt_row_listener *listener,
		       struct xt_error *err)
{
	for (const struct xt_link_block *block = NULL;
	     (block = xt_link_table_next(table, block, kind, range));) {
		if (xt_link_table_read(table, block, listener, err))
			return -EIO;
	}
	return 0;
}

struct slice {
	const struct xt_link_search *search;
	struct xt_range wanted;
};

static void widen_slice(void *context, const struct xt_actor *actor, struct xt_range span)
{
	struct slice *slice = context;
	const struct xt_link_search *search = slice->search;
	uint64_t from = xt_max(span.from_time, search->range.from_time);
	uint64_t to = xt_min(span.to_time, search->range.to_time);

	if (from <= to && search->wants(search->listener.context, actor))
		slice->wanted = (struct xt_range){ xt_min(slice->wanted.from_time, from),
						   xt_max(slice->wanted.to_time, to) };
}

int xt_link_table_search(struct xt_link_table *table, const struct xt_link_search *search,
			 struct xt_error *err)
{
	const struct xt_link_file *file = &table->file;
	struct xt_traffic_listener listener = search->listener;

	if (search->goes_back)
		listener.stop = NULL;
	for (size_t i = 0; i < file->block_count && !*search->listener.stop; i++) {
		const struct xt_link_block *block =
			&file->blocks[search->goes_back ? file->block_count - 1 - i : i];
		struct slice slice = { search, { UINT64_MAX } };
		const struct xt_row_listener rows = { &slice, .activity = widen_slice };

		if (is_of(block, XT_BLOCK_ACTIVITY, search->range) &&
		    xt_link_table_read(table, block, &rows, err))
			return -EIO;
		if (slice.wanted.from_time <= slice.wanted.to_time &&
		    xt_traffic_replay(table->cursor, slice.wanted, &listener, err))
			return -EIO;
	}
	return 0;
}

static void fill_stub(void *context, const struct xt_flow_event *event)
{
	if (event->socket && xt_sock_event_compare(event->socket, context) == 0)
		*(struct xt_sock_event *)context = *event->socket;
}

int xt_link_table_fetch(struct xt_link_table *table, struct xt_sock_event *stub,
			struct xt_error *err)
{
	stub->exists = false;
	if (xt_traffic_replay(table->cursor, (struct xt_range){ stub->time, stub->time },
			      &(struct xt_traffic_listener){ fill_stub, stub }, err))
		return -EIO;
	return stub->exists ? 0 : fail_damaged(table, err);
}
