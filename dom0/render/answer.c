/* An answer keeps only what its form needs: jansson's tree, lines of CSV, or blocks of text. */
#include "dom0/render/answer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/render/json.h"
#include "formats/base/arena.h"
#include "formats/base/text.h"

/* A place in the document's text. */
struct cell {
	size_t start;
	size_t len;
};

struct column {
	const char *heading;
	bool aligns_right;
	size_t width;
};

/* Rows that are aligned with each other: a table, labelled values, or a single line. */
struct block {
	struct column *columns;
	size_t column_count;
	struct cell **rows;
	size_t row_count;
	bool has_headings;
	struct block *next;
};

struct xt_answer {
	struct document *document;
	json_t *json;	     /* NULL if JSON leaves it out */
	struct block *table; /* of a table or a row that text has */
	bool is_row;
	struct cell *cells; /* of such a row */
	size_t next_column;
};

struct document {
	struct xt_answer root;
	enum xt_form form;
	struct xt_json json; /* its oom is the whole document's */
	struct xt_arena arena;
	struct xt_buffer text; /* all cells, made safe; or the CSV */
	struct block *first;
	struct block *last;
	struct cell *newest; /* it ends where the text does */
};

static bool is_json(const struct document *document)
{
	return document->form == XT_FORM_JSON || document->form == XT_FORM_JSON_LINE;
}

bool xt_answer_is_text(const struct xt_answer *part)
{
	return part && part->document->form == XT_FORM_TEXT;
}

struct xt_answer *xt_answer_create(enum xt_form form)
{
	struct document *document = calloc(1, sizeof(*document));
	if (!document)
		return NULL;

	document->form = form;
	document->root = (struct xt_answer){ document, is_json(document) ? json_object() : NULL };
	document->json = (struct xt_json){ form == XT_FORM_JSON_LINE,
					   is_json(document) && !document->root.json };
	return &document->root;
}

void xt_answer_destroy(struct xt_answer *part)
{
	if (!part)
		return;

	struct document *document = part->document;
	for (struct block *block = document->first; block; block = block->next) {
		free(block->columns);
		free(block->rows);
	}
	json_decref(document->root.json);
	xt_buffer_release(&document->text);
	xt_arena_release(&document->arena);
	free(document);
}

static void *remember_failure(struct document *document, void *memory)
{
	document->json.oom |= !memory;
	return memory;
}

static void *allocate(struct document *document, size_t count, size_t element_size)
{
	return remember_failure(document, xt_arena_allocate(&document->arena, count, element_size));
}

void xt_answer_release_buffer(struct xt_answer *part, struct xt_buffer *buffer)
{
	if (part)
		part->document->json.oom |= buffer->failed;
	xt_buffer_release(buffer);
}

static bool takes_json(const struct xt_answer *part, const char *key)
{
	return part && part->json && (key || json_is_array(part->json));
}

static json_t *attach(struct xt_answer *part, const char *key, json_t *value)
{
	struct xt_json *json = &part->document->json;

	return json_is_array(part->json) ? xt_json_append(json, part->json, value)
					 : xt_json_set(json, part->json, key, value);
}

/* It begins as a copy of its parent, so an object in a row has that row's columns. */
static struct xt_answer *add_part(struct xt_answer *parent, const char *key, json_t *(*make)(void))
{
	struct xt_answer *part = parent ? allocate(parent->document, 1, sizeof(*part)) : NULL;

	if (part) {
		*part = *parent;
		part->json = takes_json(parent, key) ? attach(parent, key, make()) : NULL;
	}
	return part;
}

struct xt_answer *xt_answer_add_object(struct xt_answer *parent, const char *key)
{
	return xt_answer_is_text(parent) ? parent : add_part(parent, key, json_object);
}

struct xt_answer *xt_answer_add_list(struct xt_answer *parent, const char *key)
{
	return xt_answer_is_text(parent) ? parent : add_part(parent, key, json_array);
}

static void add_column(struct document *document, struct block *block, struct column column)
{
	assert(!block->row_count);
	document->json.oom |= !XT_APPEND(block->columns, block->column_count, column);
}

static struct block *add_block(struct document *document, size_t column_count)
{
	struct block *block = allocate(document, 1, sizeof(*block));
	if (!block)
		return NULL;

	*(document->last ? &document->last->next : &document->first) = block;
	document->last = block;
	for (size_t i = 0; i < column_count; i++)
		add_column(document, block, (struct column){ "" });
	return document->json.oom ? NULL : block;
}

static struct cell *add_cells(struct document *document, struct block *block)
{
	struct cell *cells = block ? allocate(document, block->column_count, sizeof(*cells)) : NULL;

