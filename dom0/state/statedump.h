/* State dumps: what a Xen with xen-patches says of each vCPU, as tracing starts and on request. */
#pragma once

#include "formats/base/cpuset.h"
#include "formats/xentrace/patches.h"
#include "formats/xentrace/record.h"

/* Its record is on the CPU that asked. */
struct xt_statedump {
	struct xt_vcpu_id who;
	enum xt_runstate state;
	uint16_t cpu;
};

/* Returns false for a record of another kind or length, or with impossible values. */
static inline bool xt_statedump_decode(const uint32_t *record, struct xt_statedump *statedump)
{
	if (xt_header_event(record[0]) != XT_EVENT_VCPU_STATE ||
	    xt_header_payload_words(record[0]) != 2)
		return false;

	const uint32_t *payload = xt_record_payload(record);
	if ((payload[1] & 0xffff) >= XT_RUNSTATE_UNKNOWN || payload[1] >> 16 >= XT_MAX_CPUS)
		return false;
	*statedump = (struct xt_statedump){
		.who = { .domain = payload[0] >> 16, .vcpu = payload[0] & 0xffff },
		.state = payload[1] & 0xffff,
		.cpu = payload[1] >> 16,
	};
	return true;
}
