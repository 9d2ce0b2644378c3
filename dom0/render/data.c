/* Results as JSON and CSV, which have the same keys. */
#include <inttypes.h>
#include <math.h>

#include "dom0/render/render.h"
#include "formats/base/digits.h"
#include "formats/base/text.h"

enum {
	MAX_PARTS = 4,
};

/* A cell may stand for several keys. */
struct part {
	char key[96];
	enum {
		PART_NULL,
		PART_INTEGER,
		PART_UNSIGNED,
		PART_REAL,
		PART_BOOL,
		PART_TEXT,
		PART_ADDRESS,
	} kind;
	int64_t integer;
	double real;
	const char *text;
};

static struct part make_part(const char *key, const char *suffix, bool is_known, struct part value)
{
	struct part part = is_known ? value : (struct part){ .kind = PART_NULL };

	snprintf(part.key, sizeof(part.key), "%s%s", key, suffix);
	return part;
}

static struct part make_text(const char *key, const char *suffix, const char *text)
{
	return make_part(key, suffix, text, (struct part){ .kind = PART_TEXT, .text = text });
}

static struct part make_integer(const char *key, const char *suffix, bool is_known, int64_t integer)
{
	return make_part(key, suffix, is_known,
			 (struct part){ .kind = PART_INTEGER, .integer = integer });
}

static size_t split_domain(const char *key, const struct xt_cell *cell, struct part *parts)
{
	bool is_subject = strcmp(key, "domain") == 0;
	size_t count = 0;

	if (is_subject)
		parts[count++] = make_text("host", "", cell->host);
	parts[count++] = make_integer(key, "", cell->given.is_known, cell->given.who.domain);
	parts[count++] =
		make_text(is_subject ? "" : key, is_subject ? "name" : "_name", cell->name);
	if (is_subject)
		parts[count++] = make_text("uuid", "", cell->uuid);
	return count;
}

static size_t split(const struct xtp_column *column, const struct xt_cell *cell, struct part *parts)
{
	const struct xtp_cell *given = &cell->given;
	const char *key = column->key;
	enum xtp_type type = column->type;
	struct part value = { .kind = PART_INTEGER,
			      .integer = (int64_t)given->number,
			      .real = given->real };

	if (column->flags & XT_ONLY_IN_TEXT)
		return 0;
	if (type == XTP_DOMAIN)
		return split_domain(key, cell, parts);
	if (type == XTP_DURATION || type == XTP_TIME) {
		parts[0] = make_integer(key, "_ns", cell->has_ns, cell->ns);
		parts[1] = make_part(key, "_cycles", given->is_known, value);
		return 2;
	}
	if (type == XTP_SHARE || type == XTP_REAL)
		value.kind = isfinite(given->real) ? PART_REAL : PART_NULL;
	else if (type == XTP_COUNT)
		value.kind = PART_UNSIGNED;
	else if (type == XTP_BOOL || type == XTP_ADDRESS)
		value.kind = type == XTP_BOOL ? PART_BOOL : PART_ADDRESS;
	else if (type == XTP_TEXT || type == XTP_HOST)
		value = make_text(key, "", type == XTP_HOST ? cell->host : given->text);
	parts[0] = make_part(key, "", given->is_known, value);
	return 1;
}

static json_t *make_unsigned(uint64_t number)
{
	char digits[XT_DIGITS_SPACE];

	if (number <= INT64_MAX)
		return json_integer((json_int_t)number);
	return xt_json_verbatim(
		(struct xt_span){ (uint8_t *)digits, xt_put_decimal(digits, number) - digits });
}

static json_t *make_json(const struct part *part)
{
	switch (part->kind) {
	case PART_UNSIGNED:
		return make_unsigned(part->integer);
	case PART_INTEGER:
		return json_integer(part->integer);
	case PART_REAL:
		return json_real(part->real);
	case PART_BOOL:
		return json_boolean(part->integer);
	case PART_TEXT:
		return xt_json_text(part->text);
	case PART_ADDRESS:
		return json_sprintf("0x%" PRIx64, (uint64_t)part->integer);
	default:
		return json_null();
	}
}

