#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "dom0/cli/host_session.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

static void on_ready(void *context, struct xt_agent_conn *run)
{
	struct xt_live_reader *live_reader = ((struct xt_host_session *)context)->live_reader;
	const struct xt_node_dir_facts *facts = &run->facts;
	struct xt_buffer xml = { 0 };

	xt_node_metadata_describe(&run->node_metadata, 0, &xml);
	run->listeners_xml_bytes = run->node_metadata.xml_events.len;
	run->listeners_number = xt_live_reader_add_run(
		live_reader, &(struct xt_live_reader_node){
				     facts->name, facts->domain, *facts->uuid ? facts->uuid : NULL,
				     facts->clock_khz, xt_buffer_borrow(&xml) });
	xt_buffer_release(&xml);
	for (size_t i = 0; i < run->node_metadata.anchor_count; i++)
		xt_live_reader_add_anchor(live_reader, run->listeners_number,
					  &run->node_metadata.anchors[i]);
}

static void on_anchor(void *context, struct xt_agent_conn *run, const struct xt_anchor *anchor)
{
	xt_live_reader_add_anchor(((struct xt_host_session *)context)->live_reader,
				  run->listeners_number, anchor);
}

static void notify_new_classes(struct xt_live_reader *live_reader, struct xt_agent_conn *run)
{
	struct xt_buffer xml = { 0 };

	if (run->listeners_xml_bytes == run->node_metadata.xml_events.len)
		return;
	xt_node_metadata_describe(&run->node_metadata, run->listeners_xml_bytes, &xml);
	if (!xml.failed &&
	    xt_live_reader_add_classes(live_reader, run->listeners_number, xt_buffer_borrow(&xml)))
		run->listeners_xml_bytes = run->node_metadata.xml_events.len;
	xt_buffer_release(&xml);
}

static void on_packet(void *context, struct xt_agent_conn *run, struct xt_span packet)
{
	struct xt_live_reader *live_reader = ((struct xt_host_session *)context)->live_reader;

	notify_new_classes(live_reader, run);
	xt_live_reader_add_packet(live_reader, run->listeners_number, packet);
}

static void on_promise(void *context, struct xt_agent_conn *run, uint64_t node_time)
{
	xt_live_reader_set_watermark(((struct xt_host_session *)context)->live_reader,
				     run->listeners_number, node_time);
}

static void on_ended(void *context, struct xt_agent_conn *run)
{
	xt_live_reader_end_run(((struct xt_host_session *)context)->live_reader,
			       run->listeners_number);
}

static int open_xen(struct xt_host_session *host_session, struct xt_error *err)
{
	if (xt_xen_open(&host_session->log, &host_session->xen, err))
		return -ENODEV;
	return xt_cpuset_parse(host_session->capture.cpus ?: "all",
			       xt_xen_borrow_host(host_session->xen)->cpu_count,
			       &host_session->cpus, err);
}

int xt_snapshot_trigger_prepare(struct xt_host_session *host_session, struct xt_error *err)
{
	const struct xt_host_options *options = host_session->options;
	const struct xt_session_options *capture = &host_session->capture;

	host_session->snapshot =
		(struct xt_host_snapshot){ &host_session->agents, capture,
					   host_session->capture_child.pid, xt_eventfd_create() };
	if (!options->is_live && !xt_host_options_have_triggers(options))
		return 0;
	if (host_session->capture_child.pid && open_xen(host_session, err))
		return -ENODEV;
	host_session->agents.plan.follows |= options->is_live || options->triggers.count;
	host_session->agents.plan.listener =
		(struct xt_agent_conn_listener){ host_session, NULL,	   on_ready, on_anchor,
						 on_packet,    on_promise, on_ended };
	if (!host_session->agents.plan.follows)
		host_session->agents.plan.listener = (struct xt_agent_conn_listener){ 0 };
	return xt_live_reader_create(
		&(struct xt_live_reader_options){
			.console = host_session->console,
			.prints = options->is_live,
			.style = options->as_json ? XT_LINES_JSON : XT_LINES_TEXT,
			.filters = options->filters.list,
			.filter_count = options->filters.count,
			.triggers = options->triggers.list,
			.trigger_count = options->triggers.count,
			.wait_ns = options->trigger_wait_ns,
			.xen = host_session->xen,
			.selection = capture->selection,
			.cpus = host_session->xen ? &host_session->cpus : NULL,
			.pages = capture->pages,
			.only_listens = capture->only_listen,
			.cpu_khz = host_session->recording.cpu_khz,
			.first_tsc = host_session->xen ? 0 : xt_read_tsc(),
		},
		&host_session->live_reader, err);
}

void xt_snapshot_trigger_request_snapshot(struct xt_host_session *host_session)
{
	struct xt_error err;

	if (host_session->capture.flight_bytes && host_session->agents.goal == XT_GOAL_RUNNING) {
		host_session->snapshot_due_ns = 0;
		return;
	}
	if (host_session->capture.flight_bytes)
		xt_error_set(&err, "not-recording",
			     "no snapshot is taken while a session starts or stops");
	else
		xt_error_set(
			&err, "not-a-recorder",
			"SIGUSR1 saves a flight recorder, and this capture is not one; see -M");
	xt_log_error(&host_session->log, &err);
	xt_session_registry_announce(host_session->registry, xt_monotonic_ns(), NULL, &err);
}

