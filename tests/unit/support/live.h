/* Xen's records, given one at a time as a tap would. */
#pragma once

#include "formats/xentrace/record.h"

struct made_record {
	uint32_t words[XT_RECORD_MAX_BYTES / 4];
	size_t len;
};

struct made_record make_record(uint64_t tsc, uint32_t event, uint32_t word);
struct made_record make_change(uint64_t tsc, struct xt_vcpu_id who, enum xt_runstate from,
			       enum xt_runstate to);
struct made_record make_loss(uint64_t first_tsc, uint64_t end_tsc, uint32_t count);
