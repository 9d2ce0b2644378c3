/* The answer of `xentrail flows`, as text. */
#include <stdlib.h>

#include "dom0/cli/flows_output.h"
#include "dom0/cli/sock_events.h"
#include "dom0/render/table.h"

struct ranked {
	uint64_t weight;
	size_t place;
	const void *row;
};

struct listing {
	const char *what;
	const char *alignments;
	const char *headings;
	uint64_t (*weigh)(const void *row);
	void (*add_row)(struct xt_table *table, const struct xt_trace *trace, const void *row);
};

static int compare_ranks(const void *a, const void *b)
{
	const struct ranked *first = a;
	const struct ranked *second = b;

	if (first->weight != second->weight)
		return first->weight < second->weight ? 1 : -1;
	return (first->place > second->place) - (first->place < second->place);
}

static int print_heaviest(const struct listing *listing, const struct xt_trace *trace,
			  struct xtp_map *map, size_t top)
{
	struct xt_table table = { .alignments = listing->alignments };
	struct ranked *ranks = map->count && xt_map_entry(map, 0, NULL)
				       ? calloc(map->count, sizeof(*ranks))
				       : NULL;

	if (!ranks)
		return map->count ? -ENOMEM : 0;
	for (size_t i = 0; i < map->count; i++) {
		const void *row = xt_map_entry(map, i, NULL);

		ranks[i] = (struct ranked){ listing->weigh(row), i, row };
	}
	qsort(ranks, map->count, sizeof(*ranks), compare_ranks);
	xt_table_add_headings(&table, listing->headings);
	for (size_t i = 0; i < xt_min(top, map->count); i++)
		listing->add_row(&table, trace, ranks[i].row);
	free(ranks);

	putchar('\n');
	int result = xt_table_print(&table);
	if (map->count > top)
		xt_print_line("and %s more %s; --top shows them",
			      xt_format_count(map->count - top).text, listing->what);
	return result;
}

static uint64_t weigh_process(const void *row)
{
	const struct xt_process_totals *process = row;

	return process->moved[0].bytes + process->moved[1].bytes;
}

static void add_process(struct xt_table *table, const struct xt_trace *trace, const void *row)
{
	const struct xt_process_totals *process = row;

	xt_table_add(table, "%s", xt_run_format(trace, process->run).text);
	xt_table_add(table, "%s", process->comm);
	xt_table_add(table, "%u", process->pid);
	for (size_t side = 0; side < XT_COUNT(process->moved); side++) {
		xt_table_add(table, "%s", xt_format_count(process->moved[side].count).text);
		xt_table_add(table, "%s", xt_format_size(process->moved[side].bytes).text);
	}
}

static uint64_t weigh_connection(const void *row)
{
	const struct xt_connection_totals *connection = row;

	return connection->linked.bytes + connection->unlinked_bytes;
}

/* An end that is missing has the address that the other knows it by. */
static void add_party(struct xt_table *table, const struct xt_trace *trace,
		      const struct xt_connection_totals *connection, bool is_receive)
{
	const struct xt_sock_event *end = &connection->ends[is_receive];

	if (end->serial)
		xt_table_add(table, "%s %s", xt_sock_event_format_process(trace, end).text,
			     xt_sock_event_format_address(end, true).text);
	else
		xt_table_add(
			table, "? %s",
			xt_sock_event_format_address(&connection->ends[!is_receive], false).text);
}

static void add_connection(struct xt_table *table, const struct xt_trace *trace, const void *row)
{
	const struct xt_connection_totals *connection = row;
	uint64_t count = connection->linked.count;

	xt_table_add(table, "%s",
		     xt_socket_protocols[xt_connection_borrow_end(connection)->protocol]);
	add_party(table, trace, connection, false);
	add_party(table, trace, connection, true);
	xt_table_add(table, "%s", xt_format_count(count).text);
	xt_table_add(table, "%s", xt_format_size(connection->linked.bytes).text);
	xt_table_add(table, "%s",
		     count ? xt_format_latency(trace, xt_connection_mean_latency(connection)).text
			   : "-");
	xt_table_add(table, "%s",
		     count ? xt_format_latency(trace, connection->worst_latency).text : "-");
	xt_table_add(table, "%s",
		     connection->unlinked_bytes ? xt_format_size(connection->unlinked_bytes).text
						: "-");
}

