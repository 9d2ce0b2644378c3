/* Queues and flight recorders of the default sizes, behind 256 stand-in rings. */
#include "dom0/collect/budget.h"
#include "dom0/collect/flight.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/testing.h"

/* The most that Xen's table can list for this many CPUs. */
#define BUFFER_BYTES (252 * 4 * XT_KIB)
#define GIB_8 (8 * XT_GIB)

enum {
	CPUS = 256,
	/* A producer's records are ten cycles apart, so this makes 10,000 a second. */
	CPU_KHZ = 100,
	RECORDS_PER_PASS = 1000,
	PASS_MS = 100,
	/* These nearly fill a buffer. */
	RECORDS_PER_BUFFER = 38000,
};

static const struct xt_budget big = { CPUS, BUFFER_BYTES, GIB_8, GIB_8 / 2 };

struct host {
	struct producer producers[CPUS];
	struct checker checkers[CPUS];
	struct xt_drain drain;
	struct xt_flight flight;
	uint64_t now_ns;
	struct xt_error err;
};

static struct host *boot(void)
{
	struct host *host = calloc(1, sizeof(*host));
	void *buffers[CPUS];

	require(host);
	for (size_t cpu = 0; cpu < CPUS; cpu++) {
		producer_init(&host->producers[cpu], BUFFER_BYTES);
		buffers[cpu] = host->producers[cpu].shared;
	}
	require(xt_drain_init(&host->drain, buffers, CPUS, BUFFER_BYTES) == 0);
	return host;
}

static void shut_down(struct host *host)
{
	for (size_t i = 0; i < host->drain.filter_count; i++)
		xt_client_filter_destroy(host->drain.filters[i]);
	xt_flight_close(&host->flight, true);
	xt_drain_release(&host->drain);
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		producer_release(&host->producers[cpu]);
	free(host);
}

static void join(struct host *host, struct xt_shm_ring *shm)
{
	struct xt_cpuset cpus = xt_cpuset_first(CPUS);
	struct xt_client_filter *filter =
		xt_client_filter_create(shm, xt_selection_of_mask(XT_MASK_ALL), &cpus);

	require(filter);
	host->drain.filters[host->drain.filter_count++] = filter;
}

static void run_passes(struct host *host, int count, uint32_t records)
{
	while (count--) {
		for (size_t cpu = 0; cpu < CPUS; cpu++)
			produce(&host->producers[cpu], records);
		host->now_ns += PASS_MS * XT_NS_PER_MS;
		assert_int_equal(xt_drain_pass(&host->drain, host->now_ns, &host->err), 0);
	}
}

static void arm(struct host *host, uint64_t bytes, uint64_t keep_ns)
{
	struct xt_shm_ring_shape shape = { bytes + xt_budget_spare_bytes(&big, bytes), bytes,
					   keep_ns, CPUS, CPU_KHZ };

	require(xt_flight_create(&host->flight, NULL, shape, &host->err) == 0);
	require(xt_flight_publish(&host->flight, &host->err) == 0);
	join(host, &host->flight.shm);
}

/* Save the recorder, and pass the file through the checkers. */
static struct xt_shortfall save(struct host *host)
{
	struct xt_output output = { .options.force = true };
	struct xt_snapshot snapshot;

	require(xt_snapshot_take(&snapshot, host->flight.path, &host->err) == 0);
	require(xt_output_open(&output, "saved", NULL, &host->err) == 0);
	assert_int_equal(xt_snapshot_save(&snapshot, &output, &host->err), 0);
	xt_snapshot_release(&snapshot);

	struct xt_buffer saved = read_file("saved");
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		host->checkers[cpu] = (struct checker){ .may_start_late = true };
	check_windows(host->checkers, saved.data, saved.len);
	xt_buffer_release(&saved);
	return snapshot.shortfall;
}

