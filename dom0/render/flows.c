#include "dom0/render/flows.h"

#include "dom0/render/requests.h"

static void add_extremes(struct xt_answer *answer, const char *key, const char *title,
			 const struct xt_trace *trace, const struct xt_extremes *extremes)
{
	if (extremes->count) {
		xt_answer_blank_line(answer);
		xt_answer_line(answer, "%s", title);
	}

	struct xt_answer *table = xt_answer_add_table(
		answer, key, extremes->count ? ">LATENCY >BYTES FROM TO SEND RECEIVE <" : NULL);
	for (size_t i = 0; i < extremes->count; i++) {
		const struct xt_link link = xt_message_borrow_link(&extremes->list[i].message);
		struct xt_answer *row = xt_answer_add_row(table);

		xt_render_message(row, trace, &link);
		xt_answer_show(row, NULL, "%s",
			       xt_format_latency(trace, xt_link_latency(&link)).text);
		xt_answer_show(row, NULL, "%s", xt_format_count(link.bytes).text);
		xt_answer_show(row, NULL, "%s", xt_format_process(trace, link.send).text);
		xt_answer_show(row, NULL, "%s", xt_format_process(trace, link.receive).text);
		xt_answer_show(row, NULL, "%s", xt_sock_event_name(trace, link.send).text);
		xt_answer_show(row, NULL, "%s", xt_sock_event_name(trace, link.receive).text);
		xt_answer_show(row, NULL, "%s", link.is_inferred ? "inferred" : "");
	}
}

static void add_unlinked(struct xt_answer *answer, const struct xt_totals *totals, bool is_receive)
{
	struct xt_answer *side =
		xt_answer_add_object(answer, is_receive ? "unlinked_receives" : "unlinked_sends");
	struct xt_amount sum = totals->unlinked[is_receive];
	const char *separator = ":";

	xt_answer_put(side, "count", is_receive ? "Unlinked receives" : "Unlinked sends",
		      XT_AS_COUNT(sum.count));
	xt_answer_set(side, "bytes", XT_AS_BYTES(sum.bytes));
	if (sum.count)
		xt_answer_append(side, " with %s", xt_format_size(sum.bytes).text);

	struct xt_answer *reasons = xt_answer_add_object(side, "reasons");
	for (size_t i = 0; i < XT_UNLINKED_REASONS; i++) {
		uint64_t count = totals->reasons[is_receive][i];

		if (!count)
			continue;
		xt_answer_set(reasons, xt_unlinked_tags[i], XT_AS_COUNT(count));
		xt_answer_append(side, "%s %s %s", separator, xt_format_count(count).text,
				 xt_unlinked_tags[i]);
		separator = ",";
	}
}

static struct xt_datum as_latency(const struct xt_trace *trace, bool is_known, int64_t cycles)
{
	return XT_IF_KNOWN(is_known, XT_AS_NS(xt_latency_to_ns(trace, cycles)));
}

void xt_render_traffic(struct xt_answer *answer, const struct xt_trace *trace,
		       const struct xt_totals *totals)
{
	int64_t median = (int64_t)xt_histogram_percentile(&totals->latencies, 50);
	int64_t p99 = (int64_t)xt_histogram_percentile(&totals->latencies, 99);
	bool has_any = totals->linked.count;

	xt_answer_put(answer, "messages", "Messages", XT_AS_COUNT(totals->linked.count));
	xt_answer_append(answer, " with %s; %s inferred", xt_format_size(totals->linked.bytes).text,
			 xt_format_count(totals->inferred).text);
	xt_answer_set(answer, "bytes", XT_AS_BYTES(totals->linked.bytes));
	xt_answer_set(answer, "inferred", XT_AS_COUNT(totals->inferred));
	xt_answer_set(answer, "median_latency_ns", as_latency(trace, has_any, median));
	xt_answer_set(answer, "p99_latency_ns", as_latency(trace, has_any, p99));
	if (has_any)
		xt_answer_show(answer, "Latency", "median %s, 99%% %s, worst %s",
			       xt_format_latency(trace, median).text,
			       xt_format_latency(trace, p99).text,
			       xt_format_latency(trace, totals->slowest.list->weight).text);
	add_unlinked(answer, totals, false);
	add_unlinked(answer, totals, true);
	xt_answer_put(answer, "early_receives", "Early receives", XT_AS_COUNT(totals->early));
	add_extremes(answer, "earliest",
		     "Received before they were sent, by more than the clock bound", trace,
		     &totals->earliest);
}

