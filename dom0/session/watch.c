#include "dom0/session/watch.h"

#include <signal.h>

#include "formats/base/clock.h"

#define POLL_INTERVAL_NS (20 * XT_NS_PER_MS)
#define QUIET_WAIT_NS (10 * XT_NS_PER_S)

/* Fill in the first three. It must not move while its follower is open. */
struct watch {
	const struct xt_session_list *listing;
	const struct xt_listed *session;
	struct xt_log *log;
	struct xt_follower follower;
};

static void repeat(void *context, const char *line)
{
	struct watch *watch = context;

	xt_log_log(watch->log, XTL_NOTICE, "%s: %s", watch->session->label.text, line);
}

static int open_watch(struct watch *watch, struct xt_error *err)
{
	watch->follower = (struct xt_follower){ .callback = repeat, .context = watch };
	if (xt_follower_open(&watch->follower, watch->listing, watch->session))
		return XT_FAIL(err, ESRCH, "session-ended", "session %s has just ended",
			       watch->session->label.text);
	return 0;
}

/* Log its new messages. Returns false once it has ended, and the last of them is logged. */
static bool follow(struct watch *watch)
{
	/* In this order, since a session writes its last message before it releases its lock. */
	bool is_running = xt_session_list_is_running(watch->listing, watch->session);

	xt_follower_catch_up(&watch->follower);
	return is_running;
}

/* Returns whether there is an end to wait for. */
static bool ask_to_stop(struct watch *watch, bool *has_failed)
{
	struct xt_error err;

	if (open_watch(watch, &err) == 0) {
		/* It may be suspended, as by Ctrl-Z. */
		int result = xt_session_list_signal(watch->listing, watch->session, SIGTERM, &err)
				     ?: xt_session_list_signal(watch->listing, watch->session,
							       SIGCONT, &err);
		if (result == 0 || result == -ESRCH)
			return true;
		*has_failed = true;
	}
	xt_log_error(watch->log, &err);
	xt_follower_close(&watch->follower);
	return false;
}

/* Returns whether it ended well. */
static bool report_end(struct watch *watch, void (*on_end)(const char *label, uint64_t status))
{
	const char *label = watch->session->label.text;

	xt_follower_close(&watch->follower);
	if (watch->follower.has_status)
		on_end(label, watch->follower.status);
	else
		xt_log_log(
			watch->log, XTL_ERROR,
			"session %s was killed, or gave up on its output, which may be incomplete [session-died]",
			label);
	return watch->follower.has_status && !watch->follower.status;
}

bool xt_sessions_stop(const struct xt_session_list *listing, const char *const *words, size_t count,
		      void (*on_end)(const char *label, uint64_t status), struct xt_log *log)
{
	/* Both go by a session's place in the listing. */
	struct watch watches[XT_SESSION_REGISTRY_SLOTS];
	bool is_awaited[XT_SESSION_REGISTRY_SLOTS] = { false };
	bool has_failed = false;
	size_t awaited = 0;
	struct xt_error err;

	for (size_t i = 0; i < count; i++) {
		const struct xt_listed *session = xt_session_list_find(listing, words[i], &err);

		if (!session) {
			xt_error_prefix(&err, "nothing was stopped");
			xt_log_error(log, &err);
			return false;
		}
		is_awaited[session - listing->sessions] = true;
	}
	if (!listing->count)
		xt_log_log(log, XTL_NOTICE, "no session is running");
	for (size_t i = 0; i < listing->count; i++) {
		watches[i] = (struct watch){ listing, &listing->sessions[i], log };
		is_awaited[i] = (is_awaited[i] || !count) && ask_to_stop(&watches[i], &has_failed);
		awaited += is_awaited[i];
	}
	while (awaited) {
		xt_sleep_ns(POLL_INTERVAL_NS);
		for (size_t i = 0; i < listing->count; i++) {
			if (!is_awaited[i] || follow(&watches[i]))
				continue;
			has_failed |= !report_end(&watches[i], on_end);
			is_awaited[i] = false;
			awaited--;
		}
	}
	return !has_failed;
}

/* Pause, and after a while say once what we are waiting for. */
static void wait_for_snapshot(struct watch *watch, uint64_t *explain_ns)
{
	if (xt_monotonic_ns() >= *explain_ns) {
		xt_log_log(watch->log, XTL_NOTICE,
			   "still waiting for session %s to save its snapshot [waiting]",
			   watch->session->label.text);
		*explain_ns = UINT64_MAX;
	}
	xt_sleep_ns(POLL_INTERVAL_NS);
}

static int ask_for_snapshot(struct watch *watch, struct xt_buffer *path, struct xt_error *err)
{
	const struct xt_listed *session = watch->session;
	struct xt_follower *follower = &watch->follower;
	uint64_t explain_ns = xt_monotonic_ns() + QUIET_WAIT_NS;

	/* Two who asked at once would get the same snapshot, and one of them may move it. */
	while (follow(watch) && (xt_session_list_is_starting(watch->listing, session) ||
				 !xt_session_list_claim_asking(watch->listing, session)))
		wait_for_snapshot(watch, &explain_ns);

	uint64_t asked_ns = xt_monotonic_ns();
	int result = xt_session_list_signal(watch->listing, session, SIGUSR1, err);
	if (result)
		return result;
	while (follow(watch) && follower->snapshot_began_ns < asked_ns)
		wait_for_snapshot(watch, &explain_ns);

	if (follower->snapshot_began_ns < asked_ns)
		return XT_FAIL(err, ESRCH, "session-ended",
			       "session %s ended before it had saved a snapshot; see what %s holds",
			       session->label.text, session->output ?: "its output");
	if (!follower->snapshot.len) {
		*err = follower->snapshot_error;
		xt_error_prefix(err, "session %s", session->label.text);
		return -EIO;
	}
	xt_buffer_add(path, follower->snapshot.data, follower->snapshot.len);
	return 0;
}

int xt_session_take_snapshot(const struct xt_session_list *listing, const struct xt_listed *session,
			     struct xt_log *log, struct xt_buffer *path, struct xt_error *err)
{
	struct watch watch = { listing, session, log };
	int result = open_watch(&watch, err) ?: ask_for_snapshot(&watch, path, err);

	xt_follower_close(&watch.follower);
	return result;
}
