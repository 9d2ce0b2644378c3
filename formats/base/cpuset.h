/* Sets of physical CPUs. The bytes are in the order of Xen's CPU bitmaps. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

struct xt_cpuset {
	uint8_t bits[XT_MAX_CPUS / 8];
};

static inline bool xt_cpuset_has(const struct xt_cpuset *set, uint32_t cpu)
{
	return set->bits[cpu / 8] >> cpu % 8 & 1;
}

static inline void xt_cpuset_add(struct xt_cpuset *set, uint32_t cpu)
{
	set->bits[cpu / 8] |= 1U << cpu % 8;
}

/* CPUs 0 to @count - 1. */
struct xt_cpuset xt_cpuset_first(uint32_t count);
void xt_cpuset_join(struct xt_cpuset *set, const struct xt_cpuset *other);
void xt_cpuset_intersect(struct xt_cpuset *set, const struct xt_cpuset *other);

size_t xt_cpuset_count(const struct xt_cpuset *set);

/* The lowest member that is at least @from, or XT_MAX_CPUS. */
uint32_t xt_cpuset_next(const struct xt_cpuset *set, uint32_t from);

/*
 * Parse "all", a hexadecimal mask of any length, or a list of N, A-B, -B and A-, for a host
 * with @cpu_count CPU ids. A list must stay within the host; a mask may have spare bits.
 */
int xt_cpuset_parse(const char *text, uint32_t cpu_count, struct xt_cpuset *set,
		    struct xt_error *err);

void xt_cpuset_format_list(const struct xt_cpuset *set, struct xt_buffer *out); /* 0-3,8 */
void xt_cpuset_format_mask(const struct xt_cpuset *set, struct xt_buffer *out); /* 0x10f */

#define XT_EACH_CPU(cpu, set)                                             \
	for (uint32_t(cpu) = xt_cpuset_next(set, 0); (cpu) < XT_MAX_CPUS; \
	     (cpu) = xt_cpuset_next(set, (cpu) + 1))
