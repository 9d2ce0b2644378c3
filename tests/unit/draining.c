/* From the rings to the shared rings: every record arrives whole and once, or is counted. */
#include <pthread.h>
#include <sched.h>

#include "tests/unit/support/rig.h"
#include "tests/unit/support/testing.h"

enum {
	SEEDS = 24,
	RECORDS_IN_A_RACE = 30000,
	RECORDS_AFTER_A_RACE = 64,
	MASK_UNTIMED = 0x0008f000,
};

struct racer {
	pthread_t thread;
	struct producer *producer;
	struct dice dice;
	atomic_int *running;
};

static void *race(void *argument)
{
	struct racer *racer = argument;

	while (racer->producer->next_number < RECORDS_IN_A_RACE) {
		produce(racer->producer, 1 + roll(&racer->dice, 200));
		if (roll(&racer->dice, 2))
			sched_yield();
	}
	--*racer->running;
	return NULL;
}

struct drainer {
	pthread_t thread;
	struct rig *rig;
	atomic_int running; /* the producers, and then itself */
	int result;
};

static void *drain_until_quiet(void *argument)
{
	struct drainer *drainer = argument;

	while (drainer->running > 1) {
		drainer->result |= xt_drain_pass(&drainer->rig->drain, 1, &drainer->rig->err);
		sched_yield();
	}
	drainer->running = 0;
	return NULL;
}

/* Producers, the drain and the queues' reader each have a thread. */
static void run_race(struct rig *rig, struct dice *dice, struct xt_shm_ring *queues,
		     struct checker *filtered)
{
	struct drainer drainer = { .rig = rig, .running = RIG_CPUS + 1 };
	struct racer racers[RIG_CPUS];

	pthread_create(&drainer.thread, NULL, drain_until_quiet, &drainer);
	for (size_t cpu = 0; cpu < RIG_CPUS; cpu++) {
		racers[cpu] = (struct racer){
			0, &rig->producers[cpu], { roll(dice, UINT32_MAX) }, &drainer.running
		};
		pthread_create(&racers[cpu].thread, NULL, race, &racers[cpu]);
	}
	while (drainer.running) {
		check_queue(&queues[0], rig->checkers);
		if (!roll(dice, 4))
			check_queue(&queues[1], filtered);
		sched_yield();
	}
	for (size_t cpu = 0; cpu < RIG_CPUS; cpu++)
		pthread_join(racers[cpu].thread, NULL);
	pthread_join(drainer.thread, NULL);
	assert_int_equal(drainer.result, 0);
}

TEST(racing_producers_have_every_record_delivered_or_counted)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct dice dice = { seed };
		struct checker filtered[RIG_CPUS] = { { .only_untimed = true },
						      { .only_untimed = true } };
		struct xt_shm_ring queues[2];
		struct rig rig;

		rig_init(&rig, (size_t)4096 << roll(&dice, 5));
		rig.drain.window_bytes = 64 + 4 * roll(&dice, 1024);
		rig_open_queue(&rig, &queues[0], (size_t)16384 << roll(&dice, 7), XT_MASK_ALL);
		rig_open_queue(&rig, &queues[1], 16384, MASK_UNTIMED);
		run_race(&rig, &dice, queues, filtered);

		/*
		 * More records, with room for them everywhere, bring out the last counts. Some pass
		 * the filter, whose queue may have been full for the whole race.
		 */
		for (uint32_t count = 0; count <= RECORDS_AFTER_A_RACE;
		     count += RECORDS_AFTER_A_RACE) {
			rig_step(&rig, count);
			check_queue(&queues[0], rig.checkers);
			check_queue(&queues[1], filtered);
		}
		for (size_t cpu = 0; cpu < RIG_CPUS; cpu++) {
			assert_int_equal(rig.checkers[cpu].records + rig.checkers[cpu].lost,
					 rig.producers[cpu].next_number);
			assert_int_equal(rig.checkers[cpu].gaps, 0);
			assert_true(filtered[cpu].records > 0);
		}
		assert_int_equal(queues[0].header->lost_in_xen,
				 rig.producers[0].all_lost + rig.producers[1].all_lost);
		rig_release(&rig);
		xt_shm_ring_close(&queues[0]);
		xt_shm_ring_close(&queues[1]);
	}
}

TEST(a_ring_that_has_dropped_records_is_always_suspected)
{
	struct dice dice = { 7 };
	struct xt_shm_ring queue;
	struct rig rig;
	size_t suspected = 0;

	rig_init(&rig, 4096);
	rig_open_queue(&rig, &queue, XT_MIB, XT_MASK_ALL);
	for (int step = 0; step < 5000; step++) {
		uint32_t count = 1 + roll(&dice, 250);

		rig_step(&rig, count);
		check_queue(&queue, rig.checkers);
		if (rig.producers[0].pending_lost)
			assert_true(xt_drain_may_have_lost(&rig.drain));
		if (count < 90)
			assert_false(xt_drain_may_have_lost(&rig.drain));
		suspected += xt_drain_may_have_lost(&rig.drain);
	}
	assert_true(suspected > 100);
	rig_release(&rig);
	xt_shm_ring_close(&queue);
}

