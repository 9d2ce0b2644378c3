#include "dom0/home/tap.h"

#include <stdlib.h>

#include "dom0/collect/spool.h"
#include "dom0/home/link.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

#define USUAL_QUEUE_BYTES (16 * XT_MIB)
/* Readers ask when they want fresh records, so the owner need not hurry by itself. */
#define UNASKED_NS XT_NS_PER_S
#define DRAIN_TIMEOUT_NS (5 * XT_NS_PER_S)

enum {
	USUAL_PAGES = 512,
	/* NTP may make our clock run fast by one part in 2,000. */
	DRIFT_PARTS = 1000,
};

struct xt_tap {
	struct xt_xen *xen;
	struct xt_spool queue;
	struct xt_link link;
	uint64_t watermark_tsc;

	/* The host's TSC had reached this by then. */
	uint64_t seen_tsc;
	uint64_t seen_ns;

	/* The question that is open. */
	bool is_asking;
	uint64_t asked_tsc;
	uint32_t asked_pid;
	uint64_t last_doubt_tsc;
};

static int join(struct xt_tap *tap, const struct xt_tap_options *options, struct xt_error *err)
{
	uint32_t cpu_count = xt_xen_borrow_host(tap->xen)->cpu_count;
	struct xt_link *link = &tap->link;

	int result = xt_spool_create_queue(&tap->queue, options->queue_bytes ?: USUAL_QUEUE_BYTES,
					   cpu_count, err);
	if (result)
		return result;
	link->bell = xt_bell_create();
	if (link->bell < 0)
		return XT_FAIL_ERRNO(err, "no-memory", "cannot create an eventfd");

	link->request = (struct xt_request){
		.selection = options->selection,
		.poll_ns = UNASKED_NS,
		.latency_ns = UNASKED_NS,
		.window_bytes = XT_WINDOW_MAX_BYTES,
		.pages = options->pages ?: USUAL_PAGES,
		.flags = XT_REQUEST_DISCARD | (options->only_listens ? XT_REQUEST_ONLY_LISTEN : 0),
		.cpus = options->cpus ? *options->cpus : xt_cpuset_first(cpu_count),
	};
	link->spool_fd = tap->queue.fd;
	link->notes = options->notes;
	link->has_threads = true;
	return xt_link_join(link, err);
}

int xt_tap_open(const struct xt_tap_options *options, struct xt_tap **out, struct xt_error *err)
{
	struct xt_tap *tap = calloc(1, sizeof(*tap));
	if (!tap)
		return XT_FAIL_MEMORY(err);

	tap->xen = options->xen;
	tap->link.socket = -1;
	tap->link.bell = -1;
	int result = join(tap, options, err);
	if (result)
		xt_tap_close(tap);
	else
		*out = tap;
	return result;
}

void xt_tap_close(struct xt_tap *tap)
{
	struct xt_error err;

	if (!tap)
		return;
	if (xt_link_leave(&tap->link, &err))
		tap->link.notes.deliver(tap->link.notes.context, &err);
	xt_close(&tap->link.bell);
	xt_spool_close(&tap->queue);
	free(tap);
}

void xt_tap_fill_poll(const struct xt_tap *tap, struct pollfd fds[XT_TAP_FDS])
{
	fds[0] = (struct pollfd){ tap->link.socket, POLLIN, 0 };
	fds[1] = (struct pollfd){ tap->link.bell, POLLIN, 0 };
}

/* A TSC that the host has certainly reached by @now_ns, or 0. */
static uint64_t reckon_tsc(const struct xt_tap *tap, uint64_t now_ns)
{
	uint64_t passed_ns = now_ns - tap->seen_ns;

	if (!tap->seen_tsc)
		return 0;
	return tap->seen_tsc + xt_ns_to_cycles(passed_ns - passed_ns / DRIFT_PARTS,
					       xt_xen_borrow_host(tap->xen)->cpu_khz);
}

static void see_tsc(struct xt_tap *tap, uint64_t tsc)
{
	uint64_t now_ns = xt_monotonic_ns();

	if (tsc > reckon_tsc(tap, now_ns)) {
		tap->seen_tsc = tsc;
		tap->seen_ns = now_ns;
	}
}

