/* The sampler's records agree with rings whose truth is known, and a bad ring spoils only itself.
 */
#include "formats/xentrace/record.h"
#include "tests/unit/support/fake_rings.h"
#include "tests/unit/support/testing.h"

#define MS XT_NS_PER_MS
#define START_NS (100 * XT_NS_PER_S)

enum {
	DOMAINS = 1000,
};

struct bench {
	struct fake_ring rings[2 * DOMAINS];
	struct xt_device devices[DOMAINS];
	struct fake_rings fake;
	struct xt_sampler *sampler;
	uint64_t covered_us;
	struct {
		uint64_t requests, in_flight_us, stuck_us, full_percent, faults, connections;
	} sums[DOMAINS];
};

static void read_no_counters(XT_UNUSED const struct xt_device *device,
			     XT_UNUSED struct xt_device_counters *counters)
{
}

/* Each domain has a disk of two queues. */
static struct bench *begin(size_t count, uint64_t seed)
{
	struct bench *bench = calloc(1, sizeof(*bench));

	require(bench);
	bench->fake = (struct fake_rings){ bench->rings, START_NS };
	for (size_t i = 0; i < count; i++)
		bench->devices[i] =
			(struct xt_device){ i, .edition = 1, .queue_count = 2, .slots = 32,
					    .grants = { 2 * i, 2 * i + 1 } };
	bench->sampler = xt_sampler_create(
		&(struct xt_sampler_source){ read_fake_rings, read_no_counters, &bench->fake },
		seed);
	require(bench->sampler &&
		xt_sampler_set_devices(bench->sampler, bench->devices, count) == 0);
	return bench;
}

static void end(struct bench *bench)
{
	xt_sampler_destroy(bench->sampler);
	free(bench);
}

static void add_record(struct bench *bench, const uint32_t *record)
{
	const uint32_t *payload = xt_record_payload(record);
	const struct xt_ring_sample *sample = (const struct xt_ring_sample *)payload;
	uint32_t event = xt_header_event(*record);

	if (event == XT_EVENT_DEVICE_PERIOD) {
		bench->covered_us += *payload;
		return;
	}

	__auto_type sum = &bench->sums[*payload & 0xffff];
	sum->faults += event == XT_EVENT_DEVICE_FAULT;
	sum->connections += event == XT_EVENT_DEVICE_CONNECTION;
	if (event != XT_EVENT_DEVICE_DISK)
		return;
	sum->requests += sample->requests;
	sum->in_flight_us += sample->in_flight_us;
	sum->stuck_us = xt_max(sum->stuck_us, sample->stuck_us);
	sum->full_percent = sample->full_percent;
}

static void run(struct bench *bench, uint64_t duration_ns)
{
	uint64_t end_ns = bench->fake.now_ns + duration_ns;
	struct xt_buffer records = { 0 };

	for (bool is_last = false; !is_last;) {
		is_last = bench->fake.now_ns == end_ns;

		uint64_t due_ns =
			xt_sampler_step(bench->sampler, bench->fake.now_ns, is_last, &records);
		assert_true(due_ns > bench->fake.now_ns);
		bench->fake.now_ns = xt_min(due_ns, end_ns);
	}
	for (size_t at = 0; at < records.len;
	     at += xt_header_total_words(*(uint32_t *)(records.data + at)) * sizeof(uint32_t))
		add_record(bench, (uint32_t *)(records.data + at));
	xt_buffer_release(&records);
}

TEST(the_latency_is_right_even_in_step_with_a_timer_and_across_a_wrap)
{
	static const uint64_t latencies_ms[] = { 2, 5, 25, 100 };

	for (uint64_t seed = 0; seed < 40; seed++) {
		struct bench *bench = begin(1, seed);
		uint64_t latency_ms = latencies_ms[seed % XT_COUNT(latencies_ms)];

		bench->rings[0] =
			(struct fake_ring){ 10 * MS, latency_ms * MS, .first_index = -10500U };
		bench->rings[1] = (struct fake_ring){ 20 * MS, latency_ms * MS };
		run(bench, 30000 * MS);
		assert_int_equal(bench->sums[0].requests, 4500);
		assert_in_range(bench->sums[0].in_flight_us / 4500, 850 * latency_ms,
				1150 * latency_ms);
		assert_in_range(bench->covered_us, 29999000, 30000000);
		end(bench);
	}
}