TEST(a_ring_that_stays_half_full_asks_for_a_pass_since_no_interrupt_will)
{
	for (uint32_t meanwhile = 10; meanwhile <= 100; meanwhile += 90) {
		struct producer producer;
		struct xt_ring ring;
		struct xt_error err;

		producer_init(&producer, 4096);
		xt_ring_attach(&ring, producer.shared, 4096);
		produce(&producer, 20);
		assert_int_equal(xt_ring_sample(&ring, &err), 0);
		produce(&producer, meanwhile);
		xt_ring_release(&ring, ring.unread);
		assert_int_equal(ring.needs_pass, meanwhile == 100);
		producer_release(&producer);
	}
}

TEST(after_the_first_round_no_window_ends_before_the_one_in_front_of_it_begins)
{
	const struct xt_entry *entry = NULL;
	struct xt_shm_ring queue;
	struct rig rig;
	uint64_t began_tsc = 0;

	rig_init(&rig, 65536);
	rig.drain.window_bytes = 1024;
	rig_open_queue(&rig, &queue, XT_MIB, XT_MASK_ALL);
	rig.producers[0].next_number = 500;
	rig_step(&rig, 1000);

	struct xt_shm_ring_cursor cursor = xt_shm_ring_read_queue(&queue);
	for (size_t i = 0; xt_shm_ring_next(&queue, &cursor, &entry) > 0; i++) {
		assert_true(entry->tally.last_tsc >= began_tsc);
		began_tsc = i < RIG_CPUS ? 0 : entry->tally.first_tsc;
	}
	assert_true(began_tsc > tsc_of(1400));
	rig_release(&rig);
	xt_shm_ring_close(&queue);
}

TEST(impossible_indices_are_an_error_and_the_other_rings_are_still_drained)
{
	const uint32_t size = 4096 - 8;
	const uint32_t cases[][2] = {
		{ 2, 0 },	 { 0, 6 }, { 2 * size, 0 },	  { 0, 2 * size },
		{ 0, size + 4 }, { 4, 0 }, { UINT32_MAX - 3, 0 },
	};

	for (size_t i = 0; i < XT_COUNT(cases); i++) {
		struct xt_shm_ring queue;
		struct rig rig;

		rig_init(&rig, 4096);
		rig_open_queue(&rig, &queue, XT_MIB, XT_MASK_ALL);
		produce(&rig.producers[1], 20);
		rig.producers[0].shared->cons = cases[i][0];
		rig.producers[0].shared->prod = cases[i][1];
		assert_int_equal(xt_drain_pass(&rig.drain, 1, &rig.err), -EBADMSG);
		assert_string_equal(rig.err.tag, "bad-ring");
		assert_int_equal(rig.producers[0].shared->cons, cases[i][0]);
		check_queue(&queue, rig.checkers);
		assert_int_equal(rig.checkers[1].records, 20);
		rig_release(&rig);
		xt_shm_ring_close(&queue);
	}
}

TEST(a_ring_of_noise_never_gets_an_index_that_xen_would_choke_on)
{
	struct dice dice = { 11 };
	struct xt_shm_ring queue;
	struct rig rig;
	size_t failures = 0;

	rig_init(&rig, 4096);
	rig_open_queue(&rig, &queue, 64 * XT_KIB, MASK_UNTIMED);

	struct xt_ring_memory *shared = rig.producers[0].shared;
	const uint32_t size = 4096 - sizeof(*shared);
	for (int attempt = 0; attempt < 500; attempt++) {
		for (uint32_t at = 0; at < size; at++)
			shared->data[at] = roll(&dice, 256);
		shared->cons = 4 * roll(&dice, size / 2);
		shared->prod = (shared->cons + 4 * roll(&dice, size / 4 + 1)) % (2 * size);
		failures += xt_drain_pass(&rig.drain, 1, &rig.err) != 0;
		assert_true(shared->cons % 4 == 0 && shared->cons < 2 * size);
		assert_true((shared->prod + 2 * size - shared->cons) % (2 * size) <= size);
		xt_shm_ring_release(&queue, xt_shm_ring_read_queue(&queue).end);
	}
	assert_true(failures > 0);
	rig_release(&rig);
	xt_shm_ring_close(&queue);
}

