/*
 * Captures of Xen 3.0 and 3.1, rewritten as today's stream
 *
 * Each old record becomes one with a TSC and five words. Values of 64 bits do not fit, so padding
 * follows with their high halves. Windows are short enough that no reader parts the two.
 */
#pragma once

#include "dom0/trace/input/source.h"

enum {
	XT_LEGACY_V3_WINDOW_BYTES = 4096,
	XT_LEGACY_V3_WIDE_PAYLOAD_BYTES = 8 * XT_LEGACY_V3_VALUES,
};

/* From now on @source gives the rewritten stream. Damage gives a note, with its true offset. */
int xt_legacy_v3_rewrite(struct xt_source *source, const struct xt_notes *notes,
			 const struct xt_progress *progress, struct xt_error *err);

/* The values of a @record that was rewritten from 60 bytes. */
void xt_legacy_v3_join_halves(const uint32_t *record, uint64_t values[XT_LEGACY_V3_VALUES]);

/* Whether a @record from such a capture has them. Its LOST records are as they are today. */
static inline bool xt_legacy_v3_has_halves(const uint32_t *record)
{
	return xt_header_event(record[0]) != XT_EVENT_LOST;
}
