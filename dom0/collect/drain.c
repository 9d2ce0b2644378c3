#include "dom0/collect/drain.h"

#include <stdlib.h>

#include "formats/xentrace/device.h"

int xt_drain_init(struct xt_drain *drain, void *const *buffers, uint32_t cpu_count,
		  size_t buffer_bytes)
{
	*drain = (struct xt_drain){ .window_bytes = XT_WINDOW_MAX_BYTES };
	drain->cpus = calloc(cpu_count, sizeof(*drain->cpus));
	if (!drain->cpus)
		return -ENOMEM;

	drain->cpu_count = cpu_count;
	for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
		if (buffers[cpu])
			xt_ring_attach(&drain->cpus[cpu].ring, buffers[cpu], buffer_bytes);
	}
	return 0;
}

void xt_drain_release(struct xt_drain *drain)
{
	free(drain->cpus);
	*drain = (struct xt_drain){ 0 };
}

void xt_drain_mark_gap(struct xt_drain *drain, uint32_t cpu, enum xt_gap kind, uint64_t since_tsc)
{
	for (size_t i = 0; i < drain->filter_count; i++)
		xt_client_filter_mark_gap(drain->filters[i], cpu, kind, since_tsc);
}

static int sample_rings(struct xt_drain *drain, struct xt_error *err)
{
	int result = 0;

	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		struct xt_ring *ring = &drain->cpus[cpu].ring;

		if (ring->shared && xt_ring_sample(ring, err)) {
			xt_error_prefix(err, "CPU %u", cpu);
			xt_drain_mark_gap(drain, cpu, XT_GAP_CERTAIN, 0);
			result = -EBADMSG;
		}
		if (ring->was_disturbed) {
			xt_cpuset_add(&drain->disturbed, cpu);
			xt_drain_mark_gap(drain, cpu, XT_GAP_CERTAIN, 0);
			ring->was_disturbed = false;
		}
	}
	return result;
}

/* The bytes at the front of @unread that are not for the client filters, or 0. */
static size_t measure_unwanted(struct xt_drain_cpu *state, struct xt_span unread)
{
	const uint32_t *record = (const uint32_t *)unread.data;
	uint32_t event = xt_header_event(record[0]);
	size_t len = xt_min(xt_header_total_words(record[0]) * sizeof(*record), unread.len);

	/* Padding may stand before a LOST record, which we can only recognise at the front. */
	if (event == XT_EVENT_PADDING && !(record[0] & XT_HEADER_HAS_TSC))
		return len;
	if (!state->skips_old_loss)
		return 0;
	state->skips_old_loss = event == XT_EVENT_PADDING;
	return event == XT_EVENT_LOST || event == XT_EVENT_PADDING ? len : 0;
}

static int move_window(struct xt_drain *drain, uint32_t cpu, struct xt_error *err)
{
	struct xt_drain_cpu *state = &drain->cpus[cpu];
	struct xt_span unread;
	size_t unwanted;

	do {
		unread = xt_ring_borrow(&state->ring);
		if (!unread.len)
			return 0;
		unwanted = measure_unwanted(state, unread);
		if (unwanted)
			xt_ring_release(&state->ring, unwanted);
	} while (unwanted);

	struct xt_window window = {
		.cpu = cpu,
		.records = (const uint32_t *)unread.data,
		.tsc_before = state->last_tsc,
	};
	window.len = xt_counts_records(window.records, xt_min(unread.len, drain->window_bytes),
				       &window.tally, &window.events);
	if (!window.len) {
		state->ring.unread = 0;
		xt_drain_mark_gap(drain, cpu, XT_GAP_CERTAIN, 0);
		return XT_FAIL(
			err, EBADMSG, "bad-ring",
			"CPU %u: a record runs past the end of its ring's data, which another program must have damaged; a new capture with -D resets it",
			cpu);
	}

	struct xt_loss loss;
	if (xt_loss_decode(window.records, &loss))
		window.lost_since_tsc = loss.first_tsc;
	for (size_t i = 0; i < drain->filter_count; i++)
		xt_client_filter_push(drain->filters[i], &window);
	xt_ring_release(&state->ring, window.len);

	state->windows++;
	if (!state->first_tsc)
		state->first_tsc = window.tally.first_tsc;
	if (window.tally.last_tsc)
		state->last_tsc = window.tally.last_tsc;
	drain->newest_tsc = xt_max(drain->newest_tsc, state->last_tsc);
	return 0;
}

