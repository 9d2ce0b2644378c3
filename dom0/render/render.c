#include "dom0/render/render.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "dom0/render/basics.h"
#include "formats/base/units.h"

enum {
	BAR_WIDTH = 30,
};

/* The domain that a row is about has a column for its host, its id, and its name. */
static bool is_subject(const struct xtp_column *column)
{
	return column->type == XTP_DOMAIN && strcmp(column->key, "domain") == 0;
}

/* A NULL @cell gives the key itself, for the heading of CSV. */
static void set_datum(struct xt_answer *row, const char *stem, const char *suffix,
		      const struct xt_cell *cell, struct xt_datum datum)
{
	char key[96];

	snprintf(key, sizeof(key), "%s%s", stem, suffix);
	xt_answer_set(row, key, cell ? datum : XT_AS_TEXT(key));
}

/* A cell may stand for several keys. This is the value of the first. */
static struct xt_datum first_datum(const struct xtp_column *column, const struct xt_cell *cell)
{
	const struct xtp_cell *given = &cell->given;

	if (is_subject(column))
		return XT_AS_TEXT(cell->host);
	if (!given->is_known)
		return XT_AS_NULL;
	switch (column->type) {
	case XTP_COUNT:
		return XT_AS(UINT64, given->number);
	case XTP_ADDRESS:
		return XT_AS(ADDRESS, given->number);
	case XTP_BOOL:
		return XT_AS_BOOL(given->number);
	case XTP_DURATION:
	case XTP_TIME:
		return XT_IF_KNOWN(cell->has_ns, XT_AS_NS(cell->ns));
	case XTP_SHARE:
	case XTP_REAL:
		return XT_IF_KNOWN(isfinite(given->real), XT_AS_REAL(given->real));
	case XTP_TEXT:
	case XTP_HOST:
		return XT_AS_TEXT(column->type == XTP_HOST ? cell->host : given->text);
	default:
		return XT_AS_ID(column->type == XTP_DOMAIN ? given->who.domain : given->number);
	}
}

static void set_cell(struct xt_answer *row, const struct xtp_column *column,
		     const struct xt_cell *cell)
{
	const struct xt_cell *value = cell ?: &(const struct xt_cell){ 0 };
	bool is_time = column->type == XTP_DURATION || column->type == XTP_TIME;
	bool is_known = value->given.is_known;

	if (column->flags & XT_ONLY_IN_TEXT)
		return;
	set_datum(row, is_subject(column) ? "host" : column->key, is_time ? "_ns" : "", cell,
		  first_datum(column, value));
	if (is_time) {
		set_datum(row, column->key, "_cycles", cell,
			  XT_IF_KNOWN(is_known, XT_AS_ID(value->given.number)));
	} else if (is_subject(column)) {
		set_datum(row, "domain", "", cell,
			  XT_IF_KNOWN(is_known, XT_AS_ID(value->given.who.domain)));
		set_datum(row, "name", "", cell, XT_AS_TEXT(value->name));
		set_datum(row, "uuid", "", cell, XT_AS_TEXT(value->uuid));
	} else if (column->type == XTP_DOMAIN) {
		set_datum(row, column->key, "_name", cell, XT_AS_TEXT(value->name));
	}
}

static void set_cells(struct xt_answer *row, const struct xtp_table *table,
		      const struct xt_cell *cells)
{
	for (size_t i = 0; i < table->column_count; i++)
		set_cell(row, &table->layout.columns[i], cells ? &cells[i] : NULL);
}

static void set_table(struct xt_answer *object, const struct xtp_table *table)
{
	const struct xtp_layout *layout = &table->layout;
	struct xt_answer *list =
		layout->shape == XTP_FACTS ? NULL : xt_answer_add_list(object, layout->name);

	for (size_t i = 0; i < table->row_count; i++) {
		if (layout->shape == XTP_LIST)
			xt_answer_set(list, NULL, first_datum(layout->columns, table->rows[i]));
		else
			set_cells(list ? xt_answer_add_row(list) : object, table, table->rows[i]);
	}
}

struct label {
	char text[64];
};

/* "host_share" is "HOST SHARE" as a heading, and otherwise "Host share". */
static struct label make_label(const char *key, bool is_heading)
{
	struct label label = { 0 };

	for (size_t i = 0; key[i] && i + 1 < sizeof(label.text); i++)
		label.text[i] = (char)(key[i] == '_'	  ? ' '
				       : is_heading || !i ? toupper((unsigned char)key[i])
							  : key[i]);
	return label;
}

