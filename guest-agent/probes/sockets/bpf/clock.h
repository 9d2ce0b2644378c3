/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The time, with what it takes to turn it into the TSC's. ../timing.h says why. */
#pragma once

#include "guest-agent/probes/sockets/bpf/threads.h"

enum {
	CLOCK_TRIES = 3,
};

/* A kernel without Xen has none. */
extern const struct vcpu_info xen_vcpu_info __ksym __weak;

/* Xen changes the version before and after it changes the rest. */
static __always_inline __u64 read_clock(struct xt_bpf_xen_clock *clock)
{
	if (settings.follows_xen_clock && &xen_vcpu_info) {
		const volatile struct vcpu_info *vcpu = bpf_this_cpu_ptr(&xen_vcpu_info);

		for (int i = 0; i < CLOCK_TRIES; i++) {
			__u32 version = vcpu->time.version;
			__u64 ns = bpf_ktime_get_ns();

			clock->tsc = vcpu->time.tsc_timestamp;
			clock->ns = vcpu->time.system_time;
			clock->factor = vcpu->time.tsc_to_system_mul;
			clock->shift = (int)vcpu->time.tsc_shift;
			if (version % 2 == 0 && version == vcpu->time.version)
				return ns;
		}
	}
	clock->factor = 0;
	return bpf_ktime_get_ns();
}

/* For the agent to run. */
SEC("syscall")
int tell_clock(struct xt_bpf_xen_clock *clock)
{
	read_clock(clock);
	return 0;
}
