/*
 * Xen's tracing, held by the owner: taken, steered, and given back as it was found
 *
 * Nothing is changed until VIRQ_TBUF is ours, so another program's capture is left alone. The
 * lock file says what to restore, in case we are killed and the next owner has to do it.
 */
#pragma once

#include "dom0/collect/drain.h"
#include "dom0/xen/tbuf.h"

/* What the sessions want of Xen. */
struct xt_demand {
	uint64_t selection;
	struct xt_cpuset cpus;
	bool on;
	bool overwrites;
	bool wants_all_domains;
	uint8_t domains[XT_DOMAIN_BITMAP_BYTES]; /* otherwise */
};

struct xt_tracing {
	struct xt_xen *xen; /* NULL until it is taken */
	uint32_t features;
	int interrupt_fd;
	int state_fd;
	struct xt_tbuf_map map;
	struct xt_drain drain;
	struct xt_demand applied;
	uint32_t original_mask;
	struct xt_cpuset original_cpus;
	uint64_t overwritten; /* records, since tracing was last off */
	bool has_allocated;
	bool has_resized;
	bool follows_killed_owner;
	bool was_found_on;
};

/* The rings that a first session asks for. */
struct xt_sizing {
	uint32_t pages; /* of each, if there are none */
	bool resizes;	/* or even if there are, where Xen can */
	bool may_stop;	/* tracing, for that */
};

/* Map the rings. @state_fd is the lock. */
int xt_tracing_take(struct xt_tracing *tracing, struct xt_log *log, int state_fd,
		    struct xt_sizing sizing, struct xt_error *err);

/* Map the rings of CPUs that have come online for the first time. Without any, it is cheap. */
int xt_tracing_adopt_cpus(struct xt_tracing *tracing, struct xt_error *err);

/* False also where Xen cannot say. */
bool xt_tracing_is_on(struct xt_tracing *tracing);

/* If Xen can, have it log every vCPU's state, on whichever CPU we are. */
void xt_tracing_log_state(struct xt_tracing *tracing);

/* It never switches tracing off, since a session that only listens may still want it. */
int xt_tracing_apply(struct xt_tracing *tracing, const struct xt_demand *demand,
		     struct xt_error *err);

/* Empty the rings. A damaged one is reset, with a note. */
int xt_tracing_discard(struct xt_tracing *tracing, const struct xt_notes *notes,
		       struct xt_error *err);

/* Undo another program's change to the masks. Returns whether we saw one. */
bool xt_tracing_defend(struct xt_tracing *tracing);

/* With the rings empty, see whether somebody else has tracing on. It changes the masks. */
int xt_tracing_probe(struct xt_tracing *tracing, struct xt_error *err);

/* Switch off, unless a probe found it on. */
int xt_tracing_stop(struct xt_tracing *tracing, struct xt_error *err);

/* After stopping and a pass: if Xen has written out all its counts, suspect no more losses. */
void xt_tracing_trust_counts(struct xt_tracing *tracing);

/* Stop, and restore the masks; or, given @left_on, leave Xen tracing that. */
int xt_tracing_give_back(struct xt_tracing *tracing, const struct xt_demand *left_on,
			 struct xt_error *err);

/* While nobody has taken the rings: whether an owner was killed before it gave them back. */
bool xt_tracing_was_abandoned(int state_fd);
