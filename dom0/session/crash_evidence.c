#include "dom0/session/crash_evidence.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/xentrace/crash.h"

enum {
	LOG_BYTES = 16 * 1024,
	/* xenconsoled may have taken text from the ring, and not have written it yet. */
	LOG_TRIES = 15,
	LOG_RETRY_MS = 20,
};

/* XenServer's xenconsoled, and the serial port of its qemu, write where /local/logconsole says. */
static void name_xenserver_log(const struct xt_crash_evidence_source *source, char path[PATH_MAX])
{
	char *own = xt_xenstore_read(source->store, "/local/logconsole/%u", source->domain);
	char *pattern = own ? NULL : xt_xenstore_read(source->store, "/local/logconsole/@");
	const char *id = pattern ? strstr(pattern, "%d") : NULL;

	if (id)
		snprintf(path, PATH_MAX, "%.*s%u%s", (int)(id - pattern), pattern, source->domain,
			 id + 2);
	else
		snprintf(path, PATH_MAX, "%s", own ?: "");
	free(own);
	free(pattern);
}

/* The path is empty if there can be no such log. */
static void name_log(struct xt_crash_evidence *evidence,
		     const struct xt_crash_evidence_source *source, size_t which,
		     char path[PATH_MAX])
{
	*path = '\0';
	if (!*evidence->log_name)
		snprintf(evidence->log_name, sizeof(evidence->log_name), "%s", source->name);
	if (which == 0)
		name_xenserver_log(source, path);
	else if (*evidence->log_name && !strchr(evidence->log_name, '/') &&
		 !evidence->shares_log_name)
		snprintf(path, PATH_MAX, "%s/guest-%s.log", source->console_dir,
			 evidence->log_name);
}

static void mark_log(struct xt_crash_evidence *evidence,
		     const struct xt_crash_evidence_source *source, size_t which)
{
	char path[PATH_MAX];
	struct stat file;

	name_log(evidence, source, which, path);
	if (*path)
		evidence->marks[which] =
			(struct xt_log_mark){ time(NULL), stat(path, &file) ? 0 : file.st_size };
}

static void find_console_frame(struct xt_crash_evidence *evidence,
			       const struct xt_crash_evidence_source *source)
{
	char *frame = evidence->console_frame
			      ? NULL
			      : xt_xenstore_read(source->store, "/local/domain/%u/console/ring-ref",
						 source->domain);

	if (frame)
		evidence->console_frame = strtoull(frame, NULL, 10);
	free(frame);
}

void xt_crash_evidence_watch(struct xt_crash_evidence *evidence,
			     const struct xt_crash_evidence_source *source)
{
	find_console_frame(evidence, source);
	if (!*evidence->device)
		xt_xenstore_find_connected_device(source->store, source->domain, evidence->device);
	for (size_t i = 0; i < XT_CONSOLE_LOGS; i++) {
		if (!evidence->marks[i].time)
			mark_log(evidence, source, i);
	}
}

/*
 * A log may also have earlier guests of that name or id. This one's part is what has come since the
 * mark, or as much as it has @written to its console, and nothing if logging has stopped.
 * Returns whether there is such a file.
 */
static bool read_log(struct xt_crash_evidence *evidence,
		     const struct xt_crash_evidence_source *source, size_t which, uint32_t written,
		     struct xt_buffer *text)
{
	const struct xt_log_mark *mark = &evidence->marks[which];
	char path[PATH_MAX];
	struct stat file;

	/* Merely opening a terminal or a pipe would disturb whoever uses it. */
	name_log(evidence, source, which, path);
	if (stat(path, &file) || !S_ISREG(file.st_mode))
		return false;

