#include "formats/xentrace/defs_id.h"

#include <ctype.h>
#include <string.h>

enum {
	MAX_WAITING_OPERATORS = 200,
	MAX_SHOWN_BYTES = 60,
};

enum operation {
	OPEN,
	OR,
	XOR,
	AND,
	SHIFT_LEFT,
	SHIFT_RIGHT,
	ADD,
	SUBTRACT,
	POWER,
	MULTIPLY,
	DIVIDE,
	REMAINDER,
	KEEP_SIGN,
	NEGATE,
	INVERT,
	OPERATION_COUNT,
};

/* "**" stands before "*", since the first match is taken. */
static const struct {
	const char *formatting;
	int precedence;
	bool is_prefix;
} operators[OPERATION_COUNT] = {
	[OPEN] = { "(", 0, true },	   [OR] = { "|", 1, false },
	[XOR] = { "^", 2, false },	   [AND] = { "&", 3, false },
	[SHIFT_LEFT] = { "<<", 4, false }, [SHIFT_RIGHT] = { ">>", 4, false },
	[ADD] = { "+", 5, false },	   [SUBTRACT] = { "-", 5, false },
	[POWER] = { "**", 8, false },	   [MULTIPLY] = { "*", 6, false },
	[DIVIDE] = { "//", 6, false },	   [REMAINDER] = { "%", 6, false },
	[KEEP_SIGN] = { "+", 7, true },	   [NEGATE] = { "-", 7, true },
	[INVERT] = { "~", 7, true },
};

#define NOT_A_NUMBER "is not a number; write one such as 0x21001 or 135169, as code is never run"
#define LEADING_ZERO "could be octal or decimal; begin it with 0x or 0o, or drop the leading zero"
#define NO_RESULT "has no result among the integers of 64 bits; write the number itself"
#define TOO_DEEP "is nested too deeply; write the number itself"

/* An operator waits, with its left operand, until one follows that binds no tighter. */
struct evaluation {
	const uint8_t *at;
	const uint8_t *end;
	const char *fault;
	int64_t value;
	size_t waiting_count;
	struct {
		enum operation operation;
		int64_t left;
	} waiting[MAX_WAITING_OPERATORS];
};

static bool refuse(struct evaluation *state, const char *fault)
{
	state->fault = fault;
	return false;
}

static bool take(struct evaluation *state, const char *formatting)
{
	size_t len = strlen(formatting);

	if ((size_t)(state->end - state->at) < len ||
	    strncasecmp((const char *)state->at, formatting, len) != 0)
		return false;
	state->at += len;
	return true;
}

static bool take_operator(struct evaluation *state, bool is_prefix, enum operation *operation)
{
	for (*operation = OPEN; *operation < OPERATION_COUNT; ++*operation) {
		if (operators[*operation].is_prefix == is_prefix &&
		    take(state, operators[*operation].formatting))
			return true;
	}
	return false;
}

/* One underscore may stand before a digit. Returns the digit's value, or -1. */
static int take_digit(struct evaluation *state, int base)
{
	const uint8_t *at = state->at + (state->at < state->end && *state->at == '_');

	if (at == state->end || !isxdigit(*at))
		return -1;

	int digit = isdigit(*at) ? *at - '0' : tolower(*at) - 'a' + 10;
	if (digit >= base)
		return -1;
	state->at = at + 1;
	return digit;
}

static bool take_literal(struct evaluation *state, bool is_first)
{
	if (state->at == state->end || !isdigit(*state->at))
		return refuse(state, NOT_A_NUMBER);

	bool begins_with_zero = *state->at == '0';
	int base = take(state, "0x") ? 16 : take(state, "0o") ? 8 : take(state, "0b") ? 2 : 10;
	int digit = take_digit(state, base);
	bool is_huge = false;

	if (digit < 0)
		return refuse(state, NOT_A_NUMBER);
	for (state->value = 0; digit >= 0; digit = take_digit(state, base)) {
		is_huge = is_huge || state->value > (INT64_MAX - digit) / base;
		state->value = is_huge ? INT64_MAX : state->value * base + digit;
	}
	if (base == 10 && begins_with_zero && state->value)
		return refuse(state, LEADING_ZERO);
	if (is_huge && !(is_first && state->at == state->end))
		return refuse(state, NO_RESULT);
	return true;
}

