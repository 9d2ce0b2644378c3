/*
 * Starting a process
 *
 * By default a child has our stdin, stdout and stderr and no other descriptor, and has no signal
 * blocked. So it cannot keep a pipe open or a lock held by accident, and it can be told to stop.
 */
#pragma once

#include <sys/types.h>

#include "formats/base/signals.h"

#define XT_THIS_PROGRAM "/proc/self/exe"

enum {
	XT_DEV_NULL = -1,
	XT_SPAWN_MAX_FDS = 8,
};

struct xt_fd_list {
	size_t count;
	int fds[XT_SPAWN_MAX_FDS];
};

/* clang-format off */
#define XT_FDS(...) { sizeof((int[]){ __VA_ARGS__ }) / sizeof(int), { __VA_ARGS__ } }
/* clang-format on */

struct xt_spawn {
	const char *name; /* for ps; an exec replaces it */
	int death_signal; /* if not 0, the child gets it when the thread that started it ends */
	/* Either keeps the terminal's Ctrl-C from it. A new session also has no terminal. */
	bool has_own_group;
	bool has_own_session;

	struct xt_fd_list placed; /* these become its 0, 1, 2 and so on; each may be XT_DEV_NULL */
	struct xt_fd_list kept;	  /* these keep their numbers; -1 is skipped */
	bool keeps_all_fds;

	bool keeps_signals;   /* our mask, and SIGINT and SIGTERM if we ignore them */
	const sigset_t *mask; /* if set, the mask that is kept in place of ours */
	uint64_t ignored;     /* XT_SIGNAL() bits, which it both ignores and blocks */

	/* The child calls it, if set, while it has our descriptors. Returns 0, or -1 and errno. */
	int (*prepare)(const void *context);
	const void *context;
};

/* As fork(). A child that cannot be set up exits with status 1. */
pid_t xt_fork(const struct xt_spawn *how);

/* The same, and each side gets its end of a SOCK_SEQPACKET pair in *@socket. */
pid_t xt_fork_connected(const struct xt_spawn *how, int *socket);

/*
 * Run @program, which is sought in PATH. It returns once the exec is over: the child's id, or -1
 * with errno set, even if the failure was the child's.
 */
pid_t xt_spawn(const struct xt_spawn *how, const char *program, const char *const *argv);

/* What a shell makes of a status from wait(). */
int xt_shell_status(int wait_status);
