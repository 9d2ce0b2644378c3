/* A run's life: calling, moving from stage to stage, and ending. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/session/agents/agent_conn_parts.h"
#include "formats/base/clock.h"
#include "formats/base/random.h"

#define MIN_RETRY_NS (2 * XT_NS_PER_MS)
#define MAX_RETRY_NS (250 * XT_NS_PER_MS)

enum {
	/* Then the other nodes get their turn. */
	TURN_MESSAGES = 256,
	TURN_BYTES = 2 * 1024 * 1024,
};

void xt_agent_conn_log(const struct xt_agent_conn *run, const char *format, ...)
{
	char text[512];
	va_list arguments;

	if (!run->plan->log->verbose)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	xt_log_log(run->plan->log, XTL_DETAIL, "%s: %s", run->facts.name, text);
}

void xt_agent_conn_enter(struct xt_agent_conn *run, enum xt_agent_conn_stage stage)
{
	bool awaits = stage != XT_STAGE_ARMED && stage != XT_STAGE_READY &&
		      stage != XT_STAGE_RUNNING && stage != XT_STAGE_OVER;

	run->stage = stage;
	run->deadline_ns = awaits ? xt_monotonic_ns() + run->plan->timeout_ns : UINT64_MAX;
}

void xt_agent_conn_close(struct xt_agent_conn *run)
{
	const struct xt_agent_conn_listener *listener = &run->plan->listener;

	if (run->stage == XT_STAGE_CALLING)
		xt_guests_withdraw_call(run->plan->guests, run->guest.domain, &run->token);
	xt_channel_close(&run->channel);
	xt_agent_conn_enter(run, XT_STAGE_OVER);
	run->marking = XT_CPUID_MARKS_IDLE;
	run->has_more = false;
	if (run->is_heard && listener->ended)
		listener->ended(listener->context, run);
	run->is_heard = false;
}

void xt_agent_conn_cut(struct xt_agent_conn *run, const char *ending, const struct xt_error *why)
{
	struct xt_node_dir_facts *facts = &run->facts;
	bool had_all = run->stage == XT_STAGE_LEAVING;
	bool is_resumed = run->stage <= XT_STAGE_GREETING || run->stage == XT_STAGE_RESUMING;
	struct xt_error err;

	if (run->stage == XT_STAGE_OVER)
		return;
	xt_agent_conn_end_snapshot(run, ending);
	xt_agent_conn_close(run);
	if (had_all)
		return;
	run->has_failed = true;
	run->error = *why;
	xt_error_prefix(&run->error, "%s", facts->name);
	if (!xt_agent_conn_has_started(run) || is_resumed)
		return;
	if (!*facts->ending || strcmp(ending, "misbehaved") == 0)
		snprintf(facts->ending, sizeof(facts->ending), "%s", ending);
	facts->ended_tsc = facts->ended_tsc ?: xt_read_tsc();
	if (run->node_dir.recording &&
	    xt_node_dir_commit(&run->node_dir, facts, &run->node_metadata, &err) &&
	    !run->is_homes_fault) {
		run->is_homes_fault = true;
		run->error = err;
	}
}

void xt_agent_conn_fail_at_home(struct xt_agent_conn *run, const struct xt_error *why)
{
	run->is_homes_fault = true;
	xt_agent_conn_cut(run, "disk-full", why);
}

static void name_run(struct xt_agent_conn *run)
{
	const struct xt_guest *guest = &run->guest;
	uint64_t number = 0;

	xt_draw_random(&number, sizeof(number));
	snprintf(run->facts.run, sizeof(run->facts.run), "%016" PRIx64, number);
	if (!*run->facts.name)
		snprintf(run->facts.name, sizeof(run->facts.name), "%s", guest->name);
	snprintf(run->facts.uuid, sizeof(run->facts.uuid), "%s", guest->uuid);
	run->facts.domain = guest->domain;
	run->facts.overwrites = run->plan->overwrites;
}

void xt_agent_conn_call(struct xt_agent_conn *run, const struct xt_guest *guest)
{
	uint32_t number = 0;
	struct xt_error err;

	run->guest = *guest;
	if (!xt_agent_conn_has_started(run))
		name_run(run);
	xt_draw_random(&number, sizeof(number));
	snprintf(run->token.text, sizeof(run->token.text), "%08x", number);
	run->has_failed = false;
	run->anchoring = (struct xt_anchoring){ 0 };
	run->marks_owed = 0;
	run->repeated_classes = 0;
	run->pulls_given_up = 0;
	run->pull_credit = 0;
	run->chatter = 0;
	run->called_ns = xt_monotonic_ns();
	run->retry_ns = run->called_ns + MIN_RETRY_NS;
	xt_agent_conn_enter(run, XT_STAGE_CALLING);
	if (xt_guests_call(run->plan->guests, guest->domain, &run->token, &err))
		xt_agent_conn_cut(run, "", &err);
}

