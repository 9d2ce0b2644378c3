#include "dom0/debug/breakpoint.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/debug/break_conn.h"
#include "dom0/session/ready_file.h"
#include "formats/base/clock.h"
#include "formats/base/random.h"
#include "formats/wire/halt.h"

#define RENEW_NS (2 * XT_NS_PER_S)

enum {
	/* A debugger's `continue` can bring halts faster than anyone reads. */
	LINES_AT_FIRST = 100,
	LINES_PER_SECOND = 2,
};

struct session {
	struct xt_break_options *options;
	struct xt_session_registry *registry;
	struct xt_log *log;
	struct xt_loop loop;
	struct xt_ready_file ready_file;
	struct xt_break_conn conn;
	char key[XT_BREAK_KEY_DIGITS + 1];
	struct xt_session_label label;
	char where[256];
	char balancer[PATH_MAX];
	bool has_lost_route;
	bool is_only_server; /* so the others cannot be drained from it */

	/* What the agent says. */
	uint64_t timeout_ns;
	uint64_t halts;
	uint64_t passed;
	uint64_t missed;
	uint64_t stalled_ns;
	uint64_t halted_pid;
	uint64_t halted_tid; /* of the latest, while it is halted */
	uint64_t lines_logged;
};

static void publish(const struct session *session)
{
	const struct xt_break_options *options = session->options;
	struct xt_kv details = { 0 };

	xt_kv_add_text(&details, "break_key", session->key);
	xt_kv_add_number(&details, "break_domain", session->conn.guest.domain);
	xt_kv_add_text(&details, "break_node", session->conn.guest.name);
	xt_kv_add_text(&details, "break_process", options->process);
	xt_kv_add_text(&details, "break_at", options->place);
	xt_kv_add_text(&details, "break_where", session->where);
	xt_kv_add_text(&details, "break_user", options->user);
	xt_kv_add_text(&details, "break_by", options->by);
	if (options->route.is_claimed && !session->has_lost_route)
		xt_kv_add_text(&details, "break_server", options->route.server);
	xt_kv_add_number(&details, "break_timeout_ns", session->timeout_ns);
	xt_kv_add_number(&details, "break_halts", session->halts);
	xt_kv_add_number(&details, "break_passed", session->passed);
	xt_kv_add_number(&details, "break_missed", session->missed);
	if (session->halted_tid) {
		xt_kv_add_number(&details, "break_halted_pid", session->halted_pid);
		xt_kv_add_number(&details, "break_halted_tid", session->halted_tid);
	}
	xt_session_registry_set_details(session->registry, &details);
	xt_session_registry_update(session->registry, XT_SESSION_RECORDING, NULL);
	xt_kv_release(&details);
}

/* Whoever takes the route away may be in another folder. */
static int claim_route(struct session *session, struct xt_error *err)
{
	struct xt_lb_route *route = &session->options->route;
	const char **balancer = route->hook ? &route->hook : &route->haproxy;
	bool is_path =
		*balancer && (strchr(*balancer, '/') || (!route->hook && !strchr(*balancer, ':')));

	if (is_path && realpath(*balancer, session->balancer))
		*balancer = session->balancer;
	return *balancer ? xt_lb_route_claim(route, err) : 0;
}

static int ask_for_breakpoint(struct session *session, struct xt_wire_message *answer,
			      struct xt_error *err)
{
	const struct xt_break_options *options = session->options;
	struct xt_kv request = { 0 };

	snprintf(session->key, sizeof(session->key), "%016" PRIx64, xt_random_word());
	xt_kv_add_text(&request, "key", session->key);
	xt_kv_add_number(&request, "id", getpid());
	xt_kv_add_text(&request, "user", options->user);
	xt_kv_add_text(&request, "process", options->process);
	xt_kv_add_text(&request, "place", options->place);
	xt_kv_add_text(&request, "by", options->by);
	xt_kv_add_text(&request, "is", options->value);
	xt_kv_add_number(&request, "timeout_ns", options->timeout_ns);
	xt_kv_add_number(&request, "may_stall_others", options->may_stall_others);
	if (xt_break_conn_ask(&session->conn, XT_WIRE_BREAK, &request, answer, err))
		return -EIO;
	return answer->type == XT_WIRE_SET ? 0 : xt_break_conn_refuse_message(answer, err);
}

