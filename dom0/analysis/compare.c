#include "dom0/analysis/compare.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>

enum {
	BEFORE,
	AFTER,
	SIDES,
};

/* The rows that have one key, in each of the two traces. */
struct pair {
	const char *key;
	const struct xt_cell *rows[SIDES];
	bool is_wanted;
	struct pair *next;
};

static const struct xtp_layout changes_layout = {
	"changes",
	"What changed",
	XTP_ROWS,
	(const struct xtp_column[]){
		{ "report", XTP_TEXT, 0 },
		{ "table", XTP_TEXT, XTP_NOT_IN_TEXT },
		{ "of", XTP_TEXT, 0 },
		{ "measure", XTP_TEXT, 0 },
		{ "unit", XTP_TEXT, XTP_NOT_IN_TEXT },
		{ "before", XTP_REAL, XTP_NOT_IN_TEXT },
		{ "after", XTP_REAL, XTP_NOT_IN_TEXT },
		{ "before", XTP_TEXT, XT_ONLY_IN_TEXT | XTP_ALIGNS_RIGHT },
		{ "after", XTP_TEXT, XT_ONLY_IN_TEXT | XTP_ALIGNS_RIGHT },
		{ "change", XTP_REAL, XTP_NOT_IN_TEXT },
		{ "change", XTP_TEXT, XT_ONLY_IN_TEXT | XTP_ALIGNS_RIGHT },
		{ 0 },
	},
};

/* A guest gets a new id whenever it boots, so its name is its key if it has one. */
static const char *format_key(struct xt_results *out, const struct xtp_table *table,
			      const struct xt_cell *row)
{
	struct xt_buffer key = { 0 };

	for (size_t i = 0; i < table->column_count; i++) {
		const struct xtp_column *column = &table->layout.columns[i];

		if (!(column->flags & XTP_KEY) ||
		    (column->type == XTP_HOST && !table->results->has_many_hosts))
			continue;
		xt_buffer_printf(&key, "%s", key.len ? " " : "");
		if (column->type == XTP_DOMAIN && table->results->has_many_hosts)
			xt_buffer_printf(&key, "%s ", row[i].host ?: "-");
		if (column->type == XTP_ID || column->type == XTP_COUNT)
			xt_buffer_printf(&key, "%s ", column->key);
		if (column->type == XTP_DOMAIN && row[i].name)
			xt_buffer_printf(&key, "%s", row[i].name);
		else
			xt_cell_format(&row[i], column->type, &key);
	}
	return xt_results_keep_text(out, &key);
}

static int compare_keys(const void *first, const void *second)
{
	return strcmp(((const struct pair *)first)->key, ((const struct pair *)second)->key);
}

/* The pairs are in the order of the first trace's rows, and then of the second's. */
static struct pair *pair_rows(struct xt_results *out, const struct xtp_table *const tables[SIDES],
			      size_t top)
{
	struct pair *first = NULL;
	struct pair **link = &first;
	void *tree = NULL;

	for (size_t side = 0; side < SIDES; side++) {
		for (size_t row = 0; tables[side] && row < tables[side]->row_count; row++) {
			struct pair *pair = xt_results_allocate(out, 1, sizeof(*pair));
			if (pair)
				pair->key = format_key(out, tables[side], tables[side]->rows[row]);

			struct pair **found = pair ? tsearch(pair, &tree, compare_keys) : NULL;
			out->oom |= !found;
			if (!found)
				break;
			/* Two rows of one side may share a key, as a guest that rebooted does. */
			if (*found == pair || (*found)->rows[side]) {
				*link = pair;
				link = &pair->next;
			} else {
				pair = *found;
			}
			pair->rows[side] = tables[side]->rows[row];
			pair->is_wanted |= !tables[side]->is_ranked || row < top;
		}
	}
	tdestroy(tree, xt_arena_keep);
	return first;
}

static const char *name_unit(const struct xt_cell *cell, enum xtp_type type)
{
	if (type == XTP_DURATION || type == XTP_TIME)
		return cell->has_ns ? "ns" : "cycles";
	return type == XTP_SHARE ? "share" : "number";
}

