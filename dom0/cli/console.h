/*
 * The console: everything that a command says on stderr
 *
 * Each message is one line, in which nothing from a guest or a file can control the terminal.
 * Below the messages a terminal may show a live line. Any thread may call.
 */
#pragma once

#include <pthread.h>

#include "formats/base/error.h"

#define XT_FAIL_USAGE(err, ...) XT_FAIL(err, EINVAL, "usage", __VA_ARGS__)

enum xt_exit_status {
	XT_EXIT_DONE = 0,
	XT_EXIT_FAILED = 1,
	XT_EXIT_USAGE = 2,
};

struct xt_console {
	const char *program;
	bool is_terminal;
	pthread_mutex_t lock; /* for stderr and the live line */
	char live[256];
	uint64_t next_progress_ns; /* for the one thread that shows progress */
	/* If set, it gets each message too. */
	void (*copy)(void *context, const char *line);
	void *copy_context;
};

void xt_console_init(struct xt_console *console, const char *program);

/* These take a console, and have the types that xt_log and xt_progress want. */
void xt_console_log(void *context, const char *line);
void xt_console_show_live(void *context, const char *line); /* NULL takes it away */
void xt_console_show_progress(void *context, const char *work, uint64_t done, uint64_t total);

struct xt_notes xt_console_notes(struct xt_console *console);

/* Show @err, and return XT_EXIT_FAILED. */
int xt_console_fail(struct xt_console *console, const struct xt_error *err);

/* Print a line to stdout, made as safe as a message. */
XT_PRINTF(1, 2) void xt_print_line(const char *format, ...);

/* Flush stdout. Returns @status, or XT_EXIT_FAILED if what was printed did not arrive. */
int xt_console_finish(struct xt_console *console, int status);
