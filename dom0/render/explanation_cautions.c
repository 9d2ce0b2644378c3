#include "dom0/render/explanation.h"

/* A doubt about less than this share of the latency is not worth a caution. */
#define NOTABLE_SHARE 0.1

static bool is_notable(const struct xt_explanation *explanation, double cycles)
{
	return cycles > 0 && cycles >= NOTABLE_SHARE * (double)xt_link_latency(explanation->link);
}

static void list_link_cautions(const struct xt_explanation *explanation,
			       const struct xt_notes *cautions)
{
	const struct xt_link *link = explanation->link;
	const struct xt_part *first = xt_explanation_find_culprit(explanation);
	const struct xt_part *second = xt_path_find_largest(explanation->path, first);
	uint64_t bound = xt_link_bound(link);

	if (link->is_inferred)
		xt_note(cautions, "inferred",
			"Other datagrams are like this one, so only their order links its two ends.");
	if (bound == UINT64_MAX)
		xt_note(cautions, "two-hosts",
			"The hosts are aligned only by their wall clocks, whose difference is in the total.");
	else if (first && second && bound &&
		 (uint64_t)first->cycles - (uint64_t)second->cycles <= bound)
		xt_note(cautions, "within-bound",
			"The two largest parts differ by less than the clocks may.");
	if (first && bound != UINT64_MAX && link->receive->time < link->send->time)
		xt_note(cautions, "overtaken",
			"The receive returned before the sender's call did. The rest of that call is left out.");
}

static void list_xen_cautions(const struct xt_explanation *explanation,
			      const struct xt_notes *cautions)
{
	const struct xt_message_path *path = explanation->path;
	struct xt_label unseen = xt_format_cycles(path->unseen_cycles, explanation->trace->cpu_khz);

	if (path->spans_loss)
		xt_note(cautions, "lost",
			"Xen lost records meanwhile. Larger buffers (-S) or fewer classes (-e) would help.");
	if (path->is_past_limit)
		xt_note(cautions, "limit",
			"More than a million things happened meanwhile, and the later ones were not kept.");
	if (path->unseen_cycles)
		xt_note(cautions, "unknown-state",
			"For %s the trace lacks Xen's runstates, so a wait for a CPU or a pause may hide in any part.%s",
			unseen.text,
			path->spans_loss || path->is_past_limit
				? ""
				: " `record -e sched.min` in dom0 has them.");
}

static void list_guest_cautions(const struct xt_explanation *explanation,
				const struct xt_notes *cautions)
{
	const struct xt_message_path *path = explanation->path;

	if (path->lacks_arrival)
		xt_note(cautions, "unknown-arrival",
			"When it reached the socket is not known, so its way there is unaccounted for.");
	if (path->lacks_waking)
		xt_note(cautions, "unknown-waking",
			"When the receiver was woken and ran again is not known, so its return includes that.");
	XT_EACH (part, path->parts, path->part_count) {
		if (part->kind == XT_PART_SCHEDULING && path->lacks_threads &&
		    is_notable(explanation, (double)part->cycles))
			xt_note(cautions, "no-threads",
				"`record --threads` would name the threads that had the vCPU instead.");
	}
}

void xt_explanation_list_cautions(const struct xt_explanation *explanation,
				  const struct xt_notes *cautions)
{
	list_link_cautions(explanation, cautions);
	list_xen_cautions(explanation, cautions);
	list_guest_cautions(explanation, cautions);
}
