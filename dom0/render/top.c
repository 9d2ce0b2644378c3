#include "dom0/render/top.h"

#include <stdarg.h>
#include <stdio.h>

#include "dom0/render/top_columns.h"
#include "formats/base/clock.h"

enum {
	/* The host's line, one for losses or a blank, the headings, and the last line. */
	LINES_BESIDE_ROWS = 4,
	/* An open domain adds its row, and a blank and headings for each of two tables. */
	LINES_BESIDE_DETAILS = LINES_BESIDE_ROWS + 5,
	GAP = 2,
	/* A narrow terminal loses columns before it cuts names to fewer bytes than this. */
	MIN_NAME_BYTES = 12,
	/* The columns that are not figures. */
	VCPUS_COLUMN = XT_TOP_COLUMNS,
	ALL_COLUMNS,
};

struct layout {
	const struct xt_top_sample *sample;
	struct xt_top_view *view;
	size_t max_width;
	size_t max_lines;
	bool shows[ALL_COLUMNS];
	size_t name_bytes;
};

const char *const xt_top_states[XT_RUNSTATE_COUNT] = { "running", "waiting", "blocked", "offline",
						       "unknown" };

XT_PRINTF(3, 4)
static void add_line(struct xt_answer *answer, const struct layout *layout, const char *format, ...)
{
	char line[256];
	va_list values;

	va_start(values, format);
	vsnprintf(line, xt_min(sizeof(line) - 1, layout->max_width) + 1, format, values);
	va_end(values);
	xt_answer_line(answer, "%s", line);
}

static void put_host(struct xt_answer *answer, const struct layout *layout)
{
	const struct xt_top_sample *sample = layout->sample;
	const struct xt_top_host *host = &sample->period;
	double busy = (double)host->busy_ns / (double)(host->cpu_ns ?: 1);
	double exits = xt_top_measure_rate(sample, host->exits);
	double calls = xt_top_measure_rate(sample, host->hypercalls);
	char load[64] = "busy share unknown";
	char rates[128] = "";

	xt_answer_set(answer, "time", XT_AS_TEXT(xt_wall_time().text));
	xt_answer_set(answer, "duration_ns", XT_AS_NS(host->ns));
	xt_answer_set(answer, "cpus", XT_IF_KNOWN(host->cpu_ns, XT_AS_COUNT(sample->cpus)));
	xt_answer_set(answer, "busy_share", XT_IF_KNOWN(host->cpu_ns, XT_AS_REAL(busy)));
	xt_top_put(answer, "exits_per_second", exits, XT_TOP_RATE, false);
	xt_top_put(answer, "hypercalls_per_second", calls, XT_TOP_RATE, false);
	xt_answer_set(answer, "lost_records", XT_AS_COUNT(host->lost_records));
	xt_answer_set(answer, "lost_records_exact", XT_AS_BOOL(!host->gaps));

	if (host->cpu_ns)
		snprintf(load, sizeof(load), "%u %s, %.1f%% busy", sample->cpus,
			 sample->cpus == 1 ? "CPU" : "CPUs", 100 * busy);
	if (sample->has_rates)
		snprintf(rates, sizeof(rates), "; %s exits/s, %s hypercalls/s",
			 xt_top_format(exits, XT_TOP_RATE).text,
			 xt_top_format(calls, XT_TOP_RATE).text);
	add_line(answer, layout, "%.8s UTC  %s%s", xt_wall_time().text + strlen("2026-01-31T"),
		 load, rates);
	if (host->lost_records || host->gaps)
		add_line(answer, layout, "%s%s records lost; the time that they hid is unknown%s",
			 host->gaps ? "At least " : "", xt_format_count(host->lost_records).text,
			 sample->has_rates ? ", and rates are too low" : "");
	else
		xt_answer_blank_line(answer);
}

/* Returns the width of all but the names, and fills in that of each column with its gap. */
static size_t measure_columns(const struct layout *layout, struct xt_ranking shown,
			      size_t widths[ALL_COLUMNS])
{
	size_t id = strlen("ID");
	size_t verdict = strlen("VERDICT");
	size_t sum = 0;

	for (int column = 0; column < XT_TOP_COLUMNS; column++)
		widths[column] = strlen(xt_top_columns[column].heading);
	widths[VCPUS_COLUMN] = strlen("VCPUS");
	XT_EACH (place, shown.places, shown.count) {
		const struct xt_top_row *row = &layout->sample->rows[*place];

		id = xt_max(id, (size_t)snprintf(NULL, 0, "%u", row->id));
		verdict = xt_max(verdict, strlen(xt_top_borrow_verdict(row)));
		for (int column = 0; column < XT_TOP_COLUMNS; column++) {
			struct xt_label cell =
				xt_top_format(xt_top_measure(layout->sample, row, column),
					      xt_top_columns[column].unit);

			widths[column] = xt_max(widths[column], strlen(cell.text));
		}
	}
	for (int column = 0; column < ALL_COLUMNS; column++) {
		widths[column] += GAP;
		sum += layout->shows[column] ? widths[column] : 0;
	}
	return sum + (layout->view->has_choice ? 1 + GAP : 0) + id + GAP + GAP + verdict;
}

