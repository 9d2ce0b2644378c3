/* The screen of `xentrail top` with 1,000 guests, on a terminal of its own. */
#include "dom0/live/top_screen.h"

#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/live/top_terminal.h"
#include "tests/unit/support/testing.h"

enum {
	GUESTS = 1000,
	VCPUS = 32,
	LINES = 24,
	COLUMNS = 80,
	SLOW_GUEST = 7,
	PATIENCE_MS = 60000,
	CHECK_MS = 20,
};

struct terminal {
	int fd;
	pid_t shell;
	pid_t top;
	char screen[8192];
};

static const struct xt_top_sample *make_sample(void)
{
	static struct xt_top_row rows[GUESTS];
	static char names[GUESTS][64];
	static struct xt_top_figures vcpus[VCPUS] = { [VCPUS - 1] = { { 1, 3 } } };
	static const struct xt_top_device disk = { SLOW_GUEST,
						   XT_DEVICE_DISK,
						   51712,
						   false,
						   .period = { 40, 0, 1000000, 9 },
						   .total = { 80, 0, 2000000, 18 } };
	static const struct xt_top_sample sample = {
		true,	      true,
		256,	      { XT_NS_PER_S, .lost_records = 1234567, .sampled_us = 1000000 },
		.rows = rows, .row_count = GUESTS
	};

	for (unsigned int id = 0; id < GUESTS; id++) {
		snprintf(names[id], sizeof(names[id]), "guest-with-a-name-that-is-long-%04u", id);
		rows[id] = (struct xt_top_row){ id,
						"",
						names[id],
						names[id],
						VCPUS,
						{ { id, 0, GUESTS - id }, 1234567, 1234567 },
						.verdict = { "served", 1 },
						.vcpu_periods = vcpus };
	}
	rows[SLOW_GUEST].verdict = (struct xt_top_verdict){ "backend-starved", 2, XT_NS_PER_S };
	rows[SLOW_GUEST].devices = &disk;
	rows[SLOW_GUEST].device_count = 1;
	return &sample;
}

static _Noreturn void run_top(void)
{
	struct xt_top_screen screen = { 0 };
	struct xt_error err;

	signal(SIGTTOU, SIG_IGN);
	setpgid(0, 0);
	tcsetpgrp(STDIN_FILENO, getpid());
	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, SIG_DFL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	xt_top_screen_take_keys(&screen);
	xt_top_screen_borrow_fd(&screen);
	xt_top_screen_update(&screen, make_sample(), &err);
	while (!screen.has_quit) {
		poll(&(struct pollfd){ xt_top_screen_borrow_fd(&screen), POLLIN }, 1, CHECK_MS);
		xt_top_screen_update(&screen, NULL, &err);
	}
	xt_terminal_restore();
	_exit(0);
}

/* Like a shell, it keeps the terminal open, and says when its job has stopped or ended. */
static _Noreturn void run_shell(void)
{
	pid_t top = fork();
	int status;

	if (!top)
		run_top();
	while (waitpid(top, &status, WUNTRACED) > 0)
		dprintf(STDOUT_FILENO, "job %s\n", WIFSTOPPED(status) ? "stopped" : "ended");
	for (;;)
		pause();
}

/* Read up to a line that has @text, and return the screen since it was last cleared. */
static const char *expect(struct terminal *terminal, const char *text)
{
	char *screen = terminal->screen;
	size_t len = 0;

	*screen = '\0';
	while (!strstr(screen, text) || screen[len - 1] != '\n') {
		require(poll(&(struct pollfd){ terminal->fd, POLLIN }, 1, PATIENCE_MS) == 1);
		require(len + 1 < sizeof(terminal->screen) &&
			read(terminal->fd, screen + len, 1) == 1);
		screen[++len] = '\0';
		if (strstr(screen, "\033[H\033[J"))
			screen[len = 0] = '\0';
	}
	return screen;
}

/* Each key draws one screen, which must fit. */
static const char *press(struct terminal *terminal, const char *key)
{
	size_t lines = 0;

	assert_int_equal(write(terminal->fd, key, strlen(key)), strlen(key));
	expect(terminal, "q quits");
	for (const char *line = terminal->screen; *line; line = strchr(line, '\n') + 1, lines++)
		assert_in_range(strcspn(line, "\r"), 0, COLUMNS);
	assert_in_range(lines, 1, LINES - 1);
	return terminal->screen;
}

static bool echoes(const struct terminal *terminal)
{
	struct termios modes;

	require(tcgetattr(terminal->fd, &modes) == 0);
	assert_int_equal(!(modes.c_lflag & ECHO), !(modes.c_lflag & ICANON));
	return modes.c_lflag & ECHO;
}

