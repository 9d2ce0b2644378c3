#include "guest-agent/agent/supervisor.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/spawn.h"
#include "guest-agent/arch/arch.h"

#define LOCK_PATH "/run/xentrail-agent.lock"

/* Bytes of that file for POSIX locks, which each process holds alone. */
enum {
	BYTE_OF_AGENT,
	BYTE_OF_SERIALIZING,
};

/* Children do not inherit the POSIX lock, but they do share the flock(). */
static int take_locks(struct xt_supervisor *supervisor, struct xt_error *err)
{
	struct flock own = { .l_type = F_WRLCK, .l_start = BYTE_OF_AGENT, .l_len = 1 };

	supervisor->lock = open(LOCK_PATH, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (supervisor->lock < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", LOCK_PATH);
	if (fcntl(supervisor->lock, F_SETLK, &own)) {
		fcntl(supervisor->lock, F_GETLK, &own);
		return XT_FAIL(err, EBUSY, "agent-running",
			       "this domain has an agent already, with the process id %d",
			       own.l_pid);
	}
	if (flock(supervisor->lock, LOCK_EX))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot lock %s", LOCK_PATH);
	return 0;
}

int xt_supervisor_create(struct xt_supervisor *supervisor, bool is_daemon, struct xt_error *err)
{
	*supervisor = (struct xt_supervisor){ -1, { -1, -1 }, { -1, -1 } };
	if (pipe2(supervisor->lifeline, O_CLOEXEC) ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, supervisor->handoff))
		return XT_FAIL_ERRNO(err, "no-process", "cannot make a pipe");
	return is_daemon ? take_locks(supervisor, err) : 0;
}

int xt_supervisor_start_cleanup(struct xt_supervisor *supervisor, xt_cleaner *clean_up,
				const struct xt_config *config, struct xt_error *err)
{
	/* In its own session, so that a signal to the agent's process group does not reach it. */
	const struct xt_spawn how = { .name = "xentrail-warden",
				      .has_own_session = true,
				      .placed = XT_FDS(XT_DEV_NULL, XT_DEV_NULL),
				      .kept = XT_FDS(supervisor->lock, supervisor->lifeline[0]),
				      .keeps_signals = true };
	pid_t agent = getpid();
	char unused;

	supervisor->cleanup_pid = xt_fork(&how);
	if (supervisor->cleanup_pid < 0)
		return XT_FAIL_ERRNO(err, "no-process", "cannot start the clean-up process");
	if (supervisor->cleanup_pid > 0)
		return 0;
	while (read(supervisor->lifeline[0], &unused, 1) < 0 && errno == EINTR)
		continue;
	clean_up(config, agent);
	_exit(0);
}

static pid_t fork_child(const struct xt_supervisor *supervisor, const char *name, int handoff)
{
	const struct xt_spawn how = { .name = name,
				      .death_signal = SIGTERM,
				      .kept = XT_FDS(supervisor->lock, supervisor->lifeline[1],
						     handoff),
				      .keeps_signals = true };

	return xt_fork(&how);
}

pid_t xt_supervisor_fork_run(const struct xt_supervisor *supervisor)
{
	return fork_child(supervisor, "xentrail-run", supervisor->handoff[0]);
}

int xt_supervisor_start_debug(struct xt_supervisor *supervisor, const struct xt_config *config,
			      struct xt_error *err)
{
	if (!*config->breakable)
		return 0;
	supervisor->debug_pid = fork_child(supervisor, "xentrail-holder", supervisor->handoff[1]);
	if (supervisor->debug_pid < 0)
		return XT_FAIL_ERRNO(err, "no-process", "cannot start the debug server");
	if (supervisor->debug_pid > 0)
		return 0;
#if XT_HAS_BREAKPOINTS
	xt_debug_server_run(config, supervisor->handoff[1]);
#endif
	_exit(0);
}

/* systemd kills all that is in a service's cgroup when it stops the service. */
static void leave_cgroup(void)
{
	static const char *const roots[] = { "/sys/fs/cgroup/cgroup.procs",
					     "/sys/fs/cgroup/unified/cgroup.procs",
					     "/sys/fs/cgroup/systemd/cgroup.procs" };

	for (size_t i = 0; i < XT_COUNT(roots); i++) {
		int fd = open(roots[i], O_WRONLY | O_CLOEXEC);

		if (fd >= 0)
			xt_write_all(fd, "0", 1);
		xt_close(&fd);
	}
}

void xt_supervisor_keep_until_reboot(int fd)
{
	sigset_t all;
	const struct xt_spawn how = { .name = "xentrail-stale",
				      .has_own_session = true,
				      .placed = XT_FDS(XT_DEV_NULL, XT_DEV_NULL, XT_DEV_NULL),
				      .kept = XT_FDS(fd),
				      .keeps_signals = true,
				      .mask = &all };

	sigfillset(&all);
	malloc_trim(0);
	if (xt_fork(&how))
		return;
	leave_cgroup();
	/* At shutdown, systemd spares a process whose name begins so. */
	*program_invocation_name = '@';
	for (;;)
		pause();
}

void xt_supervisor_serialize(const struct xt_supervisor *supervisor, bool is_held)
{
	struct flock turn = { .l_type = is_held ? F_WRLCK : F_UNLCK,
			      .l_start = BYTE_OF_SERIALIZING,
			      .l_len = 1 };

	fcntl(supervisor->lock, F_SETLKW, &turn);
}

void xt_supervisor_finish(struct xt_supervisor *supervisor)
{
	xt_close(&supervisor->lifeline[0]);
	xt_close(&supervisor->lifeline[1]);
	xt_close(&supervisor->handoff[0]);
	xt_close(&supervisor->handoff[1]);
	while (wait(NULL) > 0 || errno == EINTR)
		continue;
	xt_close(&supervisor->lock);
}
