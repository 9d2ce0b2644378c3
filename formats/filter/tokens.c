#include "formats/filter/tokens.h"

#include <ctype.h>
#include <stdlib.h>

/* A decimal fraction has at most this denominator, so that 1.1s is exact. */
#define FINEST_FRACTION ((uint64_t)1000000000)

/* Longer signs come first, since the first match is taken. */
static const char *const signs[] = { "&&", "||", "==", "!=", "<=", ">=", "!~", "..", "<", ">", "!",
				     "~",  "&",	 "(",  ")",  "{",  "}",	 "[",  "]",  ",", "." };

static const struct suffix {
	const char *name;
	uint64_t factor;
	enum xt_unit unit;
} suffixes[] = {
	{ "", 1, XT_UNIT_NONE },
	{ "ns", 1, XT_UNIT_NS },
	{ "us", 1000, XT_UNIT_NS },
	{ "µs", 1000, XT_UNIT_NS },
	{ "ms", XT_NS_PER_MS, XT_UNIT_NS },
	{ "s", XT_NS_PER_S, XT_UNIT_NS },
	{ "min", 60 * XT_NS_PER_S, XT_UNIT_NS },
	{ "h", 3600 * XT_NS_PER_S, XT_UNIT_NS },
	{ "cycles", 1, XT_UNIT_CYCLES },
	{ "bytes", 1, XT_UNIT_NONE },
	{ "K", XT_KIB, XT_UNIT_NONE },
	{ "KB", XT_KIB, XT_UNIT_NONE },
	{ "KiB", XT_KIB, XT_UNIT_NONE },
	{ "M", XT_MIB, XT_UNIT_NONE },
	{ "MB", XT_MIB, XT_UNIT_NONE },
	{ "MiB", XT_MIB, XT_UNIT_NONE },
	{ "G", XT_GIB, XT_UNIT_NONE },
	{ "GB", XT_GIB, XT_UNIT_NONE },
	{ "GiB", XT_GIB, XT_UNIT_NONE },
	{ "Hz", 1, XT_UNIT_HZ },
	{ "kHz", 1000, XT_UNIT_HZ },
	{ "MHz", 1000000, XT_UNIT_HZ },
	{ "GHz", 1000000000, XT_UNIT_HZ },
};

bool xt_token_is(const struct xt_compiler *compiler, const struct xt_token *token, const char *word)
{
	return token->kind != XT_TOKEN_LITERAL && token->len == strlen(word) &&
	       strncasecmp(compiler->text + token->at, word, token->len) == 0;
}

static const struct suffix *find_suffix(const char *text, size_t len)
{
	for (size_t i = 0; i < XT_COUNT(suffixes); i++) {
		if (strlen(suffixes[i].name) == len &&
		    strncasecmp(suffixes[i].name, text, len) == 0)
			return &suffixes[i];
	}
	return NULL;
}

static size_t measure_suffix(const char *text)
{
	size_t micro = strncmp(text, "µ", strlen("µ")) == 0 ? strlen("µ") : 0;

	return micro + strspn(text + micro, XT_WORD_CHARACTERS);
}

/* Multiply by @factor and add the decimals, if that makes a whole number. */
static bool scale_exactly(uint64_t *whole, const char *decimals, size_t count, uint64_t factor)
{
	uint64_t fraction = 0;
	uint64_t denominator = 1;

	for (size_t i = 0; i < count; i++) {
		if (denominator == FINEST_FRACTION)
			return false;
		fraction = 10 * fraction + (decimals[i] - '0');
		denominator *= 10;
	}

	uint64_t rest = factor % denominator * fraction;
	return rest % denominator == 0 && !__builtin_mul_overflow(*whole, factor, whole) &&
	       !__builtin_add_overflow(*whole, factor / denominator * fraction + rest / denominator,
				       whole);
}

/* Returns where the unit ends, which a space may come before; or NULL after an error. */
static const char *take_suffix(struct xt_compiler *compiler, const char *text,
			       const struct suffix **suffix)
{
	const char *spaced = text + strspn(text, " ");

	*suffix = find_suffix(spaced, measure_suffix(spaced));
	if (*suffix && *(*suffix)->name)
		text = spaced;

	size_t len = measure_suffix(text);
	*suffix = find_suffix(text, len);
	/* Refuse "m", which means minutes in options and would be taken for M here. */
	if (*suffix && !(len == 1 && *text == 'm'))
		return text + len;
	(void)XT_FILTER_FAIL(
		compiler, text - compiler->text,
		"\"%.*s\" is not a unit; there are ns, us, ms, s, min, h, cycles, K, M, G, and Hz to GHz",
		(int)xt_min(len, 32), text);
	return NULL;
}

