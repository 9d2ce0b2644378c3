/* Asking other processes' sessions to stop or to save, and logging what they say meanwhile. */
#pragma once

#include "dom0/session/list.h"
#include "dom0/xen/log.h"

/*
 * Stop those that @words name or, if @count is 0, all, and wait until they have ended. Every
 * failure is logged. Returns whether all ended well.
 */
bool xt_sessions_stop(const struct xt_session_list *listing, const char *const *words, size_t count,
		      void (*on_end)(const char *label, uint64_t status), struct xt_log *log);

/* Send SIGUSR1 to a whole-host flight recorder, and wait. The caller releases @path. */
int xt_session_take_snapshot(const struct xt_session_list *listing, const struct xt_listed *session,
			     struct xt_log *log, struct xt_buffer *path, struct xt_error *err);
