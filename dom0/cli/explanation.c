#include "dom0/cli/explanation.h"

#include <inttypes.h>

/* A doubt about less than this share of the latency is not worth a caution. */
#define NOTABLE_SHARE 0.1

const char *const xt_part_tags[XT_PART_KINDS] = {
	[XT_PART_CALL] = "call",
	[XT_PART_HELD] = "held",
	[XT_PART_BACKEND] = "backend",
	[XT_PART_NETWORK] = "network",
	[XT_PART_KERNEL] = "kernel",
	[XT_PART_ASLEEP] = "asleep",
	[XT_PART_SCHEDULING] = "scheduling",
	[XT_PART_BUSY] = "busy",
	[XT_PART_RETURN] = "return",
	[XT_PART_CPU_WAIT] = "cpu-wait",
	[XT_PART_OFFLINE] = "offline",
	[XT_PART_DEVICE_MODEL] = "device-model",
	[XT_PART_PAUSED] = "paused",
	[XT_PART_UNACCOUNTED] = "unaccounted",
};

const char *const xt_side_tags[XT_SIDES] = {
	[XT_SIDE_SENDER] = "sender",
	[XT_SIDE_BACKEND] = "backend",
	[XT_SIDE_RECEIVER] = "receiver",
};

static const struct {
	const char *label;
	const char *verdict; /* it follows the name of the process, or else of the place */
	bool is_of_process;
} wordings[XT_PART_KINDS] = {
	[XT_PART_CALL] = { "the sender's call", "was slow to get it into its socket", true },
	[XT_PART_HELD] = { "held by the sender's kernel",
			   "held it back, as TCP does for a full window or an acknowledgement" },
	[XT_PART_BACKEND] = { "the backend", "was slow to pass it on" },
	[XT_PART_NETWORK] = { "between the hosts",
			      "It was between the hosts, or their clocks differ" },
	[XT_PART_KERNEL] = { "the receiver's kernel", "had it in its kernel" },
	[XT_PART_ASLEEP] = { "not asked for: the receiver slept",
			     "slept while it lay in the socket", true },
	[XT_PART_SCHEDULING] = { "the guest's own scheduling",
				 "waited for its turn inside the guest", true },
	[XT_PART_BUSY] = { "not asked for: the receiver was busy",
			   "was busy while it lay in the socket", true },
	[XT_PART_RETURN] = { "the receiver's return", "was slow to take it from its socket", true },
	[XT_PART_CPU_WAIT] = { "waiting for a physical CPU", "waited for a physical CPU" },
	[XT_PART_OFFLINE] = { "offline in Xen", "was offline in Xen" },
	[XT_PART_DEVICE_MODEL] = { "waiting for the device model",
				   "waited for its device model (qemu)" },
	[XT_PART_PAUSED] = { "paused", "was paused" },
	[XT_PART_UNACCOUNTED] = { "unaccounted for", "The trace does not show where it was" },
};

static const struct xt_sock_event *find_end(const struct xt_explanation *explanation,
					    const struct xt_part *part)
{
	return part->side == XT_SIDE_SENDER ? explanation->link->send : explanation->link->receive;
}

const char *xt_explanation_borrow_place(const struct xt_explanation *explanation,
					const struct xt_part *part)
{
	if (part->side == XT_SIDE_NONE)
		return NULL;
	if (part->side == XT_SIDE_BACKEND)
		return "dom0";
	return explanation->trace->runs[find_end(explanation, part)->run]->name;
}

const char *xt_explanation_borrow_domain(const struct xt_explanation *explanation,
					 const struct xt_part *part, uint32_t domain)
{
	const struct xt_sock_event *end = find_end(explanation, part);
	const struct xt_known_domain *known =
		xt_domains_find(&explanation->trace->hosts[end->host].domains, domain, end->tsc);

	return known ? known->name : NULL;
}

const char *xt_part_label(const struct xt_part *part)
{
	if (part->kind == XT_PART_KERNEL && part->side == XT_SIDE_SENDER)
		return "the sender's kernel";
	return wordings[part->kind].label;
}

void xt_explanation_add_holder(struct xt_buffer *out, const struct xt_explanation *explanation,
			       const struct xt_part *part, const struct xt_cpu_holder *holder)
{
	const char *name = xt_explanation_borrow_domain(explanation, part, holder->id);

	if (part->kind == XT_PART_SCHEDULING) {
		xt_buffer_printf(out, "behind %s (thread %" PRIu32 ")", holder->comm, holder->id);
	} else if (part->kind == XT_PART_CPU_WAIT && holder->id == XT_DOMAIN_IDLE) {
		xt_buffer_printf(out, "idle or waking up");
	} else {
		xt_buffer_printf(out, part->kind == XT_PART_CPU_WAIT ? "held by " : "by ");
		if (name)
			xt_buffer_printf(out, "%s", name);
		else
			xt_buffer_printf(out, "domain %" PRIu32, holder->id);
	}
}

