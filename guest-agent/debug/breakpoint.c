/* Arming a breakpoint in each of its processes, and taking it out again. */
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/units.h"
#include "guest-agent/debug/holding.h"
#include "guest-agent/debug/targets.h"

struct arming {
	struct xt_holder *holder;
	struct xt_holder_client *client;
	const struct xt_kv *request;
	struct xt_whose whose;
	struct xt_images images;
	struct xt_seized seized;
};

static const char *get_text(const struct xt_kv *request, const char *key)
{
	return xt_kv_borrow_text(request, key) ?: "";
}

static int add_spot(struct arming *arming, uint32_t pid, const struct xt_places *places,
		    const struct xt_rule *wanted, struct xt_error *err)
{
	struct xt_holder *holder = arming->holder;
	struct xt_spot *spot = calloc(1, sizeof(*spot));

	if (!spot)
		return XT_FAIL_MEMORY(err);
	if (xt_traps_add_rule(&holder->traps, wanted, &spot->rule, err)) {
		free(spot);
		return -EIO;
	}
	spot->next = holder->spots;
	spot->owner = arming->client;
	spot->pid = (pid_t)pid;
	spot->places = *places;
	holder->spots = spot;
	return xt_sharing_scan(&spot->sharing, spot->pid, err);
}

/* This is the slow part, and touches no process. */
static int prepare_spot(struct arming *arming, uint32_t pid, struct xt_error *err)
{
	struct xt_program_path program = xt_find_program(pid);
	struct xt_maps maps = { pid };
	const struct xt_search_ground ground = { &maps, &arming->images, program.path,
						 arming->holder->config->allows_uprobe_offsets };
	struct xt_places places;
	struct xt_rule rule;

	xt_maps_read(&maps);

	int result = xt_places_find(&ground, get_text(arming->request, "place"), &places, err)
			     ?: xt_targets_make_rule(&ground, &places, &arming->whose,
						     get_text(arming->request, "is"), &rule, err)
			     ?: add_spot(arming, pid, &places, &rule, err);
	xt_maps_clear(&maps);
	if (!result && !arming->client->breakpoint.process_count++)
		memcpy(arming->client->breakpoint.where, places.where, sizeof(places.where));
	return result;
}

static int arm_spot(struct arming *arming, struct xt_spot *spot, struct xt_error *err)
{
	struct xt_seized seized;

	if (xt_tracee_seize_all(spot->pid, &seized, err))
		return -EIO;
	arming->seized.threads += seized.threads;
	arming->seized.deaf_threads += seized.deaf_threads;
	for (size_t i = 0; i < spot->places.count; i++) {
		if (xt_traps_set(&arming->holder->traps, &spot->traps, spot->rule, false,
				 spot->places.list[i].address, err))
			return -EIO;
	}
	return 0;
}

/* If any thread waits for one client, the loop may only hand them out. Then its hits will tell. */
static int check_sharing(const struct arming *arming, struct xt_error *err)
{
	pid_t pid = 0;
	pid_t tid = 0;

	for (const struct xt_spot *spot = arming->holder->spots; spot; spot = spot->next) {
		if (spot->owner != arming->client)
			continue;
		if (xt_sharing_has_dedicated_thread(&spot->sharing))
			return 0;
		if (!tid && (tid = xt_sharing_find_event_loop(&spot->sharing)))
			pid = spot->pid;
	}
	if (!tid || arming->client->breakpoint.may_stall_others)
		return 0;
	return XT_FAIL(
		err, EBUSY, XT_STALL_TAG,
		"thread %d of process %d waits for all its clients in one event loop, so a halt there would stall the others; " XT_STALL_REMEDY,
		tid, pid);
}

static int arm_all(struct arming *arming, struct xt_error *err)
{
	struct xt_proc_list processes = { 0 };
	const struct xt_seized *seized = &arming->seized;
	int result = xt_whose_parse(get_text(arming->request, "by"), &arming->whose, err)
			     ?: xt_targets_choose(&processes, get_text(arming->request, "process"),
						  arming->holder->config, err);

	for (size_t i = 0; !result && i < processes.count; i++)
		result = processes.list[i].is_chosen
				 ? prepare_spot(arming, processes.list[i].pid, err)
				 : 0;
	free(processes.list);
	xt_images_clear(&arming->images);
	result = result ?: check_sharing(arming, err);
	for (struct xt_spot *spot = arming->holder->spots; !result && spot; spot = spot->next)
		result = spot->owner == arming->client ? arm_spot(arming, spot, err) : 0;
	if (!result && seized->deaf_threads == seized->threads)
		return XT_FAIL(
			err, ENOTSUP, "break-cannot-halt",
			"no thread of that process can be halted, since all of them block SIGURG; have the program unblock it, which is ignored by default");
	return result;
}

static void confirm(const struct arming *arming)
{
	struct xt_holder_client *client = arming->client;
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "where", client->breakpoint.where);
	xt_kv_add_number(&item, "processes", client->breakpoint.process_count);
	xt_kv_add_number(&item, "guards_others", 1);
	xt_kv_add_number(&item, "threads", arming->seized.threads);
	xt_kv_add_number(&item, "timeout_ns", client->breakpoint.timeout_ns);
	xt_channel_send_item(&client->channel, XT_WIRE_SET, &item);
	if (arming->seized.deaf_threads)
		xt_notify_note(
			client, "break-cannot-halt",
			"%zu of the %zu threads block SIGURG, and cannot be halted while they do",
			arming->seized.deaf_threads, arming->seized.threads);
}

