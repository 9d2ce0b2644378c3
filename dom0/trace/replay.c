/*
 *   streams -> merger -> overlap -> siblings -> gaps -> CPU lookup -> listener
 *
 * Each stage after the merger is there only if the trace needs it.
 */
#include <assert.h>
#include <stdlib.h>

#include "dom0/state/siblings.h"
#include "dom0/trace/overlap.h"
#include "dom0/trace/stream.h"
#include "dom0/trace/xen/legacy_v3.h"

#define ALL_BUFFERS_BYTES (16 * XT_MIB)
#define MAX_PIECE_BYTES (64 * XT_KIB)
#define MIN_NODE_PIECE_BYTES 512

struct sink {
	xt_event_handler *deliver;
	void *context;
};

struct pipeline {
	struct xt_replay replay;
	size_t merged_count; /* the streams that the merger has been given */
	struct xt_overlap *overlap;
	struct xt_siblings *siblings;
	uint32_t (*open_gaps)[XT_MAX_CPUS]; /* by host, or NULL */
	struct sink after_gaps;
	struct sink after_lookup;
};

void *xt_replay_add_stream(struct xt_replay *replay, size_t bytes)
{
	struct xt_stream *stream = xt_arena_allocate(&replay->arena, 1, bytes);

	assert(bytes >= sizeof(*stream));
	if (!stream ||
	    !xt_array_grow(&replay->streams, replay->stream_count, sizeof(struct xt_stream *)))
		return NULL;
	return replay->streams[replay->stream_count++] = stream;
}

void xt_replay_count_read(struct xt_replay *replay, uint64_t bytes)
{
	replay->done_bytes += bytes;
	xt_progress_report(&replay->trace->options.capture.progress, "reading", replay->done_bytes,
			   replay->total_bytes);
}

static size_t share_memory(size_t stream_count, size_t min_bytes)
{
	return xt_max(xt_min(ALL_BUFFERS_BYTES / xt_max(stream_count, 1), MAX_PIECE_BYTES) / 4 * 4,
		      min_bytes);
}

static int open_hosts(struct xt_replay *replay)
{
	const struct xt_trace *trace = replay->trace;
	size_t cpus = 0;
	int result = 0;

	for (size_t i = 0; i < trace->host_count; i++)
		cpus += xt_cpuset_count(&trace->hosts[i].all_cpus);
	for (size_t i = 0; result == 0 && i < trace->host_count; i++) {
		const struct xt_traced_host *host = &trace->hosts[i];

		if (host->node)
			result = xt_foreign_open_streams(replay, i);
		for (size_t k = 0; result == 0 && !host->node && k < host->segment_count; k++)
			result = xt_capture_open_streams(
				replay, i, &host->segments[k],
				share_memory(cpus, XT_LEGACY_V3_WINDOW_BYTES));
	}
	return result;
}

static bool add_cpu_lookup(struct xt_replay *replay, uint16_t number)
{
	const struct xt_traced_host *host = &replay->trace->hosts[number];

	if (!replay->cpu_lookups)
		replay->cpu_lookups = xt_arena_allocate(&replay->arena, replay->trace->host_count,
							sizeof(struct xt_cpu_lookup *));
	if (replay->cpu_lookups && !replay->cpu_lookups[number])
		replay->cpu_lookups[number] = xt_cpu_lookup_create(host->coverage.whole_from_time);
	return replay->cpu_lookups && replay->cpu_lookups[number];
}

/* The lookups are made first, since Xen's streams give them who runs at their checkpoints. */
static int open_streams(struct xt_replay *replay)
{
	const struct xt_trace *trace = replay->trace;
	bool *is_wanted = xt_arena_allocate(&replay->arena, trace->run_count, sizeof(*is_wanted));
	size_t node_streams = 0;

	/* The runs of a live trace are yet to come. */
	if (xt_trace_is_live(trace) && !replay->listener->interest && !add_cpu_lookup(replay, 0))
		return -ENOMEM;
	for (size_t i = 0; is_wanted && i < trace->run_count; i++) {
		is_wanted[i] = xt_run_is_wanted(trace->runs[i], replay->listener);
		if (is_wanted[i] && !add_cpu_lookup(replay, trace->runs[i]->host))
			return -ENOMEM;
		node_streams += is_wanted[i] ? trace->runs[i]->stream_count : 0;
	}

	int result = is_wanted ? open_hosts(replay) : -ENOMEM;
	for (size_t i = 0; result == 0 && i < trace->run_count; i++) {
		if (is_wanted[i])
			result = xt_run_open_streams(
				replay, trace->runs[i],
				share_memory(node_streams, MIN_NODE_PIECE_BYTES));
	}
	return result;
}

