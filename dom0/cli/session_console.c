#include "dom0/cli/session_console.h"

struct xt_log xt_console_make_log(struct xt_console *console, bool verbose)
{
	struct xt_log log;

	xt_log_init(&log, verbose, xt_console_log, console);
	log.show_progress = xt_console_show_live;
	return log;
}

int xt_console_enter_registry(struct xt_console *console, const struct xt_session_facts *facts,
			      struct xt_session_registry **out, struct xt_error *err)
{
	int result = xt_session_registry_enter(XT_SESSION_REGISTRY_DIR, facts, out, err);

	console->copy = xt_session_registry_log;
	console->copy_context = *out;
	return result;
}

int xt_console_leave_registry(struct xt_console *console, int status)
{
	console->copy = NULL;
	xt_session_registry_leave(console->copy_context, status);
	return status;
}