static void set_row(struct xt_json *json, json_t *object, const struct xtp_table *table,
		    const struct xt_cell *row)
{
	for (size_t i = 0; i < table->column_count; i++) {
		struct part parts[MAX_PARTS];
		size_t count = split(&table->layout.columns[i], &row[i], parts);

		for (size_t k = 0; k < count; k++)
			xt_json_set(json, object, parts[k].key, make_json(&parts[k]));
	}
}

static void set_section(struct xt_json *json, json_t *object, const struct xt_section *section)
{
	json_t *lines = NULL;

	for (const struct xtp_table *item = section->first; item; item = item->next) {
		if (item->line) {
			lines = lines ?: xt_json_set(json, object, "text", json_array());
			xt_json_append(json, lines, xt_json_text(item->line));
		}
		if (!item->layout.name)
			continue;

		bool are_facts = item->layout.shape == XTP_FACTS;
		json_t *list = are_facts
				       ? NULL
				       : xt_json_set(json, object, item->layout.name, json_array());
		for (size_t row = 0; row < item->row_count; row++) {
			struct part parts[MAX_PARTS];

			if (item->layout.shape != XTP_LIST)
				set_row(json,
					are_facts ? object
						  : xt_json_append(json, list, json_object()),
					item, item->rows[row]);
			else if (split(item->layout.columns, item->rows[row], parts))
				xt_json_append(json, list, make_json(parts));
		}
	}
}

void xt_render_json(const struct xt_results *results, struct xt_json *json, json_t *root)
{
	size_t shown = 0;

	for (const struct xt_section *section = results->sections; section; section = section->next)
		shown += section->is_shown;

	json_t *reports = shown > 1 ? xt_json_set(json, root, "reports", json_object()) : NULL;
	for (const struct xt_section *section = results->sections; section;
	     section = section->next) {
		if (section->is_shown)
			set_section(
				json,
				shown > 1 ? xt_json_set(json, reports, section->name, json_object())
					  : root,
				section);
	}
}

static void add_csv_cells(struct xt_buffer *line, const struct xtp_column *column,
			  const struct xt_cell *cell)
{
	struct part parts[MAX_PARTS];
	size_t count = split(column, cell ?: &(struct xt_cell){ 0 }, parts);

	for (const struct part *part = parts; part < parts + count; part++) {
		if (!cell || part->kind == PART_TEXT)
			xt_text_add_cell(line, cell ? part->text : part->key);
		else if (part->kind == PART_INTEGER)
			xt_buffer_printf(line, "%" PRId64, part->integer);
		else if (part->kind == PART_UNSIGNED)
			xt_buffer_printf(line, "%" PRIu64, (uint64_t)part->integer);
		else if (part->kind == PART_REAL)
			xt_buffer_printf(line, "%.12g", part->real);
		else if (part->kind == PART_BOOL)
			xt_buffer_printf(line, "%s", part->integer ? "true" : "false");
		else if (part->kind == PART_ADDRESS)
			xt_buffer_printf(line, "0x%" PRIx64, (uint64_t)part->integer);
		xt_buffer_add(line, ",", 1);
	}
}

/* A NULL @row gives the heading. */
static void print_csv_row(struct xt_buffer *line, const struct xtp_table *table,
			  const struct xt_cell *range, const struct xt_cell *row)
{
	static const struct xtp_column range_columns[] = { { "interval_start", XTP_TIME, 0 },
							   { "interval", XTP_DURATION, 0 } };

	line->len = 0;
	for (size_t i = 0; range && i < XT_COUNT(range_columns); i++)
		add_csv_cells(line, &range_columns[i], row ? &range[i] : NULL);
	for (size_t i = 0; i < table->column_count; i++)
		add_csv_cells(line, &table->layout.columns[i], row ? &row[i] : NULL);
	if (line->failed || !line->len)
		return;
	line->data[line->len - 1] = '\n';
	fwrite(line->data, 1, line->len, stdout);
}

int xt_render_csv(const struct xtp_table *table, const struct xt_cell *range, bool with_heading)
{
	struct xt_buffer line = { 0 };

	if (with_heading)
		print_csv_row(&line, table, range, NULL);
	for (size_t row = 0; row < table->row_count; row++)
		print_csv_row(&line, table, range, table->rows[row]);

	int result = line.failed ? -ENOMEM : 0;
	xt_buffer_release(&line);
	return result;
}
