#include "dom0/export/event_context.h"

#include "dom0/export/event_format.h"

struct looking {
	struct xt_event_context *nearby;
	const struct xt_sock_event *end;
	const struct xt_trace *trace;
	struct xt_event_format *formatter;
	uint64_t first_time; /* from here on there are enough events before it */
	size_t earlier_count;
	size_t line_count;
	bool has_met_end;
	bool is_over;
};

static void drop_first_line(struct looking *looking)
{
	struct xt_buffer *lines = &looking->nearby->lines;
	const uint8_t *end = lines->failed ? NULL : memchr(lines->data, '\n', lines->len);

	if (end)
		xt_buffer_consume(lines, end + 1 - lines->data);
	looking->line_count--;
}

/* A loss has no thread, and may have been any process's. */
static bool is_of_process(void *context, const struct xt_actor *actor)
{
	const struct xt_sock_event *end = ((const struct looking *)context)->end;

	return actor->run == end->run && (actor->kind == XT_ACTOR_NONE || actor->pid == end->pid);
}

static bool is_shown(struct looking *looking, const struct xt_flow_event *flow_event)
{
	return is_of_process(looking, &flow_event->actor) &&
	       xt_event_is_recorded(flow_event->event);
}

static void count_earlier(void *context, const struct xt_flow_event *flow_event)
{
	struct looking *looking = context;

	if (flow_event->event->time == looking->end->time || !is_shown(looking, flow_event))
		return;
	looking->first_time = xt_min(looking->first_time, flow_event->event->time);
	looking->is_over = ++looking->earlier_count >= looking->nearby->context;
}

static void add_line(void *context, const struct xt_flow_event *flow_event)
{
	struct looking *looking = context;
	struct xt_event_context *nearby = looking->nearby;

	if (looking->is_over || !is_shown(looking, flow_event))
		return;
	if (flow_event->socket && xt_sock_event_compare(flow_event->socket, looking->end) == 0) {
		const struct xt_socket_event *details = flow_event->details;

		xt_buffer_add(&nearby->frames, details->frames.data, details->frames.len);
		xt_buffer_add(&nearby->payload, details->payload.data, details->payload.len);
		nearby->own_line = looking->line_count;
		looking->has_met_end = true;
	}
	if (flow_event->socket && nearby->add_end)
		nearby->add_end(&nearby->lines, looking->trace, flow_event->socket);
	else
		xt_event_format_add(looking->formatter, flow_event->event, &nearby->lines);
	looking->line_count++;
	if (looking->has_met_end)
		looking->is_over = looking->line_count > nearby->own_line + nearby->context;
	else if (looking->line_count > nearby->context)
		drop_first_line(looking);
}

int xt_event_context_gather(struct xt_event_context *nearby, const struct xt_sock_event *end,
			    struct xt_link_table *links, struct xt_error *err)
{
	const struct xt_cursor *cursor = xt_link_table_borrow_cursor(links);
	uint64_t second = (uint64_t)cursor->trace->cpu_khz * 1000;
	struct looking looking = {
		nearby,
		end,
		cursor->trace,
		xt_event_format_create(cursor->trace, cursor->schemas, nearby->style),
		end->time,
	};
	struct xt_link_search search = { { end->time - xt_min(second, end->time), end->time },
					 true,
					 is_of_process,
					 { count_earlier, &looking, &looking.is_over } };

	if (!looking.formatter)
		return XT_FAIL_MEMORY(err);

	int result = xt_link_table_search(links, &search, err);
	looking.is_over = false;
	search.range = (struct xt_range){ looking.first_time, end->time + second };
	search.goes_back = false;
	search.listener.callback = add_line;
	result = result ?: xt_link_table_search(links, &search, err);
	xt_event_format_destroy(looking.formatter);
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
