#include "guest-agent/lib/rcu.h"

#include <stdlib.h>
#include <string.h>

static struct xt_readers first_readers;
struct xt_readers *xt_readers = &first_readers;

static struct xt_retiree *waiting; /* for the next period */
static struct xt_retiree *aging;
static unsigned int phases_left; /* in the period of those */

void xt_rcu_retire(struct xt_retiree *retiree)
{
	retiree->next = waiting;
	waiting = retiree;
}

static bool is_quiet(unsigned int phase)
{
	for (size_t i = 0; i < XT_RCU_STRIPES; i++) {
		if (__atomic_load_n(&xt_readers->stripes[i].counts[phase], __ATOMIC_SEQ_CST))
			return false;
	}
	return true;
}

static void flip(void)
{
	__atomic_store_n(&xt_readers->phase, !xt_readers->phase, __ATOMIC_SEQ_CST);
}

static void dispose_of_aging(void)
{
	while (aging) {
		struct xt_retiree *retiree = aging;

		aging = retiree->next;
		retiree->dispose(retiree);
	}
}

bool xt_rcu_advance(void)
{
	while (aging || waiting) {
		if (!aging) {
			aging = waiting;
			waiting = NULL;
			phases_left = 2;
			flip();
		}
		if (!is_quiet(!xt_readers->phase))
			return true;
		if (--phases_left)
			flip();
		else
			dispose_of_aging();
	}
	return false;
}

/* If a signal handler forked, this thread may itself be counted. So nothing old is freed. */
bool xt_rcu_restart(void)
{
	if (is_quiet(0) && is_quiet(1))
		return true;

	struct xt_readers *fresh = aligned_alloc(_Alignof(struct xt_readers), sizeof(*fresh));
	if (!fresh)
		return false;
	memset(fresh, 0, sizeof(*fresh));
	xt_readers = fresh;
	aging = NULL;
	waiting = NULL;
	return true;
}
