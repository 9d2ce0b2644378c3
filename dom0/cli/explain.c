/* `xentrail explain`: where one message's time went. */
#include "dom0/cli/commands.h"
#include "dom0/cli/explanation.h"
#include "dom0/cli/flow_query.h"
#include "dom0/render/table.h"

enum {
	HOLDERS_IN_TEXT = 3,
};

static void add_amount(struct xt_table *table, const struct xt_explanation *explanation,
		       int64_t cycles, bool is_estimated)
{
	int64_t total = xt_link_latency(explanation->link);

	xt_table_add(table, "%s%s", is_estimated ? "~" : "",
		     xt_format_latency(explanation->trace, cycles).text);
	if (total > 0)
		xt_table_add(table, "%.1f%%", 100 * (double)cycles / (double)total);
	else
		xt_table_add(table, "-");
}

static void add_row(struct xt_table *table, const struct xt_explanation *explanation,
		    const struct xt_part *part)
{
	struct xt_buffer text = { 0 };

	xt_buffer_printf(&text, "%s", xt_part_label(part));
	for (size_t i = 0; i < xt_min(part->holder_count, HOLDERS_IN_TEXT); i++) {
		const struct xt_cpu_holder *holder = &part->holders[i];

		xt_buffer_printf(&text, i ? "; " : ", ");
		xt_explanation_add_holder(&text, explanation, part, holder);
		if (holder->cycles != (uint64_t)part->cycles)
			xt_buffer_printf(
				&text, " for %s",
				xt_format_cycles(holder->cycles, explanation->trace->cpu_khz).text);
	}
	if (part->holder_count > HOLDERS_IN_TEXT)
		xt_buffer_printf(&text, "; and %zu more", part->holder_count - HOLDERS_IN_TEXT);
	add_amount(table, explanation, part->cycles, part->is_estimated);
	xt_table_add(table, "%s", xt_explanation_borrow_place(explanation, part) ?: "-");
	xt_table_add(table, "%s", xt_buffer_borrow_text(&text));
	table->cells.failed |= text.failed;
	xt_buffer_release(&text);
}

static int print_parts(const struct xt_explanation *explanation)
{
	const struct xt_message_path *path = explanation->path;
	uint64_t bound = xt_link_bound(explanation->link);
	struct xt_table table = { "rrll" };
	bool has_estimates = false;

	xt_table_add_headings(&table, "TIME SHARE WHERE PART");
	for (size_t i = 0; i < path->part_count; i++) {
		add_row(&table, explanation, &path->parts[i]);
		has_estimates |= path->parts[i].is_estimated;
	}
	add_amount(&table, explanation, xt_link_latency(explanation->link), false);
	xt_table_add(&table, "%s", "");
	if (bound == UINT64_MAX)
		xt_table_add(&table, "in all; nothing bounds the clocks' error");
	else
		xt_table_add(&table, "in all; the clocks agree to within %s",
			     xt_format_cycles(bound, explanation->trace->cpu_khz).text);

	int result = xt_table_print(&table);
	if (has_estimates)
		xt_print_line("~ Only runstates say where the message then was.");
	return result;
}

static void print_end(const struct xt_trace *trace, const char *heading,
		      const struct xt_sock_event *end)
{
	xt_print_line("%-4s  %s  %s  %s", heading, xt_sock_event_name(trace, end).text,
		      xt_sock_event_format_process(trace, end).text,
		      xt_sock_event_format_call(end).text);
}

static void print_caution(void *context, const struct xt_error *caution)
{
	size_t *count = context;

	if (!(*count)++)
		puts("\nTake care:");
	xt_print_line("- %s", caution->text);
}

static int print_text(const struct xt_explanation *explanation, const char *verdict)
{
	struct xt_buffer lead_up = { 0 };

	xt_print_line("%s", verdict);
	xt_explanation_add_lead_up(&lead_up, explanation);
	if (lead_up.len)
		xt_print_line("%s", xt_buffer_borrow_text(&lead_up));
	putchar('\n');
	print_end(explanation->trace, "From", explanation->link->send);
	print_end(explanation->trace, "To", explanation->link->receive);
	putchar('\n');

	int result = print_parts(explanation);
	xt_explanation_list_cautions(explanation,
				     &(struct xt_notes){ print_caution, &(size_t){ 0 } });
	result = lead_up.failed ? -ENOMEM : result;
	xt_buffer_release(&lead_up);
	return result;
}

static json_t *make_holder(struct xt_json *json, const struct xt_explanation *explanation,
			   const struct xt_part *part, const struct xt_cpu_holder *holder)
{
	json_t *object = json_object();

	if (part->kind == XT_PART_SCHEDULING) {
		xt_json_set(json, object, "tid", xt_json_count(holder->id));
		xt_json_set(json, object, "comm", xt_json_text(holder->comm));
	} else {
		xt_json_set(json, object, "domain", xt_json_count(holder->id));
		xt_json_set(
			json, object, "name",
			xt_json_text(xt_explanation_borrow_domain(explanation, part, holder->id)));
	}
	xt_json_set(json, object, "duration_ns",
		    xt_json_count(xt_cycles_to_ns(holder->cycles, explanation->trace->cpu_khz)));
	return object;
}

