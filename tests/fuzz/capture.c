/* Any bytes as one capture and as two, replayed in time order from the start and after a seek. */
#include <stdlib.h>

#include "dom0/export/event_format.h"
#include "dom0/trace/replay.h"
#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

enum {
	/* A few compressed bytes can stand for more records than there is time for. */
	MAX_RECORDS = 20000,
	MAX_LINES = 64,
	MAX_FILES = 2,
	CHECKPOINT_SPACING_BYTES = 64,
};

/* Where the intervals of one host's vCPUs have got to, by index. */
struct progress {
	struct xt_coverage coverage;
	uint64_t *times;
	size_t count;
};

struct reading {
	const struct xt_trace *trace;
	struct xt_tracker *trackers[XT_MAX_HOSTS];
	struct progress progress[XT_MAX_HOSTS];
	struct xt_event_format *formatters[XT_LINES_CSV + 1]; /* by style, or NULL */
	uint64_t time;
	uint64_t recorded;
	uint64_t tail_from_time;
	struct xt_buffer tail;
};

static void check_interval(void *context, const struct xt_interval *interval)
{
	struct progress *progress = context;

	while (progress->count <= interval->index) {
		uint64_t *time = xt_array_grow(&progress->times, progress->count++, sizeof(*time));

		assert(time);
		*time = progress->coverage.start_time;
	}
	assert(interval->from_time == progress->times[interval->index]);
	assert(interval->to_time >= interval->from_time && interval->state < XT_RUNSTATE_COUNT);
	progress->times[interval->index] = interval->to_time;
}

static void check_lines(struct reading *reading, const struct xt_event *event)
{
	for (size_t style = 0; style < XT_COUNT(reading->formatters); style++) {
		struct xt_buffer line = { 0 };

		xt_event_format_add(reading->formatters[style], event, &line);
		assert(line.len && line.data[line.len - 1] == '\n');
		check_printable((struct xt_span){ line.data, line.len - 1 });
		if (style == XT_LINES_JSON)
			check_json_object(xt_buffer_borrow(&line));
		xt_buffer_release(&line);
	}
}

static void add_to_tail(struct xt_buffer *tail, const struct xt_event *event)
{
	const uint64_t facts[] = { event->time,		  event->tsc,
				   event->host,		  event->cpu,
				   event->running.domain, event->running.vcpu };

	xt_buffer_add(tail, facts, sizeof(facts));
	xt_buffer_add(tail, event->record,
		      xt_header_total_words(event->record[0]) * sizeof(*event->record));
}

static void callback(void *context, const struct xt_event *event)
{
	struct reading *reading = context;

	assert(event->time >= reading->time && event->time <= reading->trace->end_time);
	assert(event->host < reading->trace->host_count);
	reading->time = event->time;
	xt_tracker_follow(reading->trackers[event->host], event);
	if (!xt_event_is_recorded(event))
		return;
	if (reading->recorded++ < MAX_LINES && reading->formatters[0])
		check_lines(reading, event);
	if (event->time >= reading->tail_from_time)
		add_to_tail(&reading->tail, event);
}

static void replay(struct reading *reading, uint64_t from_time)
{
	const struct xt_trace *trace = reading->trace;
	struct xt_error err = { 0 };

	for (size_t host = 0; host < trace->host_count; host++) {
		struct progress *progress = &reading->progress[host];

		progress->coverage = trace->hosts[host].coverage;
		progress->coverage.start_time = from_time;
		progress->coverage.end_time = trace->end_time;
		reading->trackers[host] =
			xt_tracker_create(&progress->coverage, check_interval, progress);
		assert(reading->trackers[host]);
	}

	int result = xt_trace_replay(trace, (struct xt_range){ from_time, trace->end_time },
				     &(struct xt_listener){ callback, reading, NULL }, &err);
	assert(result == 0);

	for (size_t host = 0; host < trace->host_count; host++) {
		struct progress *progress = &reading->progress[host];
		struct xt_state_stats stats = { 0 };

		result = xt_tracker_finish(reading->trackers[host], &stats);
		assert(result == 0);
		for (size_t i = 0; i < progress->count; i++)
			assert(progress->times[i] == progress->coverage.end_time);
		xt_tracker_destroy(reading->trackers[host]);
		free(progress->times);
	}
}

static void replay_with_lines(struct reading *reading)
{
	struct xt_event_set set = xt_xen_events;
	const struct xt_schema_registry schemas = { .sets = &set, .set_count = 1 };

	for (size_t style = 0; style < XT_COUNT(reading->formatters); style++) {
		reading->formatters[style] =
			xt_event_format_create(reading->trace, &schemas, style);
		assert(reading->formatters[style]);
	}
	replay(reading, 0);
	for (size_t style = 0; style < XT_COUNT(reading->formatters); style++)
		xt_event_format_destroy(reading->formatters[style]);
}

static void check_trace(struct xt_trace *trace)
{
	struct reading whole = { trace, .tail_from_time = trace->end_time - trace->end_time / 3 };
	struct reading sought = whole;

	replay_with_lines(&whole);
	assert(whole.recorded == trace->tally.records);

	replay(&sought, sought.tail_from_time);
	assert(sought.tail.len == whole.tail.len);
	assert(!whole.tail.len || memcmp(sought.tail.data, whole.tail.data, whole.tail.len) == 0);
	xt_buffer_release(&whole.tail);
	xt_buffer_release(&sought.tail);
}

static void read_files(const struct xt_span *contents, size_t count, uint64_t cpu_hz)
{
	const struct xt_trace_options options = {
		.capture = { make_checked_notes(), .index_from_bytes = UINT64_MAX,
			     .checkpoint_spacing = CHECKPOINT_SPACING_BYTES },
		.hints.cpu_hz = cpu_hz,
	};
	struct memory_file files[MAX_FILES];
	const char *paths[MAX_FILES];
	struct xt_trace *trace = NULL;
	struct xt_error err = { 0 };

	for (size_t i = 0; i < count; i++) {
		files[i] = create_memory_file(contents[i].data, contents[i].len);
		paths[i] = files[i].path;
	}
	if (xt_trace_open(paths, count, &options, &trace, &err))
		check_error(&err);
	else if (trace->tally.records <= MAX_RECORDS)
		check_trace(trace);
	xt_trace_close(trace);
	for (size_t i = 0; i < count; i++)
		xt_close(&files[i].fd);
}

/* At the first window of the second half, so that both files may be whole. */
static size_t find_split(const uint8_t *data, size_t size)
{
	const uint32_t header = XT_WINDOW_HEADER_WORD;
	size_t half = size / 2;
	const uint8_t *window = memmem(data + half, size - half, &header, sizeof(header));

	return window ? (size_t)(window - data) : half;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t split = find_split(data, size);
	const struct xt_span halves[] = { { data, split }, { data + split, size - split } };

	read_files(&(struct xt_span){ data, size }, 1, 0);
	read_files(halves, XT_COUNT(halves), 1000000);
	return 0;
}
