/* What the commands that read a trace share: their options, and how they show times. */
#pragma once

#include "dom0/cli/arguments.h"
#include "dom0/cli/json.h"
#include "dom0/store/capture.h"
#include "formats/base/units.h"

extern const struct xt_option xt_reading_options[];

struct xt_reading {
	struct xt_console *console;
	const char *path;
	uint64_t cpu_hz;
	bool as_json;
	uint64_t next_progress_ns;
};

/* For xt_syntax.apply, with a struct xt_reading. */
int xt_reading_apply(void *context, int key, const char *value, struct xt_error *err);

/* Makes and prints an answer. It calls xt_reading_end_progress() before it prints. */
typedef int xt_answer(struct xt_reading *reading, const struct xt_capture *capture,
		      struct xt_error *err);

/* After parsing: open the capture, answer, and return an exit status. */
int xt_reading_run(struct xt_reading *reading, const struct xt_syntax *syntax, xt_answer *answer);
void xt_reading_end_progress(struct xt_reading *reading);

/* In real units if the clock rate is known, and otherwise in cycles. */
struct xt_label xt_reading_format_time(const struct xt_capture *capture, uint64_t cycles);

/* Set NAME_ns, which is null if the clock rate is unknown, and NAME_cycles. */
void xt_reading_set_time(struct xt_json *json, json_t *object, const char *name,
			 const struct xt_capture *capture, uint64_t cycles, uint64_t ns);

/* Set the keys that every answer has: the trace's length, its clock and its losses. */
void xt_reading_set_basics(struct xt_json *json, json_t *object, const struct xt_capture *capture);
