#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "dom0/cli/conductor.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

static void hear_ready(void *context, struct xt_remote *run)
{
	struct xt_lookout *lookout = ((struct xt_conductor *)context)->lookout;
	const struct xt_depot_facts *facts = &run->facts;
	struct xt_buffer xml = { 0 };

	xt_papers_describe(&run->papers, 0, &xml);
	run->listeners_xml_bytes = run->papers.xml_events.len;
	run->listeners_number = xt_lookout_add_run(
		lookout, &(struct xt_lookout_node){ facts->name, facts->domain,
						    *facts->uuid ? facts->uuid : NULL,
						    facts->clock_khz, xt_buffer_borrow(&xml) });
	xt_buffer_release(&xml);
	for (size_t i = 0; i < run->papers.anchor_count; i++)
		xt_lookout_add_anchor(lookout, run->listeners_number, &run->papers.anchors[i]);
}

static void hear_anchor(void *context, struct xt_remote *run, const struct xt_anchor *anchor)
{
	xt_lookout_add_anchor(((struct xt_conductor *)context)->lookout, run->listeners_number,
			      anchor);
}

static void tell_new_classes(struct xt_lookout *lookout, struct xt_remote *run)
{
	struct xt_buffer xml = { 0 };

	if (run->listeners_xml_bytes == run->papers.xml_events.len)
		return;
	xt_papers_describe(&run->papers, run->listeners_xml_bytes, &xml);
	if (!xml.failed &&
	    xt_lookout_add_classes(lookout, run->listeners_number, xt_buffer_borrow(&xml)))
		run->listeners_xml_bytes = run->papers.xml_events.len;
	xt_buffer_release(&xml);
}

static void hear_packet(void *context, struct xt_remote *run, struct xt_span packet)
{
	struct xt_lookout *lookout = ((struct xt_conductor *)context)->lookout;

	tell_new_classes(lookout, run);
	xt_lookout_add_packet(lookout, run->listeners_number, packet);
}

static void hear_promise(void *context, struct xt_remote *run, uint64_t node_time)
{
	xt_lookout_promise(((struct xt_conductor *)context)->lookout, run->listeners_number,
			   node_time);
}

static void hear_ended(void *context, struct xt_remote *run)
{
	xt_lookout_end_run(((struct xt_conductor *)context)->lookout, run->listeners_number);
}

static int open_xen(struct xt_conductor *conductor, struct xt_error *err)
{
	if (xt_xen_open(&conductor->log, &conductor->xen, err))
		return -ENODEV;
	return xt_cpuset_parse(conductor->capture.cpus ?: "all",
			       xt_xen_borrow_host(conductor->xen)->cpu_count, &conductor->cpus,
			       err);
}

int xt_vigil_prepare(struct xt_conductor *conductor, struct xt_error *err)
{
	const struct xt_host_options *options = conductor->options;
	const struct xt_session_options *capture = &conductor->capture;

	conductor->snapshot = (struct xt_host_snapshot){ &conductor->crew, capture,
							 conductor->deputy.pid, xt_bell_create() };
	if (!options->is_live && !xt_host_options_have_triggers(options))
		return 0;
	if (conductor->deputy.pid && open_xen(conductor, err))
		return -ENODEV;
	conductor->crew.plan.follows |= options->is_live || options->triggers.count;
	conductor->crew.plan.listener =
		(struct xt_remote_listener){ conductor,	  NULL,		hear_ready, hear_anchor,
					     hear_packet, hear_promise, hear_ended };
	if (!conductor->crew.plan.follows)
		conductor->crew.plan.listener = (struct xt_remote_listener){ 0 };
	return xt_lookout_create(
		&(struct xt_lookout_options){
			.console = conductor->console,
			.prints = options->is_live,
			.style = options->as_json ? XT_LINES_JSON : XT_LINES_TEXT,
			.filters = options->filters.list,
			.filter_count = options->filters.count,
			.triggers = options->triggers.list,
			.trigger_count = options->triggers.count,
			.wait_ns = options->trigger_wait_ns,
			.xen = conductor->xen,
			.selection = capture->selection,
			.cpus = conductor->xen ? &conductor->cpus : NULL,
			.pages = capture->pages,
			.only_listens = capture->only_listen,
			.cpu_khz = conductor->recording.cpu_khz,
			.first_tsc = conductor->xen ? 0 : xt_read_tsc(),
		},
		&conductor->lookout, err);
}

void xt_vigil_request_snapshot(struct xt_conductor *conductor)
{
	struct xt_error err;

	if (conductor->capture.flight_bytes && conductor->crew.goal == XT_GOAL_RUNNING) {
		conductor->snapshot_due_ns = 0;
		return;
	}
	if (conductor->capture.flight_bytes)
		xt_error_set(&err, "not-recording",
			     "no snapshot is taken while a session starts or stops");
	else
		xt_error_set(
			&err, "not-a-recorder",
			"SIGUSR1 saves a flight recorder, and this capture is not one; see -M");
	xt_log_error(&conductor->log, &err);
	xt_ledger_announce(conductor->ledger, xt_monotonic_ns(), NULL, &err);
}