int xt_breakpoint_arm(struct xt_holder *holder, struct xt_holder_client *client,
		      const struct xt_kv *request, struct xt_error *err)
{
	struct xt_breakpoint *breakpoint = &client->breakpoint;
	struct arming arming = { holder, client, request };

	if (*breakpoint->key || client->debugger.spot ||
	    strlen(get_text(request, "key")) != XT_BREAK_KEY_DIGITS)
		return XT_FAIL(err, EBADMSG, "bad-message",
			       "home sent a breakpoint out of its turn");
	snprintf(breakpoint->key, sizeof(breakpoint->key), "%s", get_text(request, "key"));
	snprintf(breakpoint->user, sizeof(breakpoint->user), "%s", get_text(request, "user"));
	breakpoint->id = xt_wire_number(request, "id");
	breakpoint->may_stall_others = xt_wire_number(request, "may_stall_others");
	breakpoint->timeout_ns = xt_min(xt_wire_number(request, "timeout_ns") ?: UINT64_MAX,
					holder->config->max_halt_ns);
	if (arm_all(&arming, err)) {
		client->is_leaving = true;
		return -EINVAL;
	}
	confirm(&arming);
	return 0;
}

static void delete_spot(struct xt_holder *holder, struct xt_spot *spot, const struct xt_error *why)
{
	struct xt_holder_client *owner = spot->owner;

	spot->rule->serial = 0;
	owner->breakpoint.passed += spot->rule->passed;
	owner->breakpoint.missed += spot->rule->missed;
	xt_halt_end(spot, false);
	xt_notify_end(spot->watcher, why);
	if (spot->watcher)
		xt_debugger_leave(holder, spot->watcher);
	xt_traps_remove(&holder->traps, &spot->traps, owner->channel.transport.fd);
	spot->owner = NULL;
	spot->rule = NULL;
}

void xt_breakpoint_delete(struct xt_holder *holder, struct xt_holder_client *client)
{
	struct xt_error why;

	xt_error_set(&why, "break-ended", "the breakpoint was deleted");
	for (struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		if (spot->owner == client)
			delete_spot(holder, spot, &why);
	}
}

static bool has_spots(const struct xt_holder *holder, const struct xt_holder_client *owner)
{
	for (const struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		if (spot->owner == owner)
			return true;
	}
	return false;
}

void xt_breakpoints_lose_process(struct xt_holder *holder, pid_t pid, const char *how)
{
	struct xt_error why;

	xt_error_set(&why, "break-process-ended", "process %d %s", pid, how);
	for (struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		struct xt_holder_client *owner = spot->owner;

		if (spot->pid != pid)
			continue;
		if (owner)
			delete_spot(holder, spot, &why);
		spot->halt.phase = XT_HALT_NONE;
		if (owner && has_spots(holder, owner))
			xt_notify_note(owner, why.tag, "%s", why.text);
		else
			xt_notify_end(owner, &why);
	}
}

static bool holds(const struct xt_holder *holder, pid_t pid)
{
	for (const struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		if (spot->pid == pid)
			return true;
	}
	return false;
}

void xt_breakpoints_free_deleted(struct xt_holder *holder)
{
	for (struct xt_spot *spot, **link = &holder->spots; (spot = *link);) {
		if (spot->owner || spot->halt.phase != XT_HALT_NONE) {
			link = &spot->next;
			continue;
		}
		*link = spot->next;
		/* With no client left we end, which lets them go without stopping them. */
		if (holder->clients && !holds(holder, spot->pid))
			xt_tracee_interrupt_all(spot->pid);
		xt_sharing_release(&spot->sharing);
		free(spot);
	}
}

void xt_breakpoint_notify_tally(struct xt_holder *holder, struct xt_holder_client *client)
{
	struct xt_breakpoint *breakpoint = &client->breakpoint;
	uint64_t passed = breakpoint->passed;
	uint64_t missed = breakpoint->missed;
	uint32_t deaf_tid = 0;
	struct xt_kv item = { 0 };

	for (const struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		if (spot->owner != client)
			continue;
		passed += spot->rule->passed;
		missed += spot->rule->missed;
		deaf_tid = spot->rule->deaf_tid ?: deaf_tid;
	}
	if (deaf_tid && !breakpoint->has_told_of_deaf)
		xt_notify_note(
			client, "break-cannot-halt",
			"thread %u served %s and was not halted, since it blocks SIGURG; have the program unblock it, which is ignored by default",
			deaf_tid, breakpoint->user);
	breakpoint->has_told_of_deaf |= deaf_tid != 0;
	if (passed + missed == breakpoint->told_sum)
		return;
	breakpoint->told_sum = passed + missed;
	xt_kv_add_number(&item, "passed", passed);
	xt_kv_add_number(&item, "missed", missed);
	xt_channel_send_item(&client->channel, XT_WIRE_TALLY, &item);
}
