#include "formats/xentrace/template.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "formats/base/digits.h"
#include "formats/base/units.h"

enum {
	/* Literal text is copied in whole pieces, so both buffers have one spare piece. */
	PIECE_BYTES = 32,
	MAX_SHOWN_BYTES = 60,
	/* A result of parsing, beside 0 and the negative errnos. */
	TYPE_ERROR = 1,
};

/* The shapes that nearly all fields have get a short path. */
enum shape {
	NO_FIELD,
	DECIMAL,	/* %d */
	PADDED_DECIMAL, /* %1d to %8d */
	HEX,		/* %x, and %01x to %07x */
	HEX_8,		/* %08x */
	HEX_16,		/* %016x */
	ANY_FIELD,
};

struct step {
	const char *text;
	size_t text_len;
	enum shape shape;
	struct xt_template_field field;
};

struct xt_template {
	struct step *steps;
	size_t count;
	uint64_t space; /* that a line may need */
	char text[];	/* with a newline and a spare piece after it */
};

struct parser {
	const char *at;
	const char *end; /* at the newline, which matches no part of a field */
	const char *field_start;
	/* Only the first field may take the dictionary as its value. */
	bool has_had_field;
	struct xt_error *err;
};

static bool take(struct parser *parser, char wanted)
{
	if (*parser->at != wanted)
		return false;
	parser->at++;
	return true;
}

static bool is_among(char character, const char *choices)
{
	return character && strchr(choices, character);
}

static int refuse(const struct parser *parser, const char *fault)
{
	return XT_FAIL(parser->err, EINVAL, "bad-template", "\"%.*s\" %s",
		       (int)xt_min(parser->at - parser->field_start, MAX_SHOWN_BYTES),
		       parser->field_start, fault);
}

static int parse_key(struct parser *parser, enum xt_field_key *key)
{
	const char *name = parser->at;
	const char *close = memchr(name, ')', parser->end - name);

	parser->at = close ? close + 1 : parser->end;
	if (!close)
		return refuse(parser, "lacks the \")\" after its key; write it as in %(1)d");
	for (*key = 0; *key < XT_FIELD_KEY_COUNT; ++*key) {
		const char *known = xt_field_key_name(*key);

		if (strlen(known) == (size_t)(close - name) && !memcmp(known, name, close - name))
			return 0;
	}
	return refuse(parser, "has an unknown key; use cpu, tsc, reltsc, event, or 1 to 7");
}

static void parse_flags(struct parser *parser, struct xt_template_field *field)
{
	for (; is_among(*parser->at, "-0#+ "); parser->at++) {
		char flag = *parser->at;

		field->is_left_aligned |= flag == '-';
		field->is_zero_padded |= flag == '0';
		field->is_alternate |= flag == '#';
		if (flag == '+' || (flag == ' ' && !field->plus))
			field->plus = flag;
	}
}

/* A width or a precision. A star uses up the field's one value, which must be an integer. */
static int parse_count(struct parser *parser, const struct xt_template_field *field,
		       bool *has_value, uint32_t *count)
{
	if (take(parser, '*')) {
		if (!*has_value || field->key == XT_FIELD_DICTIONARY || xt_field_is_seconds(field))
			return TYPE_ERROR;
		*has_value = false;
		return 0;
	}
	for (; isdigit((unsigned char)*parser->at); parser->at++)
		*count = xt_min(*count * (uint64_t)10 + (*parser->at - '0'), INT32_MAX);
	return 0;
}

static int parse_conversion(struct parser *parser, struct xt_template_field *field, bool has_value)
{
	if (is_among(*parser->at, "hlL"))
		parser->at++;
	if (parser->at == parser->end)
		return refuse(parser,
			      "lacks its conversion, such as d or x; write %% for a percent sign");

	field->conversion = *parser->at++;
	if (!has_value)
		return TYPE_ERROR;
	if (is_among(field->conversion, "sra"))
		return 0;
	if (!is_among(field->conversion, "diuoxXeEfFgGc"))
		return refuse(
			parser,
			"has an unknown conversion; use one of d i u o x X e E f F g G c s r a, or write %% for a percent sign");
	if (field->key == XT_FIELD_DICTIONARY)
		return TYPE_ERROR;
	return xt_field_is_seconds(field) && is_among(field->conversion, "oxXc") ? TYPE_ERROR : 0;
}

