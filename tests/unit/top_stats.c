/* The figures of `xentrail top`, from records that arrive as they would live. */
#include "dom0/live/top_stats.h"

#include <math.h>

#include "dom0/render/top_columns.h"
#include "formats/xentrace/kv.h"
#include "tests/unit/support/live.h"
#include "tests/unit/support/testing.h"

enum {
	START = 1000,
	KHZ = 1, /* so a cycle is a millisecond, and a period has a thousand */
	EXIT = 0x81102,
	PV_HYPERCALL = 0x20100d,
	INTEL_VMCALL = 18,
	AMD_VMMCALL = 0x81,
};

static const struct xt_vcpu_id web = { 1, 0 };
static const struct xt_vcpu_id quiet = { 2, 0 };

struct bench {
	struct xt_top_stats *stats;
	struct xt_period *period; /* a copy of the last */
	size_t vcpu_count;
	bool is_paused;
	struct xt_top_verdict verdicts[3]; /* by domain */
};

static void begin_at(struct bench *bench, uint64_t tsc)
{
	struct xt_error err;

	assert_int_equal(xt_top_stats_begin_period(bench->stats, tsc, bench->vcpu_count, &err), 0);
}

/* Domains 1 and 2 may use only CPU 0. With @ended, that is when the second one ended. */
static void describe_domains(struct bench *bench, const char *ended)
{
	struct xt_buffer records = { 0 };

	for (int domain = 1; domain <= 2; domain++) {
		struct xt_kv item = { 0 };

		xt_kv_add_text(&item, "kind", "domain");
		xt_kv_add_number(&item, "domain", domain);
		xt_kv_add_text(&item, "type", "pv");
		xt_kv_add_text(&item, "scheduler", "credit2");
		xt_kv_add_text(&item, "pool_cpus", "0-1");
		xt_kv_add_text(&item, "affinity", "0");
		if (ended && domain == 2)
			xt_kv_add_text(&item, "ended", ended);
		xt_kv_encode(&item, &records);
		xt_kv_release(&item);
	}
	xt_live_trace_set_domains(xt_top_stats_borrow_trace(bench->stats), &records);
	xt_buffer_release(&records);
}

static struct bench set_up(void)
{
	struct xt_traced_host host = { .cpu_count = 2,
				       .cpu_khz = KHZ,
				       .siblings = 1,
				       .all_cpus = xt_cpuset_first(2),
				       .platform.vendor = XT_VENDOR_INTEL };
	struct bench bench = { xt_top_stats_create(&host), malloc(sizeof(struct xt_period)) };

	require(bench.stats && bench.period);
	describe_domains(&bench, NULL);
	begin_at(&bench, START);
	return bench;
}

static void tear_down(struct bench *bench)
{
	xt_top_stats_destroy(bench->stats);
	free(bench->period);
}

static void give(struct bench *bench, uint32_t cpu, struct made_record record)
{
	xt_live_trace_add_window(xt_top_stats_borrow_trace(bench->stats), cpu, record.words,
				 record.len);
}

static const struct xt_period *end_at(struct bench *bench, uint64_t tsc)
{
	const struct xt_period *period = xt_top_stats_end_period(bench->stats, tsc);

	require(period);
	*bench->period = *period;
	for (size_t domain = 0; domain < XT_COUNT(bench->verdicts); domain++)
		bench->verdicts[domain] =
			xt_top_stats_judge(bench->stats, domain, bench->is_paused);
	begin_at(bench, tsc);
	return bench->period;
}

static void check(const struct xt_period *period, struct xt_vcpu_id who, uint64_t running,
		  uint64_t waiting, uint64_t blocked)
{
	assert_int_equal(period->domains[who.domain].cycles[XT_RUNNING], running);
	assert_int_equal(period->domains[who.domain].cycles[XT_RUNNABLE], waiting);
	assert_int_equal(period->domains[who.domain].cycles[XT_BLOCKED], blocked);
}

