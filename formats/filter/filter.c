/* Compiling a filter, and running it. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/units.h"
#include "formats/filter/tree.h"
#include "formats/xentrace/record.h"

/* What compare_numbers() gives for two that have no order, such as NaN and anything. */
enum {
	UNORDERED = 2,
};

/* One test of one event. A field in an array has many values, and any of them may pass. */
struct trial {
	struct xt_filter *filter;
	struct xt_node *node;
	const struct xt_subject *subject;
	const struct xt_operand *operand; /* whose values are being tried */
	const struct xt_scalar *left;	  /* while those of the right are */
};

static bool try_operand(const struct trial *trial);

int xt_filter_compile(const char *text, const struct xt_schema_registry *schemas,
		      struct xt_filter **out, size_t *fault_at, struct xt_error *err)
{
	struct xt_compiler compiler = { calloc(1, sizeof(struct xt_filter)), text, schemas,
					.err = err };

	if (!compiler.filter)
		return XT_FAIL_MEMORY(err);

	/* A string is never longer than its event, so running needs no more memory than this. */
	int result = xt_buffer_reserve(&compiler.filter->scratch, XT_MAX_EVENT_BYTES + 1)
			     ? 0
			     : XT_FAIL_MEMORY(err);
	if (result || xt_filter_parse(&compiler) ||
	    xt_filter_check(&compiler, compiler.filter->root)) {
		xt_filter_destroy(compiler.filter);
		*fault_at = compiler.fault_at;
		return strcmp(err->tag, "bad-filter") == 0 ? -EINVAL : -ENOMEM;
	}
	*out = compiler.filter;
	return 0;
}

void xt_filter_destroy(struct xt_filter *filter)
{
	if (!filter)
		return;
	xt_arena_release(&filter->arena);
	xt_buffer_release(&filter->scratch);
	free(filter->needs.domain_names);
	free(filter->needs.node_names);
	free(filter);
}

void xt_filter_forget_texts(struct xt_filter *filter)
{
	filter->edition++;
}

const struct xt_filter_needs *xt_filter_borrow_needs(const struct xt_filter *filter)
{
	return &filter->needs;
}

enum xt_dimension xt_unit_dimension(enum xt_unit unit)
{
	if (unit >= XT_UNIT_HZ)
		return XT_DIMENSION_RATE;
	return unit >= XT_UNIT_NS && unit <= XT_UNIT_CYCLES ? XT_DIMENSION_TIME : XT_DIMENSION_NONE;
}

static double to_real(const struct xt_scalar *number)
{
	if (number->kind == XT_SCALAR_REAL)
		return number->real;
	return number->is_negative ? (double)(int64_t)number->bits : (double)number->bits;
}

/* Into nanoseconds or hertz. Returns false for cycles of an unknown rate. */
static bool normalise(struct xt_scalar *number, uint32_t other_khz)
{
	static const uint32_t factors[XT_UNIT_COUNT] = {
		[XT_UNIT_NS] = 1, [XT_UNIT_US] = 1000,	[XT_UNIT_MS] = 1000000,
		[XT_UNIT_HZ] = 1, [XT_UNIT_KHZ] = 1000, [XT_UNIT_MHZ] = 1000000,
	};
	uint64_t magnitude = number->is_negative ? -number->bits : number->bits;
	uint32_t khz = number->khz ?: other_khz;
	bool is_cycles = number->unit == XT_UNIT_CYCLES;

	if (is_cycles && !khz)
		return false;
	if (is_cycles)
		magnitude = xt_cycles_to_ns(magnitude, khz);
	if (number->kind == XT_SCALAR_REAL ||
	    __builtin_mul_overflow(magnitude, factors[number->unit] ?: 1, &magnitude) ||
	    magnitude > INT64_MAX) {
		number->real = to_real(number) * (is_cycles ? 1e6 / khz : factors[number->unit]);
		number->kind = XT_SCALAR_REAL;
	}
	number->is_negative = number->is_negative && magnitude;
	number->bits = number->is_negative ? -magnitude : magnitude;
	return true;
}

