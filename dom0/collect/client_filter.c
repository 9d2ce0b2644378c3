#include "dom0/collect/client_filter.h"

#include <stdlib.h>
#include <string.h>

#include "formats/xentrace/classes.h"
#include "formats/xentrace/patches.h"

enum {
	LOSS_BYTES = 2 * XT_LOST_RECORD_BYTES,
	/*
	 * Adding a TSC grows a record by 8 bytes. We add one only after dropping a larger record,
	 * except at the start of a window, so 8 spare bytes are enough.
	 */
	STAMP_BYTES = 8,
};

/* The losses and gaps that must be written before a CPU's next record. */
struct missing {
	uint64_t count;
	enum xt_gap gap;
	uint64_t first_tsc;
	uint64_t last_tsc;
	uint64_t reaches_back_tsc;
	bool knows_running;
	struct xt_vcpu_id running;
};

struct filter_cpu {
	uint64_t written_tsc; /* what a reader takes to be the time now */
	uint64_t repeated_until_tsc;
	struct missing missing;
};

struct xt_client_filter {
	struct xt_shm_ring *shm;
	uint64_t selection;
	struct xt_cpuset cpus;
	struct xt_domain_filter *domains; /* NULL for all */
	bool expects_states;
	struct xt_buffer stray_states;
	uint64_t first_tsc;
	struct filter_cpu states[];
};

/* A walk over the records of a window that a client filter wants, with the time of each. */
struct walk {
	const uint32_t *next;
	const uint32_t *end;
	uint64_t tsc;
	uint64_t selection;
	struct xt_domain_filter *domains;
	uint32_t cpu;
	uint64_t repeated_until_tsc;
	struct missing *watching; /* if not NULL, learns who runs from every record */
};

struct xt_client_filter *xt_client_filter_create(struct xt_shm_ring *shm, uint64_t selection,
						 const struct xt_cpuset *cpus)
{
	uint32_t cpu_count = shm->shape.cpu_count;
	struct xt_client_filter *filter =
		calloc(1, sizeof(*filter) + cpu_count * sizeof(filter->states[0]));
	if (!filter)
		return NULL;

	filter->shm = shm;
	filter->selection = selection;
	filter->cpus = *cpus;
	for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
		filter->states[cpu].written_tsc = shm->header->delivered_tsc[cpu];
		filter->states[cpu].repeated_until_tsc = filter->states[cpu].written_tsc;
	}
	return filter;
}

void xt_client_filter_destroy(struct xt_client_filter *filter)
{
	if (!filter)
		return;
	xt_buffer_release(&filter->stray_states);
	free(filter->domains);
	free(filter);
}

int xt_client_filter_choose_domains(struct xt_client_filter *filter,
				    const struct xt_domain_set *domains)
{
	if (!filter->domains)
		filter->domains = xt_domain_filter_create(filter->shm->shape.cpu_count);
	if (!filter->domains)
		return -ENOMEM;
	xt_domain_filter_choose(filter->domains, domains);
	return 0;
}

void xt_client_filter_expect_core_scheduling(struct xt_client_filter *filter)
{
	if (filter->domains)
		filter->domains->has_core_scheduling = true;
}

void xt_client_filter_expect_states(struct xt_client_filter *filter, bool is_expecting)
{
	filter->expects_states = is_expecting;
}

void xt_client_filter_begin_round(struct xt_client_filter *filter, uint64_t now_ns)
{
	xt_shm_ring_begin_round(filter->shm, now_ns);
}

void xt_client_filter_end_pass(struct xt_client_filter *filter)
{
	xt_shm_ring_end_pass(filter->shm);
}

static bool is_missing_any(const struct missing *missing)
{
	return missing->count || missing->gap;
}

static void watch_who_runs(struct missing *missing, const uint32_t *record)
{
	struct xt_transition transition;
	struct xt_loss loss;

	if (xt_transition_decode(record, &transition) && transition.to == XT_RUNNING) {
		missing->running = transition.who;
		missing->knows_running = true;
	} else if (xt_loss_decode(record, &loss)) {
		missing->running = loss.running;
		missing->knows_running = true;
	}
}

