/* The hash map, against an array that holds the same entries. */
#include "formats/base/hash_map.h"
#include "tests/unit/support/testing.h"

enum {
	KEYS = 3000,
};

/* Keys that differ in few bits, and in only one of their words. */
#define KEY(i) XT_HASH_KEY((uint64_t)((i) % 16) << 60, 0, (i) / 16)

static void assert_holds(const struct xt_hash_map *map, uint32_t i, uint64_t expected)
{
	const union xt_hash_value *value = xt_hash_map_find(map, KEY(i));

	assert_int_equal(value != NULL, expected != 0);
	assert_int_equal(value ? value->number : 0, expected);
}

TEST(it_agrees_with_an_array_while_keys_come_and_go)
{
	struct xt_hash_map map = { 0 };

	for (uint64_t seed = 1; seed <= 20; seed++) {
		struct dice dice = { seed };
		uint32_t keys = 1 + roll(&dice, seed % 2 ? KEYS : 60);
		uint64_t model[KEYS] = { 0 };
		size_t count = 0;

		for (uint64_t step = 1; step <= 10000; step++) {
			uint32_t i = roll(&dice, keys);

			assert_holds(&map, i, model[i]);
			if (model[i])
				xt_hash_map_remove(&map, KEY(i));
			else
				require(xt_hash_map_add(&map, KEY(i),
							(union xt_hash_value){ step }));
			count += model[i] ? -1 : 1;
			model[i] = model[i] ? 0 : step;
			assert_int_equal(map.count, count);
		}
		for (uint32_t i = 0; i < KEYS; i++)
			assert_holds(&map, i, model[i]);
		xt_hash_map_release(&map);
	}
}

static size_t find_longest_run(const struct xt_hash_map *map)
{
	size_t longest = 0;

	for (size_t at = 0, run = 0; at <= map->mask; at++) {
		run = map->tags[at] ? run + 1 : 0;
		longest = xt_max(longest, run);
	}
	return longest;
}

/* With a good hash and a table half full, a run of 200 slots has a chance below 10^-12. */
TEST(keys_that_collide_in_one_map_spread_in_another)
{
	struct xt_hash_map first = { 0 };
	struct xt_hash_map second = { 0 };
	const union xt_hash_value value = { 1 };

	require(xt_hash_map_add(&first, XT_HASH_KEY(0), value));
	for (uint64_t word = 0; second.count < 1024; word++) {
		if (xt_hash_map_hash(&first, XT_HASH_KEY(word)) % 2048 == 0)
			require(xt_hash_map_add(&second, XT_HASH_KEY(word), value));
	}
	assert_int_equal(second.mask + 1, 2048);
	assert_in_range(find_longest_run(&second), 1, 200);
	xt_hash_map_release(&first);
	xt_hash_map_release(&second);
}

TEST(the_hash_of_bytes_has_the_published_values)
{
	assert_int_equal(xt_fnv1a(XT_FNV1A_START, "a", 1), 0xaf63dc4c8601ec8c);
	assert_int_equal(xt_fnv1a(xt_fnv1a(XT_FNV1A_START, "foo", 3), "bar", 3),
			 0x85944171f73967e8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_agrees_with_an_array_while_keys_come_and_go),
		cmocka_unit_test(keys_that_collide_in_one_map_spread_in_another),
		cmocka_unit_test(the_hash_of_bytes_has_the_published_values),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
