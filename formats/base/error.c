#include "formats/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

XT_PRINTF(3, 0)
static void fill(struct xt_error *err, const char *tag, const char *format, va_list arguments)
{
	snprintf(err->tag, sizeof(err->tag), "%s", tag);
	vsnprintf(err->text, sizeof(err->text), format, arguments);
}

static void append_cause(struct xt_error *err, const char *cause)
{
	size_t used = strlen(err->text);

	snprintf(err->text + used, sizeof(err->text) - used, ": %.*s", (int)sizeof(err->text) - 3,
		 cause);
}

void xt_error_set(struct xt_error *err, const char *tag, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fill(err, tag, format, arguments);
	va_end(arguments);
}

int xt_error_set_errno(struct xt_error *err, const char *tag, const char *format, ...)
{
	int code = errno ? errno : EIO;
	va_list arguments;

	va_start(arguments, format);
	fill(err, tag, format, arguments);
	va_end(arguments);
	append_cause(err, strerror(code));
	return -code;
}

void xt_error_prefix(struct xt_error *err, const char *format, ...)
{
	struct xt_error cause = *err;
	va_list arguments;

	va_start(arguments, format);
	fill(err, cause.tag, format, arguments);
	va_end(arguments);
	append_cause(err, cause.text);
}

void xt_note(const struct xt_notes *notes, const char *tag, const char *format, ...)
{
	struct xt_error note = { 0 };
	va_list arguments;

	va_start(arguments, format);
	fill(&note, tag, format, arguments);
	va_end(arguments);
	notes->deliver(notes->context, &note);
}

static void ignore_note(XT_UNUSED void *context, XT_UNUSED const struct xt_error *note)
{
}

const struct xt_notes xt_no_notes = { ignore_note };
