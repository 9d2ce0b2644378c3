#include "dom0/cli/flow_query.h"

static int parse_event(void *name, const char *text, struct xt_error *err)
{
	return xt_event_name_parse(text, name, err);
}

static int parse_process(void *selector, const char *text, struct xt_error *err)
{
	return xt_selector_set_process(selector, text, err);
}

void xt_flow_query_add_options(struct xt_option *options, struct xt_flow_query *query)
{
	const struct xt_option shared[] = {
		{ 0, "event", "NODE@TIME", "begin at this event, by its node and time in `dump`",
		  .parse = parse_event, &query->selector.event },
		{ 0, "process", "[NODE:]NAME", "or at this process, by name or pid",
		  .parse = parse_process, &query->selector },
		{ 0, "at", "TIME", "and at this time, instead of the end",
		  .parse = xt_reading_parse_instant, &query->at },
		{ 0, "other", "NODE@TIME", "of several other ends, take this one",
		  .parse = parse_event, &query->other },
		{ 0, "json", NULL, "print JSON", .flag = &query->reading.as_json },
		{ 0 },
	};

	xt_options_add(options, shared);
}

static bool has_selector(const struct xt_flow_query *query)
{
	return *query->selector.event.node || query->selector.process ||
	       query->reading.trace.filters.count;
}

bool xt_flow_query_names_place(const struct xt_flow_query *query)
{
	return has_selector(query) || query->at.is_given || *query->other.node;
}

static int check_options(const struct xt_flow_query *query, struct xt_error *err)
{
	if (*query->selector.event.node && query->selector.process)
		return XT_FAIL_USAGE(err, "give either --event or --process");
	if (query->at.is_given && !query->selector.process)
		return XT_FAIL_USAGE(err, "--at needs --process");
	if (!has_selector(query))
		return XT_FAIL_USAGE(
			err,
			"say where to begin: --event NODE@TIME, --process NAME --at TIME, or --filter");
	return 0;
}

int xt_flow_query_find(struct xt_flow_query *query, struct xt_cursor *cursor,
		       struct xt_peers *found, struct xt_answer *answer, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_selection selection;

	query->selector.time = trace->end_time;
	if (check_options(query, err) || xt_require_traffic(cursor, err) ||
	    xt_trace_resolve_instant(trace, &query->at, true, &query->selector.time, err) ||
	    xt_link_table_open(cursor, &query->links, err) ||
	    xt_select(&query->selector, query->links, &selection, err))
		return -EINVAL;
	if (selection.count == 1 && !selection.has_more)
		return xt_peers_find(found, selection.list, &query->other, query->links, err);
	xt_render_place_choices(answer, xt_flow_query_command(query, cursor), &selection);
	return XT_FLOW_QUERY_HAS_LISTED;
}

int xt_flow_query_find_message(struct xt_flow_query *query, struct xt_cursor *cursor,
			       struct xt_message *message, struct xt_answer *answer,
			       struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_peers found;

	if (!xt_flow_query_names_place(query))
		return xt_require_traffic(cursor, err) ?: xt_link_table_open(cursor, &query->links, err) ?: xt_find_slowest(query->links, message, err);

	int result = xt_flow_query_find(query, cursor, &found, answer, err);
	if (result)
		return result;
	if (!found.count)
		return XT_FAIL(err, ENOENT, "no-link", "the bytes of %s have no link, because %s",
			       xt_sock_event_name(trace, &found.own).text,
			       xt_unlinked_explain(trace, &found.own, found.reason));
	*message = found.list->message;
	if (found.total == 1)
		return 0;
	xt_render_peers(answer, "choices", xt_flow_query_command(query, cursor), &found);
	return XT_FLOW_QUERY_HAS_LISTED;
}
