#include "dom0/trace/live/live_run.h"

#include <stdlib.h>

/* A run may always have its usual share, so that a flood from some costs the others nothing. */
#define DEFAULT_BYTES (256 * XT_KIB)
#define MAX_BYTES (32 * XT_MIB)
#define MAX_BYTES_OF_ALL (128 * XT_MIB)

enum {
	DEFAULT_STREAMS = 64,
	MAX_STREAMS_OF_ALL = 16384,
};

struct queued_packet {
	struct queued_packet *next;
	struct xt_packet head;
	uint8_t events[];
};

struct xt_live_stream {
	struct xt_live_run *run;
	uint32_t id;
	struct queued_packet *first;
	struct queued_packet *last;
	bool is_first_open;
	struct xt_span unread; /* of the first */
	struct xt_packet_reader reader;
};

static size_t measure(const struct xt_packet *head)
{
	return sizeof(struct queued_packet) + head->bytes - XT_PACKET_HEAD_BYTES;
}

static void drop_first(struct xt_live_stream *stream)
{
	struct queued_packet *packet = stream->first;

	stream->run->queued_bytes -= measure(&packet->head);
	stream->run->all->queued_bytes -= measure(&packet->head);
	stream->first = packet->next;
	stream->is_first_open = false;
	free(packet);
}

void xt_live_run_release(struct xt_live_run *run)
{
	for (size_t i = 0; i < run->stream_count; i++) {
		while (run->streams[i]->first)
			drop_first(run->streams[i]);
		free(run->streams[i]);
	}
	free(run->streams);
	xt_clock_map_destroy(run->source.clock_map);
}

static enum xt_supply supply(void *context, struct xt_ctf_record *event)
{
	struct xt_live_stream *stream = context;

	while (stream->first && stream->run->has_anchor) {
		const struct xt_packet *head = &stream->first->head;

		if (!stream->is_first_open) {
			stream->is_first_open =
				xt_packet_reader_begin_packet(&stream->reader, head);
			stream->unread = (struct xt_span){ stream->first->events,
							   head->bytes - XT_PACKET_HEAD_BYTES };
		}
		if (stream->is_first_open &&
		    xt_packet_reader_take(&stream->reader, &stream->unread, event))
			return XT_SUPPLY_GAVE;
		drop_first(stream);
	}
	return stream->run->has_ended ? XT_SUPPLY_HAS_ENDED : XT_SUPPLY_IS_DRY;
}

static struct xt_live_stream *find_stream(const struct xt_live_run *run, uint32_t id)
{
	for (size_t i = 0; i < run->stream_count; i++) {
		if (run->streams[i]->id == id)
			return run->streams[i];
	}
	return NULL;
}

static struct xt_live_stream *add_stream(struct xt_live_run *run, uint32_t id)
{
	struct xt_live_stream *stream = calloc(1, sizeof(*stream));

	if (!stream ||
	    !xt_array_grow(&run->streams, run->stream_count, sizeof(struct xt_live_stream *)) ||
	    xt_live_source_add_supplier(run->all->live_source, run->source.number,
					run->source.domain, supply, stream)) {
		free(stream);
		return NULL;
	}
	*stream =
		(struct xt_live_stream){ run, id, .reader = { &run->source, &run->all->scratch } };
	run->streams[run->stream_count++] = stream;
	run->all->stream_count++;
	return stream;
}

static bool has_space(const struct xt_live_run *run, size_t bytes, bool needs_stream)
{
	if (needs_stream && run->stream_count >= DEFAULT_STREAMS &&
	    run->all->stream_count >= MAX_STREAMS_OF_ALL)
		return false;
	return run->queued_bytes < DEFAULT_BYTES ||
	       (run->queued_bytes + bytes <= MAX_BYTES &&
		run->all->queued_bytes + bytes <= MAX_BYTES_OF_ALL);
}

int xt_live_run_add_packet(struct xt_live_run *run, struct xt_span packet)
{
	struct xt_error checked_before;
	struct xt_packet head;

	if (packet.len < XT_PACKET_HEAD_BYTES ||
	    xt_packet_decode_head(packet.data, &head, &checked_before))
		return 0;

	struct xt_live_stream *stream = find_stream(run, head.stream);
	if (head.bytes != packet.len || run->has_ended ||
	    !has_space(run, measure(&head), !stream)) {
		run->dropped_events += head.event_count;
		return 0;
	}
	stream = stream ?: add_stream(run, head.stream);
	struct queued_packet *queued = stream ? malloc(measure(&head)) : NULL;
	if (!queued)
		return -ENOMEM;

	*queued = (struct queued_packet){ .head = head };
	memcpy(queued->events, packet.data + XT_PACKET_HEAD_BYTES,
	       packet.len - XT_PACKET_HEAD_BYTES);
	*(stream->first ? &stream->last->next : &stream->first) = queued;
	stream->last = queued;
	run->queued_bytes += measure(&head);
	run->all->queued_bytes += measure(&head);
	return 0;
}

int xt_live_run_add_anchor(struct xt_live_run *run, const struct xt_anchor *anchor)
{
	int result = xt_clock_map_add(run->source.clock_map, anchor);

	run->has_anchor |= result == 0;
	return result;
}

uint64_t xt_live_run_watermark(struct xt_live_run *run)
{
	if (run->has_ended)
		return XT_STREAM_ENDED;
	if (!run->has_anchor || !run->watermark_time)
		return 0;
	return xt_clock_map_map(run->source.clock_map, run->watermark_time).host_tsc;
}

uint64_t xt_live_run_count_unshown(const struct xt_live_run *run)
{
	uint64_t count = run->dropped_events;

	for (size_t i = 0; i < run->stream_count; i++) {
		count += run->streams[i]->reader.counts.outside;
		for (const struct queued_packet *at = run->streams[i]->first; at; at = at->next)
			count += at->head.event_count;
	}
	return count;
}
