#include "dom0/trace/merger.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "formats/xentrace/patches.h"

#define LATEST (XT_STREAM_ENDED - 1)

enum {
	CLASS_GEN = 0x10000,
	CLASS_SCHED = 0x20000,
};

struct stream {
	/* Its next event or, if it has no whole record, its watermark. */
	struct xt_event event;
	bool has_event;
	const uint32_t *end;
	const struct xt_ctf_record *ctf_end;
	struct xt_vcpu_id running_after; /* that event */
	struct xt_time_scale clock;
	bool is_scaled;
	bool follows_running;
	const struct xt_interest *interest; /* or NULL */
	bool found_silence;
};

struct xt_merger {
	xt_event_handler *deliver;
	void *context;
	size_t count;
	struct stream **heap; /* the earliest first */
	struct stream *streams;
	bool has_heap; /* no stream has been added since it was built */
	bool has_interest;
	struct xt_interest interest;
};

uint64_t xt_time_scale_apply(const struct xt_time_scale *clock, uint64_t tsc)
{
	uint64_t cycles = tsc - xt_min(tsc, clock->first_tsc);

	if (clock->host_khz != clock->timeline_khz) {
		uint64_t ms = cycles / clock->host_khz;

		if (ms >= LATEST / clock->timeline_khz)
			return LATEST;
		cycles = ms * clock->timeline_khz +
			 cycles % clock->host_khz * clock->timeline_khz / clock->host_khz;
	}
	return clock->first_time + xt_min(cycles, LATEST - clock->first_time);
}

struct xt_time_scale xt_time_scale_shift(const struct xt_time_scale *clock, int64_t skew_cycles)
{
	struct xt_time_scale shifted = *clock;
	uint64_t behind = skew_cycles < 0 ? -skew_cycles : 0;

	shifted.first_tsc +=
		skew_cycles > 0 ? (uint64_t)skew_cycles : -xt_min(behind, clock->first_tsc);
	shifted.first_time += behind - xt_min(behind, clock->first_tsc);
	return shifted;
}

/* Equal times go by stream, so that the order does not depend on how records were pushed. */
static bool is_before(const struct stream *a, const struct stream *b)
{
	return a->event.time < b->event.time || (a->event.time == b->event.time && a < b);
}

/* A stream's time only grows, so it only ever moves down. */
static void sift_down(struct xt_merger *merger, size_t place)
{
	struct stream **heap = merger->heap;
	struct stream *stream = heap[place];

	for (size_t child; (child = 2 * place + 1) < merger->count; place = child) {
		if (child + 1 < merger->count && is_before(heap[child + 1], heap[child]))
			child++;
		if (is_before(stream, heap[child]))
			break;
		heap[place] = heap[child];
	}
	heap[place] = stream;
}

static inline void advance_time(struct stream *stream, uint64_t tsc)
{
	struct xt_event *event = &stream->event;

	event->tsc = xt_max(event->tsc, tsc);
	event->time = stream->is_scaled ? xt_time_scale_apply(&stream->clock, event->tsc)
					: xt_min(event->tsc - stream->clock.first_tsc, LATEST);
}

bool xt_merger_add_stream(struct xt_merger *merger, const struct xt_merger_stream *given)
{
	const struct xt_time_scale *clock = &given->clock;
	struct stream *stream = xt_array_grow(&merger->streams, merger->count, sizeof(*stream));

	merger->has_heap = false;
	if (!stream || !xt_array_grow(&merger->heap, merger->count, sizeof(struct stream *)))
		return false;
	*stream = (struct stream){
		.event = { .tsc = clock->first_tsc,
			   .host = given->host,
			   .running.domain = given->domain,
			   .cpu = given->cpu,
			   .node = given->node,
			   .capture = given->capture },
		.running_after = XT_NOBODY,
		.clock = *clock,
		.is_scaled = clock->first_time || clock->host_khz != clock->timeline_khz,
		.follows_running = given->follows_running,
		.interest = merger->has_interest ? &merger->interest : NULL,
	};
	advance_time(stream, given->first_tsc);
	merger->count++;
	return true;
}

static void build_heap(struct xt_merger *merger)
{
	for (size_t i = 0; i < merger->count; i++)
		merger->heap[i] = &merger->streams[i];
	for (size_t place = merger->count / 2; place--;)
		sift_down(merger, place);
	merger->has_heap = true;
}

struct xt_merger *xt_merger_create(xt_event_handler *deliver, void *context)
{
	struct xt_merger *merger = calloc(1, sizeof(*merger));

	if (merger)
		*merger = (struct xt_merger){ deliver, context };
	return merger;
}

