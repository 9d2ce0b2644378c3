#include "dom0/trace/xen/scan_worker.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

enum {
	REPORTS = 2,
	MIN_CHUNKS = 4,
	/* Beyond these, the rest of a chunk is left to the scan. */
	MAX_FINDINGS = 8192,
	MAX_EXTRACTED_BYTES = 2 * 1024 * 1024,
};

struct finding {
	struct xt_checked_window window;
	size_t extracted_offset;
	size_t extracted_len;
};

/* On one chunk. */
struct report {
	struct xt_buffer findings;
	struct xt_scan_records scan_records;
	size_t used;
};

struct xt_scan_worker {
	uint64_t chunk_bytes;
	pthread_t thread;
	uint64_t held; /* the scan's own: 1 + the report that it is using, or 0 */

	pthread_mutex_t lock; /* for these three */
	pthread_cond_t changed;
	uint64_t made;	 /* report n is on chunk 2n + 1 */
	uint64_t wanted; /* those before it are needed no more */
	bool is_over;

	struct report reports[REPORTS];
	uint64_t next_header; /* as far as has been searched */
	struct xt_cache cache;
};

/* Returns whether it was sound. Any error will be met again by the scan. */
static bool check_window(struct xt_scan_worker *worker, struct report *report, uint64_t *offset)
{
	struct xt_buffer *extracted = &report->scan_records.records;
	struct finding finding = { .extracted_offset = extracted->len };
	struct xt_checked_window *window = &finding.window;
	struct xt_error err;

	if (worker->cache.source->size - *offset < XT_WINDOW_HEADER_BYTES ||
	    xt_window_begin(window, &worker->cache, *offset, &err))
		return false;
	while (!window->is_damaged && !window->is_finished) {
		if (extracted->len > MAX_EXTRACTED_BYTES ||
		    xt_window_continue(window, &worker->cache, &report->scan_records, &err))
			return false;
	}
	if (window->is_damaged || window->len < window->claimed_len)
		return false;
	finding.extracted_len = extracted->len - finding.extracted_offset;
	xt_buffer_add(&report->findings, &finding, sizeof(finding));
	*offset = window->offset + window->len;
	return true;
}

static void make_report(struct xt_scan_worker *worker, uint64_t number)
{
	struct report *report = &worker->reports[number % REPORTS];
	uint64_t start = (2 * number + 1) * worker->chunk_bytes;
	struct xt_error err;

	report->findings.len = 0;
	report->scan_records.records.len = 0;
	report->used = 0;
	if (worker->next_header < start) {
		worker->next_header = start - 1;
		if (xt_window_find_next(&worker->cache, &worker->next_header, &err))
			return;
	}
	while (worker->next_header < start + worker->chunk_bytes &&
	       report->findings.len < MAX_FINDINGS * sizeof(struct finding) &&
	       check_window(worker, report, &worker->next_header))
		continue;
}

static void *go_ahead(void *context)
{
	struct xt_scan_worker *worker = context;

	pthread_mutex_lock(&worker->lock);
	while (!worker->is_over) {
		uint64_t number = xt_max(worker->made, worker->wanted);

		if (number >= worker->wanted + REPORTS) {
			pthread_cond_wait(&worker->changed, &worker->lock);
			continue;
		}
		pthread_mutex_unlock(&worker->lock);
		make_report(worker, number);
		pthread_mutex_lock(&worker->lock);
		worker->made = number + 1;
		pthread_cond_signal(&worker->changed);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

struct xt_scan_worker *xt_scan_worker_start(struct xt_source *source,
					    const struct xt_scan_records *scan_records,
					    uint64_t chunk_bytes)
{
	cpu_set_t cpus;

	if (source->size / chunk_bytes < MIN_CHUNKS ||
	    (sched_getaffinity(0, sizeof(cpus), &cpus) == 0 && CPU_COUNT(&cpus) == 1))
		return NULL;

	struct xt_scan_worker *worker = calloc(1, sizeof(*worker));
	if (!worker)
		return NULL;
	worker->chunk_bytes = chunk_bytes;
	worker->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	worker->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	worker->cache.source = source;
	for (size_t i = 0; i < REPORTS; i++)
		worker->reports[i].scan_records = *scan_records;
	if (pthread_create(&worker->thread, NULL, go_ahead, worker) == 0)
		return worker;
	free(worker);
	return NULL;
}

void xt_scan_worker_stop(struct xt_scan_worker *worker)
{
	if (!worker)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->is_over = true;
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	pthread_join(worker->thread, NULL);
	for (size_t i = 0; i < REPORTS; i++) {
		xt_buffer_release(&worker->reports[i].findings);
		xt_buffer_release(&worker->reports[i].scan_records.records);
	}
	free(worker);
}

static struct report *await_report(struct xt_scan_worker *worker, uint64_t number)
{
	if (worker->held != number + 1) {
		pthread_mutex_lock(&worker->lock);
		worker->wanted = number;
		pthread_cond_signal(&worker->changed);
		while (worker->made <= number)
			pthread_cond_wait(&worker->changed, &worker->lock);
		pthread_mutex_unlock(&worker->lock);
		worker->held = number + 1;
	}
	return &worker->reports[number % REPORTS];
}

const struct xt_checked_window *xt_scan_worker_find(struct xt_scan_worker *worker, uint64_t offset,
						    struct xt_span *extracted)
{
	if (!worker || offset / worker->chunk_bytes % 2 == 0)
		return NULL;

	struct report *report = await_report(worker, offset / worker->chunk_bytes / 2);
	for (; report->used < report->findings.len; report->used += sizeof(struct finding)) {
		const struct finding *finding =
			(const struct finding *)(report->findings.data + report->used);

		if (finding->window.offset > offset + XT_WINDOW_HEADER_BYTES)
			break;
		if (finding->window.offset < offset + XT_WINDOW_HEADER_BYTES)
			continue;
		*extracted = (struct xt_span){ finding->extracted_len
						       ? report->scan_records.records.data +
								 finding->extracted_offset
						       : NULL,
					       finding->extracted_len };
		return &finding->window;
	}
	return NULL;
}
