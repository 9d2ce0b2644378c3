/*
 * Properties of reading, on seeded random captures: what was written is what is read, in whatever
 * form it is stored, wherever it is cut, and wherever reading begins.
 */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <zstd.h>

#include "dom0/trace/cursor.h"
#include "dom0/trace/index/index.h"
#include "dom0/trace/inputs.h"
#include "formats/base/hash.h"
#include "tests/unit/support/traces.h"

enum {
	CPUS = 4,
	FIRST_TSC = 5000,
};

/* A record, as it was written or as it was read. */
struct entry {
	uint64_t tsc;
	uint32_t cpu;
	uint32_t words[XT_RECORD_MAX_BYTES / 4];
	size_t end_offset;
	struct xt_vcpu_id running;
};

struct entries {
	struct entry *list;
	size_t count;
	uint64_t from_time; /* earlier events are not kept */
};

static struct entry *add_entry(struct entries *entries, uint32_t cpu, uint64_t tsc,
			       const uint32_t *record)
{
	struct entry *entry = xt_array_grow(&entries->list, entries->count++, sizeof(*entry));

	require(entry);
	entry->tsc = tsc;
	entry->cpu = cpu;
	memcpy(entry->words, record, xt_header_total_words(record[0]) * sizeof(*record));
	return entry;
}

static void invent_record(struct dice *dice, uint64_t *tsc, bool needs_tsc, uint32_t *record)
{
	static const uint32_t ids[] = { 0x81002, 0x8200e, 0x20100d, 0x0100f001,
					0x21011, 0x21101, 0x21231 };
	uint32_t id = ids[roll(dice, XT_COUNT(ids))];
	bool is_runstate = id >> 12 == XT_EVENT_RUNSTATE >> 12;
	uint32_t untimed[1 + XT_RECORD_MAX_WORDS] = { (is_runstate ? 1 : roll(dice, 8)) << 28 |
						      id };
	uint64_t before_tsc = *tsc;

	for (size_t i = 1; i < XT_COUNT(untimed); i++)
		untimed[i] = is_runstate ? 1 << 16 : roll(dice, 1 << 20);
	memcpy(record, untimed, sizeof(untimed));
	if (!needs_tsc && !is_runstate && !roll(dice, 3))
		return;
	*tsc += roll(dice, 40);
	if (!needs_tsc && !roll(dice, 50))
		xt_loss_encode(record,
			       &(struct xt_loss){ 1 + roll(dice, 9), { 2, 0 }, before_tsc, *tsc });
	else
		xt_record_copy_with_tsc(record, untimed, *tsc);
}

/* Sparse CPUs, whose windows overlap in time, with some that are empty. */
static struct xt_buffer invent_capture(uint64_t seed, size_t windows, struct entries *written)
{
	struct dice dice = { seed };
	struct xt_buffer file = { 0 };
	uint64_t tscs[CPUS] = { 0 };

	for (size_t i = 0; i < windows; i++) {
		uint32_t place = roll(&dice, CPUS);
		uint32_t cpu = place * place * 400;
		struct xt_buffer records = { 0 };

		for (size_t left = i ? roll(&dice, 12) : 1; left; left--) {
			uint32_t record[XT_RECORD_MAX_BYTES / 4];
			bool is_first = !tscs[place];

			tscs[place] += is_first ? FIRST_TSC : 0;
			invent_record(&dice, &tscs[place], is_first, record);
			xt_buffer_add(&records, record,
				      xt_header_total_words(record[0]) * sizeof(*record));
			add_entry(written, cpu, tscs[place], record)->end_offset =
				file.len + XT_WINDOW_HEADER_BYTES + records.len;
		}
		add_window(&file, cpu, records.data, records.len);
		xt_buffer_release(&records);
	}
	return file;
}

static int compare_entries(const void *first, const void *second)
{
	const struct entry *a = first;
	const struct entry *b = second;

	if (a->tsc != b->tsc)
		return a->tsc < b->tsc ? -1 : 1;
	if (a->cpu != b->cpu)
		return a->cpu < b->cpu ? -1 : 1;
	return a->end_offset < b->end_offset ? -1 : 1;
}

static void keep_event(void *context, const struct xt_event *event)
{
	struct entries *read = context;

	if (xt_event_is_recorded(event) && event->time >= read->from_time)
		add_entry(read, event->cpu, event->tsc, event->record)->running = event->running;
}

static struct entries read_range(const struct xt_trace *trace, struct xt_range range)
{
	struct entries read = { .from_time = range.from_time };
	struct xt_error err;

