#include "dom0/trace/ctf/node_stream.h"

/* So that a count is a number in JSON, whatever a guest claims. */
#define MAX_COUNT ((uint64_t)1 << 53)

static void count(uint64_t *sum, uint64_t more)
{
	*sum = xt_min(*sum + xt_min(more, MAX_COUNT), MAX_COUNT);
}

void xt_node_counts_add(struct xt_node_counts *sum, const struct xt_node_counts *part)
{
	count(&sum->events, part->events);
	count(&sum->discarded, part->discarded);
	count(&sum->overwritten, part->overwritten);
	count(&sum->missing, part->missing);
	count(&sum->invalid, part->invalid);
	count(&sum->outside, part->outside);
	count(&sum->repeated, part->repeated);
	count(&sum->went_back, part->went_back);
	sum->bound_cycles = xt_max(sum->bound_cycles, part->bound_cycles);
	if (!part->tally.records)
		return;
	if (!sum->tally.records || part->tally.first_tsc < sum->tally.first_tsc)
		sum->tally.first_tsc = part->tally.first_tsc;
	sum->tally.last_tsc = xt_max(sum->tally.last_tsc, part->tally.last_tsc);
	sum->tally.records += part->tally.records;
	sum->tally.gaps += part->tally.gaps;
	count(&sum->tally.lost, part->tally.lost);
}

static bool is_in_window(const struct xt_node_source *source, struct xt_aligned aligned)
{
	return aligned.bound_cycles != UINT64_MAX && aligned.host_tsc >= source->from_tsc &&
	       aligned.host_tsc <= source->to_tsc;
}

/* A packet's time that is nonsense moves nothing. */
static uint64_t find_tsc(const struct xt_node_stream *stream, uint64_t node_time)
{
	struct xt_aligned aligned = xt_clock_map_map(stream->source->clock_map, node_time);

	if (is_in_window(stream->source, aligned))
		return xt_max(aligned.host_tsc, stream->last_tsc);
	return stream->last_tsc ?: stream->source->started_tsc;
}

static void make_event(struct xt_node_stream *stream, enum xt_event_kind kind, uint64_t tsc,
		       struct xt_event *event)
{
	struct xt_counts *tally = &stream->counts.tally;

	stream->last_tsc = xt_max(stream->last_tsc, tsc);
	*event = (struct xt_event){
		.tsc = stream->last_tsc,
		.record = stream->record.words,
		.running = { stream->source->domain,
			     stream->has_begun ? stream->packet.vcpu : XT_NO_VCPU },
		.cpu = XT_NO_CPU,
		.kind = kind,
		.node = stream->source->number,
	};
	if (kind == XT_EVENT_BEGINS_GAP)
		return;
	if (!tally->records++)
		tally->first_tsc = event->tsc;
	tally->last_tsc = event->tsc;
}

/* @lost counts only as the gap ends. */
static void make_loss(struct xt_node_stream *stream, enum xt_event_kind kind, uint64_t tsc,
		      uint64_t lost, struct xt_event *event)
{
	make_event(stream, kind, tsc, event);
	stream->is_gap_open = kind == XT_EVENT_BEGINS_GAP;
	if (stream->is_gap_open) {
		stream->gap_first_tsc = event->tsc;
	} else {
		count(&stream->counts.tally.lost, lost);
		stream->counts.tally.gaps += !lost;
	}
	stream->record = (struct xt_node_record){ 0 };
	xt_loss_encode(stream->record.words,
		       &(struct xt_loss){ xt_min(lost, UINT32_MAX), event->running,
					  stream->gap_first_tsc, event->tsc });
}

void xt_node_stream_make_gap(struct xt_node_stream *stream, enum xt_event_kind kind, uint64_t tsc,
			     struct xt_event *event)
{
	make_loss(stream, kind, tsc, 0, event);
}

static uint64_t excess(uint64_t claimed, uint64_t known)
{
	return claimed - xt_min(claimed, known);
}

bool xt_node_stream_begin_packet(struct xt_node_stream *stream, const struct xt_packet *head)
{
	const struct xt_packet *last = &stream->packet;
	struct xt_node_counts *counts = &stream->counts;
	uint64_t absent =
		excess(excess(head->events_before, last->events_before), last->event_count);
	bool is_overwritten_start = !stream->has_begun && stream->source->overwrites && absent;

	if (stream->has_begun && head->number <= last->number) {
		count(&counts->repeated, head->event_count);
		return false;
	}
	if (!stream->has_begun)
		stream->first_tsc = find_tsc(stream, head->begin_time);
	if (is_overwritten_start)
		stream->last_tsc = stream->whole_from_tsc = stream->first_tsc;
	count(stream->source->overwrites ? &counts->overwritten : &counts->missing, absent);
	stream->lost_before = is_overwritten_start ? 0 : absent;
	stream->lost_within = xt_min(excess(head->discarded, last->discarded), MAX_COUNT);
	stream->has_gap_within = stream->lost_within;
	count(&counts->discarded, stream->lost_within);

	stream->packet = *head;
	stream->has_begun = true;
	stream->is_packet_open = true;
	stream->left_bytes = head->bytes - XT_PACKET_HEAD_BYTES;
	stream->left_events = head->event_count;
	return true;
}

