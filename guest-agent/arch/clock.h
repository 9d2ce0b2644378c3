/* The clock that stamps a node's events: the TSC on x86, and otherwise CLOCK_MONOTONIC. */
#pragma once

#include "formats/base/common.h"

struct xt_node_clock {
	uint32_t khz;
	bool is_tsc;
	bool is_emulated;
	const char *tracefs_name;
};

/*
 * A guest's incarnation ends when it is restored or migrated, and with it the event channels and
 * the clock's relation to the host's. A checkpoint that resumes in place ends nothing.
 */
struct xt_incarnation {
	uint32_t leaf; /* of CPUID, in which Xen counts them; or 0 */
	uint32_t count;
	bool is_pv;
};

struct xt_incarnation xt_incarnation_find(void);
bool xt_incarnation_has_ended(const struct xt_incarnation *incarnation);

/* Where Xen does not tell the rate, this takes some milliseconds to measure it. */
struct xt_node_clock xt_node_clock_describe(void);

uint64_t xt_node_time(void);

/* Now, on this clock and on CLOCK_MONOTONIC. */
void xt_node_clock_pair(uint64_t *time, uint64_t *ns);

/* Do a CPUID of @count leaves from @leaf on, and put the times before and after each in @times. */
void xt_node_clock_mark(uint32_t leaf, size_t count, uint64_t *times);
