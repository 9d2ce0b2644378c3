/* What not to trust, for the reports that give a verdict. */
#pragma once

#include "dom0/analysis/reports/reports.h"

struct xt_cautions {
	struct xtp_run *run;
	struct xtp_table *table; /* "cautions", with a tag and a text for each */
	size_t count;
};

/* Begin with those that hold for any answer: losses, the clock, and CPUs that were not traced. */
struct xt_cautions xt_cautions_begin(struct xtp_run *run);

XTP_PRINTF(3)
void xt_caution(struct xt_cautions *cautions, const char *tag, const char *format, ...);