	uint64_t size = file.st_size;
	uint64_t len = size < mark->size ? size : size - mark->size;
	/* A file's time lags the clock by a tick. */
	if (!mark->time || file.st_mtime < mark->time - 1)
		len = 0;
	if (!evidence->has_ended_before && (len || !mark->time))
		len = xt_max(len, xt_min(written, size));
	len = xt_min(len, LOG_BYTES);

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	uint8_t *space = xt_buffer_reserve(text, len);
	if (space && xt_pread_all(fd, space, len, size - len) == 0)
		text->len = len;
	xt_close(&fd);
	return true;
}

static bool has_end_of_ring(const struct xt_buffer *text, struct xt_span ring)
{
	struct xt_span last = { 0 };
	struct xt_span line;

	while (xt_log_next_line(&ring, &line))
		last = line.len ? line : last;
	return !last.len || (text->len && memmem(text->data, text->len, last.data, last.len));
}

static void read_logs(struct xt_crash_evidence *evidence,
		      const struct xt_crash_evidence_source *source, uint32_t written,
		      struct xt_span ring, struct xt_buffer *text)
{
	for (int tries = 1;; tries++) {
		bool has_log = false;

		text->len = 0;
		for (size_t i = 0; i < XT_CONSOLE_LOGS && !text->len; i++)
			has_log |= read_log(evidence, source, i, written, text);
		if (!has_log || written <= ring.len || has_end_of_ring(text, ring) ||
		    tries == LOG_TRIES)
			return;
		xt_sleep_ns(LOG_RETRY_MS * XT_NS_PER_MS);
	}
}

/* The ring has the last 2 KiB, some of which xenconsoled may never log. */
static void add_ring(struct xt_buffer *text, struct xt_span ring)
{
	size_t shared = xt_min(text->len, ring.len);

	while (shared && memcmp(text->data + text->len - shared, ring.data, shared) != 0)
		shared--;
	if (!text->len || (ring.len && memmem(ring.data, ring.len, text->data, text->len))) {
		text->len = 0;
		xt_buffer_add(text, ring.data, ring.len);
	} else if (!has_end_of_ring(text, ring)) {
		xt_buffer_add(text, ring.data + shared, ring.len - shared);
	}
}

/* A value ends at a NUL, and a guest must not be able to hide the rest behind one. */
static void add_log(struct xt_kv *item, const char *key, struct xt_buffer *log)
{
	for (size_t i = 0; i < log->len; i++) {
		if (!log->data[i])
			log->data[i] = ' ';
	}
	if (log->len)
		xt_kv_add_text(item, key, xt_buffer_borrow_text(log));
	xt_buffer_release(log);
}

void xt_crash_evidence_gather(struct xt_crash_evidence *evidence,
			      const struct xt_crash_evidence_source *source, struct xt_kv *item)
{
	struct xt_buffer ring = { 0 };
	struct xt_buffer guest_log = { 0 };
	struct xt_buffer xen_log = { 0 };

	find_console_frame(evidence, source);

	uint32_t written = evidence->console_frame
				   ? xt_domain_read_console(source->xen, source->domain,
							    evidence->console_frame, &ring)
				   : 0;
	if (*evidence->device && xt_xenstore_is_device_closed(source->store, evidence->device))
		xt_kv_add_text(item, "devices", "closed");
	read_logs(evidence, source, written, xt_buffer_borrow(&ring), &guest_log);
	if (!evidence->has_ended_before || guest_log.len)
		xt_kv_add_number(item, "own_log", 1);
	/* The ring may still have the panic that led to the soft reset. */
	if (!evidence->has_ended_before || !guest_log.len)
		add_ring(&guest_log, xt_buffer_borrow(&ring));
	xt_buffer_release(&ring);
	xt_xen_read_console(source->xen, LOG_BYTES, &xen_log);
	add_log(item, "xen_log", &xen_log);
	add_log(item, "guest_log", &guest_log);

	evidence->console_frame = 0;
	*evidence->device = '\0';
	evidence->has_ended_before = true;
	for (size_t i = 0; i < XT_CONSOLE_LOGS; i++)
		mark_log(evidence, source, i);
}
