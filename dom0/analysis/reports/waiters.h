/* The part of `why` that names the subject's threads, from the report `threads`. */
#pragma once

#include "dom0/analysis/reports/reports.h"

/* The table "kept_waiting", and its first lines as text. Nothing, if the trace has no nodes. */
void xt_waiters_report(struct xtp_run *run, uint64_t waited);
