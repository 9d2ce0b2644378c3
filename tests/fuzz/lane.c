/* A program that writes any words anywhere in its ring, between the reader's steps. */
#include <stdlib.h>

#include "guest-agent/lib/ring_writer.h"
#include "guest-agent/sources/programs/cpu_buffer_reader.h"
#include "tests/fuzz/support/checks.h"

enum {
	WRITE,
	SPOIL_HEAD,
	SPOIL_BLOCK,
	BEGIN_ROUND,
	READ,
	ABANDON,
	ORDERS,
};

struct __attribute__((packed)) order {
	uint8_t kind;
	uint16_t place;
	uint64_t word;
};

static void write_records(const struct xt_app_ring *ring, const struct order *order)
{
	for (unsigned int i = 0; i < order->word % 256; i++) {
		struct xt_reservation space = xt_ring_reserve(ring, 0, order->place % 4096);

		if (!space.entry)
			return;
		space.entry->payload_bytes = htole16(order->place % 4096);
		if (i != order->word / 256)
			xt_ring_commit(space.slot, space.commit);
	}
}

static void read_records(struct xt_cpu_buffer_reader *reader, unsigned int most)
{
	const uint8_t *end = reader->ring->memory + xt_ring_bytes(reader->ring);
	struct xt_cpu_buffer_record record;

	while (most-- && xt_cpu_buffer_peek(reader, &record)) {
		assert(record.payload > reader->ring->memory &&
		       record.payload + record.head.payload_bytes <= end);
		xt_cpu_buffer_skip(reader);
	}
}

static void obey(const struct xt_app_ring *ring, struct xt_cpu_buffer_reader *reader,
		 const struct order *order)
{
	uint64_t *words = (uint64_t *)ring->memory;
	size_t head_words = sizeof(struct xt_ring_cpu_buffer) / sizeof(*words);
	size_t block_words = xt_ring_bytes(ring) / sizeof(*words) - head_words;

	if (order->kind % ORDERS == WRITE)
		write_records(ring, order);
	else if (order->kind % ORDERS == SPOIL_HEAD)
		words[order->place % head_words] = order->word;
	else if (order->kind % ORDERS == SPOIL_BLOCK)
		words[head_words + order->place % block_words] = order->word;
	else if (order->kind % ORDERS == BEGIN_ROUND)
		xt_cpu_buffer_begin_round(reader);
	else if (order->kind % ORDERS == READ)
		read_records(reader, order->place);
	else
		reader->is_abandoned = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct xt_app_ring ring = { NULL, 1, XT_RING_MIN_BLOCK_BYTES, size % 2, XT_CAN_READ_TSC };
	struct xt_cpu_buffer_reader reader;
	struct order order;

	ring.memory = aligned_alloc(_Alignof(struct xt_ring_cpu_buffer), xt_ring_bytes(&ring));
	assert(ring.memory);
	memset(ring.memory, 0, xt_ring_bytes(&ring));
	xt_cpu_buffer_reader_init(&reader, &ring, 0);
	for (; size >= sizeof(order); data += sizeof(order), size -= sizeof(order)) {
		memcpy(&order, data, sizeof(order));
		obey(&ring, &reader, &order);
	}
	xt_cpu_buffer_reader_release(&reader);
	free(ring.memory);
	return 0;
}
