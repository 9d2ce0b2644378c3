#include "guest-agent/agent/packer.h"

#include <stdlib.h>

enum {
	MOST_PACKET_BYTES = 256 * 1024,
	MOST_SEGMENT_BYTES = 8 * 1024 * 1024,
	/* A flight recorder loses a segment at a time, so it holds at least 7/8 of its limit. */
	SEGMENTS_IN_LIMIT = 8,
	PACKETS_IN_LIMIT = 32,
	LEAST_PACKET_BYTES = 512,
	/* By how much packets that only carry counts may pass the limit, before the last ones. */
	COUNTS_ALLOWANCE_BYTES = 64 * 1024,
};

int xt_packer_init(struct xt_packer *packer, const struct xt_limit *limit, size_t stream_count,
		   int folder)
{
	*packer = (struct xt_packer){
		.limit = *limit,
		.spool = { folder, MOST_SEGMENT_BYTES, UINT64_MAX },
		.streams = calloc(stream_count, sizeof(*packer->streams)),
		.packet_bytes = MOST_PACKET_BYTES,
	};
	if (!packer->streams)
		return -ENOMEM;
	packer->stream_count = stream_count;
	if (!limit->overwrites)
		return 0;
	packer->packet_bytes = xt_min(
		xt_max(limit->max_bytes / PACKETS_IN_LIMIT, LEAST_PACKET_BYTES), MOST_PACKET_BYTES);
	packer->packet_bytes = xt_min(packer->packet_bytes, limit->max_bytes);
	packer->spool.segment_bytes =
		xt_min(limit->max_bytes / SEGMENTS_IN_LIMIT, MOST_SEGMENT_BYTES);
	if (limit->keep_cycles)
		packer->spool.segment_cycles = limit->keep_cycles / SEGMENTS_IN_LIMIT;
	return 0;
}

void xt_packer_release(struct xt_packer *packer)
{
	for (size_t i = 0; i < packer->stream_count; i++)
		xt_buffer_release(&packer->streams[i].open);
	free(packer->streams);
	xt_spool_release(&packer->spool);
	*packer = (struct xt_packer){ 0 };
}

void xt_packer_discard(struct xt_packer *packer, uint32_t cpu, uint64_t count)
{
	packer->streams[cpu].counts.discarded += count;
	packer->streams[cpu].owes_counts |= count != 0;
}

/* A stream whose last packet goes needs another, or nobody would learn what was overwritten. */
static void overwrite_oldest(struct xt_packer *packer)
{
	const struct xt_segment *oldest = packer->spool.segments;

	for (size_t i = 0; i < packer->stream_count; i++) {
		struct xt_node_stream *stream = &packer->streams[i];

		stream->owes_counts |= stream->counts.packets &&
				       stream->counts.last_serial >= oldest->first_serial &&
				       stream->counts.last_serial < oldest->next_serial;
	}
	xt_spool_drop_oldest(&packer->spool);
}

static struct xt_packet begin_head(const struct xt_packer *packer, uint32_t cpu)
{
	const struct xt_stream_counts *counts = &packer->streams[cpu].counts;

	return (struct xt_packet){
		.stream = cpu,
		.vcpu = cpu,
		.bytes = XT_PACKET_HEAD_BYTES,
		.begin_time = counts->last_time,
		.end_time = counts->last_time,
		.number = counts->packets,
		.discarded = counts->discarded,
		.events_before = counts->events,
		.serial = packer->spool.next_serial,
	};
}

static void count_packet(struct xt_node_stream *stream, const struct xt_packet *packet,
			 bool is_on_disk)
{
	stream->counts.packets = packet->number + 1;
	stream->counts.events = packet->events_before + packet->event_count;
	stream->counts.last_serial = packet->serial;
	if (is_on_disk)
		stream->counts.told_discarded = packet->discarded;
	stream->owes_counts = false;
}

static int store(struct xt_packer *packer, const struct xt_packet *packet, const uint8_t *data)
{
	struct xt_spool *spool = &packer->spool;
	bool overwrites = packer->limit.overwrites;

	while (overwrites && spool->segment_count &&
	       spool->bytes + packet->bytes > packer->limit.max_bytes)
		overwrite_oldest(packer);
	for (;;) {
		int result = xt_spool_add(spool, packet, data, false);

		packer->disk_errno = packer->disk_errno ?: -result;
		/* If others are filling the disk, what we free is gone; so the newest stays. */
		if (!overwrites || spool->segment_count < 2 ||
		    (result != -ENOSPC && result != -EDQUOT))
			return result;
		overwrite_oldest(packer);
	}
}

static void close_packet(struct xt_packer *packer, uint32_t cpu)
{
	struct xt_node_stream *stream = &packer->streams[cpu];
	struct xt_packet packet = begin_head(packer, cpu);

	if (!stream->open_events)
		return;
	packet.bytes = stream->open.len;
	packet.begin_time = stream->open_time;
	packet.event_count = stream->open_events;
	xt_packet_encode_head(stream->open.data, &packet);
	if (store(packer, &packet, stream->open.data) == 0) {
		count_packet(stream, &packet, true);
	} else {
		xt_packer_discard(packer, cpu, packet.event_count);
		packer->made_bytes -= packet.bytes;
	}
	stream->open.len = 0;
	stream->open_events = 0;
}

