#include "dom0/analysis/results.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "formats/base/units.h"

static const struct xtp_column bucket_columns[] = {
	{ "from", XTP_DURATION, 0 },
	{ "to", XTP_DURATION, 0 },
	{ "count", XTP_COUNT, 0 },
};

void *xt_results_allocate(struct xt_results *results, size_t count, size_t element_size)
{
	void *space = xt_arena_allocate(&results->arena, count, xt_max(element_size, 1));

	results->oom |= !space;
	return space;
}

static const char *copy_text(struct xt_results *results, const char *text)
{
	char *copy = text ? xt_results_allocate(results, strlen(text) + 1, 1) : NULL;

	return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

const char *xt_results_keep_text(struct xt_results *results, struct xt_buffer *text)
{
	const char *copy = copy_text(results, xt_buffer_borrow_text(text));

	results->oom |= text->failed;
	xt_buffer_release(text);
	return copy ?: "";
}

struct xt_section *xt_results_add_section(struct xt_results *results, const char *name,
					  bool is_shown)
{
	struct xt_section **link = &results->sections;

	while (*link)
		link = &(*link)->next;
	*link = xt_results_allocate(results, 1, sizeof(**link));
	if (*link)
		**link = (struct xt_section){ name, is_shown };
	return *link;
}

static struct xtp_table *add_item(struct xt_results *results, struct xt_section *section)
{
	struct xtp_table *item = section ? xt_results_allocate(results, 1, sizeof(*item)) : NULL;
	if (!item)
		return NULL;

	item->results = results;
	*(section->last ? &section->last->next : &section->first) = item;
	section->last = item;
	return item;
}

void xt_results_add_line(struct xt_results *results, struct xt_section *section, const char *line)
{
	const char *copy = copy_text(results, line);
	struct xtp_table *item = copy ? add_item(results, section) : NULL;

	if (item)
		item->line = copy;
}

struct xtp_table *xt_results_add_table(struct xt_results *results, struct xt_section *section,
				       const struct xtp_layout *layout)
{
	size_t added = layout->shape == XTP_BUCKETS ? XT_COUNT(bucket_columns) : 0;
	size_t count = 0;

	while (layout->columns[count].key)
		count++;
	assert(count <= XT_MAX_COLUMNS);

	struct xtp_column *columns =
		xt_results_allocate(results, count + added + 1, sizeof(*columns));
	struct xtp_table *table = columns ? add_item(results, section) : NULL;
	if (!table)
		return NULL;
	memcpy(columns, layout->columns, count * sizeof(*columns));
	memcpy(columns + count, bucket_columns, added * sizeof(*columns));
	table->layout = *layout;
	table->layout.columns = columns;
	table->column_count = count + added;
	return table;
}

static void resolve_who(struct xt_results *results, enum xtp_type type, struct xt_cell *cell)
{
	struct xtp_who who = cell->given.who;
	const struct xt_traced_host *host =
		who.host < results->trace->host_count ? &results->trace->hosts[who.host] : NULL;
	const struct xt_known_domain *domain =
		host ? xt_domains_find(&host->domains, who.domain, UINT64_MAX) : NULL;

	cell->host = copy_text(results, host ? host->name : NULL);
	cell->name = copy_text(results, domain ? domain->name : NULL);
	cell->uuid = copy_text(results, domain ? domain->uuid : NULL);
	cell->given.is_known = type == XTP_HOST ? cell->host != NULL : who.domain <= XTP_IDLE;
}

struct xt_cell xt_results_resolve(struct xt_results *results, enum xtp_type type,
				  struct xtp_cell given)
{
	struct xt_cell cell = { given };

	cell.given.text = type == XTP_TEXT ? copy_text(results, given.text) : NULL;
	if (type == XTP_TEXT && !cell.given.text)
		cell.given.is_known = false;
	if (!cell.given.is_known)
		return cell;
	if (type == XTP_HOST || type == XTP_DOMAIN)
		resolve_who(results, type, &cell);
	if ((type == XTP_DURATION || type == XTP_TIME) && results->trace->cpu_khz) {
		bool is_negative = (int64_t)given.number < 0;
		int64_t ns = (int64_t)(given.ns
					       ?: xt_cycles_to_ns(is_negative ? -given.number
									      : given.number,
								  results->trace->cpu_khz));

		cell.has_ns = true;
		cell.ns = is_negative && !given.ns ? -ns : ns;
	}
	return cell;
}

void xt_results_add_row(struct xtp_table *table, const struct xtp_cell *cells)
{
	if (!table)
		return;

	struct xt_results *results = table->results;
	struct xt_cell *row = xt_results_allocate(results, table->column_count, sizeof(*row));
	if (!row)
		return;
	for (size_t i = 0; i < table->column_count; i++)
		row[i] = xt_results_resolve(results, table->layout.columns[i].type, cells[i]);
	results->oom |= !XT_APPEND(table->rows, table->row_count, row);
}

void xt_results_add_buckets(struct xtp_table *table, const struct xtp_cell *cells,
			    const struct xtp_histogram *histogram)
{
	struct xtp_cell row[XT_MAX_COLUMNS + XT_COUNT(bucket_columns)] = { 0 };

	if (!table || table->layout.shape != XTP_BUCKETS || !histogram || !histogram->totals.count)
		return;

	size_t own = table->column_count - XT_COUNT(bucket_columns);
	for (size_t i = 0; i < own; i++)
		row[i] = cells[i];
	for (size_t octave = 0; octave < XT_OCTAVES; octave++) {
		uint64_t from = 0;
		uint64_t to = 0;

		row[own + 2] = xtp_number(xt_histogram_count_octave(histogram, octave, &from, &to));
		row[own] = xtp_number(from);
		row[own + 1] = xtp_number(xt_min(to, INT64_MAX));
		if (to > histogram->totals.least && from <= histogram->totals.most)
			xt_results_add_row(table, row);
	}
}

double xt_cell_weigh(const struct xt_cell *cell, enum xtp_type type)
{
	if (type == XTP_SHARE || type == XTP_REAL)
		return cell->given.real;
	if (type == XTP_DURATION || type == XTP_TIME)
		return (double)(cell->has_ns ? cell->ns : (int64_t)cell->given.number);
	return (double)cell->given.number;
}

static int compare_rows(const void *first, const void *second, void *context)
{
	const struct xtp_table *table = context;

	for (size_t i = 0; i < table->column_count; i++) {
		const struct xtp_column *column = &table->layout.columns[i];
		double a = xt_cell_weigh(&(*(struct xt_cell *const *)first)[i], column->type);
		double b = xt_cell_weigh(&(*(struct xt_cell *const *)second)[i], column->type);

		if (column->flags & XTP_RANKS && a != b)
			return a > b ? -1 : 1;
	}
	return 0;
}

void xt_section_rank(struct xt_section *section)
{
	for (struct xtp_table *table = section ? section->first : NULL; table;
	     table = table->next) {
		for (size_t i = 0; i < table->column_count; i++)
			table->is_ranked |= table->layout.columns[i].flags & XTP_RANKS;
		if (table->is_ranked && table->row_count)
			qsort_r(table->rows, table->row_count, sizeof(struct xt_cell *),
				compare_rows, table);
	}
}

const struct xtp_table *xt_results_find_table(const struct xt_results *results, const char *section,
					      const char *name)
{
	for (const struct xt_section *each = results->sections; each; each = each->next) {
		for (const struct xtp_table *table = each->first; table; table = table->next) {
			if (table->layout.name && strcmp(each->name, section) == 0 &&
			    strcmp(table->layout.name, name) == 0)
				return table;
		}
	}
	return NULL;
}

void xt_results_move(struct xt_results *to, struct xt_results *from)
{
	assert(!to->sections);
	*to = *from;
	*from = (struct xt_results){ 0 };
	to->trace = NULL;
	for (struct xt_section *section = to->sections; section; section = section->next) {
		for (struct xtp_table *table = section->first; table; table = table->next)
			table->results = to;
	}
}

void xt_results_release(struct xt_results *results)
{
	for (struct xt_section *section = results->sections; section; section = section->next) {
		for (struct xtp_table *table = section->first; table; table = table->next)
			free(table->rows);
	}
	xt_arena_release(&results->arena);
	*results = (struct xt_results){ 0 };
}

static void format_time(const struct xt_cell *cell, enum xtp_type type, struct xt_buffer *out)
{
	int64_t amount = cell->has_ns ? cell->ns : (int64_t)cell->given.number;
	uint64_t magnitude = amount < 0 ? -(uint64_t)amount : (uint64_t)amount;

	xt_buffer_printf(out, "%s", amount < 0 ? "-" : "");
	if (!magnitude)
		xt_buffer_printf(out, "0");
	else if (!cell->has_ns)
		xt_buffer_printf(out, "%s cycles", xt_format_count(magnitude).text);
	else if (type == XTP_TIME)
		xt_buffer_printf(out, "%.6f s", (double)magnitude / XT_NS_PER_S);
	else
		xt_buffer_printf(out, "%s", xt_format_duration(magnitude).text);
	if (cell->given.real != 0)
		xt_buffer_printf(out, " %3.0f%%", 100 * cell->given.real);
}

void xt_cell_format(const struct xt_cell *cell, enum xtp_type type, struct xt_buffer *out)
{
	const struct xtp_cell *given = &cell->given;

	if (!given->is_known)
		xt_buffer_printf(out, "-");
	else if (type == XTP_COUNT)
		xt_buffer_printf(out, "%s", xt_format_count(given->number).text);
	else if (type == XTP_ID)
		xt_buffer_printf(out, "%" PRId64, (int64_t)given->number);
	else if (type == XTP_HEX || type == XTP_ADDRESS)
		xt_buffer_printf(out, "0x%" PRIx64, given->number);
	else if (type == XTP_BOOL)
		xt_buffer_printf(out, "%s", given->number ? "yes" : "no");
	else if (type == XTP_DURATION || type == XTP_TIME)
		format_time(cell, type, out);
	else if (type == XTP_SHARE)
		xt_buffer_printf(out, "%.1f%%", 100 * given->real);
	else if (type == XTP_REAL)
		xt_buffer_printf(out, "%.*f", given->real > -100 && given->real < 100 ? 2 : 0,
				 given->real);
	else if (type != XTP_DOMAIN)
		xt_buffer_printf(out, "%s", type == XTP_HOST ? cell->host : given->text);
	else if (given->who.domain == XTP_IDLE)
		xt_buffer_printf(out, "idle");
	else if (cell->name)
		xt_buffer_printf(out, "%s (domain %u)", cell->name, given->who.domain);
	else
		xt_buffer_printf(out, "domain %u", given->who.domain);
}