static void ignore_event(XT_UNUSED void *context, XT_UNUSED const struct xt_event *event)
{
}

/* A node does not know on which physical CPU it ran. Xen's records do, as far as they reach. */
static void look_up_cpu(void *context, const struct xt_event *event)
{
	const struct pipeline *pipeline = context;
	struct xt_cpu_lookup *lookup = pipeline->replay.cpu_lookups[event->host];
	struct xt_event placed;

	if (event->node) {
		placed = *event;
		if (event->tsc <= pipeline->replay.trace->hosts[event->host].xen_last_tsc)
			placed.cpu = xt_cpu_lookup_find_cpu(lookup, event);
		event = &placed;
	} else if (lookup) {
		xt_cpu_lookup_follow(lookup, event);
	}
	pipeline->after_lookup.deliver(pipeline->after_lookup.context, event);
}

/*
 * A gap has records in it if another program changed the event mask. Context switches may be among
 * those that are missing, so only a record that names a vCPU says who runs.
 */
static void follow_gaps(void *context, const struct xt_event *event)
{
	const struct pipeline *pipeline = context;
	uint32_t *open = event->record ? &pipeline->open_gaps[event->host][event->cpu] : NULL;
	struct xt_event unattributed;

	if (open)
		*open += (event->kind == XT_EVENT_BEGINS_GAP) - (event->kind == XT_EVENT_ENDS_GAP);
	if (open && *open && event->kind == XT_EVENT_IS_RECORD &&
	    !xt_context_switch_decode(event->record, &(struct xt_context_switch){ 0 })) {
		unattributed = *event;
		unattributed.running = XT_NOBODY;
		event = &unattributed;
	}
	pipeline->after_gaps.deliver(pipeline->after_gaps.context, event);
}

static bool has_records_in_gaps(const struct xt_traced_host *host)
{
	for (size_t i = 0; i < host->segment_count; i++) {
		const struct xt_scan *scan = &host->segments[i].capture->scan;

		for (size_t cpu = 0; cpu < scan->cpu_count; cpu++) {
			if (scan->cpus[cpu].overlap_count)
				return true;
		}
	}
	return false;
}

static bool add_siblings(struct pipeline *pipeline, struct sink *first)
{
	const struct xt_trace *trace = pipeline->replay.trace;

	pipeline->siblings = xt_siblings_create(trace->host_count, first->deliver, first->context);
	*first = (struct sink){ xt_siblings_follow, pipeline->siblings };
	for (size_t i = 0; pipeline->siblings && i < trace->host_count; i++) {
		if (xt_siblings_add_host(pipeline->siblings, i, trace->hosts[i].siblings,
					 &trace->hosts[i].all_cpus))
			return false;
	}
	return pipeline->siblings;
}

/* Put the stages in front of *@first, from the last one on. */
static bool add_stages(struct pipeline *pipeline, struct sink *first)
{
	const struct xt_trace *trace = pipeline->replay.trace;
	bool has_filled_gaps = false;
	bool has_siblings = false;
	bool overlaps = false;

	for (size_t i = 0; i < trace->host_count; i++) {
		has_filled_gaps |= has_records_in_gaps(&trace->hosts[i]);
		has_siblings |= trace->hosts[i].siblings > 1;
		overlaps |= trace->hosts[i].overlap_to_tsc != 0;
	}
	if (pipeline->replay.cpu_lookups) {
		pipeline->after_lookup = *first;
		*first = (struct sink){ look_up_cpu, pipeline };
	}
	if (has_filled_gaps) {
		pipeline->open_gaps = calloc(trace->host_count, sizeof(*pipeline->open_gaps));
		pipeline->after_gaps = *first;
		*first = (struct sink){ follow_gaps, pipeline };
	}
	if ((has_filled_gaps && !pipeline->open_gaps) ||
	    (has_siblings && !add_siblings(pipeline, first)))
		return false;
	if (overlaps) {
		pipeline->overlap = xt_overlap_create(pipeline->replay.listener->duplicates,
						      first->deliver, first->context);
		*first = (struct sink){ xt_overlap_follow, pipeline->overlap };
	}
	return !overlaps || pipeline->overlap;
}

