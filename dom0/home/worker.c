#include "dom0/home/worker.h"

#include <poll.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"

int xt_worker_prepare(struct xt_worker *worker, struct xt_error *err)
{
	worker->bell = xt_bell_create();
	worker->done_bell = xt_bell_create();
	worker->is_prepared = true;
	if (worker->bell < 0 || worker->done_bell < 0)
		return XT_FAIL_ERRNO(err, "no-thread", "cannot create an eventfd");
	return 0;
}

static void wait_for_work(struct xt_worker *worker)
{
	struct pollfd bells[] = {
		{ worker->bell, POLLIN, 0 },
		{ worker->interval_ns ? worker->other_bell : -1, POLLIN, 0 },
	};

	poll(bells, XT_COUNT(bells),
	     worker->interval_ns ? (int)(worker->interval_ns / XT_NS_PER_MS) : -1);
	for (size_t i = 0; i < XT_COUNT(bells); i++) {
		if (bells[i].revents)
			xt_bell_silence(bells[i].fd);
	}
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
	xt_bell_ring(worker->done_bell);
	return NULL;
}

int xt_worker_start(struct xt_worker *worker, struct xt_error *err)
{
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
		xt_bell_ring(worker->bell);
	}
}

bool xt_worker_join(struct xt_worker *worker, uint64_t timeout_ns)
{
	if (worker->is_started) {
		xt_worker_finish(worker);
		poll(&(struct pollfd){ worker->done_bell, POLLIN, 0 }, 1,
		     (int)(timeout_ns / XT_NS_PER_MS));
		if (!worker->is_done)
			return false;
		pthread_join(worker->thread, NULL);
		worker->is_started = false;
	}
	if (worker->is_prepared) {
		xt_close(&worker->bell);
		xt_close(&worker->done_bell);
	}
	return true;
}
