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
};

struct xt_tracing {
	struct xt_xen *xen; /* NULL until it is taken */
	int interrupt_fd;
	int state_fd;
	struct xt_tbuf_map map;
	struct xt_drain drain;
	struct xt_demand applied;
	uint32_t original_mask;
	bool has_allocated;
	bool follows_killed_owner;
	bool was_found_on;
};

/* Map the rings, allocating them with @pages each if there are none. @state_fd is the lock. */
int xt_tracing_take(struct xt_tracing *tracing, struct xt_log *log, int state_fd, uint32_t pages,
		    struct xt_error *err);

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

/* Stop, and restore the masks; or, given @left_on, leave Xen tracing that. */
int xt_tracing_give_back(struct xt_tracing *tracing, const struct xt_demand *left_on,
			 struct xt_error *err);

/* While nobody has taken the rings: whether an owner was killed before it gave them back. */
bool xt_tracing_was_abandoned(int state_fd);
