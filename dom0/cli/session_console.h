/* The console, as the recording half sees it. */
#pragma once

#include "dom0/cli/console.h"
#include "dom0/session/registry.h"
#include "dom0/xen/log.h"

struct xt_log xt_console_make_log(struct xt_console *console, bool verbose);

/* As xt_session_registry_enter(). Until it leaves, each message is kept for `xentrail stop` too. */
int xt_console_enter_registry(struct xt_console *console, const struct xt_session_facts *facts,
			      struct xt_session_registry **out, struct xt_error *err);
int xt_console_leave_registry(struct xt_console *console, int status); /* returns @status */

static inline int xt_status_of(bool has_succeeded)
{
	return has_succeeded ? XT_EXIT_DONE : XT_EXIT_FAILED;
}
