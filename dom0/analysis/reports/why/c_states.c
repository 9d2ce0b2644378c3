/* The evidence for `slow-waking` that the report `power` has. */
#include <inttypes.h>

#include "dom0/analysis/reports/why/why.h"

enum {
	STATES_IN_TEXT = 3,
};

void xt_why_describe_c_states(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xtp_api *api = run->api;
	const struct xtp_table *table = api->find_table(run, "power", "domain_wakeups");
	uint64_t waited = verdict->states[XTP_RUNNABLE];
	size_t shown = 0;

	for (size_t i = 0; i < api->count_rows(table) && shown < STATES_IN_TEXT; i++) {
		uint64_t ticks = xt_smaller(api->cell(table, i, "waited").number, waited);
		double share = xt_ratio(ticks, waited).real;

		if (xtp_domain_key(api->cell(table, i, "domain").who) !=
			    xtp_domain_key(verdict->who) ||
		    share < XT_MIN_SHOWN_SHARE)
			continue;
		shown++;
		XT_SAY(run,
		       "%.0f%% of its waiting was in wake-ups that found the CPU in C%" PRIu64
		       ": %s of them, of %s on average and %s at worst.",
		       100 * share, api->cell(table, i, "state").number,
		       xt_format_number(run, api->cell(table, i, "count").number),
		       xt_format_ticks(run, api->cell(table, i, "mean").number),
		       xt_format_ticks(run, api->cell(table, i, "max").number));
	}
}
