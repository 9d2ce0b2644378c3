/* The figures of a domain in `top`, each defined once for text, JSON and sorting. */
#pragma once

#include "dom0/render/top.h"

/* The first are the runstates. */
enum xt_top_column_id {
	XT_TOP_EXITS = XT_RUNSTATE_COUNT,
	XT_TOP_HYPERCALLS,
	XT_TOP_DISK_RATE,
	XT_TOP_DISK_QUEUE,
	XT_TOP_DISK_LATENCY,
	XT_TOP_NETWORK_RATE,
	XT_TOP_STALL,
	XT_TOP_COLUMNS,
};

enum xt_top_unit {
	XT_TOP_SHARE,
	XT_TOP_RATE,
	XT_TOP_MEAN,
	XT_TOP_NS,
};

struct xt_top_column {
	const char *heading;
	const char *key;
	enum xt_top_unit unit;
	char sort_key;
};

extern const struct xt_top_column xt_top_columns[XT_TOP_COLUMNS];

/* A figure is NAN if it is not known. */
double xt_top_measure(const struct xt_top_sample *sample, const struct xt_top_row *row,
		      enum xt_top_column_id column);
double xt_top_measure_rate(const struct xt_top_sample *sample, uint64_t count);
double xt_top_measure_share(const uint64_t ns[XT_RUNSTATE_COUNT], enum xt_runstate state);

struct xt_top_io_figures {
	double rate; /* of requests, or of slots in both directions */
	double in_flight;
	double latency_ns;
	double stuck_ns;
};

/* Of one device, of the sum of several, or of NULL for none. */
struct xt_top_io_figures xt_top_measure_io(const struct xt_top_sample *sample,
					   const struct xt_top_io *io);

/* Bytes a second, from or to the guest. */
double xt_top_measure_bytes(const struct xt_top_device *device, bool is_out);

struct xt_label xt_top_format(double figure, enum xt_top_unit unit);

/* Add it to JSON under @key and, if it @is_shown, to text in the next column. */
void xt_top_put(struct xt_answer *row, const char *key, double figure, enum xt_top_unit unit,
		bool is_shown);

/* The column that @key sorts by, or XT_TOP_COLUMNS. */
enum xt_top_column_id xt_top_find_sorted_column(char key);

/* NULL if @key does not sort. */
const char *xt_top_name_order(char key);

struct xt_top_order {
	const struct xt_top_sample *sample;
	char key;
};

/* For xt_answer_rank(), whose items are a struct xt_top_order. */
uint64_t xt_top_weigh(const void *order, size_t place);

/* The rank of the chosen domain, or the ranking's count if it has none. */
size_t xt_top_find_choice(const struct xt_top_sample *sample, const struct xt_top_view *view,
			  struct xt_ranking ranking);
