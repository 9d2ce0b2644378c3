/* `xentrail home`: the daemon, in the foreground or not. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/session/daemon/daemon.h"
#include "dom0/session/process.h"
#include "formats/base/io.h"
#include "formats/base/spawn.h"

enum {
	KEY_READY_FILE = XT_KEY_LONG_ONLY,
	KEY_BACKGROUND,
};

struct home {
	const char *ready_path;
	bool in_background;
	bool verbose;

	int ready_fd;
	char *ready_to_remove; /* from the root, since we leave the working folder */
	int link;	       /* between the daemon and the parent that waits for it, or -1 */
};

static const struct xt_option table[] = {
	{ KEY_BACKGROUND, "background", NULL, "return once it is ready, and leave it running",
	  false },
	{ KEY_READY_FILE, "ready-file", "FILE", "write the pid here once it is ready", false },
	{ 'v', "verbose", NULL, "say more", false },
	{ 0 },
};

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct home *home = context;

	if (key == XT_KEY_OPERAND)
		return XT_FAIL(err, EINVAL, "usage",
			       "it takes no \"%s\"; `xentrail start` starts a session", value);
	if (key == KEY_READY_FILE)
		home->ready_path = value;
	home->in_background |= key == KEY_BACKGROUND;
	home->verbose |= key == 'v';
	return 0;
}

static int write_ready_file(struct home *home, struct xt_error *err)
{
	struct stat file;

	int result = xt_ready_file_write(home->ready_path, &home->ready_fd, err);
	if (result || !home->ready_path)
		return result;
	xt_ready_file_confirm(home->ready_fd);
	if (lstat(home->ready_path, &file) == 0 && S_ISREG(file.st_mode))
		home->ready_to_remove = realpath(home->ready_path, NULL);
	return 0;
}

/* The next daemon may have written its own pid there by now. */
static void withdraw_ready_file(struct home *home)
{
	char text[16] = "";

	if (home->ready_to_remove && pread(home->ready_fd, text, sizeof(text) - 1, 0) > 0 &&
	    strtol(text, NULL, 10) == getpid())
		unlink(home->ready_to_remove);
	free(home->ready_to_remove);
	xt_close(&home->ready_fd);
}

/* Let go of the terminal and the shell's pipes. A log file stays. */
static void release_parent(struct home *home)
{
	int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct stat file;

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fd != STDERR_FILENO || fstat(fd, &file) || !S_ISREG(file.st_mode))
			dup2(nowhere, fd);
	}
	xt_close(&nowhere);
	xt_write_all(home->link, "", 1);
	xt_close(&home->link);
}

static int serve(struct home *home, struct xt_console *console)
{
	struct xt_daemon *daemon = NULL;
	struct xt_error err;
	struct xt_log log;
	int status;

	xt_log_init(&log, home->verbose, xt_console_log, console);
	int result = xt_daemon_open(&log, &daemon, &err);
	if (result == 0)
		result = write_ready_file(home, &err);
	if (result == 0 && chdir("/"))
		result = XT_FAIL_ERRNO(&err, "cannot-open", "cannot enter /");
	if (result) {
		status = xt_console_fail(console, &err);
	} else {
		xt_log_log(&log, XTL_NOTICE, "home is ready, as pid %d", getpid());
		if (home->in_background)
			release_parent(home);
		status = xt_daemon_run(daemon) ? XT_EXIT_DONE : XT_EXIT_FAILED;
	}
	xt_daemon_close(daemon);
	withdraw_ready_file(home);
	return status;
}

static int serve_in_background(struct home *home, struct xt_console *console)
{
	struct xt_error err;
	char sign;

	pid_t pid = xt_fork_connected(
		&(struct xt_spawn){ .has_own_session = true, .keeps_all_fds = true }, &home->link);
	if (pid == 0)
		return serve(home, console);
	if (pid < 0) {
		xt_error_set_errno(&err, "cannot-start", "cannot start a process");
		xt_console_fail(console, &err);
	}
	/* A daemon that fails says why itself, and closes the link unwritten. */
	bool is_ready = pid > 0 && read(home->link, &sign, 1) == 1;
	xt_close(&home->link);
	return is_ready ? XT_EXIT_DONE : XT_EXIT_FAILED;
}

int xt_command_home(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail home",
		.operands = "",
		.about =
			"Run the daemon that `xentrail start` hands sessions to. It traces nothing by itself.\n"
			"SIGTERM ends its sessions, and then the daemon.",
		.examples = "xentrail home --background --ready-file home.pid",
		.manual = "xentrail-home(1)",
		.options = table,
		.apply = apply,
	};
	struct home home = { .ready_fd = -1, .link = -1 };

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &home, console);
	if (outcome != XT_PARSED)
		return xt_arguments_status(outcome);
	return home.in_background ? serve_in_background(&home, console) : serve(&home, console);
}
