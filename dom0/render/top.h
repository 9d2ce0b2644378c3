/* What `xentrail top` shows: one period's figures as a table, as JSON, or for Prometheus. */
#pragma once

#include "dom0/render/answer.h"
#include "formats/xentrace/record.h"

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

/* As JSON's keys and Prometheus's labels name them. */
extern const char *const xt_top_states[XT_RUNSTATE_COUNT];

/* Text has the busiest first, in no more than @max_lines. */
int xt_top_print(const struct xt_top_sample *sample, enum xt_form form, size_t max_lines,
		 struct xt_error *err);

/* Replace @path in one step. */
int xt_top_write_prometheus(const struct xt_top_sample *sample, const char *path,
			    struct xt_error *err);
