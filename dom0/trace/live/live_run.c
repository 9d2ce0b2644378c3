/* The streams of a live run: one for each vCPU of the node, whose packets wait in memory. */
#include "dom0/trace/live/live_run.h"

#include <stdlib.h>

/* A run always gets the guaranteed amounts, so that a flood from some costs the others nothing. */
#define GUARANTEED_BYTES (256 * XT_KIB)
#define MAX_BYTES (32 * XT_MIB)
#define MAX_BYTES_OF_ALL (128 * XT_MIB)

enum {
	GUARANTEED_STREAMS = 64,
	MAX_STREAMS_OF_ALL = 16384,
};

struct queued_packet {
	struct queued_packet *next;
	struct xt_packet head;
	uint8_t events[];
};

struct xt_live_stream {
	struct xt_stream stream;
	struct xt_live_stream *next;
	struct xt_live_run *run;
	uint32_t id;
	struct queued_packet *first;
	struct queued_packet *last;
	bool is_first_open;
	struct xt_span unread; /* of the first */
	struct xt_packet_reader reader;
	struct xt_ctf_record record; /* lent to the merger */
};

static size_t measure(const struct xt_packet *head)
{
	return sizeof(struct queued_packet) + head->bytes - XT_PACKET_HEAD_BYTES;
}

static void drop_first(struct xt_live_stream *own)
{
	struct queued_packet *packet = own->first;

	own->run->queued_bytes -= measure(&packet->head);
	own->run->live->queued_bytes -= measure(&packet->head);
	own->first = packet->next;
	own->is_first_open = false;
	free(packet);
}

static void release(struct xt_stream *stream)
{
	struct xt_live_stream *own = (struct xt_live_stream *)stream;

	while (own->first)
		drop_first(own);
}

static bool has_ended(const struct xt_live_run *run)
{
	return run->watermark_time == XT_STREAM_ENDED;
}

/* A batch is one event, so that each is placed in time by the newest anchors. */
static int next_batch(struct xt_stream *stream, struct xt_replay *replay,
		      XT_UNUSED const struct xt_wait *wait)
{
	struct xt_live_stream *own = (struct xt_live_stream *)stream;

	for (; own->first && own->run->has_anchor; drop_first(own)) {
		const struct xt_packet *head = &own->first->head;

		if (!own->is_first_open) {
			own->is_first_open = xt_packet_reader_begin_packet(&own->reader, head);
			own->unread = (struct xt_span){ own->first->events,
							head->bytes - XT_PACKET_HEAD_BYTES };
		}
		if (own->is_first_open &&
		    xt_packet_reader_take(&own->reader, &own->unread, &own->record)) {
			xt_merger_push_ctf(replay->merger, &own->record, 1);
			return 0;
		}
	}
	xt_merger_set_watermark(replay->merger,
				has_ended(own->run) ? XT_STREAM_ENDED : replay->range.to_time + 1);
	return 0;
}

static struct xt_live_stream *add_stream(struct xt_live_run *run, uint32_t id)
{
	const struct xt_node_source *source = &run->run.source;
	struct xt_replay *replay = run->live->replay;
	struct xt_live_stream *own = xt_replay_add_stream(replay, sizeof(*own));
	if (!own)
		return NULL;

	struct xt_merger_stream merged = { .cpu = XT_NO_CPU,
					   .first_tsc = replay->range.to_time + 1,
					   .node = source->number,
					   .domain = source->domain };
	*own = (struct xt_live_stream){ { next_batch, release, merged },
					run->streams,
					run,
					id,
					.reader = { source, &run->live->scratch } };
	run->stream_count++;
	run->live->stream_count++;
	return run->streams = own;
}

static bool has_space(const struct xt_live_run *run, size_t bytes, bool needs_stream)
{
	if (needs_stream && run->stream_count >= GUARANTEED_STREAMS &&
	    run->live->stream_count >= MAX_STREAMS_OF_ALL)
		return false;
	return run->queued_bytes < GUARANTEED_BYTES ||
	       (run->queued_bytes + bytes <= MAX_BYTES &&
		run->live->queued_bytes + bytes <= MAX_BYTES_OF_ALL);
}

void xt_live_run_add_packet(struct xt_live_run *run, struct xt_span packet)
{
	struct xt_live_stream *own = run->streams;
	struct xt_error ignored; /* the sender's connection has checked the head */
	struct xt_packet head;

	if (packet.len < XT_PACKET_HEAD_BYTES ||
	    xt_packet_decode_head(packet.data, &head, &ignored))
		return;
	while (own && own->id != head.stream)
		own = own->next;
	if (head.bytes != packet.len || has_ended(run) || !has_space(run, measure(&head), !own)) {
		run->dropped_events += head.event_count;
		return;
	}
	own = own ?: add_stream(run, head.stream);

	struct queued_packet *queued = own ? malloc(measure(&head)) : NULL;
	run->live->oom |= !queued;
	if (!queued)
		return;
	*queued = (struct queued_packet){ .head = head };
	memcpy(queued->events, packet.data + XT_PACKET_HEAD_BYTES,
	       packet.len - XT_PACKET_HEAD_BYTES);
	*(own->first ? &own->last->next : &own->first) = queued;
	own->last = queued;
	run->queued_bytes += measure(&head);
	run->live->queued_bytes += measure(&head);
}

int xt_live_run_add_classes(struct xt_live_run *run, struct xt_span events_xml,
			    struct xt_error *err)
{
	run->live->edition++;
	return xt_node_catalog_extend(&run->live->catalog, run->run.name, events_xml,
				      &run->run.source.classes, err);
}

void xt_live_run_add_anchor(struct xt_live_run *run, const struct xt_anchor *anchor)
{
	if (xt_clock_map_add(run->run.source.clock_map, anchor))
		run->live->oom = true;
	else
		run->has_anchor = true;
}

void xt_live_run_set_watermark(struct xt_live_run *run, uint64_t node_time)
{
	run->watermark_time = xt_max(run->watermark_time, node_time);
}

uint64_t xt_live_trace_bound_runs(struct xt_live_trace *live, uint64_t last_tsc)
{
	uint64_t tsc = XT_STREAM_ENDED;

	for (size_t i = 0; i < live->trace.run_count; i++) {
		struct xt_live_run *run = (struct xt_live_run *)live->trace.runs[i];
		struct xt_node_source *source = &run->run.source;

		source->to_tsc = last_tsc;
		if (has_ended(run))
			continue;
		if (run->has_anchor && run->watermark_time)
			tsc = xt_min(
				tsc,
				xt_clock_map_map(source->clock_map, run->watermark_time).host_tsc);
		else
			tsc = 0;
	}
	return tsc;
}

uint64_t xt_live_trace_count_skipped(const struct xt_live_trace *live)
{
	uint64_t count = 0;

	for (size_t i = 0; i < live->trace.run_count; i++) {
		const struct xt_live_run *run = (const struct xt_live_run *)live->trace.runs[i];

		count += run->dropped_events;
		for (const struct xt_live_stream *own = run->streams; own; own = own->next) {
			count += own->reader.counts.outside;
			for (const struct queued_packet *at = own->first; at; at = at->next)
				count += at->head.event_count;
		}
	}
	return count;
}
