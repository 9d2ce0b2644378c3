/* A node's clock is mapped within the bound that is claimed, whatever it does. */
#include "dom0/trace/ctf/clock_map.h"
#include "tests/unit/support/testing.h"

/* The host's cycles are nanoseconds. */
#define US ((uint64_t)1000)
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define START (1000 * SECOND)

enum {
	HOST_KHZ = 1000000,
};

/* From @jump_tsc on, it is ahead by @jump; if that is negative, it stands still for so long. */
struct clock {
	double rate;
	uint64_t jump_tsc;
	int64_t jump;
};

static uint64_t read_clock(const struct clock *clock, uint64_t tsc)
{
	if (clock->jump_tsc && tsc > clock->jump_tsc)
		tsc = xt_max(tsc + clock->jump, clock->jump_tsc);
	return (uint64_t)((double)(tsc - 500 * SECOND) * clock->rate);
}

static struct xt_clock_map *create(uint32_t node_khz)
{
	struct xt_clock_map *clock_map = xt_clock_map_create(node_khz, HOST_KHZ);

	require(clock_map);
	return clock_map;
}

static void add(struct xt_clock_map *clock_map, const struct clock *clock, uint64_t tsc,
		uint64_t bound, struct dice *dice)
{
	const struct xt_anchor anchor = { read_clock(clock, tsc),
					  tsc - bound + roll(dice, 2 * bound + 1), bound,
					  bound < 100 * US ? XT_ANCHOR_CPUID_MARKS
							   : XT_ANCHOR_ROUND_TRIP };

	assert_int_equal(xt_clock_map_add(clock_map, &anchor), 0);
}

/* Returns the widest bound. */
static uint64_t expect_honest(struct xt_clock_map *clock_map, const struct clock *clock,
			      uint64_t from_tsc, uint64_t to_tsc)
{
	uint64_t widest = 0;
	uint64_t last_tsc = 0;

	for (uint64_t tsc = from_tsc; tsc <= to_tsc; tsc += (to_tsc - from_tsc) / 997) {
		struct xt_aligned aligned = xt_clock_map_map(clock_map, read_clock(clock, tsc));
		uint64_t rounding = 2;

		assert_in_range(aligned.host_tsc, tsc - aligned.bound_cycles - rounding,
				tsc + aligned.bound_cycles + rounding);
		assert_true(aligned.host_tsc >= last_tsc);
		last_tsc = aligned.host_tsc;
		widest = xt_max(widest, aligned.bound_cycles);
	}
	return widest;
}

TEST(the_same_counter_is_the_identity)
{
	struct xt_clock_map *clock_map = create(HOST_KHZ + 7);

	assert_int_equal(xt_clock_map_map(clock_map, 5).bound_cycles, UINT64_MAX);
	xt_clock_map_add(clock_map, &(struct xt_anchor){ START, START, 0, XT_ANCHOR_SAME_COUNTER });
	assert_int_equal(xt_clock_map_map(clock_map, 3 * START + 1).host_tsc, 3 * START + 1);
	assert_int_equal(xt_clock_map_map(clock_map, 3 * START + 1).bound_cycles, 0);
	xt_clock_map_destroy(clock_map);
}

TEST(loose_anchors_do_not_spoil_tight_ones_and_drift_is_followed)
{
	for (struct dice dice = { 1 }, round = { 0 }; round.state < 50; round.state++) {
		const struct clock clock = { 2.4 * (1 + (roll(&dice, 801) - 400.0) * 1e-6) };
		struct xt_clock_map *clock_map = create(2400000);

		for (uint64_t tsc = START; tsc <= START + 30 * SECOND; tsc += SECOND) {
			add(clock_map, &clock, tsc + MS, 250 * US + roll(&dice, 2 * MS), &dice);
			if (tsc % (10 * SECOND) == 0)
				add(clock_map, &clock, tsc, 10 * US, &dice);
			expect_honest(clock_map, &clock, START - SECOND, tsc + SECOND);
		}
		assert_in_range(expect_honest(clock_map, &clock, START, START + 30 * SECOND),
				10 * US, 21 * US);
		assert_true(expect_honest(clock_map, &clock, START - SECOND, START) < 15 * US);

		struct xt_clock_map_facts facts = xt_clock_map_describe(clock_map);
		assert_int_equal(facts.method, XT_ANCHOR_CPUID_MARKS);
		assert_in_range(facts.bound_cycles, 10 * US, 21 * US);
		assert_int_equal(facts.jumps + facts.contradictions, 0);
		xt_clock_map_destroy(clock_map);
	}
}