TEST(states_are_cut_at_the_watermark_whatever_has_arrived)
{
	struct bench bench = set_up();

	give(&bench, 0, make_change(1300, web, XT_RUNNABLE, XT_RUNNING));
	give(&bench, 0, make_change(2500, web, XT_RUNNING, XT_BLOCKED));
	give(&bench, 1, make_change(1100, web, XT_BLOCKED, XT_RUNNABLE));
	check(end_at(&bench, 2000), web, 700, 200, 100);
	check(end_at(&bench, 3000), web, 500, 0, 500);
	check(end_at(&bench, 4000), web, 0, 0, 1000);
	assert_false(xt_top_stats_wants_hint(bench.stats, web));
	tear_down(&bench);
}

TEST(a_vcpu_with_no_record_is_unknown_unless_xen_was_asked)
{
	struct bench bench = set_up();

	check(end_at(&bench, 2000), quiet, 0, 0, 0);
	assert_true(xt_top_stats_wants_hint(bench.stats, quiet));
	xt_top_stats_hint(bench.stats, quiet, XT_RUNNING, 1);
	give(&bench, 1, make_record(2100, EXIT, 0));

	const struct xt_period *period = end_at(&bench, 3000);
	check(period, quiet, 1000, 0, 0);
	assert_int_equal(period->domains[quiet.domain].exits, 1);
	tear_down(&bench);
}

TEST(a_record_or_a_gap_spoils_a_hint)
{
	struct bench bench = set_up();

	xt_top_stats_hint(bench.stats, web, XT_RUNNING, 0);
	give(&bench, 0, make_change(1400, web, XT_RUNNING, XT_BLOCKED));
	check(end_at(&bench, 2000), web, 400, 0, 600);

	xt_top_stats_hint(bench.stats, quiet, XT_BLOCKED, 0);
	give(&bench, 1, make_loss(2250, 2500, 7));

	const struct xt_period *period = end_at(&bench, 3000);
	check(period, quiet, 0, 0, 0);
	check(period, web, 0, 0, 250);
	assert_int_equal(period->lost_records, 7);
	assert_true(xt_top_stats_wants_hint(bench.stats, web));
	assert_int_equal(end_at(&bench, 4000)->lost_records, 0);
	tear_down(&bench);
}

TEST(exits_and_hypercalls_go_to_whoever_runs)
{
	struct bench bench = set_up();

	give(&bench, 0, make_change(900, web, XT_RUNNABLE, XT_RUNNING));
	give(&bench, 0, make_record(950, EXIT, INTEL_VMCALL));
	give(&bench, 0, make_record(1100, EXIT, INTEL_VMCALL));
	give(&bench, 0, make_record(1200, EXIT, AMD_VMMCALL));
	give(&bench, 1, make_record(1300, PV_HYPERCALL, 0));

	const struct xt_period *period = end_at(&bench, 2000);
	assert_int_equal(period->domains[web.domain].exits, 2);
	assert_int_equal(period->domains[web.domain].hypercalls, 1);
	assert_int_equal(period->hypercalls, 2);
	tear_down(&bench);
}

TEST(departed_vcpus_are_forgotten_and_the_rest_learnt_again)
{
	struct bench bench = set_up();

	for (uint16_t domain = 1; domain <= 5000; domain++)
		give(&bench, 0,
		     make_change(1500, (struct xt_vcpu_id){ domain }, XT_BLOCKED, XT_OFFLINE));
	bench.vcpu_count = 5000;
	end_at(&bench, 2000);
	assert_false(xt_top_stats_wants_hint(bench.stats, quiet));
	bench.vcpu_count = 1;
	begin_at(&bench, 2000);
	assert_true(xt_top_stats_wants_hint(bench.stats, quiet));
	give(&bench, 0, make_change(2600, web, XT_BLOCKED, XT_RUNNABLE));
	check(end_at(&bench, 3000), web, 0, 400, 600);
	tear_down(&bench);
}

static void check_verdict(const struct bench *bench, struct xt_vcpu_id who, const char *word,
			  uint64_t stall_ms)
{
	assert_string_equal(bench->verdicts[who.domain].word, word);
	assert_int_equal(bench->verdicts[who.domain].stall_ns, stall_ms * XT_NS_PER_MS);
}

