#include "dom0/session/agents/agent_protocol.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "dom0/session/agents/agent_clock.h"
#include "dom0/session/agents/agent_pull.h"
#include "formats/base/clock.h"
#include "formats/base/random.h"

#define MIN_RETRY_NS (2 * XT_NS_PER_MS)
#define MAX_RETRY_NS (250 * XT_NS_PER_MS)

enum {
	/* Then the other nodes get their turn. */
	TURN_MESSAGES = 256,
	TURN_BYTES = 2 * 1024 * 1024,
	MIN_KHZ = 1000,
	MAX_KHZ = 100 * 1000 * 1000,
	MAX_NAMES = 1000 * 1000,
	NOTES_SHOWN = 8,
	/* Ten times what an agent that follows sends. */
	CHATTER_PER_SECOND = 100,
	CHATTER_AT_FIRST = 1000,
};

static void ask(struct xt_agent_conn *run, enum xt_wire_type type, const char *key,
		const char *text)
{
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, key, text);
	xt_channel_send_item(&run->channel, type, &item);
}

/* One at a time, so that a refusal stops the rest. */
static void ask_for_next_probe(struct xt_agent_conn *run)
{
	if (run->goal == XT_GOAL_OVER || run->has_failed ||
	    run->probes_answered == run->probe_count) {
		xt_agent_conn_enter(run, XT_STAGE_ARMED);
		return;
	}
	ask(run, XT_WIRE_PROBE, "probe", run->probes[run->probes_answered]);
	xt_agent_conn_enter(run, XT_STAGE_ARMING);
}

static int learn_of_node(struct xt_agent_conn *run, const struct xt_kv *item, struct xt_error *err)
{
	const struct xt_home *home = xt_guests_borrow_home(run->plan->guests);
	struct xt_node_dir_facts *facts = &run->facts;
	uint64_t khz = xt_kv_number(item, "clock_khz");
	bool is_tsc = xt_kv_number(item, "is_tsc");

	if (khz < MIN_KHZ || khz > MAX_KHZ)
		return XT_MISBEHAVED(err, "its clock has no plausible rate");
	facts->clock_khz = khz;
	facts->vcpus = xt_min(xt_kv_number(item, "cpus"), XT_MAX_VCPUS);
	snprintf(facts->kernel, sizeof(facts->kernel), "%s",
		 xt_kv_borrow_text(item, "kernel") ?: "");
	snprintf(facts->agent, sizeof(facts->agent), "%s",
		 xt_kv_borrow_text(item, "version") ?: "");
	run->anchoring.may_share_counter =
		is_tsc && !run->guest.is_hvm && !xt_kv_number(item, "is_emulated");
	run->marks_due_ns = is_tsc && run->guest.is_hvm && !home->domain ? 0 : UINT64_MAX;
	return 0;
}

static int on_welcome(struct xt_agent_conn *run, const struct xt_kv *item, struct xt_error *err)
{
	if (xt_agent_conn_has_started(run)) {
		/* Only an answer proves it: xenstore may describe an agent that was killed. */
		if (run->node)
			xt_note(&run->plan->notes, "node-back",
				"%s has an agent again, in domain %u", run->facts.name,
				run->guest.domain);
		xt_channel_send_item(&run->channel, XT_WIRE_RESUME, NULL);
		xt_agent_conn_enter(run, XT_STAGE_RESUMING);
		run->deadline_ns += run->channel.transport.max_stop_ns;
		xt_agent_pull_begin_ending(run);
	} else if (run->pattern) {
		ask(run, XT_WIRE_LIST, "pattern", run->pattern);
		xt_agent_conn_enter(run, XT_STAGE_LISTING);
	} else if (learn_of_node(run, item, err)) {
		return -EBADMSG;
	} else {
		ask_for_next_probe(run);
	}
	return 0;
}

static int on_name(struct xt_agent_conn *run, const struct xt_kv *item, struct xt_error *err)
{
	const struct xt_agent_conn_listener *listener = &run->plan->listener;

	if (++run->name_count > MAX_NAMES)
		return XT_MISBEHAVED(err, "it lists more than %d probes", MAX_NAMES);
	listener->named(xt_kv_borrow_text(item, "probe") ?: "",
			xt_kv_borrow_text(item, "fields") ?: "");
	return 0;
}

