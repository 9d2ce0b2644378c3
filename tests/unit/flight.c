/* Flight recorders: what they keep, and saving them while they record. */
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "dom0/collect/flight.h"
#include "formats/base/io.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/testing.h"

struct recorder {
	struct rig rig;
	struct xt_flight flight;
	atomic_bool stops;
};

static void start(struct recorder *recorder, uint64_t limit, uint64_t keep_ns)
{
	struct xt_shm_ring_shape shape = { .capacity = limit + XT_MIB,
					   .limit = limit,
					   .keep_ns = keep_ns,
					   .cpu_count = RIG_CPUS,
					   .cpu_khz = 1000 };

	rig_init(&recorder->rig, 65536);
	recorder->rig.drain.window_bytes = xt_min(limit / 8, XT_WINDOW_MAX_BYTES);
	recorder->stops = false;
	require(xt_flight_create(&recorder->flight, ".", shape, &recorder->rig.err) == 0);
	require(xt_flight_publish(&recorder->flight, &recorder->rig.err) == 0);
	rig_add_filter(&recorder->rig, &recorder->flight.shm, XT_MASK_ALL);
}

static void stop(struct recorder *recorder)
{
	rig_release(&recorder->rig);
	xt_flight_close(&recorder->flight, true);
}

/* Save and release @snapshot, check what was saved, and return its size. */
static size_t save(struct xt_snapshot *snapshot, struct checker checkers[RIG_CPUS])
{
	struct xt_output output = { 0 };
	struct xt_error err;

	output.options.force = true;
	require(xt_output_open(&output, "saved", NULL, &err) == 0);
	assert_int_equal(xt_snapshot_save(snapshot, &output, &err), 0);
	xt_snapshot_release(snapshot);

	struct xt_buffer saved = read_file("saved");
	size_t len = saved.len;
	for (size_t cpu = 0; cpu < RIG_CPUS; cpu++)
		checkers[cpu] = (struct checker){ .may_start_late = true };
	check_windows(checkers, saved.data, saved.len);
	xt_buffer_release(&saved);
	return len;
}

static size_t save_now(struct recorder *recorder, struct checker checkers[RIG_CPUS])
{
	struct xt_snapshot snapshot;
	struct xt_error err;

	require(xt_snapshot_take(&snapshot, recorder->flight.path, &err) == 0);
	return save(&snapshot, checkers);
}

TEST(at_any_size_and_position_it_holds_the_newest_records_within_its_limit)
{
	/* Positions pass 2^31 and 2^32 after as many bytes. */
	const uint64_t positions[] = { 0, (1ULL << 31) - 8192, (1ULL << 32) - 8192 };

	for (uint64_t seed = 0; seed < 12; seed++) {
		struct dice dice = { seed };
		uint64_t limit = 4096 + roll(&dice, 100000);
		struct checker found[RIG_CPUS];
		struct recorder recorder;

		start(&recorder, limit, 0);
		recorder.flight.shm.header->head = positions[seed % XT_COUNT(positions)];
		recorder.flight.shm.header->tail = recorder.flight.shm.header->head;
		assert_int_equal(save_now(&recorder, found), 0);
		while (recorder.rig.producers[0].next_number < 60000)
			rig_step(&recorder.rig, 1 + roll(&dice, 1500));
		assert_in_range(save_now(&recorder, found), limit / 3, limit);
		for (size_t cpu = 0; cpu < RIG_CPUS; cpu++) {
			assert_int_equal(found[cpu].next_number,
					 recorder.rig.producers[cpu].next_number);
			assert_int_equal(found[cpu].lost + found[cpu].gaps, 0);
		}
		stop(&recorder);
	}
}

TEST(a_pass_that_is_under_way_is_saved_only_once_the_session_is_gone)
{
	struct checker found[RIG_CPUS];
	struct recorder recorder;

	start(&recorder, 65536, 0);
	rig_step(&recorder.rig, 100);
	uint64_t first_end = recorder.flight.shm.header->pass_end;
	rig_step(&recorder.rig, 10);
	recorder.flight.shm.header->pass_end = first_end;
	save_now(&recorder, found);
	assert_int_equal(found[0].records, 100);

	xt_close(&recorder.flight.alive_fd);
	save_now(&recorder, found);
	assert_int_equal(found[0].records, 110);
	stop(&recorder);
}

TEST(it_forgets_what_is_older_than_its_time)
{
	struct checker found[RIG_CPUS];
	struct recorder recorder;

	start(&recorder, XT_MIB, 20 * XT_NS_PER_MS);
	for (int step = 0; step < 100; step++)
		rig_step(&recorder.rig, 10);
	save_now(&recorder, found);
	assert_int_equal(found[0].records, 21 * 10);
	stop(&recorder);
}

