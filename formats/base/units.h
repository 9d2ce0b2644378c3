/* Sizes, times and rates, as people type and read them. */
#pragma once

#include "formats/base/error.h"

/* A short text, returned by value so that it can be made inside a printf() call. */
struct xt_label {
	char text[48];
};

/*
 * Each parser takes a number and an optional unit, in either case. A whole number may be
 * hexadecimal (0x10) or octal (010), as in the stock xentrace. A number with no unit is
 * multiplied by @bare. They return 0 or -EINVAL.
 */
int xt_parse_count(const char *text, uint64_t *count, struct xt_error *err);
int xt_parse_size(const char *text, uint64_t bare, uint64_t *bytes, struct xt_error *err);
int xt_parse_duration(const char *text, uint64_t bare, uint64_t *ns, struct xt_error *err);
int xt_parse_rate(const char *text, uint64_t *hz, struct xt_error *err);

/* Take plain decimal digits from the front of *@text. False if there are none, or too many. */
bool xt_take_decimal(const char **text, uint64_t *number);

/* The same for all of @text, with a limit. */
bool xt_parse_decimal(const char *text, uint64_t max, uint64_t *number);

struct xt_label xt_format_count(uint64_t count); /* 1,234,567 */
struct xt_label xt_format_size(uint64_t bytes);	 /* 1.2 MiB */
struct xt_label xt_format_duration(uint64_t ns); /* 8.32 ms */
/* As a duration or, if @khz is 0, in cycles. */
struct xt_label xt_format_cycles(uint64_t cycles, uint64_t khz);

/* @khz must not be 0. The result saturates. */
uint64_t xt_cycles_to_ns(uint64_t cycles, uint64_t khz);

/* The fewest cycles that make @ns or more. @khz must not be 0, and the result saturates. */
uint64_t xt_ns_to_cycles(uint64_t ns, uint64_t khz);
