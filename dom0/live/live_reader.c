#include "dom0/live/live_reader.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "dom0/cli/reading.h"
#include "dom0/live/live_domains.h"
#include "dom0/live/live_merge.h"
#include "dom0/live/printer.h"
#include "dom0/live/queue.h"
#include "dom0/ringd/ring_client.h"
#include "dom0/xen/domain.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/types/libxml.h"
#include "formats/xentrace/classes.h"

/* Each round wakes dom0 and the owner, which makes records of its own. */
#define ROUND_NS (100 * XT_NS_PER_MS)

struct xt_live_reader {
	struct xt_live_reader_options options;
	struct utsname machine;
	struct xt_notes notes;
	struct xt_queue *queue;
	int run_count;
	pthread_t thread;
	bool is_started;
	atomic_bool must_stop_xen;
	atomic_bool must_finish;

	/* The thread's, while it runs. */
	struct xt_live_merge *live_merge;
	struct xt_printer *printer;
	struct xt_live_domains live_domains;
	struct xt_ring_client *ring_client;
	uint64_t asked_ns;
	/* The host's clock had reached this by then. */
	uint64_t seen_tsc;
	uint64_t seen_ns;

	int trigger_event_fd;
	pthread_mutex_t trigger_lock; /* for this alone */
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

static struct xt_live_merge *create_live_merge(struct xt_live_reader *live_reader)
{
	struct xt_live_merge_options options = {
		.given = &live_reader->options,
		.platform = { .most_release = XT_RELEASE_NEWEST, .long_bytes = 8, .word_bytes = 4 },
		.notes = live_reader->notes,
		.print = print_lines,
		.is_down = is_down,
		.context = live_reader,
	};

	if (live_reader->options.xen) {
		const struct xt_host *host = xt_xen_borrow_host(live_reader->options.xen);
		struct xt_error unheard_of;

		options.cpu_count = host->cpu_count;
		options.platform.least_release = XT_RELEASE(host->major, host->minor);
		options.platform.most_release = options.platform.least_release;
		xt_parse_vendor(host->cpu_vendor, &options.platform.vendor, &unheard_of);
		if (strncmp(live_reader->machine.machine, "armv7", 5) == 0)
			options.platform.long_bytes = 4;
		live_reader->options.cpu_khz = live_reader->options.cpu_khz ?: host->cpu_khz;
	}
	return xt_live_merge_create(&options);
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

	struct xt_live_reader *live_reader = calloc(1, sizeof(*live_reader));
	if (!live_reader)
		return XT_FAIL_MEMORY(err);

