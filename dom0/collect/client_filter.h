/*
 * Client filters: what one session gets of the rings
 *
 * Xen traces the union of what all sessions want, so each client filter filters again. It never
 * waits: what its shared ring cannot take it drops and counts, and the count goes into the stream
 * as a LOST record like Xen's own.
 */
#pragma once

#include "dom0/collect/domain_filter.h"
#include "dom0/collect/shm_ring.h"
#include "formats/base/cpuset.h"

/* Whole records from one ring. */
struct xt_window {
	uint32_t cpu;
	const uint32_t *records;
	size_t len;
	struct xt_counts tally;
	uint32_t events;	 /* as xt_counts_records() gives them */
	uint64_t tsc_before;	 /* the time that a first record without one inherits, or 0 */
	uint64_t lost_since_tsc; /* not 0 if it opens with a LOST record */
};

enum xt_gap {
	XT_GAP_NONE,
	/* Dropped if the next record is Xen's own LOST record, which has a count. */
	XT_GAP_UNLESS_COUNTED,
	XT_GAP_CERTAIN,
	/* Only some kinds of record went missing, so it reaches back past the others. */
	XT_GAP_AMONG_RECORDS,
};

struct xt_client_filter;

/* It borrows @shm. Records that the shared ring was given before, by another owner, are skipped. */
struct xt_client_filter *xt_client_filter_create(struct xt_shm_ring *shm, uint64_t selection,
						 const struct xt_cpuset *cpus);
void xt_client_filter_destroy(struct xt_client_filter *filter); /* accepts NULL */

/* From now on keep only what concerns @domains. Returns 0 or -ENOMEM. */
int xt_client_filter_choose_domains(struct xt_client_filter *filter,
				    const struct xt_domain_set *domains);

/* Once domains are chosen: keep from now on every record that does not name its domain. */
void xt_client_filter_expect_core_scheduling(struct xt_client_filter *filter);

/*
 * Xen logs all vCPUs' states on the CPU that asks. While this is set, the client filter takes them
 * from CPUs that it does not want too, and puts them before the next window of one that it does.
 */
void xt_client_filter_expect_states(struct xt_client_filter *filter, bool is_expecting);

void xt_client_filter_begin_round(struct xt_client_filter *filter, uint64_t now_ns);
void xt_client_filter_end_pass(struct xt_client_filter *filter);
void xt_client_filter_push(struct xt_client_filter *filter, const struct xt_window *window);

/* Whether it wants @cpu, and has no loss or gap there that waits for Xen's next record. */
bool xt_client_filter_takes_samples(const struct xt_client_filter *filter, uint32_t cpu);

/*
 * Add whole records of dom0's samples as one window of such a CPU, with the time @tsc of its last
 * record. Returns false if there is no room.
 */
bool xt_client_filter_add_samples(struct xt_client_filter *filter, uint32_t cpu, uint64_t tsc,
				  struct xt_span records);

/*
 * Records of @cpu may be missing, uncounted, from @since_tsc or its last record, whichever is
 * later, until its next one.
 */
void xt_client_filter_mark_gap(struct xt_client_filter *filter, uint32_t cpu, enum xt_gap kind,
			       uint64_t since_tsc);

/*
 * Write out every loss and gap that is still waiting for a next record, as ending at @now_tsc,
 * which no later record may precede. A gap then goes on. @is_closing lets it use the shared ring's
 * last room.
 */
void xt_client_filter_flush_losses(struct xt_client_filter *filter, uint64_t now_ns,
				   uint64_t now_tsc, bool is_closing);
