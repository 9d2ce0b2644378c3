#include "dom0/home/saver.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/home/control.h"
#include "dom0/home/summary.h"
#include "formats/base/io.h"

enum {
	MAX_WAITING_CRASHES = 256,
};

void xt_saver_request_snapshot(struct xt_saver *saver)
{
	saver->wants_snapshot = true;
	xt_bell_ring(saver->bell);
}

static void announce(struct xt_saver *saver, const struct xt_crash *crash, bool is_saved)
{
	struct xt_buffer text = { 0 };

	xt_crash_format(crash, &text);
	xt_log_say(saver->log, XTL_WARN, "%s%s [%s]", xt_buffer_borrow_text(&text),
		   is_saved ? ""
			    : "; it gets no file, since too many like it are waiting to be saved",
		   !is_saved				? "crash-not-saved"
		   : crash->verdict == XT_CRASH_CERTAIN ? "guest-crashed"
							: "guest-ended");
	xt_buffer_release(&text);
}

void xt_saver_request_crash(void *context, struct xt_item *item)
{
	struct xt_saver *saver = context;
	struct xt_crash crash = xt_crash_read(item);
	struct xt_waiting_crashes *waiting = &saver->waiting[crash.verdict];
	/* More of the lesser ends than are kept would only be written to be removed. */
	uint64_t limit =
		crash.verdict < XT_CRASH_SUSPECTED ? saver->options->crashes_kept : UINT64_MAX;

	pthread_mutex_lock(&saver->lock);
	struct xt_item *slot =
		waiting->count < xt_min(limit, MAX_WAITING_CRASHES)
			? xt_array_grow(&waiting->items, waiting->count, sizeof(*item))
			: NULL;
	if (slot)
		waiting->items[waiting->count++] = *item;
	pthread_mutex_unlock(&saver->lock);

	if (!slot) {
		announce(saver, &crash, false);
		xt_item_release(item);
	}
	xt_bell_ring(saver->bell);
}

/* The gravest goes first, because the recorder forgets while each is written. */
static bool take_crash(struct xt_saver *saver, struct xt_item *item)
{
	struct xt_waiting_crashes *waiting = &saver->waiting[XT_CRASH_CERTAIN];

	pthread_mutex_lock(&saver->lock);
	while (!waiting->count && waiting > saver->waiting)
		waiting--;

	bool found = waiting->count;
	if (found) {
		*item = waiting->items[0];
		memmove(waiting->items, waiting->items + 1, --waiting->count * sizeof(*item));
	}
	pthread_mutex_unlock(&saver->lock);
	return found;
}

/* Save to @output, and close it. */
static int save(struct xt_saver *saver, struct xt_output *output, const struct xt_crash *crash,
		struct xt_error *err)
{
	struct xt_snapshot snapshot;

	int result = xt_snapshot_take(&snapshot, saver->recorder_path, err);
	if (result) {
		xt_target_abandon(&output->target);
	} else {
		if (crash) {
			xt_item_encode(crash->item, &snapshot.description);
			xt_crash_files_make_room(
				&saver->crash_files, crash->verdict,
				output->options.reserve_bytes + snapshot.description.len +
					(snapshot.cursor.end - snapshot.cursor.at));
		} else if (!saver->options->describe) {
			snapshot.description.len = 0;
		}
		result = xt_snapshot_save(&snapshot, output, err);
	}
	xt_snapshot_release(&snapshot);
	return result;
}

/*
 * Choose the name beside which files are saved, and learn what is there. If the output's folder has
 * been moved, its open file shows where to.
 */
