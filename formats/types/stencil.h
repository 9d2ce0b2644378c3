/*
 * Stencils: a quick look at a payload, for whoever only checks
 *
 * One knows only packed numbers, strings that end with a NUL, and sequences of numbers, and passes
 * over a whole run of numbers in one step.
 */
#pragma once

#include "formats/types/types.h"

enum {
	XT_STENCIL_STEPS = 12,
};

struct xt_stencil {
	uint8_t count; /* 0 if nothing fits */
	struct xt_stencil_step {
		uint16_t skipped_bytes; /* before it */
		uint8_t kind;
		uint8_t element_bytes; /* of a sequence; 0 if that must be empty */
	} steps[XT_STENCIL_STEPS];
};

struct xt_stencil xt_stencil_make(const struct xt_member *structure);

/* True means that decoding would succeed. False means nothing. */
bool xt_stencil_fits(const struct xt_stencil *stencil, struct xt_span bytes);
