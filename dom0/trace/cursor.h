/*
 * A cursor: one reader's view of a trace
 *
 * It has all that is particular to the reader: the range, the filters, and the state that is
 * tracked as events pass. So a cursor belongs to one thread, and the trace is shared.
 */
#pragma once

#include "dom0/trace/event_decoder.h"
#include "dom0/trace/replay.h"
#include "formats/filter/filter.h"

struct xt_cursor_host {
	struct xt_tracker *tracker;
	struct xt_vcpu_table matched; /* those that ran at a matching event */
};

/* Fill in the first three, and zero the rest. Filters need only the schemas. */
struct xt_cursor {
	const struct xt_trace *trace;
	const struct xt_schema_registry *schemas;
	struct xt_range range;

	struct xt_filter **filters; /* all must pass */
	size_t filter_count;
	struct xt_cursor_host *hosts; /* NULL unless it tracks states */
	bool notes_matches;	      /* it does, and its filters need events */
	struct xt_event_decoder decoder;
	struct xt_subject subject;
	const struct xt_event *event; /* the one that is being judged */
	const struct xt_values *values;
	bool oom;
};

/* Another cursor on the trace of @other, with no filter. Its range is cut to the trace's end. */
struct xt_cursor xt_cursor_within(const struct xt_cursor *other, uint64_t from_time,
				  uint64_t to_time);

/* After -EINVAL, *@fault_at is the place in @text. */
int xt_cursor_add_filter(struct xt_cursor *cursor, const char *text, size_t *fault_at,
			 struct xt_error *err);

/* After the last filter, and when a live trace changes. It refuses what cannot be answered. */
int xt_cursor_prepare(struct xt_cursor *cursor, struct xt_error *err);
void xt_cursor_release(struct xt_cursor *cursor);

static inline bool xt_cursor_has_range(const struct xt_cursor *cursor)
{
	return cursor->range.from_time || cursor->range.to_time < cursor->trace->end_time;
}

static inline bool xt_cursor_is_everything(const struct xt_cursor *cursor)
{
	return !cursor->filter_count && !xt_cursor_has_range(cursor);
}

/* Whether the filters look at more than a host, a domain and a vCPU. */
bool xt_cursor_needs_events(const struct xt_cursor *cursor);

/* Whether it stands for a record, lies in the range and passes the filters. */
bool xt_cursor_has_event(struct xt_cursor *cursor, const struct xt_event *event);

/*
 * Whether the filters choose a vCPU. Those that need events choose the vCPUs that ran at any match,
 * which a cursor that tracks states notes as it judges events.
 */
bool xt_cursor_has_vcpu(struct xt_cursor *cursor, uint16_t host, struct xt_vcpu_id who,
			uint64_t tsc);

/* Replay, and deliver only the events that it has. */
int xt_cursor_replay(struct xt_cursor *cursor, const struct xt_listener *listener,
		     struct xt_error *err);

/* Tell the notes what could not be decoded: by the caller, as @seen says, or by the filters. */
void xt_cursor_explain(const struct xt_cursor *cursor, const struct xt_decode_stats *seen);

/*
 * Begin afresh to track the states of all hosts' vCPUs. A caller that @advances takes intervals
 * before the trace ends, so what later records say of a vCPU's first state is used from the start.
 */
int xt_cursor_track(struct xt_cursor *cursor, bool advances, xt_interval_handler *deliver,
		    void *context, struct xt_error *err);
void xt_cursor_stop_tracking(struct xt_cursor *cursor);

/* Replay once, if xt_cursor_has_vcpu() could not otherwise answer from the start. */
int xt_cursor_choose_vcpus(struct xt_cursor *cursor, struct xt_error *err);

/* For every event of xt_trace_replay(), since states depend on those that are not chosen too. */
static inline void xt_cursor_follow(const struct xt_cursor *cursor, const struct xt_event *event)
{
	xt_tracker_follow(cursor->hosts[event->host].tracker, event);
}

/* As xt_tracker_advance(), for all hosts. */
void xt_cursor_advance(const struct xt_cursor *cursor, uint64_t time);

/* Deliver a host's last intervals. If it @explains, the notes learn what could not be known. */
int xt_cursor_finish_host(const struct xt_cursor *cursor, size_t host, bool explains,
			  struct xt_error *err);
