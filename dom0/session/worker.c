#include "dom0/session/worker.h"

#include <assert.h>
#include <poll.h>

#include "formats/base/io.h"
#include "formats/xenstore/watch.h"

int xt_worker_prepare(struct xt_worker *worker, struct xt_error *err)
{
	worker->event_fd = xt_eventfd_create();
	worker->done_event_fd = xt_eventfd_create();
	worker->is_prepared = true;
	if (worker->event_fd < 0 || worker->done_event_fd < 0)
		return XT_FAIL_ERRNO(err, "no-thread", "cannot create an eventfd");
	return 0;
}

static void wait_for_work(struct xt_worker *worker)
{
	struct pollfd polls[] = {
		{ worker->event_fd, POLLIN, 0 },
		{ worker->interval_ns ? worker->watch_fd : -1, POLLIN, 0 },
	};

	poll(polls, XT_COUNT(polls),
	     worker->interval_ns ? (int)(worker->interval_ns / XT_NS_PER_MS) : -1);
	if (polls[0].revents)
		xt_eventfd_silence(worker->event_fd);
	if (polls[1].revents)
		xt_xs_watch_silence(&worker->watch_fd);
}

static void *run(void *argument)
{
	struct xt_worker *worker = argument;

	for (;;) {
		bool is_last = worker->is_finishing;

		worker->result = worker->step(worker->context, is_last, &worker->error);
		if (worker->result || is_last)
			break;
		wait_for_work(worker);
	}
	worker->is_done = true;
	xt_eventfd_signal(worker->done_event_fd);
	return NULL;
}

int xt_worker_start(struct xt_worker *worker, struct xt_error *err)
{
	assert(worker->is_prepared && !worker->is_started);
	errno = pthread_create(&worker->thread, NULL, run, worker);
	if (errno)
		return XT_FAIL_ERRNO(err, "no-thread", "cannot start a thread");
	worker->is_started = true;
	return 0;
}

void xt_worker_finish(struct xt_worker *worker)
{
	if (worker->is_started) {
		worker->is_finishing = true;
		xt_eventfd_signal(worker->event_fd);
	}
}

bool xt_worker_join(struct xt_worker *worker, uint64_t timeout_ns)
{
	if (worker->is_started) {
		xt_worker_finish(worker);
		poll(&(struct pollfd){ worker->done_event_fd, POLLIN, 0 }, 1,
		     (int)(timeout_ns / XT_NS_PER_MS));
		if (!worker->is_done)
			return false;
		pthread_join(worker->thread, NULL);
		worker->is_started = false;
	}
	if (worker->is_prepared) {
		xt_close(&worker->event_fd);
		xt_close(&worker->done_event_fd);
	}
	return true;
}