static int on_class(struct xt_agent_conn *run, const struct xt_kv *item, struct xt_error *err)
{
	uint64_t id = xt_kv_number(item, "id");

	/* A run that is resumed tells them all again. */
	if (run->stage == XT_STAGE_RESUMING && id == run->repeated_classes &&
	    id < run->node_metadata.class_count) {
		run->repeated_classes++;
		return 0;
	}
	if (id != run->node_metadata.class_count)
		return XT_MISBEHAVED(err, "it numbers its events out of order");
	return xt_node_metadata_add_class(&run->node_metadata, xt_kv_borrow_text(item, "name"),
					  xt_kv_borrow_text(item, "fields"), err);
}

/* A program that starts in mid-run brings its own. */
static bool may_have_classes(const struct xt_agent_conn *run)
{
	return run->stage == XT_STAGE_ARMING ||
	       (run->stage >= XT_STAGE_STARTING && run->stage <= XT_STAGE_RESUMING);
}

static void on_verdict_on_probe(struct xt_agent_conn *run, const struct xt_wire_message *message)
{
	assert(run->probes_answered < run->probe_count);

	const char *probe = run->probes[run->probes_answered++];
	struct xt_error refusal;

	if (message->type == XT_WIRE_DONE) {
		run->probes_armed++;
		xt_agent_conn_log(run, "armed %s", probe);
		ask_for_next_probe(run);
		return;
	}
	xt_wire_read_error(&message->item, &refusal);
	xt_error_prefix(&refusal, "%s: %.200s", run->facts.name, probe);
	if (run->plan->is_best_effort) {
		xt_note(&run->plan->notes, refusal.tag, "%s; going on without it", refusal.text);
		xt_recording_writer_leave_out(run->plan->recording, run->facts.name, &refusal);
	} else {
		run->has_failed = true;
		run->error = refusal;
	}
	ask_for_next_probe(run);
}

static int on_agreement(struct xt_agent_conn *run, const struct xt_kv *item, struct xt_error *err)
{
	uint64_t asked = run->facts.max_bytes;
	uint64_t agreed = xt_kv_number(item, "max_bytes");

	if (!agreed || agreed > asked)
		return XT_MISBEHAVED(err, "it agreed to a limit that was not on offer");
	run->facts.max_bytes = agreed;
	xt_agent_conn_log(run, "asked for %s, and agreed on %s; there it %s",
			  xt_format_size(asked).text, xt_format_size(agreed).text,
			  run->facts.overwrites ? "overwrites" : "stops");
	xt_agent_conn_enter(run, XT_STAGE_ALIGNING);
	xt_agent_clock_begin_anchor(run, true);
	return 0;
}

static void on_started(struct xt_agent_conn *run)
{
	xt_agent_conn_log(run, "has started, and saves its data locally");
	xt_agent_conn_enter(run, XT_STAGE_RUNNING);
}

static void on_stopped(struct xt_agent_conn *run)
{
	snprintf(run->facts.ending, sizeof(run->facts.ending), "stopped");
	run->facts.ended_tsc = xt_host_clock_read(&run->plan->clock);
	xt_agent_conn_log(run, "has stopped, and is removing its probes");
	xt_agent_conn_enter(run, XT_STAGE_REALIGNING);
	xt_agent_clock_begin_anchor(run, true);
}

/* The guest may have rebooted since, so only the run's own anchors can place its end. */
static void on_resumed(struct xt_agent_conn *run, const struct xt_kv *item)
{
	struct xt_node_dir_facts *facts = &run->facts;
	bool was_cut = xt_kv_number(item, "was_cut");
	struct xt_anchor anchor;
	uint64_t time = 0;

	if (xt_wire_get_time(item, "time", &time) &&
	    xt_node_dir_read_anchor(&run->node_dir, &anchor)) {
		uint64_t tsc = xt_anchor_extend(&anchor, time, facts->clock_khz,
						run->plan->recording->cpu_khz);

		facts->ended_tsc = xt_max(xt_max(facts->ended_tsc, anchor.host_tsc),
					  xt_min(tsc, xt_host_clock_read(&run->plan->clock)));
	}
	facts->ended_tsc = xt_max(facts->ended_tsc, facts->started_tsc);
	/* One that stopped, and then forgot that it had, has lost its last writes in a crash. */
	if (!*facts->ending || (was_cut && strcmp(facts->ending, "stopped") == 0))
		snprintf(facts->ending, sizeof(facts->ending), "%s",
			 was_cut ? "agent-died" : "home-died");
	else if (!was_cut && strcmp(facts->ending, "silent") == 0)
		snprintf(facts->ending, sizeof(facts->ending), "stopped");
	xt_agent_pull_begin(run);
}

static int on_chatter(struct xt_agent_conn *run, const struct xt_wire_message *message,
		      struct xt_error *err)
{
	const struct xt_agent_conn_listener *listener = &run->plan->listener;
	uint64_t seconds = (xt_monotonic_ns() - run->called_ns) / XT_NS_PER_S;
	struct xt_error note;
	uint64_t time = 0;