static void add_change(struct xtp_table *changes, const char *report,
		       const struct xtp_table *const tables[SIDES], const struct pair *pair,
		       size_t place)
{
	const struct xtp_table *table = tables[BEFORE] ?: tables[AFTER];
	const struct xtp_column *column = &table->layout.columns[place];
	struct xtp_cell values[SIDES] = { 0 };
	const char *texts[SIDES] = { "-", "-" };
	const char *units[SIDES] = { 0 };
	struct xt_buffer text = { 0 };
	bool is_unknown = false;

	for (size_t side = 0; side < SIDES; side++) {
		/* A table with no rows at all may be of events that were not traced. */
		is_unknown |= pair->rows[side] ? !pair->rows[side][place].given.is_known
					       : !tables[side] || !tables[side]->row_count;
		if (!pair->rows[side] || !pair->rows[side][place].given.is_known)
			continue;
		values[side] = xtp_real(xt_cell_weigh(&pair->rows[side][place], column->type));
		units[side] = name_unit(&pair->rows[side][place], column->type);
		xt_cell_format(&pair->rows[side][place], column->type, &text);
		texts[side] = xt_results_keep_text(changes->results, &text);
	}
	if (values[BEFORE].real == 0 && values[AFTER].real == 0)
		return;

	bool are_alike = units[BEFORE] && units[AFTER] && strcmp(units[BEFORE], units[AFTER]) == 0;
	struct xtp_cell change = xtp_share(values[AFTER].real - values[BEFORE].real,
					   are_alike ? values[BEFORE].real : 0);
	if (change.is_known)
		xt_buffer_printf(&text, "%+.1f%%", 100 * change.real);
	else
		xt_buffer_printf(&text, "%s",
				 is_unknown		    ? "unknown"
				 : !units[AFTER]	    ? "gone"
				 : values[BEFORE].real == 0 ? "new"
							    : "-");
	xt_results_add_row(
		changes, (struct xtp_cell[]){
				 xtp_text(report), xtp_text(table->layout.name),
				 xtp_text(pair->key), xtp_text(column->key),
				 xtp_text(units[BEFORE] ?: units[AFTER]), values[BEFORE],
				 values[AFTER], xtp_text(texts[BEFORE]), xtp_text(texts[AFTER]),
				 change, xtp_text(xt_results_keep_text(changes->results, &text)) });
}

/* Either may be NULL. */
static void compare_tables(struct xtp_table *changes, const char *report,
			   const struct xtp_table *before, const struct xtp_table *after,
			   size_t top)
{
	const struct xtp_table *const tables[SIDES] = { before, after };
	const struct xtp_table *table = before ?: after;

	for (const struct pair *pair = pair_rows(changes->results, tables, top); pair;
	     pair = pair->next) {
		for (size_t i = 0; pair->is_wanted && i < table->column_count; i++) {
			if (table->layout.columns[i].flags & XTP_COMPARED)
				add_change(changes, report, tables, pair, i);
		}
	}
}

void xt_compare(const struct xt_results *before, const struct xt_results *after, size_t top,
		struct xt_results *out)
{
	struct xtp_table *changes = xt_results_add_table(
		out, xt_results_add_section(out, "compare", true), &changes_layout);
	const struct xt_section *later = after->sections;

	/* Both have the same sections, but a plugin may leave out a table that would be empty. */
	for (const struct xt_section *earlier = before->sections; changes && earlier;
	     earlier = earlier->next, later = later->next) {
		assert(later && strcmp(earlier->name, later->name) == 0);
		for (const struct xtp_table *table = earlier->first; earlier->is_shown && table;
		     table = table->next) {
			if (table->layout.name)
				compare_tables(changes, earlier->name, table,
					       xt_results_find_table(after, earlier->name,
								     table->layout.name),
					       top);
		}
		for (const struct xtp_table *table = later->first; later->is_shown && table;
		     table = table->next) {
			if (table->layout.name &&
			    !xt_results_find_table(before, later->name, table->layout.name))
				compare_tables(changes, later->name, NULL, table, top);
		}
	}
}
