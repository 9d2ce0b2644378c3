/* One answer, in each form. */
#include "dom0/render/answer.h"

#include <stdio.h>
#include <unistd.h>

#include "tests/unit/support/testing.h"

static void check_printed(struct xt_answer *answer, const char *expected)
{
	FILE *file = tmpfile();
	int saved = dup(STDOUT_FILENO);
	char printed[512] = "";
	struct xt_error err;

	assert_non_null(file);
	fflush(stdout);
	dup2(fileno(file), STDOUT_FILENO);

	int result = xt_answer_print(answer, &err);
	fflush(stdout);
	dup2(saved, STDOUT_FILENO);
	close(saved);
	assert_int_equal(result, 0);
	assert_true(pread(fileno(file), printed, sizeof(printed) - 1, 0) >= 0);
	fclose(file);
	assert_string_equal(printed, expected);
}

static uint64_t weigh(const void *sizes, size_t place)
{
	return ((const uint64_t *)sizes)[place];
}

static struct xt_answer *build(enum xt_form form)
{
	static const char *const names[] = { "\033[2J", NULL, "=1,2" };
	static const uint64_t sizes[] = { 2048, 1, 4096 };
	struct xt_answer *answer = xt_answer_create(form);

	xt_answer_put(answer, "count", "Count", XT_AS_COUNT(1234));
	xt_answer_append(answer, " or so");
	xt_answer_put(xt_answer_add_object(answer, "late"), "ns", "Late by", XT_AS_NS(-1500));
	xt_answer_blank_line(answer);

	struct xt_answer *table = xt_answer_add_table(answer, "rows", ">SIZE NAME <");
	struct xt_ranking shown = xt_answer_rank(table, XT_COUNT(sizes), 2, weigh, sizes);
	XT_EACH (place, shown.places, shown.count) {
		struct xt_answer *row = xt_answer_add_row(table);

		xt_answer_put(row, "name", "NAME", XT_AS_TEXT(names[*place]));
		xt_answer_put(row, "bytes", "SIZE", XT_AS_BYTES(sizes[*place]));
	}
	return answer;
}

static void text_is_aligned_ranked_and_safe(void **state)
{
	(void)state;
	check_printed(build(XT_FORM_TEXT), "Count    1,234 or so\n"
					   "Late by  -1.50 us\n"
					   "\n"
					   " SIZE  NAME\n"
					   "4 KiB  =1,2\n"
					   "2 KiB  \\x1b[2J\n");
}

static void json_and_csv_have_every_row_as_it_was_added(void **state)
{
	(void)state;
	check_printed(build(XT_FORM_JSON_LINE),
		      "{\"count\":1234,\"late\":{\"ns\":-1500},\"rows\":["
		      "{\"name\":\"\\u001B[2J\",\"bytes\":2048},{\"name\":null,\"bytes\":1},"
		      "{\"name\":\"=1,2\",\"bytes\":4096}]}\n");
	check_printed(build(XT_FORM_CSV), "\\x1b[2J,2048\n,1\n\"'=1,2\",4096\n");
}

static void a_list_can_be_the_whole_of_json(void **state)
{
	struct xt_answer *list = xt_answer_add_list(xt_answer_create(XT_FORM_JSON_LINE), "list");

	(void)state;
	xt_answer_set(list, NULL, XT_AS(UINT64, UINT64_MAX));
	xt_answer_set(list, NULL, XT_AS_COUNT(UINT64_MAX));
	check_printed(list, "[18446744073709551615,9223372036854775807]\n");
}

static void an_answer_that_could_not_be_made_is_one_error(void **state)
{
	struct xt_answer *row = xt_answer_add_row(xt_answer_add_table(NULL, "rows", "NAME"));
	struct xt_error err;

	(void)state;
	xt_answer_put(row, "name", "NAME", XT_AS_TEXT("web"));
	xt_answer_line(row, "a line");
	assert_int_equal(xt_answer_print(row, &err), -ENOMEM);
	assert_string_equal(err.tag, "no-memory");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_is_aligned_ranked_and_safe),
		cmocka_unit_test(json_and_csv_have_every_row_as_it_was_added),
		cmocka_unit_test(a_list_can_be_the_whole_of_json),
		cmocka_unit_test(an_answer_that_could_not_be_made_is_one_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
