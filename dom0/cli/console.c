#include "dom0/cli/console.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/text.h"
#include "formats/base/units.h"

#define ERASE_LINE "\r\033[K"
#define PROGRESS_INTERVAL_NS (200 * XT_NS_PER_MS)

void xt_console_init(struct xt_console *console, const char *program)
{
	xt_fill_standard_streams();
	*console = (struct xt_console){
		.program = program,
		.is_terminal = isatty(STDERR_FILENO),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
}

static void add_live_line(const struct xt_console *console, struct xt_buffer *out)
{
	struct winsize size = { 0 };
	size_t len = strlen(console->live);

	/* A line that wraps cannot be erased. */
	if (len && ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col)
		len = xt_min(len, size.ws_col - 1);
	xt_text_escape(out, console->live, len, XT_TEXT_FOR_TERMINAL);
}

static void write_out(struct xt_buffer *out)
{
	xt_write_all(STDERR_FILENO, out->data, out->len);
	xt_buffer_release(out);
}

void xt_console_log(void *context, const char *line)
{
	struct xt_console *console = context;
	struct xt_buffer out = { 0 };

	pthread_mutex_lock(&console->lock);
	if (console->copy)
		console->copy(console->copy_context, line);
	xt_buffer_printf(&out, "%s%s: ", *console->live ? ERASE_LINE : "", console->program);
	xt_text_escape(&out, line, strlen(line), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(&out, "\n");
	add_live_line(console, &out);
	write_out(&out);
	pthread_mutex_unlock(&console->lock);
}

void xt_console_show_live(void *context, const char *line)
{
	struct xt_console *console = context;
	struct xt_buffer out = { 0 };

	if (!console->is_terminal)
		return;
	/* A job in the background must not write over its user's typing, or be stopped for it. */
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	if (!line || (foreground > 0 && foreground != getpgrp()))
		line = "";

	pthread_mutex_lock(&console->lock);
	if (strcmp(console->live, line) != 0) {
		snprintf(console->live, sizeof(console->live), "%s", line);
		xt_buffer_printf(&out, ERASE_LINE);
		add_live_line(console, &out);
		write_out(&out);
	}
	pthread_mutex_unlock(&console->lock);
}

void xt_console_show_progress(void *context, const char *work, uint64_t done, uint64_t total)
{
	struct xt_console *console = context;
	uint64_t now_ns = xt_monotonic_ns();
	char line[128];

	if (now_ns < console->next_progress_ns)
		return;
	console->next_progress_ns = now_ns + PROGRESS_INTERVAL_NS;
	snprintf(line, sizeof(line), "%s: %s%s%s", work, xt_format_size(done).text,
		 total ? " of " : "", total ? xt_format_size(total).text : "");
	xt_console_show_live(console, line);
}

static void log_tagged(void *console, const struct xt_error *note)
{
	char line[sizeof(*note) + 4];

	snprintf(line, sizeof(line), "%s [%s]", note->text, note->tag);
	xt_console_log(console, line);
}

struct xt_notes xt_console_notes(struct xt_console *console)
{
	return (struct xt_notes){ log_tagged, console };
}

int xt_console_fail(struct xt_console *console, const struct xt_error *err)
{
	xt_console_show_live(console, NULL);
	log_tagged(console, err);
	return XT_EXIT_FAILED;
}

void xt_print_line(const char *format, ...)
{
	struct xt_buffer line = { 0 };
	char *text = NULL;
	va_list values;

	va_start(values, format);
	int len = vasprintf(&text, format, values);
	va_end(values);
	if (len < 0)
		return;
	xt_text_escape(&line, text, len, XT_TEXT_FOR_TERMINAL);
	puts(xt_buffer_borrow_text(&line));
	xt_buffer_release(&line);
	free(text);
}

int xt_console_finish(struct xt_console *console, int status)
{
	struct xt_error err;

	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	xt_error_set_errno(&err, "write-failed", "cannot write to stdout");
	return xt_console_fail(console, &err);
}
