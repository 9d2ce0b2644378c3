/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading the TSC, through the counters that the agent opens. ../counters.c says why. */
#pragma once

#include "guest-agent/sources/sockets/bpf/kernel.h"
#include "guest-agent/sources/sockets/record.h"

/* By CPU. The agent sets the size of both. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} counters SEC(".maps");

/* Where each counter keeps the TSC at which it was last read; or 0. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, __u64);
} readings SEC(".maps");

/* 0 if this CPU has no counter that runs. An Arm node's clock is CLOCK_MONOTONIC. */
static __always_inline __u64 read_tsc(void)
{
	if (is_arm())
		return bpf_ktime_get_ns();

	__u32 cpu = bpf_get_smp_processor_id();
	const volatile __u64 *address = bpf_map_lookup_elem(&readings, &cpu);
	__u64 tsc = 0;

	if (address && bpf_perf_event_read(&counters, cpu) < (__u64)-MAX_ERRNO)
		bpf_probe_read_kernel(&tsc, sizeof(tsc), (void *)*address);
	return tsc;
}

/* The agent runs it for each counter that it opens. */
SEC("syscall")
int locate_reading(const struct xt_bpf_counter *counter)
{
	struct perf_event *event = find_private_data(counter->fd);
	__u32 cpu = counter->cpu;
	__u64 address = (__u64)&event->hw.prev_count;
	return event && bpf_map_update_elem(&readings, &cpu, &address, BPF_ANY) == 0;
}
