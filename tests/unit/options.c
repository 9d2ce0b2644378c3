/* Tables of options. */
#include <stdlib.h>

#include "formats/base/options.h"
#include "tests/unit/support/testing.h"

#define PARSE(options, fault, ...) parse(options, fault, (char *[]){ "command", __VA_ARGS__, NULL })

static enum xt_options_outcome parse(const struct xt_option *options,
				     struct xt_options_fault *fault, char **argv)
{
	int argc = 0;

	while (argv[argc])
		argc++;
	return xt_options_parse(options, argc, argv, fault);
}

static void each_value_goes_where_its_row_points(void **state)
{
	static const char *const tables[] = { "events", "runstates", NULL };
	bool is_quiet = false, has_rates = true, has_size = false;
	uint64_t count = 0, bytes = 0, ns = 0;
	struct xt_texts operands = { 0 };
	const char *name = NULL, *last = NULL;
	unsigned int table = 0;
	const struct xt_option options[] = {
		{ 'q', "quiet", NULL, "", .flag = &is_quiet },
		{ 0, "no-rates", NULL, "", .cleared = &has_rates, .given_name = &last },
		{ 'n', "count", "N", "", .count = &count },
		{ 0, "size", "SIZE", "", .bytes = &bytes, .unit = XT_MIB, .given = &has_size },
		{ 0, "time", "TIME", "", .ns = &ns },
		{ 0, "name", "NAME", "", .text = &name },
		{ 0, "table", "TABLE", "", .choice = &table, .choices = tables },
		{ 0, XT_OPERANDS, .texts = &operands },
		{ 0 },
	};
	struct xt_options_fault fault;

	(void)state;
	assert_int_equal(PARSE(options, &fault, "-qn3", "a", "--no-r", "--size", "2", "--time=2",
			       "--name=", "--table", "runstates", "--", "-b"),
			 XT_OPTIONS_PARSED);
	assert_true(is_quiet && !has_rates && has_size);
	assert_true(count == 3 && bytes == 2 * XT_MIB && ns == 2 * XT_NS_PER_S && table == 2);
	assert_string_equal(name, "");
	assert_string_equal(last, "no-rates");
	assert_int_equal(operands.count, 2);
	assert_string_equal(operands.list[1], "-b");
	free(operands.list);
}

static void each_fault_has_its_message(void **state)
{
	static const char *const tables[] = { "a", "b", "c", NULL };
	static const struct {
		char *word;
		enum xt_options_outcome outcome;
		const char *text;
	} cases[] = {
		{ "--count=0", XT_OPTIONS_BAD_VALUE, "it must be more than 0" },
		{ "--count=10", XT_OPTIONS_BAD_VALUE, "give from 1 to 9" },
		{ "--size=1", XT_OPTIONS_BAD_VALUE,
		  "1 bytes is too small; give at least 1 KiB, with a unit such as 64M" },
		{ "--time=2", XT_OPTIONS_BAD_VALUE, "be brief" },
		{ "--name=", XT_OPTIONS_BAD_VALUE, "it is empty" },
		{ "--name=long", XT_OPTIONS_BAD_VALUE, "it is longer than the limit of 3 bytes" },
		{ "--table=d", XT_OPTIONS_BAD_VALUE, "\"d\" is not a table; give a, b or c" },
		{ "--file=", XT_OPTIONS_BAD_VALUE, "the file's name is empty" },
		{ "--count", XT_OPTIONS_NO_VALUE, "its N is missing" },
		{ "--quiet=1", XT_OPTIONS_UNKNOWN, "it takes no value" },
		{ "--t", XT_OPTIONS_UNKNOWN, "--t could be --time or --table" },
		{ "-qxq", XT_OPTIONS_UNKNOWN, "there is no option -x" },
		{ "word", XT_OPTIONS_UNKNOWN, "\"word\" is not an option" },
	};
	const char *text = NULL, *file = NULL;
	unsigned int table = 0;
	uint64_t number = 0;
	const struct xt_option options[] = {
		{ 'q', "quiet", NULL, "" },
		{ 0, "count", "N", "", .count = &number, .min = 1, .max = 9 },
		{ 0, "size", "SIZE", "", .bytes = &number, .min = XT_KIB },
		{ 0, "time", "TIME", "", .ns = &number, .max = XT_NS_PER_S, .refusal = "be brief" },
		{ 0, "name", "NAME", "", .text = &text, .min = 1, .max = 3 },
		{ 0, "table", "TABLE", "", .choice = &table, .choices = tables },
		{ 0, "file", "FILE", "", .file = &file },
		{ 0 },
	};
	struct xt_options_fault fault;

	(void)state;
	for (size_t i = 0; i < XT_COUNT(cases); i++) {
		assert_int_equal(PARSE(options, &fault, "-q", cases[i].word), cases[i].outcome);
		assert_string_equal(fault.word, cases[i].word);
		assert_string_equal(fault.err.text, cases[i].text);
	}
	assert_int_equal(PARSE(options, &fault, "--file=a", "--file=b"), XT_OPTIONS_BAD_VALUE);
	assert_string_equal(fault.option->name, "file");
	assert_int_equal(PARSE(options, &fault, "--help", "-x"), XT_OPTIONS_HELP);
	assert_int_equal(PARSE(options, &fault, "-?"), XT_OPTIONS_SHORT_HELP);
}

static void a_stock_option_keeps_its_prefix_and_is_forwarded_by_its_name(void **state)
{
	struct xt_words words = { 0 };
	struct xt_option options[XT_MAX_OPTIONS] = { { 'c', "cpu-mask", "CPUS", "", true } };
	struct xt_options_fault fault;

	(void)state;
	xt_options_add(options, (struct xt_option[]){ { 0, "compress", NULL, "" }, { 0 } })
		->forwarded = &words;
	xt_options_find(options, "cpu-mask")->forwarded = &words;
	assert_int_equal(PARSE(options, &fault, "--c", "1", "--co"), XT_OPTIONS_PARSED);
	assert_int_equal(words.count, 2);
	for (size_t i = 0; i < words.count; i++)
		assert_string_equal(words.list[i], i ? "--compress" : "--cpu-mask=1");
	xt_words_release(&words);
}

static void a_program_keeps_its_own_options(void **state)
{
	bool is_quiet = false;
	char **program = NULL;
	const struct xt_option options[] = {
		{ 'q', "quiet", NULL, "", .flag = &is_quiet },
		{ 0, XT_OPERANDS, .rest = &program },
		{ 0 },
	};
	char *argv[] = { "command", "ls", "-q", NULL };
	struct xt_options_fault fault;

	(void)state;
	assert_int_equal(parse(options, &fault, argv), XT_OPTIONS_PARSED);
	assert_false(is_quiet);
	assert_ptr_equal(program, argv + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_value_goes_where_its_row_points),
		cmocka_unit_test(each_fault_has_its_message),
		cmocka_unit_test(a_stock_option_keeps_its_prefix_and_is_forwarded_by_its_name),
		cmocka_unit_test(a_program_keeps_its_own_options),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
