/* From a queue to files, through system calls that stop short or fail. */
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/collect/stream.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/testing.h"

static struct faults {
	bool stutters; /* writes are short, or interrupted */
	struct dice dice;
	size_t space;
	bool loses_data_in_sync;
} faults;

/* These two take the place of the C library's. */
ssize_t writev(int fd, const struct iovec *pieces, int count) /* NOLINT(*-parameter-name) */
{
	size_t len = xt_min(count ? pieces[0].iov_len : 0, faults.space);

	errno = faults.space ? EINTR : ENOSPC;
	if (!faults.space || (faults.stutters && !roll(&faults.dice, 3)))
		return -1;
	if (faults.stutters)
		len = 1 + roll(&faults.dice, len);
	faults.space -= len;
	return write(fd, pieces[0].iov_base, len);
}

int fsync(int fd)
{
	(void)fd;
	errno = EIO;
	return faults.loses_data_in_sync ? -1 : 0;
}

struct writer {
	struct rig rig;
	struct xt_shm_ring queue;
	struct xt_output output;
	struct xt_output_stream stream;
	struct heard heard;
};

static void prepare(struct writer *writer, struct faults chosen)
{
	faults = chosen;
	*writer = (struct writer){ .output.options.force = true };
	rig_init(&writer->rig, 65536);
	rig_open_queue(&writer->rig, &writer->queue, XT_MIB, XT_MASK_ALL);
	require(xt_output_open(&writer->output, "out", NULL, &writer->rig.err) == 0);
	writer->stream = (struct xt_output_stream){ &writer->queue, &writer->output,
						    .notes = listen_with(&writer->heard) };
}

static void start(struct writer *writer, struct faults chosen)
{
	prepare(writer, chosen);
	require(xt_stream_begin(&writer->stream, &writer->rig.err) == 0);
}

/* Record @steps of 100 records on each CPU, and close. */
static int run(struct writer *writer, int steps)
{
	int result = 0;

	while (result == 0 && steps--) {
		rig_step(&writer->rig, 100);
		result = xt_stream_write(&writer->stream, &writer->rig.err);
	}
	result = xt_output_close(&writer->output, result, &writer->rig.err);
	xt_stream_release(&writer->stream);
	xt_shm_ring_close(&writer->queue);
	rig_release(&writer->rig);
	return result;
}

/* Returns its size. */
static size_t check_file(struct writer *writer, const char *path)
{
	struct xt_buffer contents = read_file(path);
	size_t len = contents.len;

	check_windows(writer->rig.checkers, contents.data, len);
	xt_buffer_release(&contents);
	return len;
}

TEST(short_and_interrupted_writes_are_carried_on)
{
	struct writer writer;

	start(&writer, (struct faults){ .stutters = true, .space = SIZE_MAX });
	assert_int_equal(run(&writer, 50), 0);
	assert_int_equal(check_file(&writer, "out"), writer.output.written_bytes);
	assert_int_equal(writer.rig.checkers[1].records, 5000);
}

TEST(wherever_the_disk_fills_the_file_ends_on_a_window_and_the_count_is_true)
{
	for (size_t space = 0; space < 12000; space += 97) {
		struct writer writer;

		unlink("out");
		start(&writer, (struct faults){ .stutters = space % 2, .space = space });
		assert_int_equal(run(&writer, 50), -ENOSPC);
		assert_string_equal(writer.rig.err.tag, "disk-full");
		assert_in_range(check_file(&writer, "out"),
				space - xt_min(space, 100 * XT_RECORD_MAX_BYTES), space);
		assert_int_equal(writer.rig.checkers[0].records + writer.rig.checkers[1].records,
				 writer.output.written.records);
	}
}

TEST(data_that_does_not_reach_the_disk_is_an_error)
{
	struct writer writer;

	start(&writer, (struct faults){ .space = SIZE_MAX, .loses_data_in_sync = true });
	assert_int_equal(run(&writer, 1), -EIO);
	assert_string_equal(writer.rig.err.tag, "write-failed");
}

