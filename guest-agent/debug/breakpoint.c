/* Arming a breakpoint in each of its processes, and taking it out again. */
#include <stdio.h>
#include <stdlib.h>

#include "guest-agent/debug/server.h"
#include "guest-agent/debug/targets.h"

struct arming {
	struct xt_debug_server *server;
	struct xt_debug_client *client;
	const struct xt_kv *request;
	struct xt_user_key by;
	struct xt_images images;
	struct xt_seized seized;
};

static const char *get_text(const struct xt_kv *request, const char *key)
{
	return xt_kv_borrow_text(request, key) ?: "";
}

static int add_site(struct arming *arming, uint32_t pid, const struct xt_places *places,
		    const struct xt_rule *wanted, struct xt_error *err)
{
	struct xt_debug_server *server = arming->server;
	struct xt_site *site = calloc(1, sizeof(*site));

	if (!site)
		return XT_FAIL_MEMORY(err);
	if (xt_traps_add_rule(&server->traps, wanted, &site->rule, err)) {
		free(site);
		return -EIO;
	}
	site->next = server->sites;
	site->server = server;
	site->owner = arming->client;
	site->pid = (pid_t)pid;
	site->places = *places;
	server->sites = site;
	return xt_sharing_scan(&site->sharing, site->pid, err);
}

/* This is the slow part, and touches no process. */
static int prepare_site(struct arming *arming, uint32_t pid, struct xt_error *err)
{
	struct xt_program_path program = xt_find_program(pid);
	struct xt_maps maps = { pid };
	const struct xt_debuggee debuggee = { &maps, &arming->images, program.path,
					      arming->server->config->allows_uprobe_offsets };
	struct xt_places places;
	struct xt_rule rule;

	xt_maps_read(&maps);

	int result = xt_places_find(&debuggee, get_text(arming->request, "place"), &places, err)
			     ?: xt_targets_make_rule(&debuggee, &places, &arming->by,
						     get_text(arming->request, "is"), &rule, err)
			     ?: add_site(arming, pid, &places, &rule, err);
	xt_maps_clear(&maps);
	if (!result && !arming->client->breakpoint.process_count++)
		memcpy(arming->client->breakpoint.where, places.where, sizeof(places.where));
	return result;
}

static int arm_site(struct arming *arming, struct xt_site *site, struct xt_error *err)
{
	struct xt_seized seized;

	if (xt_tracee_seize_all(site->pid, &seized, err))
		return -EIO;
	arming->seized.threads += seized.threads;
	arming->seized.masked_threads += seized.masked_threads;
	for (size_t i = 0; i < site->places.count; i++) {
		if (xt_traps_set(&arming->server->traps, &site->traps, site->rule, false,
				 site->places.list[i].address, err))
			return -EIO;
	}
	return 0;
}

/*
 * A thread that waits for one client suggests that the loop only dispatches. Then we judge at hits.
 */
static int check_sharing(const struct arming *arming, struct xt_error *err)
{
	pid_t pid = 0;
	pid_t tid = 0;

	for (const struct xt_site *site = arming->server->sites; site; site = site->next) {
		if (site->owner != arming->client)
			continue;
		if (xt_sharing_has_dedicated_thread(&site->sharing))
			return 0;
		if (!tid && (tid = xt_sharing_find_event_loop(&site->sharing)))
			pid = site->pid;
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
	int result = xt_user_key_parse(get_text(arming->request, "by"), &arming->by, err)
			     ?: xt_targets_choose(&processes, get_text(arming->request, "process"),
						  arming->server->config, err);

	for (size_t i = 0; !result && i < processes.count; i++)
		result = processes.list[i].is_chosen
				 ? prepare_site(arming, processes.list[i].pid, err)
				 : 0;
	free(processes.list);
	xt_images_clear(&arming->images);
	result = result ?: check_sharing(arming, err);
	for (struct xt_site *site = arming->server->sites; !result && site; site = site->next)
		result = site->owner == arming->client ? arm_site(arming, site, err) : 0;
	if (!result && seized->masked_threads == seized->threads)
		return XT_FAIL(
			err, ENOTSUP, "break-cannot-halt",
			"no thread of that process can be halted, since all of them block SIGURG; have the program unblock it, which is ignored by default");
	return result;
}

static void confirm(const struct arming *arming)
{
	struct xt_debug_client *client = arming->client;
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "where", client->breakpoint.where);
	xt_kv_add_number(&item, "processes", client->breakpoint.process_count);
	xt_kv_add_number(&item, "guards_others", 1);
	xt_kv_add_number(&item, "threads", arming->seized.threads);
	xt_kv_add_number(&item, "timeout_ns", client->breakpoint.timeout_ns);
	xt_channel_send_item(&client->channel, XT_WIRE_SET, &item);
	if (arming->seized.masked_threads)
		xt_note(&client->notes, "break-cannot-halt",
			"%zu of the %zu threads block SIGURG, and cannot be halted while they do",
			arming->seized.masked_threads, arming->seized.threads);
}

