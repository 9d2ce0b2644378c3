#include "dom0/trace/overlap.h"

#include <stdlib.h>

#include "formats/base/buffer.h"

enum {
	/* Far more than share a time in a sound trace. It keeps the search from being quadratic. */
	MAX_SEARCHED = 1024,
};

struct seen {
	uint64_t tsc;
	uint16_t host;
	uint16_t cpu;
	uint32_t capture;			 /* the last that had it */
	uint32_t words[1 + XT_RECORD_MAX_WORDS]; /* without a time, which a filter may have added */
};

struct xt_overlap {
	struct xt_counts *duplicates;
	xt_event_handler *deliver;
	void *context;
	uint64_t time;
	struct xt_buffer seen; /* at that time */
};

struct xt_overlap *xt_overlap_create(struct xt_counts *duplicates, xt_event_handler *deliver,
				     void *context)
{
	struct xt_overlap *overlap = calloc(1, sizeof(*overlap));

	if (overlap)
		*overlap = (struct xt_overlap){ duplicates, deliver, context };
	return overlap;
}

void xt_overlap_destroy(struct xt_overlap *overlap)
{
	if (overlap)
		xt_buffer_release(&overlap->seen);
	free(overlap);
}

static bool is_duplicate(struct xt_overlap *overlap, const struct xt_event *event)
{
	struct seen own = { event->tsc, event->host, event->cpu, event->capture,
			    .words[0] = event->record[0] & ~XT_HEADER_HAS_TSC };

	memcpy(own.words + 1, xt_record_payload(event->record),
	       xt_header_payload_words(own.words[0]) * sizeof(*own.words));
	if (event->time != overlap->time)
		overlap->seen.len = 0;
	overlap->time = event->time;

	struct seen *list = (struct seen *)overlap->seen.data;
	size_t count = overlap->seen.len / sizeof(own);
	for (size_t i = 0; i < count; i++) {
		if (list[i].capture < own.capture && list[i].tsc == own.tsc &&
		    list[i].host == own.host && list[i].cpu == own.cpu &&
		    memcmp(list[i].words, own.words, sizeof(own.words)) == 0) {
			list[i].capture = own.capture;
			return true;
		}
	}
	if (count < MAX_SEARCHED)
		xt_buffer_add(&overlap->seen, &own, sizeof(own));
	return false;
}

void xt_overlap_follow(void *context, const struct xt_event *event)
{
	struct xt_overlap *overlap = context;
	struct xt_loss loss = { .count = 0 };

	if (event->ctf || !xt_event_is_recorded(event) || !is_duplicate(overlap, event)) {
		overlap->deliver(overlap->context, event);
		return;
	}

	bool is_loss = xt_loss_decode(event->record, &loss);
	if (overlap->duplicates) {
		overlap->duplicates->records++;
		overlap->duplicates->lost += loss.count;
		overlap->duplicates->gaps += is_loss && !loss.count;
	}
	/* Its gap has been opened, and must be closed. */
	if (is_loss) {
		struct xt_event end = *event;

		end.is_made_up = true;
		overlap->deliver(overlap->context, &end);
	}
}

bool xt_overlap_oom(const struct xt_overlap *overlap)
{
	return overlap->seen.failed;
}
