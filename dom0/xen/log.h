/* The collector's log: one libxentoollog logger, for our messages and those of Xen's libraries. */
#pragma once

#include <xentoollog.h>

#include "formats/base/error.h"

struct xt_log {
	xentoollog_logger logger;
	/* Shows one line, unless it is NULL. It is called from several threads. */
	void (*show)(void *context, const char *line);
	void *context;
	bool verbose;
	/* Shows a line that the next one replaces, or with NULL removes it. It may be NULL. */
	void (*show_progress)(void *context, const char *line);
};

/*
 * Without @verbose, messages below XTL_INFO are dropped, and so are the libraries' own, since
 * each failure of theirs becomes an error of ours that says more.
 */
void xt_log_init(struct xt_log *log, bool verbose, void (*show)(void *context, const char *line),
		 void *context);

XT_PRINTF(3, 4)
void xt_log_log(struct xt_log *log, xentoollog_level level, const char *format, ...);
void xt_log_error(struct xt_log *log, const struct xt_error *err);

/* Notes that go to @log. */
struct xt_notes xt_log_notes(struct xt_log *log);