TEST(parts_by_time_follow_on_from_each_other_and_the_oldest_go)
{
	struct writer writer;

	start(&writer, (struct faults){ .space = SIZE_MAX });
	writer.stream.rotation =
		(struct xt_rotation){ .duration_ns = 10 * XT_NS_PER_MS, .keep_parts = 3 };
	assert_int_equal(run(&writer, 45), 0);
	assert_int_equal(access("out.0002", F_OK), -1);
	writer.rig.checkers[0].next_number = writer.rig.checkers[1].next_number = 2000;
	check_file(&writer, "out.0003");
	assert_int_equal(writer.rig.checkers[0].records, 1000);
	check_file(&writer, "out.0004");
	check_file(&writer, "out");
	assert_int_equal(writer.rig.checkers[1].next_number, 4500);
}

TEST(a_forced_stream_replaces_a_capture_only_once_it_has_written_records)
{
	struct writer writer;
	glob_t found;

	start(&writer, (struct faults){ .space = SIZE_MAX });
	assert_int_equal(run(&writer, 3), 0);
	start(&writer, (struct faults){ .space = 100 });
	assert_int_equal(run(&writer, 1), -ENOSPC);
	check_file(&writer, "out");
	assert_int_equal(writer.rig.checkers[0].records, 300);

	start(&writer, (struct faults){ .space = SIZE_MAX });
	assert_int_equal(run(&writer, 1), 0);
	check_file(&writer, "out");
	assert_int_equal(writer.rig.checkers[0].records, 100);
	assert_int_equal(glob("out?*", 0, NULL, &found), GLOB_NOMATCH);
}

TEST(a_second_rotated_run_keeps_the_newest_part_of_the_first)
{
	static const char *const parts[] = { "out.0001", "out.0002", "out.0003", "out" };
	struct writer writer;

	for (int runs = 0; runs < 2; runs++) {
		prepare(&writer, (struct faults){ .space = SIZE_MAX });
		writer.stream.rotation =
			(struct xt_rotation){ .duration_ns = 10 * XT_NS_PER_MS, .keep_parts = 2 };
		require(xt_stream_begin(&writer.stream, &writer.rig.err) == 0);
		assert_int_equal(run(&writer, 15), 0);
	}
	for (size_t i = 0; i < XT_COUNT(parts); i += 2) {
		memset(writer.rig.checkers, 0, sizeof(writer.rig.checkers));
		check_file(&writer, parts[i]);
		check_file(&writer, parts[i + 1]);
		assert_int_equal(writer.rig.checkers[0].records, 1500);
	}
}

TEST(a_file_in_use_is_refused_and_one_that_is_given_up_is_unharmed)
{
	struct xt_buffer contents = { 0 };
	struct xt_target first;
	struct xt_target second;
	struct xt_error err;

	xt_buffer_printf(&contents, "precious");
	write_file("old", &contents);
	xt_buffer_release(&contents);
	require(xt_target_open(&first, "old", &err) == 0);
	assert_int_equal(xt_target_open(&second, "./old", &err), -EBUSY);
	xt_target_abandon(&first);
	contents = read_file("old");
	assert_string_equal(xt_buffer_borrow_text(&contents), "precious");
	xt_buffer_release(&contents);
}

TEST(a_link_to_the_output_stays_a_link_and_parts_go_beside_the_file)
{
	struct writer writer;
	struct stat link;

	require(mkdir("big", 0700) == 0 && symlink("big/real", "out") == 0);
	start(&writer, (struct faults){ .space = SIZE_MAX });
	writer.stream.rotation.duration_ns = 10 * XT_NS_PER_MS;
	assert_int_equal(run(&writer, 15), 0);
	assert_true(lstat("out", &link) == 0 && S_ISLNK(link.st_mode));
	check_file(&writer, "big/real.0001");
	check_file(&writer, "out");
	assert_int_equal(writer.rig.checkers[0].records, 1500);
}

static void write_steps(struct writer *writer, int steps)
{
	while (steps--) {
		rig_step(&writer->rig, 100);
		require(xt_stream_write(&writer->stream, &writer->rig.err) == 0);
	}
}