static void take_trigger(struct xt_host_session *host_session)
{
	const struct xt_host_options *options = host_session->options;
	uint64_t now_ns = xt_monotonic_ns();
	struct xt_trigger trigger;

	if (!host_session->live_reader ||
	    !xt_live_reader_take_trigger(host_session->live_reader, &trigger))
		return;
	host_session->triggers_passed_over += trigger.count;
	if (now_ns < host_session->next_trigger_ns || host_session->snapshot_due_ns != UINT64_MAX ||
	    host_session->triggers_obeyed >= options->trigger_limit ||
	    host_session->agents.goal != XT_GOAL_RUNNING)
		return;
	host_session->triggers_passed_over--;
	host_session->snapshot_due_ns = now_ns + options->after_ns;
	host_session->next_trigger_ns = now_ns + options->trigger_every_ns;
	snprintf(host_session->trigger_reason, sizeof(host_session->trigger_reason), "%s",
		 trigger.reason);
	xt_note(&host_session->notes, "triggered", "triggered by %s%s", trigger.reason,
		++host_session->triggers_obeyed == options->trigger_limit
			? "; this is the last snapshot that --trigger-limit allows"
			: "");
}

/* To `xentrail snapshot`, for which a crash is no answer. */
static void announce(struct xt_host_session *host_session, const char *path,
		     const struct xt_error *err)
{
	if (host_session->snapshot_began_ns)
		xt_session_registry_announce(host_session->registry,
					     host_session->snapshot_began_ns, path, err);
}

static void fail_snapshot(struct xt_host_session *host_session, struct xt_error *err)
{
	xt_error_prefix(err, "the snapshot failed, and recording goes on");
	xt_log_error(&host_session->log, err);
	announce(host_session, NULL, err);
}

static void begin_snapshot(struct xt_host_session *host_session)
{
	const char *reason = *host_session->trigger_reason ? host_session->trigger_reason : NULL;
	struct xt_error err;

	host_session->snapshot_due_ns = UINT64_MAX;
	host_session->snapshot_began_ns = xt_monotonic_ns();
	if (!host_session->options->node_count && host_session->capture_child.pid)
		kill(host_session->capture_child.pid, SIGUSR1);
	else if (host_session->options->node_count &&
		 xt_host_snapshot_begin(&host_session->snapshot, reason, NULL, &err))
		fail_snapshot(host_session, &err);
	*host_session->trigger_reason = '\0';
}

static void begin_crash(struct xt_host_session *host_session)
{
	struct xt_buffer *crashes = &host_session->capture_child.crashes;
	const char *dir = (const char *)crashes->data;
	struct xt_error err;

	host_session->snapshot_began_ns = 0;
	/* Later crashes may have had it removed. */
	if (access(dir, F_OK) == 0 &&
	    xt_host_snapshot_begin(&host_session->snapshot, NULL, dir, &err))
		fail_snapshot(host_session, &err);
	xt_buffer_consume(crashes, strlen(dir) + 1);
}

static void end_snapshot(struct xt_host_session *host_session)
{
	char path[PATH_MAX];
	struct xt_error err;

	snprintf(path, sizeof(path), "%s", host_session->snapshot.recording.path);
	if (xt_host_snapshot_end(&host_session->snapshot, &err)) {
		fail_snapshot(host_session, &err);
		return;
	}
	xt_note(&host_session->notes, "snapshot", "saved the whole host to %s", path);
	announce(host_session, path, NULL);
}

uint64_t xt_snapshot_trigger_step(struct xt_host_session *host_session)
{
	struct xt_host_snapshot *snapshot = &host_session->snapshot;

	take_trigger(host_session);
	xt_eventfd_silence(snapshot->event_fd);
	if (!xt_host_snapshot_is_open(snapshot) && host_session->capture_child.crashes.len)
		begin_crash(host_session);
	if (!xt_host_snapshot_is_open(snapshot) &&
	    xt_monotonic_ns() >= host_session->snapshot_due_ns)
		begin_snapshot(host_session);
	if (xt_host_snapshot_is_open(snapshot) && xt_host_snapshot_is_done(snapshot))
		end_snapshot(host_session);
	if (xt_host_snapshot_is_open(snapshot))
		return UINT64_MAX;
	return host_session->capture_child.crashes.len ? 0 : host_session->snapshot_due_ns;
}

void xt_snapshot_trigger_end(struct xt_host_session *host_session)
{
	while (xt_host_snapshot_is_open(&host_session->snapshot) ||
	       host_session->capture_child.crashes.len)
		(xt_host_snapshot_is_open(&host_session->snapshot) ? end_snapshot
								   : begin_crash)(host_session);
	xt_buffer_release(&host_session->capture_child.crashes);
	take_trigger(host_session);
	if (host_session->triggers_passed_over)
		xt_note(&host_session->notes, "rate-limited",
			"%s more triggers got no snapshot of their own; see --trigger-every and --trigger-limit",
			xt_format_count(host_session->triggers_passed_over).text);
}
