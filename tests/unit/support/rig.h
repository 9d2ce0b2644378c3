/* Stand-in rings, drained by the real code into a real shared ring. */
#pragma once

#include "dom0/collect/drain.h"
#include "formats/xentrace/classes.h"
#include "tests/unit/support/producer.h"

enum {
	RIG_CPUS = 2,
};

struct rig {
	struct producer producers[RIG_CPUS];
	struct checker checkers[RIG_CPUS];
	struct xt_drain drain;
	uint64_t now_ns;
	struct xt_error err;
};

void rig_init(struct rig *rig, size_t ring_bytes);
void rig_release(struct rig *rig); /* with its client filters, but not their shared rings */

void rig_open_queue(struct rig *rig, struct xt_shm_ring *queue, uint64_t bytes, uint32_t mask);
void rig_add_filter(struct rig *rig, struct xt_shm_ring *shm, uint32_t mask);

/* Produce @count records on each CPU, and drain them a millisecond later. */
void rig_step(struct rig *rig, uint32_t count);

/* Empty @queue through @checkers. */
void check_queue(struct xt_shm_ring *queue, struct checker *checkers);