/* Empty @queue, in which each record of full buffers must be, or be counted as lost. */
static uint64_t count_lost(struct xt_shm_ring *queue)
{
	struct checker checkers[CPUS] = { 0 };
	uint64_t lost = 0;

	check_queue(queue, checkers);
	XT_EACH (checker, checkers, CPUS) {
		assert_int_equal(checker->records + checker->lost, RECORDS_PER_BUFFER);
		lost += checker->lost;
	}
	return lost;
}

TEST(the_default_queue_takes_a_pass_over_full_buffers_and_a_small_one_counts_what_it_drops)
{
	struct host *host = boot();
	struct xt_shm_ring queue;
	struct xt_shm_ring small;

	require(xt_shm_ring_create_queue(&queue, xt_budget_queue_bytes(&big), CPUS, &host->err) ==
		0);
	require(xt_shm_ring_create_queue(&small, XT_MIN_DEFAULT_QUEUE_BYTES, CPUS, &host->err) ==
		0);
	join(host, &queue);
	join(host, &small);
	run_passes(host, 1, RECORDS_PER_BUFFER);
	xt_client_filter_flush_losses(host->drain.filters[1], host->now_ns, host->drain.newest_tsc,
				      true);

	assert_true(queue.header->bytes > CPUS * BUFFER_BYTES / 10 * 9);
	assert_int_equal(count_lost(&queue), 0);
	assert_true(count_lost(&small) > CPUS * RECORDS_PER_BUFFER / 2);
	shut_down(host);
	xt_shm_ring_close(&queue);
	xt_shm_ring_close(&small);
}

TEST(the_default_flight_recorder_holds_its_time_at_64_mb_a_second)
{
	const uint64_t keep_ns = 3 * XT_NS_PER_S;
	const struct xt_budget budget = { CPUS, BUFFER_BYTES, 3 * XT_GIB, 2 * XT_GIB };
	struct host *host = boot();

	arm(host, xt_budget_flight_bytes(&budget, keep_ns), keep_ns);
	run_passes(host, 33, RECORDS_PER_PASS);
	assert_true(host->flight.shm.header->bytes > 33 * 6400000ULL);
	assert_int_equal(xt_flight_measure_shortfall(&host->flight.shm).keep_ns, 0);
	assert_int_equal(save(host).keep_ns, 0);
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		assert_int_equal(host->checkers[cpu].records, 31 * RECORDS_PER_PASS);
	shut_down(host);
}

TEST(a_shortfall_lasts_from_the_first_early_overwrite_until_the_time_is_held_again)
{
	struct host *host = boot();
	const struct xt_shm_ring *shm = &host->flight.shm;

	arm(host, 16 * XT_MIB, XT_NS_PER_S);
	/* It holds less than a second, but nothing is missing. */
	run_passes(host, 2, RECORDS_PER_PASS);
	assert_int_equal(xt_flight_measure_shortfall(shm).keep_ns, 0);
	assert_int_equal(save(host).keep_ns, 0);

	run_passes(host, 1, RECORDS_PER_PASS);
	assert_int_equal(xt_flight_measure_shortfall(shm).keep_ns, XT_NS_PER_S);
	struct xt_shortfall found = save(host);
	assert_int_equal(found.keep_ns, XT_NS_PER_S);
	assert_in_range(found.held_ns / XT_NS_PER_MS, 2 * PASS_MS, 2 * PASS_MS + 1);
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		assert_int_equal(host->checkers[cpu].records, 2 * RECORDS_PER_PASS);

	/* Now it forgets by age alone, though its records span little of the TSC. */
	run_passes(host, 13, 10);
	assert_int_equal(xt_flight_measure_shortfall(shm).keep_ns, 0);
	assert_int_equal(save(host).keep_ns, 0);
	shut_down(host);
}

TEST(a_recorder_that_was_asked_for_no_time_has_no_shortfall)
{
	struct host *host = boot();

	arm(host, 8 * XT_MIB, 0);
	run_passes(host, 3, RECORDS_PER_PASS);
	assert_int_equal(save(host).keep_ns, 0);
	assert_int_equal(host->checkers[0].records, RECORDS_PER_PASS);
	shut_down(host);
}