	live_reader->options = *options;
	live_reader->notes = xt_console_notes(options->console);
	if (uname(&live_reader->machine) == 0 && !options->host_name)
		live_reader->options.host_name = live_reader->machine.nodename;
	pthread_mutex_init(&live_reader->trigger_lock, NULL);
	live_reader->trigger_event_fd = xt_eventfd_create();
	live_reader->queue = xt_queue_create();
	live_reader->live_merge = create_live_merge(live_reader);
	if (live_reader->trigger_event_fd < 0 || !live_reader->queue || !live_reader->live_merge) {
		xt_live_reader_destroy(live_reader);
		return XT_FAIL_MEMORY(err);
	}
	*out = live_reader;
	return 0;
}

int xt_live_reader_add_run(struct xt_live_reader *live_reader,
			   const struct xt_live_reader_node *node)
{
	struct xt_msg msg = { XT_MSG_RUN, .node = *node };

	return xt_queue_post(live_reader->queue, &msg) ? live_reader->run_count++ : -ENOMEM;
}

bool xt_live_reader_add_classes(struct xt_live_reader *live_reader, int run,
				struct xt_span events_xml)
{
	return xt_queue_post(live_reader->queue, &(struct xt_msg){ XT_MSG_CLASSES, run,
								   .node.events_xml = events_xml });
}

void xt_live_reader_add_anchor(struct xt_live_reader *live_reader, int run,
			       const struct xt_anchor *anchor)
{
	xt_queue_post(live_reader->queue,
		      &(struct xt_msg){ XT_MSG_ANCHOR, run, .anchor = *anchor });
}

void xt_live_reader_add_packet(struct xt_live_reader *live_reader, int run, struct xt_span packet)
{
	xt_queue_post(live_reader->queue, &(struct xt_msg){ XT_MSG_PACKET, run, .packet = packet });
}

void xt_live_reader_set_watermark(struct xt_live_reader *live_reader, int run, uint64_t node_time)
{
	xt_queue_post(live_reader->queue,
		      &(struct xt_msg){ XT_MSG_WATERMARK, run, .node_time = node_time });
}

void xt_live_reader_end_run(struct xt_live_reader *live_reader, int run)
{
	xt_queue_post(live_reader->queue, &(struct xt_msg){ XT_MSG_END, run });
}

static uint64_t reckon_tsc(const struct xt_live_reader *live_reader, uint64_t now_ns)
{
	if (!live_reader->seen_tsc)
		return 0;
	return live_reader->seen_tsc +
	       xt_ns_to_cycles(now_ns - live_reader->seen_ns, live_reader->options.cpu_khz);
}

/* The newest word wins, even if it is a little earlier, so that the clocks cannot drift apart. */
static void see_tsc(struct xt_live_reader *live_reader, uint64_t tsc)
{
	if (tsc <= live_reader->seen_tsc)
		return;
	live_reader->seen_tsc = tsc;
	live_reader->seen_ns = xt_monotonic_ns();
}

static void read_msg(void *context, const struct xt_msg *msg)
{
	struct xt_live_reader *live_reader = context;

	switch (msg->kind) {
	case XT_MSG_RUN:
		xt_live_merge_add_run(live_reader->live_merge, &msg->node);
		break;
	case XT_MSG_CLASSES:
		xt_live_merge_add_classes(live_reader->live_merge, msg->run, msg->node.events_xml);
		break;
	case XT_MSG_ANCHOR:
		/* A guest has a say in some anchors, so the time is taken from one only in need. */
		if (!live_reader->seen_tsc ||
		    (!live_reader->ring_client && msg->anchor.method == XT_ANCHOR_ROUND_TRIP))
			see_tsc(live_reader, msg->anchor.host_tsc);
		xt_live_merge_add_anchor(live_reader->live_merge, msg->run, &msg->anchor);
		break;
	case XT_MSG_PACKET:
		xt_live_merge_add_packet(live_reader->live_merge, msg->run, msg->packet);
		break;
	case XT_MSG_WATERMARK:
		xt_live_merge_set_watermark(live_reader->live_merge, msg->run, msg->node_time);
		break;
	case XT_MSG_END:
		xt_live_merge_end_run(live_reader->live_merge, msg->run);
	}
}

static int learn_domains(struct xt_live_reader *live_reader)
{
	struct xt_description description = { 0 };
	int result = live_reader->live_domains.domain_watch
			     ? xt_live_domains_read(&live_reader->live_domains, &description)
			     : 0;

	if (result > 0)
		result = xt_scene_add_domains(xt_live_merge_borrow_scene(live_reader->live_merge),
					      &description);
	xt_description_release(&description);
	return result;
}

static void pass_on_trigger(struct xt_live_reader *live_reader)
{
	struct xt_trigger trigger;

	if (!xt_live_merge_take_trigger(live_reader->live_merge, &trigger))
		return;
	pthread_mutex_lock(&live_reader->trigger_lock);
	if (live_reader->trigger.count)
		live_reader->trigger.count += trigger.count;
	else
		live_reader->trigger = trigger;
	xt_eventfd_signal(live_reader->trigger_event_fd);
	pthread_mutex_unlock(&live_reader->trigger_lock);
}

int xt_live_reader_event_fd(const struct xt_live_reader *live_reader)
{
	return live_reader->trigger_event_fd;
}

bool xt_live_reader_take_trigger(struct xt_live_reader *live_reader, struct xt_trigger *trigger)
{
	pthread_mutex_lock(&live_reader->trigger_lock);
	xt_eventfd_silence(live_reader->trigger_event_fd);
	*trigger = live_reader->trigger;
	live_reader->trigger.count = 0;
	pthread_mutex_unlock(&live_reader->trigger_lock);
	return trigger->count;
}

/* Returns Xen's watermark. */
static uint64_t read_ring_client(struct xt_live_reader *live_reader, bool is_last)
{
	struct xt_error err;

	if (!live_reader->ring_client)
		return XT_STREAM_ENDED;

	int result = (is_last ? xt_ring_client_drain : xt_ring_client_read)(
		live_reader->ring_client, xt_live_merge_add_window, live_reader->live_merge, &err);
	uint64_t tsc = xt_ring_client_watermark(live_reader->ring_client);
	see_tsc(live_reader, tsc);
	if (result) {
		xt_error_prefix(&err, "Xen's events are no longer printed or matched");
		live_reader->notes.deliver(live_reader->notes.context, &err);
	}
	if (result || is_last) {
		xt_ring_client_close(live_reader->ring_client);
		live_reader->ring_client = NULL;
	}
	return tsc;
}

static int do_round(struct xt_live_reader *live_reader, bool is_last)
{
	uint64_t xen_tsc = read_ring_client(live_reader, is_last || live_reader->must_stop_xen);
	/* Before the messages, so that our own delay is not taken for a node's silence. */
	uint64_t now_ns = xt_monotonic_ns();

	xt_queue_deliver(live_reader->queue, read_msg, live_reader);
	int result =
		learn_domains(live_reader)
			?: xt_live_merge_advance(
				   live_reader->live_merge,
				   reckon_tsc(live_reader, xt_max(now_ns, live_reader->seen_ns)),
				   xen_tsc);
	if (result == 0 && is_last)
		result = xt_live_merge_finish(live_reader->live_merge);
	pass_on_trigger(live_reader);
	return result;
}

static void wait_for_news(struct xt_live_reader *live_reader)
{
	struct pollfd fds[1 + XT_RING_CLIENT_FDS] = { { xt_queue_event_fd(live_reader->queue),
							POLLIN, 0 } };
	uint64_t now_ns = xt_monotonic_ns();

	if (now_ns - live_reader->asked_ns >= ROUND_NS) {
		live_reader->asked_ns = now_ns;
		if (live_reader->ring_client)
			xt_ring_client_ask(live_reader->ring_client);
	}
	if (live_reader->ring_client)
		xt_ring_client_fill_poll(live_reader->ring_client, fds + 1);
	poll(fds, live_reader->ring_client ? XT_COUNT(fds) : 1,
	     xt_poll_timeout_ms(live_reader->asked_ns + ROUND_NS));
}

static void *keep_watch(void *context)
{
	struct xt_live_reader *live_reader = context;
	bool is_last = false;
	int result = 0;

	while (result == 0 && !is_last) {
		is_last = live_reader->must_finish;
		result = do_round(live_reader, is_last);
		if (result == 0 && !is_last && !live_reader->must_finish)
			wait_for_news(live_reader);
	}
	if (result)
		xt_note(&live_reader->notes, "no-memory",
			"out of memory, so events are no longer printed or matched; recording goes on");
	xt_ring_client_close(live_reader->ring_client);
	live_reader->ring_client = NULL;
	return NULL;
}

/* The session hears the same from the owner, and says it. */
static void pass_over(void *context, const struct xt_error *note)
{
	(void)context;
	(void)note;
}

static int open_ring_client(struct xt_live_reader *live_reader, struct xt_error *err)
{
	const struct xt_live_reader_options *given = &live_reader->options;
	struct xt_ring_client_options options = {
		.xen = given->xen,
		.selection = given->selection,
		/* Any CPU may wake a vCPU, or run it. */
		.cpus = given->wait_ns ? NULL : given->cpus,
		.pages = given->pages,
		.only_listens = given->only_listens,
		.notes = { pass_over, NULL },
	};

	if (given->wait_ns ||
	    xt_scene_needs_running(xt_live_merge_borrow_scene(live_reader->live_merge)))
		options.selection |= xt_selection_of_mask(XT_MASK_RUNSTATES);
	return xt_ring_client_open(&options, &live_reader->ring_client, err);
}

static int begin(struct xt_live_reader *live_reader, struct xt_error *err)
{
	const struct xt_live_reader_options *given = &live_reader->options;
	int result = 0;

	if (given->xen)
		result = xt_live_domains_start(&live_reader->live_domains, given->xen,
					       &live_reader->notes, err);
	if (result == 0 && (learn_domains(live_reader) ||
			    xt_scene_prepare(xt_live_merge_borrow_scene(live_reader->live_merge))))
		result = XT_FAIL_MEMORY(err);
	if (result == 0 && given->prints)
		result = xt_printer_start(STDOUT_FILENO, &live_reader->notes, &live_reader->printer,
					  err);
	if (result == 0 && given->xen)
		result = open_ring_client(live_reader, err);
	if (result)
		return result;

	errno = pthread_create(&live_reader->thread, NULL, keep_watch, live_reader);
	live_reader->is_started = !errno;
	return errno ? XT_FAIL_ERRNO(err, "no-thread", "cannot start a thread") : 0;
}

int xt_live_reader_start(struct xt_live_reader *live_reader)
{
	struct xt_filter_fault fault;
	struct xt_libxml libxml;
	struct xt_error err;

	/* Otherwise no trigger in any node could fire. */
	if (live_reader->run_count && xt_libxml_load(&libxml, &err)) {
		xt_error_prefix(&err, "cannot follow the nodes' events");
		return xt_console_fail(live_reader->options.console, &err);
	}
	if (live_reader->options.xen && !live_reader->options.first_tsc)
		xt_xen_read_host_tsc(live_reader->options.xen, &live_reader->options.first_tsc);
	see_tsc(live_reader, live_reader->options.first_tsc);
	xt_queue_deliver(live_reader->queue, read_msg, live_reader);

	int result =
		xt_scene_compile(xt_live_merge_borrow_scene(live_reader->live_merge), &fault, &err);
	if (result == -EINVAL) {
		xt_point_at_fault(live_reader->options.console, fault.option, fault.text, fault.at,
				  &err);
		return XT_EXIT_USAGE;
	}
	if (result || begin(live_reader, &err))
		return xt_console_fail(live_reader->options.console, &err);
	return XT_EXIT_DONE;
}

void xt_live_reader_stop_xen(struct xt_live_reader *live_reader)
{
	live_reader->must_stop_xen = true;
	xt_eventfd_signal(xt_queue_event_fd(live_reader->queue));
}

void xt_live_reader_finish(struct xt_live_reader *live_reader)
{
	if (live_reader->is_started) {
		live_reader->must_finish = true;
		xt_eventfd_signal(xt_queue_event_fd(live_reader->queue));
		pthread_join(live_reader->thread, NULL);
		live_reader->is_started = false;

		uint64_t refused = xt_queue_count_refused(live_reader->queue);
		if (refused)
			xt_note(&live_reader->notes, "live-skipped",
				"%s of the nodes' packets came too fast, and were neither printed nor matched",
				xt_format_count(refused).text);
	}
	xt_printer_finish(live_reader->printer);
	live_reader->printer = NULL;
}

bool xt_live_reader_destroy(struct xt_live_reader *live_reader)
{
	if (!live_reader)
		return true;
	xt_live_reader_finish(live_reader);
	xt_ring_client_close(live_reader->ring_client);

	bool has_stopped = xt_live_domains_stop(&live_reader->live_domains);
	xt_live_merge_destroy(live_reader->live_merge);
	xt_queue_destroy(live_reader->queue);
	xt_close(&live_reader->trigger_event_fd);
	pthread_mutex_destroy(&live_reader->trigger_lock);
	free(live_reader);
	return has_stopped;
}