static void take_trigger(struct xt_conductor *conductor)
{
	const struct xt_host_options *options = conductor->options;
	uint64_t now_ns = xt_monotonic_ns();
	struct xt_trigger trigger;

	if (!conductor->lookout || !xt_lookout_take_trigger(conductor->lookout, &trigger))
		return;
	conductor->triggers_passed_over += trigger.count;
	if (now_ns < conductor->next_trigger_ns || conductor->snapshot_due_ns != UINT64_MAX ||
	    conductor->triggers_obeyed >= options->trigger_limit ||
	    conductor->crew.goal != XT_GOAL_RUNNING)
		return;
	conductor->triggers_passed_over--;
	conductor->snapshot_due_ns = now_ns + options->after_ns;
	conductor->next_trigger_ns = now_ns + options->trigger_every_ns;
	snprintf(conductor->trigger_reason, sizeof(conductor->trigger_reason), "%s",
		 trigger.reason);
	xt_note(&conductor->notes, "triggered", "triggered by %s%s", trigger.reason,
		++conductor->triggers_obeyed == options->trigger_limit
			? "; this is the last snapshot that --trigger-limit allows"
			: "");
}

/* To `xentrail snapshot`, for which a crash is no answer. */
static void announce(struct xt_conductor *conductor, const char *path, const struct xt_error *err)
{
	if (conductor->snapshot_began_ns)
		xt_ledger_announce(conductor->ledger, conductor->snapshot_began_ns, path, err);
}

static void fail_snapshot(struct xt_conductor *conductor, struct xt_error *err)
{
	xt_error_prefix(err, "the snapshot failed, and recording goes on");
	xt_log_error(&conductor->log, err);
	announce(conductor, NULL, err);
}

static void begin_snapshot(struct xt_conductor *conductor)
{
	const char *reason = *conductor->trigger_reason ? conductor->trigger_reason : NULL;
	struct xt_error err;

	conductor->snapshot_due_ns = UINT64_MAX;
	conductor->snapshot_began_ns = xt_monotonic_ns();
	if (!conductor->options->node_count && conductor->deputy.pid)
		kill(conductor->deputy.pid, SIGUSR1);
	else if (conductor->options->node_count &&
		 xt_host_snapshot_begin(&conductor->snapshot, reason, NULL, &err))
		fail_snapshot(conductor, &err);
	*conductor->trigger_reason = '\0';
}

static void begin_crash(struct xt_conductor *conductor)
{
	struct xt_buffer *crashes = &conductor->deputy.crashes;
	const char *folder = (const char *)crashes->data;
	struct xt_error err;

	conductor->snapshot_began_ns = 0;
	/* Later crashes may have had it removed. */
	if (access(folder, F_OK) == 0 &&
	    xt_host_snapshot_begin(&conductor->snapshot, NULL, folder, &err))
		fail_snapshot(conductor, &err);
	xt_buffer_consume(crashes, strlen(folder) + 1);
}

static void end_snapshot(struct xt_conductor *conductor)
{
	char path[PATH_MAX];
	struct xt_error err;

	snprintf(path, sizeof(path), "%s", conductor->snapshot.recording.path);
	if (xt_host_snapshot_end(&conductor->snapshot, &err)) {
		fail_snapshot(conductor, &err);
		return;
	}
	xt_note(&conductor->notes, "snapshot", "saved the whole host to %s", path);
	announce(conductor, path, NULL);
}

uint64_t xt_vigil_step(struct xt_conductor *conductor)
{
	struct xt_host_snapshot *snapshot = &conductor->snapshot;

	take_trigger(conductor);
	xt_bell_silence(snapshot->bell);
	if (!xt_host_snapshot_is_open(snapshot) && conductor->deputy.crashes.len)
		begin_crash(conductor);
	if (!xt_host_snapshot_is_open(snapshot) && xt_monotonic_ns() >= conductor->snapshot_due_ns)
		begin_snapshot(conductor);
	if (xt_host_snapshot_is_open(snapshot) && xt_host_snapshot_is_done(snapshot))
		end_snapshot(conductor);
	if (xt_host_snapshot_is_open(snapshot))
		return UINT64_MAX;
	return conductor->deputy.crashes.len ? 0 : conductor->snapshot_due_ns;
}

void xt_vigil_end(struct xt_conductor *conductor)
{
	while (xt_host_snapshot_is_open(&conductor->snapshot) || conductor->deputy.crashes.len)
		(xt_host_snapshot_is_open(&conductor->snapshot) ? end_snapshot
								: begin_crash)(conductor);
	xt_buffer_release(&conductor->deputy.crashes);
	take_trigger(conductor);
	if (conductor->triggers_passed_over)
		xt_note(&conductor->notes, "rate-limited",
			"%s more triggers got no snapshot of their own; see --trigger-every and --trigger-limit",
			xt_format_count(conductor->triggers_passed_over).text);
}
