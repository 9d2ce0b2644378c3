/* What the readings of one device's rings add up to, for one direction. */
#pragma once

#include "dom0/devices/device.h"
#include "dom0/xen/grant_copy.h"

/* One ring, as it was last read. */
struct xt_ring_state {
	uint32_t rsp_prod;
	uint64_t stuck_since_ns; /* 0 unless it had requests */
};

/* Start it zeroed. */
struct xt_ring_sums {
	uint64_t duration_ns;
	uint64_t requests;
	uint64_t in_flight_ns;
	uint64_t busy_ns;
	uint64_t full_ns;
	uint64_t stuck_ns;
	uint32_t max_in_flight;
	uint32_t samples;
	uint32_t busy_samples;
};

/* A reading of all the queues. */
struct xt_ring_reading {
	uint32_t event; /* of the direction, such as XT_EVENT_DEVICE_TX */
	const struct xt_device *device;
	const struct xt_ring_read *reads;
	uint64_t now_ns;
	uint64_t since_ns; /* when the last one was made; 0 for none */
};

bool xt_ring_reading_is_possible(const struct xt_ring_reading *reading,
				 const struct xt_ring_state *states);

/* Returns whether the rings were at work. */
bool xt_ring_sums_add(struct xt_ring_sums *sums, const struct xt_ring_reading *reading,
		      struct xt_ring_state *states);

/* Append a record unless the rings were idle, and start again. */
void xt_ring_sums_flush(struct xt_ring_sums *sums, uint32_t event, const struct xt_device *device,
			struct xt_buffer *records);

static inline uint32_t xt_sample_us(uint64_t ns)
{
	return xt_min(ns / 1000, UINT32_MAX);
}
