/* What the commands that read a trace share: their options, progress and exit statuses. */
#pragma once

#include "dom0/analysis/trace_request.h"
#include "dom0/cli/arguments.h"
#include "dom0/render/answer.h"
#include "formats/base/destination.h"
#include "formats/base/units.h"

#define XT_ABOUT_FILES \
	"A FILE is a capture, a recording, a folder of captures or of CTF, or - for stdin. It may\nbe packed with gzip, bzip2, xz, zstd, tar or zip."
#define XT_FORCE_HELP "replace the output even if it is a trace"

/* Fill in the console, and zero the rest. */
struct xt_reading {
	struct xt_console *console;
	struct xt_trace_request trace; /* unless it has its own progress, a terminal shows a line */
	struct xt_texts inputs;	       /* every file that is read, which no output may be */
	const char *output;	       /* NULL for stdout */
	bool force;
	xt_export_test *is_export;
	bool as_json;
	bool as_csv;
};

/* Append the options that choose and describe the trace. */
void xt_reading_add_options(struct xt_option *options, struct xt_reading *reading);
void xt_reading_release(struct xt_reading *reading);

/* For xt_option.parse. The first three take a struct xt_reading, and the last an xt_instant. */
int xt_reading_add_path(void *context, const char *path, struct xt_error *err);
int xt_reading_set_output(void *context, const char *path, struct xt_error *err);
int xt_reading_check_form(void *context, const char *text, struct xt_error *err);
int xt_reading_parse_instant(void *instant, const char *text, struct xt_error *err);

/* What the output must not replace. It borrows from @reading. */
struct xt_overwrite xt_reading_overwrite_rule(const struct xt_reading *reading);

/*
 * After parsing: open the trace, call @read, and return an exit status. The context of @read is
 * @reading, which is therefore the first member of a command's own state.
 */
int xt_reading_run(struct xt_reading *reading, const struct xt_syntax *syntax,
		   xt_cursor_reader *read);

/* All of a command that has nothing to check between parsing and reading. */
int xt_reading_main(struct xt_reading *reading, const struct xt_syntax *syntax,
		    struct xt_option *options, int argc, char **argv, xt_cursor_reader *read);

/* An empty answer, in the form that was asked for. */
struct xt_answer *xt_reading_begin_answer(const struct xt_reading *reading, bool is_one_of_many);

/* Take the progress line away, and print @answer if @result is 0. It frees @answer. */
int xt_reading_print(struct xt_reading *reading, struct xt_answer *answer, int result,
		     struct xt_error *err);

/* Take the progress line away for good. */
void xt_reading_end_progress(struct xt_reading *reading);

/* The same, unless stdout is a file: the line would be mixed with what a pipe's reader shows. */
void xt_reading_begin_streaming(struct xt_reading *reading);

/* Show @err, and the place @at in the @filter that was given to @option. */
void xt_point_at_fault(struct xt_console *console, const char *option, const char *filter,
		       size_t at, struct xt_error *err);
