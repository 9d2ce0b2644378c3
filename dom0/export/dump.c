/*
 * Dumping: every event that passes the cursor, as a line
 *
 * Merging must be done in order, but it is the lesser part. So the caller's thread merges events
 * into batches, and it and one more thread turn whichever batch is waiting into text and write
 * those that are ready, in order. Neither has a fixed share, so both stay busy, whether the
 * filter, the spelling or the output is the slow part.
 */
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

#include "dom0/export/event_format.h"
#include "dom0/export/export.h"
#include "formats/base/io.h"

enum {
	BATCHES = 8,
	BATCH_EVENTS = 2048,
	/* The longest record, or an old one with the padding that has its high halves. */
	COPIED_WORDS = 3 + XT_LEGACY_V3_VALUES + 1 + XT_LEGACY_V3_VALUES,
	LONGEST_COPY_BYTES = sizeof(struct xt_ctf_record) + XT_MAX_EVENT_BYTES,
	LONG_COPIES_BYTES = 3 * LONGEST_COPY_BYTES,
	CACHE_LINE_BYTES = 64,
};

_Static_assert(COPIED_WORDS * 4 <= XT_REPLAY_READABLE_BYTES, "a copy would read too far");

struct batch {
	_Alignas(CACHE_LINE_BYTES) size_t count;
	bool is_formatted;
	struct xt_buffer text;
	struct {
		struct xt_event event;
		uint32_t record[COPIED_WORDS];
	} copies[BATCH_EVENTS];
	size_t long_used;
	uint8_t *long_copies; /* of nodes' and foreign records; made when one is first met */
};

struct dumper {
	/* Only the merging thread uses these. */
	struct batch *filling;
	struct xt_event_format *own_formatter;
	bool stop;
	bool has_helper;
	pthread_t helper;

	_Alignas(CACHE_LINE_BYTES) struct xt_event_format *helper_formatter;
	int fd;
	pthread_mutex_t lock; /* for all that follows, and each batch's is_formatted */
	pthread_cond_t changed;
	/* Counts of batches: written <= taken <= filled. */
	uint64_t filled;
	uint64_t taken;
	uint64_t written;
	bool is_writing;
	bool is_over;
	int failure; /* an errno */
	struct batch batches[BATCHES];
};

static void write_batch(struct dumper *dumper, struct batch *batch)
{
	int failure = dumper->failure ?: batch->text.failed ? ENOMEM : 0;

	dumper->is_writing = true;
	pthread_mutex_unlock(&dumper->lock);
	if (!failure && xt_write_all(dumper->fd, batch->text.data, batch->text.len))
		failure = errno;
	pthread_mutex_lock(&dumper->lock);
	dumper->is_writing = false;
	dumper->failure = failure;
	batch->is_formatted = false;
	dumper->written++;
}

static void format_batch(struct dumper *dumper, struct xt_event_format *formatter,
			 struct batch *batch)
{
	pthread_mutex_unlock(&dumper->lock);
	batch->text.len = 0;
	for (size_t i = 0; i < batch->count; i++)
		xt_event_format_add(formatter, &batch->copies[i].event, &batch->text);
	pthread_mutex_lock(&dumper->lock);
	batch->is_formatted = true;
}

/* With the lock held: do one thing that is waiting to be done, or wait for a change. */
static void work(struct dumper *dumper, struct xt_event_format *formatter)
{
	struct batch *oldest = &dumper->batches[dumper->written % BATCHES];

	if (oldest->is_formatted && !dumper->is_writing) {
		write_batch(dumper, oldest);
	} else if (dumper->taken < dumper->filled) {
		format_batch(dumper, formatter, &dumper->batches[dumper->taken++ % BATCHES]);
	} else {
		pthread_cond_wait(&dumper->changed, &dumper->lock);
		return;
	}
	pthread_cond_signal(&dumper->changed);
}

static void *help(void *context)
{
	struct dumper *dumper = context;

	pthread_mutex_lock(&dumper->lock);
	while (!dumper->is_over)
		work(dumper, dumper->helper_formatter);
	pthread_mutex_unlock(&dumper->lock);
	return NULL;
}

/* Pass on the batch that was being filled, and work until at most @backlog are unwritten. */
static void hand_over(struct dumper *dumper, uint64_t backlog)
{
	pthread_mutex_lock(&dumper->lock);
	dumper->filled++;
	pthread_cond_signal(&dumper->changed);
	while (dumper->filled - dumper->written > backlog)
		work(dumper, dumper->own_formatter);
	dumper->stop = dumper->failure;
	dumper->filling = &dumper->batches[dumper->filled % BATCHES];
	pthread_mutex_unlock(&dumper->lock);
	dumper->filling->count = 0;
	dumper->filling->long_used = 0;
}