static int take_number(struct xt_compiler *compiler, struct xt_token *token)
{
	const char *start = compiler->text + token->at;
	const char *digits = start + (*start == '-');
	bool is_hex = strncasecmp(digits, "0x", 2) == 0 && isxdigit((unsigned char)digits[2]);
	struct xt_scalar *number = &token->literal;
	const struct suffix *suffix = NULL;
	char *end = NULL;

	errno = 0;
	uint64_t whole = strtoull(digits, &end, is_hex ? 16 : 10);
	bool is_too_large = errno;
	const char *decimals = end + 1;
	size_t decimal_count = !is_hex && *end == '.' ? strspn(decimals, XT_DIGITS) : 0;
	const char *after =
		take_suffix(compiler, decimal_count ? decimals + decimal_count : end, &suffix);
	if (!after)
		return -EINVAL;

	token->len = after - start;
	*number = (struct xt_scalar){ XT_SCALAR_INTEGER, .unit = suffix->unit };
	if (!is_too_large && scale_exactly(&whole, decimals, decimal_count, suffix->factor) &&
	    (digits == start || whole <= (uint64_t)INT64_MAX + 1)) {
		number->is_negative = digits != start && whole;
		number->bits = number->is_negative ? -whole : whole;
		return 0;
	}
	if (!decimal_count)
		return XT_FILTER_FAIL(compiler, token->at, "this number does not fit 64 bits");
	number->kind = XT_SCALAR_REAL;
	number->real = strtod(start, NULL) * (double)suffix->factor;
	return 0;
}

/* JSON gives addresses as texts, and people paste them. */
static void find_number_in_text(struct xt_scalar *literal)
{
	bool is_hex = strncasecmp(literal->text, "0x", 2) == 0;
	char *end = NULL;

	errno = 0;
	literal->bits = strtoull(literal->text, &end, is_hex ? 16 : 10);
	if (isdigit((unsigned char)*literal->text) && !*end && !errno)
		literal->kind = XT_SCALAR_INTEGER;
}

/* A backslash stays, for globs, unless it is before the quote or another backslash. */
static int take_text(struct xt_compiler *compiler, struct xt_token *token)
{
	const char *start = compiler->text + token->at;
	const char *at = start + 1;
	struct xt_buffer *text = &compiler->filter->scratch;

	for (text->len = 0; *at != *start; at++) {
		if (!*at)
			return XT_FILTER_FAIL(compiler, token->at, "this text has no closing %c",
					      *start);
		at += *at == '\\' && (at[1] == *start || at[1] == '\\');
		xt_buffer_add(text, at, 1);
	}
	token->len = at + 1 - start;
	token->literal = (struct xt_scalar){
		.text = xt_arena_copy_text(&compiler->filter->arena, xt_buffer_borrow_text(text),
					   text->failed ? 0 : text->len),
		.text_len = text->len,
		.is_lasting = true,
	};
	if (!token->literal.text || text->failed)
		return XT_FAIL_MEMORY(compiler->err);
	find_number_in_text(&token->literal);
	return 0;
}

static int take_sign(struct xt_compiler *compiler, struct xt_token *token)
{
	const char *start = compiler->text + token->at;

	for (size_t i = 0; i < XT_COUNT(signs); i++) {
		token->len = strlen(signs[i]);
		if (strncmp(start, signs[i], token->len) == 0)
			return 0;
	}
	if (*start == '=' || *start == '|')
		return XT_FILTER_FAIL(compiler, token->at, "there is no %c; did you mean \"%s\"?",
				      *start,
				      *start == '|'	? "||"
				      : start[1] == '~' ? "~"
							: "==");
	return XT_FILTER_FAIL(
		compiler, token->at,
		"this character means nothing here; put text and globs in straight quotes");
}

int xt_token_advance(struct xt_compiler *compiler, struct xt_token *token)
{
	const char *start = compiler->text + token->at + token->len;

	start += strspn(start, " \t\r\n");
	*token = (struct xt_token){ .at = start - compiler->text };
	if (!*start)
		return 0;
	if (strspn(start, XT_LETTERS "_")) {
		token->kind = XT_TOKEN_NAME;
		token->len = strspn(start, XT_WORD_CHARACTERS);
		return 0;
	}

	token->kind = XT_TOKEN_LITERAL;
	if (isdigit((unsigned char)start[*start == '-']))
		return take_number(compiler, token);
	if (*start == '"' || *start == '\'')
		return take_text(compiler, token);
	token->kind = XT_TOKEN_SIGN;
	return take_sign(compiler, token);
}
