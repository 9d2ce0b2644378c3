/* The answer of `xentrail flows`, as JSON. */
#include "dom0/cli/flows_output.h"
#include "dom0/cli/reading.h"
#include "dom0/cli/sock_events.h"

static json_t *make_latency(const struct xt_trace *trace, bool is_known, int64_t cycles)
{
	return is_known ? json_integer(xt_latency_to_ns(trace, cycles)) : json_null();
}

static void set_extremes(struct xt_json *json, json_t *object, const char *key,
			 const struct xt_trace *trace, const struct xt_extremes *extremes)
{
	json_t *list = xt_json_set(json, object, key, json_array());

	for (size_t i = 0; i < extremes->count; i++) {
		const struct xt_link link = xt_message_borrow_link(&extremes->list[i].message);

		xt_json_append(json, list, xt_link_json(json, trace, &link));
	}
}

static void set_unlinked(struct xt_json *json, json_t *object, const struct xt_totals *totals,
			 bool is_receive)
{
	json_t *side = xt_json_set(
		json, object, is_receive ? "unlinked_receives" : "unlinked_sends", json_object());
	struct xt_amount sum = xt_totals_sum_unlinked(totals, is_receive);

	xt_json_set(json, side, "count", xt_json_count(sum.count));
	xt_json_set(json, side, "bytes", xt_json_count(sum.bytes));

	json_t *reasons = xt_json_set(json, side, "reasons", json_object());
	for (size_t i = 0; i < XT_UNLINKED_REASONS; i++) {
		if (totals->unlinked[is_receive][i].count)
			xt_json_set(json, reasons, xt_unlinked_tags[i],
				    xt_json_count(totals->unlinked[is_receive][i].count));
	}
}

void xt_flows_set_summary(struct xt_json *json, json_t *object, const struct xt_trace *trace,
			  const struct xt_totals *totals)
{
	const struct xtp_histogram *latencies = &totals->latencies;
	bool has_any = totals->linked.count;

	xt_json_set(json, object, "messages", xt_json_count(totals->linked.count));
	xt_json_set(json, object, "bytes", xt_json_count(totals->linked.bytes));
	xt_json_set(json, object, "inferred", xt_json_count(totals->inferred));
	xt_json_set(json, object, "median_latency_ns",
		    make_latency(trace, has_any, (int64_t)xt_histogram_percentile(latencies, 50)));
	xt_json_set(json, object, "p99_latency_ns",
		    make_latency(trace, has_any, (int64_t)xt_histogram_percentile(latencies, 99)));
	set_unlinked(json, object, totals, false);
	set_unlinked(json, object, totals, true);
	xt_json_set(json, object, "early_receives", xt_json_count(totals->early));
	set_extremes(json, object, "earliest", trace, &totals->earliest);
}

static json_t *make_process(struct xt_json *json, const struct xt_trace *trace,
			    const struct xt_process_totals *process)
{
	const struct xt_run *run = trace->runs[process->run];
	json_t *object = json_object();

	xt_json_set(json, object, "host", xt_json_text(trace->hosts[run->host].name));
	xt_json_set(json, object, "node", xt_json_text(run->name));
	xt_json_set(json, object, "pid", xt_json_count(process->pid));
	xt_json_set(json, object, "comm", xt_json_text(process->comm));
	xt_json_set(json, object, "sends", xt_json_count(process->moved[false].count));
	xt_json_set(json, object, "sent_bytes", xt_json_count(process->moved[false].bytes));
	xt_json_set(json, object, "receives", xt_json_count(process->moved[true].count));
	xt_json_set(json, object, "received_bytes", xt_json_count(process->moved[true].bytes));
	return object;
}

/* An end that is missing has only the address that the other knows it by. */
static json_t *make_party(struct xt_json *json, const struct xt_trace *trace,
			  const struct xt_connection_totals *connection, bool is_receive)
{
	const struct xt_sock_event *end = &connection->ends[is_receive];
	const struct xt_sock_event *known = end->serial ? end : &connection->ends[!is_receive];
	bool has_end = end->serial;
	json_t *object = json_object();

	xt_json_set(json, object, "host",
		    xt_json_text(has_end ? trace->hosts[end->host].name : NULL));
	xt_json_set(json, object, "node",
		    xt_json_text(has_end ? trace->runs[end->run]->name : NULL));
	xt_json_set(json, object, "pid", has_end ? xt_json_count(end->pid) : json_null());
	xt_json_set(json, object, "comm", xt_json_text(has_end ? end->comm : NULL));
	xt_json_set(json, object, "address",
		    xt_json_text(xt_sock_event_format_address(known, has_end).text));
	return object;
}

static json_t *make_connection(struct xt_json *json, const struct xt_trace *trace,
			       const struct xt_connection_totals *connection)
{
	bool has_any = connection->linked.count;
	json_t *object = json_object();

	xt_json_set(
		json, object, "protocol",
		json_string(xt_socket_protocols[xt_connection_borrow_end(connection)->protocol]));
	xt_json_set(json, object, "from", make_party(json, trace, connection, false));
	xt_json_set(json, object, "to", make_party(json, trace, connection, true));
	xt_json_set(json, object, "messages", xt_json_count(connection->linked.count));
	xt_json_set(json, object, "bytes", xt_json_count(connection->linked.bytes));
	xt_json_set(json, object, "inferred", xt_json_count(connection->inferred));
	xt_json_set(json, object, "unlinked_bytes", xt_json_count(connection->unlinked_bytes));
	xt_json_set(json, object, "mean_latency_ns",
		    make_latency(trace, has_any, xt_connection_mean_latency(connection)));
	xt_json_set(json, object, "worst_latency_ns",
		    make_latency(trace, has_any, connection->worst_latency));
	return object;
}

int xt_flows_print_json(const struct xt_cursor *cursor, struct xt_totals *totals)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_json json = { 0 };
	json_t *root = json_object();
	const void *row;

	xt_reading_set_basics(&json, root, trace, xt_range_cycles(cursor->range));
	xt_json_set(&json, root, "lost_events", xt_json_count(trace->node_counts.tally.lost));
	xt_flows_set_summary(&json, root, trace, totals);

	json_t *processes = xt_json_set(&json, root, "processes", json_array());
	for (size_t i = 0; (row = xt_map_entry(&totals->processes, i, NULL)); i++)
		xt_json_append(&json, processes, make_process(&json, trace, row));

	json_t *connections = xt_json_set(&json, root, "connections", json_array());
	for (size_t i = 0; (row = xt_map_entry(&totals->connections, i, NULL)); i++)
		xt_json_append(&json, connections, make_connection(&json, trace, row));
	set_extremes(&json, root, "slowest", trace, &totals->slowest);
	json.oom |= totals->oom;
	return xt_json_print(&json, root);
}
