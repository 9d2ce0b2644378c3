/* The figures of `xentrail top`, from records that arrive as they would live. */
#include "dom0/live/top_stats.h"

#include "tests/unit/support/live.h"
#include "tests/unit/support/testing.h"

enum {
	START = 1000,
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
};

static void begin_at(struct bench *bench, uint64_t tsc)
{
	struct xt_error err;

	assert_int_equal(xt_top_stats_begin_period(bench->stats, tsc, bench->vcpu_count, &err), 0);
}

static struct bench set_up(void)
{
	struct xt_traced_host host = { .cpu_count = 2, .platform.vendor = XT_VENDOR_INTEL };
	struct bench bench = { xt_top_stats_create(&host), malloc(sizeof(struct xt_period)) };

	require(bench.stats && bench.period);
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(states_are_cut_at_the_watermark_whatever_has_arrived),
		cmocka_unit_test(a_vcpu_with_no_record_is_unknown_unless_xen_was_asked),
		cmocka_unit_test(a_record_or_a_gap_spoils_a_hint),
		cmocka_unit_test(exits_and_hypercalls_go_to_whoever_runs),
		cmocka_unit_test(departed_vcpus_are_forgotten_and_the_rest_learnt_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
