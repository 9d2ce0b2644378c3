#include "dom0/session/recorders.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/collect/move.h"
#include "dom0/session/summary.h"
#include "dom0/session/watch.h"
#include "formats/base/signals.h"

static int fail_for_none(const struct xt_recorders *found, size_t of_other_kind,
			 struct xt_error *err)
{
	const char *remedy = found->wants_alive
				     ? "start one with `xentrail record -M 64M FILE`"
				     : "a reboot empties it, and --ring-dir names another folder";
	char whose[48] = "";

	if (found->session)
		remedy = "give the --ring-dir that the session was given";
	else if (of_other_kind)
		remedy = found->wants_alive
				 ? "use `xentrail recover` for one whose collector died"
				 : "use `xentrail snapshot` for one that is still recording";
	else if (geteuid() != 0)
		remedy = "run this as root";
	if (found->pid)
		snprintf(whose, sizeof(whose), " of pid %" PRIu64, found->pid);
	return XT_FAIL(err, ENOENT, "no-recorder", "%s has no %s flight recorder%s; %s", found->dir,
		       found->wants_alive ? "running" : "dead", whose, remedy);
}

static int resolve_session(struct xt_recorders *found, struct xt_error *err)
{
	const struct xt_listed *session =
		xt_session_list_find(&found->listing, found->session, err);

	if (!session)
		return -ESRCH;
	if (!session->is_flight_recorder)
		return XT_FAIL(
			err, EINVAL, "not-a-recorder",
			"session %s writes as it goes, and has nothing to save; -M or --keep makes a flight recorder",
			found->session);
	found->pid = session->pid;
	return 0;
}

static bool is_recorder_of(const struct xt_recorder *recorder, const struct xt_listed *session)
{
	return recorder->is_alive && recorder->pid == session->collector_pid;
}

static int choose_hosts(struct xt_recorders *found, struct xt_error *err)
{
	if (found->session && resolve_session(found, err))
		return -ESRCH;

	XT_EACH (session, found->listing.sessions, found->listing.count) {
		bool is_meant = !found->dir_was_given;

		for (size_t k = 0; k < found->count; k++)
			is_meant |= is_recorder_of(&found->list[k], session);
		if (found->pid)
			is_meant = found->pid == (uint64_t)session->pid;
		if (is_meant && session->is_whole_host && session->is_flight_recorder)
			found->hosts[found->host_count++] = session;
	}
	return 0;
}

/* Keep only the recorders that are meant, and that no whole-host session will save. */
static int choose(struct xt_recorders *found, bool has_path, struct xt_error *err)
{
	size_t chosen = 0;
	size_t of_other_kind = 0;

	XT_EACH (recorder, found->list, found->count) {
		bool is_meant = !found->pid || recorder->pid == found->pid;

		for (size_t k = 0; k < found->host_count; k++)
			is_meant &= !is_recorder_of(recorder, found->hosts[k]);
		if (is_meant && recorder->is_alive == found->wants_alive)
			found->list[chosen++] = *recorder;
		else
			of_other_kind += is_meant;
	}
	found->count = chosen;
	chosen += found->host_count;
	if (!chosen)
		return fail_for_none(found, of_other_kind, err);
	if (chosen > 1 && has_path)
		return XT_FAIL(
			err, EINVAL, "several-recorders",
			"there are %zu flight recorders; choose one with --pid (see --list)%s, or give no file to save each beside its own",
			chosen, found->wants_alive ? " or --session" : "");
	return 0;
}

static bool is_empty_file(const char *path)
{
	struct stat file;

	return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 0;
}

static int open_output(const struct xt_saving *saving, const struct xt_recorder *recorder,
		       struct xt_output *output, struct xt_error *err)
{
	if (saving->path)
		return xt_saving_open(saving, recorder->path, output, err);
	if (!*recorder->output)
		return XT_FAIL(
			err, EINVAL, "no-name",
			"pid %" PRIu64
			" was not recording to a file, so give its --pid and a name to save to",
			recorder->pid);

	output->options = saving->output;
	output->options.compress |= recorder->compress;
	/* A dead collector left its file empty, and that is where its user will look. */
	if (!recorder->is_alive && is_empty_file(recorder->output) &&
	    xt_target_open(&output->target, recorder->output, err) == 0)
		return 0;
	return xt_target_open_numbered(&output->target, recorder->output,
				       recorder->is_alive ? "snap" : "recovered", err);
}

