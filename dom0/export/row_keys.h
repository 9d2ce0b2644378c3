/* What tells a row for a database from all others, whichever capture it is read from. */
#pragma once

#include "dom0/trace/event_decoder.h"

enum {
	XT_REPEAT_BITS = 12,
};

/* Counts the events of one moment by their content, so that equal ones get different keys. */
struct xt_repeats {
	struct xt_repeat {
		uint64_t time;
		uint64_t count;
	} places[1 << XT_REPEAT_BITS];
};

/* Within a boot. */
struct xt_event_key {
	uint64_t stamp; /* the clock as it was recorded, which no later clock map moves */
	uint64_t digest;
};

/*
 * A hash of the boot in which @capture was recorded. Failing that it is of the session or, for a
 * capture that says nothing of itself, of where it begins.
 */
uint64_t xt_key_of_boot(const struct xt_capture *capture);

/* Show it events in order, with a host's @repeats zeroed at first. @fields are JSON. */
struct xt_event_key xt_key_of_event(struct xt_repeats *repeats, const struct xt_trace *trace,
				    const struct xt_event *event,
				    const struct xt_event_type_ref *type_ref,
				    struct xt_span fields);
