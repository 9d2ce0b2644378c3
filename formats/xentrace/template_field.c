#include "formats/xentrace/template_field.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/digits.h"
#include "formats/base/text.h"

enum {
	NUMBER_SPACE = 2 * XT_DIGITS_SPACE,
	DICTIONARY_SPACE = XT_FIELD_KEY_COUNT * NUMBER_SPACE,
	DEFAULT_PRECISION = 6,
	/* No double has more significant digits. */
	MAX_SIGNIFICANT_DIGITS = 767,
	/* A float with a lower exponent is written with that exponent. */
	MIN_PLAIN_EXPONENT = -4,
};

const char *xt_field_key_name(enum xt_field_key key)
{
	static const char *const names[XT_FIELD_KEY_COUNT] = {
		"cpu", "tsc", "event", "reltsc", "1", "2", "3", "4", "5", "6", "7",
	};

	return names[key];
}

static bool is_negative(const struct xt_field_values *values, enum xt_field_key key)
{
	return values->negative_keys >> key & 1;
}

/* Open a gap at @at in the text that ends at @end, and return the new end. */
static char *insert(char *at, char *end, char fill, size_t count)
{
	memmove(at + count, at, end - at);
	memset(at, fill, count);
	return end + count;
}

static char *pad_with_blanks(const struct xt_template_field *field, char *start, char *end,
			     size_t characters)
{
	if (characters >= field->width)
		return end;
	return insert(field->is_left_aligned ? end : start, end, ' ', field->width - characters);
}

/* The sign and the prefix lie between @start and @digits. */
static char *finish_number(const struct xt_template_field *field, char *start, char *digits,
			   char *end)
{
	size_t len = end - start;

	if (isupper(field->conversion)) {
		for (char *at = start; at < end; at++)
			*at = (char)toupper(*at);
	}
	if (field->is_zero_padded && !field->is_left_aligned && len < field->width)
		return insert(digits, end, '0', field->width - len);
	return pad_with_blanks(field, start, end, len);
}

static char *put_sign(char *out, bool is_minus, char plus)
{
	if (is_minus)
		*out++ = '-';
	else if (plus)
		*out++ = plus;
	return out;
}

static char *put_integer(char *out, const struct xt_template_field *field,
			 const struct xt_field_values *values)
{
	uint64_t magnitude = values->magnitudes[field->key];
	char base = (char)tolower(field->conversion);
	char *digits = put_sign(out, is_negative(values, field->key), field->plus);
	char *end;

	if (field->is_alternate && (base == 'x' || base == 'o')) {
		*digits++ = '0';
		*digits++ = base;
	}
	if (base == 'x')
		end = xt_put_hex(digits, magnitude);
	else if (base == 'o')
		end = digits + snprintf(digits, XT_DIGITS_SPACE, "%" PRIo64, magnitude);
	else
		end = xt_put_decimal(digits, magnitude);

	size_t count = end - digits;
	if (count < field->precision)
		end = insert(digits, end, '0', field->precision - count);
	return finish_number(field, out, digits, end);
}

static int read_exponent(const char *scientific)
{
	return (int)strtol(strchr(scientific, 'e') + 1, NULL, 10);
}

/* glibc's %#g loses its zeros when rounding carries into the exponent, as in 999999.5. */
static int print_all_significant(char *out, size_t space, int digits, double value)
{
	int len = snprintf(out, space, "%#.*e", digits - 1, value);
	int exponent = read_exponent(out);

	if (exponent < MIN_PLAIN_EXPONENT || exponent >= digits)
		return len;
	return snprintf(out, space, "%#.*f", digits - 1 - exponent, value);
}

static int print_float(char *out, const struct xt_template_field *field, double value)
{
	int precision = field->has_precision ? (int)field->precision : DEFAULT_PRECISION;
	size_t space = xt_field_space(field) - 1;

	switch (tolower(field->conversion)) {
	case 'e':
		return snprintf(out, space, field->is_alternate ? "%#.*e" : "%.*e", precision,
				value);
	case 'f':
		return snprintf(out, space, field->is_alternate ? "%#.*f" : "%.*f", precision,
				value);
	default:
		if (field->is_alternate)
			return print_all_significant(out, space, precision ? precision : 1, value);
		return snprintf(out, space, "%.*g",
				(int)xt_min((uint32_t)precision, MAX_SIGNIFICANT_DIGITS), value);
	}
}

static char *put_float(char *out, const struct xt_template_field *field,
		       const struct xt_field_values *values)
{
	bool is_seconds = xt_field_is_seconds(field);
	bool is_minus = is_seconds ? signbit(values->seconds) : is_negative(values, field->key);
	double value = is_seconds ? fabs(values->seconds) : (double)values->magnitudes[field->key];
	char *digits = put_sign(out, is_minus, field->plus);

	return finish_number(field, out, digits, digits + print_float(digits, field, value));
}