static bool is_within_limit(struct xt_packer *packer, size_t bytes)
{
	if (packer->limit.overwrites)
		return bytes <= packer->limit.max_bytes;
	/* Once full it stays so, or small events would go on where large ones had stopped. */
	packer->is_full |= packer->made_bytes + bytes > packer->limit.max_bytes;
	return !packer->is_full;
}

void xt_packer_add(struct xt_packer *packer, uint32_t cpu, const struct xt_packet_event *event)
{
	struct xt_node_stream *stream = &packer->streams[cpu];
	struct xt_packet_event ordered = *event;
	size_t bytes = XT_PACKET_EVENT_HEAD_BYTES + event->payload.len;

	if (stream->open.len + bytes > packer->packet_bytes)
		close_packet(packer, cpu);
	if (!stream->open_events)
		bytes += XT_PACKET_HEAD_BYTES;
	if (event->payload.len > UINT16_MAX || !is_within_limit(packer, bytes) ||
	    !xt_buffer_reserve(&stream->open, bytes)) {
		stream->open.failed = false;
		xt_packer_discard(packer, cpu, 1);
		return;
	}
	ordered.time = xt_max(event->time, stream->counts.last_time);
	stream->counts.last_time = ordered.time;
	if (!stream->open_events++) {
		stream->open.len = XT_PACKET_HEAD_BYTES;
		stream->open_time = ordered.time;
	}
	xt_packet_add_event(&stream->open, &ordered);
	packer->made_bytes += bytes;
}

void xt_packer_flush(struct xt_packer *packer, uint64_t time)
{
	const struct xt_spool *spool = &packer->spool;
	uint64_t keep = packer->limit.overwrites ? packer->limit.keep_cycles : 0;

	for (size_t cpu = 0; cpu < packer->stream_count; cpu++)
		close_packet(packer, cpu);
	while (keep && time > keep && spool->segment_count &&
	       spool->segments->end_time < time - keep)
		overwrite_oldest(packer);
}

static void tell_counts(struct xt_packer *packer, uint32_t cpu, uint64_t time)
{
	struct xt_node_stream *stream = &packer->streams[cpu];
	uint8_t head[XT_PACKET_HEAD_BYTES];

	stream->counts.last_time = xt_max(stream->counts.last_time, time);

	struct xt_packet packet = begin_head(packer, cpu);
	xt_packet_encode_head(head, &packet);

	int result = xt_spool_add(&packer->spool, &packet, head, false);
	packer->disk_errno = packer->disk_errno ?: -result;
	if (result && xt_spool_add(&packer->spool, &packet, head, true))
		return;
	count_packet(stream, &packet, result == 0);
	packer->made_bytes += packet.bytes;
}

void xt_packer_tell_counts(struct xt_packer *packer, uint64_t time, bool is_final)
{
	uint64_t most = packer->limit.max_bytes + COUNTS_ALLOWANCE_BYTES - XT_PACKET_HEAD_BYTES;

	for (size_t cpu = 0; cpu < packer->stream_count; cpu++) {
		uint64_t used = packer->limit.overwrites ? packer->spool.bytes : packer->made_bytes;

		if (packer->streams[cpu].owes_counts && (is_final || used <= most))
			tell_counts(packer, cpu, time);
	}
}

void xt_packer_forget(struct xt_packer *packer, uint64_t serial)
{
	while (packer->spool.segment_count && packer->spool.segments->next_serial <= serial)
		xt_spool_drop_oldest(&packer->spool);
}

static void catch_up(void *context, const struct xt_packet *packet)
{
	struct xt_packer *packer = context;

	if (packet->stream >= packer->stream_count)
		return;

	struct xt_node_stream *stream = &packer->streams[packet->stream];
	if (packet->number < stream->counts.packets)
		return;
	count_packet(stream, packet, true);
	stream->counts.discarded = xt_max(stream->counts.discarded, packet->discarded);
	stream->counts.last_time = xt_max(stream->counts.last_time, packet->end_time);
}

int xt_packer_load(struct xt_packer *packer, struct xt_error *err)
{
	const struct xt_spool *spool = &packer->spool;
	int result = xt_spool_load(&packer->spool, catch_up, packer, err);
	uint64_t first = spool->segment_count ? spool->segments->first_serial : spool->next_serial;

	for (size_t i = 0; i < packer->stream_count; i++) {
		const struct xt_stream_counts *counts = &packer->streams[i].counts;

		packer->streams[i].owes_counts = counts->discarded != counts->told_discarded ||
						 (packer->limit.overwrites && counts->packets &&
						  counts->last_serial < first);
	}
	return result;
}

struct xt_stream_counts xt_packer_sum(const struct xt_packer *packer)
{
	struct xt_stream_counts sum = { 0 };

	for (size_t i = 0; i < packer->stream_count; i++) {
		sum.events += packer->streams[i].counts.events;
		sum.discarded += packer->streams[i].counts.discarded;
		sum.last_time = xt_max(sum.last_time, packer->streams[i].counts.last_time);
	}
	return sum;
}
