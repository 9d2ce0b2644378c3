/* The offset of dom0's counter lies within the bound, whoever else yields. */
#include "dom0/session/yield_marks.h"

#include <stdlib.h>

#include "formats/xentrace/record.h"
#include "tests/unit/support/testing.h"

enum {
	START_TSC = 1000 * 1000 * 1000,
	CALL_CYCLES = 1000,
};

static void add_yield(struct xt_yield_marks *marks, uint32_t domain, uint64_t tsc)
{
	const uint32_t record[] = { XT_HEADER_HAS_TSC | 2 << 28 | XT_EVENT_YIELD, tsc, tsc >> 32,
				    domain, 0 };

	xt_yield_marks_scan(marks, record, sizeof(record));
}

/* The first @logged marks get their records. */
static void make_marks(struct xt_yield_marks *marks, uint64_t offset, size_t logged,
		       unsigned int *seed)
{
	uint64_t tsc = START_TSC;

	for (size_t i = 0; i < XT_YIELD_MARKS; i++) {
		marks->list[i].before_tsc = tsc += 1 + rand_r(seed) % 50;
		tsc += rand_r(seed) % CALL_CYCLES;
		if (i < logged)
			add_yield(marks, 0, tsc + offset);
		marks->list[i].after_tsc = tsc += rand_r(seed) % CALL_CYCLES;
	}
}

static void the_bound_covers_the_true_offset(XT_UNUSED void **state)
{
	for (unsigned int round = 0; round < 200; round++) {
		unsigned int seed = round;
		uint64_t truth = (round % 2 ? 1 : -1) * (int64_t)(rand_r(&seed) % (START_TSC / 2));
		struct xt_yield_marks marks = { 0 };
		unsigned int others = round % 4 * 20;
		uint64_t offset = 0;
		uint64_t bound = 0;

		make_marks(&marks, truth, XT_YIELD_MARKS, &seed);
		for (unsigned int i = 0; i < others; i++)
			add_yield(&marks, 0,
				  START_TSC + truth + rand_r(&seed) % (40 * CALL_CYCLES));
		assert_true(xt_yield_marks_find_offset(&marks, &offset, &bound));
		assert_in_range(llabs((int64_t)(offset - truth)), 0, bound);
		assert_true(others || bound < CALL_CYCLES);
	}
}

static void a_missing_record_a_guests_or_a_loss_gives_no_offset(XT_UNUSED void **state)
{
	struct xt_yield_marks marks = { 0 };
	uint32_t loss[XT_LOST_RECORD_BYTES / 4];
	unsigned int seed = 1;
	uint64_t offset = 7;
	uint64_t bound = 7;

	make_marks(&marks, 0, XT_YIELD_MARKS / 2, &seed);
	XT_EACH (mark, marks.list, XT_YIELD_MARKS)
		add_yield(&marks, 5, mark->after_tsc);
	assert_false(xt_yield_marks_find_offset(&marks, &offset, &bound));

	marks = (struct xt_yield_marks){ 0 };
	make_marks(&marks, 0, XT_YIELD_MARKS, &seed);
	xt_loss_encode(loss, &(struct xt_loss){ .count = 1 });
	xt_yield_marks_scan(&marks, loss, sizeof(loss));
	assert_false(xt_yield_marks_find_offset(&marks, &offset, &bound));
	assert_true(offset == 7 && bound == 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_bound_covers_the_true_offset),
		cmocka_unit_test(a_missing_record_a_guests_or_a_loss_gives_no_offset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