void xt_merger_narrow(struct xt_merger *merger, const struct xt_interest *interest)
{
	static const uint32_t always[] = { XT_EVENT_LOST, XT_EVENT_STILL_RUNNING, XT_EVENT_SWITCH,
					   XT_EVENT_OLD_SWITCH, XT_EVENT_VCPU_STATE };
	bool *ids = merger->interest.ids;

	assert(!merger->count);
	merger->has_interest = true;
	merger->interest = *interest;
	merger->interest.silence_cycles = interest->silence_cycles ?: UINT64_MAX;
	if (interest->wants_all)
		memset(ids, true, sizeof(interest->ids));
	for (size_t i = 0; i < XT_COUNT(always); i++)
		ids[xt_interest_place(always[i])] = true;
	for (uint32_t states = 0; states < 16; states++)
		ids[xt_interest_place(XT_EVENT_RUNSTATE | states / 4 << 8 | states % 4 << 4)] =
			true;
}

void xt_merger_destroy(struct xt_merger *merger)
{
	if (!merger)
		return;
	free(merger->heap);
	free(merger->streams);
	free(merger);
}

/* Decode a record that may be a loss, a context switch or metadata. False if it is no event. */
static bool examine(struct stream *stream, const uint32_t *record)
{
	struct xt_event *event = &stream->event;
	uint32_t id = xt_header_event(record[0]);
	struct xt_context_switch context_switch;
	struct xt_loss loss;

	if (xt_loss_decode(record, &loss)) {
		event->kind = XT_EVENT_BEGINS_GAP;
		event->running = xt_is_somebody(loss.running) ? loss.running : XT_NOBODY;
		stream->running_after = stream->follows_running ? event->running : XT_NOBODY;
		advance_time(stream, xt_min(loss.first_tsc, loss.end_tsc));
		return true;
	}
	if (record[0] & XT_HEADER_HAS_TSC)
		advance_time(stream, xt_record_tsc(record));
	if (stream->follows_running && xt_context_switch_decode(record, &context_switch)) {
		event->running = context_switch.at;
		stream->running_after = context_switch.after;
	}
	return id != XT_EVENT_PADDING && !xt_event_is_describing(id);
}

/* Step over whole records, up to one that is of interest or that ends a silence. */
static inline const uint32_t *skim(struct stream *stream, const uint32_t *record)
{
	const struct xt_interest *interest = stream->interest;
	const uint64_t silence = stream->found_silence ? UINT64_MAX : interest->silence_cycles;
	const uint32_t *const first = record;
	uint64_t tsc = stream->event.tsc;

	stream->found_silence = false;
	while (record < stream->end) {
		uint32_t header = record[0];
		const uint32_t *next = record + xt_header_total_words(header);

		if (next > stream->end)
			break;

		uint64_t own_tsc =
			header & XT_HEADER_HAS_TSC ? xt_max(xt_record_tsc(record), tsc) : tsc;
		if (own_tsc - tsc > (record == first ? silence : interest->silence_cycles)) {
			stream->found_silence = xt_header_event(header) != XT_EVENT_LOST;
			break;
		}
		if (interest->ids[xt_interest_place(header)])
			break;
		tsc = own_tsc;
		record = next;
	}
	if (record != first)
		advance_time(stream, tsc);
	return record;
}

/* Stop at the first event from @record on, and find its time. */
static inline void look_ahead(struct stream *stream, const uint32_t *record)
{
	stream->event.kind = XT_EVENT_IS_RECORD;
	stream->event.running = stream->running_after;
	stream->has_event = false;
	while (record < stream->end) {
		if (stream->interest)
			record = skim(stream, record);
		if (stream->found_silence) {
			stream->event.kind = XT_EVENT_BEGINS_SILENCE;
			stream->has_event = true;
		}
		if (stream->has_event || record == stream->end)
			break;

		uint32_t header = record[0];
		uint32_t words = xt_header_total_words(header);

		if (words > (size_t)(stream->end - record))
			break;
		stream->has_event = !(header & (CLASS_GEN | CLASS_SCHED));
		if (stream->has_event) {
			if (header & XT_HEADER_HAS_TSC)
				advance_time(stream, xt_record_tsc(record));
			break;
		}
		stream->has_event = examine(stream, record);
		if (stream->has_event)
			break;
		record += words;
	}
	stream->event.record = record;
}

void xt_merger_push(struct xt_merger *merger, const uint32_t *records, size_t len,
		    enum xt_record_origin origin)
{
	struct stream *stream = merger->heap[0];

	assert(!stream->has_event && !stream->ctf_end);
	stream->end = records + len / sizeof(*records);
	stream->event.is_made_up = origin != XT_RECORDED;
	stream->event.is_hole = origin == XT_MADE_UP_FOR_HOLE;
	look_ahead(stream, records);
	sift_down(merger, 0);
}

