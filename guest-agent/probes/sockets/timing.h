/*
 * From CLOCK_MONOTONIC, which is all that BPF can read, to the node's clock
 *
 * We read both at each round, and draw a straight line between one reading and the next. The
 * kernel may have changed its clock's rate in between. The line is then wrong by no more than its
 * end is from where the run's mean rate would have put it, which is part of the blur.
 *
 * In most guests CLOCK_MONOTONIC follows Xen's clock, whose rate Xen corrects each second; under an
 * emulator, by as much as a hundredth. There the line leads only to Xen's clock, and each record
 * has the formula that leads on from that to the TSC.
 */
#pragma once

#include "guest-agent/probes/sockets/object.h"

struct xt_clock_reading {
	uint64_t ticks; /* of the clock that the line leads to */
	uint64_t ns;
	uint64_t blur_ns;
};

struct xt_socket_timing {
	const struct xt_socket_object *object;
	uint32_t khz;
	struct xt_bpf_xen_clock xen_clock; /* the latest; its factor is 0 if we do not follow it */
	struct xt_clock_reading first;
	struct xt_clock_reading earlier;
	struct xt_clock_reading latest;
	double mean_ticks_in_ns;
	double ticks_in_ns; /* between the last two */
	uint64_t blur_ns;
};

/* It borrows @object. */
void xt_socket_timing_init(struct xt_socket_timing *timing, const struct xt_node_clock *clock,
			   const struct xt_socket_object *object);
void xt_socket_timing_update(struct xt_socket_timing *timing);

/* It is within timing->blur_ns, for a record from between the last two readings or near them. */
uint64_t xt_socket_timing_convert(const struct xt_socket_timing *timing,
				  const struct xt_bpf_record *record);
