/* The order of the domains in `top`, and the keys that change it or move through it. */
#include <math.h>

#include "dom0/render/top_columns.h"

enum {
	/* Figures are sorted as integers, and shares need the digits after their point. */
	WEIGHT_PER_UNIT = 1000000,
};

static const struct {
	char key;
	const char *name;
} other_orders[] = { { 'b', "demand" }, { 'i', "ID" }, { 'v', "VERDICT" } };

enum xt_top_column_id xt_top_find_sorted_column(char key)
{
	enum xt_top_column_id column = 0;

	while (column < XT_TOP_COLUMNS && (!key || xt_top_columns[column].sort_key != key))
		column++;
	return column;
}

const char *xt_top_name_order(char key)
{
	enum xt_top_column_id column = xt_top_find_sorted_column(key);

	XT_EACH (order, other_orders, XT_COUNT(other_orders)) {
		if (order->key == key)
			return order->name;
	}
	return column < XT_TOP_COLUMNS ? xt_top_columns[column].heading : NULL;
}

void xt_top_view_sort(struct xt_top_view *view, char key)
{
	if (!xt_top_name_order(key))
		return;
	view->sort_key = key;
	view->has_choice = view->is_open = false;
}

uint64_t xt_top_weigh(const void *order, size_t place)
{
	const struct xt_top_sample *sample = ((const struct xt_top_order *)order)->sample;
	const struct xt_top_row *row = &sample->rows[place];
	char key = ((const struct xt_top_order *)order)->key;
	enum xt_top_column_id column = xt_top_find_sorted_column(key);

	if (key == 'i')
		return 0;
	if (key == 'v')
		return row->verdict.severity;
	/* By what it wanted, so that a guest which is starved is not the one to be left out. */
	if (column == XT_TOP_COLUMNS)
		return row->period.ns[XT_RUNNING] + row->period.ns[XT_RUNNABLE];

	double figure = xt_top_measure(sample, row, column);
	return isnan(figure) ? 0 : 1 + (uint64_t)fmin(figure * WEIGHT_PER_UNIT, (double)INT64_MAX);
}

size_t xt_top_find_choice(const struct xt_top_sample *sample, const struct xt_top_view *view,
			  struct xt_ranking ranking)
{
	size_t rank = view->has_choice ? 0 : ranking.count;

	while (rank < ranking.count && sample->rows[ranking.places[rank]].id != view->chosen_id)
		rank++;
	return rank;
}

void xt_top_view_move(struct xt_top_view *view, const struct xt_top_sample *sample, bool is_down)
{
	if (view->is_open) {
		view->first_detail += is_down ? 1 : -(view->first_detail > 0);
		return;
	}

	struct xt_answer *scratch = xt_answer_create(XT_FORM_TEXT);
	struct xt_ranking all = xt_answer_rank(scratch, sample->row_count, SIZE_MAX, xt_top_weigh,
					       &(struct xt_top_order){ sample, view->sort_key });
	size_t rank = xt_top_find_choice(sample, view, all);

	if (rank == all.count)
		rank = 0;
	else
		rank = is_down ? xt_min(rank + 1, all.count - 1) : rank - (rank > 0);
	view->has_choice = all.count;
	view->chosen_id = all.count ? sample->rows[all.places[rank]].id : 0;
	xt_answer_destroy(scratch);
}
