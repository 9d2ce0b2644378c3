#include "dom0/trace/replay.h"

#include <stdlib.h>

#include "dom0/state/siblings.h"
#include "dom0/trace/ctf/node_replay.h"
#include "dom0/trace/overlap.h"
#include "dom0/trace/xen/legacy_v3.h"

enum {
	ALL_PIECES_BYTES = 16 * 1024 * 1024,
	LONGEST_PIECE_BYTES = 64 * 1024,
};

/* Records in the source that have not been pushed yet. */
struct extent {
	uint64_t offset;
	uint64_t end;
};

/* The walk of one capture. */
struct walk {
	const struct xt_segment *segment;
	struct xt_source *source;
	const struct xt_scan *scan;
	uint64_t offset;
	size_t damage_passed;
	struct reader **readers; /* by CPU, for those that have records */
};

enum stage {
	STAGE_FIRST_WINDOW,
	STAGE_WINDOWS,
	STAGE_OVERLAPS, /* instead of all the others */
	STAGE_HOLE,
	STAGE_OVER,
};

/* What feeds one of the merger's streams. */
struct reader {
	struct walk *walk;
	const struct xt_cpu_scan *cpu;
	enum stage stage;
	/* These two come before any stage. */
	bool needs_holder;
	struct xt_span preamble;
	struct xt_vcpu_id first_running;
	size_t damage_marked;
	size_t idle_spans_used;
	size_t overlaps_used;
	uint64_t queued_until;	/* the end of its last window that has been queued */
	struct xt_buffer queue; /* of extents */
	size_t queue_at;
	struct extent current; /* it is empty if none is */
	uint32_t *piece;
	uint32_t made_up[XT_LOST_RECORD_BYTES / 4];
};

struct replay {
	const struct xt_trace *trace;
	struct xt_range range;
	struct xt_error *err;
	struct xt_merger *merger;
	struct xt_arena arena;
	size_t piece_bytes;
	struct reader *readers;
	struct xt_merger_stream *streams;
	size_t count;
	struct xt_node_replay *nodes; /* or NULL; their streams come after the others */
	/* Events pass through these, and then the nodes, where they are not NULL. */
	struct xt_overlap *overlap;
	struct xt_siblings *siblings;
	uint64_t done_bytes;
	uint64_t total_bytes;
};

static int read_header(struct replay *replay, struct walk *walk, uint64_t offset, uint32_t *cpu,
		       struct extent *extent)
{
	uint32_t header[XT_WINDOW_HEADER_BYTES / 4];
	uint64_t end = walk->scan->facts.end;

	if (offset >= end || end - offset < sizeof(header))
		return xt_source_fail_changed(walk->source, replay->err);
	if (xt_source_read_words(walk->source, header, sizeof(header), offset, replay->err))
		return -EIO;
	if (header[0] != XT_WINDOW_HEADER_WORD || header[1] >= walk->scan->cpu_count ||
	    header[2] % 4)
		return xt_source_fail_changed(walk->source, replay->err);
	*cpu = header[1];
	extent->offset = offset + sizeof(header);
	extent->end = xt_min(extent->offset + header[2], end);
	return 0;
}

static int walk_window(struct replay *replay, struct walk *walk)
{
	const struct xt_scan *scan = walk->scan;
	struct extent extent = { 0 };
	uint32_t cpu = 0;

	for (; walk->damage_passed < scan->damage_count &&
	       scan->damage[walk->damage_passed].offset <= walk->offset;
	     walk->damage_passed++)
		walk->offset = xt_max(walk->offset, scan->damage[walk->damage_passed].end);
	if (read_header(replay, walk, walk->offset, &cpu, &extent))
		return -EIO;
	walk->offset = extent.end;

	struct reader *reader = walk->readers[cpu];
	if (!reader || extent.offset < reader->queued_until || extent.offset == extent.end ||
	    extent.offset >= reader->cpu->facts.end)
		return 0;
	reader->queued_until = extent.end;
	xt_buffer_add(&reader->queue, &extent, sizeof(extent));
	return reader->queue.failed ? XT_FAIL_MEMORY(replay->err) : 0;
}

