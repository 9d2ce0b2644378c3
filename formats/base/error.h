/*
 * Errors and notes
 *
 * Library code never prints. A function that can fail returns a negative errno and fills an
 * xt_error; what the user should know although the work goes on is given to an xt_notes.
 * Both carry a text (place, cause, remedy) and a tag, which scripts and tests can match.
 */
#pragma once

#include <errno.h>

#include "formats/base/common.h"

struct xt_error {
	char tag[32];
	char text[992];
};

struct xt_notes {
	void (*deliver)(void *context, const struct xt_error *note);
	void *context;
};

XT_PRINTF(3, 4) void xt_error_set(struct xt_error *err, const char *tag, const char *format, ...);

/* Fill @err and yield -@code, which must not be 0: `return XT_FAIL(err, EIO, "tag", "…");` */
#define XT_FAIL(err, code, tag, ...) (xt_error_set(err, tag, __VA_ARGS__), -(code))

/* Fail with "<text>: <what errno means>". */
XT_PRINTF(3, 4)
int xt_error_set_errno(struct xt_error *err, const char *tag, const char *format, ...);

/* The test repeats, where a static analyser can see it, that the result is negative. */
static inline int xt_negative(int result)
{
	return result < 0 ? result : -1;
}

#define XT_FAIL_ERRNO(err, tag, ...) xt_negative(xt_error_set_errno(err, tag, __VA_ARGS__))
#define XT_FAIL_MEMORY(err) XT_FAIL(err, ENOMEM, "no-memory", "out of memory")

/* Put "<text>: " in front of the error, to say where it happened. */
XT_PRINTF(2, 3) void xt_error_prefix(struct xt_error *err, const char *format, ...);

/* For notes that nobody is there to read. */
extern const struct xt_notes xt_no_notes;

XT_PRINTF(3, 4)
void xt_note(const struct xt_notes *notes, const char *tag, const char *format, ...);
