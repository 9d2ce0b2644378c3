/* Waiting for a session of another process, and showing what it says meanwhile. */
#pragma once

#include "dom0/cli/console.h"
#include "dom0/session/list.h"

/* Fill in the first group, and zero the rest. It must not move while it is open. */
struct xt_session_watch {
	const struct xt_session_list *listing;
	const struct xt_listed *session;
	struct xt_console *console;

	struct xt_follower follower;
};

/* Close it either way. */
int xt_session_watch_open(struct xt_session_watch *watch, struct xt_error *err);
void xt_session_watch_close(struct xt_session_watch *watch);

/* Show the news. Returns false once the session has ended, and its last words are shown. */
bool xt_session_watch_look(struct xt_session_watch *watch);

/* Sleep for as long as there should be between two looks. */
void xt_session_watch_pause(void);

/* Send SIGUSR1 to a whole-host flight recorder, and wait. The caller releases @path. */
int xt_session_watch_snapshot(struct xt_session_watch *watch, struct xt_buffer *path,
			      struct xt_error *err);
