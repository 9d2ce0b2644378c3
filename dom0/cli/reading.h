/* What the commands that read a trace share: their options, and opening the trace. */
#pragma once

#include "dom0/cli/arguments.h"
#include "dom0/render/json.h"
#include "dom0/trace/cursor.h"
#include "dom0/trace/instant.h"
#include "formats/base/destination.h"
#include "formats/base/units.h"

enum {
	XT_KEY_JSON = XT_KEY_LONG_ONLY,
	XT_KEY_FILTER,
	XT_KEY_FROM,
	XT_KEY_TO,
	XT_KEY_EVENTS,
	XT_KEY_CPU_HZ,
	XT_KEY_VENDOR,
	XT_KEY_XEN_VERSION,
	XT_KEY_SEPARATE,
	XT_KEY_NO_INDEX,
	XT_KEY_FORCE,
	XT_KEY_OF_COMMAND, /* the first of a command's own */
};

#define XT_ABOUT_FILES \
	"A FILE is a capture, a recording, a folder of captures or of CTF, or - for stdin. It may\nbe packed with gzip, bzip2, xz, zstd, tar or zip."

#define XT_FORCE_OPTION                                                                        \
	{                                                                                      \
		XT_KEY_FORCE, "force", NULL, "replace the output even if it is a trace", false \
	}

/* For xt_syntax.options, where --json is the only one. */
extern const struct xt_option xt_json_options[];

/* For xt_syntax.shared_options. */
extern const struct xt_option xt_reading_options[];

/* Fill in the console, and zero the rest. */
struct xt_reading {
	struct xt_console *console;
	struct xt_texts paths;
	struct xt_texts filters;
	struct xt_texts event_files;
	struct xt_texts inputs; /* every file that is read, which no output may be */
	const char *output;	/* NULL for stdout */
	bool force;
	xt_export_test *is_export;
	struct xt_instant from;
	struct xt_instant to;
	struct xt_host_hints hints;
	bool as_json;
	bool are_separate;
	bool has_no_index;
	bool reads_only_xen; /* the command has no use for foreign events */
	const struct xt_plugin_set
		*plugins; /* or NULL; if its plugins span the nodes' time, so does that */
	struct xt_progress progress; /* if it is set, instead of a terminal's line */
	uint64_t next_progress_ns;
};

/* For xt_syntax.apply, with a struct xt_reading. */
int xt_reading_apply(void *context, int key, const char *value, struct xt_error *err);
void xt_reading_release(struct xt_reading *reading);

/* What the output must not replace. It borrows from @reading. */
struct xt_overwrite xt_reading_overwrite_rule(const struct xt_reading *reading);

/* Makes and prints an answer. It calls xt_reading_end_progress() before it prints. */
typedef int xt_answer(struct xt_reading *reading, struct xt_cursor *cursor, struct xt_error *err);

/* After parsing: open the trace, answer, and return an exit status. */
int xt_reading_run(struct xt_reading *reading, const struct xt_syntax *syntax, xt_answer *answer);

/* All of a command whose state begins with its struct xt_reading. Returns an exit status. */
int xt_reading_main(struct xt_reading *reading, const struct xt_syntax *syntax, int argc,
		    char **argv, xt_answer *answer);

/* Take the progress line away for good. */
void xt_reading_end_progress(struct xt_reading *reading);

/* The same, unless stdout is a file: the line would be mixed with what a pipe's reader shows. */
void xt_reading_begin_streaming(struct xt_reading *reading);

/* "trace", "option", "unknown", or @from_records. */
const char *xt_provenance_word(enum xt_provenance provenance, const char *from_records);

/* Set NAME_ns, which is null if the clock rate is unknown, and NAME_cycles. */
void xt_reading_set_time(struct xt_json *json, json_t *object, const char *name,
			 const struct xt_trace *trace, uint64_t cycles, uint64_t ns);

/* Set the keys that every answer has: the range's length, the clock, and the whole trace's losses.
 */
void xt_reading_set_basics(struct xt_json *json, json_t *object, const struct xt_trace *trace,
			   uint64_t cycles);

/* Show @err, and the place @at in the @filter that was given to @option. */
void xt_point_at_fault(struct xt_console *console, const char *option, const char *filter,
		       size_t at, struct xt_error *err);
