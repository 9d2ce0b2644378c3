/*
 * The session registry: which sessions are running
 *
 *   locks   empty; a session holds locks on a few of its bytes: for its slot, and for its name
 *   N       the entry of the session in slot N: a key/value record (kv.h), replaced whole
 *   N.log   key/value pairs, appended: its messages, its snapshots, and at last its status
 *
 * The locks are POSIX record locks. They go when their process dies, a child does not inherit
 * them, and the kernel tells who holds one. So no pid that a file names is ever signalled, and
 * nobody waits for a session that is stopped. They also go when their process closes any
 * descriptor of the file, so a session must not read the registry (list.h) while it is in it.
 */
#pragma once

#include "dom0/ringd/runtime.h"
#include "formats/base/error.h"
#include "formats/xentrace/kv.h"

#define XT_SESSION_REGISTRY_DIR XT_RUNTIME_DIR "/sessions"

enum {
	XT_SESSION_REGISTRY_VERSION = 1,
	XT_SESSION_REGISTRY_SLOTS = 64,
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

struct xt_session_registry;

int xt_session_registry_check_name(const char *name, struct xt_error *err);

/*
 * Enter as XT_SESSION_STARTING, in @dir (XT_SESSION_REGISTRY_DIR). It never waits. Returns 0;
 * -EBUSY if the name is taken or the session registry is full; or another error. On failure *@out
 * is NULL.
 */
int xt_session_registry_enter(const char *dir, const struct xt_session_facts *facts,
			      struct xt_session_registry **out, struct xt_error *err);

/* A session without a name can do without the session registry, unless it is one too many. */
static inline bool xt_session_registry_is_refusal(const struct xt_session_facts *facts, int result)
{
	return result == -EBUSY || (result && facts->name);
}

/* The rest accept NULL, and cannot fail: at worst, the entry is out of date. */

/* @progress is a short line, or NULL to keep the last. Call it at will: it writes seldom. */
void xt_session_registry_update(struct xt_session_registry *registry, enum xt_session_state state,
				const char *progress);
void xt_session_registry_set_nodes(struct xt_session_registry *registry, const char *const *nodes,
				   size_t count);

/* More values for the entry, which replace the last. */
void xt_session_registry_set_details(struct xt_session_registry *registry,
				     const struct xt_kv *details);

/*
 * A snapshot is complete at @path, or else has failed with @err. @began_ns is xt_monotonic_ns()
 * from after its SIGUSR1 was read and before anything was saved. Answer every SIGUSR1.
 */
void xt_session_registry_announce(struct xt_session_registry *registry, uint64_t began_ns,
				  const char *path, const struct xt_error *err);

/* Keep a message for `xentrail stop`. It fits xt_console. Any thread or forked child may call. */
void xt_session_registry_log(void *registry, const char *line);

/* Call it once the output is complete, with the exit status. */
void xt_session_registry_leave(struct xt_session_registry *registry, int status);
