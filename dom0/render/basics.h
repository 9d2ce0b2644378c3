/* The keys that every answer about a trace has. */
#pragma once

#include "dom0/render/answer.h"
#include "dom0/trace/trace.h"

/* The length of the range, the clock, and the whole trace's losses. */
void xt_render_basics(struct xt_answer *object, const struct xt_trace *trace, uint64_t cycles);

/* Null if the clock rate is unknown. */
struct xt_datum xt_cycles_as_ns(const struct xt_trace *trace, uint64_t cycles);

/* Set NAME_ns and NAME_cycles. */
void xt_render_time(struct xt_answer *object, const char *name, const struct xt_trace *trace,
		    uint64_t cycles);

/* Set "cpu_khz" and "cpu_khz_source". */
void xt_render_clock(struct xt_answer *object, uint32_t khz, enum xt_provenance source);

/* "trace", "option", "unknown", or @from_records. */
const char *xt_provenance_word(enum xt_provenance provenance, const char *from_records);
