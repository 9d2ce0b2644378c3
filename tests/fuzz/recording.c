/* Any bytes as the files of a recording, with SEPARATOR between them: replayed, and reported on. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/analysis/analysis.h"
#include "dom0/analysis/flows/path.h"
#include "dom0/analysis/flows/peers.h"
#include "dom0/analysis/flows/round_trip.h"
#include "dom0/analysis/flows/totals.h"
#include "dom0/export/event_context.h"
#include "dom0/export/event_format.h"
#include "dom0/trace/index/index.h"
#include "dom0/trace/input/plugin_path.h"
#include "dom0/trace/inputs.h"
#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

#define SEPARATOR "\n=====\n"

enum {
	/* A few compressed bytes can stand for more records than there is time for. */
	MAX_RECORDS = 20000,
};

static const char *const dirs[] = { "nodes", "nodes/a", "nodes/a/xentrail" };
static const char *const files[] = {
	"manifest.json",
	"nodes/a/xentrail/node.json",
	"nodes/a/xentrail/events.xml",
	"nodes/a/xentrail/anchors",
	"nodes/a/stream-0",
	"nodes/a/stream-1",
	"xen.trace",
};

struct reading {
	const struct xt_trace *trace;
	struct xt_event_format *formatter;
	uint64_t time;
	uint64_t recorded;
};

static void write_files(int root, struct xt_span rest)
{
	for (size_t i = 0; i < XT_COUNT(files) && rest.len; i++) {
		const uint8_t *end = memmem(rest.data, rest.len, SEPARATOR, strlen(SEPARATOR));
		size_t len = end ? (size_t)(end - rest.data) : rest.len;
		size_t used = len + (end ? strlen(SEPARATOR) : 0);
		int fd = openat(root, files[i], O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
		int result = xt_write_all(fd, rest.data, len);

		assert(fd >= 0 && result == 0);
		xt_close(&fd);
		rest = (struct xt_span){ rest.data + used, rest.len - used };
	}
}

static void callback(void *context, const struct xt_event *event)
{
	struct reading *reading = context;
	struct xt_buffer line = { 0 };

	assert(event->time >= reading->time && event->node <= reading->trace->run_count);
	reading->time = event->time;
	reading->recorded += xt_event_is_recorded(event);
	if (!event->node || !xt_event_is_recorded(event))
		return;
	xt_event_format_add(reading->formatter, event, &line);
	assert(line.len);
	check_printable((struct xt_span){ line.data, line.len - 1 });
	check_json_object(xt_buffer_borrow(&line));
	xt_buffer_release(&line);
}

static void replay(const struct xt_trace *trace, const struct xt_schema_registry *schemas)
{
	struct reading reading = { trace, xt_event_format_create(trace, schemas, XT_LINES_JSON) };
	struct xt_error err = { 0 };

	assert(reading.formatter);

	int result = xt_trace_replay(trace, xt_trace_range(trace),
				     &(struct xt_listener){ callback, &reading }, &err);
	assert(result == 0 && reading.recorded == xt_trace_sum_tallies(trace).records);
	xt_event_format_destroy(reading.formatter);
}

/* The input also serves as changes to the run's true index, so seeds outlive its format. */
static void seek_by_index(const struct xt_trace *trace, const struct xt_schema_registry *schemas,
			  struct xt_span changes)
{
	struct reading reading = { trace, xt_event_format_create(trace, schemas, XT_LINES_JSON) };
	struct xt_run *run = trace->runs[0];
	struct xt_buffer index = { 0 };
	struct xt_error err = { 0 };

	xt_run_index_encode(run, &index);
	for (size_t i = 0; i < run->stream_count; i++) {
		free(run->streams[i].checkpoints);
		run->streams[i].checkpoints = NULL;
	}
	/* Few changes leave enough of it sound to get past its checks. */
	for (size_t i = 3; index.len && i <= xt_min(changes.len, 24); i += 3) {
		const uint8_t *change = changes.data + changes.len - i;

		index.data[(change[0] << 8 | change[1]) % index.len] ^= change[2];
	}
	xt_run_index_decode(xt_buffer_borrow(&index), run);

	int result = xt_trace_replay(trace,
				     (struct xt_range){ trace->end_time / 4 * 3, trace->end_time },
				     &(struct xt_listener){ callback, &reading }, &err);
	assert(result == 0);
	xt_event_format_destroy(reading.formatter);
	xt_buffer_release(&index);
}

static int drop_results(void *context, struct xt_results *results, struct xt_error *err)
{
	(void)context;
	(void)results;
	(void)err;
	return 0;
}

static void report(const struct xt_trace *trace, const struct xt_schema_registry *schemas)
{
	struct xt_plugin_set plugins = { 0 };
	struct xt_cursor cursor = { trace, schemas, xt_trace_range(trace) };
	const struct xt_analysis_request request = { &plugins, .subject.domain = XTP_NOBODY,
						     .deliver = drop_results };
	struct xt_error err = { 0 };

	int result = xt_plugin_set_add(&plugins, "threads", &err) ||
		     xt_plugin_set_add(&plugins, "clocks", &err) ||
		     xt_cursor_prepare(&cursor, &err) || xt_analyse(&cursor, &request, &err);
	assert(result == 0);
	xt_cursor_release(&cursor);
	xt_plugin_set_release(&plugins);
}

static void look_at(const struct xt_sock_event *end, struct xt_link_table *links)
{
	struct xt_event_context nearby = { 2, XT_LINES_TEXT };
	struct xt_peers *steps = calloc(XT_MAX_STEPS, sizeof(*steps));
	struct xt_error err = { 0 };
	size_t count = 1;

	int result = xt_peers_find(steps, end, &(struct xt_event_name){ 0 }, links, &err) ||
		     xt_peers_follow(steps, &count, links, &err) ||
		     xt_event_context_gather(&nearby, end, links, &err);
	assert(result == 0 && steps->count && nearby.lines.len);
	free(steps);
	xt_event_context_release(&nearby);
}

static uint64_t add_up(const struct xt_message_path *path)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < path->part_count; i++)
		sum += path->parts[i].cycles;
	return sum;
}

