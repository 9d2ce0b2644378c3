/* Xen's records and a node's packets, one at a time, as a live trace gets them. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/xentrace/record.h"

struct made_record {
	uint32_t words[XT_RECORD_MAX_BYTES / 4];
	size_t len;
};

struct made_record make_record(uint64_t tsc, uint32_t event, uint32_t word);
struct made_record make_change(uint64_t tsc, struct xt_vcpu_id who, enum xt_runstate from,
			       enum xt_runstate to);
struct made_record make_loss(uint64_t first_tsc, uint64_t end_tsc, uint32_t count);

/* The XML of a node whose one event has a `size`, and a packet with one such event. */
struct xt_buffer describe_sized_event(const char *name);
struct xt_buffer make_sized_packet(uint64_t number, uint64_t time, uint32_t size);
