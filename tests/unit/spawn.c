/* Starting processes, and taking signals. A child says by its status whether all was as expected.
 */
#include "formats/base/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "tests/unit/support/testing.h"

static int wait_for(pid_t pid)
{
	int status = -1;

	assert_true(pid > 0);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	return xt_shell_status(status);
}

static bool is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

static bool is_blocked(int number)
{
	sigset_t mask;

	sigprocmask(SIG_BLOCK, NULL, &mask);
	return sigismember(&mask, number);
}

TEST(a_child_has_only_the_descriptors_that_it_is_given)
{
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	for (int keeps_all = 0; keeps_all < 2; keeps_all++) {
		pid_t pid = xt_fork(&(struct xt_spawn){ .kept = XT_FDS(-1, ends[1]),
							.keeps_all_fds = keeps_all });
		if (pid == 0)
			_exit(is_open(STDERR_FILENO) + 2 * is_open(ends[1]) + 4 * is_open(ends[0]));
		assert_int_equal(wait_for(pid), keeps_all ? 7 : 3);
	}
	close(ends[0]);
	close(ends[1]);
}

TEST(descriptors_may_change_places)
{
	const char *const argv[] = { "sh", "-c", "cat; echo 3 >&3; echo 4 >&4", NULL };
	char text[8] = "";
	int ends[2];

	assert_int_equal(pipe(ends), 0);

	/* The pipe has the lowest free numbers, which are among those that are filled first. */
	struct xt_spawn how = { .placed =
					XT_FDS(XT_DEV_NULL, XT_DEV_NULL, STDERR_FILENO, XT_DEV_NULL,
					       XT_DEV_NULL, XT_DEV_NULL, XT_DEV_NULL) };
	how.placed.fds[ends[1] == 4 ? 3 : 4] = ends[1];
	assert_int_equal(wait_for(xt_spawn(&how, "sh", argv)), 0);
	close(ends[1]);
	assert_int_equal(read(ends[0], text, sizeof(text)), 2);
	assert_string_equal(text, ends[1] == 4 ? "3\n" : "4\n");
	close(ends[0]);
}

static int refuse(const void *context)
{
	errno = *(const int *)context;
	return -1;
}

TEST(a_failure_before_the_program_runs_is_the_callers_errno)
{
	const char *const argv[] = { "true", NULL };
	struct xt_spawn how = { .placed = XT_FDS(0, 1, 2, 2, 2, 2, 2, 2) };

	assert_int_equal(xt_spawn(&how, "/no/such/program", argv), -1);
	assert_int_equal(errno, ENOENT);
	how.prepare = refuse;
	how.context = &(int){ EDOM };
	assert_int_equal(xt_spawn(&how, "true", argv), -1);
	assert_int_equal(errno, EDOM);
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

TEST(a_child_gets_its_death_signal)
{
	int socket = -1;
	char byte = 0;

	pid_t pid = xt_fork_connected(&(struct xt_spawn){ 0 }, &socket);
	if (pid == 0) {
		int inner = -1;

		if (xt_fork_connected(&(struct xt_spawn){ .death_signal = SIGKILL,
							  .has_own_session = true,
							  .kept = XT_FDS(socket) },
				      &inner) == 0) {
			xt_write_all(inner, getsid(0) == getpid() ? "y" : "n", 1);
			sleep(30);
		}
		_exit(read(inner, &byte, 1) == 1 && byte == 'y' ? 0 : 1);
	}
	assert_int_equal(wait_for(pid), 0);
	assert_int_equal(poll(&(struct pollfd){ socket, POLLIN }, 1, 20000), 1);
	assert_int_equal(read(socket, &byte, 1), 0);
	close(socket);
}

/* Returns the number of the first step that went wrong, or 0. */
static int take_signals_under_nohup(void)
{
	struct signalfd_siginfo got;
	struct xt_error err;
	int ends[2];

	signal(SIGHUP, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);

	int fd = xt_signals_take(XT_SIGNAL(SIGUSR1), &err);
	raise(SIGHUP);
	raise(SIGUSR1);
	if (!xt_signals_read(fd, &got) || got.ssi_signo != SIGUSR1 || xt_signals_read(fd, &got))
		return 1;
	if (pipe(ends) || close(ends[0]) || write(ends[1], "", 1) >= 0 || errno != EPIPE)
		return 2;
	for (int keeps = 0; keeps < 2; keeps++) {
		int status = -1;
		pid_t pid = xt_fork(&(struct xt_spawn){ .keeps_signals = keeps,
							.ignored = XT_SIGNAL(SIGQUIT) });

		if (pid == 0)
			_exit(is_blocked(SIGTERM) != keeps || is_blocked(SIGPIPE) != keeps ||
			      !is_blocked(SIGQUIT) || signal(SIGQUIT, SIG_IGN) != SIG_IGN);
		if (waitpid(pid, &status, 0) != pid || status)
			return 3 + keeps;
	}
	return 0;
}

TEST(signals_are_taken_and_a_child_has_them_back)
{
	pid_t pid = xt_fork(&(struct xt_spawn){ 0 });

	if (pid == 0)
		_exit(take_signals_under_nohup());
	assert_int_equal(wait_for(pid), 0);
	assert_int_equal(wait_for(xt_spawn(&(struct xt_spawn){ 0 }, "sh",
					   (const char *[]){ "sh", "-c", "kill $$", NULL })),
			 128 + SIGTERM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_child_has_only_the_descriptors_that_it_is_given),
		cmocka_unit_test(descriptors_may_change_places),
		cmocka_unit_test(a_failure_before_the_program_runs_is_the_callers_errno),
		cmocka_unit_test(a_child_gets_its_death_signal),
		cmocka_unit_test(signals_are_taken_and_a_child_has_them_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
