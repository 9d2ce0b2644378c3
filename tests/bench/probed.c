/*
 * One stream of a node whose threads hit a probe and now and then switch:
 *
 *   bench-probed VCPU EVENTS START_TIME STEP_CYCLES >stream-VCPU
 *
 * tests/bench/node_index.py describes its two classes.
 */
#include <stdio.h>
#include <stdlib.h>

#include "formats/ctf/packet.h"

enum {
	PACKET_BYTES = 256 * 1024, /* the most that an agent makes */
	EVENTS_IN_A_SLICE = 50,
	THREADS = 40,
};

static void add_payload(struct xt_buffer *payload, bool is_switch, uint32_t tid, uint32_t next_tid)
{
	const uint64_t size = 512;

	payload->len = 0;
	xt_buffer_add(payload, (const uint32_t[]){ tid, tid }, 2 * sizeof(tid));
	xt_buffer_add(payload, "worker", sizeof("worker"));
	if (is_switch) {
		xt_buffer_add(payload, "worker", sizeof("worker"));
		xt_buffer_add(payload, &next_tid, sizeof(next_tid));
	} else {
		xt_buffer_add(payload, &size, sizeof(size));
	}
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return 2;

	uint32_t vcpu = strtoul(argv[1], NULL, 10);
	uint64_t count = strtoull(argv[2], NULL, 10);
	uint64_t time = strtoull(argv[3], NULL, 10);
	uint64_t step = strtoull(argv[4], NULL, 10);
	struct xt_packet head = { .stream = vcpu, .begin_time = time, .vcpu = vcpu };
	struct xt_buffer events = { 0 };
	struct xt_buffer payload = { 0 };
	uint32_t tid = 1;

	srandom(vcpu + time);
	for (uint64_t i = 1; i <= count; i++) {
		bool is_switch = i % EVENTS_IN_A_SLICE == 1;
		uint32_t next_tid = is_switch ? 1 + random() % THREADS : tid;
		uint8_t bytes[XT_PACKET_HEAD_BYTES];

		time += 1 + random() % (2 * step);
		add_payload(&payload, is_switch, tid, next_tid);
		xt_packet_add_event(&events, &(struct xt_packet_event){
						     is_switch, time, xt_buffer_borrow(&payload) });
		tid = next_tid;
		head.event_count++;
		if (events.len < PACKET_BYTES && i < count)
			continue;
		head.bytes = sizeof(bytes) + events.len;
		head.end_time = time;
		xt_packet_encode_head(bytes, &head);
		fwrite(bytes, sizeof(bytes), 1, stdout);
		fwrite(events.data, events.len, 1, stdout);
		head.begin_time = time;
		head.number++;
		head.events_before = i;
		head.event_count = events.len = 0;
	}
	xt_buffer_release(&events);
	xt_buffer_release(&payload);
	return fflush(stdout) != 0;
}