static void lose(struct xt_node_stream *stream, uint64_t *counter, uint64_t events)
{
	count(counter, events);
	stream->lost_within += events;
	stream->has_gap_within = true;
}

void xt_node_stream_cut(struct xt_node_stream *stream)
{
	lose(stream, &stream->counts.missing, stream->left_events);
	stream->left_events = 0;
	stream->left_bytes = 0;
}

/* Its id, or 0 if it is not as a class says. */
static uint32_t check(struct xt_node_stream *stream, const struct xt_packet_event *raw)
{
	const struct xt_node_classes *classes = &stream->source->classes;
	const struct xt_layout *layout =
		raw->class < classes->count ? classes->layouts[raw->class] : NULL;

	if (!layout)
		return 0;

	struct xt_known_payload_check *known =
		&stream->payload_checks[raw->class % XT_COUNT(stream->payload_checks)];
	if (known->layout != layout)
		*known = (struct xt_known_payload_check){ layout,
							  xt_payload_check_make(&layout->payload) };
	if (!xt_payload_check_fits(&known->payload_check, raw->payload) &&
	    xt_values_decode(stream->scratch, &layout->payload,
			     &(struct xt_payload){ layout->ids[0], raw->payload, 8 }))
		return 0;
	return layout->ids[0];
}

static bool accept_event(struct xt_node_stream *stream, const struct xt_packet_event *raw,
			 struct xt_event *event)
{
	struct xt_aligned aligned = xt_clock_map_map(stream->source->clock_map, raw->time);
	struct xt_node_counts *counts = &stream->counts;
	uint32_t id = check(stream, raw);

	if (!id) {
		lose(stream, &counts->invalid, 1);
		return false;
	}
	if (!is_in_window(stream->source, aligned)) {
		counts->outside++;
		return false;
	}
	counts->events++;
	counts->went_back += aligned.host_tsc < stream->last_tsc;
	counts->bound_cycles = xt_max(counts->bound_cycles, aligned.bound_cycles);
	make_event(stream, XT_EVENT_IS_RECORD, aligned.host_tsc, event);
	stream->record = (struct xt_node_record){
		{ XT_HEADER_HAS_TSC | id, (uint32_t)event->tsc, event->tsc >> 32 },
		raw->payload,
		aligned.bound_cycles,
		raw->time,
	};
	return true;
}

/* Where a gap begins. With nothing before it, that is where the run or the packet does. */
static uint64_t find_gap_start(const struct xt_node_stream *stream)
{
	return stream->last_tsc
		       ?: xt_min(stream->source->started_tsc,
				 find_tsc(stream, stream->packet.begin_time));
}

static bool take_gap_before(struct xt_node_stream *stream, struct xt_event *event)
{
	if ((stream->lost_before || stream->has_gap_within) && !stream->is_gap_open) {
		make_loss(stream, XT_EVENT_BEGINS_GAP, find_gap_start(stream), 0, event);
		return true;
	}
	if (!stream->lost_before)
		return false;
	make_loss(stream, XT_EVENT_ENDS_GAP, find_tsc(stream, stream->packet.begin_time),
		  stream->lost_before, event);
	stream->record.node_time = stream->packet.begin_time;
	stream->lost_before = 0;
	return true;
}

static bool end_packet(struct xt_node_stream *stream, struct xt_event *event)
{
	uint64_t end_tsc = find_tsc(stream, stream->packet.end_time);

	stream->is_packet_open = false;
	if (!stream->has_gap_within) {
		stream->last_tsc = end_tsc;
		return false;
	}
	stream->has_gap_within = false;
	make_loss(stream, XT_EVENT_ENDS_GAP, end_tsc, stream->lost_within, event);
	stream->record.node_time = stream->packet.end_time;
	return true;
}

bool xt_node_stream_take(struct xt_node_stream *stream, struct xt_span *bytes,
			 struct xt_event *event)
{
	while (stream->is_packet_open) {
		struct xt_span own = { bytes->data, xt_min(bytes->len, stream->left_bytes) };
		size_t given = own.len;
		struct xt_packet_event raw;

		if (take_gap_before(stream, event))
			return true;
		if (!stream->left_bytes && !stream->left_events)
			return end_packet(stream, event);

		bool is_complete = stream->left_events && xt_packet_take_event(&own, &raw);
		if (!is_complete && stream->left_events && given < stream->left_bytes)
			return false;
		if (!is_complete) {
			/* The head and the events disagree, so the rest means nothing. */
			lose(stream, &stream->counts.invalid, stream->left_events);
			stream->left_events = 0;
			stream->left_bytes = 0;
			continue;
		}
		*bytes = (struct xt_span){ own.data, bytes->len - (given - own.len) };
		stream->left_bytes -= given - own.len;
		stream->left_events--;
		if (accept_event(stream, &raw, event))
			return true;
	}
	return false;
}
