/* The verdicts of `top`: the report `why`, run on each period of a live trace. */
#pragma once

#include "dom0/analysis/analysis.h"
#include "dom0/render/top.h"
#include "dom0/state/statedump.h"

/* Start it zeroed. It must not move. */
struct xt_top_verdicts {
	struct xt_cursor cursor;
	struct xt_plugin_set plugins;
	struct xt_analysis_request request;
	struct xt_analysis_run *analysis; /* the caller passes events and periods to it */
	struct xt_error err;
	size_t domain_count; /* all of a higher id are zeroed */
	struct xt_top_verdict by_domain[XT_DOMAIN_IDLE];
};

/* Begin afresh, on the range of @cursor. No gap may be open. */
int xt_top_verdicts_start(struct xt_top_verdicts *verdicts, struct xt_cursor cursor,
			  struct xt_error *err);
void xt_top_verdicts_release(struct xt_top_verdicts *verdicts);

/* Tell the analysis of a state that has held from the last gap up to @time. */
void xt_top_verdicts_dump_state(struct xt_top_verdicts *verdicts, uint64_t time,
				const struct xt_statedump *state);
