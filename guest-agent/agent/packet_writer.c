#include "guest-agent/agent/packet_writer.h"

#include <assert.h>
#include <stdlib.h>

enum {
	MAX_PACKET_BYTES = 256 * 1024,
	MAX_SEGMENT_BYTES = 8 * 1024 * 1024,
	/* A flight recorder loses a segment at a time, so it holds at least 7/8 of its limit. */
	SEGMENTS_IN_LIMIT = 8,
	PACKETS_IN_LIMIT = 32,
	MIN_PACKET_BYTES = 512,
	/* Packets with only counts may exceed the limit by this, and the final ones by more. */
	COUNTS_ALLOWANCE_BYTES = 64 * 1024,
};

int xt_packet_writer_init(struct xt_packet_writer *writer, const struct xt_limit *limit,
			  size_t stream_count, int dir)
{
	*writer = (struct xt_packet_writer){
		.limit = *limit,
		.spool = { dir, MAX_SEGMENT_BYTES, UINT64_MAX },
		.streams = calloc(stream_count, sizeof(*writer->streams)),
		.packet_bytes = MAX_PACKET_BYTES,
	};
	if (!writer->streams)
		return -ENOMEM;
	writer->stream_count = stream_count;
	if (!limit->overwrites)
		return 0;
	writer->packet_bytes = xt_min(xt_max(limit->max_bytes / PACKETS_IN_LIMIT, MIN_PACKET_BYTES),
				      MAX_PACKET_BYTES);
	writer->packet_bytes = xt_min(writer->packet_bytes, limit->max_bytes);
	writer->spool.segment_bytes =
		xt_min(limit->max_bytes / SEGMENTS_IN_LIMIT, MAX_SEGMENT_BYTES);
	if (limit->keep_cycles)
		writer->spool.segment_cycles = limit->keep_cycles / SEGMENTS_IN_LIMIT;
	return 0;
}

void xt_packet_writer_release(struct xt_packet_writer *writer)
{
	for (size_t i = 0; i < writer->stream_count; i++)
		xt_buffer_release(&writer->streams[i].open);
	free(writer->streams);
	xt_spool_release(&writer->spool);
	*writer = (struct xt_packet_writer){ 0 };
}

void xt_packet_writer_discard(struct xt_packet_writer *writer, uint32_t cpu, uint64_t count)
{
	assert(cpu < writer->stream_count);
	writer->streams[cpu].counts.discarded += count;
	writer->streams[cpu].owes_counts |= count != 0;
}

/* If a stream loses its last packet, it needs a new one to report what was overwritten. */
static void overwrite_oldest(struct xt_packet_writer *writer)
{
	const struct xt_spool_segment *oldest = writer->spool.segments;

	XT_EACH (stream, writer->streams, writer->stream_count)
		stream->owes_counts |= stream->counts.packets &&
				       stream->counts.last_serial >= oldest->first_serial &&
				       stream->counts.last_serial < oldest->next_serial;
	xt_spool_drop_oldest(&writer->spool);
}

static struct xt_packet begin_head(const struct xt_packet_writer *writer, uint32_t cpu)
{
	const struct xt_stream_counts *counts = &writer->streams[cpu].counts;

	return (struct xt_packet){
		.stream = cpu,
		.vcpu = cpu,
		.bytes = XT_PACKET_HEAD_BYTES,
		.begin_time = counts->last_time,
		.end_time = counts->last_time,
		.number = counts->packets,
		.discarded = counts->discarded,
		.events_before = counts->events,
		.serial = writer->spool.next_serial,
	};
}

static void count_packet(struct xt_packet_stream *stream, const struct xt_packet *packet,
			 bool is_on_disk)
{
	stream->counts.packets = packet->number + 1;
	stream->counts.events = packet->events_before + packet->event_count;
	stream->counts.last_serial = packet->serial;
	if (is_on_disk)
		stream->counts.stored_discarded = packet->discarded;
	stream->owes_counts = false;
}

static int store(struct xt_packet_writer *writer, const struct xt_packet *packet,
		 const uint8_t *data)
{
	struct xt_spool *spool = &writer->spool;
	bool overwrites = writer->limit.overwrites;

	while (overwrites && spool->segment_count &&
	       spool->bytes + packet->bytes > writer->limit.max_bytes)
		overwrite_oldest(writer);
	for (;;) {
		int result = xt_spool_add(spool, packet, data, false);

		writer->disk_errno = writer->disk_errno ?: -result;
		/* Keep the newest segment: another process may take any space that we free. */
		if (!overwrites || spool->segment_count < 2 ||
		    (result != -ENOSPC && result != -EDQUOT))
			return result;
		overwrite_oldest(writer);
	}
}

static void close_packet(struct xt_packet_writer *writer, uint32_t cpu)
{
	struct xt_packet_stream *stream = &writer->streams[cpu];
	struct xt_packet packet = begin_head(writer, cpu);

	if (!stream->open_events)
		return;
	packet.bytes = stream->open.len;
	packet.begin_time = stream->open_time;
	packet.event_count = stream->open_events;
	xt_packet_encode_head(stream->open.data, &packet);
	if (store(writer, &packet, stream->open.data) == 0) {
		count_packet(stream, &packet, true);
	} else {
		xt_packet_writer_discard(writer, cpu, packet.event_count);
		writer->made_bytes -= packet.bytes;
	}
	stream->open.len = 0;
	stream->open_events = 0;
}

