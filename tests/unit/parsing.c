/* What people type: sizes, times, CPUs and event classes. And text that they did not type. */
#include "formats/base/cpuset.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/xentrace/classes.h"
#include "formats/xentrace/kv.h"
#include "tests/unit/support/testing.h"

struct reading {
	const char *text;
	uint64_t value;
};

static void assert_text(struct xt_buffer *buffer, const char *expected)
{
	assert_string_equal(xt_buffer_borrow_text(buffer), expected);
	xt_buffer_release(buffer);
}

TEST(sizes_and_times_take_units_in_either_case_and_the_stock_bases)
{
	const struct reading sizes[] = {
		{ "64M", 64 * XT_MIB }, { "64m", 64 * XT_MIB }, { "1.5 GiB", 1536 * XT_MIB },
		{ "3G", 3 * XT_GIB },	{ "0x10k", 16384 },	{ "010", 8 * 4096 },
		{ "256", XT_MIB },
	};
	const struct reading times[] = {
		{ "30", 30 * XT_NS_PER_S },
		{ "250MS", 250 * XT_NS_PER_MS },
		{ ".5", XT_NS_PER_S / 2 },
		{ "2h", 7200 * XT_NS_PER_S },
	};
	struct xt_error err;
	uint64_t value = 0;

	for (size_t i = 0; i < XT_COUNT(sizes); i++) {
		assert_int_equal(xt_parse_size(sizes[i].text, 4096, &value, &err), 0);
		assert_int_equal(value, sizes[i].value);
	}
	for (size_t i = 0; i < XT_COUNT(times); i++) {
		assert_int_equal(xt_parse_duration(times[i].text, XT_NS_PER_S, &value, &err), 0);
		assert_int_equal(value, times[i].value);
	}
}

TEST(what_is_not_a_size_is_refused)
{
	const char *const texts[] = { "",    "M",    "-1",	     "64Mx",
				      "1e3", "1.e3", "inf",	     "5s",
				      "09",  "1,5M", "99999999999G", "99999999999999999999999" };
	struct xt_error err;
	uint64_t value = 0;

	for (size_t i = 0; i < XT_COUNT(texts); i++)
		assert_int_equal(xt_parse_size(texts[i], 1, &value, &err), -EINVAL);
}

TEST(cycles_convert_exactly_over_years)
{
	assert_int_equal(xt_cycles_to_ns(2596095000ULL * 86400 * 3650, 2596095),
			 XT_NS_PER_S * 86400 * 3650);
	assert_int_equal(xt_cycles_to_ns(UINT64_MAX, 1), INT64_MAX);
}

TEST(cpus_are_read_as_the_stock_tool_documents_them)
{
	const char *const cases[][2] = {
		{ "0-0", "0" },
		{ "all", "0-47" },
		{ "-2,5,46-", "0-2,5,46-47" },
		{ "0x5", "0,2" },
		{ "0X800000000001", "0,47" },
		{ "3,", "0,3" },
	};
	const char *const refused[] = {
		"", "48", "3-1", "1;2", "0x", "0x1000000000000", "99999999999999999999"
	};
	struct xt_cpuset set;
	struct xt_error err;

	for (size_t i = 0; i < XT_COUNT(cases); i++) {
		struct xt_buffer list = { 0 };

		assert_int_equal(xt_cpuset_parse(cases[i][0], 48, &set, &err), 0);
		xt_cpuset_format_list(&set, &list);
		assert_text(&list, cases[i][1]);
	}
	for (size_t i = 0; i < XT_COUNT(refused); i++)
		assert_int_equal(xt_cpuset_parse(refused[i], 48, &set, &err), -EINVAL);
}

TEST(a_selection_made_of_a_mask_keeps_just_what_xen_does)
{
	struct dice dice = { 3 };

	for (int i = 0; i < 100000; i++) {
		uint32_t sparse = roll(&dice, UINT32_MAX);
		uint32_t mask = roll(&dice, UINT32_MAX) & sparse;
		uint32_t event = 0x10000U << roll(&dice, 12) | roll(&dice, 0x10000);
		bool xen_keeps_it = (mask & event & 0x0fff0000) && (mask & event & 0xf000);

		assert_int_equal(xt_selection_has(xt_selection_of_mask(mask), event), xen_keeps_it);
	}
}

TEST(names_add_up_exactly_and_a_number_replaces_them)
{
	struct xt_event_choice choice = { 0 };
	struct xt_buffer names = { 0 };
	struct xt_error err;

	assert_int_equal(xt_event_choice_add(&choice, "Sched.min, hvm.handler", &err), 0);
	xt_selection_format(xt_event_choice_selection(&choice), &names);
	assert_text(&names, "sched.min,hvm.handler");
	assert_int_equal(xt_selection_to_mask(xt_event_choice_selection(&choice)), 0xa3000);
	assert_int_equal(xt_event_choice_add(&choice, "0xffffffff", &err), 0);
	assert_int_equal(xt_selection_to_mask(xt_event_choice_selection(&choice)), XT_MASK_ALL);
	assert_int_equal(xt_event_choice_add(&choice, "sched,shed", &err), -EINVAL);
}

TEST(nothing_that_controls_a_terminal_survives_escaping)
{
	const char text[] = "\xc3\xa9\x1b[2J\r\xc2\x9b\xff\xc0\xaf\xed\xa0\x80\xe2\x82";
	struct xt_buffer safe = { 0 };

	xt_text_escape(&safe, text, strlen(text), XT_TEXT_FOR_TERMINAL);
	assert_text(&safe,
		    "\xc3\xa9\\x1b[2J\\x0d\\xc2\\x9b\\xff\\xc0\\xaf\\xed\\xa0\\x80\\xe2\\x82");
}

TEST(an_item_comes_back_as_written_and_no_damage_to_it_is_fatal)
{
	struct xt_kv written = { 0 };
	struct xt_buffer records = { 0 };
	struct dice dice = { 5 };

	xt_kv_add_text(&written, "kind", "domain");
	xt_kv_add_text(&written, "name", "a=b#c\nand a name that is longer than one record");
	xt_kv_add_number(&written, "weight", 256);
	xt_kv_encode(&written, &records);
	require(records.data);
	for (int attempt = 0; attempt < 20000; attempt++) {
		size_t at = roll(&dice, records.len);
		uint8_t flip = attempt ? roll(&dice, 256) : 0;
		struct xt_kv read = { 0 };

		records.data[at] ^= flip;
		int result = xt_kv_decode((const uint32_t *)records.data, records.len, &read);
		assert_true(flip || (result == 0 && xt_kv_equal(&read, &written)));
		assert_true(result || xt_kv_borrow_text(&read, "kind"));
		records.data[at] ^= flip;
		xt_kv_release(&read);
	}
	xt_kv_release(&written);
	xt_buffer_release(&records);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_and_times_take_units_in_either_case_and_the_stock_bases),
		cmocka_unit_test(what_is_not_a_size_is_refused),
		cmocka_unit_test(cycles_convert_exactly_over_years),
		cmocka_unit_test(cpus_are_read_as_the_stock_tool_documents_them),
		cmocka_unit_test(a_selection_made_of_a_mask_keeps_just_what_xen_does),
		cmocka_unit_test(names_add_up_exactly_and_a_number_replaces_them),
		cmocka_unit_test(nothing_that_controls_a_terminal_survives_escaping),
		cmocka_unit_test(an_item_comes_back_as_written_and_no_damage_to_it_is_fatal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
