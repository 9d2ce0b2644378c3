/*
 * The streams of a capture: one for each CPU
 *
 * One walk goes from header to header and queues each window's place for its CPU, only as far ahead
 * as the merger asks. Each CPU reads its own windows, a piece at a time. Around those it pushes
 * what the capture has no record of: who runs as it begins, a gap for each damaged place, and a gap
 * from its end up to the next capture.
 */
#include <assert.h>
#include <stdlib.h>

#include "dom0/trace/stream.h"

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
	size_t piece_bytes;
	uint64_t offset;
	size_t damage_passed;
	struct reader **readers; /* by CPU, for those that have records */
};

/* A stream goes from FIRST_WINDOW through WINDOWS and HOLE. One with no records begins at HOLE. */
enum stage {
	STAGE_FIRST_WINDOW, /* the merger has yet to be told who runs */
	STAGE_WINDOWS,
	/* Instead of all the others: a second stream for the gaps that the first meets too late. */
	STAGE_OVERLAPS,
	STAGE_HOLE, /* the gap from the end of its records up to the next capture */
	STAGE_OVER,
};

struct reader {
	struct xt_stream stream;
	struct walk *walk;
	const struct xt_cpu_scan *cpu;
	enum stage stage;
	/* These two come before any stage. */
	bool needs_first_running;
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

static int read_header(struct xt_replay *replay, struct walk *walk, uint64_t offset, uint32_t *cpu,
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

static int walk_window(struct xt_replay *replay, struct walk *walk)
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
	assert(reader->queue_at + sizeof(reader->current) <= reader->queue.len);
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
static int find_window(struct xt_replay *replay, struct reader *reader)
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

static void push_gap(struct xt_replay *replay, struct reader *reader, uint64_t first_tsc,
		     uint64_t end_tsc, enum xt_record_origin origin)
{
	xt_loss_encode(reader->made_up,
		       &(struct xt_loss){ 0, XT_NOBODY, first_tsc, xt_max(end_tsc, first_tsc) });
	xt_merger_push(replay->merger, reader->made_up, sizeof(reader->made_up), origin);
}

static void push_first_running(struct xt_replay *replay, struct reader *reader, uint64_t tsc)
{
	struct xt_vcpu_id who = reader->first_running;
	const uint32_t record[] = { 1 << 28 | XT_EVENT_STILL_RUNNING, who.domain << 16 | who.vcpu };
	const uint32_t *end = xt_record_copy_with_tsc(reader->made_up, record, tsc);

	xt_merger_push(replay->merger, reader->made_up, (end - reader->made_up) * sizeof(*end),
		       XT_MADE_UP);
}

/* From where the CPU's records may stop short, up to the next capture. */
static void push_hole(struct xt_replay *replay, struct reader *reader, const struct xt_wait *wait)
{
	const struct xt_segment *segment = reader->walk->segment;
	uint64_t tsc = xt_max(wait->tsc, segment->whole_to_tsc);

	if (tsc < segment->hole_end_tsc &&
	    xt_time_scale_apply(&reader->stream.merged.clock, tsc) < replay->trace->end_time)
		push_gap(replay, reader, tsc, segment->hole_end_tsc, XT_MADE_UP_FOR_HOLE);
}

/* Return true if damage before @offset is not yet reported for this CPU, and mark it reported. */
static bool mark_damage(struct reader *reader, uint64_t offset)
{
	const struct xt_scan *scan = reader->walk->scan;
	size_t before = reader->damage_marked;

	while (reader->damage_marked < scan->damage_count &&
	       scan->damage[reader->damage_marked].offset < offset)
		reader->damage_marked++;
	return reader->damage_marked != before;
}

static int push_piece(struct xt_replay *replay, struct reader *reader, const struct xt_wait *wait)
{
	struct extent *extent = &reader->current;
	size_t len = xt_min(extent->end - extent->offset, reader->walk->piece_bytes);
	struct xt_source *source = reader->walk->source;
	struct xt_counts tally;

	if (!reader->piece)
		reader->piece = calloc(1, reader->walk->piece_bytes + XT_REPLAY_READABLE_BYTES);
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
	xt_replay_count_read(replay, len);
	xt_merger_push(replay->merger, reader->piece, len, XT_RECORDED);
	return 0;
}

static int feed_windows(struct xt_replay *replay, struct reader *reader, const struct xt_wait *wait)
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

static void tell_cpu_lookup(const struct xt_replay *replay, const struct reader *reader)
{
	const struct xt_merger_stream *stream = &reader->stream.merged;

	if (replay->cpu_lookups && replay->cpu_lookups[stream->host] && stream->follows_running)
		xt_cpu_lookup_set_running(replay->cpu_lookups[stream->host], stream->cpu,
					  reader->first_running);
}

static int next_batch(struct xt_stream *stream, struct xt_replay *replay,
		      const struct xt_wait *wait)
{
	struct reader *reader = (struct reader *)stream;

	if (reader->needs_first_running) {
		reader->needs_first_running = false;
		push_first_running(replay, reader, wait->tsc);
	} else if (reader->preamble.len) {
		xt_merger_push(replay->merger, (const uint32_t *)reader->preamble.data,
			       reader->preamble.len, XT_RECORDED);
		reader->preamble.len = 0;
	} else if (reader->stage == STAGE_FIRST_WINDOW) {
		reader->stage = STAGE_WINDOWS;
		xt_merger_set_running(replay->merger, reader->first_running);
		tell_cpu_lookup(replay, reader);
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

static void seek(struct walk *walk, const struct xt_checkpoint *checkpoint)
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
		reader->needs_first_running &= !state.has_settled;
		reader->preamble = records;
		reader->damage_marked = state.damage_marked;
		if (state.has_settled)
			reader->first_running = state.running;
		if (!reader->needs_first_running)
			reader->stream.merged.first_tsc = 0;
	}
}

static void release(struct xt_stream *stream)
{
	struct reader *reader = (struct reader *)stream;

	xt_buffer_release(&reader->queue);
	free(reader->piece);
}

/* NULL means no memory. */
static struct reader *add_reader(struct xt_replay *replay, const struct reader *model,
				 const struct xt_merger_stream *stream)
{
	struct reader *reader = xt_replay_add_stream(replay, sizeof(*reader));

	if (reader) {
		*reader = *model;
		reader->stream = (struct xt_stream){ next_batch, release, *stream };
	}
	return reader;
}

static int add_cpu(struct xt_replay *replay, struct walk *walk, struct xt_merger_stream stream)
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
	if (has_records && cpu->overlap_count && !add_reader(replay, &reader, &stream))
		return -ENOMEM;

	stream.follows_running =
		is_idle || (cpu && cpu->facts.context_switches && host->siblings == 1);
	reader.stage = has_records ? STAGE_FIRST_WINDOW : STAGE_HOLE;
	reader.first_running = is_idle ? (struct xt_vcpu_id){ XT_DOMAIN_IDLE, stream.cpu }
			       : cpu   ? cpu->facts.first_running
				       : XT_NOBODY;
	/* Damage may have taken its first records, and then a gap comes before the rest. */
	reader.needs_first_running = segment->begins_afresh && stream.follows_running &&
				     xt_is_somebody(reader.first_running) && !scan->damage_count &&
				     !(segment->lacks_beginning && has_records &&
				       cpu->facts.earliest_tsc < segment->whole_from_tsc);
	if (!scan->damage_count)
		stream.first_tsc = xt_max(stream.first_tsc,
					  xt_min(has_records ? cpu->facts.earliest_tsc : UINT64_MAX,
						 reader.needs_first_running || !has_records
							 ? segment->whole_from_tsc
							 : UINT64_MAX));
	if (!has_records && !segment->hole_end_tsc && !stream.follows_running)
		return 0;

	struct reader *added = add_reader(replay, &reader, &stream);
	if (has_records)
		walk->readers[stream.cpu] = added;
	return added ? 0 : -ENOMEM;
}

int xt_capture_open_streams(struct xt_replay *replay, uint16_t host_number,
			    const struct xt_segment *segment, size_t piece_bytes)
{
	size_t first_stream = replay->stream_count;
	const struct xt_traced_host *host = &replay->trace->hosts[host_number];
	const struct xt_scan *scan = &segment->capture->scan;
	struct walk *walk = xt_arena_allocate(&replay->arena, 1, sizeof(*walk));
	struct reader **readers =
		xt_arena_allocate(&replay->arena, scan->cpu_count, sizeof(struct reader *));

	if (!walk || !readers)
		return -ENOMEM;
	*walk = (struct walk){ segment,	    &segment->capture->source, scan,
			       piece_bytes, scan->facts.start,	       .readers = readers };
	XT_EACH_CPU (cpu, &host->all_cpus) {
		struct xt_merger_stream stream = {
			host_number, cpu,
			xt_time_scale_shift(&host->clock, xt_traced_host_find_skew(host, cpu)),
			.capture = segment - host->segments
		};

		if (add_cpu(replay, walk, stream))
			return -ENOMEM;
	}

	const struct xt_checkpoint *checkpoint =
		find_checkpoint(&scan->checkpoints, host, replay->range.from_time);
	if (checkpoint)
		seek(walk, checkpoint);
	/* A node's event may come before a CPU's first record. */
	for (size_t i = first_stream; host->segment_count == 1 && i < replay->stream_count; i++) {
		const struct reader *reader = (const struct reader *)replay->streams[i];

		if (!reader->preamble.len && reader->stage != STAGE_OVERLAPS)
			tell_cpu_lookup(replay, reader);
	}
	replay->total_bytes += scan->facts.end - xt_min(walk->offset, scan->facts.end);
	return 0;
}

uint64_t xt_capture_weigh(const struct xt_capture *capture, const struct xt_time_scale *clock,
			  struct xt_range range)
{
	const struct xt_scan *scan = &capture->scan;
	const struct xt_checkpoints *checkpoints = &scan->checkpoints;
	uint64_t first = 0;

	for (size_t i = 0; i < checkpoints->count; i++) {
		uint64_t time = xt_time_scale_apply(clock, checkpoints->list[i].tsc);

		if (time > range.to_time)
			return checkpoints->list[i].offset - first;
		if (time < range.from_time)
			first = checkpoints->list[i].offset;
	}
	return scan->facts.end - xt_min(first, scan->facts.end);
}