TEST(a_slow_snapshot_is_not_overwritten_and_what_it_held_up_is_counted)
{
	struct checker found[RIG_CPUS];
	struct xt_snapshot snapshot;
	struct recorder recorder;

	start(&recorder, 65536, 0);
	rig_step(&recorder.rig, 100);
	require(xt_snapshot_take(&snapshot, recorder.flight.path, &recorder.rig.err) == 0);
	for (int step = 0; step < 50; step++)
		rig_step(&recorder.rig, 1000);
	save(&snapshot, found);
	assert_int_equal(found[0].records, 100);

	rig_step(&recorder.rig, 10);
	save_now(&recorder, found);
	assert_true(found[0].lost > 0);
	assert_int_equal(found[0].lost + found[1].lost, recorder.flight.shm.header->lost_in_shm);
	stop(&recorder);
}

TEST(a_stalled_snapshot_holds_up_no_other_and_in_time_is_overtaken)
{
	struct checker found[RIG_CPUS];
	struct xt_output output = { 0 };
	struct xt_snapshot stalled;
	struct recorder recorder;
	struct xt_error err;

	start(&recorder, 65536, 0);
	rig_step(&recorder.rig, 100);
	require(xt_snapshot_take(&stalled, recorder.flight.path, &err) == 0);
	for (int step = 0; step < 50; step++)
		rig_step(&recorder.rig, 1000);
	assert_true(save_now(&recorder, found) > 0);

	recorder.rig.now_ns += XT_SHM_RING_PIN_TIMEOUT_NS;
	rig_step(&recorder.rig, 1000);
	save_now(&recorder, found);
	assert_int_equal(found[1].next_number, recorder.rig.producers[1].next_number);

	require(xt_target_open(&output.target, "stalled", &err) == 0);
	assert_int_equal(xt_snapshot_save(&stalled, &output, &err), -ESTALE);
	assert_int_equal(output.written_bytes, 0);
	xt_snapshot_release(&stalled);
	stop(&recorder);
}

static void *record_until_stopped(void *argument)
{
	struct recorder *recorder = argument;

	while (!recorder->stops) {
		/* Time stands still, so that no snapshot counts as stalled. */
		recorder->rig.now_ns = 0;
		rig_step(&recorder->rig, 300);
		sched_yield();
	}
	return NULL;
}

TEST(snapshots_that_race_with_recording_are_whole)
{
	struct checker found[RIG_CPUS];
	struct recorder recorder;
	pthread_t thread;

	start(&recorder, 65536, 0);
	rig_step(&recorder.rig, 300);
	pthread_create(&thread, NULL, record_until_stopped, &recorder);
	for (int round = 0; round < 100; round++)
		assert_in_range(save_now(&recorder, found), 0, 65536);
	recorder.stops = true;
	pthread_join(thread, NULL);
	stop(&recorder);
}

TEST(a_damaged_recorder_gives_what_came_before_and_an_error)
{
	struct xt_output output = { 0 };
	struct xt_snapshot snapshot;
	struct recorder recorder;
	struct xt_error err;

	start(&recorder, 65536, 0);
	rig_step(&recorder.rig, 10);
	uint64_t second_round = recorder.flight.shm.header->head;
	rig_step(&recorder.rig, 10);
	memset(recorder.flight.shm.data + second_round, 0, 4);

	require(xt_snapshot_take(&snapshot, recorder.flight.path, &err) == 0);
	require(xt_target_open(&output.target, "saved", &err) == 0);
	assert_int_equal(xt_snapshot_save(&snapshot, &output, &err), -EBADMSG);
	assert_int_equal(output.written.records, 20);
	xt_snapshot_release(&snapshot);
	stop(&recorder);
}

TEST(only_a_recorder_whose_session_has_gone_is_listed_as_dead)
{
	struct heard heard = { 0 };
	struct xt_notes notes = listen_with(&heard);
	struct recorder recorder;

	start(&recorder, 65536, 0);
	require(symlink("/etc/passwd", "xentrail-flight-link") == 0);
	for (int is_alive = 1; is_alive >= 0; is_alive--) {
		struct xt_recorder *listed = NULL;
		size_t count = 0;

		require(xt_flight_list(".", &notes, &listed, &count, &recorder.rig.err) == 0 &&
			count == 1);
		assert_int_equal(listed[0].is_alive, is_alive);
		free(listed);
		xt_flight_close(&recorder.flight, false);
	}
	assert_string_equal(heard.tags, "");
	stop(&recorder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_scratch_dir(
			at_any_size_and_position_it_holds_the_newest_records_within_its_limit),
		in_scratch_dir(a_pass_that_is_under_way_is_saved_only_once_the_session_is_gone),
		in_scratch_dir(it_forgets_what_is_older_than_its_time),
		in_scratch_dir(a_slow_snapshot_is_not_overwritten_and_what_it_held_up_is_counted),
		in_scratch_dir(a_stalled_snapshot_holds_up_no_other_and_in_time_is_overtaken),
		in_scratch_dir(snapshots_that_race_with_recording_are_whole),
		in_scratch_dir(a_damaged_recorder_gives_what_came_before_and_an_error),
		in_scratch_dir(only_a_recorder_whose_session_has_gone_is_listed_as_dead),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
