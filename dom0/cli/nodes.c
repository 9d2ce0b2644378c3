/* `xentrail nodes` and `xentrail grant`: which guests have agents, and who is their home. */
#include <stdlib.h>

#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/session_console.h"
#include "dom0/render/answer.h"
#include "dom0/session/agents/agent_ping.h"
#include "dom0/session/agents/guest_match.h"

struct request {
	bool as_json;
	bool wants_all;
	struct xt_texts words;
	struct xt_notes notes;
	struct xt_guests *guests;
	struct xt_guest *list;
	size_t count;
};

typedef int guest_work(struct request *request, struct xt_error *err);

static bool is_listed(const struct request *request, const struct xt_guest *guest)
{
	bool is_meant = !request->words.count && (guest->info.is_there || request->wants_all);

	XT_EACH (word, request->words.list, request->words.count)
		is_meant |= xt_guest_is_meant(
			guest, *word, xt_guests_is_pattern(request->list, request->count, *word));
	return is_meant;
}

static void add_abilities(struct xt_answer *row, const struct xt_guest *guest, uint32_t home)
{
	struct xt_answer *list = xt_answer_add_list(row, "abilities");
	const struct xt_agent_info *info = &guest->info;
	char word[sizeof(info->abilities)];

	for (const char *at = info->abilities; *at; at += *at == ',') {
		snprintf(word, sizeof(word), "%.*s", (int)strcspn(at, ","), at);
		xt_answer_set(list, NULL, XT_AS_TEXT(word));
		at += strcspn(at, ",");
	}
	if (guest->is_forbidden)
		xt_answer_show(row, "ABILITIES",
			       "none here: Xen's security module forbids a channel");
	else if (!info->is_there)
		xt_answer_show(row, "ABILITIES", "none: it has no agent");
	else if (info->is_silent)
		xt_answer_show(
			row, "ABILITIES",
			"none now: its agent does not answer; it was killed, or the guest is paused or starved");
	else if (guest->home != home)
		xt_answer_show(row, "ABILITIES", "none here: its home is domain %u", guest->home);
	else if (xt_agent_info_refuses(info, home))
		xt_answer_show(row, "ABILITIES", "none here: it accepts only domain %u as its home",
			       info->accepted_home);
	else if (info->protocol != XT_WIRE_VERSION)
		xt_answer_show(row, "ABILITIES", "none: it speaks protocol %u", info->protocol);
	else
		xt_answer_show(row, "ABILITIES", "%s", *info->abilities ? info->abilities : "none");
}

static void add_node(struct xt_answer *row, const struct xt_guest *guest, uint32_t home)
{
	const struct xt_agent_info *info = &guest->info;

	xt_answer_put(row, "name", "NAME", XT_AS_TEXT(guest->name));
	xt_answer_put(row, "domain", "ID", XT_AS_ID(guest->domain));
	xt_answer_set(row, "uuid", XT_IF_KNOWN(*guest->uuid, XT_AS_TEXT(guest->uuid)));
	xt_answer_set(row, "home_domain", XT_AS_ID(guest->home));
	xt_answer_set(row, "kernel", XT_IF_KNOWN(info->is_there, XT_AS_TEXT(info->kernel)));
	xt_answer_show(row, "KERNEL", "%s", *info->kernel ? info->kernel : "-");
	xt_answer_set(row, "version", XT_IF_KNOWN(info->is_there, XT_AS_TEXT(info->version)));
	xt_answer_show(row, "VERSION", "%s", *info->version ? info->version : "-");
	xt_answer_set(row, "protocol", XT_IF_KNOWN(info->is_there, XT_AS_ID(info->protocol)));
	xt_answer_set(row, "is_silent", XT_AS_BOOL(info->is_silent));
	add_abilities(row, guest, home);
}

static int list_nodes(struct request *request, struct xt_error *err)
{
	for (size_t i = 0; i < request->words.count; i++) {
		const char *word = request->words.list[i];

		if (!xt_guests_is_pattern(request->list, request->count, word) &&
		    !xt_guests_find(request->list, request->count, word, err))
			return -ENOENT;
	}
	xt_agent_ping_all(request->guests, request->list, request->count);

	struct xt_answer *answer = xt_answer_create(request->as_json ? XT_FORM_JSON : XT_FORM_TEXT);
	struct xt_answer *table =
		xt_answer_add_table(answer, "nodes", "NAME >ID KERNEL VERSION ABILITIES");
	for (size_t i = 0; i < request->count; i++) {
		if (is_listed(request, &request->list[i]))
			add_node(xt_answer_add_row(table), &request->list[i],
				 xt_guests_borrow_home(request->guests)->domain);
	}
	return xt_answer_print(table, err);
}

