#include "dom0/host/snapshot_trigger.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"

static const struct xt_agent_conn_plan *plan_of(const struct xt_snapshot_trigger *trigger)
{
	return &trigger->snapshot.agents->plan;
}

static bool is_recording(const struct xt_snapshot_trigger *trigger)
{
	return trigger->snapshot.agents->goal == XT_GOAL_RUNNING;
}

void xt_snapshot_trigger_request(struct xt_snapshot_trigger *trigger)
{
	struct xt_error err;

	if (trigger->snapshot.options->flight_bytes && is_recording(trigger)) {
		trigger->is_wanted = true;
		trigger->due_ns = 0;
		return;
	}
	if (trigger->snapshot.options->flight_bytes)
		xt_error_set(&err, "not-recording",
			     "no snapshot is taken while a session starts or stops");
	else
		xt_error_set(
			&err, "not-a-recorder",
			"SIGUSR1 saves a flight recorder, and this capture is not one; see -M");
	xt_log_error(plan_of(trigger)->log, &err);
	xt_session_registry_announce(trigger->registry, xt_monotonic_ns(), NULL, &err);
}

static void take_trigger(struct xt_snapshot_trigger *trigger)
{
	uint64_t now_ns = xt_monotonic_ns();
	struct xt_trigger taken;

	if (!trigger->live_reader || !xt_live_reader_take_trigger(trigger->live_reader, &taken))
		return;
	trigger->passed_over += taken.count;
	if (now_ns < trigger->next_trigger_ns || trigger->is_wanted ||
	    trigger->obeyed >= trigger->limits.count || !is_recording(trigger))
		return;
	trigger->passed_over--;
	trigger->is_wanted = true;
	trigger->due_ns = now_ns + trigger->limits.after_ns;
	trigger->next_trigger_ns = now_ns + trigger->limits.every_ns;
	snprintf(trigger->reason, sizeof(trigger->reason), "%s", taken.reason);
	xt_note(&plan_of(trigger)->notes, "triggered", "triggered by %s%s", taken.reason,
		++trigger->obeyed == trigger->limits.count
			? "; this is the last snapshot that --trigger-limit allows"
			: "");
}

/* Answer `xentrail snapshot`, which must not be given the snapshot of a crash. */
static void announce(struct xt_snapshot_trigger *trigger, const char *path,
		     const struct xt_error *err)
{
	if (trigger->began_ns)
		xt_session_registry_announce(trigger->registry, trigger->began_ns, path, err);
}

static void fail_snapshot(struct xt_snapshot_trigger *trigger, struct xt_error *err)
{
	xt_error_prefix(err, "the snapshot failed, and recording goes on");
	xt_log_error(plan_of(trigger)->log, err);
	announce(trigger, NULL, err);
}

static void begin_snapshot(struct xt_snapshot_trigger *trigger)
{
	const char *reason = *trigger->reason ? trigger->reason : NULL;
	struct xt_error err;

	trigger->is_wanted = false;
	trigger->began_ns = xt_monotonic_ns();
	if (!trigger->has_nodes && trigger->child->pid)
		kill(trigger->child->pid, SIGUSR1);
	else if (trigger->has_nodes &&
		 xt_host_snapshot_begin(&trigger->snapshot, reason, NULL, &err))
		fail_snapshot(trigger, &err);
	*trigger->reason = '\0';
}

static void begin_crash(struct xt_snapshot_trigger *trigger)
{
	struct xt_buffer *crashes = &trigger->child->crashes;
	const char *dir = (const char *)crashes->data;
	struct xt_error err;

	trigger->began_ns = 0;
	/* Later crashes may have had it removed. */
	if (access(dir, F_OK) == 0 && xt_host_snapshot_begin(&trigger->snapshot, NULL, dir, &err))
		fail_snapshot(trigger, &err);
	xt_buffer_consume(crashes, strlen(dir) + 1);
}

static void end_snapshot(struct xt_snapshot_trigger *trigger)
{
	char path[PATH_MAX];
	struct xt_error err;

	snprintf(path, sizeof(path), "%s", trigger->snapshot.recording.path);
	if (xt_host_snapshot_end(&trigger->snapshot, &err)) {
		fail_snapshot(trigger, &err);
		return;
	}
	xt_note(&plan_of(trigger)->notes, "snapshot", "saved the whole host to %s", path);
	announce(trigger, path, NULL);
}

uint64_t xt_snapshot_trigger_step(struct xt_snapshot_trigger *trigger)
{
	struct xt_host_snapshot *snapshot = &trigger->snapshot;

	take_trigger(trigger);
	xt_eventfd_silence(snapshot->event_fd);
	if (!xt_host_snapshot_is_open(snapshot) && trigger->child->crashes.len)
		begin_crash(trigger);
	if (!xt_host_snapshot_is_open(snapshot) && trigger->is_wanted &&
	    xt_monotonic_ns() >= trigger->due_ns)
		begin_snapshot(trigger);
	if (xt_host_snapshot_is_open(snapshot) && xt_host_snapshot_is_done(snapshot))
		end_snapshot(trigger);
	if (xt_host_snapshot_is_open(snapshot))
		return UINT64_MAX;
	if (trigger->child->crashes.len)
		return 0;
	return trigger->is_wanted ? trigger->due_ns : UINT64_MAX;
}

void xt_snapshot_trigger_stop(struct xt_snapshot_trigger *trigger)
{
	trigger->due_ns = 0;
	trigger->next_trigger_ns = UINT64_MAX;
}

void xt_snapshot_trigger_end(struct xt_snapshot_trigger *trigger)
{
	while (xt_host_snapshot_is_open(&trigger->snapshot) || trigger->child->crashes.len)
		(xt_host_snapshot_is_open(&trigger->snapshot) ? end_snapshot
							      : begin_crash)(trigger);
	xt_buffer_release(&trigger->child->crashes);
	take_trigger(trigger);
	if (trigger->passed_over)
		xt_note(&plan_of(trigger)->notes, "rate-limited",
			"%s more triggers got no snapshot of their own; see --trigger-every and --trigger-limit",
			xt_format_count(trigger->passed_over).text);
}