TEST(each_period_has_its_own_verdict_and_stall)
{
	struct bench bench = set_up();

	xt_top_stats_hint(bench.stats, (struct xt_vcpu_id){ XT_DOMAIN_IDLE, 1 }, XT_RUNNING, 1);
	xt_top_stats_hint(bench.stats, quiet, XT_RUNNING, 0);
	end_at(&bench, 2000);
	check_verdict(&bench, quiet, "served", 0);
	check_verdict(&bench, web, "", 0);

	give(&bench, 0, make_change(2100, web, XT_BLOCKED, XT_RUNNABLE));
	give(&bench, 0, make_change(2400, quiet, XT_RUNNING, XT_BLOCKED));
	give(&bench, 0, make_change(2400, web, XT_RUNNABLE, XT_RUNNING));
	end_at(&bench, 3000);
	check_verdict(&bench, web, "pinned", 300);
	assert_true(bench.verdicts[web.domain].severity > bench.verdicts[quiet.domain].severity);

	end_at(&bench, 4000);
	check_verdict(&bench, web, "served", 0);
	check_verdict(&bench, quiet, "asleep", 0);

	give(&bench, 0, make_loss(4100, 4900, 7));
	end_at(&bench, 5000);
	check_verdict(&bench, web, "", 0);
	check_verdict(&bench, quiet, "", 0);
	tear_down(&bench);
}

TEST(a_pause_that_crosses_periods_needs_the_word_of_xen)
{
	struct bench bench = set_up();

	give(&bench, 0, make_change(1100, quiet, XT_RUNNING, XT_OFFLINE));
	give(&bench, 1, make_change(1150, (struct xt_vcpu_id){ 0, 0 }, XT_RUNNABLE, XT_RUNNING));
	give(&bench, 1, make_change(1399, quiet, XT_OFFLINE, XT_RUNNABLE));
	give(&bench, 0, make_change(1400, quiet, XT_RUNNABLE, XT_RUNNING));
	end_at(&bench, 2000);
	check_verdict(&bench, quiet, "paused", 300);

	give(&bench, 0, make_change(2500, quiet, XT_RUNNING, XT_OFFLINE));
	end_at(&bench, 3000);
	check_verdict(&bench, quiet, "", 0);
	bench.is_paused = true;
	end_at(&bench, 4000);
	check_verdict(&bench, quiet, "paused", 1000);

	describe_domains(&bench, "2026-01-31T12:00:00Z");
	end_at(&bench, 5000);
	check_verdict(&bench, quiet, "", 0);
	tear_down(&bench);
}

static void give_sample(struct bench *bench, uint32_t event, const void *payload, size_t len)
{
	struct xt_buffer records = { 0 };

	xt_sample_encode(&records, event, payload, len);
	require(!records.failed);
	((uint32_t *)records.data)[1] = START + 500;
	xt_live_trace_add_window(xt_top_stats_borrow_trace(bench->stats), 0,
				 (const uint32_t *)records.data, records.len);
	xt_buffer_release(&records);
}

#define GIVE_SAMPLE(bench, event, type, ...)                                       \
	give_sample(bench, XT_EVENT_DEVICE_##event, &(struct type){ __VA_ARGS__ }, \
		    sizeof(struct type))

static double measure(const struct xt_top_devices *devices, size_t first, size_t count,
		      enum xt_top_column_id column)
{
	return xt_top_measure(
		&(struct xt_top_sample){ .period.sampled_us = devices->sampled_us },
		&(struct xt_top_row){ .devices = devices->list + first, .device_count = count },
		column);
}