static bool is_within_limit(struct xt_packet_writer *writer, size_t bytes)
{
	if (writer->limit.overwrites)
		return bytes <= writer->limit.max_bytes;
	/* Stay full, or small events would be recorded after large ones had stopped. */
	writer->is_full |= writer->made_bytes + bytes > writer->limit.max_bytes;
	return !writer->is_full;
}

void xt_packet_writer_add(struct xt_packet_writer *writer, uint32_t cpu,
			  const struct xt_packet_event *event)
{
	struct xt_packet_stream *stream = &writer->streams[cpu];
	struct xt_packet_event ordered = *event;
	size_t bytes = XT_PACKET_EVENT_HEAD_BYTES + event->payload.len;

	if (stream->open.len + bytes > writer->packet_bytes)
		close_packet(writer, cpu);
	if (!stream->open_events)
		bytes += XT_PACKET_HEAD_BYTES;
	if (writer->is_closed || event->payload.len > UINT16_MAX ||
	    !is_within_limit(writer, bytes) || !xt_buffer_reserve(&stream->open, bytes)) {
		stream->open.failed = false;
		xt_packet_writer_discard(writer, cpu, 1);
		return;
	}
	ordered.time = xt_max(event->time, stream->counts.last_time);
	stream->counts.last_time = ordered.time;
	if (!stream->open_events++) {
		stream->open.len = XT_PACKET_HEAD_BYTES;
		stream->open_time = ordered.time;
	}
	xt_packet_add_event(&stream->open, &ordered);
	writer->made_bytes += bytes;
}

void xt_packet_writer_flush(struct xt_packet_writer *writer, uint64_t time)
{
	const struct xt_spool *spool = &writer->spool;
	uint64_t keep = writer->limit.overwrites ? writer->limit.keep_cycles : 0;

	for (size_t cpu = 0; cpu < writer->stream_count; cpu++)
		close_packet(writer, cpu);
	while (keep && time > keep && spool->segment_count &&
	       spool->segments->end_time < time - keep)
		overwrite_oldest(writer);
}

static void emit_counts(struct xt_packet_writer *writer, uint32_t cpu, uint64_t time)
{
	struct xt_packet_stream *stream = &writer->streams[cpu];
	uint8_t head[XT_PACKET_HEAD_BYTES];

	stream->counts.last_time = xt_max(stream->counts.last_time, time);

	struct xt_packet packet = begin_head(writer, cpu);
	xt_packet_encode_head(head, &packet);

	int result = xt_spool_add(&writer->spool, &packet, head, false);
	writer->disk_errno = writer->disk_errno ?: -result;
	if (result && xt_spool_add(&writer->spool, &packet, head, true))
		return;
	count_packet(stream, &packet, result == 0);
	writer->made_bytes += packet.bytes;
}

void xt_packet_writer_emit_counts(struct xt_packet_writer *writer, uint64_t time, bool is_final)
{
	uint64_t max = writer->limit.max_bytes + COUNTS_ALLOWANCE_BYTES - XT_PACKET_HEAD_BYTES;

	for (size_t cpu = 0; cpu < writer->stream_count; cpu++) {
		uint64_t used = writer->limit.overwrites ? writer->spool.bytes : writer->made_bytes;

		if (writer->streams[cpu].owes_counts && (is_final || used <= max))
			emit_counts(writer, cpu, time);
	}
}

void xt_packet_writer_forget(struct xt_packet_writer *writer, uint64_t serial)
{
	while (writer->spool.segment_count && writer->spool.segments->next_serial <= serial)
		xt_spool_drop_oldest(&writer->spool);
}

static void catch_up(void *context, const struct xt_packet *packet)
{
	struct xt_packet_writer *writer = context;

	if (packet->stream >= writer->stream_count)
		return;

	struct xt_packet_stream *stream = &writer->streams[packet->stream];
	if (packet->number < stream->counts.packets)
		return;
	count_packet(stream, packet, true);
	stream->counts.discarded = xt_max(stream->counts.discarded, packet->discarded);
	stream->counts.last_time = xt_max(stream->counts.last_time, packet->end_time);
}

int xt_packet_writer_load(struct xt_packet_writer *writer, struct xt_error *err)
{
	const struct xt_spool *spool = &writer->spool;
	int result = xt_spool_load(&writer->spool, catch_up, writer, err);
	uint64_t first = spool->segment_count ? spool->segments->first_serial : spool->next_serial;

	for (size_t i = 0; i < writer->stream_count; i++) {
		const struct xt_stream_counts *counts = &writer->streams[i].counts;

		writer->streams[i].owes_counts = counts->discarded != counts->stored_discarded ||
						 (writer->limit.overwrites && counts->packets &&
						  counts->last_serial < first);
	}
	return result;
}

struct xt_stream_counts xt_packet_writer_sum(const struct xt_packet_writer *writer)
{
	struct xt_stream_counts sum = { 0 };

	for (size_t i = 0; i < writer->stream_count; i++) {
		sum.events += writer->streams[i].counts.events;
		sum.discarded += writer->streams[i].counts.discarded;
		sum.last_time = xt_max(sum.last_time, writer->streams[i].counts.last_time);
	}
	return sum;
}
