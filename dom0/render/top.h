/* What `xentrail top` shows: one period's figures as a table, as JSON, or for Prometheus. */
#pragma once

#include "dom0/render/answer.h"
#include "formats/xentrace/device.h"
#include "formats/xentrace/record.h"

struct xt_top_figures {
	uint64_t ns[XT_RUNSTATE_COUNT]; /* of all its vCPUs */
	uint64_t exits;
	uint64_t hypercalls;
};

/* Sums of a device's samples. */
struct xt_top_io {
	uint64_t requests; /* of a disk, or the slots that an interface sent */
	uint64_t received; /* buffers */
	uint64_t in_flight_us;
	uint64_t busy_samples;
	uint64_t stuck_us; /* the longest */
	uint64_t in_bytes;
	uint64_t out_bytes;
	uint64_t bytes_us; /* the time that those two cover */
	uint64_t faults;
};

struct xt_top_device {
	uint16_t domain;
	enum xt_device_kind kind;
	uint32_t number;
	bool is_unplugged;
	struct xt_top_io period;
	struct xt_top_io total;
	bool is_faulty; /* from a fault until it is sampled again */
};

/* What `why` says of a domain's period. Zeroed, it is unknown. */
struct xt_top_verdict {
	char word[24];
	uint32_t severity; /* the worst guest has the highest */
	uint64_t stall_ns; /* the longest; 0 if none was found */
};

struct xt_top_row {
	uint16_t id;
	char uuid[37];
	const char *name; /* or NULL */
	const char *shown;
	uint32_t vcpus;
	struct xt_top_figures period;
	struct xt_top_figures total; /* since it was first seen */
	bool is_new;		     /* it was not yet described when the period began */
	bool is_paused;		     /* by what Xen said as the period ended */
	struct xt_top_verdict verdict;
	struct xt_top_figures *vcpu_periods; /* by number, and with only the times */
	const struct xt_top_device *devices;
	size_t device_count;
};

struct xt_top_host {
	uint64_t ns;
	uint64_t cpu_ns; /* of all CPUs that were online; 0 if Xen would not say */
	uint64_t busy_ns;
	uint64_t exits;
	uint64_t hypercalls;
	uint64_t lost_records;
	uint64_t gaps;
	uint64_t sampled_us; /* the time in which devices were sampled */
};

struct xt_top_sample {
	bool has_rates;
	bool has_devices;
	uint32_t cpus;
	struct xt_top_host period;
	struct xt_top_host total;
	struct xt_top_row *rows; /* by id */
	size_t row_count;
};

/* As JSON's keys and Prometheus's labels name them. */
extern const char *const xt_top_states[XT_RUNSTATE_COUNT];

static inline const char *xt_top_borrow_verdict(const struct xt_top_row *row)
{
	return *row->verdict.word ? row->verdict.word : "unknown";
}

/* What text shows. Zeroed, it has all domains and columns, with the busiest domain first. */
struct xt_top_view {
	size_t max_lines;
	size_t max_width;
	bool has_keys;
	char sort_key;
	bool has_choice;
	uint16_t chosen_id;
	bool is_open; /* it shows the chosen domain's vCPUs and devices */
	size_t first_detail;
};

/* It ignores a @key that does not sort. */
void xt_top_view_sort(struct xt_top_view *view, char key);

/* Choose the next or the previous domain, or scroll the one that is open. */
void xt_top_view_move(struct xt_top_view *view, const struct xt_top_sample *sample, bool is_down);

/* It updates @view if the chosen domain has gone, or is scrolled past its end. */
int xt_top_print(const struct xt_top_sample *sample, enum xt_form form, struct xt_top_view *view,
		 struct xt_error *err);

/* Replace @path in one step. */
int xt_top_write_prometheus(const struct xt_top_sample *sample, const char *path,
			    struct xt_error *err);