static void show_cell(struct xt_answer *part, const char *label, const struct xt_cell *cell,
		      enum xtp_type type)
{
	struct xt_buffer text = { 0 };

	/* Among many figures, a dash is easier to pass over than a nought. */
	if (type != XTP_DURATION || cell->given.number)
		xt_cell_format(cell, type, &text);
	else
		xt_buffer_printf(&text, "-");
	xt_answer_show(part, label, "%s", xt_buffer_borrow_text(&text));
	xt_answer_release_buffer(part, &text);
}

static void add_columns(struct xt_answer *out, const struct xtp_table *table)
{
	for (const struct xtp_column *column = table->layout.columns; column->key; column++) {
		if (!xt_column_is_shown(table, column))
			continue;
		if (is_subject(column) && table->results->has_many_hosts)
			xt_answer_add_column(out, "HOST", false);
		xt_answer_add_column(out, make_label(column->key, true).text,
				     is_subject(column) || !xt_column_has_words(column));
		if (is_subject(column))
			xt_answer_add_column(out, "NAME", false);
	}
	if (table->layout.shape == XTP_BUCKETS)
		xt_answer_add_column(out, "", false);
}

static void show_row(struct xt_answer *row, const struct xtp_table *table,
		     const struct xt_cell *cell)
{
	for (const struct xtp_column *column = table->layout.columns; column->key;
	     column++, cell++) {
		if (!xt_column_is_shown(table, column))
			continue;
		if (is_subject(column) && table->results->has_many_hosts)
			xt_answer_show(row, NULL, "%s", cell->host ?: "-");
		if (is_subject(column) && cell->given.is_known &&
		    cell->given.who.domain != XTP_IDLE)
			xt_answer_show(row, NULL, "%u", cell->given.who.domain);
		else
			show_cell(row, NULL, cell, column->type);
		if (is_subject(column))
			xt_answer_show(row, NULL, "%s", cell->name ?: "-");
	}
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

/* *@peak is the greatest count of the histogram, and is kept from row to row. */
static void show_bar(struct xt_answer *out, const struct xtp_table *table, size_t row,
		     uint64_t *peak)
{
	size_t last = table->column_count - 1;
	uint64_t count = table->rows[row][last].given.number;

	if (xt_row_begins_histogram(table, row)) {
		*peak = count;
		for (size_t later = row + 1;
		     later < table->row_count && !xt_row_begins_histogram(table, later); later++)
			*peak = xt_max(*peak, table->rows[later][last].given.number);
	}
	xt_answer_show(out, NULL, "%.*s",
		       count ? (int)(1 + (double)count * (BAR_WIDTH - 1) / (double)*peak) : 0,
		       "##############################");
}

static void show_rows(struct xt_answer *answer, const struct xtp_table *table, size_t top)
{
	size_t count = table->is_ranked ? xt_min(table->row_count, top) : table->row_count;
	struct xt_answer *out = xt_answer_add_table(answer, NULL, "");
	uint64_t peak = 0;

	add_columns(out, table);
	for (size_t i = 0; i < count; i++) {
		struct xt_answer *row = xt_answer_add_row(out);

		show_row(row, table, table->rows[i]);
		if (table->layout.shape == XTP_BUCKETS)
			show_bar(row, table, i, &peak);
	}
	if (count < table->row_count)
		xt_answer_line(answer, "and %s more; see --top",
			       xt_format_count(table->row_count - count).text);
}

static void show_facts(struct xt_answer *answer, const struct xtp_table *table)
{
	for (size_t i = 0; i < table->column_count; i++) {
		const struct xtp_column *column = &table->layout.columns[i];

		if (xt_column_is_shown(table, column))
			show_cell(answer, make_label(column->key, false).text, &table->rows[0][i],
				  column->type);
	}
}

/* A blank line comes before each table and each run of lines, but for the first. */
static void show_section(struct xt_answer *answer, const struct xt_section *section, size_t top,
			 bool *has_text)
{
	bool follows_line = false;

	for (const struct xtp_table *item = section->first; item; item = item->next) {
		if (!item->line && (!item->layout.title || !item->row_count))
			continue;
		if (*has_text && !(item->line && follows_line))
			xt_answer_blank_line(answer);
		*has_text = true;
		follows_line = item->line;
		if (item->line || *item->layout.title)
			xt_answer_line(answer, "%s", item->line ?: item->layout.title);
		if (!item->line && item->layout.shape == XTP_FACTS)
			show_facts(answer, item);
		else if (!item->line)
			show_rows(answer, item, top);
	}
}

static void set_section(struct xt_answer *object, const struct xt_section *section)
{
	struct xt_answer *lines = NULL;

	for (const struct xtp_table *item = section->first; item; item = item->next) {
		if (item->line) {
			lines = lines ?: xt_answer_add_list(object, "text");
			xt_answer_set(lines, NULL, XT_AS_TEXT(item->line));
		} else if (item->layout.name) {
			set_table(object, item);
		}
	}
}

/* One report's keys go into @answer. Several go under "reports", each by its name. */
static void add_sections(struct xt_answer *answer, const struct xt_results *results, size_t top)
{
	const struct xt_section *section;
	bool has_text = false;
	size_t shown = 0;

	for (section = results->sections; section; section = section->next)
		shown += section->is_shown;

	struct xt_answer *reports = shown > 1 ? xt_answer_add_object(answer, "reports") : NULL;
	for (section = results->sections; section; section = section->next) {
		if (section->is_shown && xt_answer_is_text(answer))
			show_section(answer, section, top, &has_text);
		else if (section->is_shown)
			set_section(reports ? xt_answer_add_object(reports, section->name) : answer,
				    section);
	}
}

static bool is_table(const char *wanted, const struct xt_section *section,
		     const struct xtp_table *table)
{
	size_t len = strlen(section->name);

	if (!wanted)
		return table->layout.shape != XTP_FACTS;
	if (strncmp(wanted, section->name, len) == 0 && wanted[len] == '.')
		wanted += len + 1;
	return strcmp(wanted, table->layout.name) == 0;
}

static const struct xtp_table *find_table(const struct xt_results *results, const char *wanted,
					  struct xt_error *err)
{
	struct xt_buffer names = { 0 };

	for (const struct xt_section *section = results->sections; section;
	     section = section->next) {
		for (const struct xtp_table *table = section->first; section->is_shown && table;
		     table = table->next) {
			if (!table->layout.name)
				continue;
			if (is_table(wanted, section, table)) {
				xt_buffer_release(&names);
				return table;
			}
			xt_buffer_printf(&names, " %s.%s", section->name, table->layout.name);
		}
	}
	xt_error_set(err, "usage", "--table: name one of:%s",
		     names.len ? xt_buffer_borrow_text(&names) : " none");
	xt_buffer_release(&names);
	return NULL;
}

/* With --interval, each row begins with the start and the length of its own. */
static int render_csv(struct xt_answer *answer, const struct xt_report_style *style,
		      struct xt_results *results, struct xt_error *err)
{
	static const struct xtp_column range_columns[] = { { "interval_start", XTP_TIME, 0 },
							   { "interval", XTP_DURATION, 0 } };
	const struct xtp_table *table = find_table(results, style->table, err);
	bool has_intervals = style->request->interval.is_given;
	struct xt_cell range[2] = { 0 };

	if (!table)
		return -EINVAL;
	if (has_intervals) {
		range[0] = xt_results_resolve(results, XTP_TIME, xtp_number(results->from_time));
		range[1] = xt_results_resolve(results, XTP_DURATION,
					      xtp_number(results->to_time - results->from_time));
	}
	for (size_t line = style->is_sequel; line <= table->row_count; line++) {
		struct xt_answer *row = xt_answer_add_row(answer);

		for (size_t i = 0; has_intervals && i < XT_COUNT(range_columns); i++)
			set_cell(row, &range_columns[i], line ? &range[i] : NULL);
		set_cells(row, table, line ? table->rows[line - 1] : NULL);
	}
	return 0;
}

int xt_render_report(struct xt_answer *answer, const struct xt_report_style *style,
		     struct xt_results *results, struct xt_error *err)
{
	const struct xt_trace *trace = results->trace; /* a comparison has none */
	size_t top = style->top ?: SIZE_MAX;
	struct xt_json json = { 0 };

	if (style->is_csv)
		return render_csv(answer, style, results, err);
	if (style->is_sequel)
		xt_answer_blank_line(answer);
	if (style->request->residence)
		xt_answer_line(answer, "== On %s", style->request->residence);
	if (trace)
		xt_render_basics(answer, trace, results->to_time - results->from_time);
	if (trace && style->request->interval.is_given) {
		xt_render_time(answer, "start", trace, results->from_time);
		xt_answer_line(answer, "== From %s to %s",
			       xt_format_cycles(results->from_time, trace->cpu_khz).text,
			       xt_format_cycles(results->to_time, trace->cpu_khz).text);
	}
	add_sections(answer, results, top);
	if (style->has_layout)
		xt_answer_set_json(answer, "layout", xt_render_layout(results, top, &json));
	return json.oom ? XT_FAIL_MEMORY(err) : 0;
}