static void take_from_queue(struct reader *reader)
{
	memcpy(&reader->current, reader->queue.data + reader->queue_at, sizeof(reader->current));
	reader->queue_at += sizeof(reader->current);
	if (2 * reader->queue_at >= reader->queue.len) {
		xt_buffer_consume(&reader->queue, reader->queue_at);
		reader->queue_at = 0;
	}
}

/* The idle span in which @offset lies, or NULL. */
static const struct xt_idle_span *find_idle_span(struct reader *reader, uint64_t offset)
{
	const struct xt_cpu_scan *cpu = reader->cpu;

	for (; reader->idle_spans_used < cpu->idle_span_count; reader->idle_spans_used++) {
		const struct xt_idle_span *idle_span = &cpu->idle_spans[reader->idle_spans_used];

		if (idle_span->offset >= offset)
			return idle_span->after <= offset ? idle_span : NULL;
	}
	return NULL;
}

/* Make the CPU's next window the current one. That stays empty if there is none. */
static int find_window(struct replay *replay, struct reader *reader)
{
	while (!reader->queue.len) {
		uint64_t offset = xt_max(reader->queued_until, reader->walk->offset);
		const struct xt_idle_span *idle_span = find_idle_span(reader, offset);
		uint32_t cpu = 0;

		if (offset >= reader->cpu->facts.end)
			return 0;
		if (idle_span) {
			if (read_header(replay, reader->walk, idle_span->offset, &cpu,
					&reader->current))
				return -EIO;
			reader->queued_until = reader->current.end;
			return 0;
		}
		if (walk_window(replay, reader->walk))
			return -EIO;
	}
	take_from_queue(reader);
	return 0;
}

static void push_gap(struct replay *replay, struct reader *reader, uint64_t first_tsc,
		     uint64_t end_tsc, enum xt_record_origin origin)
{
	xt_loss_encode(reader->made_up,
		       &(struct xt_loss){ 0, XT_NOBODY, first_tsc, xt_max(end_tsc, first_tsc) });
	xt_merger_push(replay->merger, reader->made_up, sizeof(reader->made_up), origin);
}

static void push_first_holder(struct replay *replay, struct reader *reader, uint64_t tsc)
{
	struct xt_vcpu_id who = reader->first_running;
	const uint32_t record[] = { 1 << 28 | XT_EVENT_STILL_RUNNING, who.domain << 16 | who.vcpu };
	const uint32_t *end = xt_record_copy_with_tsc(reader->made_up, record, tsc);

	xt_merger_push(replay->merger, reader->made_up, (end - reader->made_up) * sizeof(*end),
		       XT_MADE_UP);
}

/* From where the CPU's records may stop short, up to the next capture. */
static void push_hole(struct replay *replay, struct reader *reader, const struct xt_wait *wait)
{
	const struct xt_merger_stream *stream = &replay->streams[wait->stream];
	const struct xt_segment *segment = reader->walk->segment;
	uint64_t tsc = xt_max(wait->tsc, segment->whole_to_tsc);

	if (tsc < segment->hole_end_tsc &&
	    xt_time_scale_apply(&stream->clock, tsc) < replay->trace->end_time)
		push_gap(replay, reader, tsc, segment->hole_end_tsc, XT_MADE_UP_FOR_HOLE);
}

/* Whether damage lies before @offset that the CPU has had no gap for. It now has. */
static bool mark_damage(struct reader *reader, uint64_t offset)
{
	const struct xt_scan *scan = reader->walk->scan;
	size_t before = reader->damage_marked;

	while (reader->damage_marked < scan->damage_count &&
	       scan->damage[reader->damage_marked].offset < offset)
		reader->damage_marked++;
	return reader->damage_marked != before;
}

