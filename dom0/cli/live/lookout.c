#include "dom0/cli/live/lookout.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "dom0/cli/live/mailbox.h"
#include "dom0/cli/live/printer.h"
#include "dom0/cli/live/residents.h"
#include "dom0/cli/live/sentry.h"
#include "dom0/cli/reading.h"
#include "dom0/home/tap.h"
#include "dom0/xen/domain.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/types/libxml.h"
#include "formats/xentrace/classes.h"

/* Each round wakes dom0 and the owner, which makes records of its own. */
#define ROUND_NS (100 * XT_NS_PER_MS)

struct xt_lookout {
	struct xt_lookout_options options;
	struct utsname machine;
	struct xt_notes notes;
	struct xt_mailbox *mailbox;
	int run_count;
	pthread_t thread;
	bool is_started;
	atomic_bool must_stop_xen;
	atomic_bool must_finish;

	/* The thread's, while it runs. */
	struct xt_sentry *sentry;
	struct xt_printer *printer;
	struct xt_residents residents;
	struct xt_tap *tap;
	uint64_t asked_ns;
	/* The host's clock had reached this by then. */
	uint64_t seen_tsc;
	uint64_t seen_ns;

	int trigger_bell;
	pthread_mutex_t trigger_lock; /* for this alone */
	struct xt_trigger trigger;
};

static void print_lines(void *context, struct xt_span lines)
{
	xt_printer_add(((struct xt_lookout *)context)->printer, lines);
}

static bool is_down(void *context, struct xt_vcpu_id who)
{
	return xt_domain_is_vcpu_down(((struct xt_lookout *)context)->options.xen, who);
}

static struct xt_sentry *create_sentry(struct xt_lookout *lookout)
{
	struct xt_sentry_options options = {
		.given = &lookout->options,
		.platform = { .most_release = XT_RELEASE_NEWEST, .long_bytes = 8, .word_bytes = 4 },
		.notes = lookout->notes,
		.print = print_lines,
		.is_down = is_down,
		.context = lookout,
	};

	if (lookout->options.xen) {
		const struct xt_host *host = xt_xen_borrow_host(lookout->options.xen);
		struct xt_error unheard_of;

		options.cpu_count = host->cpu_count;
		options.platform.least_release = XT_RELEASE(host->major, host->minor);
		options.platform.most_release = options.platform.least_release;
		xt_parse_vendor(host->cpu_vendor, &options.platform.vendor, &unheard_of);
		if (strncmp(lookout->machine.machine, "armv7", 5) == 0)
			options.platform.long_bytes = 4;
		lookout->options.cpu_khz = lookout->options.cpu_khz ?: host->cpu_khz;
	}
	return xt_sentry_create(&options);
}

int xt_lookout_create(const struct xt_lookout_options *options, struct xt_lookout **out,
		      struct xt_error *err)
{
	if (!options->xen && !options->cpu_khz)
		return XT_FAIL(err, EINVAL, "no-clock",
			       "the rate of this host's clock is not known");
	if (!options->xen && options->wait_ns)
		return XT_FAIL(
			err, EINVAL, "usage",
			"--trigger-wait needs the hypervisor's events, which only dom0 can record");

	struct xt_lookout *lookout = calloc(1, sizeof(*lookout));
	if (!lookout)
		return XT_FAIL_MEMORY(err);

	lookout->options = *options;
	lookout->notes = xt_console_notes(options->console);
	if (uname(&lookout->machine) == 0 && !options->host_name)
		lookout->options.host_name = lookout->machine.nodename;
	pthread_mutex_init(&lookout->trigger_lock, NULL);
	lookout->trigger_bell = xt_bell_create();
	lookout->mailbox = xt_mailbox_create();
	lookout->sentry = create_sentry(lookout);
	if (lookout->trigger_bell < 0 || !lookout->mailbox || !lookout->sentry) {
		xt_lookout_destroy(lookout);
		return XT_FAIL_MEMORY(err);
	}
	*out = lookout;
	return 0;
}

