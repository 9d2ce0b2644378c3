/* Saving flight recorders from outside their sessions, for `snapshot` and `recover`. */
#pragma once

#include "dom0/collect/flight.h"
#include "dom0/collect/saving.h"
#include "dom0/session/list.h"
#include "dom0/xen/log.h"

/* Fill in the first group, and zero the rest. */
struct xt_recorders {
	bool wants_alive; /* a snapshot, not a recovery */
	const char *dir;
	bool dir_was_given;
	const char *session; /* or NULL */
	uint64_t pid;	     /* or 0 */
	struct xt_log *log;

	struct xt_recorder *list;
	size_t count;
	bool has_listing;
	struct xt_session_list listing;
	/* The whole-host sessions that are meant. They save themselves. */
	const struct xt_listed *hosts[XT_SESSION_REGISTRY_SLOTS];
	size_t host_count;
};

/* List all, whichever are meant. Release it after a failure too. */
int xt_recorders_find(struct xt_recorders *found, struct xt_error *err);

/*
 * Save those that are meant. @on_saved gets each name that the user cannot know. Every failure is
 * logged. Returns whether all went well.
 */
bool xt_recorders_save(struct xt_recorders *found, const struct xt_saving *saving,
		       void (*on_saved)(const char *path));
void xt_recorders_release(struct xt_recorders *found);
