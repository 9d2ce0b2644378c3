/* A scan under way. scan.c walks the windows, and scanner.c studies their records. */
#pragma once

#include "dom0/trace/xen/rounds.h"
#include "dom0/trace/xen/scan.h"
#include "dom0/trace/xen/scan_worker.h"

enum {
	XT_SCANNED_CLASSES = 0x70000, /* GEN, SCHED and DOM0OP */
};

/* Where a CPU stands, at this point of the file. */
struct xt_scanner_cpu {
	struct xt_cpu_state state;
	bool has_time;
	uint64_t latest_tsc;
	uint64_t last_seen; /* the count of windows, after its last */
	struct xt_vcpu_id entered;
	bool has_entered;
	uint64_t entered_tsc;
	uint32_t siblings; /* how many idle vCPUs in a row have entered, up to @last_idle */
	uint32_t last_idle;
	uint64_t settled_tsc;
};

/* Other CPUs' windows have them, so it is not yet known which came before the CPU settled. */
struct xt_run_hints {
	struct xt_run_hint first;
	struct xt_run_hint last;
};

struct xt_scanner {
	struct xt_scan *scan;
	struct xt_source *source;
	struct xt_error *err;
	uint64_t windows;
	uint64_t look_ahead_budget; /* of headers; it keeps the time linear */
	/* 1 + the last CPU of the first round; past any when it is over. */
	uint32_t first_round_cpu;
	/* Those with records but no time yet. A checkpoint could not say when they were. */
	size_t timeless_cpus;
	struct xt_checkpoint_builder *builder;
	struct xt_scan_records scan_records;
	struct xt_scan_worker *worker; /* or NULL */
	struct xt_detector detector;
	struct xt_rounds rounds;
	struct xt_scanner_cpu cpus[XT_MAX_CPUS];
	struct xt_run_hints run_hints[XT_MAX_CPUS];
	uint16_t tsc_settings[XT_DOMAIN_IDLE]; /* how many each domain has */
	struct xt_cache cache;
};

bool xt_scanner_wants_record(const uint32_t *record);

/* Take in the records that have been extracted from @window. Returns 0 or -ENOMEM. */
int xt_scanner_study_scan_records(struct xt_scanner *scanner,
				  const struct xt_checked_window *window);

/* At the end: for each CPU, who was seen on it before its own records tell. */
void xt_scanner_choose_run_hints(struct xt_scanner *scanner);
