/*
 * The ledger: which sessions are running
 *
 *   locks   empty; a session holds locks on a few of its bytes: for its slot, and for its name
 *   N       the entry of the session in slot N: an item (formats/xentrace/item.h), replaced whole
 *   N.log   an item's pairs, appended: what it has said, its snapshots, and at last its status
 *
 * The locks are POSIX record locks. They go when their process dies, a child does not inherit
 * them, and the kernel tells who holds one. So no pid that a file names is ever signalled, and
 * nobody waits for a session that is stopped. They also go when their process closes any
 * descriptor of the file: a session must not read the ledger (listing.h) while it is in it.
 *
 * `xentrail stop` and the daemon end a session with a SIGTERM from sigqueue(). However many of
 * those arrive (ssi_code is SI_QUEUE), they mean "finish", and never "give up on the output".
 */
#pragma once

#include <sys/types.h>

#include "dom0/home/runtime.h"
#include "formats/base/error.h"
#include "formats/xentrace/item.h"

#define XT_LEDGER_FOLDER XT_RUNTIME_FOLDER "/sessions"

enum {
	XT_LEDGER_VERSION = 1,
	XT_LEDGER_SLOTS = 64,
	XT_SESSION_NAME_MAX = 64,

	/* Bytes of the file of locks; a slot's number is added to the first three. */
	XT_LOCK_SLOT = 0,
	XT_LOCK_PUBLISHED = 1024, /* the slot's files are those of the lock's holder */
	XT_LOCK_ASKING = 2048,	  /* held by whoever is waiting for a snapshot */
	XT_LOCK_NAMES = 4096,
};

enum xt_session_state {
	XT_SESSION_STARTING, /* it is not sent SIGUSR1 yet */
	XT_SESSION_RECORDING,
	XT_SESSION_STOPPING,
};

/* All of it is copied. */
struct xt_session_facts {
	const char *name;   /* or NULL */
	const char *output; /* as typed; NULL or "-" for stdout */
	uint64_t selection; /* the hypervisor's events; 0 if it is not recorded */
	const char *const *nodes;
	size_t node_count;
	const char *const *probes;
	size_t probe_count;
	bool is_flight_recorder;
	bool is_whole_host;
};

struct xt_ledger;

int xt_ledger_check_name(const char *name, struct xt_error *err);

/*
 * Enter as XT_SESSION_STARTING, in @folder (XT_LEDGER_FOLDER). It never waits. Returns 0; -EBUSY
 * if the name is taken or the ledger is full; or another error. On failure *@out is NULL.
 */
int xt_ledger_enter(const char *folder, const struct xt_session_facts *facts,
		    struct xt_ledger **out, struct xt_error *err);

/* A session without a name can do without the ledger, unless it is one too many. */
static inline bool xt_ledger_is_refusal(const struct xt_session_facts *facts, int result)
{
	return result == -EBUSY || (result && facts->name);
}

/* The rest accept NULL, and cannot fail: at worst, the entry is out of date. */

/* @progress is a short line, or NULL to keep the last. Call it at will: it writes seldom. */
void xt_ledger_update(struct xt_ledger *ledger, enum xt_session_state state, const char *progress);
void xt_ledger_set_nodes(struct xt_ledger *ledger, const char *const *nodes, size_t count);

/* More values for the entry, which replace the last. */
void xt_ledger_set_details(struct xt_ledger *ledger, const struct xt_item *details);

/* The child that records the hypervisor for a whole-host session. */
void xt_ledger_set_collector(struct xt_ledger *ledger, pid_t pid);

/*
 * A snapshot is complete at @path, or else has failed with @err. @began_ns is xt_monotonic_ns()
 * from after its SIGUSR1 was read and before anything was saved. Answer every SIGUSR1.
 */
void xt_ledger_announce(struct xt_ledger *ledger, uint64_t began_ns, const char *path,
			const struct xt_error *err);

/* Keep a message for `xentrail stop`. It fits xt_console. Any thread or forked child may call. */
void xt_ledger_say(void *ledger, const char *line);

/* Call it once the output is complete, with the exit status. */
void xt_ledger_leave(struct xt_ledger *ledger, int status);
