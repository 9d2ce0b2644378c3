/*
 * This runs for every line of a dump, so it writes through a pointer, after making sure once for
 * each value that there is room. Only strings, flags and domains' names can be long.
 */
#include "formats/types/value_format.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/digits.h"
#include "formats/base/text.h"

enum {
	/* For a name, its punctuation, and a number or an enum's name. */
	VALUE_SPACE = 2 * (XT_MAX_NAME_BYTES + 1) + 2 * XT_DIGITS_SPACE,
	REAL_SPACE = 32,
	/* What JSON's readers hold exactly. */
	EXACT_BITS = 53,
};

struct formatter {
	struct xt_buffer *out;
	const struct xt_domain_namer *namer;
	/* How often a quote is written: never in text, once in JSON, and twice within CSV. */
	unsigned int quotes;
};

static inline char *put_quote(char *at, unsigned int quotes)
{
	at[0] = '"';
	at[1] = '"';
	return at + quotes;
}

static inline char *put_short_text(char *at, const char *text)
{
	while (*text)
		*at++ = *text++;
	return at;
}

static inline char *put_signed(char *at, const struct xt_value *value, uint64_t *magnitude)
{
	bool is_negative = value->member->is_signed && (int64_t)value->integer < 0;

	*magnitude = is_negative ? -value->integer : value->integer;
	*at = '-';
	return at + is_negative;
}

/* In the largest unit that leaves a whole part, with every digit that is not a trailing zero. */
static char *put_duration(char *at, uint64_t amount, enum xt_unit unit)
{
	static const char *const names[] = { "ns", "us", "ms", "s" };
	size_t step = unit - XT_UNIT_NS;
	uint64_t scale = 1;

	for (; step + 1 < XT_COUNT(names) && amount >= 1000 * scale; step++)
		scale *= 1000;
	at = xt_put_decimal(at, amount / scale);
	if (amount % scale) {
		/* Adding the scale keeps the leading zeros, and the point takes its 1's place. */
		char *point = at;

		at = xt_put_decimal(at, amount % scale + scale);
		*point = '.';
		while (at[-1] == '0')
			at--;
	}
	return put_short_text(at, names[step]);
}

/* A negative number is shown as the bits that it has. */
static inline char *put_hex(char *at, const struct xt_value *value)
{
	unsigned int spare = 64 - xt_member_bits(value->member, sizeof(uint64_t));

	*at++ = '0';
	*at++ = 'x';
	return xt_put_hex(at, value->integer << spare >> spare);
}

static inline char *put_text_number(char *at, const struct xt_value *value)
{
	const struct xt_member *member = value->member;
	uint64_t magnitude = 0;

	if (member->show == XT_SHOW_HEX || member->show == XT_SHOW_ADDRESS)
		return put_hex(at, value);
	at = put_signed(at, value, &magnitude);
	if (member->unit >= XT_UNIT_NS && member->unit <= XT_UNIT_MS)
		return put_duration(at, magnitude, member->unit);
	at = xt_put_decimal(at, magnitude);
	return member->unit ? put_short_text(at, xt_unit_words[member->unit]) : at;
}

static inline char *put_json_number(char *at, const struct xt_value *value, unsigned int quotes)
{
	const struct xt_member *member = value->member;
	uint64_t magnitude = 0;

	if (member->show == XT_SHOW_ADDRESS ||
	    (member->show == XT_SHOW_HEX && xt_member_bits(member, sizeof(uint64_t)) > EXACT_BITS))
		return put_quote(put_hex(put_quote(at, quotes), value), quotes);

	quotes = member->show == XT_SHOW_TSC ? quotes : 0;
	at = put_signed(put_quote(at, quotes), value, &magnitude);
	return put_quote(xt_put_decimal(at, magnitude), quotes);
}

static inline char *put_word(char *at, const char *word, unsigned int quotes)
{
	return put_quote(put_short_text(put_quote(at, quotes), word), quotes);
}

static inline char *put_integer(char *at, const struct xt_value *value, unsigned int quotes)
{
	const struct xt_member *member = value->member;
	const struct xt_name *name =
		member->names ? xt_names_find(member->names, value->integer) : NULL;

	if (name)
		return put_word(at, name->text, quotes);
	if (member->show == XT_SHOW_BOOL)
		return put_short_text(at, value->integer ? "true" : "false");
	return quotes ? put_json_number(at, value, quotes) : put_text_number(at, value);
}

