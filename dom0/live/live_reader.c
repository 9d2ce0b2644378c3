#include "dom0/live/live_reader.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "dom0/live/live_host.h"
#include "dom0/live/live_merge.h"
#include "dom0/live/printer.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/types/libxml.h"
#include "formats/xentrace/classes.h"

/* Each round wakes dom0 and the owner, which makes records of its own. */
#define ROUND_NS (100 * XT_NS_PER_MS)

struct xt_live_reader {
	struct xt_live_reader_options options;
	struct utsname machine;
	struct xt_queue *queue;
	int run_count;
	pthread_t thread;
	bool is_started;
	atomic_bool must_stop_xen;
	atomic_bool must_finish;

	/* Only the thread uses these while it runs. */
	struct xt_live_merge *merge;
	struct xt_printer *printer;
	struct xt_live_host host;
	/* The latest TSC that we have seen, and our own clock at that moment. */
	uint64_t seen_tsc;
	uint64_t seen_ns;

	int trigger_event_fd;
	pthread_mutex_t trigger_lock; /* guards the trigger */
	struct xt_trigger trigger;
};

static void print_lines(void *context, struct xt_span lines)
{
	xt_printer_add(((struct xt_live_reader *)context)->printer, lines);
}

static bool is_down(void *context, struct xt_vcpu_id who)
{
	return xt_domain_is_vcpu_down(((struct xt_live_reader *)context)->options.xen, who);
}

static struct xt_live_merge *create_merge(struct xt_live_reader *reader)
{
	struct xt_live_reader_options *given = &reader->options;
	struct xt_traced_host host = {
		.platform = { .most_release = XT_RELEASE_NEWEST, .long_bytes = 8, .word_bytes = 4 }
	};

	if (given->xen)
		host = xt_live_host_describe(given->xen);
	host.cpu_khz = given->cpu_khz = given->cpu_khz ?: host.cpu_khz;
	host.name = uname(&reader->machine) ? NULL : reader->machine.nodename;
	return xt_live_merge_create(
		&(struct xt_live_merge_options){ given, host, print_lines, is_down, reader });
}

int xt_live_reader_create(const struct xt_live_reader_options *options, struct xt_live_reader **out,
			  struct xt_error *err)
{
	if (!options->xen && !options->cpu_khz)
		return XT_FAIL(err, EINVAL, "no-clock",
			       "the rate of this host's clock is not known");
	if (!options->xen && options->wait_ns)
		return XT_FAIL(
			err, EINVAL, "usage",
			"--trigger-wait needs the hypervisor's events, which only dom0 can record");

	struct xt_live_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return XT_FAIL_MEMORY(err);

	reader->options = *options;
	pthread_mutex_init(&reader->trigger_lock, NULL);
	reader->trigger_event_fd = xt_eventfd_create();
	reader->queue = xt_queue_create();
	reader->merge = create_merge(reader);
	if (reader->trigger_event_fd < 0 || !reader->queue || !reader->merge) {
		xt_live_reader_destroy(reader);
		return XT_FAIL_MEMORY(err);
	}
	reader->host.trace = xt_live_merge_borrow_trace(reader->merge);
	*out = reader;
	return 0;
}

int xt_live_reader_add_run(struct xt_live_reader *reader, const struct xt_live_node *node)
{
	struct xt_msg msg = { XT_MSG_RUN, .node = *node };

	return xt_queue_post(reader->queue, &msg) ? reader->run_count++ : -ENOMEM;
}

bool xt_live_reader_add_classes(struct xt_live_reader *reader, int run, struct xt_span events_xml)
{
	return xt_queue_post(reader->queue, &(struct xt_msg){ XT_MSG_CLASSES, run,
							      .node.events_xml = events_xml });
}

void xt_live_reader_add_anchor(struct xt_live_reader *reader, int run,
			       const struct xt_anchor *anchor)
{
	xt_queue_post(reader->queue, &(struct xt_msg){ XT_MSG_ANCHOR, run, .anchor = *anchor });
}

void xt_live_reader_add_packet(struct xt_live_reader *reader, int run, struct xt_span packet)
{
	xt_queue_post(reader->queue, &(struct xt_msg){ XT_MSG_PACKET, run, .packet = packet });
}