/* Returns -1, 0, 1 or UNORDERED. A number with no unit counts in that of the other. */
static int compare_numbers(const struct xt_scalar *first, const struct xt_scalar *second)
{
	if (!first->kind || !second->kind)
		return UNORDERED;
	if (first->unit != second->unit && first->unit && second->unit) {
		struct xt_scalar a = *first;
		struct xt_scalar b = *second;

		if (xt_unit_dimension(a.unit) != xt_unit_dimension(b.unit) ||
		    !normalise(&a, b.khz) || !normalise(&b, a.khz))
			return UNORDERED;
		b.unit = a.unit;
		return compare_numbers(&a, &b);
	}
	if (first->kind == XT_SCALAR_REAL || second->kind == XT_SCALAR_REAL) {
		double a = to_real(first);
		double b = to_real(second);

		return a < b ? -1 : a > b ? 1 : a == b ? 0 : UNORDERED;
	}
	if (first->is_negative != second->is_negative)
		return first->is_negative ? -1 : 1;
	return XT_COMPARE(first->bits, second->bits);
}

static bool are_equal(const struct xt_scalar *value, const struct xt_scalar *other)
{
	const struct xt_name *flag = value->flags && other->text && other->is_lasting
					     ? xt_names_find_text(value->flags, other->text)
					     : NULL;

	if (flag)
		return value->bits == flag->value;
	if (value->kind && other->kind && compare_numbers(value, other) == 0)
		return true;
	if (value->uuid && other->text && strlen(value->uuid) == other->text_len &&
	    strncasecmp(value->uuid, other->text, other->text_len) == 0)
		return true;
	if (!value->text || !other->text || value->text_len != other->text_len)
		return false;
	return value->has_any_case ? strncasecmp(value->text, other->text, value->text_len) == 0
				   : memcmp(value->text, other->text, value->text_len) == 0;
}

static bool is_like(const struct trial *trial, const struct xt_scalar *value)
{
	const char *glob = trial->node->right.literal.text;
	int flags = value->has_any_case ? FNM_CASEFOLD : 0;

	if (!value->text)
		return false;
	if (!value->is_lasting) {
		char *copy = (char *)trial->filter->scratch.data;
		size_t len = xt_min(value->text_len, XT_MAX_EVENT_BYTES);

		/* A payload may have NULs, at which the match must not end. */
		for (size_t i = 0; i < len; i++)
			copy[i] = (char)(value->text[i] ?: '\1');
		copy[len] = '\0';
		return fnmatch(glob, copy, flags) == 0;
	}

	size_t place = ((uintptr_t)value->text * 0x9e3779b1U >> 16) % XT_GLOB_CACHE_SIZE;
	struct xt_glob_result *result = &trial->node->glob_results[place];
	if (result->text != value->text || result->edition != trial->filter->edition)
		*result = (struct xt_glob_result){ value->text, trial->filter->edition,
						   fnmatch(glob, value->text, flags) == 0 };
	return result->matches;
}

static bool compare(enum xt_operator op, const struct xt_scalar *left,
		    const struct xt_scalar *right)
{
	if (op == XT_EQUAL || op == XT_UNEQUAL)
		return are_equal(left, right) == (op == XT_EQUAL);

	int order = compare_numbers(left, right);
	if (order == 0)
		return op == XT_LESS_OR_EQUAL || op == XT_GREATER_OR_EQUAL;
	if (order == UNORDERED)
		return false;
	return (order < 0) == (op == XT_LESS || op == XT_LESS_OR_EQUAL);
}

static bool is_among(const struct xt_scalar *value, const struct xt_choice *choice)
{
	for (; choice; choice = choice->next) {
		if (choice->last ? compare(XT_GREATER_OR_EQUAL, value, &choice->first.literal) &&
					   compare(XT_LESS_OR_EQUAL, value, &choice->last->literal)
				 : are_equal(value, &choice->first.literal))
			return true;
	}
	return false;
}

static bool passes(const struct trial *trial, const struct xt_scalar *value)
{
	struct xt_node *node = trial->node;

	if (trial->left)
		return compare(node->op, trial->left, value);
	switch (node->op) {
	case XT_IS_NULL:
		return true;
	case XT_IS_TRUE:
		return value->kind ? to_real(value) != 0 : value->text_len != 0;
	case XT_LIKE:
	case XT_UNLIKE:
		return is_like(trial, value) == (node->op == XT_LIKE);
	case XT_IN:
	case XT_NOT_IN:
		return is_among(value, node->choices) == (node->op == XT_IN);
	default:
		if (node->right.origin == XT_FROM_LITERAL)
			return compare(node->op, value, &node->right.literal);
		return try_operand(&(struct trial){ trial->filter, node, trial->subject,
						    &node->right, value });
	}
}