static json_t *make_part(struct xt_json *json, const struct xt_explanation *explanation,
			 const struct xt_part *part, int64_t ns)
{
	uint32_t khz = explanation->trace->cpu_khz;
	json_t *object = json_object();

	xt_json_set(json, object, "part", json_string(xt_part_tags[part->kind]));
	xt_json_set(json, object, "label", json_string(xt_part_label(part)));
	xt_json_set(json, object, "side", xt_json_text(xt_side_tags[part->side]));
	xt_json_set(json, object, "node",
		    xt_json_text(xt_explanation_borrow_place(explanation, part)));
	xt_json_set(json, object, "duration_ns", json_integer(ns));
	xt_json_set(json, object, "first_ns",
		    xt_json_count(xt_cycles_to_ns(part->first_time, khz)));
	xt_json_set(json, object, "last_ns", xt_json_count(xt_cycles_to_ns(part->last_time, khz)));
	xt_json_set(json, object, "estimated", json_boolean(part->is_estimated));

	json_t *holders = xt_json_set(json, object, "holders", json_array());
	for (size_t i = 0; i < part->holder_count; i++)
		xt_json_append(json, holders,
			       make_holder(json, explanation, part, &part->holders[i]));
	return object;
}

struct document {
	struct xt_json json;
	json_t *cautions;
};

static void add_caution(void *context, const struct xt_error *caution)
{
	struct document *document = context;
	json_t *object = xt_json_append(&document->json, document->cautions, json_object());

	xt_json_set(&document->json, object, "tag", json_string(caution->tag));
	xt_json_set(&document->json, object, "text", xt_json_text(caution->text));
}

static json_t *make_parts(struct xt_json *json, const struct xt_explanation *explanation,
			  const struct xt_message_path *path)
{
	json_t *parts = json_array();
	uint64_t sum = 0;

	/* Rounding the running sum, and not each part, keeps them adding up to the whole. */
	for (const struct xt_part *part = path->parts; part < path->parts + path->part_count;
	     part++) {
		uint64_t before = xt_latency_to_ns(explanation->trace, (int64_t)sum);

		sum += part->cycles;

		int64_t ns = (int64_t)(xt_latency_to_ns(explanation->trace, (int64_t)sum) - before);
		xt_json_append(json, parts, make_part(json, explanation, part, ns));
	}
	return parts;
}

static json_t *make_lead_up(struct xt_json *json, const struct xt_explanation *explanation)
{
	const struct xt_trace *trace = explanation->trace;
	const struct xt_lead_up *lead_up = explanation->lead_up;

	if (!lead_up->receive.serial)
		return json_null();

	json_t *object = json_object();
	xt_json_set(json, object, "receive", xt_sock_event_json(json, trace, &lead_up->receive));
	xt_json_set(json, object, "duration_ns",
		    json_integer(xt_latency_to_ns(trace, (int64_t)lead_up->cycles)));
	xt_json_set(json, object, "parts", make_parts(json, explanation, &lead_up->path));
	return object;
}

static int print_json(const struct xt_explanation *explanation, const char *verdict)
{
	const struct xt_message_path *path = explanation->path;
	const struct xt_part *culprit = xt_explanation_find_culprit(explanation);
	struct document document = { 0 };
	struct xt_json *json = &document.json;
	json_t *root = xt_link_json(json, explanation->trace, explanation->link);
	json_t *parts = xt_json_set(json, root, "parts", make_parts(json, explanation, path));

	xt_json_set(json, root, "largest",
		    culprit ? json_incref(json_array_get(parts, culprit - path->parts))
			    : json_null());
	xt_json_set(json, root, "verdict", xt_json_text(verdict));
	xt_json_set(json, root, "lead_up", make_lead_up(json, explanation));
	document.cautions = xt_json_set(json, root, "cautions", json_array());
	xt_explanation_list_cautions(explanation, &(struct xt_notes){ add_caution, &document });
	return xt_json_print(json, root);
}

static int print_path(const struct xt_explanation *explanation, bool as_json)
{
	struct xt_buffer verdict = { 0 };

	xt_explanation_add_verdict(&verdict, explanation);

	int result =
		(as_json ? print_json : print_text)(explanation, xt_buffer_borrow_text(&verdict));
	result = verdict.failed ? -ENOMEM : result;
	xt_buffer_release(&verdict);
	return result;
}

static int answer(struct xt_reading *reading, struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_message message;

	int result =
		xt_flow_query_find_message((struct xt_flow_query *)reading, cursor, &message, err);
	if (result)
		return result == XT_FLOW_QUERY_HAS_LISTED ? 0 : result;

	const struct xt_link link = xt_message_borrow_link(&message);
	struct xt_message_path path = { 0 };
	struct xt_lead_up lead_up = { 0 };
	result = xt_path_trace(cursor->trace, cursor->schemas, &link, &path, err)
			 ?: xt_lead_up_trace(cursor, link.send, &lead_up, err);
	xt_reading_end_progress(reading);
	if (result == 0 &&
	    print_path(&(struct xt_explanation){ cursor->trace, &link, &path, &lead_up },
		       reading->as_json))
		result = XT_FAIL_MEMORY(err);
	xt_path_release(&path);
	xt_path_release(&lead_up.path);
	return result;
}

int xt_command_explain(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_option options[] = { XT_FLOW_QUERY_OPTIONS, { 0 } };
	static const struct xt_syntax syntax = {
		.command = "xentrail explain",
		.operands = "RECORDING...",
		.about =
			"Say where one message's time went, from the start of its send to its receive.\n"
			"If no place is named, it is the slowest message.",
		.examples = "xentrail explain out\n"
			    "xentrail explain --process db:nginx out",
		.manual = "xentrail-explain(1)",
		.options = options,
		.shared_options = xt_reading_options,
		.apply = xt_flow_query_apply,
	};
	struct xt_flow_query query = { .reading.console = console,
				       .command = syntax.command,
				       .place.wanted = XT_WANTS_EITHER };

	return xt_reading_main(&query.reading, &syntax, argc, argv, answer);
}
