#include "dom0/session/snapshot_writer.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/ringd/control.h"
#include "dom0/session/summary.h"
#include "formats/base/io.h"

enum {
	MAX_WAITING_CRASHES = 256,
};

void xt_snapshot_writer_request_snapshot(struct xt_snapshot_writer *writer)
{
	writer->wants_snapshot = true;
	xt_eventfd_signal(writer->event_fd);
}

static void announce(struct xt_snapshot_writer *writer, const struct xt_crash *crash, bool is_saved)
{
	struct xt_buffer text = { 0 };

	xt_crash_format(crash, &text);
	xt_log_log(writer->log, XTL_WARN, "%s%s [%s]", xt_buffer_borrow_text(&text),
		   is_saved ? ""
			    : "; it gets no file, since too many like it are waiting to be saved",
		   !is_saved				? "crash-not-saved"
		   : crash->verdict == XT_CRASH_CERTAIN ? "guest-crashed"
							: "guest-ended");
	xt_buffer_release(&text);
}

void xt_snapshot_writer_request_crash(void *context, struct xt_kv *item)
{
	struct xt_snapshot_writer *writer = context;
	struct xt_crash crash = xt_crash_read(item);
	struct xt_waiting_crashes *waiting = &writer->waiting[crash.verdict];
	/* More of the lesser ends than are kept would only be written to be removed. */
	uint64_t limit =
		crash.verdict < XT_CRASH_SUSPECTED ? writer->options->crashes_kept : UINT64_MAX;

	pthread_mutex_lock(&writer->lock);
	bool is_queued = waiting->count < xt_min(limit, MAX_WAITING_CRASHES) &&
			 XT_APPEND(waiting->items, waiting->count, *item);
	pthread_mutex_unlock(&writer->lock);

	if (!is_queued) {
		announce(writer, &crash, false);
		xt_kv_release(item);
	}
	xt_eventfd_signal(writer->event_fd);
}

/* The gravest goes first, because the recorder forgets while each is written. */
static bool take_crash(struct xt_snapshot_writer *writer, struct xt_kv *item)
{
	struct xt_waiting_crashes *waiting = &writer->waiting[XT_CRASH_CERTAIN];

	pthread_mutex_lock(&writer->lock);
	while (!waiting->count && waiting > writer->waiting)
		waiting--;

	bool found = waiting->count;
	if (found) {
		*item = waiting->items[0];
		memmove(waiting->items, waiting->items + 1, --waiting->count * sizeof(*item));
	}
	pthread_mutex_unlock(&writer->lock);
	return found;
}

/* Save to @output, and close it. */
static int save(struct xt_snapshot_writer *writer, struct xt_output *output,
		const struct xt_crash *crash, struct xt_error *err)
{
	struct xt_notes notes = xt_log_notes(writer->log);
	struct xt_snapshot snapshot;

	int result = xt_snapshot_take(&snapshot, writer->recorder_path, err);
	if (result) {
		xt_target_abandon(&output->target);
	} else {
		if (crash) {
			xt_kv_encode(crash->item, &snapshot.description);
			xt_crash_files_make_space(
				&writer->crash_files, crash->verdict,
				output->options.reserve_bytes + snapshot.description.len +
					(snapshot.cursor.end - snapshot.cursor.at));
		} else if (!writer->options->describe &&
			   !(writer->options->describes_shortfall && snapshot.forgot_early)) {
			snapshot.description.len = 0;
		}
		result = xt_snapshot_save(&snapshot, output, err);
	}
	if (result == 0)
		xt_summary_of_shortfall(&notes, output->target.name, &snapshot.shortfall);
	xt_snapshot_release(&snapshot);
	return result;
}

/*
 * Choose the name beside which files are saved, and learn what is there. If the output's folder has
 * been moved, its open file shows where to.
 */
static void find_base(struct xt_snapshot_writer *writer)
{
	const struct xt_session_options *options = writer->options;
	char given[PATH_MAX];
	char moved[PATH_MAX];
	char link[32];

	snprintf(given, sizeof(given), "%s", *writer->base ? writer->base : options->recording_path ?: writer->output->target.name);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", writer->output->target.fd);
	memcpy(moved, given, sizeof(moved));

	bool has_moved = access(dirname(moved), F_OK) && realpath(link, moved);
	if (*writer->base && !has_moved)
		return;
	if (!has_moved)
		memcpy(writer->base, given, sizeof(given));
	else if (options->recording_path)
		snprintf(writer->base, sizeof(writer->base), "%s", dirname(moved));
	else
		snprintf(writer->base, sizeof(writer->base), "%s/%s", dirname(moved),
			 basename(given));
	xt_crash_files_release(&writer->crash_files);
	writer->crash_files = (struct xt_crash_files){ writer->base, options->crashes_kept,
						       xt_log_notes(writer->log) };
	if (options->on_crash)
		xt_crash_files_scan(&writer->crash_files);
}