static void *copy_long(struct batch *batch, const void *data, size_t len)
{
	void *copy = batch->long_copies + batch->long_used;

	batch->long_used += xt_round_up(len, sizeof(uint64_t));
	assert(batch->long_used <= LONG_COPIES_BYTES);
	return len ? memcpy(copy, data, len) : copy;
}

static __attribute__((noinline)) void take_long_event(struct dumper *dumper,
						      const struct xt_event *event)
{
	struct batch *batch = dumper->filling;
	struct xt_event *copy = &batch->copies[batch->count].event;

	batch->long_copies = batch->long_copies ?: malloc(LONG_COPIES_BYTES);
	if (!batch->long_copies) {
		batch->text.failed = true;
		return;
	}

	struct xt_ctf_record *record = copy_long(batch, event->ctf, sizeof(*record));
	record->payload.data = copy_long(batch, record->payload.data, record->payload.len);
	*copy = *event;
	copy->ctf = record;
	if (++batch->count == BATCH_EVENTS ||
	    batch->long_used + LONGEST_COPY_BYTES > LONG_COPIES_BYTES)
		hand_over(dumper, BATCHES - 1);
}

static void take_event(void *context, const struct xt_event *event)
{
	struct dumper *dumper = context;
	struct batch *batch = dumper->filling;

	if (event->ctf) {
		take_long_event(dumper, event);
		return;
	}

	size_t at = batch->count++;
	batch->copies[at].event = *event;
	batch->copies[at].event.record = batch->copies[at].record;
	memcpy(batch->copies[at].record, event->record, sizeof(batch->copies[at].record));
	if (batch->count == BATCH_EVENTS)
		hand_over(dumper, BATCHES - 1);
}

static int run(struct dumper *dumper, struct xt_cursor *cursor, struct xt_error *err)
{
	/* Without the helper it is only slower. */
	dumper->has_helper = pthread_create(&dumper->helper, NULL, help, dumper) == 0;
	int result = xt_cursor_replay(
		cursor, &(struct xt_listener){ take_event, dumper, &dumper->stop }, err);
	hand_over(dumper, 0);

	pthread_mutex_lock(&dumper->lock);
	dumper->is_over = true;
	pthread_cond_signal(&dumper->changed);
	pthread_mutex_unlock(&dumper->lock);
	if (dumper->has_helper)
		pthread_join(dumper->helper, NULL);
	return result;
}

static int fail_writing(int failure, struct xt_error *err)
{
	errno = failure;
	return failure == ENOMEM ? XT_FAIL_MEMORY(err)
				 : XT_FAIL_ERRNO(err, "write-failed", "cannot write the events");
}

static int dump_with(struct dumper *dumper, struct xt_cursor *cursor, const char *heading,
		     struct xt_error *err)
{
	struct xt_decode_stats stats = { 0 };

	if (!dumper->own_formatter || !dumper->helper_formatter)
		return XT_FAIL_MEMORY(err);
	if (xt_write_all(dumper->fd, heading, strlen(heading)))
		return fail_writing(errno, err);

	int result = run(dumper, cursor, err);
	if (result || dumper->failure)
		return result ?: fail_writing(dumper->failure, err);
	xt_event_format_add_decode_stats(dumper->own_formatter, &stats);
	xt_event_format_add_decode_stats(dumper->helper_formatter, &stats);
	xt_cursor_explain(cursor, &stats);
	return 0;
}

int xt_dump(struct xt_cursor *cursor, enum xt_line_style style, int fd, struct xt_error *err)
{
	struct dumper *dumper = aligned_alloc(CACHE_LINE_BYTES, sizeof(*dumper));
	if (!dumper)
		return XT_FAIL_MEMORY(err);

	memset(dumper, 0, sizeof(*dumper));
	dumper->filling = dumper->batches;
	dumper->own_formatter = xt_event_format_create(cursor->trace, cursor->schemas, style);
	dumper->helper_formatter = xt_event_format_create(cursor->trace, cursor->schemas, style);
	dumper->fd = fd;
	pthread_mutex_init(&dumper->lock, NULL);
	pthread_cond_init(&dumper->changed, NULL);

	int result = dump_with(dumper, cursor, xt_lines_borrow_heading(style), err);
	for (size_t i = 0; i < BATCHES; i++) {
		xt_buffer_release(&dumper->batches[i].text);
		free(dumper->batches[i].long_copies);
	}
	xt_event_format_destroy(dumper->own_formatter);
	xt_event_format_destroy(dumper->helper_formatter);
	pthread_cond_destroy(&dumper->changed);
	pthread_mutex_destroy(&dumper->lock);
	free(dumper);
	return result;
}
