/* The cursor: it lets through the events of a trace that lie in its range and pass the filters. */
#pragma once

#include "dom0/trace/event_decoder.h"
#include "dom0/trace/replay.h"
#include "formats/filter/filter.h"

struct xt_cursor {
	const struct xt_trace *trace;
	const struct xt_schema_registry *schemas;
	struct xt_filter *const *filters; /* all must pass */
	size_t filter_count;

	/* The rest starts zeroed. */
	struct xt_event_decoder event_decoder;
	struct xt_subject subject;
	const struct xt_event *event; /* the one that is being judged */
	const struct xt_values *values;
	bool oom;
};

/* It refuses filters that the trace cannot answer. Release it whatever this returns. */
int xt_cursor_prepare(struct xt_cursor *cursor, struct xt_error *err);
void xt_cursor_release(struct xt_cursor *cursor);

static inline bool xt_cursor_is_everything(const struct xt_cursor *cursor)
{
	return !cursor->filter_count && !xt_trace_has_range(cursor->trace);
}

/* Whether the filters look at more than a host, a domain and a vCPU. */
bool xt_cursor_needs_events(const struct xt_cursor *cursor);

/* For filters that do not. */
bool xt_cursor_has_vcpu(struct xt_cursor *cursor, uint16_t host, struct xt_vcpu_id who,
			uint64_t tsc);

/* Of the events that a replay delivers. Those that stand for no record never pass. */
bool xt_cursor_has_event(struct xt_cursor *cursor, const struct xt_event *event);

/* Replay, and deliver only the events that pass. */
int xt_cursor_replay(struct xt_cursor *cursor, const struct xt_listener *listener,
		     struct xt_error *err);

/* Tell the notes what could not be decoded: by the caller, as @seen says, or by the filters. */
void xt_cursor_explain(const struct xt_cursor *cursor, const struct xt_decode_stats *seen);