TEST(samples_count_for_their_own_domain_over_the_time_that_was_sampled)
{
	struct bench bench = set_up();
	const struct xt_top_devices *devices = xt_top_stats_borrow_devices(bench.stats);

	give(&bench, 0, make_change(1100, quiet, XT_RUNNABLE, XT_RUNNING));
	GIVE_SAMPLE(&bench, PERIOD, xt_period_sample, 250000);
	GIVE_SAMPLE(&bench, FAULT, xt_fault_sample, 2, XT_DEVICE_DISK, 51712);
	GIVE_SAMPLE(&bench, RX, xt_rx_sample, 1, 0, 0, 250000, 70);
	GIVE_SAMPLE(&bench, DISK, xt_ring_sample, 1, 4, 51728, 250000, 10, 250000,
		    .busy_samples = 9);
	GIVE_SAMPLE(&bench, PERIOD, xt_period_sample, 250000);
	GIVE_SAMPLE(&bench, DISK, xt_ring_sample, 1, 4, 51712, 250000, 30, 750000,
		    .busy_samples = 9);
	GIVE_SAMPLE(&bench, TX, xt_ring_sample, 1, 0, 0, 250000, 30);
	GIVE_SAMPLE(&bench, CONNECTION, xt_connection_sample, 1, XT_DEVICE_DISK, 51728, false);
	/* It is too short for its id. */
	GIVE_SAMPLE(&bench, DISK, xt_rx_sample, 1, 0, 768, 250000, 70);
	require(xt_top_stats_end_period(bench.stats, 2000));

	assert_int_equal(devices->count, 4);
	assert_true(measure(devices, 0, 3, XT_TOP_DISK_RATE) == 80);
	assert_true(measure(devices, 0, 3, XT_TOP_DISK_QUEUE) == 2);
	assert_true(measure(devices, 0, 3, XT_TOP_DISK_LATENCY) == 25e6);
	assert_true(measure(devices, 0, 3, XT_TOP_NETWORK_RATE) == 200);
	assert_true(isnan(measure(devices, 3, 1, XT_TOP_DISK_RATE)));
	assert_true(isnan(measure(devices, 3, 1, XT_TOP_NETWORK_RATE)));

	begin_at(&bench, 2000);
	assert_int_equal(devices->count, 3);
	assert_true(isnan(measure(devices, 0, 2, XT_TOP_DISK_RATE)));
	GIVE_SAMPLE(&bench, PERIOD, xt_period_sample, 250000);
	require(xt_top_stats_end_period(bench.stats, 3000));
	assert_true(measure(devices, 0, 2, XT_TOP_DISK_RATE) == 0);
	assert_true(isnan(measure(devices, 2, 1, XT_TOP_DISK_RATE)));
	assert_true(isnan(measure(devices, 0, 2, XT_TOP_DISK_LATENCY)));
	assert_int_equal(devices->list->total.requests, 30);
	tear_down(&bench);
}

TEST(sleep_is_blamed_on_a_disk_only_while_that_has_requests)
{
	struct bench bench = set_up();

	give(&bench, 0, make_change(1000, web, XT_RUNNING, XT_BLOCKED));
	give(&bench, 0, make_change(1000, quiet, XT_RUNNABLE, XT_RUNNING));
	give(&bench, 0, make_change(1001, quiet, XT_RUNNING, XT_BLOCKED));
	GIVE_SAMPLE(&bench, PERIOD, xt_period_sample, 500000);
	GIVE_SAMPLE(&bench, DISK, xt_ring_sample, 1, 1, 51712, 500000, 20, 500000, 25000, 100, 0,
		    50, 50);
	end_at(&bench, 2000);
	check_verdict(&bench, web, "disk", 0);
	check_verdict(&bench, quiet, "asleep", 0);
	end_at(&bench, 3000);
	check_verdict(&bench, web, "asleep", 0);

	const struct xt_top_row row = { .verdict = bench.verdicts[web.domain],
					.devices = xt_top_stats_borrow_devices(bench.stats)->list,
					.device_count = 1 };
	struct xt_top_sample sample = { .period.ns = XT_NS_PER_S };
	assert_true(xt_top_devices_cast_doubt(&sample, &row));
	sample.period.sampled_us = 750000;
	assert_false(xt_top_devices_cast_doubt(&sample, &row));
	tear_down(&bench);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(states_are_cut_at_the_watermark_whatever_has_arrived),
		cmocka_unit_test(a_vcpu_with_no_record_is_unknown_unless_xen_was_asked),
		cmocka_unit_test(a_record_or_a_gap_spoils_a_hint),
		cmocka_unit_test(exits_and_hypercalls_go_to_whoever_runs),
		cmocka_unit_test(departed_vcpus_are_forgotten_and_the_rest_learnt_again),
		cmocka_unit_test(each_period_has_its_own_verdict_and_stall),
		cmocka_unit_test(a_pause_that_crosses_periods_needs_the_word_of_xen),
		cmocka_unit_test(samples_count_for_their_own_domain_over_the_time_that_was_sampled),
		cmocka_unit_test(sleep_is_blamed_on_a_disk_only_while_that_has_requests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
