#include "dom0/trace/live/live_source.h"

#include <errno.h>
#include <stdlib.h>

#include "formats/base/buffer.h"

struct queue {
	struct xt_buffer lent; /* to the merger */
	struct xt_buffer waiting;
	xt_supplier *supply; /* instead of those, or NULL */
	void *context;
	struct xt_ctf_record *record;
};

struct xt_live_source {
	struct xt_merger *merger;
	struct queue *queues;
	size_t count;
	uint64_t reached_tsc;
	bool oom;
};

static int add_stream(struct xt_live_source *live_source, const struct xt_merger_stream *stream)
{
	if (!xt_array_grow(&live_source->queues, live_source->count,
			   sizeof(*live_source->queues)) ||
	    !xt_merger_add_stream(&live_source->merger, stream))
		return -ENOMEM;
	live_source->count++;
	return 0;
}

struct xt_live_source *xt_live_source_create(uint32_t cpu_count, xt_event_handler *deliver,
					     void *context)
{
	struct xt_live_source *live_source = calloc(1, sizeof(*live_source));
	if (!live_source)
		return NULL;

	live_source->merger = xt_merger_create(NULL, 0, deliver, context);
	bool is_complete = live_source->merger;
	for (uint32_t cpu = 0; is_complete && cpu < cpu_count; cpu++) {
		struct xt_merger_stream stream = { .cpu = cpu, .follows_running = true };

		is_complete = add_stream(live_source, &stream) == 0;
	}
	if (is_complete)
		return live_source;
	xt_live_source_destroy(live_source);
	return NULL;
}

void xt_live_source_destroy(struct xt_live_source *live_source)
{
	if (!live_source)
		return;
	for (size_t i = 0; i < live_source->count; i++) {
		xt_buffer_release(&live_source->queues[i].lent);
		xt_buffer_release(&live_source->queues[i].waiting);
		free(live_source->queues[i].record);
	}
	free(live_source->queues);
	xt_merger_destroy(live_source->merger);
	free(live_source);
}

void xt_live_source_add(struct xt_live_source *live_source, uint32_t cpu, const uint32_t *records,
			size_t len)
{
	xt_buffer_add(&live_source->queues[cpu].waiting, records, len);
	live_source->oom |= live_source->queues[cpu].waiting.failed;
}

int xt_live_source_add_supplier(struct xt_live_source *live_source, uint16_t node, uint16_t domain,
				xt_supplier *supply, void *context)
{
	if (add_stream(live_source,
		       &(struct xt_merger_stream){ .cpu = XT_NO_CPU,
						   .node = node,
						   .domain = domain,
						   .first_tsc = live_source->reached_tsc }))
		return -ENOMEM;
	live_source->queues[live_source->count - 1] = (struct queue){
		.supply = supply, .context = context, .record = malloc(sizeof(struct xt_ctf_record))
	};
	return live_source->queues[live_source->count - 1].record ? 0 : -ENOMEM;
}

static void feed_records(struct xt_merger *merger, struct queue *queue, uint64_t tsc)
{
	xt_buffer_release(&queue->lent);
	*queue = (struct queue){ .lent = queue->waiting };
	if (queue->lent.len)
		xt_merger_push(merger, (const uint32_t *)queue->lent.data, queue->lent.len,
			       XT_RECORDED);
	else
		xt_merger_set_watermark(merger, tsc);
}

static void feed_event(struct xt_merger *merger, const struct queue *queue, uint64_t tsc)
{
	enum xt_supply supply = queue->supply(queue->context, queue->record);

	if (supply == XT_SUPPLY_GAVE)
		xt_merger_push_ctf(merger, queue->record, 1);
	else
		xt_merger_set_watermark(merger, supply == XT_SUPPLY_IS_DRY ? tsc : XT_STREAM_ENDED);
}

int xt_live_source_run(struct xt_live_source *live_source, uint64_t tsc)
{
	struct xt_wait wait;

	while (tsc && xt_merger_run(live_source->merger, tsc - 1, &wait)) {
		struct queue *queue = &live_source->queues[wait.stream];

		if (queue->supply)
			feed_event(live_source->merger, queue, tsc);
		else
			feed_records(live_source->merger, queue, tsc);
	}
	live_source->reached_tsc = xt_max(live_source->reached_tsc, tsc);
	return live_source->oom ? -ENOMEM : 0;
}