static void choose_columns(struct layout *layout, struct xt_ranking shown)
{
	static const int least_needed_first[] = {
		XT_BLOCKED,	  VCPUS_COLUMN,	       XT_TOP_HYPERCALLS,   XT_TOP_DISK_QUEUE,
		XT_TOP_EXITS,	  XT_RUNSTATE_UNKNOWN, XT_OFFLINE,	    XT_TOP_NETWORK_RATE,
		XT_TOP_DISK_RATE, XT_TOP_STALL,	       XT_TOP_DISK_LATENCY, XT_RUNNING,
		XT_RUNNABLE,
	};
	int sorted = xt_top_find_sorted_column(layout->view->sort_key);
	size_t widths[ALL_COLUMNS];
	size_t name = strlen("NAME");

	for (int column = 0; column < ALL_COLUMNS; column++)
		layout->shows[column] = true;
	for (int column = XT_TOP_EXITS; column <= XT_TOP_NETWORK_RATE; column++)
		layout->shows[column] = column < XT_TOP_DISK_RATE ? layout->sample->has_rates
								  : layout->sample->has_devices;
	XT_EACH (place, shown.places, shown.count)
		name = xt_max(name, strlen(layout->sample->rows[*place].shown ?: ""));

	size_t width = measure_columns(layout, shown, widths);
	XT_EACH (column, least_needed_first, XT_COUNT(least_needed_first)) {
		if (width + xt_min(name, MIN_NAME_BYTES) <= layout->max_width)
			break;
		if (!layout->shows[*column] || (*column == sorted && sorted < XT_TOP_COLUMNS))
			continue;
		layout->shows[*column] = false;
		width -= widths[*column];
	}
	layout->name_bytes =
		xt_max(layout->max_width - xt_min(width, layout->max_width), strlen("NAME"));
}

/* The end of a long name stays, since a fleet's names often differ only there. */
static void show_name(struct xt_answer *row, const char *name, size_t max_bytes)
{
	size_t len = strlen(name);
	size_t head = (max_bytes - 1) / 2;
	size_t tail = len - (max_bytes - 1 - head);

	if (len <= max_bytes) {
		xt_answer_show(row, "NAME", "%s", name);
		return;
	}
	while (head && (name[head] & 0xc0) == 0x80)
		head--;
	while (tail < len && (name[tail] & 0xc0) == 0x80)
		tail++;
	xt_answer_show(row, "NAME", "%.*s~%s", (int)head, name, name + tail);
}

static void put_devices(struct xt_answer *parent, const struct xt_top_sample *sample,
			const struct xt_top_device *devices, size_t count, bool is_shown)
{
	struct xt_answer *table = xt_answer_add_table(
		parent, "devices",
		is_shown ? "DEVICE >REQ/s >QUEUE >MEANms >STUCKms >IN_B/s >OUT_B/s" : NULL);

	XT_EACH (device, devices, count) {
		struct xt_top_io_figures io = xt_top_measure_io(sample, &device->period);
		struct xt_label name = xt_device_name(device->kind, device->domain, device->number);
		struct xt_answer *row = xt_answer_add_row(table);

		xt_answer_put(row, "name", "DEVICE", XT_AS_TEXT(name.text));
		xt_answer_set(row, "type",
			      XT_AS_TEXT(device->kind == XT_DEVICE_DISK ? "disk" : "network"));
		xt_answer_set(row, "device", XT_AS_ID(device->number));
		xt_top_put(row, "requests_per_second", io.rate, XT_TOP_RATE, true);
		xt_top_put(row, "mean_in_flight", io.in_flight, XT_TOP_MEAN, true);
		xt_top_put(row, "mean_latency_ns", io.latency_ns, XT_TOP_NS, true);
		xt_top_put(row, "longest_stuck_ns", io.stuck_ns, XT_TOP_NS, true);
		xt_top_put(row, "in_bytes_per_second", xt_top_measure_bytes(device, false),
			   XT_TOP_RATE, true);
		xt_top_put(row, "out_bytes_per_second", xt_top_measure_bytes(device, true),
			   XT_TOP_RATE, true);
	}
}

static void put_domain(struct xt_answer *row, const struct layout *layout,
		       const struct xt_top_row *domain)
{
	if (layout->view->has_choice && layout->view->chosen_id == domain->id)
		xt_answer_show(row, NULL, ">");
	xt_answer_put(row, "domain", "ID", XT_AS_ID(domain->id));
	xt_answer_set(row, "name", XT_AS_TEXT(domain->name));
	show_name(row, domain->shown ?: "-", layout->name_bytes);
	xt_answer_set(row, "uuid", XT_AS_TEXT(*domain->uuid ? domain->uuid : NULL));
	xt_answer_set(row, "vcpus", XT_AS_ID(domain->vcpus));
	if (layout->shows[VCPUS_COLUMN])
		xt_answer_show(row, NULL, "%u", domain->vcpus);
	for (int column = 0; column < XT_TOP_COLUMNS; column++)
		xt_top_put(row, xt_top_columns[column].key,
			   xt_top_measure(layout->sample, domain, column),
			   xt_top_columns[column].unit, layout->shows[column]);
	xt_answer_put(row, "verdict", "VERDICT", XT_AS_TEXT(xt_top_borrow_verdict(domain)));
	if (!xt_answer_is_text(row))
		put_devices(row, layout->sample, domain->devices, domain->device_count, false);
}