static int save(struct xt_recorders *found, const struct xt_recorder *recorder,
		const struct xt_saving *saving, void (*on_saved)(const char *path),
		struct xt_error *err)
{
	struct xt_notes notes = xt_log_notes(found->log);
	struct xt_snapshot snapshot = { 0 };
	struct xt_output output = { .target.fd = -1 };

	int result = open_output(saving, recorder, &output, err)
			     ?: xt_snapshot_take(&snapshot, recorder->path, err);
	if (!saving->describe)
		snapshot.description.len = 0;
	if (result == 0)
		result = xt_snapshot_save(&snapshot, &output, err);
	xt_target_abandon(&output.target);

	if (result == 0)
		xt_summary_of_shortfall(&notes, output.target.name, &snapshot.shortfall);
	if (result == 0 || output.written.records)
		xt_summary_of_snapshot(found->log, &output, snapshot.cpu_khz);
	if (result == 0 && !saving->path)
		on_saved(output.target.name);
	if (result == 0 && !recorder->is_alive && unlink(recorder->path))
		result = XT_FAIL_ERRNO(err, "cannot-remove", "it is saved, but %s remains",
				       recorder->path);
	xt_snapshot_release(&snapshot);
	return result;
}

static int save_host(struct xt_recorders *found, const struct xt_listed *session,
		     const struct xt_saving *saving, void (*on_saved)(const char *path),
		     struct xt_error *err)
{
	struct xt_notes notes = xt_log_notes(found->log);
	struct xt_buffer path = { 0 };

	if (saving->output.compress || !saving->describe ||
	    saving->output.reserve_bytes != XT_DEFAULT_RESERVE_BYTES)
		xt_note(&notes, "no-effect",
			"session %s records the whole host, and saves by its own options, not by -z, -r or --no-describe",
			session->label.text);
	if (saving->path && strcmp(saving->path, "-") == 0)
		return XT_FAIL(
			err, EINVAL, "not-a-file",
			"session %s records the whole host, so its snapshot is a folder; name one",
			session->label.text);
	if (saving->path && xt_move_check(saving->path, err))
		return -EINVAL;

	int result = xt_session_take_snapshot(&found->listing, session, found->log, &path, err);
	if (result == 0 && saving->path) {
		result = xt_move_dir(xt_buffer_borrow_text(&path), saving->path, err);
		if (result)
			xt_error_prefix(err, "the snapshot is saved");
	}
	if (result == 0)
		on_saved(saving->path ?: xt_buffer_borrow_text(&path));
	xt_buffer_release(&path);
	return result;
}

bool xt_recorders_save(struct xt_recorders *found, const struct xt_saving *saving,
		       void (*on_saved)(const char *path))
{
	struct xt_notes notes = xt_log_notes(found->log);
	bool has_failed = false;
	struct xt_error err;

	if ((found->wants_alive && choose_hosts(found, &err)) ||
	    choose(found, saving->path, &err)) {
		xt_log_error(found->log, &err);
		return false;
	}
	xt_signals_survive_writes();
	if (found->count)
		xt_control_sync(&notes);
	for (size_t i = 0; i < found->count + found->host_count; i++) {
		if (i < found->count ? save(found, &found->list[i], saving, on_saved, &err)
				     : save_host(found, found->hosts[i - found->count], saving,
						 on_saved, &err)) {
			xt_log_error(found->log, &err);
			has_failed = true;
		}
	}
	return !has_failed;
}

int xt_recorders_find(struct xt_recorders *found, struct xt_error *err)
{
	struct xt_notes notes = xt_log_notes(found->log);

	int result = xt_flight_list(found->dir, &notes, &found->list, &found->count, err);
	if (result || (found->dir_was_given && !found->wants_alive))
		return result;

	/* Only a recorder that is asked for by name needs the registry. */
	found->has_listing = true;
	result = xt_session_list_open(&found->listing, XT_SESSION_REGISTRY_DIR, &notes, err);
	if (result || found->dir_was_given)
		return found->session ? result : 0;
	for (size_t i = 0; result == 0 && i < found->listing.count; i++) {
		const struct xt_listed *session = &found->listing.sessions[i];

		if (session->is_flight_recorder)
			result = xt_flight_add_anonymous((pid_t)session->collector_pid
								 ?: session->pid,
							 &found->list, &found->count, err);
	}
	return result;
}

void xt_recorders_release(struct xt_recorders *found)
{
	if (found->has_listing)
		xt_session_list_close(&found->listing);
	free(found->list);
}
