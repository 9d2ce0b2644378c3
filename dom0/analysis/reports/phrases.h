/* Pieces of reports' sentences. Each lasts as long as the report, and is never NULL. */
#pragma once

#include "dom0/analysis/reports/reports.h"

XTP_PRINTF(2) const char *xt_format(struct xtp_run *run, const char *format, ...);

static inline const char *xt_format_ticks(struct xtp_run *run, uint64_t ticks)
{
	return run->api->spell(run, XTP_DURATION, xtp_number(ticks));
}

static inline const char *xt_format_number(struct xtp_run *run, uint64_t count)
{
	return run->api->spell(run, XTP_COUNT, xtp_number(count));
}

static inline const char *xt_format_domain(struct xtp_run *run, uint16_t host, uint16_t domain)
{
	return run->api->spell(run, XTP_DOMAIN, xtp_domain((struct xtp_who){ host, domain }));
}

/* A time in the trace, with the time of day if the host's capture has one. */
const char *xt_format_moment(struct xtp_run *run, uint16_t host, uint64_t time);
