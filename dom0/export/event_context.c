#include "dom0/export/event_context.h"

#include "dom0/export/event_format.h"

struct gathering {
	struct xt_event_context *nearby;
	const struct xt_sock_event *sock;
	const struct xt_trace *trace;
	struct xt_event_format *formatter;
	uint64_t first_time; /* from here on there are enough events before it */
	size_t earlier_count;
	size_t line_count;
	bool has_met_own;
	bool is_over;
};

static void drop_first_line(struct gathering *gathering)
{
	struct xt_buffer *lines = &gathering->nearby->lines;
	const uint8_t *newline = lines->failed ? NULL : memchr(lines->data, '\n', lines->len);

	if (newline)
		xt_buffer_consume(lines, newline + 1 - lines->data);
	gathering->line_count--;
}

/* A loss has no thread, and may have been any process's. */
static bool is_of_process(void *context, const struct xt_actor *actor)
{
	const struct xt_sock_event *sock = ((const struct gathering *)context)->sock;

	return actor->run == sock->run && (actor->kind == XT_ACTOR_NONE || actor->pid == sock->pid);
}

static bool is_shown(struct gathering *gathering, const struct xt_flow_event *flow_event)
{
	return is_of_process(gathering, &flow_event->actor) &&
	       xt_event_is_recorded(flow_event->event);
}

static void count_earlier(void *context, const struct xt_flow_event *flow_event)
{
	struct gathering *gathering = context;

	if (flow_event->event->time == gathering->sock->time || !is_shown(gathering, flow_event))
		return;
	gathering->first_time = xt_min(gathering->first_time, flow_event->event->time);
	gathering->is_over = ++gathering->earlier_count >= gathering->nearby->context;
}

static void add_line(void *context, const struct xt_flow_event *flow_event)
{
	struct gathering *gathering = context;
	struct xt_event_context *nearby = gathering->nearby;

	if (gathering->is_over || !is_shown(gathering, flow_event))
		return;
	if (flow_event->socket && xt_sock_event_compare(flow_event->socket, gathering->sock) == 0) {
		const struct xt_socket_event *details = flow_event->details;

		xt_buffer_add(&nearby->frames, details->frames.data, details->frames.len);
		xt_buffer_add(&nearby->payload, details->payload.data, details->payload.len);
		nearby->own_line = gathering->line_count;
		gathering->has_met_own = true;
	}
	if (flow_event->socket && nearby->add_sock_event)
		nearby->add_sock_event(&nearby->lines, gathering->trace, flow_event->socket);
	else
		xt_event_format_add(gathering->formatter, flow_event->event, &nearby->lines);
	gathering->line_count++;
	if (gathering->has_met_own)
		gathering->is_over = gathering->line_count > nearby->own_line + nearby->context;
	else if (gathering->line_count > nearby->context)
		drop_first_line(gathering);
}

int xt_event_context_gather(struct xt_event_context *nearby, const struct xt_sock_event *sock,
			    struct xt_link_table *links, struct xt_error *err)
{
	const struct xt_cursor *cursor = xt_link_table_borrow_cursor(links);
	uint64_t second = (uint64_t)cursor->trace->cpu_khz * 1000;
	struct gathering gathering = {
		nearby,
		sock,
		cursor->trace,
		xt_event_format_create(cursor->trace, cursor->schemas, nearby->style),
		sock->time,
	};
	struct xt_link_search search = { { sock->time - xt_min(second, sock->time), sock->time },
					 true,
					 is_of_process,
					 { count_earlier, &gathering, &gathering.is_over } };

	if (!gathering.formatter)
		return XT_FAIL_MEMORY(err);

	int result = xt_link_table_search(links, &search, err);
	gathering.is_over = false;
	search.range = (struct xt_range){ gathering.first_time, sock->time + second };
	search.goes_back = false;
	search.listener.callback = add_line;
	result = result ?: xt_link_table_search(links, &search, err);
	xt_event_format_destroy(gathering.formatter);
	if (nearby->frames.failed || nearby->payload.failed || nearby->lines.failed)
		return XT_FAIL_MEMORY(err);
	return result;
}

void xt_event_context_release(struct xt_event_context *nearby)
{
	xt_buffer_release(&nearby->frames);
	xt_buffer_release(&nearby->payload);
	xt_buffer_release(&nearby->lines);
}
