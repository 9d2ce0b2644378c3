/* `xentrail flows`: who talked to whom, how much and how fast; or every message. */
#include "dom0/cli/commands.h"
#include "dom0/cli/flows_output.h"
#include "dom0/cli/reading.h"
#include "dom0/cli/sock_events.h"
#include "dom0/render/table.h"
#include "dom0/trace/trace_nodes.h"

enum {
	KEY_TOP = XT_KEY_OF_COMMAND,
	KEY_MESSAGES,
	DEFAULT_TOP = 10,
};

struct request {
	struct xt_reading reading;
	uint64_t top;
	bool lists_messages;
	const struct xt_trace *trace;
	struct xt_json json;
};

static void print_json_line(struct request *request, json_t *object)
{
	request->json.oom |= xt_json_print(&request->json, object) != 0;
}

static void list_link(void *context, const struct xt_link *link)
{
	struct request *request = context;
	const struct xt_trace *trace = request->trace;

	if (!link->send->is_chosen && !link->receive->is_chosen)
		return;
	if (request->reading.as_json) {
		print_json_line(request, xt_link_json(&request->json, trace, link));
		return;
	}
	xt_print_line("%s %s > %s %s  bytes=%u latency=%s%s%s",
		      xt_sock_event_name(trace, link->send).text,
		      xt_sock_event_format_process(trace, link->send).text,
		      xt_sock_event_name(trace, link->receive).text,
		      xt_sock_event_format_process(trace, link->receive).text, link->bytes,
		      xt_format_latency(trace, xt_link_latency(link)).text,
		      xt_sock_event_peeks(link->receive) ? " peek" : "",
		      link->is_inferred ? " inferred" : "");
}

static void list_unlinked(void *context, const struct xt_sock_event *end, uint32_t bytes,
			  enum xt_unlinked reason)
{
	struct request *request = context;
	struct xt_json *json = &request->json;
	const struct xt_trace *trace = request->trace;

	if (!end->is_chosen)
		return;
	if (!request->reading.as_json) {
		xt_print_line("%s%s %s%s  bytes=%u %s", end->is_receive ? "? > " : "",
			      xt_sock_event_name(trace, end).text,
			      xt_sock_event_format_process(trace, end).text,
			      end->is_receive ? "" : " > ?", bytes, xt_unlinked_tags[reason]);
		return;
	}

	json_t *object = json_object();
	xt_json_set(json, object, "send", json_null());
	xt_json_set(json, object, "receive", json_null());
	xt_json_set(json, object, end->is_receive ? "receive" : "send",
		    xt_sock_event_json(json, trace, end));
	xt_json_set(json, object, "bytes", xt_json_count(bytes));
	xt_json_set(json, object, "reason", json_string(xt_unlinked_tags[reason]));
	print_json_line(request, object);
}

static int list_messages(struct request *request, struct xt_cursor *cursor, struct xt_error *err)
{
	request->trace = cursor->trace;
	request->json.is_one_line = true;
	xt_reading_begin_streaming(&request->reading);

	int result = xt_match(
		cursor, &(struct xt_match_listener){ NULL, list_link, list_unlinked, request },
		err);
	return result == 0 && request->json.oom ? XT_FAIL_MEMORY(err) : result;
}

static void explain_full_tables(const struct xt_trace *trace, const struct xt_totals *totals)
{
	const struct xtp_map *maps[] = { &totals->processes, &totals->connections };
	const char *const names[] = { "processes", "connections" };

	for (size_t i = 0; i < XT_COUNT(maps); i++) {
		if (maps[i]->refusals)
			xt_note(&trace->options.capture.notes, "limit",
				"only the first %s %s have rows, and %s later calls or messages are in none; the totals have them, and --from chooses a later time",
				xt_format_count(maps[i]->count).text, names[i],
				xt_format_count(maps[i]->refusals).text);
	}
}

static int sum_up(struct request *request, struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_totals totals = { .most_extremes = xt_min(request->top, XT_TOTALS_MAX_EXTREMES) };
	const struct xt_trace *trace = cursor->trace;

	int result = xt_totals_gather(&totals, cursor, err);
	xt_reading_end_progress(&request->reading);
	if (result == 0 &&
	    (request->reading.as_json ? xt_flows_print_json(cursor, &totals)
				      : xt_flows_print_text(trace, &totals, request->top)))
		result = XT_FAIL_MEMORY(err);
	if (result == 0) {
		explain_full_tables(trace, &totals);
		xt_flows_explain_early(trace, &totals);
	}
	xt_totals_release(&totals);
	return result;
}

static int answer(struct xt_reading *reading, struct xt_cursor *cursor, struct xt_error *err)
{
	struct request *request = (struct request *)reading;

	if (xt_require_traffic(cursor, err) ||
	    (request->lists_messages ? list_messages : sum_up)(request, cursor, err))
		return -EIO;
	xt_trace_explain_node_losses(cursor->trace);
	return 0;
}

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct request *request = context;

	request->lists_messages |= key == KEY_MESSAGES;
	if (key != KEY_TOP)
		return xt_reading_apply(&request->reading, key, value, err);
	if (xt_parse_count(value, &request->top, err))
		return -EINVAL;
	request->top = request->top ?: SIZE_MAX;
	return 0;
}

int xt_command_flows(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_option options[] = {
		{ KEY_TOP, "top", "N", "show N rows of each table (10; 0 for all)", false },
		{ KEY_MESSAGES, "messages", NULL,
		  "instead, a line for each message, and for each\nend that has bytes with no link",
		  false },
		{ XT_KEY_JSON, "json", NULL, "print JSON", false },
		{ 0 },
	};
	static const struct xt_syntax syntax = {
		.command = "xentrail flows",
		.operands = "RECORDING...",
		.about =
			"List the processes and connections of a recording made with --sockets, with their\n"
			"bytes and latency, and the slowest messages. A RECORDING may be a folder of several.",
		.examples = "xentrail flows talk",
		.manual = "xentrail-flows(1)",
		.options = options,
		.shared_options = xt_reading_options,
		.apply = apply,
	};
	struct request request = { .reading.console = console, .top = DEFAULT_TOP };

	return xt_reading_main(&request.reading, &syntax, argc, argv, answer);
}
