/* What the lab's small programs share. They are test equipment, and simply exit on an error. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

/* No program under test exits with this, so a broken tool is never taken for a result. */
enum {
	LAB_TOOL_FAILED = 125
};

static inline _Noreturn void die(const char *what)
{
	fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, strerror(errno));
	exit(LAB_TOOL_FAILED);
}

static inline _Noreturn void die_of_usage(const char *arguments)
{
	fprintf(stderr, "usage: %s %s\n", program_invocation_short_name, arguments);
	exit(LAB_TOOL_FAILED);
}

static inline long number(const char *text)
{
	return strtol(text, NULL, 0);
}

static inline int shell_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

static inline double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
