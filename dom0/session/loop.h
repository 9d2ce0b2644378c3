/*
 * The loop of a session's main thread: its signals, a timer, and how far it has been told to stop
 *
 * The first signal asks a session to finish its output, and the second to abandon what it is still
 * waiting for. `xentrail stop` and the daemon use sigqueue(), which never counts as one of those
 * two: any number of them may ask, and nothing is lost by it.
 */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "formats/base/error.h"

enum xt_stop_level {
	XT_STOP_NONE,
	XT_STOP_FINISH,
	XT_STOP_ABANDON,
};

/* Fill in the first group, where any callback may be NULL, and zero the rest. */
struct xt_loop {
	void *context;
	void (*on_stop)(void *context);	    /* at each request, once @stop is up to date */
	void (*on_snapshot)(void *context); /* SIGUSR1 */
	void (*on_child)(void *context);    /* SIGCHLD */
	void (*on_tick)(void *context);	    /* at the first wait, and then every @tick_ns */
	uint64_t tick_ns;

	enum xt_stop_level stop;
	unsigned int stop_signals;
	uint64_t tick_due_ns;
	bool is_open;
	int signals;
};

/* Take the process's signals, before any thread starts. A loop that is not open still waits. */
int xt_loop_open(struct xt_loop *loop, struct xt_error *err);
void xt_loop_close(struct xt_loop *loop);

/* Wait for one of @fds, a signal, a tick or @deadline_ns, and make the callbacks that are due. */
void xt_loop_wait(struct xt_loop *loop, struct pollfd *fds, size_t count, uint64_t deadline_ns);

/* As if a signal to stop had come. */
void xt_loop_stop(struct xt_loop *loop);

/* The end of a -T that begins now. A @duration_ns of 0 never ends. */
uint64_t xt_loop_end_ns(uint64_t duration_ns);

/* Ask our child's loop to finish or, with @is_urgent, to abandon. */
void xt_ask_to_stop(pid_t child, bool is_urgent);
