#include "dom0/cli/session_watch.h"

#include <signal.h>

#include "formats/base/clock.h"

#define LOOK_INTERVAL_NS (20 * XT_NS_PER_MS)
#define QUIET_WAIT_NS (10 * XT_NS_PER_S)

static void repeat(void *context, const char *line)
{
	struct xt_session_watch *watch = context;
	struct xt_buffer whole = { 0 };

	xt_buffer_printf(&whole, "%s: %s", xt_listed_label(watch->session).text, line);
	xt_console_log(watch->console, xt_buffer_borrow_text(&whole));
	xt_buffer_release(&whole);
}

int xt_session_watch_open(struct xt_session_watch *watch, struct xt_error *err)
{
	watch->follower = (struct xt_follower){ .callback = repeat, .context = watch };
	if (xt_follower_open(&watch->follower, watch->listing, watch->session))
		return XT_FAIL(err, ESRCH, "session-ended", "session %s has just ended",
			       xt_listed_label(watch->session).text);
	return 0;
}

void xt_session_watch_close(struct xt_session_watch *watch)
{
	xt_follower_close(&watch->follower);
}

bool xt_session_watch_look(struct xt_session_watch *watch)
{
	/* In this order, since a session writes its last words before it lets go of its lock. */
	bool is_running = xt_session_list_is_running(watch->listing, watch->session);

	xt_follower_catch_up(&watch->follower);
	return is_running;
}

void xt_session_watch_pause(void)
{
	xt_sleep_ns(LOOK_INTERVAL_NS);
}

/* Pause, and after a while say once what we are waiting for. */
static void wait_for_snapshot(struct xt_session_watch *watch, uint64_t *explain_ns)
{
	struct xt_notes notes = xt_console_notes(watch->console);

	if (xt_monotonic_ns() >= *explain_ns) {
		xt_note(&notes, "waiting", "still waiting for session %s to save its snapshot",
			xt_listed_label(watch->session).text);
		*explain_ns = UINT64_MAX;
	}
	xt_session_watch_pause();
}

int xt_session_watch_snapshot(struct xt_session_watch *watch, struct xt_buffer *path,
			      struct xt_error *err)
{
	const struct xt_listed *session = watch->session;
	struct xt_follower *follower = &watch->follower;
	uint64_t explain_ns = xt_monotonic_ns() + QUIET_WAIT_NS;

	/* Two who asked at once would get the same snapshot, and one of them may move it. */
	while (xt_session_watch_look(watch) &&
	       (xt_session_list_is_starting(watch->listing, session) ||
		!xt_session_list_claim_asking(watch->listing, session)))
		wait_for_snapshot(watch, &explain_ns);

	uint64_t asked_ns = xt_monotonic_ns();
	int result = xt_session_list_signal(watch->listing, session, SIGUSR1, err);
	if (result)
		return result;
	while (xt_session_watch_look(watch) && follower->snapshot_began_ns < asked_ns)
		wait_for_snapshot(watch, &explain_ns);

	if (follower->snapshot_began_ns < asked_ns)
		return XT_FAIL(err, ESRCH, "session-ended",
			       "session %s ended before it had saved a snapshot; see what %s holds",
			       xt_listed_label(session).text, session->output ?: "its output");
	if (!follower->snapshot.len) {
		*err = follower->snapshot_error;
		xt_error_prefix(err, "session %s", xt_listed_label(session).text);
		return -EIO;
	}
	xt_buffer_add(path, follower->snapshot.data, follower->snapshot.len);
	return 0;
}
