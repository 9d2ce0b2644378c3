#include "dom0/pool/call.h"

#include <stdio.h>

#include "dom0/pool/ssh.h"
#include "formats/base/clock.h"

#define PING_EVERY_NS XT_NS_PER_S
#define REDIAL_AFTER_NS (XT_NS_PER_S / 2)

enum {
	/* The quickest of them is kept. */
	PINGS_OF_SOUNDING = 32,
	/* In a row, with nothing gained. */
	MOST_REDIALS = 3,
};

/* No daemon steps or slews it. */
static uint64_t read_raw_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_RAW, &now);
	return xt_timespec_to_ns(now);
}

uint64_t xt_call_find_epoch(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return xt_timespec_to_ns(now) - read_raw_clock();
}

static void tell(struct xt_call *call, const struct xt_error *fault, const char *consequence)
{
	xt_note(&call->plan->notes, fault->tag, "%s: %s%s", call->host->name, fault->text,
		consequence);
}

static void save_logbook(struct xt_call *call)
{
	struct xt_error err;

	if (xt_logbook_save(call->plan->logbook, call->plan->folder) == 0)
		return;
	xt_error_set_errno(&err, "write-failed", "cannot write %s/" XT_LOGBOOK_FILE,
			   call->plan->path);
	tell(call, &err, "");
	call->has_failed = true;
}

static void end(struct xt_call *call)
{
	xt_ssh_hang_up(&call->ssh, &call->cable, &call->complaints);
	xt_copy_release(&call->copy);
	call->stage = XT_CALL_OVER;
	call->due_ns = UINT64_MAX;
	save_logbook(call);
}

/* For what its part will lack for good. */
static void blame(struct xt_call *call, const struct xt_error *fault)
{
	tell(call, fault, "");
	call->host->fault = *fault;
	call->has_failed = true;
}

static void give_up(struct xt_call *call, const struct xt_error *why)
{
	char advice[sizeof(why->text)];

	xt_overhearing_close(&call->complaints);
	if (strcmp(why->tag, "no-store") == 0)
		call->host->state = XT_LOGBOOK_FAILED;
	snprintf(advice, sizeof(advice), "; its part stays there for `xentrail pull %s`",
		 call->plan->path);
	if (call->host->state == XT_LOGBOOK_PENDING)
		tell(call, why, advice);
	else if (call->stage == XT_CALL_REMOVING)
		tell(call, why, "; its part may be left there");
	else
		blame(call, why);
	call->has_failed |= call->stage != XT_CALL_REMOVING;
	end(call);
}

static void lose_cable(struct xt_call *call, const struct xt_error *why)
{
	if (call->copy.done_bytes > call->most_done_bytes) {
		call->most_done_bytes = call->copy.done_bytes;
		call->redials = 0;
	}
	if (call->host->state != XT_LOGBOOK_PENDING || call->redials++ == MOST_REDIALS) {
		give_up(call, why);
		return;
	}
	xt_ssh_hang_up(&call->ssh, &call->cable, &call->complaints);
	xt_copy_release(&call->copy);
	if (call->stage <= XT_CALL_RECORDING) {
		struct xt_error cut;

		xt_error_set(&cut, why->tag, "%s, which ends its capture", why->text);
		blame(call, &cut);
	} else {
		tell(call, why, "; trying again");
	}
	call->stage = XT_CALL_PAUSING;
	call->due_ns = xt_monotonic_ns() + call->redials * REDIAL_AFTER_NS;
}

static void dial(struct xt_call *call)
{
	struct xt_error err;

	call->stage =
		call->host->state == XT_LOGBOOK_PENDING ? XT_CALL_REDIALLING : XT_CALL_DIALLING;
	call->pinged_ns = 0;
	call->due_ns = xt_monotonic_ns() + call->plan->patience_ns;
	call->ssh = xt_ssh_dial(call->host->name, &call->cable, &call->complaints);
	if (call->ssh < 0) {
		xt_error_set_errno(&err, "cannot-start", "cannot start ssh");
		give_up(call, &err);
	}
}

