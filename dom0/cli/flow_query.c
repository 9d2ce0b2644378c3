#include "dom0/cli/flow_query.h"

#include "dom0/analysis/flows/totals.h"
#include "dom0/render/table.h"

#define SAFE_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%"

int xt_flow_query_apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct xt_flow_query *query = context;

	switch (key) {
	case XT_KEY_EVENT:
		return xt_event_name_parse(value, &query->place.event, err);
	case XT_KEY_OTHER:
		return xt_event_name_parse(value, &query->other, err);
	case XT_KEY_PROCESS:
		return xt_selector_set_process(&query->place, value, err);
	case XT_KEY_AT:
		return xt_parse_instant(value, &query->at, err);
	default:
		return xt_reading_apply(&query->reading, key, value, err);
	}
}

/* Whether the user named a place at all: by an event, a process or a filter. */
static bool has_place(const struct xt_flow_query *query)
{
	return *query->place.event.node || query->place.process || query->reading.filters.count;
}

/* A guest chose its node's name, and the command is there to be pasted into root's shell. */
static void add_word(struct xt_buffer *out, const char *word)
{
	if (strspn(word, SAFE_IN_SHELL) == strlen(word)) {
		xt_buffer_printf(out, " %s", word);
		return;
	}
	xt_buffer_printf(out, " '");
	for (; *word; word++)
		xt_buffer_printf(out, *word == '\'' ? "'\\%c'" : "%c", *word);
	xt_buffer_printf(out, "'");
}

static void add_event(struct xt_buffer *out, const char *option, const struct xt_trace *trace,
		      const struct xt_sock_event *end, bool is_numbered)
{
	struct xt_sock_event_text name = xt_sock_event_name(trace, end);
	size_t len = strlen(name.text);

	if (!end->twin && is_numbered)
		snprintf(name.text + len, sizeof(name.text) - len, "#1");
	add_word(out, option);
	add_word(out, name.text);
}

/* Append the command that begins at @own and, unless it is NULL, goes to @other. */
static void add_command(struct xt_buffer *out, const struct xt_flow_query *query,
			const struct xt_trace *trace, const struct xt_sock_event *own,
			const struct xt_sock_event *other)
{
	const struct xt_reading *reading = &query->reading;
	const struct xt_event_name *named = &query->place.event;

	xt_buffer_printf(out, "%s", query->command);
	/* Where a name has fitted several events of one ns, even the first needs its number. */
	add_event(out, "--event", trace, own, *named->node && (!other || named->number));
	if (other)
		add_event(out, "--other", trace, other, *query->other.node);
	if (reading->are_separate)
		add_word(out, "--separate");
	for (size_t i = 0; i < reading->paths.count; i++)
		add_word(out, reading->paths.list[i]);
}

static void set_command(struct xt_json *json, json_t *object, const struct xt_flow_query *query,
			const struct xt_trace *trace, const struct xt_sock_event *own,
			const struct xt_sock_event *other)
{
	struct xt_buffer command = { 0 };

	add_command(&command, query, trace, own, other);
	xt_json_set(json, object, "command", xt_json_text(xt_buffer_borrow_text(&command)));
	json->oom |= command.failed;
	xt_buffer_release(&command);
}

/* Returns false for want of memory. */
static bool print_choice(const struct xt_flow_query *query, const struct xt_trace *trace,
			 const struct xt_sock_event *own, const struct xt_sock_event *other,
			 const char *remark)
{
	const struct xt_sock_event *shown = other ?: own;
	struct xt_buffer command = { 0 };

	add_command(&command, query, trace, own, other);
	xt_print_line("  %s  %s%s", xt_sock_event_format_process(trace, shown).text,
		      xt_sock_event_format_call(shown).text, remark);
	xt_print_line("    %s", xt_buffer_borrow_text(&command));

	bool has_failed = command.failed;
	xt_buffer_release(&command);
	return !has_failed;
}

static int print_places(const struct xt_flow_query *query, const struct xt_trace *trace,
			const struct xt_selection_result *places)
{
	xt_print_line("%s%zu %s:", places->has_more ? "Many places fit; here are " : "",
		      places->count, places->has_more ? "of them" : "places fit");
	for (size_t i = 0; i < places->count; i++) {
		if (!print_choice(query, trace, &places->list[i], NULL, ""))
			return -ENOMEM;
	}
	return 0;
}

static int print_places_json(const struct xt_flow_query *query, const struct xt_trace *trace,
			     const struct xt_selection_result *places)
{
	struct xt_json json = { 0 };
	json_t *root = json_object();
	json_t *list = xt_json_set(&json, root, "choices", json_array());

	for (const struct xt_sock_event *end = places->list; end < places->list + places->count;
	     end++)
		set_command(&json,
			    xt_json_append(&json, list, xt_sock_event_json(&json, trace, end)),
			    query, trace, end, NULL);
	xt_json_set(&json, root, "has_more", json_boolean(places->has_more));
	return xt_json_print(&json, root);
}

