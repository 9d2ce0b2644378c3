/*
 * Draining: from all of Xen's rings to all client filters
 *
 * A pass first notes how far every ring has got, which gives it one cut-off for all CPUs. It takes
 * a bounded window from each ring in turn, and then more, in time order, until it has reached
 * those marks. Each window goes back to Xen as soon as the client filters have copied it.
 *
 * The order matters to the stock analyser. If a CPU's last window stands after one that begins
 * later than it ends, the analyser reads it twice, and aborts.
 */
#pragma once

#include "dom0/collect/client_filter.h"
#include "dom0/collect/ring.h"

enum {
	XT_MAX_SESSIONS = 64,
};

struct xt_drain_cpu {
	struct xt_ring ring;
	uint64_t last_tsc;
	uint64_t first_tsc; /* since the caller last cleared it */
	uint64_t windows;
	uint64_t overwritten; /* Xen's count at the last drain */
	bool skips_old_loss;
};

struct xt_drain {
	uint32_t cpu_count;
	struct xt_drain_cpu *cpus;
	uint64_t newest_tsc;
	/* The newest before the last pass. Whatever is older has been drained, on every CPU. */
	uint64_t settled_tsc;
	bool needs_pass; /* at once: see xt_ring */
	/* The CPUs whose records another reader took. The caller clears it. */
	struct xt_cpuset disturbed;

	/* The caller's to set between passes. */
	struct xt_client_filter *filters[XT_MAX_SESSIONS];
	size_t filter_count;
	size_t window_bytes;
};

/* @buffers has an entry for each CPU, NULL where there is none. Returns 0 or -ENOMEM. */
int xt_drain_init(struct xt_drain *drain, void *const *buffers, uint32_t cpu_count,
		  size_t buffer_bytes);
void xt_drain_release(struct xt_drain *drain); /* accepts a zeroed one */

/* A bad ring is an error, after the other rings have been drained. */
int xt_drain_pass(struct xt_drain *drain, uint64_t now_ns, struct xt_error *err);

/*
 * Right after a pass, give @filter the aligned @records of formats/xentrace/device.h. They follow
 * the newest of Xen's, with its time, so no CPU's time goes back. They are left out if Xen has
 * logged nothing yet, and from the first that is no sample or finds no room.
 */
void xt_drain_add_samples(const struct xt_drain *drain, struct xt_client_filter *filter,
			  uint64_t pass_ns, struct xt_span records);

/* Throw away what the rings hold, and the count of what Xen has lost so far. */
int xt_drain_discard(struct xt_drain *drain, struct xt_error *err);

/* Whether Xen may have dropped records that it has not reported yet. */
bool xt_drain_may_have_lost(const struct xt_drain *drain);

/* Mark a gap on @cpu in every client filter. */
void xt_drain_mark_gap(struct xt_drain *drain, uint32_t cpu, enum xt_gap kind, uint64_t since_tsc);