/* What follows a percent sign. Faults are found in the order in which Python finds them. */
static int parse_field(struct parser *parser, struct xt_template_field *field)
{
	bool has_key = take(parser, '(');
	bool has_value = has_key || !parser->has_had_field;

	parser->has_had_field = true;
	field->key = XT_FIELD_DICTIONARY;

	int result = has_key ? parse_key(parser, &field->key) : 0;
	if (result)
		return result;

	parse_flags(parser, field);
	result = parse_count(parser, field, &has_value, &field->width);
	if (!result && take(parser, '.')) {
		field->has_precision = true;
		result = parse_count(parser, field, &has_value, &field->precision);
	}
	return result ? result : parse_conversion(parser, field, has_value);
}

static enum shape choose_shape(const struct xt_template_field *field)
{
	if (!field->conversion)
		return NO_FIELD;
	if (field->plus || field->is_left_aligned || field->is_alternate || field->has_precision)
		return ANY_FIELD;
	if (is_among(field->conversion, "diu") && !field->width)
		return DECIMAL;
	if (is_among(field->conversion, "diu") && field->width <= 8 && !field->is_zero_padded)
		return PADDED_DECIMAL;
	if (field->conversion != 'x' || (field->width && !field->is_zero_padded))
		return ANY_FIELD;
	if (field->width < 8)
		return HEX;
	return field->width == 8 ? HEX_8 : field->width == 16 ? HEX_16 : ANY_FIELD;
}

/* A @field with no conversion is none. */
static int add_step(struct xt_template *template, const char *text, const char *text_end,
		    struct xt_template_field field, struct xt_error *err)
{
	struct step step = { text, text_end - text, choose_shape(&field), field };

	if (!XT_APPEND(template->steps, template->count, step))
		return XT_FAIL_MEMORY(err);
	template->space += step.text_len + (field.conversion ? xt_field_space(&field) : 0);
	return 0;
}

static int add_steps(struct xt_template *template, size_t len, struct xt_field_style style,
		     struct xt_error *err)
{
	struct parser parser = { .at = template->text, .end = template->text + len, .err = err };

	for (;;) {
		struct xt_template_field field = { .style = style };
		const char *text = parser.at;
		const char *percent = memchr(text, '%', parser.end - text);

		if (!percent)
			return add_step(template, text, parser.end + 1, field, err);
		parser.field_start = percent;
		parser.at = percent + 1;

		bool is_doubled = take(&parser, '%');
		int result = is_doubled ? 0 : parse_field(&parser, &field);
		if (!result)
			result = add_step(template, text, percent + is_doubled, field, err);
		if (result)
			return result;
	}
}

static int replace_with_raw_steps(struct xt_template *template, size_t len,
				  struct xt_field_style style, struct xt_error *err)
{
	struct xt_template_field dictionary = { .key = XT_FIELD_DICTIONARY,
						.conversion = 's',
						.style = style };
	const char *newline = template->text + len;

	template->count = 0;
	template->space = PIECE_BYTES;

	int result = add_step(template, template->text, newline + 1, dictionary, err);
	return result ? result
		      : add_step(template, newline, newline + 1, (struct xt_template_field){ 0 },
				 err);
}

int xt_template_compile(struct xt_span text, struct xt_field_style style, struct xt_template **out,
			struct xt_error *err)
{
	struct xt_template *template = calloc(1, sizeof(*template) + text.len + 1 + PIECE_BYTES);

	if (!template)
		return XT_FAIL_MEMORY(err);
	memcpy(template->text, text.data, text.len);
	template->text[text.len] = '\n';
	template->space = PIECE_BYTES;