int xt_lookout_add_run(struct xt_lookout *lookout, const struct xt_lookout_node *node)
{
	struct xt_letter letter = { XT_LETTER_RUN, .node = *node };

	return xt_mailbox_post(lookout->mailbox, &letter) ? lookout->run_count++ : -ENOMEM;
}

bool xt_lookout_add_classes(struct xt_lookout *lookout, int run, struct xt_span events_xml)
{
	return xt_mailbox_post(
		lookout->mailbox,
		&(struct xt_letter){ XT_LETTER_CLASSES, run, .node.events_xml = events_xml });
}

void xt_lookout_add_anchor(struct xt_lookout *lookout, int run, const struct xt_anchor *anchor)
{
	xt_mailbox_post(lookout->mailbox,
			&(struct xt_letter){ XT_LETTER_ANCHOR, run, .anchor = *anchor });
}

void xt_lookout_add_packet(struct xt_lookout *lookout, int run, struct xt_span packet)
{
	xt_mailbox_post(lookout->mailbox,
			&(struct xt_letter){ XT_LETTER_PACKET, run, .packet = packet });
}

void xt_lookout_promise(struct xt_lookout *lookout, int run, uint64_t node_time)
{
	xt_mailbox_post(lookout->mailbox,
			&(struct xt_letter){ XT_LETTER_PROMISE, run, .node_time = node_time });
}

void xt_lookout_end_run(struct xt_lookout *lookout, int run)
{
	xt_mailbox_post(lookout->mailbox, &(struct xt_letter){ XT_LETTER_END, run });
}

static uint64_t reckon_tsc(const struct xt_lookout *lookout, uint64_t now_ns)
{
	if (!lookout->seen_tsc)
		return 0;
	return lookout->seen_tsc +
	       xt_ns_to_cycles(now_ns - lookout->seen_ns, lookout->options.cpu_khz);
}

/* The newest word wins, even if it is a little earlier, so that the clocks cannot drift apart. */
static void see_tsc(struct xt_lookout *lookout, uint64_t tsc)
{
	if (tsc <= lookout->seen_tsc)
		return;
	lookout->seen_tsc = tsc;
	lookout->seen_ns = xt_monotonic_ns();
}

static void read_letter(void *context, const struct xt_letter *letter)
{
	struct xt_lookout *lookout = context;

	switch (letter->kind) {
	case XT_LETTER_RUN:
		xt_sentry_add_run(lookout->sentry, &letter->node);
		break;
	case XT_LETTER_CLASSES:
		xt_sentry_add_classes(lookout->sentry, letter->run, letter->node.events_xml);
		break;
	case XT_LETTER_ANCHOR:
		/* A guest has a say in some anchors, so the time is taken from one only in need. */
		if (!lookout->seen_tsc ||
		    (!lookout->tap && letter->anchor.method == XT_ANCHOR_ROUND_TRIP))
			see_tsc(lookout, letter->anchor.host_tsc);
		xt_sentry_add_anchor(lookout->sentry, letter->run, &letter->anchor);
		break;
	case XT_LETTER_PACKET:
		xt_sentry_add_packet(lookout->sentry, letter->run, letter->packet);
		break;
	case XT_LETTER_PROMISE:
		xt_sentry_promise(lookout->sentry, letter->run, letter->node_time);
		break;
	case XT_LETTER_END:
		xt_sentry_end_run(lookout->sentry, letter->run);
	}
}

static int learn_domains(struct xt_lookout *lookout)
{
	struct xt_description description = { 0 };
	int result = lookout->residents.census
			     ? xt_residents_read(&lookout->residents, &description)
			     : 0;

	if (result > 0)
		result =
			xt_scene_add_domains(xt_sentry_borrow_scene(lookout->sentry), &description);
	xt_description_release(&description);
	return result;
}