static int check_options(const struct xt_flow_query *query, struct xt_error *err)
{
	if (*query->place.event.node && query->place.process)
		return XT_FAIL(err, EINVAL, "usage", "give either --event or --process");
	if (query->at.is_given && !query->place.process)
		return XT_FAIL(err, EINVAL, "usage", "--at needs --process");
	if (!has_place(query))
		return XT_FAIL(
			err, EINVAL, "usage",
			"say where to begin: --event NODE@TIME, --process NAME --at TIME, or --filter");
	return 0;
}

int xt_flow_query_find(struct xt_flow_query *query, struct xt_cursor *cursor,
		       struct xt_peers *found, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_selection_result places;

	query->place.time = trace->end_time;
	if (check_options(query, err) || xt_require_traffic(cursor, err) ||
	    xt_trace_resolve_instant(trace, &query->at, true, &query->place.time, err) ||
	    xt_selection_result_find(&places, &query->place, cursor, err))
		return -EINVAL;
	if (places.count == 1 && !places.has_more)
		return xt_peers_find(found, places.list, &query->other, cursor, err);
	xt_reading_end_progress(&query->reading);
	if ((query->reading.as_json ? print_places_json : print_places)(query, trace, &places))
		return XT_FAIL_MEMORY(err);
	return XT_FLOW_QUERY_HAS_LISTED;
}

json_t *xt_flow_query_peer_json(struct xt_json *json, const struct xt_flow_query *query,
				const struct xt_trace *trace, const struct xt_peers *found,
				size_t place)
{
	const struct xt_link link = xt_message_borrow_link(&found->list[place].message);
	const struct xt_sock_event *other = xt_peers_borrow(found, place);
	json_t *object = xt_sock_event_json(json, trace, other);
	json_t *shared = xt_json_set(json, object, "link", json_object());

	xt_link_set_json(json, shared, trace, &link);
	xt_json_set(json, shared, "is_rival", json_boolean(found->list[place].is_rival));
	set_command(json, object, query, trace, &found->own, other);
	return object;
}

int xt_flow_query_print_peers(const struct xt_flow_query *query, const struct xt_trace *trace,
			      const struct xt_peers *found)
{
	const char *kind = found->own.is_receive ? "sends" : "receives";

	if (found->total > found->count)
		xt_print_line("%s %s fit; here are %zu of them:",
			      xt_format_count(found->total).text, kind, found->count);
	else
		xt_print_line("%zu %s fit:", found->count, kind);
	for (size_t i = 0; i < found->count; i++) {
		const struct xt_peer *peer = &found->list[i];
		const char *remark = peer->is_rival		 ? "  (less likely)"
				     : peer->message.is_inferred ? "  (inferred)"
								 : "";

		if (!print_choice(query, trace, &found->own, xt_peers_borrow(found, i), remark))
			return -ENOMEM;
	}
	return 0;
}

static int print_peers_json(const struct xt_flow_query *query, const struct xt_trace *trace,
			    const struct xt_peers *found)
{
	struct xt_json json = { 0 };
	json_t *root = json_object();
	json_t *list = xt_json_set(&json, root, "choices", json_array());

	for (size_t i = 0; i < found->count; i++)
		xt_json_append(&json, list, xt_flow_query_peer_json(&json, query, trace, found, i));
	xt_json_set(&json, root, "has_more", json_boolean(found->total > found->count));
	return xt_json_print(&json, root);
}

static int find_slowest(struct xt_cursor *cursor, struct xt_message *message, struct xt_error *err)
{
	struct xt_totals totals = { .most_extremes = 1 };

	int result = xt_require_traffic(cursor, err) ?: xt_totals_gather(&totals, cursor, err);
	if (result == 0 && !totals.slowest.count)
		result = XT_FAIL(
			err, ENOENT, "no-messages", "%s",
			xt_cursor_has_range(cursor)
				? "no message has an end in that range; `xentrail flows` lists some"
				: "no message has both its ends in the trace; record both nodes");
	if (result == 0)
		*message = totals.slowest.list->message;
	xt_totals_release(&totals);
	return result;
}

int xt_flow_query_find_message(struct xt_flow_query *query, struct xt_cursor *cursor,
			       struct xt_message *message, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_peers found;

	if (!has_place(query) && !query->at.is_given && !*query->other.node)
		return find_slowest(cursor, message, err);

	int result = xt_flow_query_find(query, cursor, &found, err);
	if (result)
		return result;
	if (!found.count)
		return XT_FAIL(err, ENOENT, "no-link", "the bytes of %s have no link, because %s",
			       xt_sock_event_name(trace, &found.own).text,
			       xt_unlinked_explain(trace, &found.own, found.reason));
	*message = found.list->message;
	if (found.total == 1)
		return 0;
	xt_reading_end_progress(&query->reading);
	if (query->reading.as_json ? print_peers_json(query, trace, &found)
				   : xt_flow_query_print_peers(query, trace, &found))
		return XT_FAIL_MEMORY(err);
	return XT_FLOW_QUERY_HAS_LISTED;
}