static void explain(const struct xt_message *message, struct xt_link_table *links)
{
	const struct xt_cursor *cursor = xt_link_table_borrow_cursor(links);
	const struct xt_link link = xt_message_borrow_link(message);
	struct xt_message_path path = { 0 };
	struct xt_lead_up lead_up = { 0 };
	struct xt_error err = { 0 };

	int result = xt_path_trace(cursor->trace, cursor->schemas, &link, &path, &err) ||
		     xt_lead_up_trace(links, link.send, &lead_up, &err);
	assert(result == 0 && add_up(&path) == (uint64_t)xt_link_latency(&link));
	assert(add_up(&lead_up.path) == lead_up.cycles);
	xt_path_release(&path);
	xt_path_release(&lead_up.path);
}

static void follow(const struct xt_ranked_request *request, struct xt_link_table *links)
{
	struct xt_round_trip trip = { 0 };
	struct xt_error err = { 0 };
	uint64_t sum = 0;

	int result = xt_round_trip_trace(&trip, request, links, &err);
	XT_EACH (leg, trip.legs, trip.leg_count)
		sum += add_up(&leg->path);
	assert(result == 0 && sum == request->timing.cycles);
	xt_round_trip_release(&trip);
}

static void match(const struct xt_trace *trace, const struct xt_schema_registry *schemas)
{
	struct xt_cursor cursor = { trace, schemas, xt_trace_range(trace) };
	struct xt_requests requests = { .max_ranked = 2 };
	struct xt_totals totals = { .most_extremes = 2, &requests };
	struct xt_link_table *links = NULL;
	struct xt_message slowest;
	struct xt_error err = { 0 };

	int result = xt_cursor_prepare(&cursor, &err) || xt_totals_gather(&totals, &cursor, &err) ||
		     xt_link_table_open(&cursor, &links, &err);
	assert(result == 0);
	result = xt_find_slowest(links, &slowest, &err);
	assert((result == 0) == (totals.slowest.count != 0));
	if (result == 0) {
		assert(xt_sock_event_compare(&slowest.send, &totals.slowest.list->message.send) ==
		       0);
		look_at(&slowest.send, links);
		look_at(&slowest.receive, links);
	}
	if (result == 0 && trace->cpu_khz)
		explain(&slowest, links);
	if (requests.answered.count && trace->cpu_khz)
		follow(requests.answered.list, links);
	xt_requests_release(&requests);
	xt_link_table_close(links);
	xt_totals_release(&totals);
	xt_cursor_release(&cursor);
}

static void read_recording(const char *dir, struct xt_span input)
{
	struct xt_scratch scratch = { 0 };
	struct xt_trace_options options = {
		.capture = { make_checked_notes(), .index_from_bytes = UINT64_MAX,
			     .checkpoint_spacing = XT_KIB, .scratch = &scratch }
	};
	struct xt_schema_registry schemas = { 0 };
	struct xt_inputs inputs = { 0 };
	struct xt_trace *trace = NULL;
	struct xt_error err = { 0 };

	int result =
		xt_schema_registry_add(&schemas, &xt_xen_events)
			?: xt_inputs_gather(&inputs, &dir, 1, &options.capture, &schemas, &err);
	options.recordings = inputs.recordings;
	options.recording_count = inputs.recording_count;
	if (result || xt_trace_open(NULL, 0, &options, &trace, &err)) {
		check_error(&err);
	} else if (trace->tally.records <= MAX_RECORDS) {
		replay(trace, &schemas);
		report(trace, &schemas);
		match(trace, &schemas);
		if (trace->run_count)
			seek_by_index(trace, &schemas, input);
	}
	xt_trace_close(trace);
	xt_inputs_release(&inputs);
	xt_schema_registry_release(&schemas);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct xt_path dir;

	snprintf(dir.text, sizeof(dir.text), "%s/recording-XXXXXX", getenv("TMPDIR") ?: "/tmp");

	int root = mkdtemp(dir.text) ? open(dir.text, O_DIRECTORY | O_CLOEXEC) : -1;
	assert(root >= 0);
	for (size_t i = 0; i < XT_COUNT(dirs); i++)
		mkdirat(root, dirs[i], 0700);
	write_files(root, (struct xt_span){ data, size });
	if (xt_is_recording(dir.text))
		read_recording(dir.text, (struct xt_span){ data, size });
	for (size_t i = 0; i < XT_COUNT(files); i++)
		unlinkat(root, files[i], 0);
	for (size_t i = XT_COUNT(dirs); i--;)
		unlinkat(root, dirs[i], AT_REMOVEDIR);
	xt_close(&root);
	rmdir(dir.text);
	return 0;
}