static void pass_on_trigger(struct xt_lookout *lookout)
{
	struct xt_trigger trigger;

	if (!xt_sentry_take_trigger(lookout->sentry, &trigger))
		return;
	pthread_mutex_lock(&lookout->trigger_lock);
	if (lookout->trigger.count)
		lookout->trigger.count += trigger.count;
	else
		lookout->trigger = trigger;
	xt_bell_ring(lookout->trigger_bell);
	pthread_mutex_unlock(&lookout->trigger_lock);
}

int xt_lookout_bell(const struct xt_lookout *lookout)
{
	return lookout->trigger_bell;
}

bool xt_lookout_take_trigger(struct xt_lookout *lookout, struct xt_trigger *trigger)
{
	pthread_mutex_lock(&lookout->trigger_lock);
	xt_bell_silence(lookout->trigger_bell);
	*trigger = lookout->trigger;
	lookout->trigger.count = 0;
	pthread_mutex_unlock(&lookout->trigger_lock);
	return trigger->count;
}

/* Returns Xen's watermark. */
static uint64_t read_tap(struct xt_lookout *lookout, bool is_last)
{
	struct xt_error err;

	if (!lookout->tap)
		return XT_STREAM_ENDED;

	int result = (is_last ? xt_tap_drain : xt_tap_read)(lookout->tap, xt_sentry_add_window,
							    lookout->sentry, &err);
	uint64_t tsc = xt_tap_watermark(lookout->tap);
	see_tsc(lookout, tsc);
	if (result) {
		xt_error_prefix(&err, "Xen's events are no longer printed or matched");
		lookout->notes.deliver(lookout->notes.context, &err);
	}
	if (result || is_last) {
		xt_tap_close(lookout->tap);
		lookout->tap = NULL;
	}
	return tsc;
}

static int do_round(struct xt_lookout *lookout, bool is_last)
{
	uint64_t xen_tsc = read_tap(lookout, is_last || lookout->must_stop_xen);
	/* Before the letters, so that our own delay is not taken for a node's silence. */
	uint64_t now_ns = xt_monotonic_ns();

	xt_mailbox_deliver(lookout->mailbox, read_letter, lookout);
	int result =
		learn_domains(lookout)
			?: xt_sentry_advance(lookout->sentry,
					     reckon_tsc(lookout, xt_max(now_ns, lookout->seen_ns)),
					     xen_tsc);
	if (result == 0 && is_last)
		result = xt_sentry_finish(lookout->sentry);
	pass_on_trigger(lookout);
	return result;
}

static void wait_for_news(struct xt_lookout *lookout)
{
	struct pollfd fds[1 + XT_TAP_FDS] = { { xt_mailbox_bell(lookout->mailbox), POLLIN, 0 } };
	uint64_t now_ns = xt_monotonic_ns();

	if (now_ns - lookout->asked_ns >= ROUND_NS) {
		lookout->asked_ns = now_ns;
		if (lookout->tap)
			xt_tap_ask(lookout->tap);
	}
	if (lookout->tap)
		xt_tap_fill_poll(lookout->tap, fds + 1);
	poll(fds, lookout->tap ? XT_COUNT(fds) : 1,
	     xt_poll_timeout_ms(lookout->asked_ns + ROUND_NS));
}

static void *keep_watch(void *context)
{
	struct xt_lookout *lookout = context;
	bool is_last = false;
	int result = 0;

	while (result == 0 && !is_last) {
		is_last = lookout->must_finish;
		result = do_round(lookout, is_last);
		if (result == 0 && !is_last && !lookout->must_finish)
			wait_for_news(lookout);
	}
	if (result)
		xt_note(&lookout->notes, "no-memory",
			"out of memory, so events are no longer printed or matched; recording goes on");
	xt_tap_close(lookout->tap);
	lookout->tap = NULL;
	return NULL;
}

/* The session hears the same from the owner, and says it. */
static void pass_over(void *context, const struct xt_error *note)
{
	(void)context;
	(void)note;
}

