/* Waiting for a session of another process, and showing what it says meanwhile. */
#pragma once

#include "dom0/cli/console.h"
#include "dom0/home/listing.h"

/* Fill in the first group, and zero the rest. It must not move while it is open. */
struct xt_watch {
	const struct xt_listing *listing;
	const struct xt_listed *session;
	struct xt_console *console;

	struct xt_follower follower;
};

/* Close it either way. */
int xt_watch_open(struct xt_watch *watch, struct xt_error *err);
void xt_watch_close(struct xt_watch *watch);

/* Show the news. Returns false once the session has ended, and its last words are shown. */
bool xt_watch_look(struct xt_watch *watch);

/* Sleep for as long as there should be between two looks. */
void xt_watch_pause(void);

/* Send SIGUSR1 to a whole-host flight recorder, and wait. The caller releases @path. */
int xt_watch_snapshot(struct xt_watch *watch, struct xt_buffer *path, struct xt_error *err);