static void try_to_connect(struct xt_agent_conn *run)
{
	uint64_t now_ns = xt_monotonic_ns();
	struct xt_kv hello = { 0 };
	struct xt_error err;

	if (now_ns < run->retry_ns)
		return;
	run->retry_ns = now_ns + xt_min(MIN_RETRY_NS + (now_ns - run->called_ns) / 4, MAX_RETRY_NS);

	int result = xt_guests_connect(run->plan->guests, run->guest.domain, &run->token,
				       &run->channel.transport, &err);
	if (result && result != -EAGAIN)
		xt_agent_conn_cut(run, "", &err);
	if (result)
		return;
	xt_guests_withdraw_call(run->plan->guests, run->guest.domain, &run->token);
	xt_kv_add_text(&hello, "run", run->facts.run);
	xt_channel_send_item(&run->channel, XT_WIRE_HELLO, &hello);
	xt_agent_conn_enter(run, XT_STAGE_GREETING);
}

static void lose_channel(struct xt_agent_conn *run)
{
	bool is_alive = xt_guests_is_alive(run->plan->guests, run->guest.domain);
	struct xt_error err;

	if (is_alive)
		xt_error_set(&err, "agent-died", "its agent has ended or died");
	else
		xt_error_set(&err, "destroyed", "the guest has shut down or been destroyed");
	xt_agent_conn_cut(run, err.tag, &err);
}

static void take_messages(struct xt_agent_conn *run, struct xt_ratelimit_charge *turn)
{
	run->has_more = false;
	for (; xt_channel_is_open(&run->channel); turn->messages++) {
		uint64_t bytes_before = run->channel.received_bytes;
		struct xt_wire_message message;
		struct xt_error err;

		run->has_more = turn->messages == TURN_MESSAGES || turn->bytes >= TURN_BYTES;
		int result =
			run->has_more ? -EAGAIN : xt_channel_receive(&run->channel, &message, &err);
		turn->bytes += run->channel.received_bytes - bytes_before;
		if (result == -EAGAIN)
			return;
		result = result ?: xt_agent_conn_on(run, &message, &err);
		if (result == -EPIPE)
			lose_channel(run);
		else if (result == -ENOMEM)
			xt_agent_conn_fail_at_home(run, &err);
		else if (result)
			xt_agent_conn_cut(run, "misbehaved", &err);
	}
}

static void receive(struct xt_agent_conn *run)
{
	struct xt_ratelimit_charge turn = {
		.was_woken = run->was_woken,
		.is_pull = run->stage == XT_STAGE_PULLING || run->snapshot.recording,
	};

	run->was_woken = false;
	take_messages(run, &turn);
	xt_ratelimit_charge(&run->ratelimit, &turn, xt_monotonic_ns());
}

void xt_agent_conn_wake(struct xt_agent_conn *run)
{
	xt_channel_wake(&run->channel);
	run->was_woken = true;
}

static void ask_for_limit(struct xt_agent_conn *run)
{
	struct xt_kv item = { 0 };

	xt_kv_add_number(&item, "max_bytes", run->facts.max_bytes);
	xt_kv_add_number(&item, "overwrites", run->facts.overwrites);
	xt_kv_add_number(&item, "keep_ns", xt_min(run->plan->keep_ns, INT64_MAX));
	xt_channel_send_item(&run->channel, XT_WIRE_LIMIT, &item);
	xt_agent_conn_enter(run, XT_STAGE_AGREEING);
}

static void become_ready(struct xt_agent_conn *run)
{
	const struct xt_agent_conn_listener *listener = &run->plan->listener;

	xt_agent_conn_enter(run, XT_STAGE_READY);
	run->is_heard = true;
	if (listener->ready)
		listener->ready(listener->context, run);
}

static void start(struct xt_agent_conn *run)
{
	struct xt_error err;

	run->facts.started_tsc = xt_read_tsc();
	xt_agent_conn_enter(run, XT_STAGE_STARTING);
	if (xt_node_dir_create(&run->node_dir, run->plan->recording, &run->facts,
			       &run->node_metadata, &err)) {
		xt_agent_conn_fail_at_home(run, &err);
		return;
	}
	if (run->plan->follows)
		xt_channel_send_item(&run->channel, XT_WIRE_FOLLOW, NULL);
	xt_channel_send_item(&run->channel, XT_WIRE_START, NULL);
}

