#include "dom0/home/saver.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "dom0/home/control.h"
#include "dom0/home/summary.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

/* xenconsoled needs a moment to log a guest's last words. */
#define CONSOLE_DELAY_NS (300 * XT_NS_PER_MS)

enum {
	LOG_BYTES = 16 * 1024,
	/* An older console log is from a time when logging was on, and not of this crash. */
	LOG_MAX_AGE_S = 60,
};

void xt_saver_request_snapshot(struct xt_saver *saver)
{
	saver->wants_snapshot = true;
	xt_bell_ring(saver->bell);
}

void xt_saver_request_crash(void *context, struct xt_crash *crash)
{
	struct xt_saver *saver = context;
	struct xt_notes notes = xt_log_notes(saver->log);

	pthread_mutex_lock(&saver->lock);
	bool has_room = saver->crash_count < XT_COUNT(saver->crashes);
	if (has_room)
		saver->crashes[saver->crash_count++] = *crash;
	pthread_mutex_unlock(&saver->lock);

	if (!has_room) {
		xt_note(&notes, "crash-not-saved",
			"domain %u crashed, but %zu crashes are still waiting to be saved",
			crash->domain.id, XT_COUNT(saver->crashes));
		xt_buffer_release(&crash->console);
	}
	xt_bell_ring(saver->bell);
}

static bool take_crash(struct xt_saver *saver, struct xt_crash *crash)
{
	pthread_mutex_lock(&saver->lock);
	bool found = saver->crash_count > 0;
	if (found) {
		*crash = saver->crashes[0];
		memmove(saver->crashes, saver->crashes + 1, --saver->crash_count * sizeof(*crash));
	}
	pthread_mutex_unlock(&saver->lock);
	return found;
}

/* The log has more than the console page, which holds 2 KiB, but not every host keeps one. */
static void prefer_console_log(const char *folder, struct xt_crash *crash)
{
	char path[PATH_MAX];
	char end[LOG_BYTES];
	struct stat file;

	if (!*crash->name || strchr(crash->name, '/'))
		return;
	snprintf(path, sizeof(path), "%s/guest-%s.log", folder, crash->name);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0 &&
	    (!crash->console.len || time(NULL) - file.st_mtime <= LOG_MAX_AGE_S)) {
		size_t len = xt_min(file.st_size, sizeof(end));

		if (xt_pread_all(fd, end, len, file.st_size - len) == 0) {
			crash->console.len = 0;
			xt_buffer_add(&crash->console, end, len);
		}
	}
	xt_close(&fd);
}

/* An item's text ends at a NUL, and a guest must not be able to hide the rest behind one. */
static void add_log(struct xt_item *item, const char *key, struct xt_buffer *log)
{
	for (size_t i = 0; i < log->len; i++) {
		if (!log->data[i])
			log->data[i] = ' ';
	}
	if (log->len)
		xt_item_add_text(item, key, xt_buffer_borrow_text(log));
}

static void describe_crash(struct xt_saver *saver, struct xt_crash *crash,
			   struct xt_buffer *records)
{
	struct xt_buffer xen_log = { 0 };
	struct xt_item item = { 0 };

	xt_xen_read_console(saver->xen, LOG_BYTES, &xen_log);
	xt_sleep_ns(CONSOLE_DELAY_NS);
	prefer_console_log(saver->console_folder, crash);

	xt_item_add_text(&item, "kind", "crash");
	xt_item_add_text(&item, "time", crash->time.text);
	xt_item_add_number(&item, "domain", crash->domain.id);
	if (*crash->name)
		xt_item_add_text(&item, "name", crash->name);
	xt_item_add_text(&item, "uuid", crash->domain.uuid);
	xt_item_add_text(&item, "reason", crash->domain.shutdown);
	add_log(&item, "xen_log", &xen_log);
	add_log(&item, "guest_log", &crash->console);
	xt_item_encode(&item, records);
	xt_item_release(&item);
	xt_buffer_release(&xen_log);
}

/* Save to @output, and close it. */
static int save(struct xt_saver *saver, struct xt_output *output, struct xt_crash *crash,
		struct xt_error *err)
{
	struct xt_snapshot snapshot;

	int result = xt_snapshot_take(&snapshot, saver->recorder_path, err);
	if (result) {
		xt_target_abandon(&output->target);
	} else {
		if (crash)
			describe_crash(saver, crash, &snapshot.description);
		else if (!saver->describe)
			snapshot.description.len = 0;
		result = xt_snapshot_save(&snapshot, output, err);
	}
	xt_snapshot_release(&snapshot);
	return result;
}

static void save_beside(struct xt_saver *saver, struct xt_crash *crash)
{
	const struct xt_target *base = &saver->output->target;
	struct xt_notes notes = xt_log_notes(saver->log);
	struct xt_output output = { .options = saver->output->options };
	struct xt_error err;

	if (!base->has_path || !base->is_file) {
		xt_note(&notes, "no-name",
			"a snapshot needs a name, and the output is not a file; run `xentrail snapshot FILE`");
		return;
	}
	xt_control_sync(&notes);
	int result =
		xt_target_open_numbered(&output.target, base->name, crash ? "crash" : "snap", &err);
	if (result == 0)
		result = save(saver, &output, crash, &err);

	if (crash && result == 0)
		xt_history_add(&saver->crash_files, *crash->name ? crash->name : "/unnamed",
			       output.target.name, saver->crashes_kept, &notes);
	if (result) {
		xt_error_prefix(&err, "the snapshot failed, and recording goes on");
		xt_log_error(saver->log, &err);
		if (output.target.was_created && !output.written.records)
			remove(output.target.name);
	} else {
		xt_summary_of_snapshot(saver->log, &output,
				       xt_xen_borrow_host(saver->xen)->cpu_khz);
	}
}

int xt_saver_step(void *context, bool is_last, struct xt_error *err)
{
	struct xt_saver *saver = context;
	struct xt_crash crash;

	while (take_crash(saver, &crash)) {
		xt_log_say(saver->log, XTL_WARN,
			   "domain %u (%s) has stopped with the reason \"%s\" [guest-crashed]",
			   crash.domain.id, *crash.name ? crash.name : "no name",
			   crash.domain.shutdown);
		save_beside(saver, &crash);
		xt_buffer_release(&crash.console);
	}
	if (atomic_exchange(&saver->wants_snapshot, false))
		save_beside(saver, NULL);
	return is_last ? save(saver, saver->output, NULL, err) : 0;
}

void xt_saver_release(struct xt_saver *saver)
{
	while (saver->crash_count)
		xt_buffer_release(&saver->crashes[--saver->crash_count].console);
	xt_history_release(&saver->crash_files);
}