void xt_tap_ask(struct xt_tap *tap)
{
	struct xt_message message = { .type = XT_MESSAGE_SYNC, .is_for_member = true };

	if (tap->is_asking)
		return;
	if (!xt_xen_read_host_tsc(tap->xen, &tap->asked_tsc))
		tap->asked_tsc = reckon_tsc(tap, xt_monotonic_ns());
	tap->asked_pid = tap->link.welcome.owner_pid;
	tap->is_asking = true;
	/* If this fails the owner has hung up, and reading finds that out. */
	xt_control_send(tap->link.socket, &message, NULL, 0);
}

static void take_answer(struct xt_tap *tap)
{
	const struct xt_drained *drained = &tap->link.drained;
	uint64_t tsc = tap->asked_tsc;

	/* Xen tells of a loss with the CPU's next record. An idle CPU has none, so we wait once. */
	if (drained->doubt_tsc && drained->doubt_tsc != tap->last_doubt_tsc)
		tsc = xt_min(tsc, drained->doubt_tsc);
	tap->last_doubt_tsc = drained->doubt_tsc;
	tap->watermark_tsc = xt_max(tap->watermark_tsc, tsc);
	tap->link.has_drained = false;
	tap->is_asking = false;
}

static int read_queue(struct xt_tap *tap, xt_window_handler *deliver, void *context,
		      struct xt_error *err)
{
	struct xt_spool_cursor cursor = xt_spool_read_queue(&tap->queue);
	const struct xt_entry *entry = NULL;
	int found;

	see_tsc(tap, xt_max(tap->queue.header->newest_tsc, tap->link.drained.newest_tsc));
	while ((found = xt_spool_next(&tap->queue, &cursor, &entry)) > 0) {
		deliver(context, entry->window[1], entry->window + XT_WINDOW_HEADER_BYTES / 4,
			entry->window[2]);
		xt_spool_release(&tap->queue, cursor.at);
	}
	return found ? XT_FAIL(err, EBADMSG, "bad-queue", "the queue's memory is damaged") : 0;
}

int xt_tap_read(struct xt_tap *tap, xt_window_handler *deliver, void *context, struct xt_error *err)
{
	xt_bell_silence(tap->link.bell);

	/* The answer first: all that it vouches for was in the queue before it was sent. */
	int result = xt_link_listen(&tap->link, err);
	if (result == 0)
		result = read_queue(tap, deliver, context, err);
	if (result)
		return result;

	if (tap->link.has_drained) {
		take_answer(tap);
	} else if (tap->is_asking && tap->asked_pid != tap->link.welcome.owner_pid) {
		tap->is_asking = false;
		xt_tap_ask(tap);
	}
	return 0;
}

static int await_answer(struct xt_tap *tap, xt_window_handler *deliver, void *context,
			struct xt_error *err)
{
	uint64_t deadline_ns = xt_monotonic_ns() + DRAIN_TIMEOUT_NS;
	int result = 0;

	while (result == 0 && tap->is_asking) {
		struct pollfd fds[XT_TAP_FDS];

		xt_tap_fill_poll(tap, fds);
		poll(fds, XT_TAP_FDS, xt_poll_timeout_ms(deadline_ns));
		result = xt_tap_read(tap, deliver, context, err);
		if (result == 0 && tap->is_asking && xt_monotonic_ns() >= deadline_ns)
			return XT_FAIL(
				err, ETIMEDOUT, "no-owner",
				"the xentrail-owner process does not answer; kill it with SIGKILL, and another will take over");
	}
	return result;
}

int xt_tap_drain(struct xt_tap *tap, xt_window_handler *deliver, void *context,
		 struct xt_error *err)
{
	/* An open question is about an earlier moment. */
	int result = await_answer(tap, deliver, context, err);
	if (result)
		return result;
	xt_tap_ask(tap);
	return await_answer(tap, deliver, context, err);
}

uint64_t xt_tap_watermark(const struct xt_tap *tap)
{
	return tap->watermark_tsc;
}