static void begin_round(struct xt_drain *drain, uint64_t now_ns)
{
	for (size_t i = 0; i < drain->filter_count; i++)
		xt_client_filter_begin_round(drain->filters[i], now_ns);
}

/* Of the CPUs that have more, the one whose last window ended first; or cpu_count. */
static uint32_t find_furthest_behind(const struct xt_drain *drain)
{
	uint32_t found = drain->cpu_count;

	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		if (drain->cpus[cpu].ring.unread &&
		    (found == drain->cpu_count ||
		     drain->cpus[cpu].last_tsc < drain->cpus[found].last_tsc))
			found = cpu;
	}
	return found;
}

int xt_drain_pass(struct xt_drain *drain, uint64_t now_ns, struct xt_error *err)
{
	int result = sample_rings(drain, err);
	uint32_t cpu;

	drain->settled_tsc = drain->newest_tsc;
	begin_round(drain, now_ns);
	for (cpu = 0; cpu < drain->cpu_count; cpu++) {
		if (drain->cpus[cpu].ring.unread && move_window(drain, cpu, err))
			result = -EBADMSG;
	}
	for (uint32_t last = cpu; (cpu = find_furthest_behind(drain)) < drain->cpu_count;
	     last = cpu) {
		if (cpu <= last)
			begin_round(drain, now_ns);
		if (move_window(drain, cpu, err))
			result = -EBADMSG;
	}
	for (size_t i = 0; i < drain->filter_count; i++)
		xt_client_filter_end_pass(drain->filters[i]);

	drain->needs_pass = false;
	for (cpu = 0; cpu < drain->cpu_count; cpu++)
		drain->needs_pass |= drain->cpus[cpu].ring.needs_pass;
	return result;
}

/* The length of the whole samples at the front of @records that fit in @max_bytes. */
static size_t measure_samples(struct xt_span records, size_t max_bytes)
{
	size_t len = 0;

	while (records.len - len >= sizeof(uint32_t)) {
		uint32_t header = *(const uint32_t *)(records.data + len);
		size_t next = len + xt_header_total_words(header) * sizeof(header);

		if (!(header & XT_HEADER_HAS_TSC) || !xt_event_is_sample(xt_header_event(header)) ||
		    next > xt_min(records.len, max_bytes))
			break;
		len = next;
	}
	return len;
}

void xt_drain_add_samples(const struct xt_drain *drain, struct xt_client_filter *filter,
			  uint64_t pass_ns, struct xt_span records)
{
	uint64_t newest_tsc = 0;
	uint32_t newest = 0;

	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		if (drain->cpus[cpu].last_tsc > newest_tsc &&
		    xt_client_filter_takes_samples(filter, cpu)) {
			newest_tsc = drain->cpus[cpu].last_tsc;
			newest = cpu;
		}
	}
	for (size_t len; newest_tsc && (len = measure_samples(records, drain->window_bytes));) {
		xt_client_filter_begin_round(filter, pass_ns);
		if (!xt_client_filter_add_samples(filter, newest, newest_tsc,
						  (struct xt_span){ records.data, len }))
			break;
		xt_span_skip(&records, len);
	}
	xt_client_filter_end_pass(filter);
}

int xt_drain_discard(struct xt_drain *drain, struct xt_error *err)
{
	int result = sample_rings(drain, err);

	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		struct xt_drain_cpu *state = &drain->cpus[cpu];

		if (state->ring.unread)
			xt_ring_release(&state->ring, state->ring.unread);
		state->ring.may_have_lost = false;
		/* An empty ring loses nothing, so a leading LOST record is about the past. */
		state->skips_old_loss = true;
	}
	return result;
}

bool xt_drain_may_have_lost(const struct xt_drain *drain)
{
	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		if (drain->cpus[cpu].ring.may_have_lost)
			return true;
	}
	return false;
}