static int push_piece(struct replay *replay, struct reader *reader, const struct xt_wait *wait)
{
	struct extent *extent = &reader->current;
	size_t len = xt_min(extent->end - extent->offset, replay->piece_bytes);
	struct xt_source *source = reader->walk->source;
	struct xt_counts tally;

	if (!reader->piece)
		reader->piece = calloc(1, replay->piece_bytes + XT_REPLAY_READABLE_BYTES);
	if (!reader->piece)
		return XT_FAIL_MEMORY(replay->err);
	if (xt_source_read_words(source, reader->piece, len, extent->offset, replay->err))
		return -EIO;
	if (len % 4 || xt_header_total_words(reader->piece[0]) > len / 4)
		return xt_source_fail_changed(source, replay->err);

	if (reader->damage_marked < reader->walk->scan->damage_count) {
		xt_counts_records(reader->piece, len, &tally, NULL);
		if (tally.records && mark_damage(reader, extent->offset)) {
			push_gap(replay, reader, wait->tsc, tally.first_tsc, XT_MADE_UP);
			return 0;
		}
	}
	extent->offset += len;
	replay->done_bytes += len;
	xt_progress_report(&replay->trace->options.capture.progress, "reading", replay->done_bytes,
			   replay->total_bytes);
	xt_merger_push(replay->merger, reader->piece, len, XT_RECORDED);
	return 0;
}

static int feed_windows(struct replay *replay, struct reader *reader, const struct xt_wait *wait)
{
	const struct xt_scan_facts *facts = &reader->walk->scan->facts;

	reader->current.offset -= wait->unused_bytes;
	if (reader->current.offset == reader->current.end && find_window(replay, reader))
		return -EIO;
	if (reader->current.offset < reader->current.end)
		return push_piece(replay, reader, wait);

	reader->stage = STAGE_HOLE;
	free(reader->piece);
	reader->piece = NULL;
	if (mark_damage(reader, UINT64_MAX))
		push_gap(replay, reader, wait->tsc, facts->tally.last_tsc, XT_MADE_UP);
	return 0;
}

static int feed(struct replay *replay, const struct xt_wait *wait)
{
	if (wait->stream >= replay->count)
		return xt_node_replay_feed(replay->nodes, replay->merger,
					   wait->stream - replay->count, replay->err);

	struct reader *reader = &replay->readers[wait->stream];
	if (reader->needs_holder) {
		reader->needs_holder = false;
		push_first_holder(replay, reader, wait->tsc);
	} else if (reader->preamble.len) {
		xt_merger_push(replay->merger, (const uint32_t *)reader->preamble.data,
			       reader->preamble.len, XT_RECORDED);
		reader->preamble.len = 0;
	} else if (reader->stage == STAGE_FIRST_WINDOW) {
		reader->stage = STAGE_WINDOWS;
		xt_merger_set_running(replay->merger, reader->first_running);
		xt_node_replay_set_running(replay->nodes, &replay->streams[wait->stream],
					   reader->first_running);
		return feed_windows(replay, reader, &(struct xt_wait){ .tsc = wait->tsc });
	} else if (reader->stage == STAGE_WINDOWS) {
		return feed_windows(replay, reader, wait);
	} else if (reader->stage == STAGE_OVERLAPS &&
		   reader->overlaps_used < reader->cpu->overlap_count) {
		const struct xt_loss *overlap = &reader->cpu->overlaps[reader->overlaps_used++];

		xt_loss_encode(reader->made_up, overlap);
		xt_merger_push(replay->merger, reader->made_up, sizeof(reader->made_up),
			       XT_MADE_UP);
	} else if (reader->stage == STAGE_HOLE) {
		reader->stage = STAGE_OVER;
		push_hole(replay, reader, wait);
	} else {
		xt_merger_set_watermark(replay->merger, XT_STREAM_ENDED);
	}
	return 0;
}

