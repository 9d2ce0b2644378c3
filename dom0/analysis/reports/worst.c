#include "dom0/analysis/reports/worst.h"

/* The switches at either end of a wait are logged within it. */
#define SILENT_SHARE 0.9

static const struct xtp_column columns[] = {
	{ "domain", XTP_DOMAIN, 0 },
	{ "vcpu", XTP_ID, 0 },
	{ "start", XTP_TIME, 0 },
	{ "duration", XTP_DURATION, XTP_RANKS },
	{ "after", XTP_TEXT, 0 },
	{ "cpu", XTP_ID, 0 },
	{ "host_silent", XTP_BOOL, 0 },
	{ "at_least", XTP_BOOL, 0 },
	{ 0 },
};

const char *xt_wait_cause(enum xtp_state before)
{
	return before == XTP_BLOCKED   ? "wake-up"
	       : before == XTP_RUNNING ? "preemption"
	       : before == XTP_OFFLINE ? "resumption"
				       : NULL;
}

static uint64_t measure(const struct xtp_stay *stay)
{
	return stay->to - stay->began;
}

void xt_worst_offer(struct xt_worst *worst, const struct xtp_stay *stay,
		    const struct xt_silence *latest)
{
	size_t place = worst->count;

	if (!measure(stay) && !xt_is_complete_wait(stay))
		return;
	if (place == XT_WORST_WAITS && measure(stay) <= measure(&worst->waits[--place].stay))
		return;
	worst->count = place + 1;
	for (; place && measure(&worst->waits[place - 1].stay) < measure(stay); place--)
		worst->waits[place] = worst->waits[place - 1];

	uint64_t silent = xt_overlap(latest->from, latest->to, stay->began, stay->to);
	worst->waits[place] = (struct xt_wait_seen){
		*stay, silent && (double)silent >= SILENT_SHARE * (double)measure(stay)
	};
}

struct xtp_table *xt_worst_add_table(struct xtp_run *run, const char *title)
{
	return xt_add_table(run, "worst_waits", title, XTP_INTERVALS, columns);
}

void xt_worst_add_row(struct xtp_run *run, struct xtp_table *table, const struct xt_wait_seen *wait)
{
	const struct xtp_stay *stay = &wait->stay;

	XT_ADD_ROW(run, table, xtp_domain(stay->who), xtp_number(stay->who.vcpu),
		   xtp_number(stay->began), xtp_number(measure(stay)),
		   xtp_text(xt_wait_cause(stay->before)),
		   stay->cpu == XTP_NO_CPU ? (struct xtp_cell){ 0 } : xtp_number(stay->cpu),
		   xtp_number(wait->was_silent), xtp_number(!xt_is_complete_wait(stay)));
}