TEST(a_pass_that_comes_while_a_full_recorder_is_saved_loses_nothing)
{
	struct host *host = boot();
	struct xt_snapshot snapshot;

	arm(host, 64 * XT_MIB, 0);
	run_passes(host, 6, 2 * RECORDS_PER_PASS);
	require(xt_snapshot_take(&snapshot, host->flight.path, &host->err) == 0);
	run_passes(host, 1, 2 * RECORDS_PER_PASS);
	assert_int_equal(host->flight.shm.header->lost_in_shm, 0);
	xt_snapshot_release(&snapshot);
	shut_down(host);
}

TEST(the_defaults_are_those_that_the_manual_gives)
{
	const struct {
		struct xt_budget budget;
		uint64_t queue_mib;
		uint64_t flight_mib;
	} hosts[] = {
		{ { 2, 2 * XT_MIB, 2 * XT_GIB, 2 * XT_GIB }, 64, 128 },
		{ { 8, 2 * XT_MIB, GIB_8, GIB_8 }, 76, 512 },
		{ { 24, 2 * XT_MIB, 4 * XT_GIB, 4 * XT_GIB }, 220, 409 },
		{ { 64, 2 * XT_MIB, GIB_8, GIB_8 }, 580, 819 },
		{ big, 1024, 819 },
	};

	for (size_t i = 0; i < XT_COUNT(hosts); i++) {
		assert_int_equal(xt_budget_queue_bytes(&hosts[i].budget),
				 hosts[i].queue_mib * XT_MIB);
		assert_int_equal(xt_budget_flight_bytes(&hosts[i].budget, 10 * XT_NS_PER_S),
				 hosts[i].flight_mib * XT_MIB);
	}
}

TEST(no_default_passes_its_share_of_memory_unless_it_is_the_least)
{
	struct dice dice = { 1 };

	for (int i = 0; i < 10000; i++) {
		uint64_t total = (1 + roll(&dice, 65536)) * XT_MIB;
		struct xt_budget budget = { 1 + roll(&dice, XT_MAX_CPUS),
					    (1 + roll(&dice, 65535)) * 4 * XT_KIB, total,
					    total / 100 * roll(&dice, 101) };
		uint64_t share = xt_min(total / 8, budget.free_bytes / 2);
		uint64_t flight = xt_budget_flight_bytes(&budget, UINT64_MAX >> roll(&dice, 64));
		uint64_t given = 8 * XT_MIB + budget.free_bytes / 100 * roll(&dice, 101);

		assert_in_range(xt_budget_queue_bytes(&budget), 64 * XT_MIB,
				xt_max(share, 64 * XT_MIB));
		assert_in_range(flight + xt_budget_spare_bytes(&budget, flight), 136 * XT_MIB,
				xt_max(share, 160 * XT_MIB));
		/* A -M that fits with the usual spare room is not refused for a larger one. */
		assert_true(given + xt_budget_spare_bytes(&budget, given) <=
			    xt_max(budget.free_bytes, given + 8 * XT_MIB));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			the_default_queue_takes_a_pass_over_full_buffers_and_a_small_one_counts_what_it_drops),
		in_scratch_dir(the_default_flight_recorder_holds_its_time_at_64_mb_a_second),
		in_scratch_dir(
			a_shortfall_lasts_from_the_first_early_overwrite_until_the_time_is_held_again),
		in_scratch_dir(a_recorder_that_was_asked_for_no_time_has_no_shortfall),
		cmocka_unit_test(a_pass_that_comes_while_a_full_recorder_is_saved_loses_nothing),
		cmocka_unit_test(the_defaults_are_those_that_the_manual_gives),
		cmocka_unit_test(no_default_passes_its_share_of_memory_unless_it_is_the_least),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