static const struct xt_checkpoint *find_checkpoint(const struct xt_checkpoints *checkpoints,
						   const struct xt_traced_host *host, uint64_t time)
{
	const struct xt_checkpoint *found = NULL;

	for (size_t i = 0; i < checkpoints->count; i++) {
		if (xt_time_scale_apply(&host->clock,
					checkpoints->list[i].tsc + host->skew_cycles) < time)
			found = &checkpoints->list[i];
	}
	return found;
}

static void seek(struct replay *replay, struct walk *walk, const struct xt_checkpoint *checkpoint)
{
	const uint8_t *all = walk->scan->checkpoints.preambles.data;

	walk->offset = checkpoint->offset;
	for (uint64_t at = 0; at < checkpoint->preamble_len;) {
		const uint32_t *header = (const uint32_t *)(all + checkpoint->preamble_offset + at);
		struct xt_span records = { (const uint8_t *)header + XT_WINDOW_HEADER_BYTES,
					   header[2] };
		struct reader *reader = walk->readers[header[1]];
		struct xt_cpu_state state;

		at += XT_WINDOW_HEADER_BYTES + records.len;
		if (!reader)
			continue;
		memcpy(&state, records.data + records.len - sizeof(state), sizeof(state));
		reader->needs_holder &= !state.has_settled;
		reader->preamble = records;
		reader->damage_marked = state.damage_marked;
		if (state.has_settled)
			reader->first_running = state.running;
		if (!reader->needs_holder)
			replay->streams[reader - replay->readers].first_tsc = 0;
	}
}

static void add_reader(struct replay *replay, const struct reader *reader,
		       const struct xt_merger_stream *stream)
{
	replay->readers[replay->count] = *reader;
	replay->streams[replay->count++] = *stream;
}

static void add_cpu(struct replay *replay, struct walk *walk, struct xt_merger_stream stream)
{
	const struct xt_traced_host *host = &replay->trace->hosts[stream.host];
	const struct xt_scan *scan = walk->scan;
	const struct xt_segment *segment = walk->segment;
	const struct xt_cpu_scan *cpu =
		stream.cpu < scan->cpu_count ? &scan->cpus[stream.cpu] : NULL;
	bool is_idle = xt_cpuset_has(&segment->idle_cpus, stream.cpu);
	bool has_records = cpu && cpu->facts.end;
	struct reader reader = { .walk = walk, .cpu = cpu, .stage = STAGE_OVERLAPS };

	stream.first_tsc = scan->facts.tally.first_tsc;
	if (has_records && cpu->overlap_count)
		add_reader(replay, &reader, &stream);

	stream.follows_running =
		is_idle || (cpu && cpu->facts.context_switches && host->siblings == 1);
	reader.stage = has_records ? STAGE_FIRST_WINDOW : STAGE_HOLE;
	reader.first_running = is_idle ? (struct xt_vcpu_id){ XT_DOMAIN_IDLE, stream.cpu }
			       : cpu   ? cpu->facts.first_running
				       : XT_NOBODY;
	/* Damage may have taken its first records, and then a gap comes before the rest. */
	reader.needs_holder = segment->begins_afresh && stream.follows_running &&
			      xt_is_somebody(reader.first_running) && !scan->damage_count &&
			      !(segment->lacks_beginning && has_records &&
				cpu->facts.earliest_tsc < segment->whole_from_tsc);
	if (!scan->damage_count)
		stream.first_tsc =
			xt_max(stream.first_tsc,
			       xt_min(has_records ? cpu->facts.earliest_tsc : UINT64_MAX,
				      reader.needs_holder || !has_records ? segment->whole_from_tsc
									  : UINT64_MAX));
	if (has_records)
		walk->readers[stream.cpu] = &replay->readers[replay->count];
	if (has_records || segment->hole_end_tsc || stream.follows_running)
		add_reader(replay, &reader, &stream);
}

