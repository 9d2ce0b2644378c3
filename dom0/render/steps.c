#include "dom0/render/steps.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "dom0/export/event_context.h"
#include "formats/base/text.h"

#define SAFE_IN_SHELL XT_WORD_CHARACTERS "-+=./:,@%"

/* A guest chose its node's name, and the command is there to be pasted into root's shell. */
static void add_word(struct xt_buffer *out, const char *word)
{
	const char *quote = word[strspn(word, SAFE_IN_SHELL)] ? "'" : "";

	xt_buffer_printf(out, " %s", quote);
	for (; *word; word++)
		xt_buffer_printf(out, *word == '\'' ? "'\\%c'" : "%c", *word);
	xt_buffer_printf(out, "%s", quote);
}

static void add_event(struct xt_buffer *out, const char *option, const struct xt_trace *trace,
		      const struct xt_sock_event *end, bool is_numbered)
{
	struct xt_sock_event_text name = xt_sock_event_name(trace, end);
	size_t len = strlen(name.text);

	if (!end->twin && is_numbered)
		snprintf(name.text + len, sizeof(name.text) - len, "#1");
	add_word(out, option);
	add_word(out, name.text);
}

/* The command that begins at @own and, unless it is NULL, goes to @other. */
static void put_command(struct xt_answer *object, struct xt_flow_command command,
			const struct xt_sock_event *own, const struct xt_sock_event *other,
			const char *remark)
{
	const struct xt_trace *trace = command.trace;
	const struct xt_event_name *named = command.event;
	struct xt_buffer line = { 0 };

	xt_buffer_printf(&line, "%s", command.name);
	/* Where a name has fitted several events of one ns, even the first needs its number. */
	add_event(&line, "--event", trace, own, *named->node && (!other || named->number));
	if (other)
		add_event(&line, "--other", trace, other, *command.other->node);
	if (command.request->are_separate)
		add_word(&line, "--separate");
	for (size_t i = 0; i < command.request->paths.count; i++)
		add_word(&line, command.request->paths.list[i]);
	xt_answer_set(object, "command", XT_AS_TEXT(xt_buffer_borrow_text(&line)));
	if (remark) {
		xt_answer_line(object, "  %s  %s%s", xt_format_process(trace, other ?: own).text,
			       xt_format_call(other ?: own).text, remark);
		xt_answer_line(object, "    %s", xt_buffer_borrow_text(&line));
	}
	xt_answer_release_buffer(object, &line);
}

void xt_render_place_choices(struct xt_answer *answer, struct xt_flow_command command,
			     const struct xt_selection *places)
{
	struct xt_answer *list = xt_answer_add_list(answer, "choices");

	xt_answer_line(answer, "%s%zu %s:", places->has_more ? "Many places fit; here are " : "",
		       places->count, places->has_more ? "of them" : "places fit");
	XT_EACH (end, places->list, places->count)
		put_command(xt_render_sock_event(list, NULL, command.trace, end), command, end,
			    NULL, "");
	xt_answer_set(answer, "has_more", XT_AS_BOOL(places->has_more));
}

struct xt_answer *xt_render_peers(struct xt_answer *parent, const char *key,
				  struct xt_flow_command command, const struct xt_peers *peers)
{
	const struct xt_trace *trace = command.trace;
	const char *kind = peers->own.is_receive ? "sends" : "receives";
	struct xt_answer *list = xt_answer_add_list(parent, key);
	struct xt_answer *object = NULL;

	if (peers->total > peers->count)
		xt_answer_line(list, "%s %s fit; here are %zu of them:",
			       xt_format_count(peers->total).text, kind, peers->count);
	else if (peers->total > 1)
		xt_answer_line(list, "%zu %s fit:", peers->count, kind);
	for (size_t i = 0; i < peers->count; i++) {
		const struct xt_peer *peer = &peers->list[i];
		const struct xt_link link = xt_message_borrow_link(&peer->message);
		const char *remark = peer->is_rival	? "  (less likely)"
				     : link.is_inferred ? "  (inferred)"
							: "";

		object = xt_render_sock_event(list, NULL, trace, xt_peers_borrow(peers, i));

		struct xt_answer *shared = xt_answer_add_object(object, "link");
		xt_render_link(shared, trace, &link);
		xt_answer_set(shared, "is_rival", XT_AS_BOOL(peer->is_rival));
		put_command(object, command, &peers->own, xt_peers_borrow(peers, i),
			    peers->total > 1 ? remark : NULL);
	}
	xt_answer_set(parent, "has_more", XT_AS_BOOL(peers->total > peers->count));
	return object;
}

static void show_end(struct xt_answer *answer, const struct xt_trace *trace,
		     const struct xt_sock_event *end)
{
	xt_answer_line(answer, "%-9s %s  %s", end->is_receive ? "Received" : "Sent",
		       xt_sock_event_name(trace, end).text, xt_format_process(trace, end).text);
	if (end->tid != end->pid)
		xt_answer_append(answer, " thread %" PRIu32, end->tid);
	xt_answer_line(answer, "          %s", xt_format_call(end).text);
}

static void show_link(struct xt_answer *answer, const struct xt_trace *trace,
		      const struct xt_peer *peer)
{
	const struct xt_link link = xt_message_borrow_link(&peer->message);
	uint64_t bound = xt_link_bound(&link);

	xt_answer_line(answer, "          %s %s in common; latency %s, ",
		       xt_format_count(link.bytes).text, link.bytes == 1 ? "byte" : "bytes",
		       xt_format_latency(trace, xt_link_latency(&link)).text);
	if (bound == UINT64_MAX)
		xt_answer_append(answer, "by the wall clocks of two hosts");
	else
		xt_answer_append(answer, "clock bound %s",
				 xt_format_cycles(bound, trace->cpu_khz).text);
	if (link.is_inferred)
		xt_answer_line(
			answer,
			"          The link is %s: another datagram is like this one, or may be.",
			peer->is_rival ? "possible, but less likely" : "inferred");
}

