/*
 * How a capture ends
 *
 * A file that stops on a window's boundary looks like any other. So a collector promises an `end`
 * item in its `host` item, and writes it last. Where there is no promise, nothing is claimed.
 */
#pragma once

#include "formats/base/error.h"

/* Of several captures, the one with the highest value speaks for all. */
enum xt_ending {
	XT_ENDING_COMPLETE,
	XT_ENDING_UNKNOWN,
	XT_ENDING_CONTINUED, /* a rotated part, which a later one continues */
	XT_ENDING_INCOMPLETE,
};

struct xt_capture;
struct xt_trace;

/* Its word in JSON and in exports, or NULL if it is unknown. */
const char *xt_ending_name(enum xt_ending ending);

/* If it is incomplete, say why in @notes. */
void xt_ending_explain(const struct xt_capture *capture, const struct xt_notes *notes);

/* Set the endings of @trace and its hosts, and count and note the rotated parts that it lacks. */
void xt_ending_judge_trace(struct xt_trace *trace);
