/* The sieve: it lets through the events of a trace that lie in its range and pass the filters. */
#pragma once

#include "dom0/analysis/interpreter.h"
#include "dom0/store/replay.h"
#include "formats/filter/filter.h"

struct xt_sieve {
	const struct xt_trace *trace;
	const struct xt_lexicon *lexicon;
	struct xt_filter *const *filters; /* all must pass */
	size_t filter_count;

	/* The rest starts zeroed. */
	struct xt_interpreter interpreter;
	struct xt_subject subject;
	const struct xt_event *event; /* the one that is being judged */
	const struct xt_values *values;
	bool lacked_memory;
};

/* It refuses filters that the trace cannot answer. Release it whatever this returns. */
int xt_sieve_prepare(struct xt_sieve *sieve, struct xt_error *err);
void xt_sieve_release(struct xt_sieve *sieve);

static inline bool xt_sieve_is_everything(const struct xt_sieve *sieve)
{
	return !sieve->filter_count && !xt_trace_has_range(sieve->trace);
}

/* Whether the filters look at more than a host, a domain and a vCPU. */
bool xt_sieve_needs_events(const struct xt_sieve *sieve);

/* For filters that do not. */
bool xt_sieve_has_vcpu(struct xt_sieve *sieve, uint16_t host, struct xt_vcpu_id who, uint64_t tsc);

/* Of the events that a replay delivers. Those that stand for no record never pass. */
bool xt_sieve_has_event(struct xt_sieve *sieve, const struct xt_event *event);

/* Replay, and deliver only the events that pass. */
int xt_sieve_replay(struct xt_sieve *sieve, const struct xt_listener *listener,
		    struct xt_error *err);

/* Tell the notes what could not be decoded: by the caller, as @seen says, or by the filters. */
void xt_sieve_explain(const struct xt_sieve *sieve, const struct xt_shortfalls *seen);
