/* Any bytes as what two of Xen's rings hold before each pass, drained into two queues. */
#include <stdlib.h>

#include "dom0/collect/drain.h"
#include "formats/xentrace/classes.h"
#include "tests/fuzz/support/checks.h"

enum {
	CPUS = 2,
	RING_BYTES = sizeof(struct xt_ring_memory) + 256,
	PASS_BYTES = CPUS * RING_BYTES,
	WINDOW_BYTES = 96,
};

/* The second filters, and is so short that it has to drop windows. */
static const struct {
	uint32_t mask;
	uint64_t queue_bytes;
} sessions[] = { { XT_MASK_ALL, 4096 }, { XT_MASK_RUNSTATES, 512 } };

static void check_entry(const struct xt_entry *entry)
{
	const uint32_t *records = entry->window + XT_WINDOW_HEADER_BYTES / 4;
	struct xt_counts tally;

	size_t len = xt_counts_records(records, entry->window[2], &tally, NULL);
	assert(len && len == entry->window[2] && entry->window[1] < CPUS);
	assert(memcmp(&tally, &entry->tally, sizeof(tally)) == 0);
}

static void empty_queue(struct xt_shm_ring *queue)
{
	struct xt_shm_ring_cursor cursor = xt_shm_ring_read_queue(queue);
	const struct xt_entry *entry = NULL;
	int found;

	while ((found = xt_shm_ring_next(queue, &cursor, &entry)) > 0)
		check_entry(entry);
	assert(found == 0);
	xt_shm_ring_release(queue, cursor.at);
}

static void run_pass(struct xt_drain *drain, const uint8_t *contents, uint64_t now_ns)
{
	struct xt_error err = { 0 };

	for (size_t cpu = 0; cpu < CPUS; cpu++)
		memcpy(drain->cpus[cpu].ring.shared, contents + cpu * RING_BYTES, RING_BYTES);

	int result = xt_drain_pass(drain, now_ns, &err);
	if (result)
		check_error(&err);
	for (size_t cpu = 0; cpu < CPUS; cpu++) {
		const struct xt_ring_memory *ring = drain->cpus[cpu].ring.shared;
		const size_t prod_at = offsetof(struct xt_ring_memory, prod);

		/* All but cons is Xen's to write. */
		assert(memcmp((const uint8_t *)ring + prod_at,
			      contents + cpu * RING_BYTES + prod_at, RING_BYTES - prod_at) == 0);
		assert(result || ring->cons == ring->prod);
	}
}

static void run_passes(struct xt_drain *drain, struct xt_shm_ring *queues, struct xt_span input)
{
	uint64_t now_ns = 0;

	for (size_t at = 0; at < input.len; at += PASS_BYTES) {
		uint8_t contents[PASS_BYTES] = { 0 };

		memcpy(contents, input.data + at, xt_min(input.len - at, PASS_BYTES));
		now_ns += XT_NS_PER_MS;
		run_pass(drain, contents, now_ns);
		for (size_t i = 0; i < drain->filter_count; i++)
			empty_queue(&queues[i]);
	}
	for (size_t i = 0; i < drain->filter_count; i++) {
		xt_client_filter_flush_losses(drain->filters[i], now_ns, drain->newest_tsc, true);
		empty_queue(&queues[i]);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct xt_cpuset cpus = xt_cpuset_first(CPUS);
	void *rings[CPUS] = { calloc(1, RING_BYTES), calloc(1, RING_BYTES) };
	struct xt_shm_ring queues[XT_COUNT(sessions)];
	struct xt_error err = { 0 };
	struct xt_drain drain;

	int result = xt_drain_init(&drain, rings, CPUS, RING_BYTES);
	assert(rings[0] && rings[1] && result == 0);
	drain.window_bytes = WINDOW_BYTES;
	drain.filter_count = XT_COUNT(sessions);
	for (size_t i = 0; i < XT_COUNT(sessions); i++) {
		result = xt_shm_ring_create_queue(&queues[i], sessions[i].queue_bytes, CPUS, &err);
		assert(result == 0);
		drain.filters[i] = xt_client_filter_create(
			&queues[i], xt_selection_of_mask(sessions[i].mask), &cpus);
		assert(drain.filters[i]);
	}

	run_passes(&drain, queues, (struct xt_span){ data, size });

	for (size_t i = 0; i < XT_COUNT(sessions); i++) {
		xt_client_filter_destroy(drain.filters[i]);
		xt_shm_ring_close(&queues[i]);
	}
	xt_drain_release(&drain);
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		free(rings[cpu]);
	return 0;
}
