#include "dom0/devices/monitor.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "dom0/devices/backing.h"
#include "dom0/devices/device_list.h"
#include "dom0/devices/sampler.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/random.h"

#define MIN_LISTING_PAUSE_NS XT_NS_PER_S
#define MAX_LISTING_PAUSE_NS (60 * XT_NS_PER_S)
/* Records that are taken later would get the wrong time. */
#define MAX_WAIT_NS XT_NS_PER_S

enum {
	/* The listing keeps xenstored busy for a fiftieth of the time. */
	PAUSE_PER_LISTING = 50,
	STOP_TIMEOUT_MS = 1000,
};

struct xt_device_monitor {
	atomic_int users; /* the last frees it, since a thread may hang for good */
	atomic_bool stop;
	int stop_fd;
	int changed_fd;
	int records_fd;
	int done_fd; /* the sampling thread has ended */
	struct xt_grant_copier *copier;

	/* No two of these locks are held at once. */
	pthread_mutex_t sampler_lock;
	struct xt_sampler *sampler;
	pthread_mutex_t records_lock;
	struct xt_buffer records;
	uint64_t records_ns; /* when the first of them were made */
	pthread_mutex_t metadata_lock;
	struct xt_metadata *metadata;
};

static void leave(struct xt_device_monitor *monitor)
{
	if (--monitor->users)
		return;
	xt_sampler_destroy(monitor->sampler);
	xt_grant_copier_close(monitor->copier);
	xt_buffer_release(&monitor->records);
	xt_close(&monitor->stop_fd);
	xt_close(&monitor->changed_fd);
	xt_close(&monitor->records_fd);
	xt_close(&monitor->done_fd);
	free(monitor);
}

/* poll() counts whole milliseconds, which would let the readings fall in step with timers. */
static void wait_until(const struct xt_device_monitor *monitor, int fd, uint64_t deadline_ns)
{
	struct pollfd fds[] = { { monitor->stop_fd, POLLIN }, { fd, POLLIN } };
	uint64_t left_ns = deadline_ns - xt_min(deadline_ns, xt_monotonic_ns());
	const struct timespec timeout = { (time_t)(left_ns / XT_NS_PER_S),
					  (long)(left_ns % XT_NS_PER_S) };

	ppoll(fds, XT_COUNT(fds), deadline_ns == UINT64_MAX ? NULL : &timeout, NULL);
	if (fds[1].revents)
		xt_eventfd_silence(fd);
}

static void list_once(struct xt_device_monitor *monitor, struct xt_device_list *list)
{
	pthread_mutex_lock(&monitor->sampler_lock);
	XT_EACH (device, list->devices, list->count) {
		if (xt_sampler_doubts(monitor->sampler, device))
			device->state = 0;
	}
	pthread_mutex_unlock(&monitor->sampler_lock);
	if (!xt_device_list_update(list))
		return;

	pthread_mutex_lock(&monitor->sampler_lock);
	xt_sampler_set_devices(monitor->sampler, list->devices, list->count);
	pthread_mutex_unlock(&monitor->sampler_lock);
	xt_eventfd_signal(monitor->changed_fd);

	pthread_mutex_lock(&monitor->metadata_lock);
	xt_device_list_publish(list, monitor->metadata);
	pthread_mutex_unlock(&monitor->metadata_lock);
}

static void *keep_listing(void *context)
{
	struct xt_device_monitor *monitor = context;
	struct xt_device_list list = { .stop = &monitor->stop };
	struct xt_error unused;
	struct xt_log log;

	if (!monitor->copier)
		list.not_sampled = "dom0 had no /dev/xen/gntdev, which `modprobe xen-gntdev` makes";
	xt_log_init(&log, false, NULL, NULL);
	/* The session's own handle may be closed while we hang. */
	xt_xen_open(&log, &list.xen, &unused);
	while (list.xen && !monitor->stop) {
		uint64_t began_ns = xt_monotonic_ns();

		list.store = list.store ?: xt_xenstore_open();
		if (list.store)
			list_once(monitor, &list);

		uint64_t now_ns = xt_monotonic_ns();
		uint64_t pause_ns =
			xt_max((now_ns - began_ns) * PAUSE_PER_LISTING, MIN_LISTING_PAUSE_NS);
		wait_until(monitor, -1, now_ns + xt_min(pause_ns, MAX_LISTING_PAUSE_NS));
	}
	xt_device_list_release(&list);
	xt_xenstore_close(list.store);
	xt_xen_close(list.xen);
	leave(monitor);
	return NULL;
}