static bool try_scalar(const struct trial *trial, const struct xt_scalar *value)
{
	const struct xt_operand *mask = trial->operand->mask;

	if (!mask)
		return (value->kind || value->text) && passes(trial, value);
	if (value->kind != XT_SCALAR_INTEGER)
		return false;

	uint64_t bits = mask->literal.bits;
	if (!mask->literal.kind) {
		const struct xt_name *flag =
			value->flags ? xt_names_find_text(value->flags, mask->literal.text) : NULL;
		if (!flag)
			return false;
		bits = flag->value;
	}
	return passes(trial, &(struct xt_scalar){ XT_SCALAR_INTEGER, .bits = value->bits & bits,
						  .flags = value->flags });
}

static void set_text(struct xt_scalar *scalar, const char *text)
{
	scalar->text = text;
	scalar->text_len = text ? strlen(text) : 0;
	scalar->is_lasting = true;
}

/* Every host has these two, though a stock capture names neither. */
static void name_domain(struct xt_scalar *scalar, const struct xt_subject *subject)
{
	const char *name = subject->borrow_domain_name(subject->context, scalar->bits);

	if (!name && scalar->bits == 0)
		name = "Domain-0";
	set_text(scalar, scalar->bits == XT_DOMAIN_IDLE ? "idle" : name);
	scalar->uuid = subject->borrow_domain_uuid(subject->context, scalar->bits);
}

static bool try_leaf(const struct trial *trial, const struct xt_value *value)
{
	const struct xt_member *member = value->member;
	struct xt_scalar scalar = { .unit = member->unit, .khz = trial->subject->host_khz };

	if (member->kind == XT_STRING) {
		scalar.text = value->text;
		scalar.text_len = value->size;
	} else if (member->kind == XT_FLOAT) {
		scalar.kind = XT_SCALAR_REAL;
		scalar.real = value->real;
	} else {
		scalar.kind = XT_SCALAR_INTEGER;
		scalar.bits = member->show == XT_SHOW_BOOL ? value->integer != 0 : value->integer;
		scalar.is_negative = member->is_signed && (int64_t)scalar.bits < 0;
	}
	if (member->names && member->names->are_flags) {
		scalar.flags = member->names;
	} else if (member->names) {
		const struct xt_name *name = xt_names_find(member->names, value->integer);

		set_text(&scalar, name ? name->text : NULL);
		scalar.has_any_case = true;
	} else if (member->show == XT_SHOW_DOMAIN) {
		name_domain(&scalar, trial->subject);
	}
	return try_scalar(trial, &scalar);
}

static bool compares_with_text(const struct xt_node *node)
{
	return !node->left.mask &&
	       (node->choices ? node->choices->first.literal.text : node->right.literal.text);
}

static bool try_payload(const struct trial *trial, const struct xt_value *array)
{
	uint8_t *bytes = trial->filter->scratch.data;
	size_t len = xt_min(array->size, XT_MAX_EVENT_BYTES);

	for (size_t i = 0; i < len; i++)
		bytes[i] = array[1 + i].integer;
	return passes(trial, &(struct xt_scalar){ .text = (const char *)bytes, .text_len = len });
}

static bool try_value(const struct trial *trial, const struct xt_value *value,
		      const struct xt_step *step);

static bool try_members(const struct trial *trial, const struct xt_value *first,
			const struct xt_value *end, const struct xt_step *step)
{
	for (const struct xt_value *value = first; value < end; value = xt_value_next(value)) {
		if (value->member->name_len == step->name_len &&
		    strcasecmp(value->member->name, step->name) == 0)
			return try_value(trial, value, step->next);
	}
	return false;
}

static bool try_value(const struct trial *trial, const struct xt_value *value,
		      const struct xt_step *step)
{
	const struct xt_value *end = xt_value_next(value);
	uint64_t index = 0;

	if (!xt_value_is_container(value))
		return !step && try_leaf(trial, value);
	if (!step && trial->node->op == XT_IS_NULL)
		return true;
	if (value->member->kind != XT_ARRAY)
		return step && step->name && try_members(trial, value + 1, end, step);
	if (!step && compares_with_text(trial->node) && xt_member_is_payload(value->member))
		return try_payload(trial, value);

	for (const struct xt_value *element = value + 1; element < end;
	     element = xt_value_next(element), index++) {
		if (step && !step->name
			    ? index == step->index && try_value(trial, element, step->next)
			    : try_value(trial, element, step))
			return true;
	}
	return false;
}