static int add_segment(struct replay *replay, uint16_t host_number,
		       const struct xt_segment *segment)
{
	const struct xt_traced_host *host = &replay->trace->hosts[host_number];
	const struct xt_scan *scan = &segment->capture->scan;
	struct walk *walk = xt_arena_allocate(&replay->arena, 1, sizeof(*walk));
	struct reader **readers =
		xt_arena_allocate(&replay->arena, scan->cpu_count, sizeof(struct reader *));

	if (!walk || !readers)
		return -ENOMEM;
	*walk = (struct walk){ segment, &segment->capture->source, scan, scan->facts.start,
			       .readers = readers };
	for (uint32_t cpu = xt_cpuset_next(&host->all_cpus, 0); cpu < XT_MAX_CPUS;
	     cpu = xt_cpuset_next(&host->all_cpus, cpu + 1))
		add_cpu(replay, walk,
			(struct xt_merger_stream){
				host_number, cpu,
				.clock = xt_time_scale_shift(&host->clock,
							     xt_traced_host_find_skew(host, cpu)),
				.capture = segment - host->segments });

	const struct xt_checkpoint *checkpoint =
		find_checkpoint(&scan->checkpoints, host, replay->range.from_time);
	if (checkpoint)
		seek(replay, walk, checkpoint);
	replay->total_bytes += scan->facts.end - xt_min(walk->offset, scan->facts.end);
	return 0;
}

/* Put what mends the merged events in front of *@next, where the trace needs it. */
static int add_stages(struct replay *replay, struct xt_listener *next)
{
	const struct xt_trace *trace = replay->trace;
	bool has_siblings = false;
	bool overlaps = false;

	for (size_t i = 0; i < trace->host_count; i++) {
		has_siblings |= trace->hosts[i].siblings > 1;
		overlaps |= trace->hosts[i].overlap_to_tsc != 0;
	}
	if (has_siblings) {
		replay->siblings =
			xt_siblings_create(trace->host_count, next->callback, next->context);
		*next = (struct xt_listener){ xt_siblings_follow, replay->siblings,
					      .duplicates = next->duplicates };
		for (size_t i = 0; i < trace->host_count; i++) {
			if (!replay->siblings ||
			    xt_siblings_add_host(replay->siblings, i, trace->hosts[i].siblings,
						 &trace->hosts[i].all_cpus))
				return -ENOMEM;
		}
	}
	if (overlaps) {
		replay->overlap =
			xt_overlap_create(next->duplicates, next->callback, next->context);
		*next = (struct xt_listener){ xt_overlap_follow, replay->overlap };
	}
	return overlaps && !replay->overlap ? -ENOMEM : 0;
}

static int create_merger(struct replay *replay, const struct xt_listener *listener)
{
	size_t count = replay->count + xt_node_replay_count_streams(replay->trace);
	struct xt_listener next = *listener;

	if (count > replay->count) {
		replay->nodes = xt_node_replay_create(replay->trace, listener,
						      replay->streams + replay->count);
		if (!replay->nodes)
			return -ENOMEM;
		next.callback = xt_node_replay_on;
		next.context = replay->nodes;
	}
	/* Who runs before a CPU's first record. */
	for (size_t i = 0; i < replay->count; i++) {
		const struct reader *reader = &replay->readers[i];

		if (replay->trace->hosts[replay->streams[i].host].segment_count == 1 &&
		    !reader->preamble.len && reader->stage != STAGE_OVERLAPS)
			xt_node_replay_set_running(replay->nodes, &replay->streams[i],
						   reader->first_running);
	}
	if (add_stages(replay, &next))
		return -ENOMEM;
	replay->merger = xt_merger_create(replay->streams, count, next.callback, next.context);
	if (replay->merger && listener->interest) {
		struct xt_interest interest = *listener->interest;

		/* Those stages compare one CPU's events with another's. */
		interest.takes_cpu_order &= !replay->overlap && !replay->siblings;
		xt_merger_narrow(replay->merger, &interest);
	}
	return replay->merger ? 0 : -ENOMEM;
}