static void find_base(struct xt_saver *saver)
{
	const struct xt_session_options *options = saver->options;
	char given[PATH_MAX];
	char moved[PATH_MAX];
	char link[32];

	snprintf(given, sizeof(given), "%s", *saver->base ? saver->base : options->recording_path ?: saver->output->target.name);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", saver->output->target.fd);
	memcpy(moved, given, sizeof(moved));

	bool has_moved = access(dirname(moved), F_OK) && realpath(link, moved);
	if (*saver->base && !has_moved)
		return;
	if (!has_moved)
		memcpy(saver->base, given, sizeof(given));
	else if (options->recording_path)
		snprintf(saver->base, sizeof(saver->base), "%s", dirname(moved));
	else
		snprintf(saver->base, sizeof(saver->base), "%s/%s", dirname(moved),
			 basename(given));
	xt_crash_files_release(&saver->crash_files);
	saver->crash_files = (struct xt_crash_files){ saver->base, options->crashes_kept,
						      xt_log_notes(saver->log) };
	if (options->on_crash)
		xt_crash_files_scan(&saver->crash_files);
}

/* @path gets the name of the file, or of its folder. */
static int open_beside(struct xt_saver *saver, const struct xt_crash *crash,
		       struct xt_target *target, char path[PATH_MAX], struct xt_error *err)
{
	char capture[PATH_MAX + sizeof(XT_CRASH_CAPTURE) + 1];

	if (!crash || !saver->options->recording_path) {
		int result = xt_target_open_numbered(
			target,
			saver->options->recording_path ? saver->output->target.name : saver->base,
			crash ? xt_crash_files_kind(crash->verdict) : "snap", err);

		memcpy(path, target->name, PATH_MAX);
		return result;
	}
	if (xt_crash_files_make_folder(&saver->crash_files, crash->verdict, path, err))
		return -EIO;
	snprintf(capture, sizeof(capture), "%s/" XT_CRASH_CAPTURE, path);
	return xt_target_open(target, capture, err);
}

/* Returns true if anything was saved at @path. */
static bool save_beside(struct xt_saver *saver, const struct xt_crash *crash, char path[PATH_MAX])
{
	const struct xt_target *base = &saver->output->target;
	struct xt_notes notes = xt_log_notes(saver->log);
	struct xt_output output = { .options = saver->output->options };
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
	if ((open_beside(saver, crash, &output.target, path, &err)
		     ?: save(saver, &output, crash, &err)) == 0) {
		xt_summary_of_snapshot(saver->log, &output,
				       xt_xen_borrow_host(saver->xen)->cpu_khz);
		return true;
	}
	xt_error_prefix(&err, "the snapshot failed, and recording goes on");
	xt_log_error(saver->log, &err);
	if (output.target.was_created && !output.written.records) {
		remove(output.target.name);
		rmdir(path);
	}
	return output.written.records;
}

static void save_crash(struct xt_saver *saver, struct xt_item *item)
{
	const struct xt_session_options *options = saver->options;
	struct xt_crash crash = xt_crash_read(item);
	time_t now = time(NULL);
	char path[PATH_MAX] = "";

	announce(saver, &crash, true);
	if (xt_crash_files_is_repeat(&saver->crash_files, &crash, now)) {
		xt_item_add_number(item, "repeat", 1);
		crash = xt_crash_read(item);
	}
	if (!save_beside(saver, &crash, path))
		return;
	xt_crash_files_add(&saver->crash_files, path, &crash, now);
	if (options->recording_path)
		options->crash_saved(options->crash_context, path);
}

int xt_saver_step(void *context, bool is_last, struct xt_error *err)
{
	struct xt_saver *saver = context;
	struct xt_item crash;
	char path[PATH_MAX] = "";

	find_base(saver);
	while (take_crash(saver, &crash)) {
		save_crash(saver, &crash);
		xt_item_release(&crash);
	}
	if (atomic_exchange(&saver->wants_snapshot, false))
		save_beside(saver, NULL, path);
	return is_last ? save(saver, saver->output, NULL, err) : 0;
}

void xt_saver_release(struct xt_saver *saver)
{
	for (size_t i = 0; i < XT_COUNT(saver->waiting); i++) {
		while (saver->waiting[i].count)
			xt_item_release(&saver->waiting[i].items[--saver->waiting[i].count]);
		free(saver->waiting[i].items);
	}
	xt_crash_files_release(&saver->crash_files);
}
