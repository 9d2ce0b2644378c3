/* A typed value of an answer. Its type decides how text, JSON and CSV each write it. */
#pragma once

#include <jansson.h>

#include "formats/base/buffer.h"

struct xt_datum {
	enum xt_datum_type {
		XT_DATUM_NULL,	   /* "-" in text */
		XT_DATUM_COUNT,	   /* 1,234 */
		XT_DATUM_ID,	   /* 1234; it has a sign */
		XT_DATUM_BYTES,	   /* 1.2 KiB */
		XT_DATUM_NS,	   /* 1.23 us; it has a sign */
		XT_DATUM_UINT64,   /* a count that JSON keeps past 2^63, where the others stop */
		XT_DATUM_ADDRESS,  /* 0x4d2; a string in JSON */
		XT_DATUM_BOOL,	   /* yes or no */
		XT_DATUM_REAL,	   /* .real, which is finite */
		XT_DATUM_TEXT,	   /* .text, of any bytes; it is made safe where it is written */
		XT_DATUM_VERBATIM, /* .text, which is JSON already, and safe to show */
	} type;
	uint64_t number;
	double real;
	const char *text; /* borrowed */
};

#define XT_AS(kind, ...) ((struct xt_datum){ XT_DATUM_##kind, __VA_ARGS__ })
#define XT_AS_NULL XT_AS(NULL)
#define XT_AS_COUNT(count) XT_AS(COUNT, count)
#define XT_AS_ID(id) XT_AS(ID, id)
#define XT_AS_BYTES(bytes) XT_AS(BYTES, bytes)
#define XT_AS_NS(ns) XT_AS(NS, ns)
#define XT_AS_BOOL(truth) XT_AS(BOOL, (bool)(truth))
#define XT_AS_REAL(value) XT_AS(REAL, .real = (value))
#define XT_AS_TEXT(value) XT_AS(TEXT, .text = (value)) /* null for NULL */
/* @datum is evaluated only if it is known. */
#define XT_IF_KNOWN(is_known, datum) ((is_known) ? (datum) : XT_AS_NULL)

/* NULL for want of memory. Only xt_json_print() can print the result. */
json_t *xt_datum_to_json(struct xt_datum datum);

/* These append. For people, text is not yet made safe. */
void xt_datum_format(struct xt_datum datum, struct xt_buffer *out);
void xt_datum_format_csv(struct xt_datum datum, struct xt_buffer *out);
