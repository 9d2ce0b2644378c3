#include "dom0/session/agents/node_select.h"

#include <stdlib.h>

#include "dom0/session/agents/guest_match.h"

struct selection {
	struct xt_agent_set *agents;
	const struct xt_node_choice *choice;
	struct xt_guest *guests;
	size_t count;
	bool *are_chosen;
	struct xt_words words; /* of --on */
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

static bool is_pattern(const struct selection *selection, const char *word)
{
	return xt_guests_is_pattern(selection->guests, selection->count, word);
}

static bool is_skipped(const struct selection *selection, const char *word)
{
	bool is_glob = is_pattern(selection, word);

	for (size_t i = 0; i < selection->count; i++) {
		if (xt_guest_is_meant(&selection->guests[i], word, is_glob))
			return false;
	}
	return selection->choice->skips_absent;
}

static int skip(const struct selection *selection, const char *word)
{
	xt_note(&selection->agents->plan.notes, XT_ABSENT_TAG, "\"%s\" is not on this host", word);
	return 0;
}

static int choose_one(struct selection *selection, const char *word, struct xt_error *err)
{
	const struct xt_guest *guest =
		xt_guests_find(selection->guests, selection->count, word, err);

	if (!guest)
		return do_without(selection, word, err);
	selection->are_chosen[guest - selection->guests] = true;
	return 0;
}

static int choose(struct selection *selection, const char *word, struct xt_error *err)
{
	const struct xt_home *home = xt_guests_borrow_home(selection->agents->plan.guests);
	bool has_any = false;

	if (is_skipped(selection, word))
		return skip(selection, word);
	if (!is_pattern(selection, word))
		return choose_one(selection, word, err);
	for (size_t i = 0; i < selection->count; i++) {
		const struct xt_guest *guest = &selection->guests[i];

		if (!xt_guest_is_meant(guest, word, true) || guest->home != home->domain)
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
	bool is_glob = is_pattern(selection, node);

	for (size_t i = 0; i < selection->count; i++) {
		if (selection->are_chosen[i] &&
		    xt_guest_is_meant(&selection->guests[i], node, is_glob))
			return 0;
	}
	if (is_skipped(selection, node))
		return 0;
	xt_error_set(err, "no-such-node",
		     "%.200s is for %s, which is not among the nodes; add it to --on", probe, node);
	return do_without(selection, node, err);
}

static bool has_probe(const struct xt_agent_set_node *node, const char *text)
{
	XT_EACH (probe, node->probes, node->probe_count) {
		if (strcmp(*probe, text) == 0)
			return true;
	}
	return false;
}

static int give_probes(struct xt_agent_set_node *node, const struct selection *selection)
{
	const struct xt_node_choice *choice = selection->choice;

	node->probe_count = 0;
	node->probes = calloc(choice->probes.count + 1, sizeof(*node->probes));
	for (size_t i = 0; node->probes && i < choice->probes.count; i++) {
		const char *word = choice->targets[i].node;
		const char *text = choice->probes.list[i] + choice->targets[i].kind_at;

		if ((!*word ||
		     xt_guest_is_meant(&node->guest, word, is_pattern(selection, word))) &&
		    !has_probe(node, text))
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
	return give_probes(node, selection) ? XT_FAIL_MEMORY(err) : 0;
}

static int split_lists(struct selection *selection, struct xt_error *err)
{
	const struct xt_words *lists = &selection->choice->lists;
	struct xt_domain_ref *domains = calloc(selection->count + 1, sizeof(*domains));
	int result = domains ? 0 : XT_FAIL_MEMORY(err);

	for (size_t i = 0; domains && i < selection->count; i++)
		domains[i] = xt_guest_borrow_ref(&selection->guests[i]);
	for (size_t i = 0; result == 0 && i < lists->count; i++)
		result = xt_domain_list_split(lists->list[i], domains, selection->count,
					      &selection->words, err);
	free(domains);
	return result;
}

static int select_all(struct selection *selection, struct xt_error *err)
{
	const struct xt_node_choice *choice = selection->choice;
	const struct xt_words *words = choice->lists.count ? &selection->words : &choice->names;

	if (split_lists(selection, err))
		return -EINVAL;
	XT_EACH (word, words->list, words->count) {
		if (choose(selection, *word, err))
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
	xt_words_release(&selection.words);
	free(selection.are_chosen);
	free(selection.guests);
	return result;
}