static int create_merger(struct pipeline *pipeline)
{
	struct xt_replay *replay = &pipeline->replay;
	const struct xt_listener *listener = replay->listener;
	struct sink first = { listener->callback ?: ignore_event, listener->context };

	if (add_stages(pipeline, &first))
		replay->merger = xt_merger_create(first.deliver, first.context);
	if (replay->merger && listener->interest) {
		struct xt_interest interest = *listener->interest;

		/* Those stages compare one stream's events with another's. */
		interest.takes_cpu_order &=
			!pipeline->overlap && !pipeline->siblings && !pipeline->open_gaps;
		xt_merger_narrow(replay->merger, &interest);
	}
	return replay->merger ? 0 : -ENOMEM;
}

void xt_replay_close(struct xt_replay *replay)
{
	struct pipeline *pipeline = (struct pipeline *)replay;

	if (!replay)
		return;
	for (size_t i = 0; i < replay->stream_count; i++) {
		if (replay->streams[i]->release)
			replay->streams[i]->release(replay->streams[i]);
	}
	for (size_t i = 0; replay->cpu_lookups && i < replay->trace->host_count; i++)
		xt_cpu_lookup_destroy(replay->cpu_lookups[i]);
	free(replay->streams);
	free(pipeline->open_gaps);
	xt_merger_destroy(replay->merger);
	xt_overlap_destroy(pipeline->overlap);
	xt_siblings_destroy(pipeline->siblings);
	xt_arena_release(&replay->arena);
	free(pipeline);
}

struct xt_replay *xt_replay_open(const struct xt_trace *trace, struct xt_range range,
				 const struct xt_listener *listener, struct xt_error *err)
{
	struct pipeline *pipeline = calloc(1, sizeof(*pipeline));
	if (!pipeline)
		return NULL;

	pipeline->replay = (struct xt_replay){ trace, range, listener, err };
	if (open_streams(&pipeline->replay) == 0 && create_merger(pipeline) == 0)
		return &pipeline->replay;
	xt_replay_close(&pipeline->replay);
	return NULL;
}

int xt_replay_advance(struct xt_replay *replay, uint64_t to_time)
{
	struct pipeline *pipeline = (struct pipeline *)replay;
	const bool *stop = replay->listener->stop;
	struct xt_wait wait;
	int result = 0;

	/* A file's stream has chosen what to read by the range that it was opened with. */
	assert(xt_trace_is_live(replay->trace) || to_time == replay->range.to_time);
	replay->range.to_time = xt_max(replay->range.to_time, to_time);
	for (size_t *next = &pipeline->merged_count; *next < replay->stream_count; ++*next) {
		if (!xt_merger_add_stream(replay->merger, &replay->streams[*next]->merged))
			return XT_FAIL_MEMORY(replay->err);
	}
	while (result == 0 && !(stop && *stop) &&
	       xt_merger_run(replay->merger, replay->range.to_time, &wait)) {
		struct xt_stream *stream = replay->streams[wait.stream];

		result = stream->next_batch(stream, replay, &wait);
	}
	if (result == 0 && pipeline->overlap && xt_overlap_oom(pipeline->overlap))
		return XT_FAIL_MEMORY(replay->err);
	return result;
}

/* A file that was overwritten during the replay may still parse, with other records in it. */
static int check_unchanged(const struct xt_trace *trace, struct xt_error *err)
{
	for (size_t host = 0; host < trace->host_count; host++) {
		for (size_t i = 0; i < trace->hosts[host].segment_count; i++) {
			if (xt_source_check_unchanged(
				    &trace->hosts[host].segments[i].capture->source, err))
				return -EIO;
		}
	}
	return 0;
}

int xt_trace_replay(const struct xt_trace *trace, struct xt_range range,
		    const struct xt_listener *listener, struct xt_error *err)
{
	struct xt_replay *replay = xt_replay_open(trace, range, listener, err);
	int result = replay ? xt_replay_advance(replay, range.to_time) : XT_FAIL_MEMORY(err);

	xt_replay_close(replay);
	return result ?: check_unchanged(trace, err);
}

uint64_t xt_trace_weigh(const struct xt_trace *trace, struct xt_range range)
{
	uint64_t bytes = 0;

	XT_EACH (host, trace->hosts, trace->host_count) {
		for (size_t i = 0; i < host->segment_count; i++)
			bytes += host->node ? xt_foreign_weigh(host, range)
					    : xt_capture_weigh(host->segments[i].capture,
							       &host->clock, range);
	}
	for (size_t i = 0; i < trace->run_count; i++)
		bytes += xt_run_weigh(trace->runs[i], &trace->hosts[trace->runs[i]->host].clock,
				      range);
	return bytes;
}