static void put_process(struct xt_answer *row, const struct xt_trace *trace, const void *entry)
{
	const struct xt_process_totals *process = entry;
	const struct xt_run *run = trace->runs[process->run];

	xt_answer_set(row, "host", XT_AS_TEXT(trace->hosts[run->host].name));
	xt_answer_set(row, "node", XT_AS_TEXT(run->name));
	xt_answer_show(row, "NODE", "%s", xt_run_format(trace, process->run).text);
	xt_answer_put(row, "pid", "PID", XT_AS_ID(process->pid));
	xt_answer_put(row, "comm", "PROCESS", XT_AS_TEXT(process->comm));
	xt_answer_put(row, "sends", "SENDS", XT_AS_COUNT(process->moved[false].count));
	xt_answer_put(row, "sent_bytes", "SENT", XT_AS_BYTES(process->moved[false].bytes));
	xt_answer_put(row, "receives", "RECEIVES", XT_AS_COUNT(process->moved[true].count));
	xt_answer_put(row, "received_bytes", "RECEIVED", XT_AS_BYTES(process->moved[true].bytes));
}

/* An end that is missing has only the address that the other knows it by. */
static void put_party(struct xt_answer *row, const struct xt_trace *trace,
		      const struct xt_connection_totals *connection, bool is_receive)
{
	const struct xt_sock_event *end = &connection->ends[is_receive];
	bool has_end = end->exists;
	struct xt_sock_event_text address =
		xt_format_address(has_end ? end : &connection->ends[!is_receive], has_end);
	struct xt_answer *party = xt_answer_add_object(row, is_receive ? "to" : "from");

	xt_answer_set(party, "host", XT_AS_TEXT(has_end ? trace->hosts[end->host].name : NULL));
	xt_answer_set(party, "node", XT_AS_TEXT(has_end ? trace->runs[end->run]->name : NULL));
	xt_answer_set(party, "pid", XT_IF_KNOWN(has_end, XT_AS_ID(end->pid)));
	xt_answer_set(party, "comm", XT_AS_TEXT(has_end ? end->comm : NULL));
	xt_answer_set(party, "address", XT_AS_TEXT(address.text));
	xt_answer_show(row, is_receive ? "TO" : "FROM", "%s",
		       has_end ? xt_format_process(trace, end).text : "?");
	xt_answer_append(row, " %s", address.text);
}

static void put_connection(struct xt_answer *row, const struct xt_trace *trace, const void *entry)
{
	const struct xt_connection_totals *connection = entry;
	const struct xt_amount *linked = &connection->linked;
	uint64_t unlinked = connection->all_bytes - linked->bytes;
	const struct xt_sock_event *end = &connection->ends[!connection->ends->exists];
	int64_t mean = (int64_t)(connection->latency_sum / (double)xt_max(linked->count, 1));

	xt_answer_put(row, "protocol", "PROTOCOL", XT_AS_TEXT(xt_socket_protocols[end->protocol]));
	put_party(row, trace, connection, false);
	put_party(row, trace, connection, true);
	xt_answer_put(row, "messages", "MESSAGES", XT_AS_COUNT(linked->count));
	xt_answer_put(row, "bytes", "BYTES", XT_AS_BYTES(linked->bytes));
	xt_answer_set(row, "inferred", XT_AS_COUNT(connection->inferred));
	xt_answer_set(row, "unlinked_bytes", XT_AS_BYTES(unlinked));
	xt_answer_show(row, "UNLINKED", "%s", unlinked ? xt_format_size(unlinked).text : "-");
	xt_answer_put(row, "mean_latency_ns", "MEAN", as_latency(trace, linked->count, mean));
	xt_answer_put(row, "worst_latency_ns", "WORST",
		      as_latency(trace, linked->count, connection->worst_latency));
}

static uint64_t weigh(const void *map, size_t place)
{
	return *(const uint64_t *)xt_map_entry((struct xtp_map *)map, place, NULL);
}

static void add_totals(struct xt_answer *answer, const char *key, const char *headings,
		       void (*put)(struct xt_answer *, const struct xt_trace *, const void *),
		       const struct xt_trace *trace, struct xtp_map *map, size_t top)
{
	struct xt_ranking shown = xt_answer_rank(answer, map->count, top, weigh, map);

	if (map->count)
		xt_answer_blank_line(answer);

	struct xt_answer *table = xt_answer_add_table(answer, key, map->count ? headings : NULL);
	XT_EACH (place, shown.places, shown.count)
		put(xt_answer_add_row(table), trace, xt_map_entry(map, *place, NULL));
	if (map->count > top)
		xt_answer_line(answer, "and %s more %s; --top shows them",
			       xt_format_count(map->count - top).text, key);
}

