/*
 * The counter that stamps Xen's records, as this domain can know it
 *
 * A PV dom0 reads that counter itself. A PVH or an Arm dom0 reads one with an offset, which nothing
 * tells it. So it measures the offset: see yield_marks.h.
 */
#pragma once

#include "dom0/xen/xen.h"

enum {
	/* An emulated TSC follows Xen's system time, which we take to stay within 500 ppm. */
	XT_CYCLES_PER_DRIFTED_CYCLE = 2000,
};

/* This domain's own counter. Without the fence, the reading could pass what it is to follow. */
static inline uint64_t xt_read_tsc(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__asm__ volatile("lfence" ::: "memory");
	return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	uint64_t count;

	__asm__ volatile("isb; mrs %0, cntvct_el0; isb" : "=r"(count) : : "memory");
	return count;
#else
	return 0;
#endif
}

/* A zeroed one is this domain's own counter, exactly. */
struct xt_host_clock {
	uint64_t offset; /* modulo 2^64 */
	uint64_t bound_cycles;
	uint64_t measured_tsc;
	uint32_t khz;

	struct xt_xen *xen; /* only if the offset drifts */
	uint32_t pages;
	uint64_t due_ns;
};

/*
 * If Xen has no rings yet, measuring gives it those of @pages. Returns 0; -ENOTSUP if the offset
 * cannot be measured; or the error of xt_xen_open(). Close it in any case.
 */
int xt_host_clock_open(struct xt_host_clock *clock, struct xt_log *log, uint32_t pages,
		       struct xt_error *err);

/* Measure an offset that drifts, if that is due. After a failure the bound goes on growing. */
void xt_host_clock_renew(struct xt_host_clock *clock);
void xt_host_clock_close(struct xt_host_clock *clock);

static inline uint64_t xt_host_clock_read(const struct xt_host_clock *clock)
{
	return xt_read_tsc() + clock->offset;
}

/* By how many cycles a reading may be wrong now. */
static inline uint64_t xt_host_clock_bound(const struct xt_host_clock *clock)
{
	uint64_t age = clock->xen ? xt_read_tsc() - clock->measured_tsc : 0;

	return clock->bound_cycles + age / XT_CYCLES_PER_DRIFTED_CYCLE;
}