static void open_terminal(struct terminal *terminal)
{
	fflush(stdout);
	terminal->shell = forkpty(&terminal->fd, NULL, NULL, &(struct winsize){ LINES, COLUMNS });
	require(terminal->shell >= 0);
	if (!terminal->shell)
		run_shell();
	expect(terminal, "q quits");
	terminal->top = tcgetpgrp(terminal->fd);
	require(terminal->top > 0);
	assert_false(echoes(terminal));
}

static void check_end(struct terminal *terminal)
{
	expect(terminal, "job ended");
	assert_true(echoes(terminal));
	kill(terminal->shell, SIGKILL);
	waitpid(terminal->shell, NULL, 0);
	close(terminal->fd);
}

static void quit(struct terminal *terminal)
{
	assert_int_equal(write(terminal->fd, "q", 1), 1);
	check_end(terminal);
}

static unsigned long find_first_id(const char *screen)
{
	return strtoul(strchr(strstr(screen, "NAME"), '\n'), NULL, 10);
}

TEST(keys_sort_a_thousand_guests_on_one_screen)
{
	struct terminal terminal;

	open_terminal(&terminal);
	assert_int_equal(find_first_id(terminal.screen), GUESTS - 1);
	assert_non_null(strstr(terminal.screen, "0999 "));
	assert_non_null(strstr(terminal.screen, "and 981 more"));
	assert_int_equal(find_first_id(press(&terminal, "i")), 0);
	for (const char *key = "dulsv"; *key; key++)
		assert_int_equal(find_first_id(press(&terminal, (char[]){ *key, 0 })), SLOW_GUEST);
	assert_non_null(strstr(terminal.screen, "1000.0  backend-starved"));
	assert_non_null(strstr(press(&terminal, "h"), "HCALLS/s"));
	assert_int_equal(find_first_id(press(&terminal, "b")), GUESTS - 1);
	for (int i = 0; i < 30; i++)
		press(&terminal, "\033[B");
	assert_non_null(strstr(press(&terminal, "k"), ">  971 "));
	quit(&terminal);
}

TEST(an_open_guest_shows_its_devices_and_vcpus)
{
	struct terminal terminal;

	open_terminal(&terminal);
	press(&terminal, "l");
	press(&terminal, "j");
	assert_non_null(strstr(press(&terminal, "\n"), "xvda       40    1.0    25.0"));
	assert_null(strstr(terminal.screen, "75.0"));
	for (int i = 0; i < VCPUS; i++)
		press(&terminal, "j");
	assert_non_null(strstr(terminal.screen, "31  25.0   75.0"));
	assert_non_null(strstr(press(&terminal, "\033"), "and 981 more"));
	quit(&terminal);
}

TEST(the_terminal_is_restored_however_it_ends_or_stops)
{
	static const int signals[] = { SIGHUP, SIGQUIT, SIGABRT, SIGSEGV, SIGPIPE, SIGUSR1 };
	struct terminal terminal;

	XT_EACH (number, signals, XT_COUNT(signals)) {
		open_terminal(&terminal);
		kill(terminal.top, SIGTSTP);
		expect(&terminal, "job stopped");
		assert_true(echoes(&terminal));
		kill(terminal.top, SIGCONT);
		expect(&terminal, "q quits");
		assert_false(echoes(&terminal));
		kill(terminal.top, *number);
		check_end(&terminal);
	}
}

TEST(prometheus_has_verdicts_and_devices)
{
	struct xt_error err;

	assert_int_equal(xt_top_write_prometheus(make_sample(), "x.prom", &err), 0);

	struct xt_buffer file = read_file("x.prom");
	const char *text = xt_buffer_borrow_text(&file);
	assert_non_null(strstr(text, "# TYPE xentrail_verdict gauge\n"));
	assert_non_null(strstr(text, "-0007\",uuid=\"\",verdict=\"backend-starved\"} 1\n"));
	assert_non_null(strstr(text, "-0007\",uuid=\"\",type=\"disk\",device=\"xvda\"} 80\n"));
	assert_non_null(strstr(text, "device=\"xvda\"} 2.000000\n"));
	assert_null(strstr(text, "xentrail_device_in_bytes_total{"));
	xt_buffer_release(&file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_sort_a_thousand_guests_on_one_screen),
		cmocka_unit_test(an_open_guest_shows_its_devices_and_vcpus),
		cmocka_unit_test(the_terminal_is_restored_however_it_ends_or_stops),
		in_scratch_dir(prometheus_has_verdicts_and_devices),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