int xt_breakpoint_arm(struct xt_debug_client *client, const struct xt_kv *request,
		      struct xt_error *err)
{
	struct xt_breakpoint *breakpoint = &client->breakpoint;
	struct arming arming = { client->server, client, request };

	if (*breakpoint->key || client->debugger.site ||
	    strlen(get_text(request, "key")) != XT_BREAK_KEY_DIGITS)
		return XT_FAIL(err, EBADMSG, "bad-message",
			       "home sent a breakpoint out of sequence");
	snprintf(breakpoint->key, sizeof(breakpoint->key), "%s", get_text(request, "key"));
	snprintf(breakpoint->user, sizeof(breakpoint->user), "%s", get_text(request, "user"));
	breakpoint->id = xt_kv_number(request, "id");
	breakpoint->may_stall_others = xt_kv_number(request, "may_stall_others");
	breakpoint->timeout_ns = xt_min(xt_kv_number(request, "timeout_ns") ?: UINT64_MAX,
					client->server->config->max_halt_ns);
	if (arm_all(&arming, err)) {
		client->is_leaving = true;
		return -EINVAL;
	}
	confirm(&arming);
	return 0;
}

static void delete_site(struct xt_site *site, const struct xt_error *why)
{
	struct xt_debug_client *owner = site->owner;

	site->rule->serial = 0;
	owner->breakpoint.passed += site->rule->passed;
	owner->breakpoint.missed += site->rule->missed;
	xt_halt_end(site, false);
	xt_notify_end(site->attached, why);
	if (site->attached)
		xt_debugger_leave(site->attached);
	xt_traps_remove(&site->server->traps, &site->traps, owner->channel.transport.fd);
	site->owner = NULL;
	site->rule = NULL;
}

void xt_breakpoint_delete(struct xt_debug_client *client)
{
	struct xt_error why;

	xt_error_set(&why, "break-ended", "the breakpoint was deleted");
	for (struct xt_site *site = client->server->sites; site; site = site->next) {
		if (site->owner == client)
			delete_site(site, &why);
	}
}

static bool has_sites(const struct xt_debug_server *server, const struct xt_debug_client *owner)
{
	for (const struct xt_site *site = server->sites; site; site = site->next) {
		if (site->owner == owner)
			return true;
	}
	return false;
}

void xt_breakpoints_lose_process(struct xt_debug_server *server, pid_t pid, const char *how)
{
	struct xt_error why;

	xt_error_set(&why, "break-process-ended", "process %d %s", pid, how);
	for (struct xt_site *site = server->sites; site; site = site->next) {
		struct xt_debug_client *owner = site->owner;

		if (site->pid != pid)
			continue;
		if (owner)
			delete_site(site, &why);
		site->halt.phase = XT_HALT_NONE;
		if (owner && has_sites(server, owner))
			xt_note(&owner->notes, why.tag, "%s", why.text);
		else
			xt_notify_end(owner, &why);
	}
}

static bool holds(const struct xt_debug_server *server, pid_t pid)
{
	for (const struct xt_site *site = server->sites; site; site = site->next) {
		if (site->pid == pid)
			return true;
	}
	return false;
}

void xt_breakpoints_free_deleted(struct xt_debug_server *server)
{
	for (struct xt_site *site, **link = &server->sites; (site = *link);) {
		if (site->owner || site->halt.phase != XT_HALT_NONE) {
			link = &site->next;
			continue;
		}
		*link = site->next;
		/* With no client left we exit, which detaches the threads without stopping them. */
		if (server->clients && !holds(server, site->pid))
			xt_tracee_interrupt_all(site->pid);
		xt_sharing_release(&site->sharing);
		free(site);
	}
}

void xt_breakpoint_send_counts(struct xt_debug_client *client)
{
	struct xt_breakpoint *breakpoint = &client->breakpoint;
	uint64_t passed = breakpoint->passed;
	uint64_t missed = breakpoint->missed;
	uint32_t masked_tid = 0;
	struct xt_kv item = { 0 };

	for (const struct xt_site *site = client->server->sites; site; site = site->next) {
		if (site->owner != client)
			continue;
		passed += site->rule->passed;
		missed += site->rule->missed;
		masked_tid = site->rule->masked_tid ?: masked_tid;
	}
	if (masked_tid && !breakpoint->has_noted_mask)
		xt_note(&client->notes, "break-cannot-halt",
			"thread %u served %s and was not halted, since it blocks SIGURG; have the program unblock it, which is ignored by default",
			masked_tid, breakpoint->user);
	breakpoint->has_noted_mask |= masked_tid != 0;
	if (passed + missed == breakpoint->sent_sum)
		return;
	breakpoint->sent_sum = passed + missed;
	xt_kv_add_number(&item, "passed", passed);
	xt_kv_add_number(&item, "missed", missed);
	xt_channel_send_item(&client->channel, XT_WIRE_TALLY, &item);
}
