/* Durations that a user gives to a report with --set. */
#pragma once

#include <strings.h>

#include "dom0/analysis/reports/reports.h"

/* Returns false if @unit is none. Without a clock rate, a unit of time has no ticks. */
static inline bool xt_find_unit(const char *unit, uint32_t khz, double *ticks)
{
	static const struct {
		const char *name;
		double ms;
	} units[] = {
		{ "ns", 1e-6 }, { "us", 1e-3 }, { "µs", 1e-3 },
		{ "ms", 1 },	{ "s", 1e3 },	{ "min", 6e4 },
	};

	*ticks = 1;
	for (size_t i = 0; i < sizeof(units) / sizeof(*units); i++) {
		if (!strcasecmp(unit, units[i].name)) {
			*ticks = units[i].ms * khz;
			return true;
		}
	}
	return !strcasecmp(unit, "cycles");
}
