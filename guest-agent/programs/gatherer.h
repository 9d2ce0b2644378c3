/*
 * The gatherer: from all programs' lanes to the packer, in the order of time
 *
 * A record that was unfinished in one round comes in a later one, and the packer then moves its
 * time up to that of the event before. That is still a moment within the call that wrote it.
 */
#pragma once

#include "guest-agent/programs/program.h"

/* Fill in the first, and zero the rest. */
struct xt_gatherer {
	const struct xt_catalog *catalog;
	struct xt_waiting_lane *heap;
	size_t count;
	size_t capacity;
	/* One moment on both clocks, at the beginning of the round. */
	uint64_t round_time;
	uint64_t round_ns;
	uint8_t payload[XT_MAX_EVENT_BYTES];
};

void xt_gatherer_begin_round(struct xt_gatherer *gatherer);
void xt_gatherer_add_program(struct xt_gatherer *gatherer, struct xt_program *program);

/* Give the packer the round's events up to @time. */
void xt_gatherer_advance(struct xt_gatherer *gatherer, uint64_t time);

/* Whether the round has none left up to @time. */
bool xt_gatherer_has_passed(const struct xt_gatherer *gatherer, uint64_t time);

void xt_gatherer_release(struct xt_gatherer *gatherer);
