#include "dom0/session/agents/node_select.h"

#include <stdlib.h>

#include "dom0/session/agents/guest_match.h"

struct selection {
	struct xt_agent_set *agents;
	const struct xt_node_choice *choice;
	struct xt_guest *guests;
	size_t count;
	bool *are_chosen;
};

/* Returns 0 if the session can do without. */
static int do_without(const struct selection *selection, const char *node,
		      const struct xt_error *why)
{
	const struct xt_agent_conn_plan *plan = &selection->agents->plan;

	if (!plan->is_best_effort)
		return -ENOENT;
	xt_note(&plan->notes, why->tag, "%s; going on without it", why->text);
	xt_recording_writer_leave_out(plan->recording, node, why);
	return 0;
}

static bool is_skipped(const struct selection *selection, const char *word)
{
	for (size_t i = 0; i < selection->count; i++) {
		if (xt_guest_is_meant(&selection->guests[i], word))
			return false;
	}
	return selection->choice->skips_absent;
}

static int skip(const struct selection *selection, const char *word)
{
	xt_note(&selection->agents->plan.notes, XT_ABSENT_TAG, "\"%s\" is not on this host", word);
	return 0;
}

static int choose(struct selection *selection, const char *word, struct xt_error *err)
{
	const struct xt_home *home = xt_guests_borrow_home(selection->agents->plan.guests);
	bool is_pattern = xt_is_node_pattern(word);
	bool has_any = false;

	if (is_skipped(selection, word))
		return skip(selection, word);
	if (!is_pattern && !xt_guests_find(selection->guests, selection->count, word, err))
		return do_without(selection, word, err);
	for (size_t i = 0; i < selection->count; i++) {
		const struct xt_guest *guest = &selection->guests[i];

		if (!xt_guest_is_meant(guest, word) || (is_pattern && guest->home != home->domain))
			continue;
		selection->are_chosen[i] = true;
		has_any = true;
	}
	if (has_any)
		return 0;
	if (selection->choice->skips_absent)
		return skip(selection, word);
	xt_error_set(err, "no-agent",
		     "no guest that has an agent matches \"%s\"; see `xentrail nodes`", word);
	return do_without(selection, word, err);
}

static int check_probes_node(const struct selection *selection, const char *probe, const char *node,
			     struct xt_error *err)
{
	for (size_t i = 0; i < selection->count; i++) {
		if (selection->are_chosen[i] && xt_guest_is_meant(&selection->guests[i], node))
			return 0;
	}
	if (is_skipped(selection, node))
		return 0;
	xt_error_set(err, "no-such-node",
		     "%.200s is for %s, which is not among the nodes; add it to --on", probe, node);
	return do_without(selection, node, err);
}

static int give_probes(struct xt_agent_set_node *node, const struct xt_node_choice *choice)
{
	node->probes = calloc(choice->probes.count + 1, sizeof(*node->probes));
	for (size_t i = 0; node->probes && i < choice->probes.count; i++) {
		const struct xt_probe_node *target = &choice->targets[i];
		const char *text = choice->probes.list[i] + target->kind_at;
		bool is_wanted = !*target->node || xt_guest_is_meant(&node->guest, target->node);

		for (size_t k = 0; is_wanted && k < node->probe_count; k++)
			is_wanted = strcmp(node->probes[k], text) != 0;
		if (is_wanted)
			node->probes[node->probe_count++] = text;
	}
	return node->probes ? 0 : -ENOMEM;
}

static int add_node(struct selection *selection, const struct xt_guest *guest, struct xt_error *err)
{
	struct xt_agent_set *agents = selection->agents;

	if (xt_guest_check(guest, xt_guests_borrow_home(agents->plan.guests), err))
		return do_without(selection, guest->name, err);
	if (agents->node_count == XT_MAX_NODES)
		return XT_FAIL(err, E2BIG, "limit", "--on names more than the limit of %d nodes",
			       XT_MAX_NODES);
	xt_log_log(agents->plan.log, XTL_DETAIL, "%s: domain %u, kernel %s, agent %s, with %s",
		   guest->name, guest->domain, guest->info.kernel, guest->info.version,
		   guest->info.abilities);

	struct xt_agent_set_node *node =
		xt_array_grow(&agents->nodes, agents->node_count, sizeof(*node));
	if (!node)
		return XT_FAIL_MEMORY(err);
	agents->node_count++;
	node->guest = *guest;
	return give_probes(node, selection->choice) ? XT_FAIL_MEMORY(err) : 0;
}

static int select_all(struct selection *selection, struct xt_error *err)
{
	const struct xt_node_choice *choice = selection->choice;

	for (size_t i = 0; i < choice->names.count; i++) {
		if (choose(selection, choice->names.list[i], err))
			return -ENOENT;
	}
	for (size_t i = 0; i < choice->probes.count; i++) {
		xt_recording_writer_add_probe(selection->agents->plan.recording,
					      choice->probes.list[i]);
		if (*choice->targets[i].node && check_probes_node(selection, choice->probes.list[i],
								  choice->targets[i].node, err))
			return -ENOENT;
	}
	for (size_t i = 0; i < selection->count; i++) {
		if (selection->are_chosen[i] && add_node(selection, &selection->guests[i], err))
			return -ENOENT;
	}
	return 0;
}

int xt_node_select(struct xt_agent_set *agents, const struct xt_node_choice *choice,
		   struct xt_error *err)
{
	struct selection selection = { agents, choice };

	if (xt_guests_list(agents->plan.guests, &selection.guests, &selection.count, err))
		return -EIO;
	selection.are_chosen = calloc(selection.count + 1, sizeof(*selection.are_chosen));

	int result = selection.are_chosen ? select_all(&selection, err) : XT_FAIL_MEMORY(err);
	free(selection.are_chosen);
	free(selection.guests);
	return result;
}
