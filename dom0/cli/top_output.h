/* What `xentrail top` shows: one period's figures as a table, as JSON, or for Prometheus. */
#pragma once

#include "dom0/live/top_stats.h"
#include "dom0/trace/domains.h"
#include "formats/base/error.h"

struct xt_top_figures {
	uint64_t ns[XT_RUNSTATE_COUNT]; /* of all its vCPUs */
	uint64_t exits;
	uint64_t hypercalls;
};

struct xt_top_row {
	uint16_t id;
	char uuid[37];
	const char *name; /* or NULL */
	const char *shown;
	uint32_t vcpus;
	struct xt_top_figures period;
	struct xt_top_figures total; /* since it was first seen */
};

struct xt_top_host {
	uint64_t ns;
	uint64_t cpu_ns; /* of all CPUs that were online; 0 if Xen would not say */
	uint64_t busy_ns;
	uint64_t exits;
	uint64_t hypercalls;
	uint64_t lost_records;
	uint64_t gaps;
};

struct xt_top_sample {
	bool has_rates;
	uint32_t cpus;
	struct xt_top_host period;
	struct xt_top_host total;
	struct xt_top_row *rows; /* by id */
	size_t row_count;
};

/* To stdout, the busiest first. Each returns 0 or -ENOMEM. @most_lines is at least 1. */
int xt_top_print_text(const struct xt_top_sample *sample, size_t most_lines);
int xt_top_print_json(const struct xt_top_sample *sample);

/* Replace @path in one step. */
int xt_top_write_prometheus(const struct xt_top_sample *sample, const char *path,
			    struct xt_error *err);