static void put_domains(struct xt_answer *answer, struct layout *layout, struct xt_ranking shown)
{
	struct xt_answer *table = xt_answer_add_table(
		answer, "domains", layout->view->has_choice ? "< >ID NAME" : ">ID NAME");

	choose_columns(layout, shown);
	if (layout->shows[VCPUS_COLUMN])
		xt_answer_add_column(table, "VCPUS", true);
	for (int column = 0; column < XT_TOP_COLUMNS; column++) {
		if (layout->shows[column])
			xt_answer_add_column(table, xt_top_columns[column].heading, true);
	}
	xt_answer_add_column(table, "VERDICT", false);
	XT_EACH (place, shown.places, shown.count)
		put_domain(xt_answer_add_row(table), layout, &layout->sample->rows[*place]);
}

static void put_vcpus(struct xt_answer *answer, const struct xt_top_row *domain, size_t first,
		      size_t count)
{
	struct xt_answer *table = xt_answer_add_table(answer, NULL, ">VCPU");

	for (int state = 0; state < XT_RUNSTATE_COUNT; state++)
		xt_answer_add_column(table, xt_top_columns[state].heading, true);
	for (size_t vcpu = first; vcpu < first + count; vcpu++) {
		struct xt_answer *row = xt_answer_add_row(table);

		xt_answer_show(row, NULL, "%zu", vcpu);
		for (int state = 0; state < XT_RUNSTATE_COUNT; state++) {
			double share = xt_top_measure_share(domain->vcpu_periods[vcpu].ns, state);

			xt_answer_show(row, NULL, "%s", xt_top_format(share, XT_TOP_SHARE).text);
		}
	}
}

/* The devices and the vCPUs scroll as one list. */
static void put_details(struct xt_answer *answer, const struct layout *layout,
			const struct xt_top_row *domain)
{
	size_t all = domain->device_count + domain->vcpus;
	size_t count =
		xt_min(all, layout->max_lines - xt_min(layout->max_lines, LINES_BESIDE_DETAILS));
	size_t first = layout->view->first_detail = xt_min(layout->view->first_detail, all - count);
	size_t first_device = xt_min(first, domain->device_count);
	size_t devices = xt_min(count, domain->device_count - first_device);

	if (devices) {
		xt_answer_blank_line(answer);
		put_devices(answer, layout->sample, domain->devices + first_device, devices, true);
	}
	if (count > devices) {
		xt_answer_blank_line(answer);
		put_vcpus(answer, domain, first - first_device, count - devices);
	}
	if (count < all)
		add_line(answer, layout, "and %zu more; up and down scroll, Esc goes back, q quits",
			 all - count);
	else
		add_line(answer, layout, "Esc goes back, q quits");
}

static void put_last_line(struct xt_answer *answer, const struct layout *layout, size_t left_out)
{
	const struct xt_top_view *view = layout->view;
	char more[40] = "";

	if (left_out)
		snprintf(more, sizeof(more), "and %zu more%s", left_out,
			 view->has_keys ? "; " : "");
	if (view->has_keys)
		add_line(answer, layout, "%sby %s; sort: b r w d l n s v i; arrows open; q quits",
			 more, xt_top_name_order(view->sort_key) ?: xt_top_name_order('b'));
	else if (left_out)
		add_line(answer, layout, "%s", more);
}

int xt_top_print(const struct xt_top_sample *sample, enum xt_form form, struct xt_top_view *view,
		 struct xt_error *err)
{
	struct layout layout = { sample, view, view->max_width ?: SIZE_MAX,
				 view->max_lines ?: SIZE_MAX };
	size_t max_rows = layout.max_lines - xt_min(layout.max_lines, LINES_BESIDE_ROWS);
	struct xt_answer *answer = xt_answer_create(form);
	struct xt_ranking shown = xt_answer_rank(answer, sample->row_count, SIZE_MAX, xt_top_weigh,
						 &(struct xt_top_order){ sample, view->sort_key });
	size_t rank = xt_top_find_choice(sample, view, shown);

	view->has_choice = rank < shown.count;
	view->is_open &= view->has_choice;
	put_host(answer, &layout);
	if (view->is_open) {
		put_domains(answer, &layout, (struct xt_ranking){ shown.places + rank, 1 });
		put_details(answer, &layout, &sample->rows[shown.places[rank]]);
		return xt_answer_print(answer, err);
	}
	if (view->has_choice && rank >= max_rows)
		shown.places += rank + 1 - max_rows;
	shown.count = xt_min(shown.count, max_rows);
	put_domains(answer, &layout, shown);
	put_last_line(answer, &layout, sample->row_count - shown.count);
	return xt_answer_print(answer, err);
}
