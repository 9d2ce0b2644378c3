/* The reports that are built in. They use nothing of xentrail but the plugins' header. */
#pragma once

#include "dom0/analysis/include/xentrail/plugin.h"

#define XT_REPORT(report_name, state_type)                                                \
	.version = XTP_VERSION, .size = sizeof(struct xtp_plugin), .name = (report_name), \
	.state_bytes = sizeof(state_type)

#define XT_SAY(run, ...) (run)->api->say(run, __VA_ARGS__)
#define XT_ADD_ROW(run, table, ...) (run)->api->add_row(table, (struct xtp_cell[]){ __VA_ARGS__ })

/* clang-format off */
/* A column for each enum xtp_state. */
#define XT_STATE_COLUMNS(flags) \
	{ "running", XTP_DURATION, flags }, { "runnable", XTP_DURATION, flags }, \
	{ "blocked", XTP_DURATION, flags }, { "offline", XTP_DURATION, flags }, \
	{ "unknown", XTP_DURATION, flags }
/* clang-format on */

enum {
	/* The sizes of reports' maps: as many as a trace can have. */
	XT_REPORT_MAX_VCPUS = 256 * 1024,
	XT_REPORT_MAX_CPUS = 64 * 1024,
	XT_MAX_HISTOGRAMS = 4096,
	/* No CPU of a host has a higher number. */
	XT_HOST_CPUS = 4096,
	/* Only for thresholds, when the rate is not known. */
	XT_DEFAULT_KHZ = 3000000,
};

extern const struct xtp_plugin xt_report_summary;
extern const struct xtp_plugin xt_report_runstate;
extern const struct xtp_plugin xt_report_latency;
extern const struct xtp_plugin xt_report_pcpu;
extern const struct xtp_plugin xt_report_disk;
extern const struct xtp_plugin xt_report_network;
extern const struct xtp_plugin xt_report_power;
extern const struct xtp_plugin xt_report_placement;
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

static inline uint64_t xt_larger(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t xt_smaller(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/* By how much @a is more than @b, or 0. */
static inline uint64_t xt_excess(uint64_t a, uint64_t b)
{
	return a - xt_smaller(a, b);
}

static inline uint64_t xt_overlap(uint64_t from, uint64_t to, uint64_t other_from,
				  uint64_t other_to)
{
	return xt_excess(xt_smaller(to, other_to), xt_larger(from, other_from));
}

static inline uint64_t xt_ticks_of_us(const struct xtp_trace *trace, uint64_t us)
{
	return us * (trace->khz ?: XT_DEFAULT_KHZ) / 1000;
}

static inline uint64_t xt_range_ticks(const struct xtp_trace *trace)
{
	return trace->to - trace->from;
}

/* The host copies the layout, and borrows only its texts. */
static inline struct xtp_table *xt_add_table(struct xtp_run *run, const char *name,
					     const char *title, enum xtp_shape shape,
					     const struct xtp_column *columns)
{
	return run->api->add_table(run, &(struct xtp_layout){ name, title, shape, columns });
}

static inline struct xtp_cell xt_ratio(uint64_t part, uint64_t whole)
{
	return xtp_share((double)part, (double)whole);
}

/* How many happened in a second; not known if the clock rate is not. */
static inline struct xtp_cell xt_per_second(const struct xtp_trace *trace, uint64_t count)
{
	return xtp_share((double)count * trace->khz * 1000,
			 trace->khz ? (double)xt_range_ticks(trace) : 0);
}