	if (cells && XT_APPEND(block->rows, block->row_count, cells))
		return cells;
	document->json.oom = true;
	return NULL;
}

static void add_heading(struct xt_answer *table, const char *heading, size_t len, bool aligns_right)
{
	struct document *document = table->document;
	const char *copy =
		remember_failure(document, xt_arena_copy_text(&document->arena, heading, len));

	if (copy)
		add_column(document, table->table, (struct column){ copy, aligns_right });
}

void xt_answer_add_column(struct xt_answer *table, const char *heading, bool aligns_right)
{
	if (table && table->table)
		add_heading(table, heading, strlen(heading), aligns_right);
}

struct xt_answer *xt_answer_add_table(struct xt_answer *parent, const char *key,
				      const char *headings)
{
	if (parent && json_is_array(parent->json))
		return parent;

	struct xt_answer *table = add_part(parent, key, json_array);
	if (!xt_answer_is_text(table))
		return table;
	table->table = headings ? add_block(table->document, 0) : NULL;
	if (!table->table)
		return table;
	table->table->has_headings = true;
	for (const char *at = headings; *at; at += strspn(at, " ")) {
		size_t mark = strspn(at, "<>");
		size_t len = strcspn(at, " ");

		add_heading(table, at + mark, len - mark, *at == '>');
		at += len;
	}
	return table;
}

/* Each value of CSV has a comma after it. */
static void end_csv_line(struct document *document)
{
	if (document->form == XT_FORM_CSV && document->text.len)
		document->text.data[document->text.len - 1] = '\n';
}

struct xt_answer *xt_answer_add_row(struct xt_answer *table)
{
	struct xt_answer *row = add_part(table, NULL, json_object);

	if (!row || (row->table && !(row->cells = add_cells(row->document, row->table))))
		return NULL;
	row->is_row = true;
	row->next_column = 0;
	end_csv_line(row->document);
	return row;
}

static int compare_places(const void *first, const void *second, void *context)
{
	const uint64_t *weights = context;
	size_t a = *(const size_t *)first;
	size_t b = *(const size_t *)second;

	if (weights[a] != weights[b])
		return weights[a] < weights[b] ? 1 : -1;
	return (a > b) - (a < b);
}

struct xt_ranking xt_answer_rank(struct xt_answer *part, size_t count, size_t max_rows,
				 uint64_t (*weigh)(const void *items, size_t place),
				 const void *items)
{
	uint64_t *weights = part ? allocate(part->document, count, sizeof(*weights)) : NULL;
	size_t *places = weights ? allocate(part->document, count, sizeof(*places)) : NULL;

	if (!places)
		return (struct xt_ranking){ 0 };
	for (size_t i = 0; i < count; i++) {
		places[i] = i;
		weights[i] = weigh(items, i);
	}
	if (!xt_answer_is_text(part))
		return (struct xt_ranking){ places, count };
	qsort_r(places, count, sizeof(*places), compare_places, weights);
	return (struct xt_ranking){ places, xt_min(count, max_rows) };
}

void xt_answer_set_json(struct xt_answer *part, const char *key, json_t *value)
{
	if (takes_json(part, key))
		attach(part, key, value);
	else
		json_decref(value);
}

void xt_answer_set(struct xt_answer *part, const char *key, struct xt_datum datum)
{
	if (takes_json(part, key))
		attach(part, key, xt_datum_to_json(datum));
	if (part && part->is_row && part->document->form == XT_FORM_CSV) {
		xt_datum_format_csv(datum, &part->document->text);
		xt_buffer_add(&part->document->text, ",", 1);
	}
}

static void extend(struct document *document, const char *text)
{
	xt_text_escape(&document->text, text, strlen(text), XT_TEXT_FOR_TERMINAL);
	document->newest->len = document->text.len - document->newest->start;
}

XT_PRINTF(2, 0) static void extend_by(struct document *document, const char *format, va_list values)
{
	char *text = NULL;

	if (vasprintf(&text, format, values) < 0) {
		document->json.oom = true;
		return;
	}
	extend(document, text);
	free(text);
}

/* Make @cell the one that is extended. Returns false if it is NULL. */
static bool begin(struct document *document, struct cell *cell)
{
	document->newest = cell;
	if (cell)
		*cell = (struct cell){ document->text.len };
	return cell;
}

