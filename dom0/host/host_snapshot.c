#include "dom0/host/host_snapshot.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/collect/flight.h"
#include "dom0/ringd/control.h"
#include "dom0/session/agents/agent_pull.h"
#include "dom0/session/summary.h"
#include "formats/base/io.h"

static int save_recorder(struct xt_host_snapshot *snapshot, const char *recorder,
			 struct xt_error *err)
{
	struct xt_output output = { .options = snapshot->options->output };
	struct xt_snapshot taken;
	char path[PATH_MAX + 16];

	snprintf(path, sizeof(path), "%s/xen.trace", snapshot->recording.path);
	if (xt_target_open(&output.target, path, err))
		return -EIO;

	int result =
		xt_snapshot_take(&taken, recorder, err) ?: xt_snapshot_save(&taken, &output, err);
	xt_target_abandon(&output.target);
	if (result == 0) {
		xt_summary_of_shortfall(&snapshot->agents->plan.notes, path, &taken.shortfall);
		xt_summary_of_snapshot(snapshot->agents->plan.log, &output, taken.cpu_khz);
	}
	xt_snapshot_release(&taken);
	return result;
}

/* On a thread, so that the nodes are pulled meanwhile. */
static void *save_hypervisor(void *argument)
{
	struct xt_host_snapshot *snapshot = argument;
	const struct xt_notes *notes = &snapshot->agents->plan.notes;
	struct xt_recorder *recorders = NULL;
	size_t count = 0;

	xt_control_sync(notes);
	snapshot->result = xt_flight_list(snapshot->options->flight_dir, notes, &recorders, &count,
				       &snapshot->error) ?: xt_flight_add_anonymous(snapshot->collector, &recorders, &count, &snapshot->error) ?: XT_FAIL(&snapshot->error, ENOENT, "no-recorder",
					   "the hypervisor's flight recorder has gone from %s",
					   snapshot->options->flight_dir);
	for (size_t i = 0; i < count; i++) {
		if (recorders[i].is_alive && recorders[i].pid == (uint64_t)snapshot->collector)
			snapshot->result =
				save_recorder(snapshot, recorders[i].path, &snapshot->error);
	}
	free(recorders);
	snapshot->is_saved = true;
	xt_eventfd_signal(snapshot->event_fd);
	return NULL;
}

int xt_host_snapshot_begin(struct xt_host_snapshot *snapshot, const char *reason,
			   const char *crash_dir, struct xt_error *err)
{
	struct xt_recording_writer *recording = &snapshot->recording;
	const struct xt_agent_set *agents = snapshot->agents;

	assert(!xt_host_snapshot_is_open(snapshot) && !snapshot->has_thread);
	int result = xt_recording_writer_create_snapshot(recording, agents->plan.recording,
							 crash_dir, err);
	if (result == 0 && reason)
		json_object_set_new(recording->manifest, "trigger", xt_json_file_text(reason));
	if (result || xt_recording_writer_save(recording, false, err)) {
		if (!crash_dir)
			xt_recording_writer_discard(recording);
		xt_recording_writer_release(recording);
		return -EIO;
	}
	snapshot->result = 0;
	snapshot->is_saved = crash_dir || !snapshot->collector;
	snapshot->has_thread =
		!snapshot->is_saved &&
		pthread_create(&snapshot->thread, NULL, save_hypervisor, snapshot) == 0;
	if (!snapshot->has_thread && !snapshot->is_saved)
		save_hypervisor(snapshot);
	/* Each run that was cut short is there too, to mark the gap. */
	for (size_t i = 0; i < agents->run_count; i++) {
		struct xt_agent_conn *run = agents->runs[i];

		if (xt_agent_conn_has_started(run) &&
		    (run->stage >= XT_STAGE_RUNNING || *run->facts.ending))
			xt_agent_pull_begin_snapshot(run, recording);
	}
	return 0;
}

bool xt_host_snapshot_is_done(const struct xt_host_snapshot *snapshot)
{
	return snapshot->is_saved && !xt_agent_set_is_in_snapshot(snapshot->agents);
}

int xt_host_snapshot_end(struct xt_host_snapshot *snapshot, struct xt_error *err)
{
	if (snapshot->has_thread)
		pthread_join(snapshot->thread, NULL);
	snapshot->has_thread = false;
	*err = snapshot->error;

	int result = snapshot->result ?: xt_recording_writer_save(&snapshot->recording, true, err);
	xt_recording_writer_release(&snapshot->recording);
	return result;
}
