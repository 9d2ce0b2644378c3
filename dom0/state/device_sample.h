/* The samples of guests' disks and network interfaces, in one form for all their records. */
#pragma once

#include "formats/xentrace/device.h"

/* What a record does not have is 0. formats/events/device.xml says what each means. */
struct xt_device_sample {
	uint32_t event;
	enum xt_device_kind kind;
	uint16_t domain;
	uint32_t device;
	uint32_t duration_us;
	uint32_t requests;
	uint32_t in_flight_us;
	uint32_t stuck_us;
	uint32_t busy_samples;
	uint64_t in_bytes;
	uint64_t out_bytes;
	bool is_connected;
};

/* Returns false for device.backing, and for a record of another kind or length, or of no domain. */
bool xt_device_sample_decode(const uint32_t *record, struct xt_device_sample *sample);

/* It sorts by domain, and then has disks before interfaces. */
static inline uint64_t xt_device_key(uint16_t domain, enum xt_device_kind kind, uint32_t number)
{
	return (uint64_t)domain << 33 | (uint64_t)kind << 32 | number;
}

/*
 * The mean time of a request in @span_us, or NAN if none was answered or no sample found one. A
 * request that outlasted the span has more time than lies in it, which only @stuck_us shows.
 */
double xt_device_latency_us(uint64_t in_flight_us, uint64_t requests, uint64_t busy_samples,
			    uint64_t stuck_us, uint64_t span_us);
