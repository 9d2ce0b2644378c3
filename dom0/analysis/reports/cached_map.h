/* What the reports that count the hypervisor's events have in common. */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "dom0/analysis/reports/reports.h"

enum {
	XT_CACHED_MAP_RECENT_BITS = 8,
	/* For each report. A histogram is far larger than the row that it belongs to. */
	XT_ROWS_WITH_PERCENTILES = 512,
};

/* A map with a cache of its recent entries, since most events repeat a few keys. */
struct xt_cached_map {
	struct xtp_map *map;
	struct xt_recent_entry {
		uint64_t first;
		uint64_t second;
		void *value;
	} recent[1 << XT_CACHED_MAP_RECENT_BITS];
};

static inline void xt_cached_map_begin(struct xtp_run *run, struct xt_cached_map *cached,
				       size_t value_bytes, size_t max)
{
	cached->map = run->api->new_map(run, value_bytes, max);
}

/* NULL if the entry is new and the map is full. */
static inline void *xt_cached_map_find(struct xtp_run *run, struct xt_cached_map *cached,
				       uint64_t first, uint64_t second)
{
	uint64_t hash = first * 0x9e3779b97f4a7c15 + second * 0xc2b2ae3d27d4eb4f;
	struct xt_recent_entry *recent = &cached->recent[hash >> (64 - XT_CACHED_MAP_RECENT_BITS)];

	if (recent->first != first || recent->second != second || !recent->value)
		*recent = (struct xt_recent_entry){ first, second,
						    run->api->find(cached->map, first, second) };
	return recent->value;
}

/* FNV-1a. Reports use only the plugins' header, so they cannot share that of formats/base. */
static inline uint64_t xt_hash_bytes(const void *bytes, size_t len)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (size_t i = 0; i < len; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
	return hash;
}

/* A key of a host and a domain, with @detail in its low 32 bits. */
static inline uint64_t xt_owned_key(struct xtp_who owner, uint32_t detail)
{
	return (uint64_t)owner.host << 48 | (uint64_t)owner.domain << 32 | detail;
}

static inline struct xtp_cell xt_owner_cell(uint64_t key)
{
	return xtp_domain((struct xtp_who){ (uint16_t)(key >> 48), (uint16_t)(key >> 32), 0 });
}

static inline bool xt_has_field(const struct xtp_event *event, unsigned int field)
{
	return event->present >> field & 1;
}

static inline struct xtp_cell xt_number_if(bool is_known, uint64_t number)
{
	return is_known ? xtp_number(number) : (struct xtp_cell){ 0 };
}

/* Only in the event callback: the name of a field's value, or else its number. */
static inline const char *xt_name_value(struct xtp_run *run, const struct xtp_event *event,
					unsigned int field)
{
	const size_t space = sizeof("18446744073709551615");
	const char *label = run->api->label(run, field);

	if (label)
		return label;

	char *digits = run->api->allocate(run, space);
	if (digits)
		snprintf(digits, space, "%" PRIu64, event->values[field]);
	return digits;
}

static inline bool xt_are_all_hosts_arm(struct xtp_run *run)
{
	for (struct xtp_who who = { 0 }; who.host < run->trace->host_count; who.host++) {
		if (strcmp(run->api->describe(run, who, "host.arch") ?: "", "aarch64") != 0)
			return false;
	}
	return run->trace->host_count;
}

/* Returns whether the trace has records of the class. @what is what the report then lacks. */
static inline bool xt_expect_class(struct xtp_run *run, const char *class, const char *what)
{
	if (run->api->has_class(run, class))
		return true;
	if (xt_are_all_hosts_arm(run) && strncmp(class, "sched", strlen("sched")) != 0) {
		bool is_patched_in =
			strncmp(class, "hvm.", strlen("hvm.")) == 0 || strcmp(class, "hw.irq") == 0;

		if (is_patched_in)
			run->api->note(
				run, "no-events",
				"the trace has no %s events, so it shows no %s; on Arm, `-e sched.min,%s` records them only on Xen 4.20 with xen-patches",
				class, what, class);
		else
			run->api->note(run, "no-events", "Xen on Arm logs no %s", what);
		return false;
	}
	run->api->note(run, "no-events",
		       "the trace has no %s events, so it shows no %s; `-e %s%s` records them",
		       class, what, strcmp(class, "sched.min") == 0 ? "" : "sched.min,", class);
	return false;
}

/* For a report that got none of its events, which only a patched Xen logs. */
static inline void xt_note_missing_hook(struct xtp_run *run, const char *events,
					const char *classes, const char *patch)
{
	run->api->note(run, "no-events",
		       "%s no %s events; `-e %s` records them, on a Xen with the patch \"%s\" "
		       "from xen-patches",
		       run->trace->is_interval ? "some intervals have" : "the range has", events,
		       classes, patch);
}

/* Exact totals of some durations, with a histogram unless the report has too many. */
struct xt_durations {
	uint64_t count;
	uint64_t sum;
	uint64_t max;
	struct xtp_histogram *histogram;
};

/* *@asked counts the rows of the report that have wanted one. */
static inline void xt_durations_keep_histogram(struct xtp_run *run, struct xt_durations *durations,
					       size_t *asked)
{
	if (++*asked <= XT_ROWS_WITH_PERCENTILES)
		durations->histogram = run->api->new_histogram(run);
}

static inline void xt_note_missing_histograms(struct xtp_run *run, size_t asked)
{
	if (asked > XT_ROWS_WITH_PERCENTILES)
		run->api->note(run, "no-percentiles",
			       "%zu rows lack percentiles, which are kept for the first %d; "
			       "choose fewer with --filter",
			       asked - XT_ROWS_WITH_PERCENTILES, XT_ROWS_WITH_PERCENTILES);
}

static inline void xt_durations_add(struct xtp_run *run, struct xt_durations *durations,
				    uint64_t ticks)
{
	durations->count++;
	durations->sum += ticks;
	if (ticks > durations->max)
		durations->max = ticks;
	if (durations->histogram)
		run->api->add_sample(durations->histogram, ticks);
}

static inline struct xtp_cell xt_sum_cell(const struct xt_durations *durations)
{
	return xt_number_if(durations->count, durations->sum);
}

static inline struct xtp_cell xt_max_cell(const struct xt_durations *durations)
{
	return xt_number_if(durations->count, durations->max);
}

static inline struct xtp_cell xt_mean_cell(const struct xt_durations *durations)
{
	if (!durations->count)
		return (struct xtp_cell){ 0 };
	return xtp_number((durations->sum + durations->count / 2) / durations->count);
}

static inline struct xtp_cell
xt_percentile_cell(struct xtp_run *run, const struct xt_durations *durations, double percent)
{
	if (!durations->count || !durations->histogram)
		return (struct xtp_cell){ 0 };
	return xtp_number(run->api->percentile(durations->histogram, percent));
}

/* Their sum as a share of one CPU's time in the range. */
static inline struct xtp_cell xt_load_cell(const struct xtp_trace *trace,
					   const struct xt_durations *durations)
{
	return xtp_share((double)durations->sum,
			 durations->count ? (double)xt_range_ticks(trace) : 0);
}
