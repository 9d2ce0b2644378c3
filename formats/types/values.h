/*
 * Values: a payload taken apart by a layout
 *
 * They lie in one array, each structure or array followed by what is in it. Padding and hidden
 * fields have none, and neither has a union with no name, whose members join those around it.
 */
#pragma once

#include <string.h>

#include "formats/types/types.h"

struct xt_value {
	const struct xt_member *member;
	union {
		uint64_t integer; /* with its sign extended */
		double real;
		const char *text; /* borrowed from the payload; no NUL need follow */
	};
	/* A string's bytes; or how many of the values that follow are inside this one. */
	uint32_t size;
	uint32_t first_bit; /* where it lay in the payload */
};

/* Start it zeroed. It is used again for each payload. */
struct xt_values {
	struct xt_value *list;
	size_t count;
	size_t capacity;
};

struct xt_payload {
	uint32_t id;
	struct xt_span bytes;
	uint8_t long_bytes; /* 4 or 8 */
};

static inline bool xt_value_is_container(const struct xt_value *value)
{
	return value->member->kind >= XT_STRUCT;
}

/* The value after @value and all that is in it. */
static inline const struct xt_value *xt_value_next(const struct xt_value *value)
{
	return value + 1 + (xt_value_is_container(value) ? value->size : 0);
}

/* Whether it is an array of bytes called "payload", as sockets have, which is also a text. */
static inline bool xt_member_is_payload(const struct xt_member *member)
{
	return member->kind == XT_ARRAY && member->members->kind == XT_INTEGER &&
	       member->members->width == 8 && member->name && strcmp(member->name, "payload") == 0;
}

/* A field that is within no other; or NULL. */
const struct xt_value *xt_values_find(const struct xt_values *values, const char *name);

/* How many bits an integer or a float has. */
static inline unsigned int xt_member_bits(const struct xt_member *member, uint8_t long_bytes)
{
	return member->bits ? member->bits : member->width ? member->width : 8U * long_bytes;
}

/* Returns 0; -EBADMSG if @structure does not fit the payload; or -ENOMEM. */
int xt_values_decode(struct xt_values *values, const struct xt_member *structure,
		     const struct xt_payload *payload);

/*
 * A plan: where the values of one layout lay in one payload. If the layout has only integers and
 * nothing variable, they lie there in every payload of that id and length, and are quick to fetch.
 */
enum {
	XT_PLAN_STEPS = 8,
};

struct xt_plan {
	uint8_t count;
	struct xt_plan_step {
		const struct xt_member *member;
		uint16_t first_bit;
		uint8_t bits;
	} steps[XT_PLAN_STEPS];
};

/* From the @values that @structure gave for @payload. Returns false if there can be no plan. */
bool xt_plan_make(struct xt_plan *plan, const struct xt_member *structure,
		  const struct xt_values *values, const struct xt_payload *payload);

/* As xt_values_decode(), into the @values that the plan was made from. */
void xt_plan_follow(const struct xt_plan *plan, const struct xt_payload *payload,
		    struct xt_values *values);
void xt_values_release(struct xt_values *values);