/* @path gets the name of the file, or of its folder. */
static int open_beside(struct xt_snapshot_writer *writer, const struct xt_crash *crash,
		       struct xt_target *target, char path[PATH_MAX], struct xt_error *err)
{
	char capture[PATH_MAX + sizeof(XT_CRASH_CAPTURE) + 1];

	if (!crash || !writer->options->recording_path) {
		int result = xt_target_open_numbered(
			target,
			writer->options->recording_path ? writer->output->target.name
							: writer->base,
			crash ? xt_crash_files_kind(crash->verdict) : "snap", err);

		memcpy(path, target->name, PATH_MAX);
		return result;
	}
	if (xt_crash_files_make_dir(&writer->crash_files, crash->verdict, path, err))
		return -EIO;
	snprintf(capture, sizeof(capture), "%s/" XT_CRASH_CAPTURE, path);
	return xt_target_open(target, capture, err);
}

/* Returns true if anything was saved at @path. */
static bool save_beside(struct xt_snapshot_writer *writer, const struct xt_crash *crash,
			char path[PATH_MAX])
{
	const struct xt_target *base = &writer->output->target;
	struct xt_notes notes = xt_log_notes(writer->log);
	struct xt_output output = { .options = writer->output->options };
	struct xt_error err;

	if (!base->has_path || !base->is_file) {
		xt_note(&notes, "no-name",
			"a snapshot needs a name, and the output is not a file; run `xentrail snapshot FILE`");
		return false;
	}
	/* Nothing else will tell of this crash, so it may have most of the default reserve. */
	if (crash && crash->verdict >= XT_CRASH_SUSPECTED &&
	    output.options.reserve_bytes == XT_DEFAULT_RESERVE_BYTES)
		output.options.reserve_bytes /= 10;
	xt_control_sync(&notes);
	if ((open_beside(writer, crash, &output.target, path, &err)
		     ?: save(writer, &output, crash, &err)) == 0) {
		xt_summary_of_snapshot(writer->log, &output,
				       xt_xen_borrow_host(writer->xen)->cpu_khz);
		return true;
	}
	xt_error_prefix(&err, "the snapshot failed, and recording goes on");
	xt_log_error(writer->log, &err);
	if (output.target.was_created && !output.written.records) {
		remove(output.target.name);
		rmdir(path);
	}
	return output.written.records;
}

static void save_crash(struct xt_snapshot_writer *writer, struct xt_kv *item)
{
	const struct xt_session_options *options = writer->options;
	struct xt_crash crash = xt_crash_read(item);
	time_t now = time(NULL);
	char path[PATH_MAX] = "";

	announce(writer, &crash, true);
	if (xt_crash_files_is_repeat(&writer->crash_files, &crash, now)) {
		xt_kv_add_number(item, "repeat", 1);
		crash = xt_crash_read(item);
	}
	if (!save_beside(writer, &crash, path))
		return;
	xt_crash_files_add(&writer->crash_files, path, &crash, now);
	if (options->recording_path)
		options->crash_saved(options->crash_context, path);
}

int xt_snapshot_writer_step(void *context, bool is_last, struct xt_error *err)
{
	struct xt_snapshot_writer *writer = context;
	struct xt_kv crash;
	char path[PATH_MAX] = "";

	find_base(writer);
	while (take_crash(writer, &crash)) {
		save_crash(writer, &crash);
		xt_kv_release(&crash);
	}
	if (atomic_exchange(&writer->wants_snapshot, false))
		save_beside(writer, NULL, path);
	return is_last ? save(writer, writer->output, NULL, err) : 0;
}

void xt_snapshot_writer_release(struct xt_snapshot_writer *writer)
{
	for (size_t i = 0; i < XT_COUNT(writer->waiting); i++) {
		while (writer->waiting[i].count)
			xt_kv_release(&writer->waiting[i].items[--writer->waiting[i].count]);
		free(writer->waiting[i].items);
	}
	xt_crash_files_release(&writer->crash_files);
}