static bool is_dialling(const struct xt_call *call)
{
	return call->stage == XT_CALL_DIALLING || call->stage == XT_CALL_REDIALLING;
}

static void ping(struct xt_call *call)
{
	if (call->pinged_ns)
		return;
	call->due_ns = xt_monotonic_ns() + call->plan->patience_ns;
	call->pinged_ns = read_raw_clock();
	xt_cable_send(&call->cable, "ping", NULL);
}

static void begin_sounding(struct xt_call *call, enum xt_call_stage stage)
{
	call->stage = stage;
	call->pongs_wanted = PINGS_OF_SOUNDING;
	call->best.bound_ns = UINT64_MAX;
	ping(call);
}

static void ask_for_list(struct xt_call *call)
{
	struct xt_item order = { 0 };

	call->stage = XT_CALL_LISTING;
	xt_item_add_text(&order, "store", call->host->store);
	xt_cable_send(&call->cable, "list", &order);
	ping(call);
}

static int take_pong(struct xt_call *call, const struct xt_cable_letter *letter,
		     struct xt_error *err)
{
	uint64_t half_ns = (read_raw_clock() - call->pinged_ns) / 2 + 1;
	struct xt_sounding sounding = { 0, call->plan->epoch_ns + call->pinged_ns + half_ns,
					half_ns };

	if (!call->pinged_ns || !xt_item_get_number(&letter->item, "tsc", &sounding.tsc))
		return XT_FAIL(err, EBADMSG, "protocol", "it tells a time that was not asked for");
	call->pinged_ns = 0;
	call->due_ns = xt_monotonic_ns() + xt_min(PING_EVERY_NS, call->plan->patience_ns);
	if (call->stage == XT_CALL_RECORDING && sounding.tsc)
		xt_logbook_add_sounding(call->host, sounding);
	if (call->stage != XT_CALL_SOUNDING && call->stage != XT_CALL_SOUNDING_AGAIN)
		return 0;
	if (sounding.bound_ns < call->best.bound_ns)
		call->best = sounding;
	if (--call->pongs_wanted) {
		ping(call);
		return 0;
	}
	if (call->best.tsc)
		xt_logbook_add_sounding(call->host, call->best);
	if (call->stage == XT_CALL_SOUNDING) {
		call->stage = XT_CALL_READY;
		return 0;
	}
	save_logbook(call);
	ask_for_list(call);
	return 0;
}

static int take_output(struct xt_call *call, const struct xt_cable_letter *letter,
		       struct xt_error *err)
{
	struct xt_buffer line = { 0 };

	(void)err;
	xt_buffer_add(&line, letter->data.data, letter->data.len);
	call->plan->hear(call->plan->context, call, xt_buffer_borrow_text(&line),
			 xt_item_is(&letter->item, "printed"));
	xt_buffer_release(&line);
	return 0;
}

static int take_start(struct xt_call *call, const struct xt_cable_letter *letter,
		      struct xt_error *err)
{
	(void)letter;
	(void)err;
	call->stage = XT_CALL_RECORDING;
	call->has_started = true;
	return 0;
}

static int take_end(struct xt_call *call, const struct xt_cable_letter *letter,
		    struct xt_error *err)
{
	(void)letter;
	(void)err;
	begin_sounding(call, XT_CALL_SOUNDING_AGAIN);
	return 0;
}

static int take_file(struct xt_call *call, const struct xt_cable_letter *letter,
		     struct xt_error *err)
{
	return xt_copy_expect(&call->copy, &letter->item, err);
}

static void leave(struct xt_call *call, enum xt_logbook_state state)
{
	call->host->state = state;
	if (!call->may_remove) {
		end(call);
		return;
	}
	save_logbook(call);
	call->stage = XT_CALL_REMOVING;
	xt_cable_send(&call->cable, "remove", NULL);
}

static int go_on_copying(struct xt_call *call, struct xt_error *err)
{
	if (xt_copy_go_on(&call->copy, &call->cable, call->plan->reserve_bytes, err))
		return -EIO;
	if (call->copy.awaited_bytes)
		return 0;
	if (xt_copy_finish(&call->copy, call->plan->folder, call->host->name, err))
		return -EIO;
	leave(call, XT_LOGBOOK_COPIED);
	return 0;
}

