#include "tests/unit/support/rig.h"

#include "tests/unit/support/testing.h"

void rig_init(struct rig *rig, size_t ring_bytes)
{
	void *buffers[RIG_CPUS];

	*rig = (struct rig){ 0 };
	for (size_t cpu = 0; cpu < RIG_CPUS; cpu++) {
		producer_init(&rig->producers[cpu], ring_bytes);
		buffers[cpu] = rig->producers[cpu].shared;
	}
	require(xt_drain_init(&rig->drain, buffers, RIG_CPUS, ring_bytes) == 0);
}

void rig_release(struct rig *rig)
{
	for (size_t i = 0; i < rig->drain.filter_count; i++)
		xt_client_filter_destroy(rig->drain.filters[i]);
	xt_drain_release(&rig->drain);
	for (size_t cpu = 0; cpu < RIG_CPUS; cpu++)
		producer_release(&rig->producers[cpu]);
}

void rig_add_filter(struct rig *rig, struct xt_shm_ring *shm, uint32_t mask)
{
	struct xt_cpuset cpus = xt_cpuset_first(RIG_CPUS);
	struct xt_client_filter *filter =
		xt_client_filter_create(shm, xt_selection_of_mask(mask), &cpus);

	require(filter);
	rig->drain.filters[rig->drain.filter_count++] = filter;
}

void rig_open_queue(struct rig *rig, struct xt_shm_ring *queue, uint64_t bytes, uint32_t mask)
{
	require(xt_shm_ring_create_queue(queue, bytes, RIG_CPUS, &rig->err) == 0);
	rig_add_filter(rig, queue, mask);
}

void rig_step(struct rig *rig, uint32_t count)
{
	for (size_t cpu = 0; cpu < RIG_CPUS; cpu++)
		produce(&rig->producers[cpu], count);
	rig->now_ns += XT_NS_PER_MS;
	assert_int_equal(xt_drain_pass(&rig->drain, rig->now_ns, &rig->err), 0);
}

void check_queue(struct xt_shm_ring *queue, struct checker *checkers)
{
	struct xt_shm_ring_cursor cursor = xt_shm_ring_read_queue(queue);
	const struct xt_entry *entry = NULL;
	int found;

	while ((found = xt_shm_ring_next(queue, &cursor, &entry)) > 0) {
		check_windows(checkers, entry->window, xt_entry_window_bytes(entry));
		xt_shm_ring_release(queue, cursor.at);
	}
	assert_int_equal(found, 0);
}
