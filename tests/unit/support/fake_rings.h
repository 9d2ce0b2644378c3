/* Guests' rings for the sampler, whose indices are a function of time. */
#pragma once

#include "dom0/devices/sampler.h"

/* A request arrives every @every_ns and takes @latency_ns. With @every_ns 0 it is idle. */
struct fake_ring {
	uint64_t every_ns;
	uint64_t latency_ns;
	uint64_t stuck_from_ns; /* if not 0, nothing is asked or answered after this */
	uint32_t first_index;
	bool is_gone;
	bool is_nonsense;
};

/* A grant is a place in @rings. */
struct fake_rings {
	struct fake_ring *rings;
	uint64_t now_ns;
	uint64_t reads;
};

static inline void read_fake_rings(void *context, struct xt_ring_read *reads, size_t count)
{
	struct fake_rings *fake = context;

	fake->reads += count;
	XT_EACH (read, reads, count) {
		const struct fake_ring *ring = &fake->rings[read->grant];
		uint64_t now_ns = xt_min(fake->now_ns, ring->stuck_from_ns ?: UINT64_MAX);
		uint64_t every_ns = ring->every_ns ?: UINT64_MAX;

		read->is_read = !ring->is_gone;
		read->indices.req_prod =
			ring->first_index + now_ns / every_ns + (ring->is_nonsense ? 5000 : 0);
		read->indices.req_event = read->indices.req_prod + 1;
		read->indices.rsp_prod = ring->first_index + (now_ns - ring->latency_ns) / every_ns;
	}
}