static bool raise_to(int64_t base, int64_t exponent, int64_t *result)
{
	if (exponent < 0)
		return false;
	for (*result = 1; exponent; exponent /= 2) {
		if (exponent % 2 && __builtin_mul_overflow(*result, base, result))
			return false;
		if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
			return false;
	}
	return true;
}

/* Python rounds a quotient down, where C rounds towards zero. */
static bool divide(int64_t left, int64_t right, int64_t *quotient, int64_t *remainder)
{
	if (!right || (left == INT64_MIN && right == -1))
		return false;
	*quotient = left / right;
	*remainder = left % right;
	if (*remainder && (*remainder < 0) != (right < 0)) {
		*quotient -= 1;
		*remainder += right;
	}
	return true;
}

/* For a prefix, @left is 0. */
static bool calculate(enum operation operation, int64_t left, int64_t right, int64_t *result)
{
	int64_t other = 0;

	switch (operation) {
	case OR:
		*result = left | right;
		return true;
	case XOR:
		*result = left ^ right;
		return true;
	case AND:
		*result = left & right;
		return true;
	case INVERT:
		*result = ~right;
		return true;
	case SHIFT_LEFT:
		return raise_to(2, right, &other) && !__builtin_mul_overflow(left, other, result);
	case SHIFT_RIGHT:
		*result = left >> xt_min(right, 63);
		return right >= 0;
	case SUBTRACT:
	case NEGATE:
		return !__builtin_sub_overflow(left, right, result);
	case MULTIPLY:
		return !__builtin_mul_overflow(left, right, result);
	case DIVIDE:
		return divide(left, right, result, &other);
	case REMAINDER:
		return divide(left, right, &other, result);
	case POWER:
		return raise_to(left, right, result);
	default:
		return !__builtin_add_overflow(left, right, result);
	}
}

static bool postpone(struct evaluation *state, enum operation operation, int64_t left)
{
	if (state->waiting_count == MAX_WAITING_OPERATORS)
		return refuse(state, TOO_DEEP);
	state->waiting[state->waiting_count].operation = operation;
	state->waiting[state->waiting_count++].left = left;
	return true;
}

/* Apply the waiting operators that bind at least as tightly as @precedence. */
static bool settle(struct evaluation *state, int precedence)
{
	for (; state->waiting_count; state->waiting_count--) {
		size_t last = state->waiting_count - 1;
		enum operation operation = state->waiting[last].operation;

		if (operators[operation].precedence < precedence)
			break;
		if (!calculate(operation, state->waiting[last].left, state->value, &state->value))
			return refuse(state, NO_RESULT);
	}
	return true;
}

/* Prefixes, a literal, and the parentheses that close after it. */
static bool take_operand(struct evaluation *state)
{
	enum operation prefix;

	while (take_operator(state, true, &prefix)) {
		if (!postpone(state, prefix, 0))
			return false;
	}
	if (!take_literal(state, !state->waiting_count))
		return false;
	while (take(state, ")")) {
		if (!settle(state, operators[OR].precedence))
			return false;
		if (!state->waiting_count)
			return refuse(state, NOT_A_NUMBER);
		state->waiting_count--;
	}
	return true;
}

static bool evaluate(struct evaluation *state)
{
	enum operation infix;

	if (!take_operand(state))
		return false;
	while (take_operator(state, false, &infix)) {
		/* Powers group from the right. */
		if (!settle(state, operators[infix].precedence + (infix == POWER)) ||
		    !postpone(state, infix, state->value) || !take_operand(state))
			return false;
	}
	if (state->at < state->end)
		return refuse(state, NOT_A_NUMBER);
	if (!settle(state, operators[OR].precedence))
		return false;
	return state->waiting_count ? refuse(state, NOT_A_NUMBER) : true;
}

int xt_defs_id_parse(struct xt_span text, int64_t *id, struct xt_error *err)
{
	const uint8_t *comment = memchr(text.data, '#', text.len);
	struct evaluation state = {
		.at = text.data,
		.end = comment ? comment : text.data + text.len,
	};

	if (!evaluate(&state))
		return XT_FAIL(err, EINVAL, "bad-id", "the id \"%.*s\" %s",
			       (int)xt_min(text.len, MAX_SHOWN_BYTES), text.data, state.fault);
	*id = state.value;
	return 0;
}