	int result = add_steps(template, text.len, style, err);
	if (result == TYPE_ERROR)
		result = replace_with_raw_steps(template, text.len, style, err);
	if (!result && template->space > XT_TEMPLATE_MAX_LINE_BYTES)
		result = XT_FAIL(
			err, E2BIG, "limit",
			"a line could pass the limit of %s; use smaller widths and precisions",
			xt_format_size(XT_TEMPLATE_MAX_LINE_BYTES).text);
	if (result)
		xt_template_destroy(template);
	else
		*out = template;
	return result;
}

void xt_template_destroy(struct xt_template *template)
{
	if (template)
		free(template->steps);
	free(template);
}

static char *put_literal(char *out, const struct step *step)
{
	size_t len = step->text_len;

	memcpy(out, step->text, PIECE_BYTES);
	for (size_t done = PIECE_BYTES; done < len; done += PIECE_BYTES)
		memcpy(out + done, step->text + done, PIECE_BYTES);
	return out + len;
}

/* Of eight characters, the first @unneeded are left out as far as @width allows. */
static char *put_last(char *out, uint64_t characters, unsigned int unneeded, uint32_t width)
{
	unsigned int skipped = xt_min(unneeded, 8 - width);

	xt_store_digits(out, characters >> 8 * skipped);
	return out + 8 - skipped;
}

static char *put_padded_decimal(char *out, uint32_t value, uint32_t width)
{
	uint64_t digits = xt_spread_decimal(value);
	unsigned int zeros = __builtin_ctzll(digits | (uint64_t)1 << 56) / 8;
	uint64_t blanks = 0x2020202020202020;

	/* The bits of a blank are among those of a zero. */
	return put_last(out, digits | blanks | XT_ZERO_DIGITS << 8 * zeros, zeros, width);
}

/* Returns NULL as xt_field_put() does. */
static char *put_field(char *out, const struct step *step, const struct xt_field_values *values)
{
	const struct xt_template_field *field = &step->field;

	if (step->shape == NO_FIELD)
		return out;
	if (step->shape == ANY_FIELD || values->negative_keys)
		return xt_field_put(out, field, values);

	uint64_t value = values->magnitudes[field->key];
	if (step->shape == DECIMAL && value < 10) {
		*out = (char)('0' + value);
		return out + 1;
	}
	if (step->shape == HEX_8 && value <= UINT32_MAX)
		return xt_put_hex8(out, value);
	if (step->shape == HEX && value <= UINT32_MAX)
		return put_last(out, xt_spread_hex(value), __builtin_clz(value | 1) / 4,
				field->width);
	if (step->shape == HEX || step->shape == HEX_8)
		return xt_put_hex(out, value);
	if (step->shape == HEX_16)
		return xt_put_hex8(xt_put_hex8(out, value >> 32), (uint32_t)value);
	if (step->shape == PADDED_DECIMAL && value < XT_TEN_TO_THE_8)
		return put_padded_decimal(out, value, field->width);
	return xt_put_decimal(out, value);
}

static int refuse_character(enum xt_field_key key, const struct xt_field_values *values,
			    struct xt_error *err)
{
	return XT_FAIL(err, ERANGE, "bad-character",
		       "%%(%s)c met the value %s%#" PRIx64
		       ", which is not a character; print it with d or x",
		       xt_field_key_name(key), values->negative_keys >> key & 1 ? "-" : "",
		       values->magnitudes[key]);
}

int xt_template_run(const struct xt_template *template, const struct xt_field_values *values,
		    struct xt_buffer *out, struct xt_error *err)
{
	char *start = (char *)xt_buffer_reserve(out, template->space);
	const struct step *end = template->steps + template->count;
	char *at = start;

	if (!start)
		return XT_FAIL_MEMORY(err);
	for (const struct step *step = template->steps; step < end; step++) {
		at = put_field(put_literal(at, step), step, values);
		if (!at)
			return refuse_character(step->field.key, values, err);
	}
	out->len += at - start;
	return 0;
}