TEST(discarding_drops_old_records_and_the_count_of_old_losses)
{
	for (uint32_t stale = 300; stale < 400; stale++) {
		struct xt_shm_ring queue;
		struct rig rig;

		rig_init(&rig, 4096);
		rig_open_queue(&rig, &queue, XT_MIB, XT_MASK_ALL);
		rig_step(&rig, stale - 300);
		xt_shm_ring_release(&queue, xt_shm_ring_read_queue(&queue).end);
		produce(&rig.producers[0], stale);
		assert_int_equal(xt_drain_discard(&rig.drain, &rig.err), 0);
		rig_step(&rig, 10);
		rig.checkers[0].may_start_late = rig.checkers[1].may_start_late = true;
		check_queue(&queue, rig.checkers);
		assert_int_equal(rig.checkers[0].records, 10);
		assert_int_equal(rig.checkers[0].lost, 0);
		rig_release(&rig);
		xt_shm_ring_close(&queue);
	}
}

TEST(a_queue_that_is_full_at_the_end_still_takes_its_counts)
{
	struct xt_shm_ring queue;
	struct rig rig;

	rig_init(&rig, 4096);
	rig_open_queue(&rig, &queue, 8192, XT_MASK_ALL);
	for (int step = 0; step < 500; step++)
		rig_step(&rig, 3);
	xt_drain_mark_gap(&rig.drain, 1, XT_GAP_CERTAIN, 0);
	xt_client_filter_flush_losses(rig.drain.filters[0], rig.now_ns, rig.drain.newest_tsc, true);
	check_queue(&queue, rig.checkers);
	for (size_t cpu = 0; cpu < RIG_CPUS; cpu++) {
		assert_int_equal(rig.checkers[cpu].records + rig.checkers[cpu].lost, 1500);
		assert_int_equal(rig.checkers[cpu].gaps, cpu);
	}
	assert_int_equal(queue.header->lost_in_shm, rig.checkers[0].lost + rig.checkers[1].lost);
	rig_release(&rig);
	xt_shm_ring_close(&queue);
}

TEST(a_gap_that_a_snapshot_closes_does_not_overlap_later_records)
{
	struct xt_shm_ring queue;
	struct rig rig;

	rig_init(&rig, 65536);
	rig_open_queue(&rig, &queue, XT_MIB, XT_MASK_ALL);
	rig_step(&rig, 10);
	/* CPU 1's ring is sampled later than CPU 0's, and has newer records. */
	produce(&rig.producers[1], 50);
	rig_step(&rig, 0);
	xt_drain_mark_gap(&rig.drain, 0, XT_GAP_CERTAIN, 0);
	xt_client_filter_flush_losses(rig.drain.filters[0], rig.now_ns, rig.drain.settled_tsc,
				      true);
	rig_step(&rig, 10);
	check_queue(&queue, rig.checkers);
	assert_int_equal(rig.checkers[0].gaps, 2);
	assert_int_equal(rig.checkers[0].records, 20);
	rig_release(&rig);
	xt_shm_ring_close(&queue);
}

TEST(a_new_owner_does_not_repeat_what_the_last_one_delivered)
{
	struct xt_shm_ring queue;
	struct rig rig;

	rig_init(&rig, 65536);
	rig_open_queue(&rig, &queue, XT_MIB, XT_MASK_ALL);
	rig_step(&rig, 100);
	/* As if it had been killed before it could give the window back to Xen. */
	rig.producers[0].shared->cons = 0;
	xt_client_filter_destroy(rig.drain.filters[--rig.drain.filter_count]);
	rig_add_filter(&rig, &queue, XT_MASK_ALL);
	rig_step(&rig, 100);
	check_queue(&queue, rig.checkers);
	assert_in_range(rig.checkers[0].records, 195, 200);
	assert_int_equal(rig.checkers[0].gaps, 1);
	rig_release(&rig);
	xt_shm_ring_close(&queue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(racing_producers_have_every_record_delivered_or_counted),
		cmocka_unit_test(a_ring_that_has_dropped_records_is_always_suspected),
		cmocka_unit_test(
			impossible_indices_are_an_error_and_the_other_rings_are_still_drained),
		cmocka_unit_test(
			a_ring_that_stays_half_full_asks_for_a_pass_since_no_interrupt_will),
		cmocka_unit_test(
			after_the_first_round_no_window_ends_before_the_one_in_front_of_it_begins),
		cmocka_unit_test(a_ring_of_noise_never_gets_an_index_that_xen_would_choke_on),
		cmocka_unit_test(discarding_drops_old_records_and_the_count_of_old_losses),
		cmocka_unit_test(a_queue_that_is_full_at_the_end_still_takes_its_counts),
		cmocka_unit_test(a_gap_that_a_snapshot_closes_does_not_overlap_later_records),
		cmocka_unit_test(a_new_owner_does_not_repeat_what_the_last_one_delivered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
