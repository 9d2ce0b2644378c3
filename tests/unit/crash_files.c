/* Which crash files stay. Each end is met by a new session, which knows only what is on the disk.
 */
#include "dom0/collect/crash_files.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utime.h>

#include "dom0/collect/target.h"
#include "tests/unit/support/testing.h"

enum {
	DAY_S = 24 * 3600,
};

struct end {
	const char *reason;
	const char *name;
	const char *uuid; /* without one, it is of xl and has a new one each time */
	bool is_orderly;
	bool is_dir;
	uint64_t space;
};

static time_t now;

static void write_capture(const char *path, const struct xt_kv *item)
{
	struct xt_buffer records = { 0 };

	xt_kv_encode(item, &records);
	write_file(path, &records);
	assert_int_equal(utime(path, &(struct utimbuf){ now, now }), 0);
	xt_buffer_release(&records);
}

static void save(uint64_t keep, struct end end)
{
	struct heard heard = { 0 };
	struct xt_crash_files files = { "t", keep, listen_with(&heard) };
	struct xt_kv item = { 0 };
	struct xt_error err;
	char path[PATH_MAX];
	char text[PATH_MAX + 16];

	snprintf(text, sizeof(text), "%jd", (intmax_t)++now);
	xt_kv_add_text(&item, "kind", "crash");
	xt_kv_add_text(&item, "reason", end.reason);
	xt_kv_add_text(&item, "name", end.name);
	xt_kv_add_text(&item, "uuid", end.uuid ?: text);
	xt_kv_add_number(&item, "unique_name", !end.uuid);
	xt_kv_add_text(&item, "devices", end.is_orderly ? "closed" : "");
	xt_crash_files_scan(&files);

	struct xt_crash crash = xt_crash_read(&item);
	xt_kv_add_number(&item, "repeat", xt_crash_files_is_repeat(&files, &crash, now));
	crash = xt_crash_read(&item);
	xt_crash_files_make_space(&files, crash.verdict, end.space);
	require((end.is_dir ? xt_crash_files_make_dir(&files, crash.verdict, path, &err)
			    : xt_target_name_next("t", xt_crash_files_kind(crash.verdict), path,
						  &err)) == 0);
	snprintf(text, sizeof(text), "%s%s", path, end.is_dir ? "/" XT_CRASH_CAPTURE : "");
	write_capture(text, &item);
	xt_crash_files_add(&files, path, &crash, now);
	assert_null(strstr(heard.tags, "cannot-remove"));
	xt_crash_files_release(&files);
	xt_kv_release(&item);
}

static void save_often(int times, uint64_t keep, struct end end)
{
	while (times--)
		save(keep, end);
}

static void expect(const char *kind, const char *numbers)
{
	struct xt_buffer found = { 0 };
	char path[32];

	for (int number = 1; number < 100; number++) {
		snprintf(path, sizeof(path), "t.%s%d", kind, number);
		if (access(path, F_OK) == 0)
			xt_buffer_printf(&found, "%s%d", found.len ? " " : "", number);
	}
	assert_string_equal(xt_buffer_borrow_text(&found), numbers);
	xt_buffer_release(&found);
}

TEST(a_loop_keeps_its_first_and_its_newest)
{
	save_often(12, 3, (struct end){ "crash", "web" });
	expect("crash", "1 11 12");
	save(1, (struct end){ "crash", "web" });
	expect("crash", "1 13");
}

TEST(a_later_loop_keeps_its_own_first_too)
{
	save_often(4, 3, (struct end){ "crash", "web" });
	now += DAY_S;
	save_often(4, 3, (struct end){ "crash", "web" });
	expect("crash", "1 5 8");
	now += DAY_S;
	save_often(4, 3, (struct end){ "crash", "web" });
	expect("crash", "1 9 12");
	save(2, (struct end){ "crash", "web" });
	expect("crash", "9 13");
}

TEST(nightly_crashes_keep_the_first_and_the_newest)
{
	for (int night = 0; night < 6; night++, now += DAY_S)
		save(2, (struct end){ "crash", "web", .is_dir = true });
	expect("crash", "1 6");
}

TEST(guests_of_one_name_under_xapi_have_limits_of_their_own)
{
	save_often(2, 2, (struct end){ "crash", "web", "a" });
	save_often(4, 2, (struct end){ "crash", "web", "b" });
	expect("crash", "1 2 3 6");
}

TEST(no_end_takes_the_place_of_a_graver_one)
{
	save_often(2, 2, (struct end){ "crash", "web" });
	save_often(4, 2, (struct end){ "reboot", "web" });
	save(2, (struct end){ "destroyed", "web" });
	save_often(2, 2, (struct end){ "reboot", "web", .is_orderly = true });
	save_often(2, 2, (struct end){ "reboot", "db", .is_orderly = true, .space = UINT64_MAX });
	expect("crash", "1 2 3 6");
	expect("end", "1 4 5");
}

TEST(a_full_disk_gives_up_lesser_ends)
{
	save(5, (struct end){ "crash", "web" });
	save(5, (struct end){ "reboot", "web" });
	save(5, (struct end){ "destroyed", "web" });
	save(5, (struct end){ "reboot", "db", .space = UINT64_MAX });
	expect("crash", "1 2 3");
	expect("end", "");
}

TEST(unexplained_restarts_of_many_guests_are_limited_together)
{
	char name[16];

	save(1, (struct end){ "crash", "web" });
	for (int guest = 0; guest < 14; guest++) {
		snprintf(name, sizeof(name), "%d", guest);
		save(1, (struct end){ "reboot", name });
	}
	expect("crash", "1 2 7 8 9 10 11 12 13 14 15");
}

TEST(a_file_that_is_no_crash_of_ours_stays)
{
	write_file("t.crash1", &(struct xt_buffer){ (uint8_t *)"notes", 5 });
	assert_int_equal(mkfifo("t.crash2", 0600), 0);
	assert_int_equal(symlink("t.crash4", "t.crash3"), 0);
	save_often(4, 2, (struct end){ "crash", "web" });
	expect("crash", "1 2 3 4 7");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_scratch_dir(a_loop_keeps_its_first_and_its_newest),
		in_scratch_dir(a_later_loop_keeps_its_own_first_too),
		in_scratch_dir(nightly_crashes_keep_the_first_and_the_newest),
		in_scratch_dir(guests_of_one_name_under_xapi_have_limits_of_their_own),
		in_scratch_dir(no_end_takes_the_place_of_a_graver_one),
		in_scratch_dir(a_full_disk_gives_up_lesser_ends),
		in_scratch_dir(unexplained_restarts_of_many_guests_are_limited_together),
		in_scratch_dir(a_file_that_is_no_crash_of_ours_stays),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
