/*
 * One field of a template, such as %(1)08x, printed as Python's % operator prints it
 *
 * That differs from printf(): a number has a sign under every conversion, a precision does not
 * cancel the flag 0, zero always has a digit and its prefix, and octal's prefix is 0o.
 */
#pragma once

#include "formats/xentrace/record.h"

/* In the order in which the stock tool prints its dictionary. */
enum xt_field_key {
	XT_FIELD_CPU,
	XT_FIELD_TSC,
	XT_FIELD_EVENT,
	XT_FIELD_RELTSC,
	XT_FIELD_FIRST_WORD,
	XT_FIELD_KEY_COUNT = XT_FIELD_FIRST_WORD + XT_RECORD_MAX_WORDS,
	/* A field with no key stands for all of them. */
	XT_FIELD_DICTIONARY = XT_FIELD_KEY_COUNT,
};

struct xt_field_values {
	/* A TSC in seconds has its whole seconds here. */
	uint64_t magnitudes[XT_FIELD_KEY_COUNT];
	uint32_t negative_keys; /* a bit for each */
	double seconds;
};

struct xt_field_style {
	bool tsc_is_seconds;
	bool is_for_terminal; /* %c escapes control characters */
};

struct xt_template_field {
	enum xt_field_key key;
	char conversion;
	char plus; /* what a number that is not negative begins with: '+', ' ' or nothing */
	bool is_left_aligned;
	bool is_zero_padded;
	bool is_alternate;
	bool has_precision;
	uint32_t precision;
	uint32_t width;
	struct xt_field_style style;
};

const char *xt_field_key_name(enum xt_field_key key);

static inline bool xt_field_is_seconds(const struct xt_template_field *field)
{
	return field->key == XT_FIELD_TSC && field->style.tsc_is_seconds;
}

/* How many bytes xt_field_put() may write or spoil. */
uint64_t xt_field_space(const struct xt_template_field *field);

/*
 * Write at @out, with no NUL, and return where the text ends. The conversion must be one that
 * Python allows for the key. NULL means that the value under %c is not a character.
 */
char *xt_field_put(char *out, const struct xt_template_field *field,
		   const struct xt_field_values *values);
