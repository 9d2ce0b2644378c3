#include "dom0/cli/steps.h"

#include <inttypes.h>

#include "dom0/export/event_context.h"
#include "dom0/render/table.h"
#include "formats/base/text.h"

/* Take one from the front of @lines, without its end. */
static struct xt_span take_line(struct xt_span *lines)
{
	const uint8_t *end = memchr(lines->data, '\n', lines->len);
	struct xt_span line = { lines->data, end - lines->data };

	*lines = (struct xt_span){ end + 1, lines->len - line.len - 1 };
	return line;
}

static void print_end(const struct xt_trace *trace, const struct xt_sock_event *end)
{
	char thread[32] = "";

	if (end->tid != end->pid)
		snprintf(thread, sizeof(thread), " thread %" PRIu32, end->tid);
	xt_print_line("%-9s %s  %s%s", end->is_receive ? "Received" : "Sent",
		      xt_sock_event_name(trace, end).text,
		      xt_sock_event_format_process(trace, end).text, thread);
	xt_print_line("          %s", xt_sock_event_format_call(end).text);
}

static void print_link(const struct xt_trace *trace, const struct xt_peer *peer)
{
	const struct xt_link link = xt_message_borrow_link(&peer->message);
	uint64_t bound = xt_link_bound(&link);
	bool has_bound = bound != UINT64_MAX;

	xt_print_line("          %s %s in common; latency %s, %s%s",
		      xt_format_count(link.bytes).text, link.bytes == 1 ? "byte" : "bytes",
		      xt_format_latency(trace, xt_link_latency(&link)).text,
		      has_bound ? "clock bound " : "by the wall clocks of two hosts",
		      has_bound ? xt_format_cycles(bound, trace->cpu_khz).text : "");
	if (link.is_inferred)
		xt_print_line(
			"          The link is %s: another datagram is like this one, or may be.",
			peer->is_rival ? "possible, but less likely" : "inferred");
}

static void print_stack(struct xt_span frames)
{
	struct xt_socket_frame frame;

	if (frames.len)
		puts("  Stack");
	while (xt_socket_take_frame(&frames, &frame)) {
		char address[24];
		char line[16] = "";

		snprintf(address, sizeof(address), "0x%" PRIx64, frame.address);
		if (frame.line)
			snprintf(line, sizeof(line), ":%" PRIu32, frame.line);
		xt_print_line("    %s%s%s%s", *frame.function ? frame.function : address,
			      *frame.file ? "  " : "", frame.file, line);
	}
}

static int print_payload(struct xt_span payload)
{
	struct xt_buffer quoted = { 0 };

	if (!payload.len)
		return 0;
	xt_text_quote(&quoted, (const char *)payload.data, payload.len, XT_TEXT_FOR_TERMINAL);
	printf("  Payload\n    %s\n", xt_buffer_borrow_text(&quoted));

	int result = quoted.failed ? -ENOMEM : 0;
	xt_buffer_release(&quoted);
	return result;
}

static void print_lines(const struct xt_event_context *nearby)
{
	struct xt_span lines = xt_buffer_borrow(&nearby->lines);

	puts("  Around it, in that process");
	for (size_t number = 0; lines.len; number++) {
		struct xt_span line = take_line(&lines);

		printf("  %c %.*s\n", number == nearby->own_line ? '>' : ' ', (int)line.len,
		       line.data);
	}
}

