#include "dom0/ringd/ring_client.h"

#include <stdlib.h>

#include "dom0/collect/shm_ring.h"
#include "dom0/devices/monitor.h"
#include "dom0/ringd/conn.h"
#include "dom0/ringd/host_budget.h"
#include "dom0/xen/tbuf.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

/* Readers ask when they want fresh records, so the owner need not hurry by itself. */
#define UNASKED_NS XT_NS_PER_S
#define DRAIN_TIMEOUT_NS (5 * XT_NS_PER_S)

enum {
	DEFAULT_PAGES = 512,
	/* NTP may make our clock run fast by one part in 2,000. */
	DRIFT_PARTS = 1000,
};

struct xt_ring_client {
	struct xt_xen *xen;
	struct xt_shm_ring queue;
	struct xt_ringd_conn conn;
	struct xt_device_monitor *devices; /* or NULL */
	uint64_t watermark_tsc;

	/* The host's TSC had reached @seen_tsc by @seen_ns. */
	uint64_t seen_tsc;
	uint64_t seen_ns;

	/* The SYNC that has no answer yet. */
	bool is_asking;
	uint64_t asked_tsc;
	uint32_t asked_pid;
	uint64_t last_doubt_tsc;
};

static int join(struct xt_ring_client *client, const struct xt_ring_client_options *options,
		struct xt_error *err)
{
	uint32_t cpu_count = xt_xen_borrow_host(client->xen)->cpu_count;
	struct xt_ringd_conn *conn = &client->conn;
	struct xt_budget budget;

	conn->request = (struct xt_request){
		.selection = options->selection,
		.poll_ns = UNASKED_NS,
		.latency_ns = UNASKED_NS,
		.window_bytes = XT_WINDOW_MAX_BYTES,
		.pages = options->pages ?: DEFAULT_PAGES,
		.flags = XT_REQUEST_DISCARD | (options->only_listens ? XT_REQUEST_ONLY_LISTEN : 0),
		.cpus = options->cpus ? *options->cpus : xt_cpuset_first(cpu_count),
	};

	int result =
		xt_budget_measure(&budget, client->xen, &conn->request.cpus, conn->request.pages,
				  NULL, err)
			?: xt_shm_ring_create_queue(&client->queue, xt_budget_queue_bytes(&budget),
						    cpu_count, err);
	if (result)
		return result;
	conn->event_fd = xt_eventfd_create();
	if (conn->event_fd < 0)
		return XT_FAIL_ERRNO(err, "no-memory", "cannot create an eventfd");

	conn->shm_fd = client->queue.fd;
	conn->notes = options->notes;
	conn->has_threads = true;
	result = xt_ringd_conn_join(conn, err);
	if (result == 0 && conn->welcome.has_allocated)
		xt_tbuf_log_memory(client->xen, conn->welcome.pages);
	return result;
}

int xt_ring_client_open(const struct xt_ring_client_options *options, struct xt_ring_client **out,
			struct xt_error *err)
{
	struct xt_ring_client *client = calloc(1, sizeof(*client));
	if (!client)
		return XT_FAIL_MEMORY(err);

	client->xen = options->xen;
	client->conn.socket = -1;
	client->conn.event_fd = -1;
	int result = join(client, options, err);
	if (result == 0 && options->samples_devices)
		result = xt_device_monitor_start(NULL, &client->devices, err);
	if (result)
		xt_ring_client_close(client);
	else
		*out = client;
	return result;
}

void xt_ring_client_close(struct xt_ring_client *client)
{
	struct xt_error err;

	if (!client)
		return;
	xt_ringd_conn_send_samples(&client->conn, xt_device_monitor_stop(client->devices));
	if (xt_ringd_conn_leave(&client->conn, &err))
		client->conn.notes.deliver(client->conn.notes.context, &err);
	xt_close(&client->conn.event_fd);
	xt_shm_ring_close(&client->queue);
	free(client);
}

void xt_ring_client_fill_poll(const struct xt_ring_client *client,
			      struct pollfd fds[XT_RING_CLIENT_FDS])
{
	fds[0] = (struct pollfd){ client->conn.socket, POLLIN, 0 };
	fds[1] = (struct pollfd){ client->conn.event_fd, POLLIN, 0 };
	fds[2] = (struct pollfd){ xt_device_monitor_fd(client->devices), POLLIN, 0 };
}

/* A TSC that the host has certainly reached by @now_ns, or 0. */
static uint64_t estimate_tsc(const struct xt_ring_client *client, uint64_t now_ns)
{
	uint64_t passed_ns = now_ns - client->seen_ns;

	if (!client->seen_tsc)
		return 0;
	return client->seen_tsc + xt_ns_to_cycles(passed_ns - passed_ns / DRIFT_PARTS,
						  xt_xen_borrow_host(client->xen)->cpu_khz);
}