void xt_live_reader_set_watermark(struct xt_live_reader *reader, int run, uint64_t node_time)
{
	/* The highest value is kept for the end of a run. */
	node_time = xt_min(node_time, XT_STREAM_ENDED - 1);
	xt_queue_post(reader->queue,
		      &(struct xt_msg){ XT_MSG_WATERMARK, run, .node_time = node_time });
}

void xt_live_reader_end_run(struct xt_live_reader *reader, int run)
{
	xt_queue_post(reader->queue,
		      &(struct xt_msg){ XT_MSG_WATERMARK, run, .node_time = XT_STREAM_ENDED });
}

static uint64_t estimate_tsc(const struct xt_live_reader *reader, uint64_t now_ns)
{
	if (!reader->seen_tsc)
		return 0;
	return reader->seen_tsc +
	       xt_ns_to_cycles(now_ns - reader->seen_ns, reader->options.cpu_khz);
}

/* A new TSC replaces our estimate even if it is behind that, so that the clocks cannot drift. */
static void see_tsc(struct xt_live_reader *reader, uint64_t tsc)
{
	if (tsc <= reader->seen_tsc)
		return;
	reader->seen_tsc = tsc;
	reader->seen_ns = xt_monotonic_ns();
}

static void read_msg(void *context, const struct xt_msg *msg)
{
	struct xt_live_reader *reader = context;

	/* A guest can influence some anchors. Use one as the clock only if we have no other. */
	if (msg->kind == XT_MSG_ANCHOR &&
	    (!reader->seen_tsc ||
	     (!reader->host.ring_client && msg->anchor.method == XT_ANCHOR_ROUND_TRIP)))
		see_tsc(reader, msg->anchor.host_tsc);
	xt_live_merge_receive(reader->merge, msg);
}

static void pass_on_trigger(struct xt_live_reader *reader)
{
	struct xt_trigger trigger;

	if (!xt_live_merge_take_trigger(reader->merge, &trigger))
		return;
	pthread_mutex_lock(&reader->trigger_lock);
	if (reader->trigger.count)
		reader->trigger.count += trigger.count;
	else
		reader->trigger = trigger;
	xt_eventfd_signal(reader->trigger_event_fd);
	pthread_mutex_unlock(&reader->trigger_lock);
}

int xt_live_reader_event_fd(const struct xt_live_reader *reader)
{
	return reader->trigger_event_fd;
}

bool xt_live_reader_take_trigger(struct xt_live_reader *reader, struct xt_trigger *trigger)
{
	pthread_mutex_lock(&reader->trigger_lock);
	xt_eventfd_silence(reader->trigger_event_fd);
	*trigger = reader->trigger;
	reader->trigger.count = 0;
	pthread_mutex_unlock(&reader->trigger_lock);
	return trigger->count;
}

/* Returns Xen's watermark. */
static uint64_t read_ring_client(struct xt_live_reader *reader, bool is_last)
{
	struct xt_error err;

	if (!reader->host.ring_client)
		return XT_STREAM_ENDED;

	int result = xt_live_host_read(&reader->host, is_last, &err);
	uint64_t tsc = xt_ring_client_watermark(reader->host.ring_client);
	see_tsc(reader, tsc);
	if (result) {
		xt_error_prefix(&err, "Xen's events are no longer printed or matched");
		reader->options.notes.deliver(reader->options.notes.context, &err);
	}
	if (result || is_last)
		xt_live_host_leave_rings(&reader->host);
	return tsc;
}

static int do_round(struct xt_live_reader *reader, bool is_last)
{
	uint64_t xen_tsc = read_ring_client(reader, is_last || reader->must_stop_xen);
	/* Before the messages, so that our own delay is not taken for a node's silence. */
	uint64_t now_ns = xt_monotonic_ns();

	xt_queue_deliver(reader->queue, read_msg, reader);
	xt_live_host_update_domains(&reader->host);

	int result = xt_live_merge_advance(
		reader->merge, estimate_tsc(reader, xt_max(now_ns, reader->seen_ns)), xen_tsc);
	if (result == 0 && is_last)
		result = xt_live_merge_finish(reader->merge);
	pass_on_trigger(reader);
	return result;
}