static void step_to_ctf(struct stream *stream, const struct xt_ctf_record *record)
{
	struct xt_event *event = &stream->event;

	event->ctf = record;
	event->kind = record->kind;
	event->running.vcpu = record->vcpu;
	event->is_made_up = record->origin != XT_RECORDED;
	event->is_hole = record->origin == XT_MADE_UP_FOR_HOLE;
	advance_time(stream, record->tsc);
}

void xt_merger_push_ctf(struct xt_merger *merger, const struct xt_ctf_record *records, size_t count)
{
	struct stream *stream = merger->heap[0];

	assert(count && !stream->has_event && !stream->end);
	stream->ctf_end = records + count;
	stream->has_event = true;
	step_to_ctf(stream, records);
	sift_down(merger, 0);
}

void xt_merger_set_watermark(struct xt_merger *merger, uint64_t tsc)
{
	struct stream *stream = merger->heap[0];

	assert(!stream->has_event);
	advance_time(stream, tsc);
	if (tsc == XT_STREAM_ENDED)
		stream->event.time = XT_STREAM_ENDED;
	sift_down(merger, 0);
}

void xt_merger_set_running(struct xt_merger *merger, struct xt_vcpu_id who)
{
	struct stream *stream = merger->heap[0];

	stream->running_after = stream->follows_running ? who : XT_NOBODY;
}

static inline bool may_run_ahead(const struct stream *stream)
{
	return stream->interest && stream->interest->takes_cpu_order &&
	       stream->event.kind == XT_EVENT_IS_RECORD &&
	       !(stream->event.record[0] & (CLASS_GEN | CLASS_SCHED));
}

/* The commonest step, without look_ahead(): the very next record is a plain one that is wanted. */
static inline bool step_to_plain(struct stream *stream, const uint32_t *record)
{
	const struct xt_interest *interest = stream->interest;

	if (stream->end - record < XT_RECORD_MAX_BYTES / 4 || record[0] & (CLASS_GEN | CLASS_SCHED))
		return false;

	uint64_t tsc = record[0] & XT_HEADER_HAS_TSC ? xt_record_tsc(record) : stream->event.tsc;
	if (interest && (!interest->ids[xt_interest_place(record[0])] ||
			 tsc - stream->event.tsc > interest->silence_cycles))
		return false;
	advance_time(stream, tsc);
	stream->event.record = record;
	stream->event.kind = XT_EVENT_IS_RECORD;
	stream->event.running = stream->running_after;
	return true;
}

/* The time up to which the top of the heap stays the earliest stream. */
static uint64_t find_burst_limit(const struct xt_merger *merger, uint64_t until)
{
	for (size_t child = 1; child <= 2 && child < merger->count; child++)
		until = xt_min(until, merger->heap[child]->event.time);
	return until;
}

static void deliver_ctf_burst(struct xt_merger *merger, struct stream *stream, uint64_t until)
{
	uint64_t limit = find_burst_limit(merger, until);

	do {
		merger->deliver(merger->context, &stream->event);
		stream->has_event = stream->event.ctf + 1 < stream->ctf_end;
		if (stream->has_event)
			step_to_ctf(stream, stream->event.ctf + 1);
	} while (stream->has_event && stream->event.time < limit);
}

/* A CPU's records come in bursts, so most events need no look at the heap. */
static void deliver_burst(struct xt_merger *merger, struct stream *stream, uint64_t until)
{
	struct xt_event *event = &stream->event;
	uint64_t limit = find_burst_limit(merger, until);

	do {
		merger->deliver(merger->context, event);
		if (event->kind == XT_EVENT_BEGINS_GAP) {
			event->kind = XT_EVENT_ENDS_GAP;
			advance_time(stream, xt_records_first_tsc(event->record, stream->end));
		} else if (event->kind == XT_EVENT_BEGINS_SILENCE) {
			look_ahead(stream, event->record);
		} else {
			const uint32_t *next =
				event->record + xt_header_total_words(event->record[0]);

			if (!step_to_plain(stream, next))
				look_ahead(stream, next);
		}
	} while (stream->has_event &&
		 (event->time < limit || (may_run_ahead(stream) && event->time <= until)));
}

bool xt_merger_run(struct xt_merger *merger, uint64_t until, struct xt_wait *wait)
{
	if (!merger->has_heap)
		build_heap(merger);
	until = xt_min(until, LATEST);
	while (merger->count && merger->heap[0]->event.time <= until) {
		struct stream *earliest = merger->heap[0];

		if (!earliest->has_event) {
			*wait = (struct xt_wait){
				.stream = earliest - merger->streams,
				.tsc = earliest->event.tsc,
				.unused_bytes = (uintptr_t)earliest->end -
						(uintptr_t)earliest->event.record,
			};
			return true;
		}
		if (earliest->ctf_end)
			deliver_ctf_burst(merger, earliest, until);
		else
			deliver_burst(merger, earliest, until);
		sift_down(merger, 0);
	}
	return false;
}
