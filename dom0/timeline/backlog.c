#include "dom0/timeline/backlog.h"

#include <errno.h>
#include <stdlib.h>

#include "formats/base/buffer.h"

struct queue {
	struct xt_buffer lent; /* to the merger */
	struct xt_buffer waiting;
	xt_supplier *supply; /* instead of those, or NULL */
	void *context;
};

struct xt_backlog {
	struct xt_merger *merger;
	struct queue *queues;
	size_t count;
	uint64_t reached_tsc;
	bool lacked_memory;
};

static int add_stream(struct xt_backlog *backlog, const struct xt_merger_stream *stream)
{
	if (!xt_array_grow(&backlog->queues, backlog->count, sizeof(*backlog->queues)) ||
	    !xt_merger_add_stream(&backlog->merger, stream))
		return -ENOMEM;
	backlog->count++;
	return 0;
}

struct xt_backlog *xt_backlog_create(uint32_t cpu_count, xt_event_handler *deliver, void *context)
{
	struct xt_backlog *backlog = calloc(1, sizeof(*backlog));
	if (!backlog)
		return NULL;

	backlog->merger = xt_merger_create(NULL, 0, deliver, context);
	bool is_whole = backlog->merger;
	for (uint32_t cpu = 0; is_whole && cpu < cpu_count; cpu++) {
		struct xt_merger_stream stream = { .cpu = cpu, .follows_running = true };

		is_whole = add_stream(backlog, &stream) == 0;
	}
	if (is_whole)
		return backlog;
	xt_backlog_destroy(backlog);
	return NULL;
}

void xt_backlog_destroy(struct xt_backlog *backlog)
{
	if (!backlog)
		return;
	for (size_t i = 0; i < backlog->count; i++) {
		xt_buffer_release(&backlog->queues[i].lent);
		xt_buffer_release(&backlog->queues[i].waiting);
	}
	free(backlog->queues);
	xt_merger_destroy(backlog->merger);
	free(backlog);
}

void xt_backlog_add(struct xt_backlog *backlog, uint32_t cpu, const uint32_t *records, size_t len)
{
	xt_buffer_add(&backlog->queues[cpu].waiting, records, len);
	backlog->lacked_memory |= backlog->queues[cpu].waiting.failed;
}

int xt_backlog_add_supplier(struct xt_backlog *backlog, xt_supplier *supply, void *context)
{
	if (add_stream(backlog, &(struct xt_merger_stream){ .first_tsc = backlog->reached_tsc }))
		return -ENOMEM;
	backlog->queues[backlog->count - 1] =
		(struct queue){ .supply = supply, .context = context };
	return 0;
}

static void feed_records(struct xt_merger *merger, struct queue *queue, uint64_t tsc)
{
	xt_buffer_release(&queue->lent);
	*queue = (struct queue){ .lent = queue->waiting };
	if (queue->lent.len)
		xt_merger_push(merger, (const uint32_t *)queue->lent.data, queue->lent.len,
			       XT_RECORDED);
	else
		xt_merger_promise(merger, tsc);
}

static void feed_event(struct xt_merger *merger, const struct queue *queue, uint64_t tsc)
{
	struct xt_event event;
	enum xt_supply supply = queue->supply(queue->context, &event);

	if (supply == XT_SUPPLY_GAVE)
		xt_merger_push_node_event(merger, &event);
	else
		xt_merger_promise(merger, supply == XT_SUPPLY_IS_DRY ? tsc : XT_STREAM_ENDED);
}

int xt_backlog_run(struct xt_backlog *backlog, uint64_t tsc)
{
	struct xt_wait wait;

	while (tsc && xt_merger_run(backlog->merger, tsc - 1, &wait)) {
		struct queue *queue = &backlog->queues[wait.stream];

		if (queue->supply)
			feed_event(backlog->merger, queue, tsc);
		else
			feed_records(backlog->merger, queue, tsc);
	}
	backlog->reached_tsc = xt_max(backlog->reached_tsc, tsc);
	return backlog->lacked_memory ? -ENOMEM : 0;
}
