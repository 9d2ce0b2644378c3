#include "dom0/export/event_context.h"

#include "dom0/export/event_format.h"

struct looking {
	struct xt_event_context *nearby;
	const struct xt_sock_event *end;
	const struct xt_trace *trace;
	struct xt_event_format *formatter;
	uint64_t second; /* in cycles */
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

static bool is_of_process(const struct looking *looking, const struct xt_flow_event *flow_event)
{
	uint32_t tid = 0;
	uint32_t pid = looking->end->pid;

	/* A loss has no thread, and may have been any process's. */
	xt_flow_event_find_thread(flow_event, &tid, &pid);
	return flow_event->event->node == looking->end->run + 1 && pid == looking->end->pid &&
	       xt_event_is_recorded(flow_event->event);
}

static void callback(void *context, const struct xt_flow_event *flow_event)
{
	struct looking *looking = context;
	struct xt_event_context *nearby = looking->nearby;
	uint64_t time = flow_event->event->time;

	looking->is_over |= time > looking->end->time + looking->second;
	if (looking->is_over || time + looking->second < looking->end->time ||
	    !is_of_process(looking, flow_event))
		return;
	if (flow_event->end && flow_event->end->serial == looking->end->serial) {
		const struct xt_socket_event *details = flow_event->details;

		xt_buffer_add(&nearby->frames, details->frames.data, details->frames.len);
		xt_buffer_add(&nearby->payload, details->payload.data, details->payload.len);
		nearby->own_line = looking->line_count;
		looking->has_met_end = true;
	}
	if (flow_event->end && nearby->add_end)
		nearby->add_end(&nearby->lines, looking->trace, flow_event->end);
	else
		xt_event_format_add(looking->formatter, flow_event->event, &nearby->lines);
	looking->line_count++;
	if (looking->has_met_end)
		looking->is_over = looking->line_count > nearby->own_line + nearby->context;
	else if (looking->line_count > nearby->context)
		drop_first_line(looking);
}

int xt_event_context_gather(struct xt_event_context *nearby, const struct xt_sock_event *end,
			    struct xt_cursor *cursor, struct xt_error *err)
{
	struct looking looking = {
		nearby,
		end,
		cursor->trace,
		xt_event_format_create(cursor->trace, cursor->schemas, nearby->style),
		(uint64_t)cursor->trace->cpu_khz * 1000,
	};

	if (!looking.formatter)
		return XT_FAIL_MEMORY(err);

	int result = xt_traffic_replay(
		cursor, &(struct xt_traffic_listener){ callback, &looking, &looking.is_over }, err);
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
