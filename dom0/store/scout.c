#include "dom0/store/scout.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

enum {
	REPORTS = 2,
	LEAST_STRETCHES = 4,
	/* Beyond these, the rest of a stretch is left to the survey. */
	MOST_FINDINGS = 8192,
	MOST_GLEANED_BYTES = 2 * 1024 * 1024,
};

struct finding {
	struct xt_checked_window window;
	size_t gleaned_offset;
	size_t gleaned_len;
};

/* On one stretch. */
struct report {
	struct xt_buffer findings;
	struct xt_gleanings gleanings;
	size_t used;
};

struct xt_scout {
	uint64_t stretch_bytes;
	pthread_t thread;
	uint64_t held; /* the survey's own: 1 + the report that it is using, or 0 */

	pthread_mutex_t lock; /* for these three */
	pthread_cond_t changed;
	uint64_t made;	 /* report n is on stretch 2n + 1 */
	uint64_t wanted; /* those before it are needed no more */
	bool is_over;

	struct report reports[REPORTS];
	uint64_t next_header; /* as far as has been searched */
	struct xt_cache cache;
};

/* Returns whether it was sound. Any error will be met again by the survey. */
static bool check_window(struct xt_scout *scout, struct report *report, uint64_t *offset)
{
	struct xt_buffer *gleaned = &report->gleanings.records;
	struct finding finding = { .gleaned_offset = gleaned->len };
	struct xt_checked_window *window = &finding.window;
	struct xt_error err;

	if (scout->cache.source->size - *offset < XT_WINDOW_HEADER_BYTES ||
	    xt_window_begin(window, &scout->cache, *offset, &err))
		return false;
	while (!window->is_damaged && !window->is_finished) {
		if (gleaned->len > MOST_GLEANED_BYTES ||
		    xt_window_continue(window, &scout->cache, &report->gleanings, &err))
			return false;
	}
	if (window->is_damaged || window->len < window->claimed_len)
		return false;
	finding.gleaned_len = gleaned->len - finding.gleaned_offset;
	xt_buffer_add(&report->findings, &finding, sizeof(finding));
	*offset = window->offset + window->len;
	return true;
}

static void make_report(struct xt_scout *scout, uint64_t number)
{
	struct report *report = &scout->reports[number % REPORTS];
	uint64_t start = (2 * number + 1) * scout->stretch_bytes;
	struct xt_error err;

	report->findings.len = 0;
	report->gleanings.records.len = 0;
	report->used = 0;
	if (scout->next_header < start) {
		scout->next_header = start - 1;
		if (xt_window_find_next(&scout->cache, &scout->next_header, &err))
			return;
	}
	while (scout->next_header < start + scout->stretch_bytes &&
	       report->findings.len < MOST_FINDINGS * sizeof(struct finding) &&
	       check_window(scout, report, &scout->next_header))
		continue;
}

static void *go_ahead(void *context)
{
	struct xt_scout *scout = context;

	pthread_mutex_lock(&scout->lock);
	while (!scout->is_over) {
		uint64_t number = xt_max(scout->made, scout->wanted);

		if (number >= scout->wanted + REPORTS) {
			pthread_cond_wait(&scout->changed, &scout->lock);
			continue;
		}
		pthread_mutex_unlock(&scout->lock);
		make_report(scout, number);
		pthread_mutex_lock(&scout->lock);
		scout->made = number + 1;
		pthread_cond_signal(&scout->changed);
	}
	pthread_mutex_unlock(&scout->lock);
	return NULL;
}

struct xt_scout *xt_scout_start(struct xt_source *source, const struct xt_gleanings *gleanings,
				uint64_t stretch_bytes)
{
	cpu_set_t cpus;

	if (source->size / stretch_bytes < LEAST_STRETCHES ||
	    (sched_getaffinity(0, sizeof(cpus), &cpus) == 0 && CPU_COUNT(&cpus) == 1))
		return NULL;

	struct xt_scout *scout = calloc(1, sizeof(*scout));
	if (!scout)
		return NULL;
	scout->stretch_bytes = stretch_bytes;
	scout->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	scout->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	scout->cache.source = source;
	for (size_t i = 0; i < REPORTS; i++)
		scout->reports[i].gleanings = *gleanings;
	if (pthread_create(&scout->thread, NULL, go_ahead, scout) == 0)
		return scout;
	free(scout);
	return NULL;
}

void xt_scout_stop(struct xt_scout *scout)
{
	if (!scout)
		return;
	pthread_mutex_lock(&scout->lock);
	scout->is_over = true;
	pthread_cond_signal(&scout->changed);
	pthread_mutex_unlock(&scout->lock);
	pthread_join(scout->thread, NULL);
	for (size_t i = 0; i < REPORTS; i++) {
		xt_buffer_release(&scout->reports[i].findings);
		xt_buffer_release(&scout->reports[i].gleanings.records);
	}
	free(scout);
}

static struct report *await_report(struct xt_scout *scout, uint64_t number)
{
	if (scout->held != number + 1) {
		pthread_mutex_lock(&scout->lock);
		scout->wanted = number;
		pthread_cond_signal(&scout->changed);
		while (scout->made <= number)
			pthread_cond_wait(&scout->changed, &scout->lock);
		pthread_mutex_unlock(&scout->lock);
		scout->held = number + 1;
	}
	return &scout->reports[number % REPORTS];
}

const struct xt_checked_window *xt_scout_find(struct xt_scout *scout, uint64_t offset,
					      struct xt_span *gleaned)
{
	if (!scout || offset / scout->stretch_bytes % 2 == 0)
		return NULL;

	struct report *report = await_report(scout, offset / scout->stretch_bytes / 2);
	for (; report->used < report->findings.len; report->used += sizeof(struct finding)) {
		const struct finding *finding =
			(const struct finding *)(report->findings.data + report->used);

		if (finding->window.offset > offset + XT_WINDOW_HEADER_BYTES)
			break;
		if (finding->window.offset < offset + XT_WINDOW_HEADER_BYTES)
			continue;
		*gleaned = (struct xt_span){ finding->gleaned_len ? report->gleanings.records.data +
									    finding->gleaned_offset
								  : NULL,
					     finding->gleaned_len };
		return &finding->window;
	}
	return NULL;
}
