#include "dom0/live/top_terminal.h"

#include <errno.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

static struct termios original;
static volatile sig_atomic_t is_taken;
static volatile sig_atomic_t needs_redraw;

/* In the background, the modes are another job's. */
static bool is_in_foreground(void)
{
	return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

void xt_terminal_restore(void)
{
	int saved_errno = errno;

	if (is_taken && is_in_foreground())
		tcsetattr(STDIN_FILENO, TCSANOW, &original);
	is_taken = false;
	errno = saved_errno;
}

bool xt_terminal_take(void)
{
	struct termios modes;
	sigset_t all;
	sigset_t before;

	/* A handler must not run between the change and our note of it. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	bool is_ours = is_in_foreground() && tcgetattr(STDIN_FILENO, &modes) == 0;
	/* After SIGSTOP, which has no handler, a shell may have put its own modes back. */
	if (is_ours && (!is_taken || modes.c_lflag & ICANON)) {
		original = modes;
		modes.c_lflag &= ~(ICANON | ECHO);
		modes.c_cc[VMIN] = modes.c_cc[VTIME] = 0;
		is_ours = tcsetattr(STDIN_FILENO, TCSANOW, &modes) == 0;
		is_taken = is_ours;
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return is_ours;
}

/* Restore the terminal, and let the signal act. After a stop, this goes on once we are continued.
 */
static void on_signal(int number)
{
	int saved_errno = errno;
	struct sigaction ours;
	sigset_t only;

	xt_terminal_restore();
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &ours);
	sigemptyset(&only);
	sigaddset(&only, number);
	pthread_sigmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
	sigaction(number, &ours, NULL);
	errno = saved_errno;
}

static void on_change(int number)
{
	needs_redraw = number != 0;
}

void xt_terminal_handle_signals(void)
{
	for (int number = 1; number <= SIGRTMAX; number++) {
		bool is_change = number == SIGWINCH || number == SIGCONT;
		struct sigaction action = { .sa_handler = is_change ? on_change : on_signal,
					    .sa_flags = SA_RESTART };
		struct sigaction old;

		if (number != SIGCHLD && number != SIGURG && sigaction(number, NULL, &old) == 0 &&
		    old.sa_handler == SIG_DFL)
			sigaction(number, &action, NULL);
	}
}

bool xt_terminal_needs_redraw(void)
{
	bool result = needs_redraw;

	needs_redraw = false;
	return result;
}
