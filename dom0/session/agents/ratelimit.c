#include "dom0/session/agents/ratelimit.h"

#define MAX_DEBT_NS XT_NS_PER_S

enum {
	NS_PER_BYTE = 15,
	NS_PER_MESSAGE = 20 * 1000,
	NS_PER_IDLE_WAKE = 1000 * 1000,
	/* A wake that brings less is idle. An agent's smallest ring holds four times as much. */
	WORTHWHILE_BYTES = 4096,
};

void xt_ratelimit_charge(struct xt_ratelimit *limit, const struct xt_ratelimit_charge *charge,
			 uint64_t now_ns)
{
	uint64_t price_ns =
		charge->was_woken && charge->bytes < WORTHWHILE_BYTES ? NS_PER_IDLE_WAKE : 0;

	if (!charge->is_pull)
		price_ns += charge->bytes * NS_PER_BYTE + charge->messages * NS_PER_MESSAGE;
	limit->paid_up_ns = xt_max(limit->paid_up_ns, now_ns) + price_ns;
}

uint64_t xt_ratelimit_resume_ns(const struct xt_ratelimit *limit)
{
	return limit->paid_up_ns - xt_min(limit->paid_up_ns, MAX_DEBT_NS);
}