TEST(a_jump_widens_the_bound_only_where_it_is)
{
	static const int64_t jumps[] = { 2 * MS, 60 * SECOND, -2 * (int64_t)MS,
					 -3 * (int64_t)SECOND };
	struct dice dice = { 2 };

	for (size_t i = 0; i < 20 * XT_COUNT(jumps); i++) {
		const struct clock clock = { 1, START + 5 * SECOND + roll(&dice, SECOND),
					     jumps[i % XT_COUNT(jumps)] };
		struct xt_clock_map *clock_map = create(HOST_KHZ);

		for (uint64_t tsc = START; tsc <= START + 20 * SECOND; tsc += SECOND) {
			if (read_clock(&clock, tsc) != read_clock(&clock, tsc + 1))
				add(clock_map, &clock, tsc, 200 * US, &dice);
		}
		expect_honest(clock_map, &clock, START - SECOND, START + 21 * SECOND);
		assert_true(expect_honest(clock_map, &clock, START, START + 4 * SECOND) < 210 * US);
		assert_true(expect_honest(clock_map, &clock, START + 11 * SECOND,
					  START + 20 * SECOND) < 210 * US);
		assert_int_equal(xt_clock_map_describe(clock_map).jumps, 1);
		xt_clock_map_destroy(clock_map);
	}
}

TEST(anchors_outvote_a_wrong_nominal_rate)
{
	const struct clock clock = { 1 };
	struct xt_clock_map *clock_map = create(2400000);
	struct dice dice = { 3 };

	for (uint64_t tsc = START; tsc <= START + 5 * SECOND; tsc += SECOND)
		add(clock_map, &clock, tsc, 200 * US, &dice);
	assert_true(expect_honest(clock_map, &clock, START - SECOND, START + 6 * SECOND) <
		    400 * US);
	xt_clock_map_destroy(clock_map);
}

TEST(a_long_run_is_thinned_out_and_keeps_its_jump)
{
	const struct clock clock = { 1.0001, START + 100 * SECOND + 5, 50 * MS };
	struct xt_clock_map *clock_map = create(HOST_KHZ);
	struct dice dice = { 4 };

	for (uint64_t tsc = START; tsc < START + 10000 * SECOND; tsc += SECOND)
		add(clock_map, &clock, tsc, 200 * US, &dice);
	expect_honest(clock_map, &clock, START, START + 200 * SECOND);
	assert_true(expect_honest(clock_map, &clock, START + 102 * SECOND, START + 9999 * SECOND) <
		    MS);
	assert_int_equal(xt_clock_map_describe(clock_map).anchors, 10000);
	xt_clock_map_destroy(clock_map);
}

TEST(a_clock_that_goes_back_is_in_doubt_where_its_times_repeat)
{
	struct xt_clock_map *clock_map = create(HOST_KHZ);

	for (uint64_t second = 0; second < 20; second++) {
		uint64_t time = second * SECOND - (second < 10 ? 0 : 2500 * MS);

		xt_clock_map_add(clock_map,
				 &(struct xt_anchor){ time, START + second * SECOND, US });
	}
	assert_true(xt_clock_map_map(clock_map, 8200 * MS).bound_cycles >= 2500 * MS);
	assert_int_equal(xt_clock_map_map(clock_map, 2 * SECOND).host_tsc, START + 2 * SECOND);
	assert_int_equal(xt_clock_map_map(clock_map, 15 * SECOND).host_tsc, START + 17500 * MS);
	assert_true(xt_clock_map_map(clock_map, 15 * SECOND).bound_cycles < 3 * US);
	xt_clock_map_destroy(clock_map);
}

static uint64_t roll_any(struct dice *dice)
{
	uint64_t bits = (uint64_t)roll(dice, UINT32_MAX) << 32 | roll(dice, UINT32_MAX);

	return (bits >> roll(dice, 64)) ^ -(uint64_t)!roll(dice, 8);
}

TEST(nonsense_never_turns_time_back)
{
	struct dice dice = { 5 };

	for (int round = 0; round < 500; round++) {
		struct xt_clock_map *clock_map = create((uint32_t)roll_any(&dice));

		for (uint32_t left = 1 + roll(&dice, round ? 12 : 5000); left; left--)
			xt_clock_map_add(clock_map,
					 &(struct xt_anchor){ roll_any(&dice), roll_any(&dice),
							      roll_any(&dice) });
		for (int i = 0; i < 200; i++) {
			uint64_t a = roll_any(&dice);
			uint64_t b = roll_any(&dice);

			assert_true(xt_clock_map_map(clock_map, xt_min(a, b)).host_tsc <=
				    xt_clock_map_map(clock_map, xt_max(a, b)).host_tsc);
		}
		xt_clock_map_destroy(clock_map);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_same_counter_is_the_identity),
		cmocka_unit_test(loose_anchors_do_not_spoil_tight_ones_and_drift_is_followed),
		cmocka_unit_test(a_jump_widens_the_bound_only_where_it_is),
		cmocka_unit_test(anchors_outvote_a_wrong_nominal_rate),
		cmocka_unit_test(a_long_run_is_thinned_out_and_keeps_its_jump),
		cmocka_unit_test(a_clock_that_goes_back_is_in_doubt_where_its_times_repeat),
		cmocka_unit_test(nonsense_never_turns_time_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