	assert_int_equal(xt_trace_replay(trace, range,
					 &(struct xt_listener){ keep_event, &read, NULL }, &err),
			 0);
	return read;
}

static struct entries read_all(const struct xt_trace *trace)
{
	return read_range(trace, xt_trace_range(trace));
}

static void expect_same(const struct entry *a, const struct entry *b)
{
	assert_int_equal(a->tsc, b->tsc);
	assert_int_equal(a->cpu, b->cpu);
	assert_memory_equal(a->words, b->words, sizeof(a->words));
}

/* Of the @written that end within @len bytes. Returns how many that is. */
static size_t expect_capture(struct entries *written, size_t len, struct heard *heard)
{
	struct xt_trace *trace = open_trace("capture", heard);
	struct entries read = read_all(trace);
	size_t count = 0;

	require(written->list);
	qsort(written->list, written->count, sizeof(*written->list), compare_entries);
	for (size_t i = 0; i < written->count; i++) {
		if (written->list[i].end_offset > len)
			continue;
		require(count < read.count);
		expect_same(&read.list[count++], &written->list[i]);
	}
	assert_int_equal(read.count, count);
	assert_int_equal(trace->tally.records, count);
	free(read.list);
	xt_trace_close(trace);
	return count;
}

TEST(what_is_written_is_read_in_time_order_in_either_byte_order)
{
	for (uint64_t seed = 0; seed < 60; seed++) {
		struct entries written = { 0 };
		struct xt_buffer file = invent_capture(seed / 2, 200, &written);
		struct heard heard = { 0 };

		if (seed % 2)
			xt_swap_words((uint32_t *)file.data, file.len / 4);
		write_file("capture", &file);
		assert_int_equal(expect_capture(&written, file.len, &heard), written.count);
		assert_null(strstr(heard.tags, "damaged"));
		xt_buffer_release(&file);
		free(written.list);
	}
}

TEST(a_capture_cut_at_any_offset_gives_its_whole_records_and_one_note)
{
	struct entries written = { 0 };
	struct xt_buffer file = invent_capture(7, 10, &written);
	size_t window_end = 0;

	write_file("capture", &file);
	for (size_t len = XT_WINDOW_HEADER_BYTES; len < file.len; len++) {
		struct heard heard = { 0 };

		if (len > window_end)
			window_end += XT_WINDOW_HEADER_BYTES +
				      ((uint32_t *)file.data)[window_end / 4 + 2];
		write_file("capture", &(struct xt_buffer){ .data = file.data, .len = len });
		expect_capture(&written, len, &heard);

		const char *note = strstr(heard.tags, "cut-short ");
		assert_int_equal(note != NULL, len != window_end);
		assert_true(!note || !strstr(note + 1, "cut-short"));
		assert_null(strstr(heard.tags, "damaged"));
	}
	xt_buffer_release(&file);
	free(written.list);
}

static void expect_range(struct xt_trace *trace, const struct entries *all, uint64_t from_time,
			 uint64_t to_time)
{
	uint64_t first_tsc = trace->hosts->first_tsc;
	size_t count = 0;

	struct entries part = read_range(trace, (struct xt_range){ from_time, to_time });
	for (const struct entry *entry = all->list; entry < all->list + all->count; entry++) {
		if (entry->tsc - first_tsc < from_time || entry->tsc - first_tsc > to_time)
			continue;
		require(count < part.count);
		expect_same(&part.list[count], entry);
		assert_true(xt_is_same_vcpu(part.list[count++].running, entry->running));
	}
	assert_int_equal(part.count, count);
	free(part.list);
}

static void expect_ranges(struct xt_trace *trace, const struct entries *all, struct dice *dice)
{
	assert_true(trace->hosts->segments->capture->scan.checkpoints.count > 5);
	for (size_t i = 0; i < 20; i++) {
		uint64_t from_time = roll(dice, trace->end_time);

		expect_range(trace, all, from_time, from_time + roll(dice, 300));
	}
}

TEST(a_seek_gives_the_same_events_as_reading_from_the_start_even_past_damage)
{
	for (uint64_t seed = 0; seed < 40; seed++) {
		struct entries written = { 0 };
		struct xt_buffer file = invent_capture(seed, 300, &written);
		struct heard heard = { 0 };
		struct dice dice = { seed };

		require(file.data);
		for (size_t spoiled = 0; spoiled < seed % 4; spoiled++)
			memset(file.data + 500 + roll(&dice, file.len - 600), 0, 60);
		write_file("capture", &file);

		struct xt_trace *trace = open_trace("capture", &heard);
		struct entries all = read_all(trace);
		assert_int_equal(all.count < written.count, seed % 4 != 0);
		expect_ranges(trace, &all, &dice);
		xt_trace_close(trace);
		xt_buffer_release(&file);
		free(all.list);
		free(written.list);
	}
}

