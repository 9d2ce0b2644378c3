/* This machine's clocks. */
#pragma once

#include <time.h>

#include "formats/base/units.h"

static inline uint64_t xt_timespec_to_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * XT_NS_PER_S + time.tv_nsec;
}

uint64_t xt_monotonic_ns(void);
void xt_sleep_ns(uint64_t duration_ns);

/* What to give poll() so that it returns at @deadline_ns; UINT64_MAX means never. */
int xt_poll_timeout_ms(uint64_t deadline_ns);

/* The wall clock in UTC, such as "2026-01-31T23:59:59.123456789Z". */
struct xt_label xt_wall_time(void);