static int prepare(struct replay *replay, const struct xt_listener *listener)
{
	const struct xt_trace *trace = replay->trace;
	size_t most_streams = 0;
	size_t cpus = 0;

	for (size_t i = 0; i < trace->host_count; i++) {
		size_t count = xt_cpuset_count(&trace->hosts[i].all_cpus);

		cpus += count;
		most_streams += 2 * count * trace->hosts[i].segment_count;
	}
	replay->piece_bytes =
		xt_max(xt_min(ALL_PIECES_BYTES / xt_max(cpus, 1), LONGEST_PIECE_BYTES) / 4 * 4,
		       XT_LEGACY_V3_WINDOW_BYTES);
	replay->readers = xt_arena_allocate(&replay->arena, most_streams, sizeof(*replay->readers));
	replay->streams = xt_arena_allocate(&replay->arena,
					    most_streams + xt_node_replay_count_streams(trace),
					    sizeof(*replay->streams));
	if (!replay->readers || !replay->streams)
		return -ENOMEM;

	for (size_t host = 0; host < trace->host_count; host++) {
		for (size_t i = 0; i < trace->hosts[host].segment_count; i++) {
			if (add_segment(replay, host, &trace->hosts[host].segments[i]))
				return -ENOMEM;
		}
	}
	return create_merger(replay, listener);
}

/* A file that is written over may still have whole windows, where the scan found others. */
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

static void ignore_event(void *context, const struct xt_event *event)
{
	(void)context;
	(void)event;
}

int xt_trace_replay(const struct xt_trace *trace, struct xt_range range,
		    const struct xt_listener *listener, struct xt_error *err)
{
	struct replay replay = { trace, range, err };
	struct xt_listener own = *listener;
	struct xt_wait wait;

	own.callback = own.callback ?: ignore_event;

	int result = prepare(&replay, &own) ? XT_FAIL_MEMORY(err) : 0;
	while (result == 0 && !(listener->stop && *listener->stop) &&
	       xt_merger_run(replay.merger, range.to_time, &wait))
		result = feed(&replay, &wait);
	if (result == 0 && replay.overlap && xt_overlap_oom(replay.overlap))
		result = XT_FAIL_MEMORY(err);
	if (result == 0)
		result = check_unchanged(trace, err);

	for (size_t i = 0; i < replay.count; i++) {
		xt_buffer_release(&replay.readers[i].queue);
		free(replay.readers[i].piece);
	}
	xt_merger_destroy(replay.merger);
	xt_overlap_destroy(replay.overlap);
	xt_siblings_destroy(replay.siblings);
	xt_node_replay_destroy(replay.nodes);
	xt_arena_release(&replay.arena);
	return result;
}

static uint64_t weigh_capture(const struct xt_scan *scan, const struct xt_time_scale *clock,
			      uint64_t from_time, uint64_t to_time)
{
	const struct xt_checkpoints *checkpoints = &scan->checkpoints;
	uint64_t first = 0;

	for (size_t i = 0; i < checkpoints->count; i++) {
		uint64_t time = xt_time_scale_apply(clock, checkpoints->list[i].tsc);

		if (time > to_time)
			return checkpoints->list[i].offset - first;
		if (time < from_time)
			first = checkpoints->list[i].offset;
	}
	return scan->facts.end - xt_min(first, scan->facts.end);
}

uint64_t xt_trace_weigh(const struct xt_trace *trace, uint64_t from_time, uint64_t to_time)
{
	/* A node's stream is always read from its start. */
	double share_of_nodes =
		to_time < trace->end_time ? (double)to_time / (double)trace->end_time : 1;
	uint64_t bytes = 0;

	for (const struct xt_traced_host *host = trace->hosts;
	     host < trace->hosts + trace->host_count; host++) {
		for (size_t i = 0; i < host->segment_count; i++)
			bytes += weigh_capture(&host->segments[i].capture->scan, &host->clock,
					       from_time, to_time);
	}
	for (size_t i = 0; i < trace->run_count; i++) {
		for (size_t k = 0; k < trace->runs[i]->stream_count; k++)
			bytes += (uint64_t)(share_of_nodes *
					    (double)trace->runs[i]->streams[k].version.size);
	}
	return bytes;
}