static bool try_event(const struct trial *trial)
{
	const struct xt_subject *subject = trial->subject;
	struct xt_scalar event = { XT_SCALAR_INTEGER, .bits = subject->id, .has_any_case = true };
	char id[16];

	set_text(&event, subject->borrow_event_name(subject->context));
	if (!event.text) {
		event.text = id;
		event.text_len = snprintf(id, sizeof(id), "0x%08x", subject->id);
		event.is_lasting = false;
	}
	return try_scalar(trial, &event);
}

static struct xt_scalar find_identity(const struct xt_subject *subject, enum xt_origin origin)
{
	struct xt_scalar scalar = { XT_SCALAR_NONE };

	if (origin == XT_FROM_HOST || origin == XT_FROM_NODE)
		set_text(&scalar, origin == XT_FROM_HOST ? subject->host : subject->node);
	if (origin == XT_FROM_NODE && subject->node && subject->domain != XT_SUBJECT_UNKNOWN)
		scalar.uuid = subject->borrow_domain_uuid(subject->context, subject->domain);
	if (origin < XT_FROM_DOMAIN || subject->domain == XT_SUBJECT_UNKNOWN ||
	    (origin == XT_FROM_VCPU && subject->vcpu == XT_SUBJECT_UNKNOWN))
		return scalar;

	if (origin == XT_FROM_DOMAIN_NAME) {
		set_text(&scalar, subject->borrow_domain_name(subject->context, subject->domain));
	} else if (origin == XT_FROM_DOMAIN_UUID) {
		set_text(&scalar, subject->borrow_domain_uuid(subject->context, subject->domain));
		scalar.has_any_case = true;
	} else {
		scalar.kind = XT_SCALAR_INTEGER;
		scalar.bits = origin == XT_FROM_VCPU ? subject->vcpu : subject->domain;
	}
	if (origin == XT_FROM_DOMAIN)
		name_domain(&scalar, subject);
	return scalar;
}

static bool try_operand(const struct trial *trial)
{
	const struct xt_subject *subject = trial->subject;
	enum xt_origin origin = trial->operand->origin;
	struct xt_scalar scalar = { XT_SCALAR_INTEGER, .khz = subject->cpu_khz };

	if (origin == XT_FROM_PAYLOAD) {
		const struct xt_values *values = subject->borrow_values(subject->context);

		return values && values->count &&
		       try_members(trial, values->list, values->list + values->count,
				   trial->operand->path);
	}
	if (origin == XT_FROM_EVENT)
		return try_event(trial);

	if (origin >= XT_FROM_NODE) {
		scalar = find_identity(subject, origin);
	} else if (origin == XT_FROM_TIME_NS) {
		scalar.kind = subject->cpu_khz ? XT_SCALAR_INTEGER : XT_SCALAR_NONE;
		scalar.bits = xt_cycles_to_ns(subject->time, subject->cpu_khz ?: 1);
		scalar.unit = XT_UNIT_NS;
	} else if (origin <= XT_FROM_TIME_CYCLES) {
		scalar.bits = subject->time;
		scalar.unit = XT_UNIT_CYCLES;
	} else if (origin == XT_FROM_CPU && subject->cpu == XT_SUBJECT_UNKNOWN) {
		scalar.kind = XT_SCALAR_NONE;
	} else {
		scalar.bits = origin == XT_FROM_TSC   ? subject->tsc
			      : origin == XT_FROM_CPU ? subject->cpu
						      : subject->id;
	}
	return try_scalar(trial, &scalar);
}

static bool holds(struct xt_filter *filter, struct xt_node *node, const struct xt_subject *subject)
{
	if (node->op > XT_NOT)
		return try_operand(
			       &(struct trial){ filter, node, subject, .operand = &node->left }) !=
		       (node->op == XT_IS_NULL);
	if (node->op == XT_NOT)
		return !holds(filter, node->first_child, subject);

	bool is_decisive = node->op == XT_ANY_OF;
	for (struct xt_node *child = node->first_child; child; child = child->next) {
		if (holds(filter, child, subject) == is_decisive)
			return is_decisive;
	}
	return !is_decisive;
}

bool xt_filter_matches(struct xt_filter *filter, const struct xt_subject *subject)
{
	return holds(filter, filter->root, subject);
}
