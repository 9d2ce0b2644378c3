#include "dom0/trace/ctf/packet_reader.h"

#include <assert.h>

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

/* A packet's time that lies outside the run is ignored, so it cannot move the stream's time. */
static uint64_t find_tsc(const struct xt_packet_reader *reader, uint64_t node_time)
{
	struct xt_aligned aligned = xt_clock_map_map(reader->source->clock_map, node_time);

	if (is_in_window(reader->source, aligned))
		return xt_max(aligned.host_tsc, reader->last_tsc);
	return reader->last_tsc ?: reader->source->started_tsc;
}

static void make_record(struct xt_packet_reader *reader, enum xt_event_kind kind, uint64_t tsc,
			struct xt_ctf_record *record)
{
	struct xt_counts *tally = &reader->counts.tally;

	reader->last_tsc = xt_max(reader->last_tsc, tsc);
	*record = (struct xt_ctf_record){
		.tsc = reader->last_tsc,
		.kind = kind,
		.vcpu = reader->has_begun ? reader->packet.vcpu : XT_NO_VCPU,
	};
	if (kind == XT_EVENT_BEGINS_GAP)
		return;
	if (!tally->records++)
		tally->first_tsc = record->tsc;
	tally->last_tsc = record->tsc;
}

/* @lost counts only as the gap ends. */
static void make_loss(struct xt_packet_reader *reader, enum xt_event_kind kind, uint64_t tsc,
		      uint64_t lost, struct xt_ctf_record *record)
{
	make_record(reader, kind, tsc, record);
	reader->is_gap_open = kind == XT_EVENT_BEGINS_GAP;
	if (reader->is_gap_open) {
		reader->gap_first_tsc = record->tsc;
	} else {
		count(&reader->counts.tally.lost, lost);
		reader->counts.tally.gaps += !lost;
	}
	record->id = XT_EVENT_LOST;
	record->lost = xt_min(lost, UINT32_MAX);
	record->gap_first_tsc = reader->gap_first_tsc;
}

void xt_packet_reader_make_gap(struct xt_packet_reader *reader, uint64_t first_tsc,
			       uint64_t end_tsc, struct xt_ctf_record gap[2])
{
	make_loss(reader, XT_EVENT_BEGINS_GAP, first_tsc, 0, &gap[0]);
	make_loss(reader, XT_EVENT_ENDS_GAP, end_tsc, 0, &gap[1]);
}

static uint64_t excess(uint64_t claimed, uint64_t known)
{
	return claimed - xt_min(claimed, known);
}

bool xt_packet_reader_begin_packet(struct xt_packet_reader *reader, const struct xt_packet *head)
{
	const struct xt_packet *last = &reader->packet;
	struct xt_node_counts *counts = &reader->counts;
	uint64_t absent =
		excess(excess(head->events_before, last->events_before), last->event_count);
	bool is_overwritten_start = !reader->has_begun && reader->source->overwrites && absent;

	assert(!reader->is_packet_open && head->bytes >= XT_PACKET_HEAD_BYTES);
	if (reader->has_begun && head->number <= last->number) {
		count(&counts->repeated, head->event_count);
		return false;
	}
	if (!reader->has_begun)
		reader->first_tsc = find_tsc(reader, head->begin_time);
	if (is_overwritten_start)
		reader->last_tsc = reader->whole_from_tsc = reader->first_tsc;
	count(reader->source->overwrites ? &counts->overwritten : &counts->missing, absent);
	reader->lost_before = is_overwritten_start ? 0 : absent;
	reader->lost_within = xt_min(excess(head->discarded, last->discarded), MAX_COUNT);
	reader->has_gap_within = reader->lost_within;
	count(&counts->discarded, reader->lost_within);

	reader->packet = *head;
	reader->has_begun = true;
	reader->is_packet_open = true;
	reader->left_bytes = head->bytes - XT_PACKET_HEAD_BYTES;
	reader->left_events = head->event_count;
	return true;
}

static void lose(struct xt_packet_reader *reader, uint64_t *counter, uint64_t events)
{
	count(counter, events);
	reader->lost_within += events;
	reader->has_gap_within = true;
}

void xt_packet_reader_cut(struct xt_packet_reader *reader)
{
	lose(reader, &reader->counts.missing, reader->left_events);
	reader->left_events = 0;
	reader->left_bytes = 0;
}