static void roll_back(struct xt_agent_conn *run)
{
	if (run->stage < XT_STAGE_ARMING) {
		xt_agent_conn_close(run);
		return;
	}
	run->marking = XT_CPUID_MARKS_IDLE;
	xt_agent_conn_log(run, "rolling back");
	xt_channel_send_item(&run->channel, XT_WIRE_BYE, NULL);
	xt_agent_conn_enter(run, XT_STAGE_LEAVING);
}

static void pursue_goal(struct xt_agent_conn *run)
{
	if (run->stage == XT_STAGE_ARMED && (run->has_failed || run->goal == XT_GOAL_OVER))
		roll_back(run);
	if (run->stage == XT_STAGE_ARMED && run->goal != XT_GOAL_ARMED)
		ask_for_limit(run);
	if (run->stage == XT_STAGE_ALIGNING && !xt_agent_conn_is_anchoring(run))
		become_ready(run);
	if (run->stage == XT_STAGE_REALIGNING && !xt_agent_conn_is_anchoring(run))
		xt_agent_conn_begin_pull(run);
	if (run->goal == XT_GOAL_RUNNING && run->stage == XT_STAGE_READY)
		start(run);
	if (run->goal != XT_GOAL_OVER)
		return;
	/* BYE's answer would be taken for a probe's. */
	if (!xt_agent_conn_has_started(run) && run->stage <= XT_STAGE_READY &&
	    run->stage != XT_STAGE_ARMING)
		roll_back(run);
	if (run->stage == XT_STAGE_RUNNING && !run->snapshot.recording) {
		xt_channel_send_item(&run->channel, XT_WIRE_STOP, NULL);
		xt_agent_conn_enter(run, XT_STAGE_STOPPING);
		xt_agent_conn_begin_ending(run);
	}
}

static void lose_timeout(struct xt_agent_conn *run)
{
	struct xt_label waited = xt_format_duration(run->plan->timeout_ns);
	struct xt_error err;

	if (run->stage == XT_STAGE_RUNNING) {
		xt_note(&run->plan->notes, "silent",
			"%s does not answer, so the snapshot lacks some or all of its events",
			run->facts.name);
		xt_agent_conn_end_snapshot(run, "silent");
		return;
	}
	if (run->stage == XT_STAGE_LEAVING)
		xt_note(&run->plan->notes, "probes-remain",
			"%s has not confirmed in %s that its probes are gone; its agent goes on removing them",
			run->facts.name, waited.text);
	if (run->stage == XT_STAGE_PULLING && run->node_dir.bytes > run->bytes_before_pull)
		xt_error_set(
			&err, "silent",
			"its agent sends too slowly, or has stopped; see whether the guest is paused, or raise --node-timeout from %s",
			waited.text);
	else
		xt_error_set(
			&err, "silent",
			"its agent has not answered for %s; see whether the guest is paused, or raise --node-timeout",
			waited.text);
	xt_agent_conn_cut(run, "silent", &err);
}

uint64_t xt_agent_conn_step(struct xt_agent_conn *run)
{
	if (run->stage == XT_STAGE_CALLING)
		try_to_connect(run);
	receive(run);
	if (xt_monotonic_ns() >= run->deadline_ns)
		lose_timeout(run);
	if (run->stage != XT_STAGE_OVER)
		pursue_goal(run);
	if (!xt_channel_is_open(&run->channel))
		return run->stage == XT_STAGE_CALLING ? run->retry_ns : UINT64_MAX;

	/* The clock goes last, so that nothing comes between a PING's time and its leaving. */
	uint64_t due_ns = xt_agent_conn_step_storing(run);
	if (xt_channel_is_open(&run->channel))
		due_ns = xt_min(due_ns, xt_agent_conn_step_clock(run));
	if (xt_channel_is_open(&run->channel) && xt_channel_flush(&run->channel)) {
		/* What the peer sent before it went is still there. */
		receive(run);
		if (!run->has_more && xt_channel_is_open(&run->channel))
			lose_channel(run);
	}
	return run->has_more ? 0 : xt_min(due_ns, run->deadline_ns);
}

void xt_agent_conn_release(struct xt_agent_conn *run)
{
	if (run->stage != XT_STAGE_OVER && run->called_ns)
		xt_agent_conn_close(run);
	xt_tail_cache_release(&run->tail_cache);
	xt_node_dir_release(&run->snapshot);
	xt_node_dir_release(&run->node_dir);
	xt_node_metadata_release(&run->node_metadata);
}
