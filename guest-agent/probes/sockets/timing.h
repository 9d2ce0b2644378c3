/*
 * From CLOCK_MONOTONIC, which is all that BPF can read, to the node's clock
 *
 * We read both at each round, and draw a straight line between one reading and the next. The
 * kernel may have changed its clock's rate in between. The line is then wrong by no more than its
 * end is from where the run's mean rate would have put it, which is part of the blur.
 */
#pragma once

#include "guest-agent/agent/node_clock.h"

struct xt_clock_reading {
	uint64_t time;
	uint64_t ns;
	uint64_t blur_ns;
};

struct xt_socket_timing {
	uint32_t khz;
	struct xt_clock_reading first;
	struct xt_clock_reading earlier;
	struct xt_clock_reading latest;
	double mean_cycles_in_ns;
	double cycles_in_ns; /* between the last two */
	uint64_t blur_ns;
};

void xt_socket_timing_init(struct xt_socket_timing *timing, const struct xt_node_clock *clock);
void xt_socket_timing_update(struct xt_socket_timing *timing);

/* The result is within timing->blur_ns, if @ns is between the last two readings or near them. */
uint64_t xt_socket_timing_convert(const struct xt_socket_timing *timing, uint64_t ns);
