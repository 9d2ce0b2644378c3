/* Results as text for a terminal. */
#include <ctype.h>

#include "dom0/render/render.h"
#include "dom0/render/table.h"
#include "formats/base/units.h"

enum {
	BAR_WIDTH = 30,
};

bool xt_column_is_shown(const struct xtp_table *table, const struct xtp_column *column)
{
	return !(column->flags & XTP_NOT_IN_TEXT) &&
	       (column->type != XTP_HOST || table->results->has_many_hosts);
}

/* The domain that a row is about has a column for its host, its id, and its name. */
static bool is_subject(const struct xtp_column *column)
{
	return column->type == XTP_DOMAIN && strcmp(column->key, "domain") == 0;
}

static void add_label(struct xt_table *out, const char *key, bool is_heading)
{
	char label[64];
	size_t len = 0;

	for (; key[len] && len + 1 < sizeof(label); len++)
		label[len] = (char)(key[len] == '_'	 ? ' '
				    : is_heading || !len ? toupper((unsigned char)key[len])
							 : key[len]);
	xt_table_add(out, "%.*s", (int)len, label);
}

static void add_cell(struct xt_table *out, const struct xt_cell *cell, enum xtp_type type)
{
	struct xt_buffer text = { 0 };

	/* Among many figures, a dash is easier to pass over than a nought. */
	if (type == XTP_DURATION && !cell->given.number)
		xt_buffer_printf(&text, "-");
	else
		xt_cell_format(cell, type, &text);
	xt_table_add(out, "%s", xt_buffer_borrow_text(&text));
	out->cells.failed |= text.failed;
	xt_buffer_release(&text);
}

static void add_subject(struct xt_table *out, const struct xtp_table *table,
			const struct xt_cell *cell)
{
	if (table->results->has_many_hosts)
		xt_table_add(out, "%s", cell ? cell->host ?: "-" : "HOST");
	if (!cell)
		xt_table_add(out, "DOMAIN");
	else if (cell->given.is_known && cell->given.who.domain != XTP_IDLE)
		xt_table_add(out, "%u", cell->given.who.domain);
	else
		add_cell(out, cell, XTP_DOMAIN);
	xt_table_add(out, "%s", cell ? cell->name ?: "-" : "NAME");
}

/* A NULL @row gives the headings. */
static void add_row(struct xt_table *out, const struct xtp_table *table, const struct xt_cell *row)
{
	for (size_t i = 0; i < table->column_count; i++) {
		const struct xtp_column *column = &table->layout.columns[i];

		if (!xt_column_is_shown(table, column))
			continue;
		if (is_subject(column))
			add_subject(out, table, row ? &row[i] : NULL);
		else if (row)
			add_cell(out, &row[i], column->type);
		else
			add_label(out, column->key, true);
	}
}

static void choose_alignments(const struct xtp_table *table, struct xt_buffer *letters)
{
	for (size_t i = 0; i < table->column_count; i++) {
		const struct xtp_column *column = &table->layout.columns[i];

		if (xt_column_is_shown(table, column) && is_subject(column))
			xt_buffer_printf(letters, "%s",
					 table->results->has_many_hosts ? "lrl" : "rl");
		else if (xt_column_is_shown(table, column))
			xt_buffer_printf(letters, "%c", xt_column_has_words(column) ? 'l' : 'r');
	}
	if (table->layout.shape == XTP_BUCKETS)
		xt_buffer_printf(letters, "l");
}

bool xt_row_begins_histogram(const struct xtp_table *table, size_t row)
{
	size_t from = table->column_count - 3;

	for (size_t i = 0; row && i < from; i++) {
		const struct xtp_cell *a = &table->rows[row - 1][i].given;
		const struct xtp_cell *b = &table->rows[row][i].given;

		if (a->number != b->number || xtp_vcpu_key(a->who) != xtp_vcpu_key(b->who) ||
		    strcmp(a->text ?: "", b->text ?: "") != 0)
			return true;
	}
	return !row ||
	       table->rows[row][from].given.number != table->rows[row - 1][from + 1].given.number;
}

static void add_bar(struct xt_table *out, const struct xtp_table *table, size_t row, uint64_t *most)
{
	size_t count = table->column_count - 1;

	if (xt_row_begins_histogram(table, row)) {
		*most = table->rows[row][count].given.number;
		for (size_t later = row + 1;
		     later < table->row_count && !xt_row_begins_histogram(table, later); later++)
			*most = xt_max(*most, table->rows[later][count].given.number);
	}

	uint64_t own = table->rows[row][count].given.number;
	xt_table_add(out, "%.*s",
		     own ? (int)(1 + (double)own * (BAR_WIDTH - 1) / (double)*most) : 0,
		     "##############################");
}

static int print_rows(const struct xtp_table *table, size_t top)
{
	size_t count = table->is_ranked ? xt_min(table->row_count, top) : table->row_count;
	bool has_bars = table->layout.shape == XTP_BUCKETS;
	struct xt_buffer letters = { 0 };
	uint64_t most = 0;

	choose_alignments(table, &letters);

	struct xt_table out = { .alignments = xt_buffer_borrow_text(&letters) };
	int result = letters.failed ? -ENOMEM : 0;
	if (result == 0 && letters.len && letters.len <= XT_TABLE_MAX_COLUMNS) {
		add_row(&out, table, NULL);
		if (has_bars)
			xt_table_add(&out, "%s", "");
		for (size_t row = 0; row < count; row++) {
			add_row(&out, table, table->rows[row]);
			if (has_bars)
				add_bar(&out, table, row, &most);
		}
		result = xt_table_print(&out);
	}
	if (count < table->row_count)
		printf("and %s more; see --top\n", xt_format_count(table->row_count - count).text);
	xt_buffer_release(&letters);
	return result;
}

static int print_facts(const struct xtp_table *table)
{
	struct xt_table out = { .alignments = "ll" };

	for (size_t i = 0; i < table->column_count; i++) {
		const struct xtp_column *column = &table->layout.columns[i];

		if (!xt_column_is_shown(table, column))
			continue;
		add_label(&out, column->key, false);
		add_cell(&out, &table->rows[0][i], column->type);
	}
	return xt_table_print(&out);
}

int xt_render_text(const struct xt_results *results, size_t top)
{
	bool has_printed = false;

	for (const struct xt_section *section = results->sections; section;
	     section = section->next) {
		bool follows_line = false;

		for (const struct xtp_table *item = section->first; section->is_shown && item;
		     item = item->next) {
			if (!item->line && (!item->layout.title || !item->row_count))
				continue;
			if (has_printed && !(item->line && follows_line))
				putchar('\n');
			has_printed = true;
			follows_line = item->line;
			if (item->line || *item->layout.title)
				xt_print_line("%s", item->line ?: item->layout.title);
			if (!item->line &&
			    (item->layout.shape == XTP_FACTS ? print_facts(item)
							     : print_rows(item, top)))
				return -ENOMEM;
		}
	}
	return 0;
}
