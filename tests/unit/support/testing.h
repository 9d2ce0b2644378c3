/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "formats/base/buffer.h"
#include "formats/base/error.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/*
 * For tests/c_tests.py. With XENTRAIL_UNIT_LIST set, a program prints its cases' names and this
 * returns false. With XENTRAIL_UNIT_CASE it runs that case, and with neither it runs them all.
 */
bool choose_cases(const struct CMUnitTest *tests, size_t count);

#undef cmocka_run_group_tests
#define cmocka_run_group_tests(tests, setup, teardown)                         \
	(choose_cases(tests, sizeof(tests) / sizeof(*(tests)))                 \
		 ? cmocka_run_group_tests_name(#tests, tests, setup, teardown) \
		 : 0)

/* For a pointer that the test goes on to use: the analyser cannot see that cmocka's asserts end it.
 */
#define require(condition)                          \
	do {                                        \
		if (!(condition)) {                 \
			fail_msg("%s", #condition); \
			abort();                    \
		}                                   \
	} while (0)

/* Seeded, so that a failure repeats. */
struct dice {
	uint64_t state;
};

/* A number from 0 to @bound - 1. */
uint32_t roll(struct dice *dice, uint32_t bound);

/* Keeps the tags of notes, each with a space after it. Start it zeroed. */
struct heard {
	char tags[512];
};

struct xt_notes listen_with(struct heard *heard);

/* For cmocka: each test runs in an empty folder of its own. */
int enter_scratch_dir(void **state);
int leave_scratch_dir(void **state);
#define in_scratch_dir(test) \
	cmocka_unit_test_setup_teardown(test, enter_scratch_dir, leave_scratch_dir)

struct xt_buffer read_file(const char *path);
void write_file(const char *path, const struct xt_buffer *contents);