/* With the fewest digits that read back the same. JSON has no numbers for NaN and infinity. */
static char *put_real(char *at, const struct xt_value *value, unsigned int quotes)
{
	bool is_narrow = value->member->width == 32;
	double real = value->real;
	int len = 0;

	if (!isfinite(real))
		return put_word(at, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf", quotes);
	for (int digits = is_narrow ? 6 : 15; digits <= 17; digits++) {
		len = snprintf(at, REAL_SPACE, "%.*g", digits, real);
		if ((is_narrow ? strtof(at, NULL) : strtod(at, NULL)) == real)
			break;
	}
	return put_short_text(at + len, quotes ? "" : xt_unit_words[value->member->unit]);
}

static void add_flag(const struct formatter *formatter, const char *text, bool is_first)
{
	char *at = (char *)xt_buffer_reserve(formatter->out, VALUE_SPACE);
	if (!at)
		return;

	*at = formatter->quotes ? ',' : '|';
	at = put_word(at + !is_first, text, formatter->quotes);
	formatter->out->len = at - (char *)formatter->out->data;
}

static void add_flags(const struct formatter *formatter, const struct xt_value *value)
{
	const struct xt_names *names = value->member->names;
	uint64_t left = value->integer;

	if (formatter->quotes || !left)
		xt_buffer_add(formatter->out, formatter->quotes ? "[" : "0", 1);
	for (size_t i = 0; left && i < names->count; i++) {
		if (!(left & names->list[i].value))
			continue;
		add_flag(formatter, names->list[i].text, left == value->integer);
		left &= ~names->list[i].value;
	}
	if (left) {
		char unnamed[2 + XT_DIGITS_SPACE] = "0x";

		*xt_put_hex(unnamed + 2, left) = '\0';
		add_flag(formatter, unnamed, left == value->integer);
	}
	if (formatter->quotes)
		xt_buffer_add(formatter->out, "]", 1);
}

static inline char *put_key(char *at, const struct xt_member *member, unsigned int quotes)
{
	if (!member->name)
		return at;
	at = put_quote(mempcpy(put_quote(at, quotes), member->name, member->name_len), quotes);
	*at = quotes ? ':' : '=';
	return at + 1;
}

static void add_string(const struct formatter *formatter, const struct xt_value *value)
{
	struct xt_buffer quoted = { 0 };

	xt_text_quote(&quoted, value->text, value->size,
		      formatter->quotes ? XT_TEXT_FOR_JSON : XT_TEXT_FOR_TERMINAL);
	for (size_t i = 0; i < quoted.len; i++) {
		xt_buffer_add(formatter->out, &quoted.data[i], 1);
		if (quoted.data[i] == '"' && formatter->quotes == 2)
			xt_buffer_add(formatter->out, "\"", 1);
	}
	formatter->out->failed |= quoted.failed;
	xt_buffer_release(&quoted);
}

static void add_payload(struct xt_buffer *out, const struct xt_value *array)
{
	struct xt_buffer bytes = { 0 };

	for (size_t i = 1; i <= array->size; i++)
		xt_buffer_add(&bytes, &(uint8_t){ array[i].integer }, 1);
	xt_text_quote(out, xt_buffer_borrow_text(&bytes), bytes.len, XT_TEXT_FOR_TERMINAL);
	out->failed |= bytes.failed;
	xt_buffer_release(&bytes);
}

static void format_list(const struct formatter *formatter, const struct xt_value *first,
			const struct xt_value *end, char separator);

/* A value for which VALUE_SPACE may not do. */
static void format_long(const struct formatter *formatter, const struct xt_value *value)
{
	bool is_array = value->member->kind == XT_ARRAY;

	if (value->member->kind == XT_STRING) {
		add_string(formatter, value);
	} else if (!formatter->quotes && xt_member_is_payload(value->member)) {
		add_payload(formatter->out, value);
	} else if (xt_value_is_container(value)) {
		xt_buffer_add(formatter->out, is_array ? "[" : "{", 1);
		format_list(formatter, value + 1, xt_value_next(value),
			    is_array || formatter->quotes ? ',' : ' ');
		xt_buffer_add(formatter->out, is_array ? "]" : "}", 1);
	} else {
		add_flags(formatter, value);
	}
}

static void format_list(const struct formatter *formatter, const struct xt_value *first,
			const struct xt_value *end, char separator)
{
	struct xt_buffer *out = formatter->out;
	unsigned int quotes = formatter->quotes;

	for (const struct xt_value *value = first; value < end; value = xt_value_next(value)) {
		const struct xt_member *member = value->member;
		bool is_long =
			member->kind > XT_FLOAT || (member->names && member->names->are_flags);
		const char *domain = NULL;
		char *at = (char *)xt_buffer_reserve(out, VALUE_SPACE);

		if (!at)
			return;
		if (member->show == XT_SHOW_DOMAIN && !quotes)
			domain =
				formatter->namer->borrow(formatter->namer->context, value->integer);
		*at = separator;
		at = put_key(at + (value != first), member, quotes);
		if (!is_long && !domain)
			at = member->kind == XT_FLOAT ? put_real(at, value, quotes)
						      : put_integer(at, value, quotes);
		out->len = at - (char *)out->data;
		if (domain)
			xt_buffer_add(out, domain, strlen(domain));
		else if (is_long)
			format_long(formatter, value);
	}
}

void xt_values_format_text(const struct xt_values *values, const struct xt_domain_namer *namer,
			   struct xt_buffer *out)
{
	if (!values->count)
		return;
	xt_buffer_add(out, " ", 1);
	format_list(&(struct formatter){ out, namer, 0 }, values->list,
		    values->list + values->count, ' ');
}

void xt_values_format_json(const struct xt_values *values, bool is_in_csv, struct xt_buffer *out)
{
	xt_buffer_add(out, "{", 1);
	if (values->count)
		format_list(&(struct formatter){ out, NULL, is_in_csv ? 2 : 1 }, values->list,
			    values->list + values->count, ',');
	xt_buffer_add(out, "}", 1);
}
