#include "dom0/analysis/reports/causes.h"

#include <string.h>

static const struct xtp_column columns[] = {
	{ "domain", XTP_DOMAIN, 0 },
	{ "vcpu", XTP_ID, 0 },
	{ "start", XTP_TIME, 0 },
	{ "duration", XTP_DURATION, XTP_RANKS },
	{ "cause", XTP_TEXT, 0 },
	{ "at_least", XTP_BOOL, 0 },
	{ 0 },
};

static bool is_same(const struct xt_stall *a, const struct xt_stall *b)
{
	return a->cause == b->cause && xtp_domain_key(a->who) == xtp_domain_key(b->who) &&
	       2 * xt_overlap(a->from, a->to, b->from, b->to) >
		       xt_smaller(xt_stall_ticks(a), xt_stall_ticks(b));
}

size_t xt_stalls_offer(struct xt_stall *list, size_t count, size_t max_count,
		       const struct xt_stall *stall)
{
	size_t place = 0;

	assert(max_count && count <= max_count);
	if (count == max_count && xt_stall_ticks(stall) <= xt_stall_ticks(&list[count - 1]))
		return count;
	for (; place < count && xt_stall_ticks(&list[place]) >= xt_stall_ticks(stall); place++) {
		if (is_same(&list[place], stall))
			return count;
	}
	for (size_t i = count; i-- > place;) {
		if (is_same(&list[i], stall))
			memmove(&list[i], &list[i + 1], (--count - i) * sizeof(*list));
	}
	count += count < max_count;
	memmove(&list[place + 1], &list[place], (count - 1 - place) * sizeof(*list));
	list[place] = *stall;
	return count;
}

struct xtp_table *xt_stalls_add_table(struct xtp_run *run)
{
	return xt_add_table(run, "stalls", NULL, XTP_INTERVALS, columns);
}

void xt_stalls_add_row(struct xtp_run *run, struct xtp_table *table, const struct xt_stall *stall,
		       const char *cause)
{
	XT_ADD_ROW(run, table, xtp_domain(stall->who), xtp_number(stall->who.vcpu),
		   xtp_number(stall->from), xtp_number(xt_stall_ticks(stall)), xtp_text(cause),
		   xtp_number(stall->is_open));
}