	if (++run->chatter > CHATTER_AT_FIRST + CHATTER_PER_SECOND * seconds)
		return XT_FAIL(err, EBADMSG, "flood", "it floods home with messages");
	if (message->type == XT_WIRE_PROMISE) {
		if (run->is_announced && listener->watermark &&
		    xt_wire_get_time(&message->item, "time", &time))
			listener->watermark(listener->context, run, time);
	} else if (run->notes_shown < NOTES_SHOWN) {
		xt_wire_read_error(&message->item, &note);
		xt_note(&run->plan->notes, note.tag, "%s says: %s%s", run->facts.name, note.text,
			++run->notes_shown == NOTES_SHOWN ? "; its later notes are not shown" : "");
	}
	return 0;
}

static void on_failure(struct xt_agent_conn *run, const struct xt_kv *item)
{
	struct xt_error failure;

	xt_wire_read_error(item, &failure);
	xt_agent_conn_cut(run, "agent-died", &failure);
}

#define IN(stage, type) ((stage)*XT_WIRE_TYPES + (type))

static int on_answer(struct xt_agent_conn *run, const struct xt_wire_message *message,
		     struct xt_error *err)
{
	const struct xt_kv *item = &message->item;

	if (message->type == XT_WIRE_CLASS && may_have_classes(run))
		return on_class(run, item, err);
	switch (IN(run->stage, message->type)) {
	case IN(XT_STAGE_GREETING, XT_WIRE_WELCOME):
		return on_welcome(run, item, err);
	case IN(XT_STAGE_LISTING, XT_WIRE_NAME):
		return on_name(run, item, err);
	case IN(XT_STAGE_AGREEING, XT_WIRE_AGREED):
		return on_agreement(run, item, err);
	case IN(XT_STAGE_ARMING, XT_WIRE_DONE):
	case IN(XT_STAGE_ARMING, XT_WIRE_REFUSED):
		on_verdict_on_probe(run, message);
		return 0;
	case IN(XT_STAGE_STARTING, XT_WIRE_STARTED):
		on_started(run);
		return 0;
	case IN(XT_STAGE_STOPPING, XT_WIRE_STOPPED):
		on_stopped(run);
		return 0;
	case IN(XT_STAGE_RESUMING, XT_WIRE_STOPPED):
		on_resumed(run, item);
		return 0;
	case IN(XT_STAGE_LEAVING, XT_WIRE_AGREED):
		/* A roll-back does not wait for the limit. */
		return 0;
	case IN(XT_STAGE_LISTING, XT_WIRE_REFUSED):
	case IN(XT_STAGE_AGREEING, XT_WIRE_REFUSED):
	case IN(XT_STAGE_STARTING, XT_WIRE_REFUSED):
	case IN(XT_STAGE_RESUMING, XT_WIRE_REFUSED):
		on_failure(run, item);
		return 0;
	case IN(XT_STAGE_LISTING, XT_WIRE_DONE):
	case IN(XT_STAGE_LEAVING, XT_WIRE_DONE):
		xt_agent_conn_close(run);
		return 0;
	default:
		return XT_MISBEHAVED(err, "it sent a message of type %u out of turn",
				     message->type);
	}
}

static int on_message(struct xt_agent_conn *run, const struct xt_wire_message *message,
		      struct xt_error *err)
{
	switch (message->type) {
	case XT_WIRE_FAILED:
		on_failure(run, &message->item);
		return 0;
	case XT_WIRE_NOTE:
	case XT_WIRE_PROMISE:
		return on_chatter(run, message, err);
	case XT_WIRE_PONG:
		return xt_agent_clock_on_pong(run, &message->item, err);
	case XT_WIRE_MARKED:
		return xt_agent_clock_on_marks(run, &message->item, err);
	case XT_WIRE_PACKET:
	case XT_WIRE_FRESH:
	case XT_WIRE_NEWEST:
		return xt_agent_pull_on_packet(run, message, err);
	case XT_WIRE_PULLED:
		return xt_agent_pull_on_pulled(run, &message->item, err);
	default:
		return on_answer(run, message, err);
	}
}

static void name_run(struct xt_agent_conn *run)
{
	const struct xt_guest *guest = &run->guest;

	snprintf(run->facts.run, sizeof(run->facts.run), "%016" PRIx64, xt_random_word());
	if (!*run->facts.name)
		snprintf(run->facts.name, sizeof(run->facts.name), "%s", guest->name);
	snprintf(run->facts.uuid, sizeof(run->facts.uuid), "%s", guest->uuid);
	run->facts.domain = guest->domain;
	run->facts.overwrites = run->plan->overwrites;
}

