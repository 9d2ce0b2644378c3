/* A breakpoint's life at home: setting it, routing its user, saying what it does, and ending. */
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "dom0/cli/breakpoints.h"
#include "dom0/cli/table.h"
#include "dom0/home/breakpoints/line.h"
#include "dom0/home/process.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/random.h"
#include "formats/wire/halt.h"

#define RENEW_NS (2 * XT_NS_PER_S)

enum {
	/* A debugger's `continue` can bring halts faster than anyone reads. */
	LINES_AT_FIRST = 100,
	LINES_PER_SECOND = 2,
};

struct keeper {
	struct xt_break_options *options;
	struct xt_console *console;
	struct xt_log log;
	struct xt_line line;
	struct xt_ledger *ledger;
	int signals;
	int ready_file;
	char key[XT_BREAK_KEY_DIGITS + 1];
	char label[XT_SESSION_NAME_MAX + 1];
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
	uint64_t lines_said;
};

static void publish(const struct keeper *keeper, enum xt_session_state state)
{
	const struct xt_break_options *options = keeper->options;
	struct xt_item details = { 0 };

	xt_item_add_text(&details, "break_key", keeper->key);
	xt_item_add_number(&details, "break_domain", keeper->line.guest.domain);
	xt_item_add_text(&details, "break_node", keeper->line.guest.name);
	xt_item_add_text(&details, "break_process", options->process);
	xt_item_add_text(&details, "break_at", options->place);
	xt_item_add_text(&details, "break_where", keeper->where);
	xt_item_add_text(&details, "break_user", options->user);
	xt_item_add_text(&details, "break_by", options->by);
	if (options->detour.is_claimed && !keeper->has_lost_route)
		xt_item_add_text(&details, "break_server", options->detour.server);
	xt_item_add_number(&details, "break_timeout_ns", keeper->timeout_ns);
	xt_item_add_number(&details, "break_halts", keeper->halts);
	xt_item_add_number(&details, "break_passed", keeper->passed);
	xt_item_add_number(&details, "break_missed", keeper->missed);
	if (keeper->halted_tid) {
		xt_item_add_number(&details, "break_halted_pid", keeper->halted_pid);
		xt_item_add_number(&details, "break_halted_tid", keeper->halted_tid);
	}
	xt_ledger_set_details(keeper->ledger, &details);
	xt_ledger_update(keeper->ledger, state, NULL);
	xt_item_release(&details);
}

static int enter_ledger(struct keeper *keeper, struct xt_error *err)
{
	const struct xt_break_options *options = keeper->options;
	struct xt_buffer probe = { 0 };

	xt_buffer_printf(&probe, "break at %s for %s", options->place, options->user);

	const struct xt_session_facts facts = {
		.name = options->name,
		.nodes = &options->node,
		.node_count = 1,
		.probes = (const char *[]){ xt_buffer_borrow_text(&probe) },
		.probe_count = 1,
	};
	int result = xt_ledger_enter(XT_LEDGER_FOLDER, &facts, &keeper->ledger, err);
	xt_buffer_release(&probe);
	keeper->console->copy = xt_ledger_say;
	keeper->console->copy_context = keeper->ledger;
	if (options->name)
		snprintf(keeper->label, sizeof(keeper->label), "%s", options->name);
	else
		snprintf(keeper->label, sizeof(keeper->label), "%d", getpid());
	return result;
}

/* Whoever takes the detour away may be in another folder. */
static int claim_detour(struct keeper *keeper, struct xt_error *err)
{
	struct xt_detour *detour = &keeper->options->detour;
	const char **balancer = detour->hook ? &detour->hook : &detour->haproxy;
	bool is_path =
		*balancer && (strchr(*balancer, '/') || (!detour->hook && !strchr(*balancer, ':')));

	if (is_path && realpath(*balancer, keeper->balancer))
		*balancer = keeper->balancer;
	return *balancer ? xt_detour_claim(detour, err) : 0;
}

static int ask_for_breakpoint(struct keeper *keeper, struct xt_wire_message *answer,
			      struct xt_error *err)
{
	const struct xt_break_options *options = keeper->options;
	struct xt_item request = { 0 };
	uint64_t key = 0;

	xt_draw_random(&key, sizeof(key));
	snprintf(keeper->key, sizeof(keeper->key), "%016" PRIx64, key);
	xt_item_add_text(&request, "key", keeper->key);
	xt_item_add_number(&request, "id", getpid());
	xt_item_add_text(&request, "user", options->user);
	xt_item_add_text(&request, "process", options->process);
	xt_item_add_text(&request, "place", options->place);
	xt_item_add_text(&request, "by", options->by);
	xt_item_add_text(&request, "is", options->value);
	xt_item_add_number(&request, "timeout_ns", options->timeout_ns);
	xt_item_add_number(&request, "may_stall_others", options->may_stall_others);
	if (xt_line_ask(&keeper->line, XT_WIRE_BREAK, &request, answer, err))
		return -EIO;
	return answer->type == XT_WIRE_SET ? 0 : xt_line_refuse_message(answer, err);
}