static struct walk begin_walk(const struct xt_client_filter *filter, const struct xt_window *window)
{
	return (struct walk){
		.next = window->records,
		.end = window->records + window->len / sizeof(uint32_t),
		.tsc = window->tsc_before,
		.selection = filter->selection,
		.domains = filter->domains,
		.cpu = window->cpu,
		.repeated_until_tsc = filter->states[window->cpu].repeated_until_tsc,
	};
}

static const uint32_t *next_wanted(struct walk *walk)
{
	while (walk->next < walk->end) {
		const uint32_t *record = walk->next;
		uint32_t header = record[0];
		uint32_t event = xt_header_event(header);

		if (xt_header_total_words(header) > walk->end - record)
			break;
		walk->next += xt_header_total_words(header);
		if (header & XT_HEADER_HAS_TSC)
			walk->tsc = xt_record_tsc(record);
		if (walk->watching)
			watch_who_runs(walk->watching, record);
		if (walk->domains && !xt_domain_filter_keeps(walk->domains, walk->cpu, record))
			continue;
		if (event == XT_EVENT_PADDING ||
		    (walk->repeated_until_tsc && walk->tsc <= walk->repeated_until_tsc))
			continue;
		if (event == XT_EVENT_LOST || xt_selection_has(walk->selection, event))
			return record;
	}
	return NULL;
}

static void drop_window(struct xt_client_filter *filter, const struct xt_window *window)
{
	struct missing *missing = &filter->states[window->cpu].missing;
	struct walk walk = begin_walk(filter, window);
	const uint32_t *record;
	uint64_t dropped = 0;

	walk.watching = missing;
	while ((record = next_wanted(&walk))) {
		struct xt_loss loss = { .count = 1, .first_tsc = walk.tsc };

		/* A dropped LOST record hands its count on to ours. */
		dropped += !xt_loss_decode(record, &loss);
		if (!is_missing_any(missing))
			missing->first_tsc = loss.first_tsc;
		missing->count += loss.count;
	}
	missing->last_tsc = walk.tsc;
	filter->shm->header->lost_in_shm += dropped;
}

/* The stock analyser insists that a loss ends after it begins. */
static uint32_t *write_loss(struct filter_cpu *state, uint32_t *out, struct xt_loss loss,
			    uint64_t reaches_back_tsc)
{
	loss.first_tsc = xt_max(loss.first_tsc, state->written_tsc);
	loss.end_tsc = xt_max(loss.end_tsc, loss.first_tsc + 1);
	if (reaches_back_tsc)
		loss.first_tsc = xt_min(loss.first_tsc, reaches_back_tsc);
	state->written_tsc = loss.end_tsc;
	return xt_loss_encode(out, &loss);
}

static uint32_t *write_missing(struct xt_client_filter *filter, uint32_t cpu, uint32_t *out,
			       uint64_t next_tsc)
{
	struct filter_cpu *state = &filter->states[cpu];
	struct missing missing = state->missing;
	struct xt_vcpu_id nobody = { XT_DOMAIN_UNKNOWN, cpu };

	state->missing = (struct missing){ 0 };
	/* A gap does not reach back before the session's first record. */
	if (!state->written_tsc && (!missing.count || !missing.first_tsc))
		missing.first_tsc =
			xt_max(missing.first_tsc, filter->first_tsc ? filter->first_tsc : next_tsc);
	if (missing.count) {
		out = write_loss(state, out,
				 (struct xt_loss){ xt_min(missing.count, UINT32_MAX),
						   missing.knows_running ? missing.running : nobody,
						   missing.first_tsc, missing.last_tsc },
				 0);
	}
	if (missing.gap || missing.count > UINT32_MAX) {
		uint64_t first_tsc = xt_min(missing.first_tsc, xt_max(next_tsc, 1) - 1);

		out = write_loss(state, out, (struct xt_loss){ 0, nobody, first_tsc, next_tsc },
				 missing.reaches_back_tsc);
	}
	return out;
}