static struct xt_trace *open_indexed(bool expects_index)
{
	static struct heard heard;
	struct xt_trace_options options = make_trace_options(&heard);
	struct xt_trace *trace = NULL;
	struct xt_error err;
	char cache[512];

	heard = (struct heard){ 0 };
	options.capture.index_from_bytes = 0;
	require(getcwd(cache, sizeof(cache)) && setenv("XDG_CACHE_HOME", cache, 1) == 0);
	require(xt_trace_open((const char *[]){ "capture" }, 1, &options, &trace, &err) == 0);
	assert_int_equal(trace->hosts->segments->capture->was_indexed, expects_index);
	return trace;
}

static void write_in_frames(const struct xt_buffer *plain)
{
	const size_t frame_bytes = 300000;
	struct xt_buffer packed = { 0 };

	for (size_t at = 0; at < plain->len; at += frame_bytes) {
		size_t space = ZSTD_compressBound(frame_bytes);
		uint8_t *frame = xt_buffer_reserve(&packed, space);

		packed.len += ZSTD_compress(frame, space, plain->data + at,
					    xt_min(frame_bytes, plain->len - at), 1);
	}
	write_file("capture", &packed);
	xt_buffer_release(&packed);
}

TEST(with_an_index_a_seek_unpacks_only_the_frames_that_it_needs)
{
	struct entries written = { 0 };
	struct xt_buffer file = invent_capture(3, 40000, &written);
	struct dice dice = { 3 };

	write_in_frames(&file);
	struct xt_trace *trace = open_indexed(false);
	struct entries all = read_all(trace);
	assert_int_equal(all.count, written.count);
	xt_trace_close(trace);

	trace = open_indexed(true);
	const struct xt_source *source = &trace->hosts->segments->capture->source;
	require(source->block_count >= 4);
	expect_range(trace, &all, trace->end_time / 10 * 9, trace->end_time);
	assert_false(source->is_block_copied[0] || source->is_block_copied[1]);
	assert_true(source->is_block_copied[source->block_count - 1]);
	expect_ranges(trace, &all, &dice);
	xt_trace_close(trace);
	xt_buffer_release(&file);
	free(all.list);
	free(written.list);
}

/* One cursor's work, and a digest of all that it was given. */
struct job {
	struct xt_cursor cursor;
	uint64_t digest;
	uint64_t events;
	int result;
};

static void digest_interval(void *context, const struct xt_interval *interval)
{
	struct job *job = context;

	job->digest =
		XT_DIGEST(job->digest, interval->state, interval->from_time, interval->to_time);
}

static void digest_event(void *context, const struct xt_event *event)
{
	struct job *job = context;

	xt_cursor_follow(&job->cursor, event);
	if (!xt_cursor_has_event(&job->cursor, event))
		return;
	job->digest = XT_DIGEST(job->digest, event->time, event->cpu, xt_event_id(event));
	job->events++;
}

static void *run_job(void *context)
{
	struct job *job = context;
	struct xt_cursor *cursor = &job->cursor;
	struct xt_error err;

	job->result = xt_cursor_add_filter(cursor, "event !~ \"hvm.*\"", &(size_t){ 0 }, &err) ||
		      xt_cursor_prepare(cursor, &err) ||
		      xt_cursor_track(cursor, false, digest_interval, job, &err) ||
		      xt_trace_replay(cursor->trace, cursor->range,
				      &(struct xt_listener){ digest_event, job }, &err) ||
		      xt_cursor_finish_host(cursor, 0, false, &err);
	xt_cursor_release(cursor);
	return NULL;
}

/* The threads go first, so that they are the ones to unpack whatever is unpacked on demand. */
static void expect_threads_to_agree(const struct xt_trace *trace,
				    const struct xt_schema_registry *schemas)
{
	const struct xt_cursor whole = { trace, schemas, xt_trace_range(trace) };
	struct job together[4];
	struct job alone[XT_COUNT(together)];
	pthread_t threads[XT_COUNT(together)];

	for (size_t i = 0; i < XT_COUNT(together); i++) {
		together[i] = alone[i] = (struct job){ xt_cursor_within(
			&whole, trace->end_time / 8 * i, trace->end_time) };
		require(pthread_create(&threads[i], NULL, run_job, &together[i]) == 0);
	}
	for (size_t i = 0; i < XT_COUNT(together); i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < XT_COUNT(together); i++) {
		run_job(&alone[i]);
		assert_int_equal(together[i].result | alone[i].result, 0);
		assert_true(alone[i].events > 0);
		assert_int_equal(together[i].digest, alone[i].digest);
	}
}

