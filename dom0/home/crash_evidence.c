#include "dom0/home/crash_evidence.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "formats/base/io.h"
#include "formats/xentrace/crash.h"

enum {
	LOG_BYTES = 16 * 1024,
};

/* XenServer's xenconsoled, and the serial port of its qemu, write where /local/logconsole says. */
static void name_xenserver_log(const struct xt_evidence_source *source, char path[PATH_MAX])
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

/* Returns a descriptor, or -1 with a size of 0. */
static int open_log(const struct xt_evidence_source *source, size_t which, uint64_t *size)
{
	char path[PATH_MAX] = "";
	struct stat file;

	if (which == 0)
		name_xenserver_log(source, path);
	else if (*source->name && !strchr(source->name, '/'))
		snprintf(path, sizeof(path), "%s/guest-%s.log", source->console_folder,
			 source->name);

	/* Merely opening a terminal or a pipe would disturb whoever uses it. */
	bool is_file = stat(path, &file) == 0 && S_ISREG(file.st_mode);
	*size = is_file ? file.st_size : 0;
	return is_file ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

static void find_console_frame(struct xt_evidence *evidence,
			       const struct xt_evidence_source *source)
{
	char *frame = evidence->console_frame
			      ? NULL
			      : xt_xenstore_read(source->store, "/local/domain/%u/console/ring-ref",
						 source->domain);

	if (frame)
		evidence->console_frame = strtoull(frame, NULL, 10);
	free(frame);
}

void xt_evidence_watch(struct xt_evidence *evidence, const struct xt_evidence_source *source)
{
	find_console_frame(evidence, source);
	if (!*evidence->device)
		xt_xenstore_find_connected_device(source->store, source->domain, evidence->device);
	if (evidence->has_log_sizes || !*source->name)
		return;
	for (size_t i = 0; i < XT_CONSOLE_LOGS; i++) {
		int fd = open_log(source, i, &evidence->log_sizes[i]);

		xt_close(&fd);
	}
	evidence->has_log_sizes = true;
}

/*
 * A log may also have earlier guests of that name. This one's part is what has come since it was
 * first seen, or as much as it has @written to its console, and nothing if logging has stopped.
 */
static void read_log(struct xt_evidence *evidence, const struct xt_evidence_source *source,
		     size_t which, uint32_t written, struct xt_buffer *text)
{
	uint64_t size;
	int fd = open_log(source, which, &size);
	uint64_t before = evidence->log_sizes[which];
	uint64_t len = !evidence->has_log_sizes ? 0 : size < before ? size : size - before;

	if (!evidence->has_ended_before && (len || !evidence->has_log_sizes))
		len = xt_max(len, xt_min(written, size));
	len = xt_min(len, LOG_BYTES);

	uint8_t *room = text->len ? NULL : xt_buffer_reserve(text, len);
	if (room && xt_pread_all(fd, room, len, size - len) == 0)
		text->len = len;
	evidence->log_sizes[which] = size;
	xt_close(&fd);
}

/* The ring has the last 2 KiB, some of which xenconsoled may not have logged yet. */
static void add_ring(struct xt_buffer *text, struct xt_span ring)
{
	struct xt_span rest = ring;
	struct xt_span last = { 0 };
	struct xt_span line;
	size_t shared = xt_min(text->len, ring.len);

	while (shared && memcmp(text->data + text->len - shared, ring.data, shared) != 0)
		shared--;
	while (xt_log_next_line(&rest, &line))
		last = line.len ? line : last;
	if (!text->len || (ring.len && memmem(ring.data, ring.len, text->data, text->len))) {
		text->len = 0;
		xt_buffer_add(text, ring.data, ring.len);
	} else if (last.len && !memmem(text->data, text->len, last.data, last.len)) {
		xt_buffer_add(text, ring.data + shared, ring.len - shared);
	}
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
	xt_buffer_release(log);
}

void xt_evidence_gather(struct xt_evidence *evidence, const struct xt_evidence_source *source,
			struct xt_item *item)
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
		xt_item_add_text(item, "devices", "closed");
	for (size_t i = 0; i < XT_CONSOLE_LOGS; i++)
		read_log(evidence, source, i, written, &guest_log);
	/* The ring may still have the panic that led to the soft reset. */
	if (!evidence->has_ended_before || !guest_log.len)
		add_ring(&guest_log, xt_buffer_borrow(&ring));
	xt_buffer_release(&ring);
	xt_xen_read_console(source->xen, LOG_BYTES, &xen_log);
	add_log(item, "xen_log", &xen_log);
	add_log(item, "guest_log", &guest_log);

	evidence->console_frame = 0;
	*evidence->device = '\0';
	evidence->has_log_sizes = evidence->has_ended_before = true;
}