/* A grant that the agent refuses would leave the guest with no home. Dom0 can always take it. */
static int check_grant(const struct xt_guest *guest, uint32_t home, struct xt_error *err)
{
	if (home && !guest->domain)
		return XT_FAIL(
			err, EPERM, "not-granted",
			"dom0 is not granted, since whoever probes its kernel can read every guest");
	if (home && xt_agent_info_refuses(&guest->info, home))
		return XT_FAIL(err, EPERM, "home-refused",
			       "nothing is granted: the agent of %s " XT_HOME_REFUSAL, guest->name,
			       (int)guest->info.accepted_home, (int)home);
	return 0;
}

static int check_silo(struct request *request, const struct xt_guest *home, struct xt_error *err)
{
	enum xt_silo_mode mode =
		home->domain ? xt_guests_find_silo_mode(request->guests) : XT_SILO_OFF;

	if (mode == XT_SILO_ON)
		return XT_FAIL(
			err, EPERM, "xsm-forbids",
			"nothing is granted: Xen runs in XSM's SILO mode, which forbids channels between guests, so %s could call no agent; record from dom0",
			home->name);
	if (mode == XT_SILO_UNKNOWN)
		xt_note(&request->notes, "xsm-unknown",
			"Xen's console no longer shows whether it runs in XSM's SILO mode, as on XenServer, where a grant cannot work; `xentrail nodes` in %s tells",
			home->name);
	return 0;
}

static int grant(struct request *request, struct xt_error *err)
{
	const struct xt_texts *words = &request->words;

	if (xt_guests_borrow_home(request->guests)->domain)
		return XT_FAIL(err, EPERM, "not-dom0",
			       "only dom0 can grant guests; run this there");
	const struct xt_guest *home =
		xt_guests_find(request->list, request->count, words->list[0], err);
	if (!home || check_silo(request, home, err))
		return -EINVAL;
	for (size_t i = 1; i < words->count; i++) {
		const struct xt_guest *guest =
			xt_guests_find(request->list, request->count, words->list[i], err);

		if (!guest || check_grant(guest, home->domain, err))
			return -EINVAL;
	}
	for (size_t i = 1; i < words->count; i++) {
		const struct xt_guest *guest =
			xt_guests_find(request->list, request->count, words->list[i], err);

		if (!guest || xt_guests_grant(request->guests, guest, home->domain, err))
			return -EIO;
		xt_print_line("the home of %s is %s", guest->name, home->name);
		if (home->domain && !guest->info.is_there)
			xt_note(&request->notes, "no-agent",
				"%s has no agent yet; by default one " XT_HOME_REFUSAL, guest->name,
				0, (int)home->domain);
	}
	return 0;
}

static int run(struct request *request, guest_work *work, struct xt_console *console)
{
	struct xt_log log = xt_console_make_log(console, false);
	struct xt_error err;

	int result = xt_guests_open(&log, &request->guests, &err)
			     ?: xt_guests_list(request->guests, &request->list, &request->count, &err)
			     ?: work(request, &err);
	xt_guests_close(request->guests);
	free(request->list);
	return result ? xt_console_fail(console, &err) : XT_EXIT_DONE;
}

int xt_command_nodes(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail nodes",
		.operands = "[NODE]...",
		.about =
			"List the domains that have an agent, and the kinds of probe that each allows.",
		.examples = "xentrail nodes",
		.manual = "xentrail-nodes(1)",
	};
	struct request request = { 0 };
	const struct xt_option options[] = {
		{ 0, "all", NULL, "list the domains without an agent too",
		  .flag = &request.wants_all },
		{ 0, "json", NULL, "print JSON", .flag = &request.as_json },
		{ 0, XT_OPERANDS, .texts = &request.words },
		{ 0 },
	};

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status == XT_PROCEED)
		status = run(&request, list_nodes, console);
	free(request.words.list);
	return status;
}

int xt_command_grant(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail grant",
		.operands = "HOME GUEST...",
		.about =
			"In dom0: make HOME the one domain that may trace each GUEST, until GUEST reboots.\n"
			"GUEST's owner must first allow that, with \"home =\" in /etc/xentrail/agent.conf.\n"
			"`xentrail grant dom0 GUEST` takes one back.",
		.examples = "xentrail grant db web\n"
			    "xentrail grant dom0 web",
		.manual = "xentrail-nodes(1)",
	};
	struct request request = { .notes = xt_console_notes(console) };
	const struct xt_option options[] = { { 0, XT_OPERANDS, .texts = &request.words }, { 0 } };

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status == XT_PROCEED && request.words.count < 2)
		status = xt_usage(&syntax, console, "give HOME GUEST...");
	else if (status == XT_PROCEED)
		status = run(&request, grant, console);
	free(request.words.list);
	return status;
}