TEST(a_file_that_is_removed_before_or_while_it_is_written_is_made_again)
{
	for (int has_begun = 0; has_begun < 2; has_begun++) {
		struct writer writer;

		prepare(&writer, (struct faults){ .space = SIZE_MAX });
		require(has_begun || unlink("out") == 0);
		require(xt_stream_begin(&writer.stream, &writer.rig.err) == 0);
		write_steps(&writer, 3);
		require(!has_begun || unlink("out") == 0);
		assert_int_equal(run(&writer, 2), 0);
		assert_int_equal(check_file(&writer, "out"), writer.output.written_bytes);
		assert_int_equal(writer.rig.checkers[1].records, 500);
	}
}

TEST(a_removed_part_is_made_again_when_it_is_finished)
{
	struct writer writer;

	start(&writer, (struct faults){ .space = SIZE_MAX });
	writer.stream.rotation.duration_ns = 10 * XT_NS_PER_MS;
	write_steps(&writer, 3);
	require(unlink("out") == 0);
	assert_int_equal(run(&writer, 12), 0);
	check_file(&writer, "out.0001");
	check_file(&writer, "out");
	assert_int_equal(writer.rig.checkers[0].records, 1500);
}

TEST(a_removed_file_does_not_replace_the_one_that_took_its_name)
{
	struct writer writer;
	struct stat other;

	start(&writer, (struct faults){ .space = SIZE_MAX });
	write_steps(&writer, 3);
	require(unlink("out") == 0 && mknod("out", S_IFREG | 0600, 0) == 0 &&
		truncate("out", 7) == 0);
	assert_int_equal(run(&writer, 2), 0);
	assert_string_equal(writer.output.target.name, "out.recovered1");
	assert_int_equal(check_file(&writer, "out.recovered1"), writer.output.written_bytes);
	assert_true(stat("out", &other) == 0 && other.st_size == 7);
}

TEST(a_renamed_file_is_not_made_again)
{
	struct writer writer;

	start(&writer, (struct faults){ .space = SIZE_MAX });
	require(rename("out", "moved") == 0);
	assert_int_equal(run(&writer, 2), 0);
	assert_int_equal(check_file(&writer, "moved"), writer.output.written_bytes);
	assert_int_equal(access("out", F_OK), -1);
}

TEST(a_removed_file_that_cannot_be_made_again_is_an_error)
{
	struct writer writer;

	require(mkdir("big", 0700) == 0 && symlink("big/real", "out") == 0);
	start(&writer, (struct faults){ .space = SIZE_MAX });
	require(unlink("big/real") == 0 && rmdir("big") == 0);
	assert_int_equal(run(&writer, 2), -ENOENT);
	assert_string_equal(writer.rig.err.tag, "output-removed");
	assert_true(writer.output.target.is_lost);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_scratch_dir(short_and_interrupted_writes_are_carried_on),
		in_scratch_dir(
			wherever_the_disk_fills_the_file_ends_on_a_window_and_the_count_is_true),
		in_scratch_dir(data_that_does_not_reach_the_disk_is_an_error),
		in_scratch_dir(parts_by_time_follow_on_from_each_other_and_the_oldest_go),
		in_scratch_dir(a_link_to_the_output_stays_a_link_and_parts_go_beside_the_file),
		in_scratch_dir(a_forced_stream_replaces_a_capture_only_once_it_has_written_records),
		in_scratch_dir(a_second_rotated_run_keeps_the_newest_part_of_the_first),
		in_scratch_dir(a_file_in_use_is_refused_and_one_that_is_given_up_is_unharmed),
		in_scratch_dir(a_file_that_is_removed_before_or_while_it_is_written_is_made_again),
		in_scratch_dir(a_removed_part_is_made_again_when_it_is_finished),
		in_scratch_dir(a_removed_file_does_not_replace_the_one_that_took_its_name),
		in_scratch_dir(a_renamed_file_is_not_made_again),
		in_scratch_dir(a_removed_file_that_cannot_be_made_again_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
