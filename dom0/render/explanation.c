#include "dom0/render/explanation.h"

#include <inttypes.h>

/* A doubt about less than this share of the latency is not worth a caution. */
#define NOTABLE_SHARE 0.1

enum {
	HOLDERS_IN_TEXT = 3,
};

static const char *const side_tags[XT_SIDES] = {
	[XT_SIDE_SENDER] = "sender",
	[XT_SIDE_BACKEND] = "backend",
	[XT_SIDE_RECEIVER] = "receiver",
};

static const struct {
	const char *tag; /* for scripts */
	const char *label;
	const char *verdict; /* it follows the name of the process, or else of the place */
	bool is_of_process;
} wordings[XT_PART_KINDS] = {
	[XT_PART_CALL] = { "call", "the sender's call", "was slow to get it into its socket",
			   true },
	[XT_PART_HELD] = { "held", "held by the sender's kernel",
			   "held it back, as TCP does for a full window or an acknowledgement" },
	[XT_PART_BACKEND] = { "backend", "the backend", "was slow to pass it on" },
	[XT_PART_NETWORK] = { "network", "between the hosts",
			      "It was between the hosts, or their clocks differ" },
	[XT_PART_KERNEL] = { "kernel", "the receiver's kernel", "had it in its kernel" },
	[XT_PART_ASLEEP] = { "asleep", "not asked for: the receiver slept",
			     "slept while it lay in the socket", true },
	[XT_PART_SCHEDULING] = { "scheduling", "the guest's own scheduling",
				 "waited for its turn inside the guest", true },
	[XT_PART_BUSY] = { "busy", "not asked for: the receiver was busy",
			   "was busy while it lay in the socket", true },
	[XT_PART_RETURN] = { "return", "the receiver's return",
			     "was slow to take it from its socket", true },
	[XT_PART_CPU_WAIT] = { "cpu-wait", "waiting for a physical CPU",
			       "waited for a physical CPU" },
	[XT_PART_OFFLINE] = { "offline", "offline in Xen", "was offline in Xen" },
	[XT_PART_DEVICE_MODEL] = { "device-model", "waiting for the device model",
				   "waited for its device model (qemu)" },
	[XT_PART_PAUSED] = { "paused", "paused", "was paused" },
	[XT_PART_UNACCOUNTED] = { "unaccounted", "unaccounted for",
				  "The trace does not show where it was" },
};

static const struct xt_sock_event *find_end(const struct xt_explanation *given,
					    const struct xt_part *part)
{
	return part->side == XT_SIDE_SENDER ? given->link->send : given->link->receive;
}

/* The node of a part, or dom0; NULL if it is nowhere in particular. */
static const char *borrow_place(const struct xt_explanation *given, const struct xt_part *part)
{
	if (part->side == XT_SIDE_NONE)
		return NULL;
	if (part->side == XT_SIDE_BACKEND)
		return "dom0";
	return given->trace->runs[find_end(given, part)->run]->name;
}

static const char *borrow_domain_name(const struct xt_explanation *given,
				      const struct xt_part *part, uint32_t domain)
{
	const struct xt_sock_event *end = find_end(given, part);
	const struct xt_known_domain *known =
		xt_domains_find(&given->trace->hosts[end->host].domains, domain, end->tsc);

	return known ? known->name : NULL;
}

static const char *label_part(const struct xt_part *part)
{
	if (part->kind == XT_PART_KERNEL && part->side == XT_SIDE_SENDER)
		return "the sender's kernel";
	if (part->kind == XT_PART_ASLEEP && part->side == XT_SIDE_SENDER)
		return "its vCPU slept";
	if (part->kind == XT_PART_BUSY && part->side == XT_SIDE_SENDER)
		return "its vCPU ran";
	return wordings[part->kind].label;
}

