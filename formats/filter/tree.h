/* A compiled filter, as its parser, checker and evaluator share it. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/filter/filter.h"

enum xt_scalar_kind {
	XT_SCALAR_NONE,
	XT_SCALAR_INTEGER,
	XT_SCALAR_REAL,
};

/* A number, a text, or both: a domain has an id and a name, and so has an enum's value. */
struct xt_scalar {
	enum xt_scalar_kind kind;
	bool is_negative;
	uint64_t bits; /* two's complement */
	double real;
	enum xt_unit unit;
	uint32_t khz; /* if the unit is cycles */

	const char *text; /* or NULL */
	size_t text_len;
	bool is_lasting; /* the text ends with a NUL, and stays where it is */
	bool has_any_case;
	const char *uuid; /* of a domain or a node, which equals it too; or NULL */
	const struct xt_names *flags;
};

enum xt_origin {
	XT_FROM_LITERAL,
	XT_FROM_PAYLOAD,
	XT_FROM_TIME,
	XT_FROM_TIME_NS,
	XT_FROM_TIME_CYCLES,
	XT_FROM_TSC,
	XT_FROM_CPU,
	XT_FROM_EVENT,
	XT_FROM_ID,
	XT_FROM_NODE,
	/* The rest describe who was running, and not the event. */
	XT_FROM_HOST,
	XT_FROM_DOMAIN,
	XT_FROM_DOMAIN_NAME,
	XT_FROM_DOMAIN_UUID,
	XT_FROM_VCPU,
	XT_ORIGIN_COUNT,
};

/* The names of those from XT_FROM_TIME on. */
extern const char *const xt_origin_names[XT_ORIGIN_COUNT];

/* One part of a path such as queue[2].owner. */
struct xt_step {
	const char *name; /* NULL for an index */
	size_t name_len;
	uint64_t index;
	size_t at; /* in the filter's text */
	struct xt_step *next;
};

struct xt_operand {
	enum xt_origin origin;
	size_t at;
	struct xt_scalar literal;
	struct xt_step *path;
	struct xt_operand *mask; /* a literal, after & */
};

enum xt_operator {
	XT_ANY_OF,
	XT_ALL_OF,
	XT_NOT,
	XT_IS_TRUE,
	XT_IS_NULL,
	XT_EQUAL,
	XT_UNEQUAL,
	XT_LESS,
	XT_LESS_OR_EQUAL,
	XT_GREATER,
	XT_GREATER_OR_EQUAL,
	XT_LIKE,
	XT_UNLIKE,
	XT_IN,
	XT_NOT_IN,
};

/* An element of a set: one literal, or all from one to another. */
struct xt_choice {
	struct xt_operand first;
	struct xt_operand *last;
	struct xt_choice *next;
};

enum {
	XT_GLOB_CACHE_SIZE = 256,
};

struct xt_glob_result {
	const char *text;
	uint32_t edition;
	bool matches;
};

struct xt_node {
	enum xt_operator op;
	struct xt_node *first_child;
	struct xt_node *next;
	struct xt_operand left;
	struct xt_operand right;
	struct xt_choice *choices;
	struct xt_glob_result *glob_results;
};

struct xt_filter {
	struct xt_arena arena;
	struct xt_node *root;
	struct xt_filter_needs needs;
	uint32_t edition; /* results of globs from an earlier one are stale */
	struct xt_buffer scratch;
};

/* What parsing and checking share. Both return 0, -EINVAL or -ENOMEM. */
struct xt_compiler {
	struct xt_filter *filter;
	const char *text;
	const struct xt_schema_registry *schemas;
	size_t fault_at;
	struct xt_error *err;
};

#define XT_FILTER_FAIL(compiler, at, ...) \
	((compiler)->fault_at = (at), XT_FAIL((compiler)->err, EINVAL, "bad-filter", __VA_ARGS__))

int xt_filter_parse(struct xt_compiler *compiler);
int xt_filter_check(struct xt_compiler *compiler, struct xt_node *node);

enum xt_dimension {
	XT_DIMENSION_NONE,
	XT_DIMENSION_TIME,
	XT_DIMENSION_RATE,
};

enum xt_dimension xt_unit_dimension(enum xt_unit unit);