static void add_stack(struct xt_answer *object, struct xt_span frames)
{
	struct xt_answer *stack = xt_answer_add_list(object, "stack");
	struct xt_socket_frame frame;

	if (frames.len)
		xt_answer_line(stack, "  Stack");
	while (xt_socket_take_frame(&frames, &frame)) {
		struct xt_answer *each = xt_answer_add_object(stack, NULL);

		xt_answer_set(each, "address", XT_AS(ADDRESS, frame.address));
		xt_answer_set(each, "function",
			      XT_AS_TEXT(*frame.function ? frame.function : NULL));
		xt_answer_set(each, "file", XT_AS_TEXT(*frame.file ? frame.file : NULL));
		xt_answer_set(each, "line", XT_IF_KNOWN(frame.line, XT_AS_ID(frame.line)));
		xt_answer_line(each, "    %s", frame.function);
		if (!*frame.function)
			xt_answer_append(each, "0x%" PRIx64, frame.address);
		if (*frame.file)
			xt_answer_append(each, "  %s", frame.file);
		if (frame.line)
			xt_answer_append(each, ":%" PRIu32, frame.line);
	}
}

static void add_payload(struct xt_answer *object, struct xt_span payload)
{
	struct xt_answer *bytes = xt_answer_add_list(object, "payload");
	struct xt_buffer quoted = { 0 };

	if (!payload.len)
		return;
	for (size_t i = 0; i < payload.len; i++)
		xt_answer_set(bytes, NULL, XT_AS_ID(payload.data[i]));
	xt_text_quote(&quoted, (const char *)payload.data, payload.len, XT_TEXT_FOR_TERMINAL);
	xt_answer_line(bytes, "  Payload");
	xt_answer_line(bytes, "    %s", xt_buffer_borrow_text(&quoted));
	xt_answer_release_buffer(bytes, &quoted);
}

/* The lines are in the answer's own form. It cuts them apart in place. */
static void add_nearby(struct xt_answer *object, struct xt_event_context *nearby)
{
	struct xt_answer *around = xt_answer_add_list(object, "around");
	char *line = (char *)nearby->lines.data;

	if (nearby->context)
		xt_answer_line(around, "  Around it, in that process");
	for (size_t number = 0, left = nearby->lines.len; left; number++) {
		char *end = memchr(line, '\n', left);

		assert(end);
		*end++ = '\0';
		xt_answer_set(around, NULL, XT_AS(VERBATIM, .text = line));
		if (nearby->context)
			xt_answer_line(around, "  %c %s", number == nearby->own_line ? '>' : ' ',
				       line);
		left -= end - line;
		line = end;
	}
}

/* In `dump`, with all its numbers and its stack, it would fill several lines of a terminal. */
static void add_short_line(struct xt_buffer *lines, const struct xt_trace *trace,
			   const struct xt_sock_event *end)
{
	struct xt_sock_event_text name = xt_sock_event_name(trace, end);
	struct xt_sock_event_text call = xt_format_call(end);

	xt_text_escape(lines, name.text, strlen(name.text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(lines, "  thread %" PRIu32 "  ", end->tid);
	xt_text_escape(lines, call.text, strlen(call.text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(lines, "\n");
}

static int put_only_peer(struct xt_answer *object, struct xt_flow_command command,
			 const struct xt_peers *step, size_t context, struct xt_error *err)
{
	struct xt_event_context nearby =
		xt_answer_is_text(object)
			? (struct xt_event_context){ context, XT_LINES_TEXT, add_short_line }
			: (struct xt_event_context){ context, XT_LINES_JSON };

	int result = xt_event_context_gather(&nearby, xt_peers_borrow(step, 0), command.links, err);
	if (result == 0) {
		show_end(object, command.trace, xt_peers_borrow(step, 0));
		show_link(object, command.trace, step->list);
		add_stack(object, xt_buffer_borrow(&nearby.frames));
		add_payload(object, xt_buffer_borrow(&nearby.payload));
		add_nearby(object, &nearby);
	}
	xt_event_context_release(&nearby);
	return result;
}

int xt_render_steps(struct xt_answer *answer, struct xt_flow_command command,
		    const struct xt_peers *steps, size_t count, size_t context,
		    struct xt_error *err)
{
	const struct xt_trace *trace = command.trace;
	struct xt_answer *list = xt_answer_add_list(answer, "steps");

	XT_EACH (step, steps, count) {
		struct xt_answer *object = xt_answer_add_object(list, NULL);
		const char *reason = step->has_reason ? xt_unlinked_tags[step->reason] : NULL;

		if (step > steps) {
			xt_answer_blank_line(object);
			xt_answer_line(object, "%s that, in the same thread:",
				       step->own.is_receive ? "Before" : "After");
		}
		xt_render_sock_event(object, "from", trace, &step->own);
		show_end(object, trace, &step->own);

		struct xt_answer *peer = xt_render_peers(object, "others", command, step);
		if (step->total == 1 && put_only_peer(peer, command, step, context, err))
			return -EIO;
		xt_answer_set(object, "unlinked_bytes", XT_AS_BYTES(step->unlinked_bytes));
		xt_answer_set(object, "reason", XT_AS_TEXT(reason));
		if (reason)
			xt_answer_line(object, "No link for %s of its bytes, because %s. [%s]",
				       step->unlinked_bytes == step->own.bytes
					       ? "any"
					       : xt_format_count(step->unlinked_bytes).text,
				       xt_unlinked_explain(trace, &step->own, step->reason),
				       reason);
	}
	return 0;
}
