/* The session registry (registry.h) from outside: finding, signalling and following sessions. */
#pragma once

#include <sys/types.h>

#include "dom0/session/registry.h"

/* A session's name, or else its id. */
struct xt_session_label {
	char text[XT_SESSION_NAME_MAX + 1];
};

struct xt_session_label xt_session_label(const char *name, pid_t id);

/* A running session. Its texts are borrowed from its entry, and are not safe to show unescaped. */
struct xt_listed {
	int slot;
	pid_t pid; /* which is its id */
	struct xt_kv entry;

	const char *name;   /* or NULL */
	const char *output; /* NULL for stdout */
	const char *events; /* NULL if the hypervisor is not recorded */
	const char *started;
	const char *state;
	const char *progress;
	struct xt_session_label label;
	uint64_t started_ns;
	uint64_t collector_pid; /* or 0 */
	bool is_flight_recorder;
	bool is_whole_host;
	bool lists_are_cut; /* the entry's "node" and "probe" values */
};

struct xt_session_list {
	int dir;
	int locks;
	struct xt_listed sessions[XT_SESSION_REGISTRY_SLOTS]; /* the oldest first */
	size_t count;
};

/* Entries that cannot be read become notes. Close it after a failure too. */
int xt_session_list_open(struct xt_session_list *listing, const char *dir,
			 const struct xt_notes *notes, struct xt_error *err);
void xt_session_list_close(struct xt_session_list *listing);

/* By name or id; or NULL. */
const struct xt_listed *xt_session_list_find(const struct xt_session_list *listing,
					     const char *word, struct xt_error *err);

bool xt_session_list_is_running(const struct xt_session_list *listing,
				const struct xt_listed *session);
bool xt_session_list_is_starting(const struct xt_session_list *listing,
				 const struct xt_listed *session);

/* Returns 0, -ESRCH if it has ended, or another error. */
int xt_session_list_signal(const struct xt_session_list *listing, const struct xt_listed *session,
			   int number, struct xt_error *err);

/* Become the one who asks @session for snapshots, until the listing is closed. It never waits. */
bool xt_session_list_claim_asking(const struct xt_session_list *listing,
				  const struct xt_listed *session);

/* Fill all but @session's slot and pid from an entry's aligned bytes. Release its entry. */
int xt_listed_parse(struct xt_listed *session, struct xt_span bytes, struct xt_error *err);

/* Follows a session's log, which stays readable after its end. Fill in the first group. */
struct xt_follower {
	void (*callback)(void *context, const char *line);
	void *context;

	int log;
	uint64_t offset;
	uint64_t old_bytes; /* what was said before we came */
	bool has_status;
	uint64_t status;

	/* The last announcement, if snapshot_began_ns is not 0: a path, or else an error. */
	uint64_t snapshot_began_ns;
	struct xt_buffer snapshot;
	struct xt_error snapshot_error;
};

/* Returns 0, or -ESRCH if the session has ended. Close it either way. */
int xt_follower_open(struct xt_follower *follower, const struct xt_session_list *listing,
		     const struct xt_listed *session);
void xt_follower_catch_up(struct xt_follower *follower);
void xt_follower_close(struct xt_follower *follower);