static uint32_t *copy_wanted(struct xt_client_filter *filter, const struct xt_window *window,
			     uint32_t *out)
{
	struct filter_cpu *state = &filter->states[window->cpu];
	struct walk walk = begin_walk(filter, window);
	const uint32_t *record;

	while ((record = next_wanted(&walk))) {
		/* The record that this one took its time from is not in our stream. */
		if (!(record[0] & XT_HEADER_HAS_TSC) && walk.tsc > state->written_tsc)
			out = xt_record_copy_with_tsc(out, record, walk.tsc);
		else
			out = mempcpy(out, record, (walk.next - record) * sizeof(*record));
		state->written_tsc = walk.tsc;
	}
	return out;
}

static bool can_copy_whole(const struct xt_client_filter *filter, const struct xt_window *window)
{
	const struct filter_cpu *state = &filter->states[window->cpu];
	bool keeps_its_time =
		window->records[0] & XT_HEADER_HAS_TSC || window->tsc_before <= state->written_tsc;

	return !(xt_selection_of_mask(window->events) & ~filter->selection) && keeps_its_time &&
	       !filter->domains && !state->repeated_until_tsc && !is_missing_any(&state->missing);
}

static void commit_written(struct xt_client_filter *filter, uint32_t cpu, const uint32_t *start,
			   const uint32_t *end)
{
	struct xt_counts tally;
	size_t len = xt_counts_records(start, (end - start) * sizeof(*start), &tally, NULL);

	if (len)
		xt_shm_ring_commit(filter->shm, cpu, len, &tally);
}

static void filter_window(struct xt_client_filter *filter, const struct xt_window *window,
			  uint32_t *space)
{
	struct filter_cpu *state = &filter->states[window->cpu];
	uint32_t *out = space;

	if (window->lost_since_tsc && state->missing.gap == XT_GAP_UNLESS_COUNTED)
		state->missing.gap = XT_GAP_NONE;
	if (is_missing_any(&state->missing)) {
		uint64_t next_tsc =
			window->lost_since_tsc ? window->lost_since_tsc : window->tally.first_tsc;

		out = write_missing(filter, window->cpu, out, next_tsc);
	}
	state->missing = (struct missing){ 0 };
	commit_written(filter, window->cpu, space, copy_wanted(filter, window, out));
}

static void gather_states(struct xt_client_filter *filter, const struct xt_window *window)
{
	struct walk walk = begin_walk(filter, window);
	const uint32_t *record;

	while ((record = next_wanted(&walk))) {
		uint32_t event = xt_header_event(record[0]);

		if (record[0] & XT_HEADER_HAS_TSC &&
		    (event == XT_EVENT_VCPU_STATE || event == XT_EVENT_VCPU_TSC))
			xt_buffer_add(&filter->stray_states, record,
				      (walk.next - record) * sizeof(*record));
	}
}

/* The states get a time between their CPU's last record and @next. */
static void write_stray_states(struct xt_client_filter *filter, const struct xt_window *next)
{
	struct filter_cpu *state = &filter->states[next->cpu];
	const uint32_t *record = (const uint32_t *)filter->stray_states.data;
	const uint32_t *end = record + filter->stray_states.len / sizeof(*record);
	uint64_t next_tsc = next->lost_since_tsc ?: next->tally.first_tsc ?: UINT64_MAX;

	uint32_t *space = xt_shm_ring_reserve(filter->shm, filter->stray_states.len, false);
	if (!space)
		return;
	uint32_t *out = space;
	state->written_tsc = xt_max(state->written_tsc, xt_min(xt_record_tsc(record), next_tsc));
	for (; record < end; record += xt_header_total_words(record[0]))
		out = xt_record_copy_with_tsc(out, record, state->written_tsc);
	commit_written(filter, next->cpu, space, out);
	xt_buffer_release(&filter->stray_states);
}