static int print_extremes(const char *title, const struct xt_trace *trace,
			  const struct xt_extremes *extremes)
{
	struct xt_table table = { .alignments = "rrlllll" };

	if (!extremes->count)
		return 0;
	printf("\n%s\n", title);
	xt_table_add_headings(&table, "LATENCY BYTES FROM TO SEND RECEIVE");
	xt_table_add(&table, "%s", "");
	for (size_t i = 0; i < extremes->count; i++) {
		const struct xt_link link = xt_message_borrow_link(&extremes->list[i].message);

		xt_table_add(&table, "%s", xt_format_latency(trace, xt_link_latency(&link)).text);
		xt_table_add(&table, "%s", xt_format_count(link.bytes).text);
		xt_table_add(&table, "%s", xt_sock_event_format_process(trace, link.send).text);
		xt_table_add(&table, "%s", xt_sock_event_format_process(trace, link.receive).text);
		xt_table_add(&table, "%s", xt_sock_event_name(trace, link.send).text);
		xt_table_add(&table, "%s", xt_sock_event_name(trace, link.receive).text);
		xt_table_add(&table, "%s", link.is_inferred ? "inferred" : "");
	}
	return xt_table_print(&table);
}

static void add_unlinked(struct xt_table *table, const struct xt_totals *totals, bool is_receive)
{
	struct xt_amount sum = xt_totals_sum_unlinked(totals, is_receive);
	struct xt_buffer reasons = { 0 };

	for (size_t i = 0; i < XT_UNLINKED_REASONS; i++) {
		if (totals->unlinked[is_receive][i].count)
			xt_buffer_printf(
				&reasons, "%s%s %s", reasons.len ? ", " : ": ",
				xt_format_count(totals->unlinked[is_receive][i].count).text,
				xt_unlinked_tags[i]);
	}
	xt_table_add(table, "Unlinked %s", is_receive ? "receives" : "sends");
	if (sum.count)
		xt_table_add(table, "%s with %s%s", xt_format_count(sum.count).text,
			     xt_format_size(sum.bytes).text, xt_buffer_borrow_text(&reasons));
	else
		xt_table_add(table, "0");
	table->cells.failed |= reasons.failed;
	xt_buffer_release(&reasons);
}

static struct xt_label format_percentile(const struct xt_trace *trace,
					 const struct xt_totals *totals, double percent)
{
	return xt_format_cycles(xt_histogram_percentile(&totals->latencies, percent),
				trace->cpu_khz);
}

int xt_flows_print_summary(const struct xt_trace *trace, const struct xt_totals *totals)
{
	struct xt_table table = { .alignments = "ll" };

	xt_table_add(&table, "Messages");
	xt_table_add(&table, "%s with %s; %s inferred", xt_format_count(totals->linked.count).text,
		     xt_format_size(totals->linked.bytes).text,
		     xt_format_count(totals->inferred).text);
	if (totals->linked.count) {
		xt_table_add(&table, "Latency");
		xt_table_add(&table, "median %s, 99%% %s, worst %s",
			     format_percentile(trace, totals, 50).text,
			     format_percentile(trace, totals, 99).text,
			     xt_format_latency(trace, totals->slowest.list->weight).text);
	}
	add_unlinked(&table, totals, false);
	add_unlinked(&table, totals, true);
	xt_table_add(&table, "Early receives");
	xt_table_add(&table, "%s", xt_format_count(totals->early).text);
	return xt_table_print(&table)
		       ?: print_extremes(
				  "Received before they were sent, by more than the clock bound",
				  trace, &totals->earliest);
}

int xt_flows_print_text(const struct xt_trace *trace, struct xt_totals *totals, size_t top)
{
	static const struct listing processes = {
		"processes",   "llrrrrr",   "NODE PROCESS PID SENDS SENT RECEIVES RECEIVED",
		weigh_process, add_process,
	};
	static const struct listing connections = {
		"connections",
		"lllrrrrr",
		"PROTOCOL FROM TO MESSAGES BYTES MEAN WORST UNLINKED",
		weigh_connection,
		add_connection,
	};

	if (xt_flows_print_summary(trace, totals) ||
	    print_heaviest(&processes, trace, &totals->processes, top) ||
	    print_heaviest(&connections, trace, &totals->connections, top))
		return -ENOMEM;
	return print_extremes("The slowest messages; `xentrail explain --event` takes either end",
			      trace, &totals->slowest);
}

void xt_flows_explain_early(const struct xt_trace *trace, const struct xt_totals *totals)
{
	if (totals->early)
		xt_note(&trace->options.capture.notes, "receive-before-send",
			"%s messages were received before they were sent, by up to %s more than the clock bound; a node's clock is wrong, and `xentrail report clocks` may show whose",
			xt_format_count(totals->early).text,
			xt_format_latency(trace, totals->earliest.list->weight).text);
}