const struct xt_part *xt_explanation_find_culprit(const struct xt_explanation *explanation)
{
	return xt_link_latency(explanation->link) > 0
		       ? xt_path_find_largest(explanation->path, NULL)
		       : NULL;
}

static void add_main_holder(struct xt_buffer *out, const struct xt_explanation *explanation,
			    const struct xt_part *part)
{
	if (!part->holder_count || part->holders->cycles <= (uint64_t)part->cycles / 2)
		return;
	xt_buffer_printf(out, part->kind == XT_PART_PAUSED ? " " : ", ");
	if (part->holders->cycles < (uint64_t)part->cycles)
		xt_buffer_printf(out, "mostly ");
	xt_explanation_add_holder(out, explanation, part, part->holders);
}

void xt_explanation_add_verdict(struct xt_buffer *out, const struct xt_explanation *explanation)
{
	const struct xt_trace *trace = explanation->trace;
	const struct xt_part *part = xt_explanation_find_culprit(explanation);

	if (!part) {
		xt_buffer_printf(out, "The clocks do not put the receive after the send.");
		return;
	}
	if (wordings[part->kind].is_of_process)
		xt_buffer_printf(
			out, "%s ",
			xt_sock_event_format_process(trace, find_end(explanation, part)).text);
	else if (part->side != XT_SIDE_NONE)
		xt_buffer_printf(out, "%s ", xt_explanation_borrow_place(explanation, part));
	xt_buffer_printf(out, "%s", wordings[part->kind].verdict);
	add_main_holder(out, explanation, part);
	xt_buffer_printf(out, ": %s of the message's %s.",
			 xt_format_latency(trace, part->cycles).text,
			 xt_format_latency(trace, xt_link_latency(explanation->link)).text);
}

void xt_explanation_add_lead_up(struct xt_buffer *out, const struct xt_explanation *explanation)
{
	const struct xt_trace *trace = explanation->trace;
	const struct xt_lead_up *lead_up = explanation->lead_up;
	const struct xt_part *part = xt_path_find_largest(&lead_up->path, NULL);

	if (!part || (int64_t)lead_up->cycles <= xt_link_latency(explanation->link))
		return;
	xt_buffer_printf(out, "Before that, %s took %s from its receive at %s to this send.",
			 xt_sock_event_format_process(trace, &lead_up->receive).text,
			 xt_format_cycles(lead_up->cycles, trace->cpu_khz).text,
			 xt_sock_event_name(trace, &lead_up->receive).text);
	if (part->kind == XT_PART_UNACCOUNTED)
		return;
	xt_buffer_printf(out, " For %s of it, ", xt_format_latency(trace, part->cycles).text);
	if (part->kind == XT_PART_ASLEEP || part->kind == XT_PART_BUSY)
		xt_buffer_printf(out, "its vCPU %s", part->kind == XT_PART_BUSY ? "ran" : "slept");
	else
		xt_buffer_printf(out, "it %s", wordings[part->kind].verdict);
	add_main_holder(out, explanation, part);
	xt_buffer_printf(out, ".");
}

static bool is_notable(const struct xt_explanation *explanation, double cycles)
{
	return cycles > 0 && cycles >= NOTABLE_SHARE * (double)xt_link_latency(explanation->link);
}

static void caution_of_link(const struct xt_explanation *explanation,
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

static void caution_of_xen(const struct xt_explanation *explanation,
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

static void caution_of_guest(const struct xt_explanation *explanation,
			     const struct xt_notes *cautions)
{
	const struct xt_message_path *path = explanation->path;

	if (path->lacks_arrival)
		xt_note(cautions, "unknown-arrival",
			"When it reached the socket is not known, so its way there is unaccounted for.");
	if (path->lacks_waking)
		xt_note(cautions, "unknown-waking",
			"When the receiver was woken and ran again is not known, so its return includes that.");
	for (const struct xt_part *part = path->parts; part < path->parts + path->part_count;
	     part++) {
		if (part->kind == XT_PART_SCHEDULING && path->lacks_threads &&
		    is_notable(explanation, (double)part->cycles))
			xt_note(cautions, "no-threads",
				"`record --threads` would name the threads that had the vCPU instead.");
	}
}

void xt_explanation_list_cautions(const struct xt_explanation *explanation,
				  const struct xt_notes *cautions)
{
	caution_of_link(explanation, cautions);
	caution_of_xen(explanation, cautions);
	caution_of_guest(explanation, cautions);
}
