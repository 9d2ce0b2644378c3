/* Results as a page is to show them. docs/plugins.md has the keys. */
#include <ctype.h>

#include "dom0/render/render.h"

enum {
	MAX_ROWS = 1000,
	MAX_HISTOGRAMS = 100,
};

static json_t *format_text(const struct xt_cell *cell, enum xtp_type type)
{
	struct xt_buffer text = { 0 };

	xt_cell_format(cell, type, &text);

	json_t *value = xt_json_text(xt_buffer_borrow_text(&text));
	xt_buffer_release(&text);
	return value;
}

/* With several hosts, a domain is shown as HOST/DOMAIN. */
static json_t *format_column(const struct xtp_table *table, const struct xt_cell *row,
			     size_t column)
{
	enum xtp_type type = table->layout.columns[column].type;
	json_t *own = format_text(&row[column], type);

	if (!own || type != XTP_DOMAIN || !table->results->has_many_hosts || !row[column].host)
		return own;

	json_t *host = xt_json_text(row[column].host);
	json_t *both = host ? json_sprintf("%s/%s", json_string_value(host), json_string_value(own))
			    : NULL;
	json_decref(host);
	json_decref(own);
	return both;
}

/* The first cell of @type whose column has @key, or any key for NULL. NULL if it is not known. */
static const struct xtp_cell *find_cell(const struct xtp_table *table, const struct xt_cell *row,
					enum xtp_type type, const char *key)
{
	for (size_t i = 0; i < table->column_count; i++) {
		const struct xtp_column *column = &table->layout.columns[i];

		if (column->type == type && (!key || strcmp(column->key, key) == 0))
			return row[i].given.is_known ? &row[i].given : NULL;
	}
	return NULL;
}

static json_t *find_place(const struct xtp_table *table, const struct xt_cell *row)
{
	const struct xtp_cell *start =
		find_cell(table, row, XTP_TIME, "start") ?: find_cell(table, row, XTP_TIME, NULL);
	const struct xtp_cell *duration = find_cell(table, row, XTP_DURATION, "duration");
	const struct xtp_cell *domain = find_cell(table, row, XTP_DOMAIN, "domain");
	const struct xtp_cell *vcpu = find_cell(table, row, XTP_ID, "vcpu");

	if (!start)
		return json_null();
	return json_pack("{so so so so so}", "from_cycles", xt_json_count(start->number),
			 "to_cycles",
			 xt_json_count(start->number + (duration ? duration->number : 0)), "host",
			 domain ? json_integer(domain->who.host) : json_null(), "domain",
			 domain ? json_integer(domain->who.domain) : json_null(), "vcpu",
			 vcpu ? xt_json_count(vcpu->number) : json_null());
}

static json_t *format_row(struct xt_json *json, const struct xtp_table *table,
			  const struct xt_cell *row, size_t column_count)
{
	json_t *cells = json_array();

	for (size_t i = 0; i < column_count; i++) {
		if (xt_column_is_shown(table, &table->layout.columns[i]))
			xt_json_append(json, cells, format_column(table, row, i));
	}
	return cells;
}

static size_t add_rows(struct xt_json *json, json_t *object, const struct xtp_table *table,
		       size_t top)
{
	size_t count =
		xt_min(table->row_count, xt_min(table->is_ranked ? top : SIZE_MAX, MAX_ROWS));
	json_t *rows = xt_json_set(json, object, "rows", json_array());

	for (size_t i = 0; i < count; i++) {
		json_t *row = xt_json_append(json, rows, json_object());

		xt_json_set(json, row, "cells",
			    format_row(json, table, table->rows[i], table->column_count));
		xt_json_set(json, row, "place", find_place(table, table->rows[i]));
	}
	return table->row_count - count;
}

/* The last three columns are a bucket's from, to and count. */
static size_t add_histograms(struct xt_json *json, json_t *object, const struct xtp_table *table)
{
	json_t *histograms = xt_json_set(json, object, "histograms", json_array());
	size_t own = table->column_count - 3;
	json_t *buckets = NULL;
	size_t count = 0;

	for (size_t i = 0; i < table->row_count; i++) {
		const struct xt_cell *row = table->rows[i];

		if (xt_row_begins_histogram(table, i) && ++count <= MAX_HISTOGRAMS) {
			json_t *histogram = xt_json_append(json, histograms, json_object());

			xt_json_set(json, histogram, "cells", format_row(json, table, row, own));
			buckets = xt_json_set(json, histogram, "buckets", json_array());
		}
		if (count <= MAX_HISTOGRAMS)
			xt_json_append(json, buckets,
				       json_pack("{so so so}", "from",
						 format_text(&row[own], XTP_DURATION), "to",
						 format_text(&row[own + 1], XTP_DURATION), "count",
						 xt_json_count(row[own + 2].given.number)));
	}
	return count - xt_min(count, MAX_HISTOGRAMS);
}

/* "host_share" is "Host share", and "vcpus" is "vCPUs". */
static json_t *make_label(const char *key)
{
	char label[64];

	snprintf(label, sizeof(label), "%s", key);
	for (char *at = label; (at = strchr(at, '_'));)
		*at = ' ';
	for (char *at = label; (at = strstr(at, "cpu"));)
		at = mempcpy(at, "CPU", strlen("CPU"));
	if (*label && strncmp(label + 1, "CPU", strlen("CPU")) != 0)
		*label = (char)toupper((uint8_t)*label);
	return xt_json_text(label);
}

static void describe_table(struct xt_json *json, json_t *object, const struct xtp_table *table,
			   size_t top)
{
	static const char *const shapes[] = { "rows", "facts", "intervals", "histograms", "rows" };
	const struct xtp_layout *layout = &table->layout;
	json_t *columns = xt_json_set(json, object, "columns", json_array());

	xt_json_set(json, object, "name", xt_json_text(layout->name));
	xt_json_set(json, object, "title", xt_json_text(layout->title));
	xt_json_set(json, object, "shape", json_string(shapes[layout->shape % XT_COUNT(shapes)]));
	XT_EACH (column, layout->columns, table->column_count) {
		if (xt_column_is_shown(table, column))
			xt_json_append(json, columns,
				       json_pack("{so so sb}", "key", xt_json_text(column->key),
						 "label", make_label(column->key), "is_number",
						 !xt_column_has_words(column)));
	}
	xt_json_set(json, object, "more",
		    xt_json_count(layout->shape == XTP_BUCKETS
					  ? add_histograms(json, object, table)
					  : add_rows(json, object, table, top)));
}

json_t *xt_render_layout(const struct xt_results *results, size_t top, struct xt_json *json)
{
	json_t *list = json_array();

	for (const struct xt_section *section = results->sections; section;
	     section = section->next) {
		for (const struct xtp_table *item = section->first; section->is_shown && item;
		     item = item->next) {
			json_t *object = item->line || item->row_count
						 ? xt_json_append(json, list, json_object())
						 : NULL;

			if (object && item->line)
				xt_json_set(json, object, "line", xt_json_text(item->line));
			else if (object)
				describe_table(json, object, item, top);
		}
	}
	return list;
}