/* In `dump`, with all its numbers and its stack, it would fill several lines of a terminal. */
static void add_short_line(struct xt_buffer *lines, const struct xt_trace *trace,
			   const struct xt_sock_event *end)
{
	struct xt_sock_event_text name = xt_sock_event_name(trace, end);
	struct xt_sock_event_text call = xt_sock_event_format_call(end);

	xt_text_escape(lines, name.text, strlen(name.text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(lines, "  thread %" PRIu32 "  ", end->tid);
	xt_text_escape(lines, call.text, strlen(call.text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(lines, "\n");
}

static int print_in_full(const struct xt_steps *steps, const struct xt_peers *step,
			 struct xt_error *err)
{
	struct xt_event_context nearby = { steps->context, XT_LINES_TEXT, add_short_line };
	const struct xt_sock_event *other = xt_peers_borrow(step, 0);

	int result = xt_event_context_gather(&nearby, other, steps->cursor, err);
	if (result == 0) {
		print_end(steps->cursor->trace, other);
		print_link(steps->cursor->trace, step->list);
		print_stack(xt_buffer_borrow(&nearby.frames));
		if (print_payload(xt_buffer_borrow(&nearby.payload)))
			result = XT_FAIL_MEMORY(err);
		if (steps->context)
			print_lines(&nearby);
	}
	xt_event_context_release(&nearby);
	return result;
}

static int print_step(const struct xt_steps *steps, const struct xt_peers *step,
		      struct xt_error *err)
{
	const struct xt_trace *trace = steps->cursor->trace;

	if (step > steps->list)
		printf("\n%s that, in the same thread:\n",
		       step->own.is_receive ? "Before" : "After");
	print_end(trace, &step->own);
	if (step->total == 1 && print_in_full(steps, step, err))
		return -EIO;
	if (step->total > 1 && xt_flow_query_print_peers(steps->query, trace, step))
		return XT_FAIL_MEMORY(err);
	if (step->has_reason)
		xt_print_line("No link for %s of its bytes, because %s. [%s]",
			      step->unlinked_bytes == step->own.bytes
				      ? "any"
				      : xt_format_count(step->unlinked_bytes).text,
			      xt_unlinked_explain(trace, &step->own, step->reason),
			      xt_unlinked_tags[step->reason]);
	return 0;
}

static void set_nearby(struct xt_json *json, json_t *object, const struct xt_event_context *nearby)
{
	json_t *stack = xt_json_set(json, object, "stack", json_array());
	json_t *payload = xt_json_set(json, object, "payload", json_array());
	json_t *around = xt_json_set(json, object, "around", json_array());
	struct xt_span frames = xt_buffer_borrow(&nearby->frames);
	struct xt_span lines = xt_buffer_borrow(&nearby->lines);
	struct xt_socket_frame frame;

	while (xt_socket_take_frame(&frames, &frame)) {
		json_t *each = xt_json_append(json, stack, json_object());

		xt_json_set(json, each, "address", json_sprintf("0x%" PRIx64, frame.address));
		xt_json_set(json, each, "function",
			    xt_json_text(*frame.function ? frame.function : NULL));
		xt_json_set(json, each, "file", xt_json_text(*frame.file ? frame.file : NULL));
		xt_json_set(json, each, "line",
			    frame.line ? xt_json_count(frame.line) : json_null());
	}
	for (size_t i = 0; i < nearby->payload.len; i++)
		xt_json_append(json, payload, json_integer(nearby->payload.data[i]));
	while (lines.len)
		xt_json_append(json, around, xt_json_verbatim(take_line(&lines)));
}

static int add_step(struct xt_json *json, json_t *list, const struct xt_steps *steps,
		    const struct xt_peers *step, struct xt_error *err)
{
	const struct xt_trace *trace = steps->cursor->trace;
	struct xt_event_context nearby = { steps->context, XT_LINES_JSON };
	json_t *object = xt_json_append(json, list, json_object());
	int result = 0;

	xt_json_set(json, object, "from", xt_sock_event_json(json, trace, &step->own));

	json_t *others = xt_json_set(json, object, "others", json_array());
	for (size_t i = 0; i < step->count; i++)
		xt_json_append(json, others,
			       xt_flow_query_peer_json(json, steps->query, trace, step, i));
	if (step->total == 1)
		result = xt_event_context_gather(&nearby, xt_peers_borrow(step, 0), steps->cursor,
						 err);
	if (step->total == 1 && result == 0)
		set_nearby(json, json_array_get(others, 0), &nearby);
	xt_event_context_release(&nearby);
	xt_json_set(json, object, "has_more", json_boolean(step->total > step->count));
	xt_json_set(json, object, "unlinked_bytes", xt_json_count(step->unlinked_bytes));
	xt_json_set(json, object, "reason",
		    xt_json_text(step->has_reason ? xt_unlinked_tags[step->reason] : NULL));
	return result;
}

static int print_json(const struct xt_steps *steps, struct xt_error *err)
{
	struct xt_json json = { 0 };
	json_t *root = json_object();
	json_t *list = xt_json_set(&json, root, "steps", json_array());

	for (size_t i = 0; i < steps->count; i++) {
		if (add_step(&json, list, steps, &steps->list[i], err)) {
			json_decref(root);
			return -EIO;
		}
	}
	return xt_json_print(&json, root) ? XT_FAIL_MEMORY(err) : 0;
}

int xt_steps_print(const struct xt_steps *steps, struct xt_error *err)
{
	if (steps->query->reading.as_json)
		return print_json(steps, err);
	for (size_t i = 0; i < steps->count; i++) {
		if (print_step(steps, &steps->list[i], err))
			return -EIO;
	}
	return 0;
}
