/* Tables that count events: a domain, some keys, a count and a rate in each row. */
#pragma once

#include <assert.h>

#include "dom0/analysis/reports/cached_map.h"

enum {
	XT_COUNTER_CELLS = 3,
};

/* clang-format off */
#define XT_COUNTER_COLUMNS(...) \
	{ "domain", XTP_DOMAIN, XTP_KEY }, __VA_ARGS__, \
	{ "count", XTP_COUNT, XTP_RANKS }, { "per_second", XTP_REAL, XTP_COMPARED }

#define XT_COUNTER_LAYOUT(name, title, ...) \
	{ name, title, XTP_ROWS, (const struct xtp_column[]){ XT_COUNTER_COLUMNS(__VA_ARGS__), { 0 } } }
/* clang-format on */

/* The value in a cached map whose first key is an xt_owned_key(). */
struct xt_counter {
	uint64_t count;
	struct xtp_cell cells[XT_COUNTER_CELLS]; /* of its table's other columns, in order */
};

/* Count an event. For the first with these keys it returns the cells to fill in, and else NULL. */
static inline struct xtp_cell *xt_counters_add(struct xtp_run *run, struct xt_cached_map *counters,
					       uint64_t first, uint64_t second)
{
	struct xt_counter *counter = xt_cached_map_find(run, counters, first, second);

	return counter && !counter->count++ ? counter->cells : NULL;
}

static inline void xt_counters_report(struct xtp_run *run, const struct xt_cached_map *counters,
				      const struct xtp_layout *layout)
{
	struct xtp_table *table = run->api->add_table(run, layout);
	const struct xt_counter *counter;
	size_t key_count = 0;
	uint64_t keys[2];

	while (strcmp(layout->columns[1 + key_count].key, "count") != 0)
		key_count++;
	assert(key_count <= XT_COUNTER_CELLS);
	for (size_t i = 0; (counter = run->api->entry(counters->map, i, keys)); i++) {
		struct xtp_cell row[3 + XT_COUNTER_CELLS] = { xt_owner_cell(keys[0]) };

		for (size_t k = 0; k < XT_COUNTER_CELLS; k++)
			row[k < key_count ? 1 + k : 3 + k] = counter->cells[k];
		row[1 + key_count] = xtp_number(counter->count);
		row[2 + key_count] = xt_per_second(run->trace, counter->count);
		run->api->add_row(table, row);
	}
}
