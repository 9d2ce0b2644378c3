#include "dom0/session/loop.h"

#include <assert.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/signals.h"

int xt_loop_open(struct xt_loop *loop, struct xt_error *err)
{
	assert(!loop->is_open);
	loop->signals =
		xt_signals_take(XT_SIGNAL(SIGQUIT) | XT_SIGNAL(SIGALRM) | XT_SIGNAL(SIGUSR1) |
					(loop->on_child ? XT_SIGNAL(SIGCHLD) : 0),
				err);
	loop->is_open = loop->signals >= 0;
	return loop->is_open ? 0 : loop->signals;
}

void xt_loop_close(struct xt_loop *loop)
{
	if (loop->is_open)
		close(loop->signals);
	loop->is_open = false;
}

static void call(const struct xt_loop *loop, void (*callback)(void *context))
{
	if (callback)
		callback(loop->context);
}

static void stop(struct xt_loop *loop, bool counts)
{
	loop->stop_signals += counts;
	loop->stop = loop->stop_signals > 1 ? XT_STOP_ABANDON : XT_STOP_FINISH;
	call(loop, loop->on_stop);
}

void xt_loop_stop(struct xt_loop *loop)
{
	stop(loop, true);
}

void xt_loop_wait(struct xt_loop *loop, struct pollfd *fds, size_t count, uint64_t deadline_ns)
{
	struct signalfd_siginfo signal;
	struct pollfd all[count + 1];

	for (size_t i = 0; i < count; i++)
		all[i] = (struct pollfd){ fds[i].fd, fds[i].events };
	all[count] = (struct pollfd){ loop->is_open ? loop->signals : -1, POLLIN };
	poll(all, count + 1,
	     xt_poll_timeout_ms(
		     xt_min(deadline_ns, loop->on_tick ? loop->tick_due_ns : UINT64_MAX)));
	for (size_t i = 0; i < count; i++)
		fds[i].revents = all[i].revents;

	while (all[count].revents && xt_signals_read(loop->signals, &signal)) {
		if (signal.ssi_signo == SIGUSR1)
			call(loop, loop->on_snapshot);
		else if (signal.ssi_signo == SIGCHLD)
			call(loop, loop->on_child);
		else
			stop(loop, signal.ssi_code != SI_QUEUE);
	}
	if (loop->on_tick && xt_monotonic_ns() >= loop->tick_due_ns) {
		loop->on_tick(loop->context);
		loop->tick_due_ns = xt_monotonic_ns() + loop->tick_ns;
	}
}

uint64_t xt_loop_end_ns(uint64_t duration_ns)
{
	uint64_t now_ns = xt_monotonic_ns();

	return now_ns + xt_min(duration_ns ?: UINT64_MAX, UINT64_MAX - now_ns);
}

void xt_ask_to_stop(pid_t child, bool is_urgent)
{
	if (is_urgent) {
		/* Two of one kind would merge. */
		kill(child, SIGTERM);
		kill(child, SIGINT);
	} else {
		sigqueue(child, SIGTERM, (union sigval){ 0 });
	}
}