/* Its id, or 0 if it is not as a class says. */
static uint32_t check(struct xt_packet_reader *reader, const struct xt_packet_event *raw)
{
	const struct xt_node_classes *classes = &reader->source->classes;
	const struct xt_layout *layout =
		raw->class < classes->count ? classes->layouts[raw->class] : NULL;

	if (!layout)
		return 0;

	struct xt_known_payload_check *known =
		&reader->payload_checks[raw->class % XT_COUNT(reader->payload_checks)];
	if (known->layout != layout)
		*known = (struct xt_known_payload_check){ layout,
							  xt_payload_check_make(&layout->payload) };
	if (!xt_payload_check_fits(&known->payload_check, raw->payload) &&
	    xt_values_decode(reader->scratch, &layout->payload,
			     &(struct xt_payload){ layout->ids[0], raw->payload, 8 }))
		return 0;
	return layout->ids[0];
}

static bool accept_event(struct xt_packet_reader *reader, const struct xt_packet_event *raw,
			 struct xt_ctf_record *record)
{
	struct xt_aligned aligned = xt_clock_map_map(reader->source->clock_map, raw->time);
	struct xt_node_counts *counts = &reader->counts;
	uint32_t id = check(reader, raw);

	if (!id) {
		lose(reader, &counts->invalid, 1);
		return false;
	}
	if (!is_in_window(reader->source, aligned)) {
		counts->outside++;
		return false;
	}
	counts->events++;
	counts->went_back += aligned.host_tsc < reader->last_tsc;
	counts->bound_cycles = xt_max(counts->bound_cycles, aligned.bound_cycles);
	make_record(reader, XT_EVENT_IS_RECORD, aligned.host_tsc, record);
	record->id = id;
	record->class = raw->class;
	record->payload = raw->payload;
	record->bound_cycles = aligned.bound_cycles;
	record->node_time = raw->time;
	return true;
}

/* Where a gap begins. With nothing before it, that is where the run or the packet does. */
static uint64_t find_gap_start(const struct xt_packet_reader *reader)
{
	return reader->last_tsc
		       ?: xt_min(reader->source->started_tsc,
				 find_tsc(reader, reader->packet.begin_time));
}

static bool take_gap_before(struct xt_packet_reader *reader, struct xt_ctf_record *record)
{
	if ((reader->lost_before || reader->has_gap_within) && !reader->is_gap_open) {
		make_loss(reader, XT_EVENT_BEGINS_GAP, find_gap_start(reader), 0, record);
		return true;
	}
	if (!reader->lost_before)
		return false;
	make_loss(reader, XT_EVENT_ENDS_GAP, find_tsc(reader, reader->packet.begin_time),
		  reader->lost_before, record);
	record->node_time = reader->packet.begin_time;
	reader->lost_before = 0;
	return true;
}

static bool end_packet(struct xt_packet_reader *reader, struct xt_ctf_record *record)
{
	uint64_t end_tsc = find_tsc(reader, reader->packet.end_time);

	reader->is_packet_open = false;
	if (!reader->has_gap_within) {
		reader->last_tsc = end_tsc;
		return false;
	}
	reader->has_gap_within = false;
	make_loss(reader, XT_EVENT_ENDS_GAP, end_tsc, reader->lost_within, record);
	record->node_time = reader->packet.end_time;
	return true;
}

bool xt_packet_reader_take(struct xt_packet_reader *reader, struct xt_span *bytes,
			   struct xt_ctf_record *record)
{
	while (reader->is_packet_open) {
		struct xt_span own = { bytes->data, xt_min(bytes->len, reader->left_bytes) };
		size_t given = own.len;
		struct xt_packet_event raw;

		if (take_gap_before(reader, record))
			return true;
		if (!reader->left_bytes && !reader->left_events)
			return end_packet(reader, record);

		bool is_complete = reader->left_events && xt_packet_take_event(&own, &raw);
		if (!is_complete && reader->left_events && given < reader->left_bytes)
			return false;
		if (!is_complete) {
			/* The head and the events disagree, so the rest means nothing. */
			lose(reader, &reader->counts.invalid, reader->left_events);
			reader->left_events = 0;
			reader->left_bytes = 0;
			continue;
		}
		*bytes = (struct xt_span){ own.data, bytes->len - (given - own.len) };
		reader->left_bytes -= given - own.len;
		reader->left_events--;
		if (accept_event(reader, &raw, record))
			return true;
	}
	return false;
}