static bool begin_in_row(struct xt_answer *row, const char *label)
{
	const struct block *table = row->table;

	if (!table || row->document->json.oom)
		return begin(row->document, NULL);

	size_t column = label ? 0 : row->next_column;
	while (label && column < table->column_count &&
	       strcmp(table->columns[column].heading, label) != 0)
		column++;
	assert(column < table->column_count);
	row->next_column = column + 1;
	return begin(row->document, &row->cells[column]);
}

/* Returns false if text has no place for the value. */
static bool begin_labelled(struct xt_answer *part, const char *label)
{
	if (!xt_answer_is_text(part))
		return false;
	if (part->is_row)
		return begin_in_row(part, label);

	struct document *document = part->document;
	struct block *last = document->last;
	bool goes_on = last && !last->has_headings && last->column_count == 2;
	struct cell *cells = add_cells(document, goes_on ? last : add_block(document, 2));

	if (!begin(document, cells))
		return false;
	extend(document, label);
	return begin(document, cells + 1);
}

void xt_answer_put(struct xt_answer *part, const char *key, const char *label,
		   struct xt_datum datum)
{
	struct xt_buffer text = { 0 };

	xt_answer_set(part, key, datum);
	if (!begin_labelled(part, label))
		return;
	xt_datum_format(datum, &text);
	extend(part->document, xt_buffer_borrow_text(&text));
	xt_answer_release_buffer(part, &text);
}

void xt_answer_show(struct xt_answer *part, const char *label, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	if (begin_labelled(part, label))
		extend_by(part->document, format, values);
	va_end(values);
}

void xt_answer_blank_line(struct xt_answer *part)
{
	if (xt_answer_is_text(part))
		begin(part->document, add_cells(part->document, add_block(part->document, 1)));
}

void xt_answer_line(struct xt_answer *part, const char *format, ...)
{
	va_list values;

	xt_answer_blank_line(part);
	va_start(values, format);
	if (part && part->document->newest)
		extend_by(part->document, format, values);
	va_end(values);
}

void xt_answer_append(struct xt_answer *part, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	if (part && part->document->newest)
		extend_by(part->document, format, values);
	va_end(values);
}

/* A NULL @row gives the heading. */
static struct xt_span borrow_cell(const struct document *document, const struct block *block,
				  const struct cell *row, size_t column)
{
	const char *heading = block->columns[column].heading;

	if (!row || !row[column].len)
		return (struct xt_span){ (const uint8_t *)heading, row ? 0 : strlen(heading) };
	return (struct xt_span){ document->text.data + row[column].start, row[column].len };
}

static size_t measure(struct xt_span cell)
{
	return xt_text_count_characters((const char *)cell.data, cell.len);
}

static void print_row(const struct document *document, const struct block *block,
		      const struct cell *row)
{
	size_t spaces = 0; /* printed only if something follows them */

	for (size_t i = 0; i < block->column_count; i++) {
		const struct column *column = &block->columns[i];
		struct xt_span cell = borrow_cell(document, block, row, i);
		size_t padding = column->width ? column->width - measure(cell) : 0;

		spaces += column->aligns_right ? padding : 0;
		for (; cell.len && spaces; spaces--)
			putchar(' ');
		fwrite(cell.data, 1, cell.len, stdout);
		spaces += 2 + (column->aligns_right ? 0 : padding);
	}
	putchar('\n');
}

static void print_block(const struct document *document, struct block *block)
{
	size_t count = block->row_count;

	for (size_t i = 0; i < block->column_count && count + block->has_headings > 1; i++) {
		size_t *width = &block->columns[i].width;

		*width = measure(borrow_cell(document, block, NULL, i));
		for (size_t row = 0; row < count; row++)
			*width = xt_max(*width,
					measure(borrow_cell(document, block, block->rows[row], i)));
	}
	if (block->has_headings)
		print_row(document, block, NULL);
	for (size_t row = 0; row < count; row++)
		print_row(document, block, block->rows[row]);
}

/* A failed write is noticed when stdout is flushed. */
static int print(struct document *document, json_t *json)
{
	if (document->json.oom || document->text.failed)
		return -ENOMEM;
	if (is_json(document))
		return xt_json_print(&document->json, json_incref(json));
	end_csv_line(document);
	if (document->form == XT_FORM_CSV && document->text.len)
		fwrite(document->text.data, 1, document->text.len, stdout);
	for (struct block *block = document->first; block; block = block->next) {
		if (block->column_count)
			print_block(document, block);
	}
	return 0;
}

int xt_answer_print(struct xt_answer *part, struct xt_error *err)
{
	int result = part ? print(part->document, part->json) : -ENOMEM;

	xt_answer_destroy(part);
	return result ? XT_FAIL_MEMORY(err) : 0;
}