static int open_tap(struct xt_lookout *lookout, struct xt_error *err)
{
	const struct xt_lookout_options *given = &lookout->options;
	struct xt_tap_options options = {
		.xen = given->xen,
		.selection = given->selection,
		/* Any CPU may wake a vCPU, or run it. */
		.cpus = given->wait_ns ? NULL : given->cpus,
		.pages = given->pages,
		.only_listens = given->only_listens,
		.notes = { pass_over, NULL },
	};

	if (given->wait_ns || xt_scene_needs_running(xt_sentry_borrow_scene(lookout->sentry)))
		options.selection |= xt_selection_of_mask(XT_MASK_RUNSTATES);
	return xt_tap_open(&options, &lookout->tap, err);
}

static int begin(struct xt_lookout *lookout, struct xt_error *err)
{
	const struct xt_lookout_options *given = &lookout->options;
	int result = 0;

	if (given->xen)
		result = xt_residents_start(&lookout->residents, given->xen, &lookout->notes, err);
	if (result == 0 &&
	    (learn_domains(lookout) || xt_scene_prepare(xt_sentry_borrow_scene(lookout->sentry))))
		result = XT_FAIL_MEMORY(err);
	if (result == 0 && given->prints)
		result = xt_printer_start(STDOUT_FILENO, &lookout->notes, &lookout->printer, err);
	if (result == 0 && given->xen)
		result = open_tap(lookout, err);
	if (result)
		return result;

	errno = pthread_create(&lookout->thread, NULL, keep_watch, lookout);
	lookout->is_started = !errno;
	return errno ? XT_FAIL_ERRNO(err, "no-thread", "cannot start a thread") : 0;
}

int xt_lookout_start(struct xt_lookout *lookout)
{
	struct xt_filter_fault fault;
	struct xt_libxml libxml;
	struct xt_error err;

	/* Otherwise no trigger in any node could fire. */
	if (lookout->run_count && xt_libxml_load(&libxml, &err)) {
		xt_error_prefix(&err, "cannot follow the nodes' events");
		return xt_console_fail(lookout->options.console, &err);
	}
	if (lookout->options.xen && !lookout->options.first_tsc)
		xt_xen_read_host_tsc(lookout->options.xen, &lookout->options.first_tsc);
	see_tsc(lookout, lookout->options.first_tsc);
	xt_mailbox_deliver(lookout->mailbox, read_letter, lookout);

	int result = xt_scene_compile(xt_sentry_borrow_scene(lookout->sentry), &fault, &err);
	if (result == -EINVAL) {
		xt_point_at_fault(lookout->options.console, fault.option, fault.text, fault.at,
				  &err);
		return XT_EXIT_USAGE;
	}
	if (result || begin(lookout, &err))
		return xt_console_fail(lookout->options.console, &err);
	return XT_EXIT_DONE;
}

void xt_lookout_stop_xen(struct xt_lookout *lookout)
{
	lookout->must_stop_xen = true;
	xt_bell_ring(xt_mailbox_bell(lookout->mailbox));
}

void xt_lookout_finish(struct xt_lookout *lookout)
{
	if (lookout->is_started) {
		lookout->must_finish = true;
		xt_bell_ring(xt_mailbox_bell(lookout->mailbox));
		pthread_join(lookout->thread, NULL);
		lookout->is_started = false;

		uint64_t refused = xt_mailbox_count_refused(lookout->mailbox);
		if (refused)
			xt_note(&lookout->notes, "live-skipped",
				"%s of the nodes' packets came too fast, and were neither printed nor matched",
				xt_format_count(refused).text);
	}
	xt_printer_finish(lookout->printer);
	lookout->printer = NULL;
}

bool xt_lookout_destroy(struct xt_lookout *lookout)
{
	if (!lookout)
		return true;
	xt_lookout_finish(lookout);
	xt_tap_close(lookout->tap);

	bool has_stopped = xt_residents_stop(&lookout->residents);
	xt_sentry_destroy(lookout->sentry);
	xt_mailbox_destroy(lookout->mailbox);
	xt_close(&lookout->trigger_bell);
	pthread_mutex_destroy(&lookout->trigger_lock);
	free(lookout);
	return has_stopped;
}