static int arm(struct keeper *keeper, struct xt_error *err)
{
	const struct xt_break_options *options = keeper->options;
	struct xt_wire_message set;

	if (xt_line_call(&keeper->line, err) || ask_for_breakpoint(keeper, &set, err)) {
		xt_error_prefix(err, "%s", keeper->line.guest.name);
		return -EIO;
	}
	snprintf(keeper->where, sizeof(keeper->where), "%s",
		 xt_item_borrow_text(&set.item, "where") ?: "");
	keeper->timeout_ns = xt_wire_number(&set.item, "timeout_ns");

	uint64_t processes = xt_wire_number(&set.item, "processes");
	xt_log_say(
		&keeper->log, XTL_NOTICE,
		"breakpoint %s, for %s: %s, in %" PRIu64 " %s of %s with %" PRIu64
		" threads; a halt lasts %s%s",
		keeper->label, options->user, keeper->where, processes,
		processes == 1 ? "process" : "processes", keeper->line.guest.name,
		xt_wire_number(&set.item, "threads"), xt_format_duration(keeper->timeout_ns).text,
		keeper->timeout_ns < options->timeout_ns ? ", the most that the guest allows" : "");
	if (!options->may_stall_others && !xt_wire_number(&set.item, "guards_others"))
		xt_note(&keeper->line.notes, "agent-too-old",
			"the agent of %s is too old to tell whether a halt stalls other clients; install this release's there",
			keeper->line.guest.name);
	return 0;
}

static int drain(struct keeper *keeper, struct xt_error *err)
{
	const struct xt_detour *detour = &keeper->options->detour;
	int result = xt_detour_drain(detour, err);

	if (result < 0)
		return result;
	if (result && !keeper->is_only_server)
		xt_note(&keeper->line.notes, "not-drained",
			"a backend has no server up but %s, so its users go there and stall at each halt",
			detour->server);
	keeper->is_only_server = result;
	return 0;
}

static int route(struct keeper *keeper, struct xt_error *err)
{
	const struct xt_break_options *options = keeper->options;

	if (xt_detour_open(&options->detour, err))
		return -EIO;
	if (options->detour.is_claimed)
		xt_log_say(&keeper->log, XTL_NOTICE, "the requests of %s go to %s", options->user,
			   options->detour.server);
	if (options->detour.is_claimed && options->detour.drains && !keeper->is_only_server)
		xt_log_say(&keeper->log, XTL_NOTICE, "the other users are drained from %s",
			   options->detour.server);
	if (!options->detour.is_claimed && !options->is_unrouted)
		xt_note(&keeper->line.notes, "not-routed",
			"the requests of %s are not routed, and halt only if they reach %s; give --haproxy, --route-hook or --no-route",
			options->user, keeper->line.guest.name);
	return 0;
}

static int begin(struct keeper *keeper, struct xt_error *err)
{
	const struct xt_break_options *options = keeper->options;

	if (enter_ledger(keeper, err) || claim_detour(keeper, err))
		return -EIO;
	keeper->signals = xt_take_signals(SIGUSR1, err);
	keeper->line.cancel_fd = keeper->signals;
	if (keeper->signals < 0 || xt_line_find(&keeper->line, &keeper->log, options->node, err) ||
	    drain(keeper, err) || arm(keeper, err) || route(keeper, err))
		return -EIO;
	publish(keeper, XT_SESSION_RECORDING);
	if (xt_ready_file_write(options->ready_path, &keeper->ready_file, err))
		return -EIO;
	xt_ready_file_confirm(keeper->ready_file);
	xt_print_line("%s", keeper->label);
	fflush(stdout);
	return 0;
}

static bool may_say(struct keeper *keeper)
{
	uint64_t seconds = (xt_monotonic_ns() - keeper->line.opened_ns) / XT_NS_PER_S;
	bool has_room = keeper->lines_said < LINES_AT_FIRST + LINES_PER_SECOND * seconds;

	keeper->lines_said += has_room;
	return has_room;
}

static void hear_halted(struct keeper *keeper, const struct xt_item *item)
{
	bool is_hit = !xt_wire_number(item, "is_debuggers");

	keeper->halts += is_hit;
	keeper->halted_pid = xt_wire_number(item, "pid");
	keeper->halted_tid = xt_wire_number(item, "tid");
	publish(keeper, XT_SESSION_RECORDING);
	if (is_hit && may_say(keeper))
		xt_log_say(&keeper->log, XTL_NOTICE,
			   "thread %" PRIu64 " of process %" PRIu64
			   " has halted for %s: gdb -ex 'target remote | xentrail attach %s'",
			   keeper->halted_tid, keeper->halted_pid, keeper->options->user,
			   keeper->label);
}

static void hear_released(struct keeper *keeper, const struct xt_item *item)
{
	uint64_t tid = xt_wire_number(item, "tid");
	bool has_timed_out = xt_wire_number(item, "timed_out");

	keeper->stalled_ns += xt_wire_number(item, "stalled_ns");
	if (tid == keeper->halted_tid)
		keeper->halted_tid = 0;
	publish(keeper, XT_SESSION_RECORDING);
	if ((xt_wire_number(item, "is_debuggers") && !has_timed_out) || !may_say(keeper))
		return;
	if (has_timed_out)
		xt_note(&keeper->line.notes, "break-timed-out",
			"thread %" PRIu64 " has gone on, after its time-out of %s", tid,
			xt_format_duration(keeper->timeout_ns).text);
	else
		xt_log_say(&keeper->log, XTL_NOTICE, "thread %" PRIu64 " has gone on", tid);
}

