#include "dom0/xen/log.h"

#include <string.h>

#include "formats/base/buffer.h"

XT_PRINTF(5, 0)
static void write_message(xentoollog_logger *logger, xentoollog_level level, int errno_value,
			  const char *library, const char *format, va_list arguments)
{
	struct xt_log *log = (struct xt_log *)logger;
	struct xt_buffer line = { 0 };
	char text[2 * sizeof(struct xt_error)];

	if (!log->show || (!log->verbose && (library || level < XTL_INFO)))
		return;
	/* At this level libxencall only counts its buffers. */
	if (library && level == XTL_DEBUG)
		return;
	vsnprintf(text, sizeof(text), format, arguments);
	if (library)
		xt_buffer_printf(&line, "%s: ", library);
	xt_buffer_printf(&line, "%s", text);
	if (errno_value > 0)
		xt_buffer_printf(&line, ": %s", strerror(errno_value));
	log->show(log->context, line.failed ? text : xt_buffer_borrow_text(&line));
	xt_buffer_release(&line);
}

void xt_log_init(struct xt_log *log, bool verbose, void (*show)(void *context, const char *line),
		 void *context)
{
	*log = (struct xt_log){
		.logger.vmessage = write_message,
		.show = show,
		.context = context,
		.verbose = verbose,
	};
}

void xt_log_log(struct xt_log *log, xentoollog_level level, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	xtl_logv(&log->logger, level, -1, NULL, format, arguments);
	va_end(arguments);
}

void xt_log_error(struct xt_log *log, const struct xt_error *err)
{
	xt_log_log(log, XTL_ERROR, "%s [%s]", err->text, err->tag);
}

static void log_note(void *log, const struct xt_error *note)
{
	xt_log_error(log, note);
}

struct xt_notes xt_log_notes(struct xt_log *log)
{
	return (struct xt_notes){ log_note, log };
}
