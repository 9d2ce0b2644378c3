#include "dom0/analysis/reports/offline.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
	/* Xen wakes a vCPU that it moves as soon as its context is saved. */
	MOVE_US = 100,
	/* A cap holds a vCPU for most of a period of 10 or 30 ms, and most I/O takes far less. */
	IO_US = 5 * 1000,
	/* A qemu that is short of CPU can take up to this. */
	SLOW_IO_US = 1000 * 1000,
	CREDIT_PERIOD_US = 30 * 1000,
	/* A pause or a shutdown has stopped all of a domain's vCPUs by then. */
	SETTLING_US = 30 * 1000,
};

struct xt_domain_clues xt_domain_clues_read(struct xtp_run *run, struct xtp_who who)
{
	const struct xtp_api *api = run->api;
	const char *type = api->describe(run, who, "type");
	bool is_hvm = type && strcasecmp(type, "hvm") == 0 && who.domain;
	bool has_ended = api->describe(run, who, "shutdown") || api->describe(run, who, "ended") ||
			 api->describe(run, who, "crash.reason");

	return (struct xt_domain_clues){
		.has_device_model = is_hvm,
		.lacks_device_model = (type || !who.domain) && !is_hvm,
		.is_credit2 = strcmp(api->describe(run, who, "scheduler") ?: "", "credit2") == 0,
		.cap_percent = strtoul(api->describe(run, who, "cap") ?: "0", NULL, 10),
		.vcpus = strtoul(api->describe(run, who, "vcpus") ?: "1", NULL, 10),
		.shutdown_time = has_ended ? api->last_change(run, who) : UINT64_MAX,
	};
}

static bool did_others_run(const struct xtp_trace *trace, const struct xtp_stay *stay,
			   const struct xt_domain_clues *domain)
{
	uint64_t slack = xt_ticks_of_us(trace, SETTLING_US);

	return domain->ran_until > stay->from + slack &&
	       (domain->quiet_from > stay->from + slack || domain->quiet_to + slack < stay->to);
}

/* A cap holds a vCPU only for as long as it takes to repay a few periods of overrun. */
static bool may_be_cap(const struct xtp_trace *trace, uint64_t ticks,
		       const struct xt_domain_clues *domain)
{
	return domain->cap_percent &&
	       ticks <= xt_ticks_of_us(trace, CREDIT_PERIOD_US) *
				(3 + 200 * (uint64_t)domain->vcpus / domain->cap_percent);
}

static enum xt_cause judge_unended(const struct xtp_trace *trace, const struct xtp_stay *stay,
				   const struct xt_domain_clues *domain, bool is_io)
{
	uint64_t ticks = stay->to - stay->began;

	if (domain->shutdown_time <= stay->began + xt_ticks_of_us(trace, SETTLING_US))
		return XT_ABSENT;
	if (is_io)
		return XT_DEVICE_MODEL;
	if (stay->before == XTP_UNKNOWN && did_others_run(trace, stay, domain))
		return XT_ABSENT;
	if (may_be_cap(trace, ticks, domain))
		return XT_CAPPED;
	if (!xt_is_stall(trace, ticks))
		return XT_NOT_KNOWN_WHY;
	if (did_others_run(trace, stay, domain))
		return domain->lacks_device_model ? XT_ABSENT : XT_NOT_KNOWN_WHY;
	return XT_PAUSED;
}

enum xt_cause xt_offline_cause(const struct xtp_trace *trace, const struct xtp_stay *stay,
			       const struct xt_domain_clues *domain,
			       const struct xt_stay_clues *clues)
{
	uint64_t ticks = stay->to - stay->began;
	uint16_t waker = stay->ended_by.domain;
	bool is_short = ticks < xt_ticks_of_us(trace, IO_US);
	bool may_be_io = (is_short || !clues->stopped_with_all) && !domain->lacks_device_model &&
			 clues->exit != XT_EXIT_FOR_OTHER && !clues->was_put_to_sleep &&
			 (stay->before == XTP_RUNNING || stay->before == XTP_UNKNOWN);
	bool is_io = may_be_io && clues->exit == XT_EXIT_FOR_IO;

	if (stay->borders_absence)
		return XT_ABSENT;
	if (stay->after == XTP_UNKNOWN)
		return judge_unended(trace, stay, domain, is_io);
	if (stay->after == XTP_RUNNING)
		return XT_CAPPED;
	if (waker != XTP_IDLE && (is_io || (may_be_io && clues->woke_its_waker)))
		return XT_DEVICE_MODEL;
	if (ticks < xt_ticks_of_us(trace, MOVE_US) &&
	    (clues->ends_where_it_ran || waker == XTP_IDLE))
		return XT_IN_XEN;
	if (may_be_io && is_short && waker != XTP_IDLE && (!waker || domain->has_device_model))
		return XT_DEVICE_MODEL;
	if (!domain->is_credit2 && may_be_cap(trace, ticks, domain))
		return XT_CAPPED;
	if (waker == stay->who.domain && waker)
		return XT_ABSENT;
	if (waker && waker != XTP_NOBODY && !domain->is_credit2)
		return XT_CAPPED;
	if (may_be_io && (!xt_is_stall(trace, ticks) || did_others_run(trace, stay, domain)))
		return XT_DEVICE_MODEL;
	/* The exit that would tell a request from a pause came before the trace began. */
	if (may_be_io && domain->has_device_model && stay->before == XTP_UNKNOWN &&
	    ticks < xt_ticks_of_us(trace, SLOW_IO_US))
		return XT_NOT_KNOWN_WHY;
	return XT_PAUSED;
}