TEST(cursors_on_several_threads_share_a_compressed_capture)
{
	struct xt_event_set set = xt_xen_events;
	struct entries written = { 0 };
	struct xt_buffer file = invent_capture(3, 20000, &written);

	write_in_frames(&file);
	xt_trace_close(open_indexed(false));

	struct xt_trace *trace = open_indexed(true);
	expect_threads_to_agree(trace,
				&(struct xt_schema_registry){ .sets = &set, .set_count = 1 });
	xt_trace_close(trace);
	xt_buffer_release(&file);
	free(written.list);
}

TEST(cursors_on_several_threads_share_a_recording)
{
	const char *path = "tests/samples/recording-v1";
	struct heard heard = { 0 };
	struct xt_trace_options options = make_trace_options(&heard);
	struct xt_schema_registry schemas = { 0 };
	struct xt_scratch scratch = { 0 };
	struct xt_inputs inputs = { 0 };
	struct xt_trace *trace = NULL;
	struct xt_error err;

	options.capture.scratch = &scratch;
	require(xt_schema_registry_add(&schemas, &xt_xen_events) == 0);
	require(xt_inputs_gather(&inputs, &path, 1, &options.capture, &schemas, &err) == 0);
	options.recordings = inputs.recordings;
	options.recording_count = inputs.recording_count;
	require(xt_trace_open(NULL, 0, &options, &trace, &err) == 0);
	assert_int_equal(trace->run_count, 2);
	expect_threads_to_agree(trace, &schemas);
	xt_trace_close(trace);
	xt_inputs_release(&inputs);
	xt_schema_registry_release(&schemas);
}

TEST(an_index_is_not_trusted_after_a_change_that_keeps_the_length)
{
	struct entries written = { 0 };
	struct xt_buffer file = invent_capture(5, 100, &written);

	write_file("capture", &file);
	xt_trace_close(open_indexed(false));
	xt_trace_close(open_indexed(true));
	require(file.data);
	memset(file.data + file.len / 2, 0, 60);
	write_file("capture", &file);

	struct xt_trace *trace = open_indexed(false);
	assert_int_equal(trace->breaks, 1);
	xt_trace_close(trace);
	xt_buffer_release(&file);
	free(written.list);
}

TEST(checkpoints_thin_out_instead_of_growing_with_the_trace)
{
	struct xt_checkpoint_builder *memory = xt_checkpoint_builder_create(1);
	struct xt_checkpoints checkpoints = { 0 };
	uint64_t offset = 0;

	for (uint32_t vcpu = 0; vcpu < 1000; vcpu++)
		xt_checkpoint_builder_keep(memory, 0, (const uint32_t[]){ 1 << 28 | 0x21101, vcpu },
					   1);
	for (uint32_t tsc = 1; tsc < 3000; tsc++, offset += XT_MIB) {
		xt_checkpoint_builder_set_cpu(memory, 0, tsc, &(struct xt_cpu_state){ 0 });
		assert_int_equal(xt_checkpoints_add(&checkpoints, memory, offset, tsc), 0);
		assert_true(checkpoints.preambles.len < 9 * XT_MIB);
	}
	assert_true(checkpoints.count > 200);
	for (size_t i = 0; i < checkpoints.count; i++) {
		const struct xt_checkpoint *kept = &checkpoints.list[i];
		const uint8_t *end =
			checkpoints.preambles.data + kept->preamble_offset + kept->preamble_len;

		assert_int_equal(xt_record_tsc((const uint32_t *)(end - XT_CPU_STATE_RECORD_BYTES)),
				 kept->tsc);
	}
	xt_checkpoints_release(&checkpoints);
	xt_checkpoint_builder_destroy(memory);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_scratch_dir(what_is_written_is_read_in_time_order_in_either_byte_order),
		in_scratch_dir(a_capture_cut_at_any_offset_gives_its_whole_records_and_one_note),
		in_scratch_dir(
			a_seek_gives_the_same_events_as_reading_from_the_start_even_past_damage),
		in_scratch_dir(with_an_index_a_seek_unpacks_only_the_frames_that_it_needs),
		in_scratch_dir(cursors_on_several_threads_share_a_compressed_capture),
		cmocka_unit_test(cursors_on_several_threads_share_a_recording),
		in_scratch_dir(an_index_is_not_trusted_after_a_change_that_keeps_the_length),
		cmocka_unit_test(checkpoints_thin_out_instead_of_growing_with_the_trace),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