void xt_client_filter_push(struct xt_client_filter *filter, const struct xt_window *window)
{
	struct filter_cpu *state = &filter->states[window->cpu];

	if (!xt_cpuset_has(&filter->cpus, window->cpu)) {
		if (filter->expects_states)
			gather_states(filter, window);
		return;
	}
	if (filter->stray_states.len)
		write_stray_states(filter, window);
	if (!filter->first_tsc)
		filter->first_tsc = window->tally.first_tsc;
	if (window->tally.lost)
		filter->shm->header->lost_in_xen += window->tally.lost;

	uint32_t *space =
		xt_shm_ring_reserve(filter->shm, LOSS_BYTES + STAMP_BYTES + window->len, false);
	if (!space) {
		drop_window(filter, window);
	} else if (can_copy_whole(filter, window)) {
		memcpy(space, window->records, window->len);
		xt_shm_ring_commit(filter->shm, window->cpu, window->len, &window->tally);
		state->missing.knows_running = false;
		if (window->tally.last_tsc)
			state->written_tsc = window->tally.last_tsc;
	} else {
		filter_window(filter, window, space);
	}
	if (window->tally.last_tsc > state->repeated_until_tsc)
		state->repeated_until_tsc = 0;
}

bool xt_client_filter_takes_samples(const struct xt_client_filter *filter, uint32_t cpu)
{
	return xt_cpuset_has(&filter->cpus, cpu) && !is_missing_any(&filter->states[cpu].missing);
}

bool xt_client_filter_add_samples(struct xt_client_filter *filter, uint32_t cpu, uint64_t tsc,
				  struct xt_span records)
{
	struct filter_cpu *state = &filter->states[cpu];
	const uint32_t *record = (const uint32_t *)records.data;
	uint32_t *space = xt_shm_ring_reserve(filter->shm, records.len, false);

	if (!space)
		return false;
	state->written_tsc = xt_max(state->written_tsc, tsc);

	uint32_t *out = space;
	for (; (const uint8_t *)record < records.data + records.len;
	     record += xt_header_total_words(*record))
		out = xt_record_copy_with_tsc(out, record, state->written_tsc);
	commit_written(filter, cpu, space, out);
	return true;
}

void xt_client_filter_mark_gap(struct xt_client_filter *filter, uint32_t cpu, enum xt_gap kind,
			       uint64_t since_tsc)
{
	struct missing *missing = &filter->states[cpu].missing;

	if (!xt_cpuset_has(&filter->cpus, cpu))
		return;
	if (filter->domains)
		xt_domain_filter_forget(filter->domains, cpu);
	if (!is_missing_any(missing))
		missing->first_tsc = since_tsc;
	if (kind == XT_GAP_AMONG_RECORDS && !missing->reaches_back_tsc)
		missing->reaches_back_tsc = xt_max(since_tsc, filter->first_tsc);
	if (kind > missing->gap)
		missing->gap = kind;
}

void xt_client_filter_flush_losses(struct xt_client_filter *filter, uint64_t now_ns,
				   uint64_t now_tsc, bool is_closing)
{
	xt_shm_ring_begin_round(filter->shm, now_ns);
	for (uint32_t cpu = 0; cpu < filter->shm->shape.cpu_count; cpu++) {
		struct missing missing = filter->states[cpu].missing;
		uint32_t *space = is_missing_any(&missing)
					  ? xt_shm_ring_reserve(filter->shm, LOSS_BYTES, is_closing)
					  : NULL;

		if (!space)
			continue;
		commit_written(filter, cpu, space, write_missing(filter, cpu, space, now_tsc));
		if (missing.gap)
			xt_client_filter_mark_gap(filter, cpu, XT_GAP_UNLESS_COUNTED, 0);
	}
	xt_shm_ring_end_pass(filter->shm);
}