static void see_tsc(struct xt_ring_client *client, uint64_t tsc)
{
	uint64_t now_ns = xt_monotonic_ns();

	if (tsc > estimate_tsc(client, now_ns)) {
		client->seen_tsc = tsc;
		client->seen_ns = now_ns;
	}
}

void xt_ring_client_ask(struct xt_ring_client *client)
{
	struct xt_control_msg message = { .type = XT_CONTROL_MSG_SYNC, .is_for_client = true };

	if (client->is_asking)
		return;
	if (!xt_xen_read_host_tsc(client->xen, &client->asked_tsc))
		client->asked_tsc = estimate_tsc(client, xt_monotonic_ns());
	client->asked_pid = client->conn.welcome.owner_pid;
	client->is_asking = true;
	/* If this fails the owner has hung up, and reading finds that out. */
	xt_control_send(client->conn.socket, &message, NULL, 0);
}

static void take_answer(struct xt_ring_client *client)
{
	const struct xt_drained *drained = &client->conn.drained;
	uint64_t tsc = client->asked_tsc;

	/* Xen tells of a loss with the CPU's next record. An idle CPU has none, so we wait once. */
	if (drained->doubt_tsc && drained->doubt_tsc != client->last_doubt_tsc)
		tsc = xt_min(tsc, drained->doubt_tsc);
	client->last_doubt_tsc = drained->doubt_tsc;
	client->watermark_tsc = xt_max(client->watermark_tsc, tsc);
	client->conn.has_drained = false;
	client->is_asking = false;
}

static int read_queue(struct xt_ring_client *client, xt_window_handler *deliver, void *context,
		      struct xt_error *err)
{
	struct xt_shm_ring_cursor cursor = xt_shm_ring_read_queue(&client->queue);
	const struct xt_entry *entry = NULL;
	int found;

	see_tsc(client, xt_max(client->queue.header->newest_tsc, client->conn.drained.newest_tsc));
	while ((found = xt_shm_ring_next(&client->queue, &cursor, &entry)) > 0) {
		deliver(context, entry->window[1], entry->window + XT_WINDOW_HEADER_BYTES / 4,
			entry->window[2]);
		xt_shm_ring_release(&client->queue, cursor.at);
	}
	return found ? XT_FAIL(err, EBADMSG, "bad-queue", "the queue's memory is damaged") : 0;
}

int xt_ring_client_read(struct xt_ring_client *client, xt_window_handler *deliver, void *context,
			struct xt_error *err)
{
	xt_eventfd_silence(client->conn.event_fd);
	xt_ringd_conn_send_samples(&client->conn, xt_device_monitor_take(client->devices));

	/* The answer first: all that it vouches for was in the queue before it was sent. */
	int result = xt_ringd_conn_listen(&client->conn, err);
	if (result == 0)
		result = read_queue(client, deliver, context, err);
	if (result)
		return result;

	if (client->conn.has_drained) {
		take_answer(client);
	} else if (client->is_asking && client->asked_pid != client->conn.welcome.owner_pid) {
		client->is_asking = false;
		xt_ring_client_ask(client);
	}
	return 0;
}

static int await_answer(struct xt_ring_client *client, xt_window_handler *deliver, void *context,
			struct xt_error *err)
{
	uint64_t deadline_ns = xt_monotonic_ns() + DRAIN_TIMEOUT_NS;
	int result = 0;

	while (result == 0 && client->is_asking) {
		struct pollfd fds[XT_RING_CLIENT_FDS];

		xt_ring_client_fill_poll(client, fds);
		poll(fds, XT_RING_CLIENT_FDS, xt_poll_timeout_ms(deadline_ns));
		result = xt_ring_client_read(client, deliver, context, err);
		if (result == 0 && client->is_asking && xt_monotonic_ns() >= deadline_ns)
			return XT_FAIL(
				err, ETIMEDOUT, "no-owner",
				"the xentrail-owner process does not answer; kill it with SIGKILL, and another will take over");
	}
	return result;
}

int xt_ring_client_drain(struct xt_ring_client *client, xt_window_handler *deliver, void *context,
			 struct xt_error *err)
{
	/* A SYNC that is already on its way is about an earlier moment. */
	int result = await_answer(client, deliver, context, err);
	if (result)
		return result;
	xt_ring_client_ask(client);
	return await_answer(client, deliver, context, err);
}

uint64_t xt_ring_client_watermark(const struct xt_ring_client *client)
{
	return client->watermark_tsc;
}