TEST(one_stuck_queue_shows_beside_one_that_goes_on)
{
	struct bench *bench = begin(2, 1);

	bench->rings[0] = (struct fake_ring){ MS, 32 * MS, START_NS + 1000 * MS };
	bench->rings[1] = bench->rings[2] = (struct fake_ring){ MS, 4 * MS };
	run(bench, 4000 * MS);
	assert_in_range(bench->sums[0].stuck_us, 2950000, 3000000);
	assert_int_equal(bench->sums[0].full_percent, 100);
	assert_int_equal(bench->sums[1].stuck_us + bench->sums[1].full_percent, 0);
	end(bench);
}

TEST(a_bad_ring_is_left_until_it_is_confirmed_and_only_then_blamed)
{
	struct bench *bench = begin(3, 1);

	for (size_t i = 0; i < 6; i++)
		bench->rings[i] = (struct fake_ring){ 10 * MS, 5 * MS };
	run(bench, 1000 * MS);
	bench->rings[0].is_nonsense = bench->rings[3].is_gone = true;
	run(bench, 1000 * MS);
	for (size_t i = 0; i < 3; i++) {
		assert_int_equal(xt_sampler_doubts(bench->sampler, &bench->devices[i]), i < 2);
		assert_int_equal(bench->sums[i].requests, i < 2 ? 200 : 400);
		assert_int_equal(bench->sums[i].connections, i < 2 ? 2 : 1);
		assert_int_equal(bench->sums[i].faults, 0);
	}
	bench->devices[0].edition++;
	bench->devices[1].queue_count = 0;
	assert_int_equal(xt_sampler_set_devices(bench->sampler, bench->devices, 3), 0);
	run(bench, 1000 * MS);
	assert_true(bench->sums[0].faults == 1 && !bench->sums[1].faults && !bench->sums[2].faults);
	assert_int_equal(bench->sums[2].requests, 600);
	end(bench);
}

TEST(no_reading_stands_for_the_time_that_the_sampler_was_stopped)
{
	struct bench *bench = begin(1, 1);

	bench->rings[0] = (struct fake_ring){ 10 * MS, 20 * MS };
	run(bench, 1000 * MS);
	bench->fake.now_ns += 60000 * MS;
	run(bench, 1000 * MS);
	assert_in_range(bench->covered_us, 1999000, 2000000);
	assert_int_equal(bench->sums[0].requests, 200);
	assert_in_range(bench->sums[0].in_flight_us, 3999000, 4000000);
	end(bench);
}

TEST(many_rings_are_read_less_often_and_the_busy_ones_most)
{
	for (size_t busy = 1; busy <= DOMAINS; busy *= 10) {
		struct bench *bench = begin(DOMAINS, 1);

		for (size_t i = 0; i < busy; i++)
			bench->rings[2 * i] = (struct fake_ring){ 10 * MS, 25 * MS };
		run(bench, 20000 * MS);
		assert_in_range(bench->fake.reads / 20, 2000, 10500);
		assert_in_range(bench->sums[0].in_flight_us / bench->sums[0].requests, 22000,
				28000);
		end(bench);
	}
}

TEST(devices_have_the_toolstacks_names)
{
	static const struct {
		uint32_t number;
		const char *name;
	} disks[] = { { 51712, "xvda" }, { 51729, "xvdb1" }, { 1 << 28 | 27 << 8, "xvdab" },
		      { 832, "hdb" },	 { 5632, "hdc" },    { 2064, "sdb" },
		      { 7, "vbd7" } };

	XT_EACH (disk, disks, XT_COUNT(disks))
		assert_string_equal(xt_device_name(XT_DEVICE_DISK, 3, disk->number).text,
				    disk->name);
	assert_string_equal(xt_device_name(XT_DEVICE_NETWORK, 3, 1).text, "vif3.1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_latency_is_right_even_in_step_with_a_timer_and_across_a_wrap),
		cmocka_unit_test(one_stuck_queue_shows_beside_one_that_goes_on),
		cmocka_unit_test(a_bad_ring_is_left_until_it_is_confirmed_and_only_then_blamed),
		cmocka_unit_test(no_reading_stands_for_the_time_that_the_sampler_was_stopped),
		cmocka_unit_test(many_rings_are_read_less_often_and_the_busy_ones_most),
		cmocka_unit_test(devices_have_the_toolstacks_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
