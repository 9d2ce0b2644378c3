/* The gauge: it fills the sheet of `xentrail top`, period by period, from the running host. */
#pragma once

#include "dom0/cli/top_output.h"
#include "dom0/xen/xen.h"

struct xt_gauge;

/* The first period begins as it returns. It borrows @xen. Close it whatever this returns. */
int xt_gauge_open(struct xt_xen *xen, bool has_rates, const struct xt_notes *notes,
		  struct xt_gauge **out, struct xt_error *err);

/* It accepts NULL. For false, see xt_residents_stop(). */
bool xt_gauge_close(struct xt_gauge *gauge);

/* Follow the host for a moment, and not past @deadline_ns. A signal ends it early. */
int xt_gauge_follow(struct xt_gauge *gauge, uint64_t deadline_ns, struct xt_error *err);

/* End the period, and begin the next. The sheet is valid until the next call. */
int xt_gauge_read(struct xt_gauge *gauge, const struct xt_top_sheet **sheet, struct xt_error *err);