static int hear(struct keeper *keeper, const struct xt_wire_message *message, struct xt_error *err)
{
	if (message->type == XT_WIRE_HALTED) {
		hear_halted(keeper, &message->item);
	} else if (message->type == XT_WIRE_RELEASED) {
		hear_released(keeper, &message->item);
	} else if (message->type == XT_WIRE_TALLY) {
		keeper->passed = xt_wire_number(&message->item, "passed");
		keeper->missed = xt_wire_number(&message->item, "missed");
		publish(keeper, XT_SESSION_RECORDING);
	} else {
		return xt_line_refuse_message(message, err);
	}
	return xt_line_charge(&keeper->line, err);
}

static void renew_route(struct keeper *keeper)
{
	const struct xt_detour *detour = &keeper->options->detour;
	struct xt_error problem;
	int result = xt_detour_renew(detour, &problem);

	if (result >= 0 && !detour->hook)
		result = drain(keeper, &problem) ?: result;
	if (result < 0 && !keeper->has_lost_route)
		xt_note(&keeper->line.notes, problem.tag, "the route may be gone: %.900s",
			problem.text);
	if (result > 0)
		xt_note(&keeper->line.notes, "route-renewed",
			"HAProxy had forgotten the route, as after a reload; the requests of %s go to %s again",
			detour->user, detour->server);
	keeper->has_lost_route = result < 0;
	publish(keeper, XT_SESSION_RECORDING);
}

static bool is_told_to_end(const struct keeper *keeper)
{
	struct signalfd_siginfo signal;

	return read(keeper->signals, &signal, sizeof(signal)) == sizeof(signal) &&
	       signal.ssi_signo != SIGUSR1;
}

static int keep(struct keeper *keeper, struct xt_error *err)
{
	uint64_t renew_due_ns = xt_monotonic_ns() + RENEW_NS;
	int result = 0;

	while (!result && !is_told_to_end(keeper)) {
		struct xt_wire_message message;

		result = xt_line_await(&keeper->line, keeper->signals, renew_due_ns, &message, err)
				 ?: hear(keeper, &message, err);
		if (result == -EINTR || result == -ETIME)
			result = 0;
		if (xt_monotonic_ns() >= renew_due_ns) {
			renew_route(keeper);
			renew_due_ns = xt_monotonic_ns() + RENEW_NS;
		}
	}
	if (result)
		xt_error_prefix(err, "breakpoint %s is gone: %s", keeper->label,
				keeper->line.guest.name);
	return result;
}

/* If the agent does not answer now, it takes the traps out when it finds the channel closed. */
static void disarm(struct keeper *keeper)
{
	uint64_t deadline_ns = xt_monotonic_ns() + keeper->line.patience_ns;
	struct xt_wire_message message;
	struct xt_error why;
	int result;

	xt_channel_send_item(&keeper->line.channel, XT_WIRE_BYE, NULL);
	do
		result = xt_line_await(&keeper->line, keeper->signals, deadline_ns, &message, &why)
				 ?: hear(keeper, &message, &why);
	while (!result);
	if (result != -EPIPE)
		xt_note(&keeper->line.notes, "silent",
			"%s has not confirmed that the breakpoint is gone; it goes when the agent next runs",
			keeper->line.guest.name);
	xt_log_say(&keeper->log, XTL_NOTICE,
		   "breakpoint %s is deleted; hits of %s: %" PRIu64 " halted, %" PRIu64
		   " missed; hits of others: %" PRIu64 " passed%s%s",
		   keeper->label, keeper->options->user, keeper->halts, keeper->missed,
		   keeper->passed,
		   keeper->stalled_ns ? "; any other clients of the process were stalled for " : "",
		   keeper->stalled_ns ? xt_format_duration(keeper->stalled_ns).text : "");
}

int xt_break_keep(struct xt_break_options *options, struct xt_console *console)
{
	struct keeper keeper = {
		options,
		console,
		.line = { xt_console_notes(console), options->patience_ns },
		.signals = -1,
		.ready_file = -1,
	};
	struct xt_error err;

	xt_log_init(&keeper.log, false, xt_console_say, console);

	bool is_told = begin(&keeper, &err) == 0 && keep(&keeper, &err) == 0;
	int status = is_told ? XT_EXIT_DONE : xt_console_fail(console, &err);
	if (xt_detour_close(&options->detour, &err))
		status = xt_console_fail(console, &err);
	if (is_told)
		disarm(&keeper);
	free(options->detour.backends);
	xt_line_close(&keeper.line);
	xt_ready_file_withdraw(options->ready_path, &keeper.ready_file);
	xt_close(&keeper.signals);
	console->copy = NULL;
	xt_ledger_leave(keeper.ledger, status);
	return status;
}