static int arm(struct session *session, struct xt_error *err)
{
	const struct xt_break_options *options = session->options;
	struct xt_wire_message set;

	if (xt_break_conn_call(&session->conn, err) || ask_for_breakpoint(session, &set, err)) {
		xt_error_prefix(err, "%s", session->conn.guest.name);
		return -EIO;
	}
	snprintf(session->where, sizeof(session->where), "%s",
		 xt_kv_borrow_text(&set.item, "where") ?: "");
	session->timeout_ns = xt_kv_number(&set.item, "timeout_ns");

	uint64_t processes = xt_kv_number(&set.item, "processes");
	xt_log_log(session->log, XTL_NOTICE,
		   "breakpoint %s, for %s: %s, in %" PRIu64 " %s of %s with %" PRIu64
		   " threads; a halt lasts %s%s",
		   session->label.text, options->user, session->where, processes,
		   processes == 1 ? "process" : "processes", session->conn.guest.name,
		   xt_kv_number(&set.item, "threads"), xt_format_duration(session->timeout_ns).text,
		   session->timeout_ns < options->timeout_ns ? ", the most that the guest allows"
							     : "");
	if (!options->may_stall_others && !xt_kv_number(&set.item, "guards_others"))
		xt_note(&session->conn.notes, "agent-too-old",
			"the agent of %s is too old to tell whether a halt stalls other clients; install this release's there",
			session->conn.guest.name);
	return 0;
}

static int drain(struct session *session, struct xt_error *err)
{
	const struct xt_lb_route *route = &session->options->route;
	int result = xt_lb_route_drain(route, err);

	if (result < 0)
		return result;
	if (result && !session->is_only_server)
		xt_note(&session->conn.notes, "not-drained",
			"a backend has no server up but %s, so its users go there and stall at each halt",
			route->server);
	session->is_only_server = result;
	return 0;
}

static int route(struct session *session, struct xt_error *err)
{
	const struct xt_break_options *options = session->options;

	if (xt_lb_route_open(&options->route, err))
		return -EIO;
	if (options->route.is_claimed)
		xt_log_log(session->log, XTL_NOTICE, "the requests of %s go to %s", options->user,
			   options->route.server);
	if (options->route.is_claimed && options->route.drains && !session->is_only_server)
		xt_log_log(session->log, XTL_NOTICE, "the other users are drained from %s",
			   options->route.server);
	if (!options->route.is_claimed && !options->is_unrouted)
		xt_note(&session->conn.notes, "not-routed",
			"the requests of %s are not routed, and halt only if they reach %s; give --haproxy, --route-hook or --no-route",
			options->user, session->conn.guest.name);
	return 0;
}

static int begin(struct session *session, struct xt_error *err)
{
	const struct xt_break_options *options = session->options;

	if (claim_route(session, err) || xt_loop_open(&session->loop, err) ||
	    xt_break_conn_find(&session->conn, session->log, options->node, err) ||
	    drain(session, err) || arm(session, err) || route(session, err))
		return -EIO;
	publish(session);
	if (xt_ready_file_publish(&session->ready_file, err))
		return -EIO;
	options->on_set(session->label.text);
	return 0;
}

static bool may_log(struct session *session)
{
	uint64_t seconds = (xt_monotonic_ns() - session->conn.opened_ns) / XT_NS_PER_S;
	bool has_space = session->lines_logged < LINES_AT_FIRST + LINES_PER_SECOND * seconds;

	session->lines_logged += has_space;
	return has_space;
}

static void on_halted(struct session *session, const struct xt_kv *item)
{
	bool is_hit = !xt_kv_number(item, "is_debuggers");

	session->halts += is_hit;
	session->halted_pid = xt_kv_number(item, "pid");
	session->halted_tid = xt_kv_number(item, "tid");
	publish(session);
	if (is_hit && may_log(session))
		xt_log_log(session->log, XTL_NOTICE,
			   "thread %" PRIu64 " of process %" PRIu64
			   " has halted for %s: gdb -ex 'target remote | xentrail attach %s'",
			   session->halted_tid, session->halted_pid, session->options->user,
			   session->label.text);
}

static void on_released(struct session *session, const struct xt_kv *item)
{
	uint64_t tid = xt_kv_number(item, "tid");
	bool has_timed_out = xt_kv_number(item, "timed_out");

	session->stalled_ns += xt_kv_number(item, "stalled_ns");
	if (tid == session->halted_tid)
		session->halted_tid = 0;
	publish(session);
	if ((xt_kv_number(item, "is_debuggers") && !has_timed_out) || !may_log(session))
		return;
	if (has_timed_out)
		xt_note(&session->conn.notes, "break-timed-out",
			"thread %" PRIu64 " has gone on, after its time-out of %s", tid,
			xt_format_duration(session->timeout_ns).text);
	else
		xt_log_log(session->log, XTL_NOTICE, "thread %" PRIu64 " has gone on", tid);
}