/* As %e, with the fewest digits that read back as @value, and perhaps zeros after them. */
static void print_shortest(char *out, double value)
{
	for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
		snprintf(out, XT_DIGITS_SPACE, "%.*e", digits - 1, value);

		double read_back = strtod(out, NULL);
		char *last = &out[digits];

		/* Doubles lie closer below a power of two, so the next digit up may fit instead. */
		if (read_back < value && *last != '9') {
			++*last;
			read_back = strtod(out, NULL);
		}
		if (read_back == value)
			return;
	}
}

/* Python's repr(). Seconds stay below 1e16, from which it would use an exponent too. */
static char *put_seconds(char *out, double seconds)
{
	char text[XT_DIGITS_SPACE];

	out = put_sign(out, signbit(seconds), '\0');
	print_shortest(text, fabs(seconds));

	int exponent = read_exponent(text);
	int decimals = (int)strcspn(text, "e") - 2;
	while (decimals && text[decimals + 1] == '0')
		decimals--;

	if (exponent < MIN_PLAIN_EXPONENT)
		return out + snprintf(out, XT_DIGITS_SPACE, "%.*se%03d",
				      decimals ? decimals + 2 : 1, text, exponent);
	return out + snprintf(out, XT_DIGITS_SPACE, "%.*f",
			      decimals > exponent ? decimals - exponent : 1, fabs(seconds));
}

static char *put_value(char *out, enum xt_field_key key, struct xt_field_style style,
		       const struct xt_field_values *values)
{
	if (key == XT_FIELD_TSC && style.tsc_is_seconds)
		return put_seconds(out, values->seconds);
	out = put_sign(out, is_negative(values, key), '\0');
	return xt_put_decimal(out, values->magnitudes[key]);
}

static char *put_dictionary(char *out, struct xt_field_style style,
			    const struct xt_field_values *values)
{
	for (enum xt_field_key key = 0; key < XT_FIELD_KEY_COUNT; key++) {
		out = stpcpy(out, key ? ", '" : "{'");
		out = stpcpy(out, xt_field_key_name(key));
		out = stpcpy(out, "': ");
		out = put_value(out, key, style, values);
	}
	return stpcpy(out, "}");
}

static char *put_text(char *out, const struct xt_template_field *field,
		      const struct xt_field_values *values)
{
	char *end = field->key == XT_FIELD_DICTIONARY
			    ? put_dictionary(out, field->style, values)
			    : put_value(out, field->key, field->style, values);
	size_t len =
		field->has_precision ? xt_min(end - out, field->precision) : (size_t)(end - out);

	return pad_with_blanks(field, out, out + len, len);
}

/* Returns the length, which is 0 if @character has no encoding. */
static size_t encode_utf8(char *out, uint64_t character)
{
	/* Python in a C locale writes these surrogates as the bytes that they stand for. */
	if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
		*out = (char)character;
		return 1;
	}
	if (character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
		return 0;

	size_t len = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
	for (size_t i = len - 1; i > 0; i--, character >>= 6)
		out[i] = (char)(0x80 | (character & 0x3f));
	out[0] = (char)(0xff00U >> len | character);
	return len;
}

static size_t escape_in_place(char *text, size_t len)
{
	struct xt_buffer escaped = { 0 };

	xt_text_escape(&escaped, text, len, XT_TEXT_FOR_TERMINAL);
	len = stpcpy(text, escaped.failed ? "?" : xt_buffer_borrow_text(&escaped)) - text;
	xt_buffer_release(&escaped);
	return len;
}

static char *put_character(char *out, const struct xt_template_field *field,
			   const struct xt_field_values *values)
{
	size_t len = encode_utf8(out, values->magnitudes[field->key]);

	if (!len || is_negative(values, field->key))
		return NULL;
	if (field->style.is_for_terminal)
		len = escape_in_place(out, len);
	return pad_with_blanks(field, out, out + len, 1);
}

uint64_t xt_field_space(const struct xt_template_field *field)
{
	uint64_t digits = field->precision;

	if (strchr("srac", field->conversion))
		digits = 0;
	else if (tolower(field->conversion) == 'g' && !field->is_alternate)
		digits = xt_min(digits, MAX_SIGNIFICANT_DIGITS);
	return xt_max(field->width, digits) +
	       (field->key == XT_FIELD_DICTIONARY ? DICTIONARY_SPACE : NUMBER_SPACE);
}

char *xt_field_put(char *out, const struct xt_template_field *field,
		   const struct xt_field_values *values)
{
	switch (tolower(field->conversion)) {
	case 'e':
	case 'f':
	case 'g':
		return put_float(out, field, values);
	case 's':
	case 'r':
	case 'a':
		return put_text(out, field, values);
	case 'c':
		return put_character(out, field, values);
	default:
		return put_integer(out, field, values);
	}
}