static int take_list(struct xt_call *call, const struct xt_cable_letter *letter,
		     struct xt_error *err)
{
	uint64_t status = 0;
	bool is_sound = xt_item_get_number(&letter->item, "status", &status) && !status;

	if (!call->copy.all_bytes) {
		xt_error_set(err, "host-failed", "it recorded nothing");
		blame(call, err);
		call->may_remove = true;
		leave(call, XT_LOGBOOK_FAILED);
		return 0;
	}
	/* Its nodes may have more, which only a `pull` on the host can add. */
	if (!is_sound) {
		xt_error_set(err, "host-failed",
			     "its capture ended badly, so it stays in %.300s too",
			     xt_item_borrow_text(&letter->item, "folder") ?: "its store");
		blame(call, err);
	}
	call->may_remove = is_sound;
	call->stage = XT_CALL_COPYING;
	return xt_copy_begin(&call->copy, call->plan->folder, call->host->name, err)
		       ?: go_on_copying(call, err);
}

static int take_data(struct xt_call *call, const struct xt_cable_letter *letter,
		     struct xt_error *err)
{
	return xt_copy_take(&call->copy, letter->data, err) ?: go_on_copying(call, err);
}

static int take_removal(struct xt_call *call, const struct xt_cable_letter *letter,
			struct xt_error *err)
{
	(void)letter;
	(void)err;
	end(call);
	return 0;
}

static int take_failure(struct xt_call *call, const struct xt_cable_letter *letter,
			struct xt_error *err)
{
	if (call->stage == XT_CALL_STARTING)
		call->host->state = XT_LOGBOOK_FAILED;
	return XT_FAIL(err, EIO, xt_item_borrow_text(&letter->item, "tag") ?: "protocol", "%s",
		       xt_item_borrow_text(&letter->item, "text") ?: "it failed");
}

static int take_letter(struct xt_call *call, const struct xt_cable_letter *letter,
		       struct xt_error *err)
{
	static const struct {
		const char *kind;
		enum xt_call_stage first;
		enum xt_call_stage last;
		int (*take)(struct xt_call *, const struct xt_cable_letter *, struct xt_error *);
	} takers[] = {
		{ "data", XT_CALL_COPYING, XT_CALL_COPYING, take_data },
		{ "pong", XT_CALL_SOUNDING, XT_CALL_REMOVING, take_pong },
		{ "said", XT_CALL_STARTING, XT_CALL_RECORDING, take_output },
		{ "printed", XT_CALL_STARTING, XT_CALL_RECORDING, take_output },
		{ "started", XT_CALL_STARTING, XT_CALL_STARTING, take_start },
		{ "ended", XT_CALL_STARTING, XT_CALL_RECORDING, take_end },
		{ "file", XT_CALL_LISTING, XT_CALL_LISTING, take_file },
		{ "listed", XT_CALL_LISTING, XT_CALL_LISTING, take_list },
		{ "removed", XT_CALL_REMOVING, XT_CALL_REMOVING, take_removal },
		{ "failed", XT_CALL_SOUNDING, XT_CALL_REMOVING, take_failure },
	};

	for (size_t i = 0; i < XT_COUNT(takers); i++) {
		if (xt_item_is(&letter->item, takers[i].kind) && call->stage >= takers[i].first &&
		    call->stage <= takers[i].last)
			return takers[i].take(call, letter, err);
	}
	return XT_FAIL(err, EBADMSG, "protocol", "it says \"%.40s\" out of turn",
		       xt_item_borrow_text(&letter->item, "kind") ?: "");
}

/* Returns -EAGAIN once all that has come is taken. */
static int take_next(struct xt_call *call, struct xt_error *err)
{
	struct xt_cable_letter letter;

	if (!is_dialling(call))
		return xt_cable_take(&call->cable, &letter, err) ?: take_letter(call, &letter, err);

	int result = xt_cable_take_greeting(&call->cable, err);
	if (result == 0 && call->stage == XT_CALL_DIALLING)
		begin_sounding(call, XT_CALL_SOUNDING);
	else if (result == 0)
		ask_for_list(call);
	return result;
}