static void hand_over(struct xt_device_monitor *monitor, struct xt_buffer *records, uint64_t now_ns)
{
	pthread_mutex_lock(&monitor->records_lock);
	if (!monitor->records.len || now_ns - monitor->records_ns > MAX_WAIT_NS) {
		xt_buffer_release(&monitor->records);
		monitor->records_ns = now_ns;
	}
	if (!records->failed)
		xt_buffer_add(&monitor->records, records->data, records->len);
	pthread_mutex_unlock(&monitor->records_lock);
	xt_eventfd_signal(monitor->records_fd);
	xt_buffer_release(records);
}

static void *keep_sampling(void *context)
{
	struct xt_device_monitor *monitor = context;
	struct xt_buffer records = { 0 };

	/* A reading that waited for a backend's thread would too often find its requests answered.
	 */
	pthread_setschedparam(pthread_self(), SCHED_FIFO,
			      &(struct sched_param){ .sched_priority = 1 });
	for (bool is_last = false; !is_last;) {
		is_last = monitor->stop;
		pthread_mutex_lock(&monitor->sampler_lock);
		uint64_t now_ns = xt_monotonic_ns();
		uint64_t due_ns = xt_sampler_step(monitor->sampler, now_ns, is_last, &records);
		pthread_mutex_unlock(&monitor->sampler_lock);
		if (records.len)
			hand_over(monitor, &records, now_ns);
		wait_until(monitor, monitor->changed_fd, due_ns);
	}
	xt_eventfd_signal(monitor->done_fd);
	leave(monitor);
	return NULL;
}

static void read_rings(void *copier, struct xt_ring_read *reads, size_t count)
{
	xt_grant_copier_read(copier, reads, count);
}

static void read_counters(const struct xt_device *device, struct xt_device_counters *counters)
{
	xt_backing_read_counters("", device, counters);
}

static bool start_thread(struct xt_device_monitor *monitor, void *(*run)(void *))
{
	pthread_t thread;
	sigset_t all;
	sigset_t old;

	monitor->users++;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	errno = pthread_create(&thread, NULL, run, monitor);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (errno)
		monitor->users--;
	return !errno && pthread_detach(thread) == 0;
}

int xt_device_monitor_start(struct xt_metadata *metadata, struct xt_device_monitor **out,
			    struct xt_error *err)
{
	struct xt_device_monitor *monitor = calloc(1, sizeof(*monitor));
	if (!monitor)
		return XT_FAIL_MEMORY(err);

	*monitor = (struct xt_device_monitor){
		.users = 1,
		.stop_fd = xt_eventfd_create(),
		.changed_fd = xt_eventfd_create(),
		.records_fd = xt_eventfd_create(),
		.done_fd = xt_eventfd_create(),
		.copier = xt_grant_copier_open(),
		.sampler_lock = PTHREAD_MUTEX_INITIALIZER,
		.records_lock = PTHREAD_MUTEX_INITIALIZER,
		.metadata_lock = PTHREAD_MUTEX_INITIALIZER,
		.metadata = metadata,
	};
	monitor->sampler = xt_sampler_create(
		&(struct xt_sampler_source){ read_rings, read_counters, monitor->copier },
		xt_random_word());
	*out = monitor;
	if (monitor->sampler && monitor->stop_fd >= 0 && monitor->changed_fd >= 0 &&
	    monitor->records_fd >= 0 && monitor->done_fd >= 0 &&
	    start_thread(monitor, keep_sampling) && start_thread(monitor, keep_listing))
		return 0;
	return XT_FAIL_ERRNO(err, "no-thread", "cannot begin to sample guests' devices");
}

int xt_device_monitor_fd(const struct xt_device_monitor *monitor)
{
	return monitor ? monitor->records_fd : -1;
}

struct xt_buffer xt_device_monitor_take(struct xt_device_monitor *monitor)
{
	struct xt_buffer records = { 0 };

	if (!monitor)
		return records;
	xt_eventfd_silence(monitor->records_fd);
	pthread_mutex_lock(&monitor->records_lock);
	if (monitor->records.failed || xt_monotonic_ns() - monitor->records_ns > MAX_WAIT_NS)
		xt_buffer_release(&monitor->records);
	records = monitor->records;
	monitor->records = (struct xt_buffer){ 0 };
	pthread_mutex_unlock(&monitor->records_lock);
	return records;
}

struct xt_buffer xt_device_monitor_stop(struct xt_device_monitor *monitor)
{
	if (!monitor)
		return (struct xt_buffer){ 0 };
	monitor->stop = true;
	xt_eventfd_signal(monitor->stop_fd);
	poll(&(struct pollfd){ monitor->done_fd, POLLIN }, 1, STOP_TIMEOUT_MS);
	pthread_mutex_lock(&monitor->metadata_lock);
	monitor->metadata = NULL;
	pthread_mutex_unlock(&monitor->metadata_lock);

	struct xt_buffer records = xt_device_monitor_take(monitor);
	leave(monitor);
	return records;
}
