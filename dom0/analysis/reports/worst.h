/* The longest waits for a CPU, exactly, and whether the host was silent during each. */
#pragma once

#include "dom0/analysis/reports/reports.h"

enum {
	XT_WORST_WAITS = 20,
};

struct xt_wait_seen {
	struct xtp_stay stay;
	bool was_silent;
};

/* Start it zeroed. The longest is first. */
struct xt_worst {
	struct xt_wait_seen waits[XT_WORST_WAITS];
	size_t count;
};

/* A host's latest silence. */
struct xt_silence {
	uint64_t from;
	uint64_t to;
};

/* Whether records show both where a wait began and where it ended. */
static inline bool xt_is_complete_wait(const struct xtp_stay *stay)
{
	return stay->state == XTP_RUNNABLE && stay->before != XTP_UNKNOWN &&
	       stay->after == XTP_RUNNING;
}

/* "wake-up", "preemption" or "resumption"; NULL if it is not known. */
const char *xt_wait_cause(enum xtp_state before);

void xt_worst_offer(struct xt_worst *worst, const struct xtp_stay *stay,
		    const struct xt_silence *latest);

/* A table "worst_waits", which text leaves out if @title is NULL. */
struct xtp_table *xt_worst_add_table(struct xtp_run *run, const char *title);
void xt_worst_add_row(struct xtp_run *run, struct xtp_table *table,
		      const struct xt_wait_seen *wait);