void xt_agent_protocol_call(struct xt_agent_conn *run, const struct xt_guest *guest)
{
	struct xt_error err;

	run->guest = *guest;
	if (!xt_agent_conn_has_started(run))
		name_run(run);
	snprintf(run->token.text, sizeof(run->token.text), "%08x", (uint32_t)xt_random_word());
	run->due_ns = 0;
	run->is_settled = false;
	run->has_failed = false;
	run->anchoring = (struct xt_anchoring){ 0 };
	run->marks_owed = 0;
	run->repeated_classes = 0;
	run->pulls_given_up = 0;
	run->pull_credit = 0;
	run->chatter = 0;
	run->was_stopped = false;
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
	struct xt_error err;

	xt_guests_explain_loss(run->plan->guests, run->guest.domain, &err);
	if (run->was_stopped && strcmp(err.tag, "agent-died") == 0)
		xt_error_set(&err, "home-died",
			     "this command was stopped for over %s, so its agent has ended the run",
			     xt_format_duration(run->channel.transport.max_stop_ns).text);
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
		result = result ?: on_message(run, &message, &err);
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

void xt_agent_protocol_wake(struct xt_agent_conn *run)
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
	run->is_announced = true;
	if (listener->ready)
		listener->ready(listener->context, run);
}

static void ask_to_follow(struct xt_agent_conn *run)
{
	struct xt_kv item = { 0 };

	xt_kv_add_number(&item, "wants_newest", run->facts.overwrites);
	xt_channel_send_item(&run->channel, XT_WIRE_FOLLOW, &item);
}

static void start(struct xt_agent_conn *run)
{
	struct xt_error err;

	run->facts.started_tsc = xt_host_clock_read(&run->plan->clock);
	xt_agent_conn_enter(run, XT_STAGE_STARTING);
	if (xt_node_dir_create(&run->node_dir, run->plan->recording, &run->facts,
			       &run->node_metadata, &err)) {
		xt_agent_conn_fail_at_home(run, &err);
		return;
	}
	if (run->plan->follows)
		ask_to_follow(run);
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
	if (run->stage == XT_STAGE_ALIGNING && !xt_agent_clock_is_anchoring(run))
		become_ready(run);
	if (run->stage == XT_STAGE_REALIGNING && !xt_agent_clock_is_anchoring(run))
		xt_agent_pull_begin(run);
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
		xt_agent_pull_begin_ending(run);
	}
}

static void time_out(struct xt_agent_conn *run)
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
	if (run->stage == XT_STAGE_CALLING && run->guest.info.takes_pings)
		xt_error_set(
			&err, "silent",
			"its agent has not answered for %s; see whether it was killed or the guest is paused, or raise --node-timeout",
			waited.text);
	else if (run->stage == XT_STAGE_PULLING && run->node_dir.bytes > run->bytes_before_pull)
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

/* Unless it awaits a PONG, as from a paused guest, a running node has a step every few seconds. */
static void note_step(struct xt_agent_conn *run)
{
	uint64_t max_stop_ns = run->channel.transport.max_stop_ns;
	uint64_t now_ns = xt_monotonic_ns();

	if (max_stop_ns && run->stage == XT_STAGE_RUNNING && !run->anchoring.sent_tsc)
		run->was_stopped |= now_ns - run->stepped_ns > max_stop_ns;
	run->stepped_ns = now_ns;
}

uint64_t xt_agent_protocol_step(struct xt_agent_conn *run)
{
	note_step(run);
	if (run->stage == XT_STAGE_CALLING)
		try_to_connect(run);
	receive(run);
	if (xt_monotonic_ns() >= run->deadline_ns)
		time_out(run);
	if (run->stage != XT_STAGE_OVER)
		pursue_goal(run);
	if (!xt_channel_is_open(&run->channel))
		return run->stage == XT_STAGE_CALLING ? run->retry_ns : UINT64_MAX;

	/* The clock goes last, so that nothing comes between a PING's time and its leaving. */
	uint64_t due_ns = xt_agent_pull_step(run);
	if (xt_channel_is_open(&run->channel))
		due_ns = xt_min(due_ns, xt_agent_clock_step(run));
	if (xt_channel_is_open(&run->channel) && xt_channel_flush(&run->channel)) {
		/* What the peer sent before it went is still there. */
		receive(run);
		if (!run->has_more && xt_channel_is_open(&run->channel))
			lose_channel(run);
	}
	return run->has_more ? 0 : xt_min(due_ns, run->deadline_ns);
}
