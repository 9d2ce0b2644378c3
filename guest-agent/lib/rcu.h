/*
 * Read-copy-update, for the routes and rings that writers use
 *
 * A writer counts itself in and out, on a counter of its CPU's. What has been unpublished is freed
 * once every counter has been seen at zero. There are two sets, and new writers go to the one that
 * is not being waited for. A list of threads would spare the two atomic additions, but a thread's
 * first event would have to join it, and that event may be in a signal handler.
 *
 * Nothing waits for a grace period, so a writer that never finishes only delays some frees.
 */
#pragma once

#include "formats/base/common.h"

enum {
	XT_RCU_STRIPES = 32,
};

struct xt_readers {
	unsigned int phase;
	struct {
		_Alignas(128) unsigned long counts[2];
	} stripes[XT_RCU_STRIPES];
};

/* The beginning of whatever is retired. */
struct xt_retiree {
	struct xt_retiree *next;
	void (*dispose)(struct xt_retiree *retiree);
};

extern __attribute__((visibility("hidden"))) struct xt_readers *xt_readers;

/* Sequentially consistent, so that either we are seen, or we see what was published instead. */
static inline unsigned long *xt_rcu_enter(uint32_t cpu)
{
	struct xt_readers *readers = __atomic_load_n(&xt_readers, __ATOMIC_RELAXED);
	unsigned int phase = __atomic_load_n(&readers->phase, __ATOMIC_RELAXED);
	unsigned long *count = &readers->stripes[cpu % XT_RCU_STRIPES].counts[phase];

	__atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST);
	return count;
}

/* Pairs with the load in is_quiet(): all that we did comes before any free. */
static inline void xt_rcu_leave(unsigned long *count)
{
	__atomic_fetch_sub(count, 1, __ATOMIC_RELEASE);
}

/* The rest need the library's lock. */

void xt_rcu_retire(struct xt_retiree *retiree);

/* Dispose of what can be. Returns whether any is left. */
bool xt_rcu_advance(void);

/* In the child of a fork, which has lost the threads that were counted. False is no memory. */
bool xt_rcu_restart(void);