static int on_message(struct session *session, const struct xt_wire_message *message,
		      struct xt_error *err)
{
	if (message->type == XT_WIRE_HALTED) {
		on_halted(session, &message->item);
	} else if (message->type == XT_WIRE_RELEASED) {
		on_released(session, &message->item);
	} else if (message->type == XT_WIRE_TALLY) {
		session->passed = xt_kv_number(&message->item, "passed");
		session->missed = xt_kv_number(&message->item, "missed");
		publish(session);
	} else {
		return xt_break_conn_refuse_message(message, err);
	}
	return xt_break_conn_charge(&session->conn, err);
}

static void renew_route(void *context)
{
	struct session *session = context;
	const struct xt_lb_route *route = &session->options->route;
	struct xt_error problem;
	int result = xt_lb_route_renew(route, &problem);

	if (result >= 0 && !route->hook)
		result = drain(session, &problem) ?: result;
	if (result < 0 && !session->has_lost_route)
		xt_note(&session->conn.notes, problem.tag, "the route may be gone: %.900s",
			problem.text);
	if (result > 0)
		xt_note(&session->conn.notes, "route-renewed",
			"HAProxy had forgotten the route, as after a reload; the requests of %s go to %s again",
			route->user, route->server);
	session->has_lost_route = result < 0;
	publish(session);
}

static int serve(struct session *session, uint64_t deadline_ns, struct xt_error *err)
{
	struct xt_wire_message message;
	int result = 0;

	while (!result)
		result = xt_break_conn_await(&session->conn, -1, deadline_ns, &message, err)
				 ?: on_message(session, &message, err);
	return result;
}

static int keep(struct session *session, struct xt_error *err)
{
	session->loop.tick_due_ns = xt_monotonic_ns() + RENEW_NS;
	session->loop.on_tick = renew_route;

	int result = serve(session, UINT64_MAX, err);
	session->loop.on_tick = NULL;
	if (result == -EINTR)
		return 0;
	xt_error_prefix(err, "breakpoint %s is gone: %s", session->label.text,
			session->conn.guest.name);
	return result;
}

/* If the agent does not answer now, it takes the traps out when it finds the channel closed. */
static void disarm(struct session *session)
{
	struct xt_error why;

	session->conn.is_ending = true;
	xt_channel_send_item(&session->conn.channel, XT_WIRE_BYE, NULL);

	int result = serve(session, xt_monotonic_ns() + session->conn.timeout_ns, &why);
	if (result != -EPIPE)
		xt_note(&session->conn.notes, "silent",
			"%s has not confirmed that the breakpoint is gone; it goes when the agent next runs",
			session->conn.guest.name);
	xt_log_log(session->log, XTL_NOTICE,
		   "breakpoint %s is deleted; hits of %s: %" PRIu64 " halted, %" PRIu64
		   " missed; hits of others: %" PRIu64 " passed%s%s",
		   session->label.text, session->options->user, session->halts, session->missed,
		   session->passed,
		   session->stalled_ns ? "; any other clients of the process were stalled for "
				       : "",
		   session->stalled_ns ? xt_format_duration(session->stalled_ns).text : "");
}

bool xt_break_keep(struct xt_break_options *options, struct xt_session_registry *registry,
		   struct xt_log *log)
{
	struct session session = {
		options,
		registry,
		log,
		.loop = { &session, .tick_ns = RENEW_NS },
		.ready_file = { options->ready_path },
		.conn = { xt_log_notes(log), options->wait_ns, &session.loop },
		.label = xt_session_label(options->name, getpid()),
	};
	struct xt_error err;

	bool was_stopped = begin(&session, &err) == 0 && keep(&session, &err) == 0;
	if (!was_stopped)
		xt_log_error(log, &err);

	bool is_unrouted = xt_lb_route_close(&options->route, &err) == 0;
	if (!is_unrouted)
		xt_log_error(log, &err);
	if (was_stopped)
		disarm(&session);
	free(options->route.backends);
	xt_break_conn_close(&session.conn);
	xt_ready_file_withdraw(&session.ready_file);
	xt_loop_close(&session.loop);
	return was_stopped && is_unrouted;
}

const struct xt_listed *xt_break_find(const struct xt_session_list *listing, const char *word,
				      struct xt_error *err)
{
	const struct xt_listed *found = word ? xt_session_list_find(listing, word, err) : NULL;
	size_t count = 0;

	for (size_t i = 0; !word && i < listing->count; i++) {
		if (xt_listed_is_breakpoint(&listing->sessions[i]) && !count++)
			found = &listing->sessions[i];
	}
	if (found && xt_listed_is_breakpoint(found) && count <= 1)
		return found;
	if (word)
		xt_error_set(
			err, "no-breakpoint",
			"no breakpoint has the name or id \"%.80s\"; `xentrail break --list` lists them",
			word);
	else
		xt_error_set(err, "no-breakpoint", "there are %zu breakpoints; %s", count,
			     count ? "give the id of one, which `xentrail break --list` shows"
				   : "set one with `xentrail break`");
	return NULL;
}