static void add_holder(struct xt_buffer *out, const struct xt_explanation *given,
		       const struct xt_part *part, const struct xt_cpu_holder *holder)
{
	const char *name = borrow_domain_name(given, part, holder->id);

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

/* The largest part; or NULL if the clocks leave no time to share out. */
static const struct xt_part *find_culprit(const struct xt_explanation *given)
{
	return xt_link_latency(given->link) > 0 ? xt_path_find_largest(given->path, NULL) : NULL;
}

static void add_main_holder(struct xt_buffer *out, const struct xt_explanation *given,
			    const struct xt_part *part)
{
	if (!part->holder_count || part->holders->cycles <= (uint64_t)part->cycles / 2)
		return;
	xt_buffer_printf(out, part->kind == XT_PART_PAUSED ? " " : ", ");
	if (part->holders->cycles < (uint64_t)part->cycles)
		xt_buffer_printf(out, "mostly ");
	add_holder(out, given, part, part->holders);
}

void xt_format_message_verdict(struct xt_buffer *out, const struct xt_explanation *given)
{
	const struct xt_trace *trace = given->trace;
	const struct xt_part *part = find_culprit(given);

	if (!part) {
		xt_buffer_printf(out, "The clocks do not put the receive after the send.");
		return;
	}
	if (wordings[part->kind].is_of_process)
		xt_buffer_printf(out, "%s ", xt_format_process(trace, find_end(given, part)).text);
	else if (part->side != XT_SIDE_NONE)
		xt_buffer_printf(out, "%s ", borrow_place(given, part));
	xt_buffer_printf(out, "%s", wordings[part->kind].verdict);
	add_main_holder(out, given, part);
	xt_buffer_printf(out, ": %s of the message's %s.",
			 xt_format_latency(trace, part->cycles).text,
			 xt_format_latency(trace, xt_link_latency(given->link)).text);
}

void xt_format_stay_verdict(struct xt_buffer *out, const struct xt_explanation *given)
{
	const struct xt_part *part = xt_path_find_largest(given->path, NULL);

	if (!part || part->kind == XT_PART_UNACCOUNTED)
		return;
	xt_buffer_printf(out, " For %s of it, ",
			 xt_format_latency(given->trace, part->cycles).text);
	if (part->kind == XT_PART_ASLEEP || part->kind == XT_PART_BUSY)
		xt_buffer_printf(out, "%s", label_part(part));
	else
		xt_buffer_printf(out, "it %s", wordings[part->kind].verdict);
	add_main_holder(out, given, part);
	xt_buffer_printf(out, ".");
}

/* Text has it only if it is longer than the latency. */
static void show_lead_up(struct xt_answer *answer, const struct xt_explanation *given)
{
	const struct xt_trace *trace = given->trace;
	const struct xt_lead_up *lead_up = given->lead_up;
	const struct xt_part *part = xt_path_find_largest(&lead_up->path, NULL);
	struct xt_buffer verdict = { 0 };

	if (!part || (int64_t)lead_up->cycles <= xt_link_latency(given->link))
		return;
	xt_answer_line(answer, "Before that, %s took %s from its receive at %s to this send.",
		       xt_format_process(trace, &lead_up->receive).text,
		       xt_format_cycles(lead_up->cycles, trace->cpu_khz).text,
		       xt_sock_event_name(trace, &lead_up->receive).text);
	xt_format_stay_verdict(&verdict,
			       &(struct xt_explanation){ trace, given->link, &lead_up->path });
	xt_answer_append(answer, "%s", xt_buffer_borrow_text(&verdict));
	xt_answer_release_buffer(answer, &verdict);
}

static void show_amount(struct xt_answer *row, const struct xt_explanation *given, int64_t cycles,
			bool is_estimated)
{
	int64_t total = given->whole ?: xt_link_latency(given->link);

	xt_answer_show(row, "TIME", "%s%s", is_estimated ? "~" : "",
		       xt_format_latency(given->trace, cycles).text);
	if (total > 0)
		xt_answer_show(row, "SHARE", "%.1f%%", 100 * (double)cycles / (double)total);
	else
		xt_answer_show(row, "SHARE", "-");
}

/* Text has them after the part's label. */
static void add_holders(struct xt_answer *row, const struct xt_explanation *given,
			const struct xt_part *part)
{
	struct xt_answer *list = xt_answer_add_list(row, "holders");
	struct xt_buffer text = { 0 };

	for (size_t i = 0; i < part->holder_count; i++) {
		const struct xt_cpu_holder *holder = &part->holders[i];
		struct xt_answer *object = xt_answer_add_object(list, NULL);
		bool is_thread = part->kind == XT_PART_SCHEDULING;

		xt_answer_set(object, is_thread ? "tid" : "domain", XT_AS_ID(holder->id));
		xt_answer_set(object, is_thread ? "comm" : "name",
			      XT_AS_TEXT(is_thread ? holder->comm
						   : borrow_domain_name(given, part, holder->id)));
		xt_answer_set(object, "duration_ns", xt_cycles_as_ns(given->trace, holder->cycles));
		if (i >= HOLDERS_IN_TEXT)
			continue;
		xt_buffer_printf(&text, i ? "; " : ", ");
		add_holder(&text, given, part, holder);
		if (holder->cycles != (uint64_t)part->cycles)
			xt_buffer_printf(
				&text, " for %s",
				xt_format_cycles(holder->cycles, given->trace->cpu_khz).text);
	}
	if (part->holder_count > HOLDERS_IN_TEXT)
		xt_buffer_printf(&text, "; and %zu more", part->holder_count - HOLDERS_IN_TEXT);
	xt_answer_show(row, "PART", "%s%s", label_part(part), xt_buffer_borrow_text(&text));
	xt_answer_release_buffer(row, &text);
}

void xt_render_part(struct xt_answer *row, const struct xt_explanation *given,
		    const struct xt_part *part)
{
	const struct xt_trace *trace = given->trace;
	uint64_t before = given->before;

	/* Rounding the running sum, and not each part, keeps them adding up to the whole. */
	for (const struct xt_part *earlier = given->path->parts; earlier < part; earlier++)
		before += earlier->cycles;

	uint64_t ns = (uint64_t)xt_latency_to_ns(trace, (int64_t)(before + part->cycles)) -
		      xt_latency_to_ns(trace, (int64_t)before);
	xt_answer_set(row, "part", XT_AS_TEXT(wordings[part->kind].tag));
	xt_answer_set(row, "label", XT_AS_TEXT(label_part(part)));
	xt_answer_set(row, "side", XT_AS_TEXT(side_tags[part->side]));
	xt_answer_put(row, "node", "WHERE", XT_AS_TEXT(borrow_place(given, part)));
	xt_answer_set(row, "duration_ns", XT_AS_NS(ns));
	xt_answer_set(row, "first_ns", xt_cycles_as_ns(trace, part->first_time));
	xt_answer_set(row, "last_ns", xt_cycles_as_ns(trace, part->last_time));
	xt_answer_set(row, "estimated", XT_AS_BOOL(part->is_estimated));
	show_amount(row, given, part->cycles, part->is_estimated);
	add_holders(row, given, part);
}

static struct xt_answer *add_parts(struct xt_answer *parent, const char *headings,
				   const struct xt_explanation *given,
				   const struct xt_message_path *path)
{
	struct xt_answer *table = xt_answer_add_table(parent, "parts", headings);
	const struct xt_explanation own = { given->trace, given->link, path };

	for (size_t i = 0; i < path->part_count; i++)
		xt_render_part(xt_answer_add_row(table), &own, &path->parts[i]);
	return table;
}

static void show_total(struct xt_answer *table, const struct xt_explanation *given)
{
	struct xt_answer *row = xt_answer_add_row(table);
	uint64_t bound = xt_link_bound(given->link);
	bool has_estimates = false;

	show_amount(row, given, xt_link_latency(given->link), false);
	if (bound == UINT64_MAX)
		xt_answer_show(row, "PART", "in all; nothing bounds the clocks' error");
	else
		xt_answer_show(row, "PART", "in all; the clocks agree to within %s",
			       xt_format_cycles(bound, given->trace->cpu_khz).text);
	for (size_t i = 0; i < given->path->part_count; i++)
		has_estimates |= given->path->parts[i].is_estimated;
	if (has_estimates)
		xt_answer_line(table, "~ Only runstates say where the message then was.");
}

static void set_largest(struct xt_answer *answer, const struct xt_explanation *given)
{
	const struct xt_part *culprit = find_culprit(given);

	if (culprit)
		xt_render_part(xt_answer_add_object(answer, "largest"), given, culprit);
	else
		xt_answer_set(answer, "largest", XT_AS_NULL);
}

static void set_lead_up(struct xt_answer *answer, const struct xt_explanation *given)
{
	const struct xt_lead_up *lead_up = given->lead_up;

	if (!lead_up->receive.exists) {
		xt_answer_set(answer, "lead_up", XT_AS_NULL);
		return;
	}

	struct xt_answer *object = xt_answer_add_object(answer, "lead_up");
	xt_render_sock_event(object, "receive", given->trace, &lead_up->receive);
	xt_answer_set(object, "duration_ns", xt_cycles_as_ns(given->trace, lead_up->cycles));
	add_parts(object, NULL, given, &lead_up->path);
}

void xt_show_sock_event(struct xt_answer *answer, const char *label, const struct xt_trace *trace,
			const struct xt_sock_event *end)
{
	xt_answer_show(answer, label, "%s  %s  %s", xt_sock_event_name(trace, end).text,
		       xt_format_process(trace, end).text, xt_format_call(end).text);
}

void xt_caution_list_add(void *context, const struct xt_error *caution)
{
	struct xt_caution_list *cautions = context;
	struct xt_answer *object = xt_answer_add_object(cautions->list, NULL);

	if (!cautions->count++) {
		xt_answer_blank_line(object);
		xt_answer_line(object, "Take care:");
	}
	xt_answer_set(object, "tag", XT_AS_TEXT(caution->tag));
	xt_answer_set(object, "text", XT_AS_TEXT(caution->text));
	xt_answer_line(object, "- %s", caution->text);
}

void xt_list_link_cautions(const struct xt_explanation *given, const struct xt_notes *cautions)
{
	const struct xt_link *link = given->link;
	const struct xt_part *first = find_culprit(given);
	const struct xt_part *second = xt_path_find_largest(given->path, first);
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

void xt_list_path_cautions(const struct xt_explanation *given, const struct xt_notes *cautions)
{
	const struct xt_message_path *path = given->path;
	struct xt_label unseen = xt_format_cycles(path->unseen_cycles, given->trace->cpu_khz);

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
	if (path->lacks_arrival)
		xt_note(cautions, "unknown-arrival",
			"When it reached the socket is not known, so its way there is unaccounted for.");
	if (path->lacks_waking)
		xt_note(cautions, "unknown-waking",
			"When the receiver was woken and ran again is not known, so its return includes that.");
	XT_EACH (part, path->parts, path->part_count) {
		if (part->kind == XT_PART_SCHEDULING && path->lacks_threads && part->cycles > 0 &&
		    (double)part->cycles >= NOTABLE_SHARE * (double)xt_link_latency(given->link))
			xt_note(cautions, "no-threads",
				"`record --threads` would name the threads that had the vCPU instead.");
	}
}

void xt_render_explanation(struct xt_answer *answer, const struct xt_explanation *given)
{
	struct xt_buffer verdict = { 0 };

	xt_format_message_verdict(&verdict, given);
	xt_answer_line(answer, "%s", xt_buffer_borrow_text(&verdict));
	show_lead_up(answer, given);
	xt_answer_blank_line(answer);
	xt_render_message(answer, given->trace, given->link);
	xt_show_sock_event(answer, "From", given->trace, given->link->send);
	xt_show_sock_event(answer, "To", given->trace, given->link->receive);
	xt_answer_blank_line(answer);

	struct xt_answer *parts = add_parts(answer, ">TIME >SHARE WHERE PART", given, given->path);
	if (xt_answer_is_text(answer))
		show_total(parts, given);
	else
		set_largest(answer, given);
	xt_answer_set(answer, "verdict", XT_AS_TEXT(xt_buffer_borrow_text(&verdict)));
	xt_answer_release_buffer(answer, &verdict);
	set_lead_up(answer, given);

	struct xt_caution_list cautions = { xt_answer_add_list(answer, "cautions") };
	xt_list_link_cautions(given, &(struct xt_notes){ xt_caution_list_add, &cautions });
	xt_list_path_cautions(given, &(struct xt_notes){ xt_caution_list_add, &cautions });
}
