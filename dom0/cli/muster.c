#include "dom0/cli/muster.h"

#include <stdlib.h>

#include "dom0/home/nodes/choice.h"

struct muster {
	struct xt_crew *crew;
	const struct xt_host_options *options;
	struct xt_guest *guests;
	size_t count;
	bool *are_chosen;
};

/* Returns 0 if the session can do without. */
static int do_without(const struct muster *muster, const char *node, const struct xt_error *why)
{
	const struct xt_remote_plan *plan = &muster->crew->plan;

	if (!plan->is_best_effort)
		return -ENOENT;
	xt_note(&plan->notes, why->tag, "%s; going on without it", why->text);
	xt_archive_leave_out(plan->recording, node, why);
	return 0;
}

static bool is_skipped(const struct muster *muster, const char *word)
{
	for (size_t i = 0; i < muster->count; i++) {
		if (xt_guest_is_meant(&muster->guests[i], word))
			return false;
	}
	return muster->options->skips_absent;
}

static int skip(const struct muster *muster, const char *word)
{
	xt_note(&muster->crew->plan.notes, XT_ABSENT_TAG, "\"%s\" is not on this host", word);
	return 0;
}

static int choose(struct muster *muster, const char *word, struct xt_error *err)
{
	const struct xt_home *home = xt_guests_borrow_home(muster->crew->plan.guests);
	bool is_pattern = xt_is_node_pattern(word);
	bool has_any = false;

	if (is_skipped(muster, word))
		return skip(muster, word);
	if (!is_pattern && !xt_guests_find(muster->guests, muster->count, word, err))
		return do_without(muster, word, err);
	for (size_t i = 0; i < muster->count; i++) {
		const struct xt_guest *guest = &muster->guests[i];

		if (!xt_guest_is_meant(guest, word) || (is_pattern && guest->home != home->domain))
			continue;
		muster->are_chosen[i] = true;
		has_any = true;
	}
	if (has_any)
		return 0;
	if (muster->options->skips_absent)
		return skip(muster, word);
	xt_error_set(err, "no-agent",
		     "no guest that has an agent matches \"%s\"; see `xentrail nodes`", word);
	return do_without(muster, word, err);
}

static int check_probes_node(const struct muster *muster, const struct xt_chosen_probe *probe,
			     struct xt_error *err)
{
	for (size_t i = 0; i < muster->count; i++) {
		if (muster->are_chosen[i] && xt_guest_is_meant(&muster->guests[i], probe->node))
			return 0;
	}
	if (is_skipped(muster, probe->node))
		return 0;
	xt_error_set(err, "no-such-node",
		     "%.200s is for %s, which is not among the nodes; add it to --on", probe->text,
		     probe->node);
	return do_without(muster, probe->node, err);
}

static int give_probes(struct xt_crew_node *node, const struct xt_host_options *options)
{
	node->probes = calloc(options->probe_count + 1, sizeof(*node->probes));
	for (size_t i = 0; node->probes && i < options->probe_count; i++) {
		const struct xt_chosen_probe *probe = &options->probes[i];
		const char *text = probe->text + probe->kind_at;
		bool is_wanted = !probe->node || xt_guest_is_meant(&node->guest, probe->node);

		for (size_t k = 0; is_wanted && k < node->probe_count; k++)
			is_wanted = strcmp(node->probes[k], text) != 0;
		if (is_wanted)
			node->probes[node->probe_count++] = text;
	}
	return node->probes ? 0 : -ENOMEM;
}

static int enlist(struct muster *muster, const struct xt_guest *guest, struct xt_error *err)
{
	struct xt_crew *crew = muster->crew;

	if (xt_guest_check(guest, xt_guests_borrow_home(crew->plan.guests), err))
		return do_without(muster, guest->name, err);
	if (crew->node_count == XT_MAX_NODES)
		return XT_FAIL(err, E2BIG, "limit", "--on names more than the limit of %d nodes",
			       XT_MAX_NODES);
	xt_log_say(crew->plan.log, XTL_DETAIL, "%s: domain %u, kernel %s, agent %s, with %s",
		   guest->name, guest->domain, guest->card.kernel, guest->card.version,
		   guest->card.abilities);

	struct xt_crew_node *node = xt_array_grow(&crew->nodes, crew->node_count, sizeof(*node));
	if (!node)
		return XT_FAIL_MEMORY(err);
	crew->node_count++;
	node->guest = *guest;
	return give_probes(node, muster->options) ? XT_FAIL_MEMORY(err) : 0;
}

static int gather(struct muster *muster, struct xt_error *err)
{
	const struct xt_host_options *options = muster->options;

	for (size_t i = 0; i < options->node_count; i++) {
		if (choose(muster, options->nodes[i], err))
			return -ENOENT;
	}
	for (size_t i = 0; i < options->probe_count; i++) {
		xt_archive_add_probe(muster->crew->plan.recording, options->probes[i].text);
		if (options->probes[i].node && check_probes_node(muster, &options->probes[i], err))
			return -ENOENT;
	}
	for (size_t i = 0; i < muster->count; i++) {
		if (muster->are_chosen[i] && enlist(muster, &muster->guests[i], err))
			return -ENOENT;
	}
	return 0;
}

int xt_muster(struct xt_crew *crew, const struct xt_host_options *options, struct xt_error *err)
{
	struct muster muster = { crew, options };

	if (xt_guests_list(crew->plan.guests, &muster.guests, &muster.count, err))
		return -EIO;
	muster.are_chosen = calloc(muster.count + 1, sizeof(*muster.are_chosen));

	int result = muster.are_chosen ? gather(&muster, err) : XT_FAIL_MEMORY(err);
	free(muster.are_chosen);
	free(muster.guests);
	return result;
}
