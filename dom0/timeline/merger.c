#include "dom0/timeline/merger.h"

#include <stdlib.h>

struct stream {
	uint32_t cpu;
	uint32_t place; /* in the heap */
	/* Of its next event or, if it has no records, its watermark. */
	uint64_t tsc;
	const uint32_t *next;
	const uint32_t *end;
	enum xt_event_kind kind;
};

struct xt_merger {
	xt_event_handler *deliver;
	void *context;
	uint64_t late;
	size_t count;
	struct stream **heap; /* the earliest first */
	struct stream streams[];
};

struct xt_merger *xt_merger_create(const uint32_t *cpus, size_t count, uint64_t start_tsc,
				   xt_event_handler *deliver, void *context)
{
	struct xt_merger *merger = calloc(1, sizeof(*merger) + count * sizeof(merger->streams[0]));
	struct stream **heap = calloc(count + 1, sizeof(struct stream *));

	if (!merger || !heap) {
		free(merger);
		free(heap);
		return NULL;
	}
	merger->deliver = deliver;
	merger->context = context;
	merger->count = count;
	merger->heap = heap;
	for (size_t i = 0; i < count; i++) {
		merger->streams[i] =
			(struct stream){ .cpu = cpus[i], .place = i, .tsc = start_tsc };
		heap[i] = &merger->streams[i];
	}
	return merger;
}

void xt_merger_destroy(struct xt_merger *merger)
{
	if (merger)
		free(merger->heap);
	free(merger);
}

/* Equal times go by stream, so that the order does not depend on how records were pushed. */
static bool is_before(const struct stream *a, const struct stream *b)
{
	return a->tsc < b->tsc || (a->tsc == b->tsc && a < b);
}

/* A stream's time only grows, so it only ever moves down. */
static void sink(struct xt_merger *merger, struct stream *stream)
{
	struct stream **heap = merger->heap;

	for (size_t child; (child = 2 * (size_t)stream->place + 1) < merger->count;) {
		if (child + 1 < merger->count && is_before(heap[child + 1], heap[child]))
			child++;
		if (!is_before(heap[child], stream))
			break;
		heap[stream->place] = heap[child];
		heap[child]->place = stream->place;
		heap[child] = stream;
		stream->place = child;
	}
}

static void advance_time(struct xt_merger *merger, struct stream *stream, uint64_t tsc)
{
	merger->late += tsc < stream->tsc;
	stream->tsc = xt_min(xt_max(stream->tsc, tsc), XT_STREAM_ENDED - 1);
}

/* Stop at the next record that is an event, and find its time. */
static void look_ahead(struct xt_merger *merger, struct stream *stream)
{
	for (; stream->next < stream->end; stream->next += xt_header_total_words(stream->next[0])) {
		uint32_t header = stream->next[0];
		uint32_t event = xt_header_event(header);
		struct xt_loss loss;

		if (event == XT_EVENT_LOST && xt_loss_decode(stream->next, &loss)) {
			stream->kind = XT_EVENT_BEGINS_GAP;
			advance_time(merger, stream,
				     xt_max(stream->tsc, xt_min(loss.first_tsc, loss.end_tsc)));
			return;
		}
		if (header & XT_HEADER_HAS_TSC)
			advance_time(merger, stream, xt_record_tsc(stream->next));
		if (event != XT_EVENT_PADDING && !xt_event_is_describing(event)) {
			stream->kind = XT_EVENT_IS_RECORD;
			return;
		}
	}
}

void xt_merger_push(struct xt_merger *merger, size_t stream, const uint32_t *records, size_t len)
{
	struct stream *chosen = &merger->streams[stream];

	chosen->next = records;
	chosen->end = records + len / sizeof(*records);
	look_ahead(merger, chosen);
	sink(merger, chosen);
}

void xt_merger_promise(struct xt_merger *merger, size_t stream, uint64_t tsc)
{
	struct stream *chosen = &merger->streams[stream];

	chosen->tsc = xt_max(chosen->tsc, tsc);
	sink(merger, chosen);
}

static void deliver_one(struct xt_merger *merger, struct stream *stream)
{
	merger->deliver(merger->context,
			&(struct xt_event){ stream->kind, stream->cpu, stream->tsc, stream->next });
	if (stream->kind == XT_EVENT_BEGINS_GAP) {
		stream->kind = XT_EVENT_ENDS_GAP;
		advance_time(merger, stream, xt_record_tsc(stream->next));
	} else {
		stream->next += xt_header_total_words(stream->next[0]);
		look_ahead(merger, stream);
	}
}

bool xt_merger_run(struct xt_merger *merger, size_t *stream)
{
	while (merger->count) {
		struct stream *earliest = merger->heap[0];

		if (earliest->next == earliest->end) {
			*stream = earliest - merger->streams;
			return earliest->tsc != XT_STREAM_ENDED;
		}
		deliver_one(merger, earliest);
		sink(merger, earliest);
	}
	return false;
}

uint64_t xt_merger_count_late(const struct xt_merger *merger)
{
	return merger->late;
}
