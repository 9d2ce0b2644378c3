/*
 * Validating a payload quickly, without decoding it
 *
 * It handles only packed numbers, strings that end with a NUL, and sequences of numbers. It skips a
 * whole run of numbers in one step.
 */
#pragma once

#include "formats/types/types.h"

enum {
	XT_PAYLOAD_CHECK_STEPS = 12,
};

struct xt_payload_check {
	uint8_t count; /* 0 if nothing fits */
	struct xt_payload_check_step {
		uint16_t skipped_bytes; /* before it */
		uint8_t kind;
		uint8_t element_bytes; /* of a sequence; 0 if that must be empty */
	} steps[XT_PAYLOAD_CHECK_STEPS];
};

struct xt_payload_check xt_payload_check_make(const struct xt_member *structure);

/* True means that decoding would succeed. After false, only decoding can tell. */
bool xt_payload_check_fits(const struct xt_payload_check *check, struct xt_span bytes);