int xt_render_flows(struct xt_answer *answer, const struct xt_cursor *cursor,
		    struct xt_totals *totals, size_t top, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;

	xt_render_basics(answer, trace, xt_range_cycles(cursor->range));
	xt_answer_set(answer, "lost_events", XT_AS_COUNT(trace->node_counts.tally.lost));
	xt_render_request_totals(answer, trace, totals->requests);
	xt_render_traffic(answer, trace, totals);
	xt_render_request_tables(answer, trace, totals->requests);
	add_totals(answer, "processes", "NODE PROCESS >PID >SENDS >SENT >RECEIVES >RECEIVED",
		   put_process, trace, &totals->processes, top);
	add_totals(answer, "connections",
		   "PROTOCOL FROM TO >MESSAGES >BYTES >MEAN >WORST >UNLINKED", put_connection,
		   trace, &totals->connections, top);
	add_extremes(answer, "slowest",
		     "The slowest messages; `xentrail explain --event` takes either end", trace,
		     &totals->slowest);
	return totals->oom ? XT_FAIL_MEMORY(err) : 0;
}

void xt_explain_full_totals(const struct xt_trace *trace, const struct xt_totals *totals)
{
	const struct xtp_map *maps[] = { &totals->processes, &totals->connections };

	for (size_t i = 0; i < XT_COUNT(maps); i++) {
		if (maps[i]->refusals)
			xt_note(&trace->options.capture.notes, "limit",
				"only the first %s %s have rows, and %s later calls or messages are in none; the totals have them, and --from chooses a later time",
				xt_format_count(maps[i]->count).text,
				i ? "connections" : "processes",
				xt_format_count(maps[i]->refusals).text);
	}
}

void xt_explain_early_receives(const struct xt_trace *trace, const struct xt_totals *totals)
{
	if (totals->early)
		xt_note(&trace->options.capture.notes, "receive-before-send",
			"%s messages were received before they were sent, by up to %s more than the clock bound; a node's clock is wrong, and `xentrail report clocks` may show whose",
			xt_format_count(totals->early).text,
			xt_format_latency(trace, totals->earliest.list->weight).text);
}

struct listing {
	const struct xt_trace *trace;
	enum xt_form form;
	bool oom;
};

static void print_link(void *context, const struct xt_link *link)
{
	struct listing *listing = context;
	const struct xt_trace *trace = listing->trace;
	struct xt_error err;

	if (!link->send->is_chosen && !link->receive->is_chosen)
		return;

	struct xt_answer *answer = xt_answer_create(listing->form);
	if (xt_answer_is_text(answer))
		xt_answer_line(answer, "%s %s > %s %s  bytes=%u latency=%s%s%s",
			       xt_sock_event_name(trace, link->send).text,
			       xt_format_process(trace, link->send).text,
			       xt_sock_event_name(trace, link->receive).text,
			       xt_format_process(trace, link->receive).text, link->bytes,
			       xt_format_latency(trace, xt_link_latency(link)).text,
			       xt_sock_event_peeks(link->receive) ? " peek" : "",
			       link->is_inferred ? " inferred" : "");
	else
		xt_render_message(answer, trace, link);
	listing->oom |= xt_answer_print(answer, &err) != 0;
}

static void print_unlinked(void *context, const struct xt_sock_event *end, uint32_t bytes,
			   enum xt_unlinked reason)
{
	struct listing *listing = context;
	const struct xt_trace *trace = listing->trace;
	struct xt_error err;

	if (!end->is_chosen)
		return;

	struct xt_answer *answer = xt_answer_create(listing->form);
	xt_answer_set(answer, "send", XT_AS_NULL);
	xt_answer_set(answer, "receive", XT_AS_NULL);
	xt_render_sock_event(answer, end->is_receive ? "receive" : "send", trace, end);
	xt_answer_set(answer, "bytes", XT_AS_BYTES(bytes));
	xt_answer_set(answer, "reason", XT_AS_TEXT(xt_unlinked_tags[reason]));
	xt_answer_line(answer, "%s%s %s%s  bytes=%u %s", end->is_receive ? "? > " : "",
		       xt_sock_event_name(trace, end).text, xt_format_process(trace, end).text,
		       end->is_receive ? "" : " > ?", bytes, xt_unlinked_tags[reason]);
	listing->oom |= xt_answer_print(answer, &err) != 0;
}

int xt_print_messages(struct xt_cursor *cursor, enum xt_form form, struct xt_error *err)
{
	struct listing listing = { cursor->trace, form };

	int result = xt_links_stream(
		cursor, &(struct xt_match_listener){ NULL, print_link, print_unlinked, &listing },
		err);
	return result == 0 && listing.oom ? XT_FAIL_MEMORY(err) : result;
}