static void *run_rounds(void *context)
{
	struct xt_live_reader *reader = context;
	bool is_last = false;
	int result = 0;

	while (result == 0 && !is_last) {
		is_last = reader->must_finish;
		result = do_round(reader, is_last);
		if (result == 0 && !is_last && !reader->must_finish)
			xt_live_host_wait(&reader->host, xt_queue_event_fd(reader->queue), ROUND_NS,
					  UINT64_MAX);
	}
	if (result)
		xt_note(&reader->options.notes, "no-memory",
			"out of memory, so events are no longer printed or matched; recording goes on");
	xt_live_host_leave_rings(&reader->host);
	return NULL;
}

/* The session gets the same notes from the owner, and logs them. */
static void ignore_note(XT_UNUSED void *context, XT_UNUSED const struct xt_error *note)
{
}

static int open_ring_client(struct xt_live_reader *reader, struct xt_error *err)
{
	const struct xt_live_reader_options *given = &reader->options;
	struct xt_ring_client_options options = {
		.xen = given->xen,
		.selection = given->selection,
		/* Any CPU may wake a vCPU, or run it. */
		.cpus = given->wait_ns ? NULL : given->cpus,
		.pages = given->pages,
		.only_listens = given->only_listens,
		.notes = { ignore_note, NULL },
		.samples_devices =
			given->samples_devices && (given->prints || given->trigger_count),
	};

	if (xt_live_merge_needs_running(reader->merge))
		options.selection |= xt_selection_of_mask(XT_MASK_RUNSTATES);
	return xt_ring_client_open(&options, &reader->host.ring_client, err);
}

int xt_live_reader_start(struct xt_live_reader *reader, struct xt_filter_fault *fault,
			 struct xt_error *err)
{
	struct xt_live_reader_options *given = &reader->options;
	struct xt_libxml libxml;

	assert(!reader->is_started);
	*fault = (struct xt_filter_fault){ 0 };
	/* Without libxml2, no trigger in any node could fire. */
	if (reader->run_count && xt_libxml_load(&libxml, err)) {
		xt_error_prefix(err, "cannot follow the nodes' events");
		return -ENOENT;
	}
	if (given->xen && !given->first_tsc)
		xt_xen_read_host_tsc(given->xen, &given->first_tsc);
	see_tsc(reader, given->first_tsc);
	xt_queue_deliver(reader->queue, read_msg, reader);

	int result = given->xen ? xt_live_host_watch_domains(&reader->host, given->xen,
							     &given->notes, err)
				: 0;
	xt_live_host_update_domains(&reader->host);
	if (result == 0)
		result = xt_live_merge_compile(reader->merge, fault, err);
	if (result == 0 && given->prints)
		result = xt_printer_start(STDOUT_FILENO, &given->notes, &reader->printer, err);
	if (result == 0 && given->xen)
		result = open_ring_client(reader, err);
	if (result)
		return result;

	errno = pthread_create(&reader->thread, NULL, run_rounds, reader);
	reader->is_started = !errno;
	return errno ? XT_FAIL_ERRNO(err, "no-thread", "cannot start a thread") : 0;
}

void xt_live_reader_stop_xen(struct xt_live_reader *reader)
{
	reader->must_stop_xen = true;
	xt_eventfd_signal(xt_queue_event_fd(reader->queue));
}

void xt_live_reader_finish(struct xt_live_reader *reader)
{
	if (reader->is_started) {
		reader->must_finish = true;
		xt_eventfd_signal(xt_queue_event_fd(reader->queue));
		pthread_join(reader->thread, NULL);
		reader->is_started = false;

		uint64_t refused = xt_queue_count_refused(reader->queue);
		if (refused)
			xt_note(&reader->options.notes, "live-skipped",
				"%s of the nodes' packets came too fast, and were neither printed nor matched",
				xt_format_count(refused).text);
	}
	xt_printer_finish(reader->printer);
	reader->printer = NULL;
}

bool xt_live_reader_destroy(struct xt_live_reader *reader)
{
	if (!reader)
		return true;
	xt_live_reader_finish(reader);

	bool has_stopped = xt_live_host_release(&reader->host);
	xt_live_merge_destroy(reader->merge);
	xt_queue_destroy(reader->queue);
	xt_close(&reader->trigger_event_fd);
	pthread_mutex_destroy(&reader->trigger_lock);
	free(reader);
	return has_stopped;
}