static void explain_loss(const struct xt_call *call, bool is_silent, struct xt_error *why)
{
	if (is_silent)
		xt_error_set(why, "host-silent", "there was no answer for %s",
			     xt_format_duration(call->plan->patience_ns).text);
	else if (is_dialling(call))
		xt_error_set(
			why, "no-host",
			"ssh reached no xentrail that knows --host; try `ssh %s xentrail --version`",
			call->host->name);
	else
		xt_error_set(why, "host-lost", "the connection broke");
}

void xt_call_work(struct xt_call *call)
{
	struct xt_error err;
	int result;

	if (call->stage == XT_CALL_PAUSING && xt_monotonic_ns() >= call->due_ns)
		dial(call);
	if (call->stage == XT_CALL_PAUSING || call->stage == XT_CALL_OVER)
		return;

	ssize_t got = xt_cable_work(&call->cable);
	if (got > 0 && call->pinged_ns)
		call->due_ns = xt_monotonic_ns() + call->plan->patience_ns;
	while ((result = take_next(call, &err)) == 0 && call->stage != XT_CALL_OVER)
		continue;
	xt_overhearing_work(&call->complaints);

	bool is_due = xt_monotonic_ns() >= call->due_ns;
	if (result == 0)
		return;
	if (result != -EAGAIN) {
		give_up(call, &err);
	} else if (got < 0 || (is_due && (call->pinged_ns || is_dialling(call)))) {
		explain_loss(call, got >= 0, &err);
		lose_cable(call, &err);
	} else if (is_due) {
		ping(call);
	}
}

static void hear_complaint(void *context, const char *line)
{
	const struct xt_call *call = context;

	call->plan->hear(call->plan->context, call, line, false);
}

void xt_call_begin(struct xt_call *call, const struct xt_pool_plan *plan,
		   struct xt_logbook_host *host)
{
	*call = (struct xt_call){ plan, host, .cable = { -1, -1 },
				  .complaints = { -1, hear_complaint, call },
				  .copy = XT_COPY_NONE };
	dial(call);
}

void xt_call_watch(const struct xt_call *call, struct pollfd fds[XT_CALL_FDS])
{
	xt_cable_watch(&call->cable, fds);
	fds[XT_CABLE_FDS] = (struct pollfd){ call->complaints.fd, POLLIN, 0 };
}

void xt_call_start(struct xt_call *call)
{
	const struct xt_pool_plan *plan = call->plan;
	struct xt_item order = { 0 };

	if (call->stage != XT_CALL_READY)
		return;
	call->stage = XT_CALL_STARTING;
	call->host->state = XT_LOGBOOK_PENDING;
	save_logbook(call);
	for (size_t i = 0; i < plan->words.count; i++)
		xt_cable_send_data(&call->cable, "word", plan->words.list[i],
				   strlen(plan->words.list[i]));
	xt_item_add_text(&order, "store", call->host->store);
	xt_item_add_text(&order, "output", plan->logbook->output);
	xt_item_add_number(&order, "patience_ns", 2 * plan->patience_ns);
	xt_cable_send(&call->cable, "record", &order);
}

void xt_call_snapshot(struct xt_call *call)
{
	if (call->stage == XT_CALL_RECORDING)
		xt_cable_send(&call->cable, "snapshot", NULL);
}

void xt_call_stop(struct xt_call *call)
{
	if (call->stage <= XT_CALL_READY)
		xt_call_abandon(call);
	else if (call->stage <= XT_CALL_RECORDING)
		xt_cable_send(&call->cable, "stop", NULL);
}

void xt_call_abandon(struct xt_call *call)
{
	struct xt_error why;

	xt_error_set(&why, "interrupted", "interrupted");
	if (call->stage != XT_CALL_OVER)
		give_up(call, &why);
}
