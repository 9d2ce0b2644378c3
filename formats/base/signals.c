#include "formats/base/signals.h"

#include <unistd.h>

static sigset_t block(uint64_t bits)
{
	sigset_t set;

	sigemptyset(&set);
	for (int number = 1; number < XT_SIGNAL_BITS; number++) {
		if (bits & XT_SIGNAL(number))
			sigaddset(&set, number);
	}
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	return set;
}

void xt_signals_survive_writes(void)
{
	block(XT_SIGNAL(SIGPIPE) | XT_SIGNAL(SIGXFSZ));
}

bool xt_is_under_nohup(void)
{
	struct sigaction hangup;

	return sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN;
}

int xt_signals_take(uint64_t others, struct xt_error *err)
{
	/* A blocked signal is delivered even if it is ignored, which would undo nohup. */
	sigset_t set = block(others | XT_SIGNAL(SIGINT) | XT_SIGNAL(SIGTERM) |
			     (xt_is_under_nohup() ? 0 : XT_SIGNAL(SIGHUP)));

	xt_signals_survive_writes();
	/* If our parent had it ignored, the kernel would reap our children for us. */
	signal(SIGCHLD, SIG_DFL);

	int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? XT_FAIL_ERRNO(err, "no-signals", "cannot watch for signals") : fd;
}

bool xt_signals_read(int fd, struct signalfd_siginfo *signal)
{
	return read(fd, signal, sizeof(*signal)) == sizeof(*signal);
}
