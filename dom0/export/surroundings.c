#include "dom0/export/surroundings.h"

#include "dom0/export/lines.h"

struct looking {
	struct xt_surroundings *surroundings;
	const struct xt_end *end;
	const struct xt_trace *trace;
	struct xt_liner *liner;
	uint64_t second; /* in cycles */
	size_t line_count;
	bool has_met_end;
	bool is_over;
};

static void drop_first_line(struct looking *looking)
{
	struct xt_buffer *lines = &looking->surroundings->lines;
	const uint8_t *end = lines->failed ? NULL : memchr(lines->data, '\n', lines->len);

	if (end)
		xt_buffer_consume(lines, end + 1 - lines->data);
	looking->line_count--;
}

static bool is_of_process(const struct looking *looking, const struct xt_glimpse *glimpse)
{
	uint32_t tid = 0;
	uint32_t pid = looking->end->pid;

	/* A loss has no thread, and may have been any process's. */
	xt_glimpse_find_thread(glimpse, &tid, &pid);
	return glimpse->event->node == looking->end->run + 1 && pid == looking->end->pid &&
	       xt_event_is_recorded(glimpse->event);
}

static void hear(void *context, const struct xt_glimpse *glimpse)
{
	struct looking *looking = context;
	struct xt_surroundings *surroundings = looking->surroundings;
	uint64_t time = glimpse->event->time;

	looking->is_over |= time > looking->end->time + looking->second;
	if (looking->is_over || time + looking->second < looking->end->time ||
	    !is_of_process(looking, glimpse))
		return;
	if (glimpse->end && glimpse->end->serial == looking->end->serial) {
		const struct xt_socket_event *details = glimpse->details;

		xt_buffer_add(&surroundings->frames, details->frames.data, details->frames.len);
		xt_buffer_add(&surroundings->payload, details->payload.data, details->payload.len);
		surroundings->own_line = looking->line_count;
		looking->has_met_end = true;
	}
	if (glimpse->end && surroundings->add_end)
		surroundings->add_end(&surroundings->lines, looking->trace, glimpse->end);
	else
		xt_liner_add(looking->liner, glimpse->event, &surroundings->lines);
	looking->line_count++;
	if (looking->has_met_end)
		looking->is_over =
			looking->line_count > surroundings->own_line + surroundings->context;
	else if (looking->line_count > surroundings->context)
		drop_first_line(looking);
}

int xt_surroundings_gather(struct xt_surroundings *surroundings, const struct xt_end *end,
			   struct xt_sieve *sieve, struct xt_error *err)
{
	struct looking looking = {
		surroundings,
		end,
		sieve->trace,
		xt_liner_create(sieve->trace, sieve->lexicon, surroundings->style),
		(uint64_t)sieve->trace->cpu_khz * 1000,
	};

	if (!looking.liner)
		return XT_FAIL_MEMORY(err);

	int result = xt_traffic_replay(
		sieve, &(struct xt_traffic_listener){ hear, &looking, &looking.is_over }, err);
	xt_liner_destroy(looking.liner);
	if (surroundings->frames.failed || surroundings->payload.failed ||
	    surroundings->lines.failed)
		return XT_FAIL_MEMORY(err);
	return result;
}

void xt_surroundings_release(struct xt_surroundings *surroundings)
{
	xt_buffer_release(&surroundings->frames);
	xt_buffer_release(&surroundings->payload);
	xt_buffer_release(&surroundings->lines);
}
