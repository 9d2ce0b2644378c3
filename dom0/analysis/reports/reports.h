/* The reports that are built in. They use nothing of xentrail but the plugins' header. */
#pragma once

#include "dom0/analysis/include/xentrail/plugin.h"

#define XT_REPORT(report_name, state_type)                                                \
	.version = XTP_VERSION, .size = sizeof(struct xtp_plugin), .name = (report_name), \
	.state_bytes = sizeof(state_type)

enum {
	/* For their maps: as many as a trace can have. */
	XT_MOST_VCPUS = 256 * 1024,
	XT_MOST_CPUS = 64 * 1024,
	XT_MOST_HISTOGRAMS = 4096,
};

extern const struct xtp_plugin xt_report_summary;
extern const struct xtp_plugin xt_report_runstate;
extern const struct xtp_plugin xt_report_latency;
extern const struct xtp_plugin xt_report_pcpu;
extern const struct xtp_plugin xt_report_exits;
extern const struct xtp_plugin xt_report_hypercalls;
extern const struct xtp_plugin xt_report_hypercall_latency;
extern const struct xtp_plugin xt_report_evtchn_latency;
extern const struct xtp_plugin xt_report_grants;
extern const struct xtp_plugin xt_report_irqs;
extern const struct xtp_plugin xt_report_memory;
extern const struct xtp_plugin xt_report_period;
extern const struct xtp_plugin xt_report_threads;
extern const struct xtp_plugin xt_report_clocks;
extern const struct xtp_plugin xt_report_why;

/* How many happened in a second; not known if the clock rate is not. */
static inline struct xtp_cell xt_per_second(const struct xtp_trace *trace, uint64_t count)
{
	return xtp_share((double)count * trace->khz * 1000,
			 trace->khz ? (double)(trace->to - trace->from) : 0);
}
