#include "dom0/analysis/flows/selector.h"

#include <stdio.h>
#include <stdlib.h>

#include "dom0/trace/domain_names.h"
#include "formats/base/nearest.h"
#include "formats/base/units.h"

enum {
	MAX_NAMES_OFFERED = 20000,
};

struct search {
	const struct xt_selector *selector;
	struct xt_cursor *cursor;
	struct xt_selection *selection;
	uint64_t pid; /* that selector->process spells, or UINT64_MAX */
	struct xt_nearest nearest;
	size_t names_offered;
	/* The events that were meant. One that only stands for a socket event does not exist. */
	size_t meant_count;
	struct xt_sock_event meant[XT_MAX_CHOICES];
};

struct neighbour {
	const struct xt_sock_event *from;
	bool goes_back;
	xt_actor_test *fits;
	struct xt_sock_event *found;
	bool has_met_from;
	bool is_found;
};

static int copy_node(char node[XT_NODE_NAME_BYTES], const char *text, size_t len,
		     struct xt_error *err)
{
	if (!len || len >= XT_NODE_NAME_BYTES)
		return XT_FAIL(err, EINVAL, "usage", "a node's name has 1 to %d bytes",
			       XT_NODE_NAME_BYTES - 1);
	snprintf(node, XT_NODE_NAME_BYTES, "%.*s", (int)len, text);
	return 0;
}

int xt_event_name_parse(const char *text, struct xt_event_name *name, struct xt_error *err)
{
	const char *at = strrchr(text, '@');
	uint64_t number = 0;
	char time[64];

	if (!at || strlen(at) >= sizeof(time))
		return XT_FAIL(
			err, EINVAL, "usage",
			"\"%s\" names no event; give its node and time as `dump` shows them, as in web@1.204518330",
			text);

	const char *mark = strchrnul(at, '#');
	snprintf(time, sizeof(time), "%.*s", (int)(mark - at - 1), at + 1);
	if (copy_node(name->node, text, at - text, err) ||
	    xt_parse_duration(time, XT_NS_PER_S, &name->ns, err) ||
	    (*mark && xt_parse_count(mark + 1, &number, err)))
		return -EINVAL;
	if (*mark && (!number || number > UINT32_MAX))
		return XT_FAIL(err, EINVAL, "usage", "in \"%s\", the number after # counts from 1",
			       text);
	name->number = number;
	return 0;
}

static bool is_node(const struct xt_trace *trace, uint16_t run, const char *word)
{
	const struct xt_domain_ref node = xt_run_borrow_ref(trace->runs[run]);

	return xt_domain_is_meant(&node, word);
}

static bool is_named(const struct xt_event_name *name, const struct xt_trace *trace, uint16_t run,
		     uint64_t time)
{
	return xt_cycles_to_ns(time, trace->cpu_khz) == name->ns && is_node(trace, run, name->node);
}

bool xt_event_name_fits(const struct xt_event_name *name, const struct xt_trace *trace,
			const struct xt_sock_event *sock)
{
	return is_named(name, trace, sock->run, sock->time) &&
	       (!name->number || name->number == sock->twin + 1);
}

int xt_selector_set_process(struct xt_selector *selector, const char *text, struct xt_error *err)
{
	const char *colon = strchr(text, ':');

	selector->process_text = text;
	selector->process = colon ? colon + 1 : text;
	if (!*selector->process)
		return XT_FAIL(err, EINVAL, "usage",
			       "\"%s\" names no process; give a name or a pid, as in web:nginx",
			       text);
	/* With nothing before it, a colon lets the name have one of its own. */
	return colon > text ? copy_node(selector->node, text, colon - text, err) : 0;
}

static bool wants_neighbour(void *context, const struct xt_actor *actor)
{
	const struct neighbour *search = context;

	return actor->run == search->from->run && search->fits(search->from, actor);
}

static void consider_neighbour(void *context, const struct xt_flow_event *event)
{
	struct neighbour *search = context;
	const struct xt_sock_event *from = search->from;
	uint64_t time = event->event->time;
	int order = event->socket	 ? xt_sock_event_compare(event->socket, from)
		    : time != from->time ? (time < from->time ? -1 : 1)
					 : (search->has_met_from ? 1 : -1);

	search->has_met_from |= order == 0;
	if ((search->goes_back ? order >= 0 : order <= 0 || search->is_found) ||
	    !wants_neighbour(search, &event->actor))
		return;
	*search->found = event->socket ? *event->socket : (struct xt_sock_event){ 0 };
	search->is_found = true;
}

int xt_find_neighbour(struct xt_link_table *links, const struct xt_sock_event *from, bool goes_back,
		      xt_actor_test *fits, struct xt_sock_event *found, struct xt_error *err)
{
	struct neighbour search = { from, goes_back, fits, found };
	const struct xt_range range = { goes_back ? 0 : from->time,
					goes_back ? from->time : UINT64_MAX };
	const struct xt_traffic_listener listener = { consider_neighbour, &search,
						      &search.is_found };

	*found = (struct xt_sock_event){ 0 };
	return xt_link_table_search(
		links, &(struct xt_link_search){ range, goes_back, wants_neighbour, listener },
		err);
}

/* Keep the selection in time order. When it is full, the earliest event goes. */
static void add_to_selection(struct xt_selection *selection, const struct xt_sock_event *event)
{
	struct xt_sock_event *list = selection->list;
	size_t at = selection->count;

	while (at && xt_sock_event_compare(&list[at - 1], event) > 0)
		at--;
	if (at && xt_sock_event_compare(&list[at - 1], event) == 0)
		return;
	if (selection->count < XT_MAX_CHOICES) {
		memmove(&list[at + 1], &list[at], (selection->count++ - at) * sizeof(*list));
		list[at] = *event;
		return;
	}
	selection->has_more = true;
	if (at) {
		memmove(list, list + 1, (at - 1) * sizeof(*list));
		list[at - 1] = *event;
	}
}

static void consider_event(void *context, const struct xt_flow_event *event)
{
	struct search *search = context;
	const struct xt_event_name *name = &search->selector->event;
	const struct xt_trace *trace = search->cursor->trace;
	const struct xt_sock_event *socket = event->socket;
	const struct xt_actor *actor = &event->actor;
	enum xt_wanted wanted = search->selector->wanted;

	if (*name->node &&
	    (socket ? !xt_event_name_fits(name, trace, socket)
		    : name->number || !is_named(name, trace, actor->run, event->event->time)))
		return;
	if (actor->kind == XT_ACTOR_NONE || !xt_cursor_has_event(search->cursor, event->event))
		return;
	if (search->meant_count == XT_MAX_CHOICES)
		search->selection->has_more = true;
	else if (socket && wanted != (socket->is_receive ? XT_WANTS_SEND : XT_WANTS_RECEIVE))
		search->meant[search->meant_count++] = *socket;
	else
		search->meant[search->meant_count++] = (struct xt_sock_event){
			.time = event->event->time,
			.twin = UINT32_MAX,
			.tid = actor->tid,
			.pid = actor->pid,
			.run = actor->run,
			.is_receive = wanted != XT_WANTS_SEND,
		};
}

static bool has_direction(const struct xt_actor *actor, bool is_receive)
{
	return actor->kind == (is_receive ? XT_ACTOR_RECEIVES : XT_ACTOR_SENDS);
}

static bool is_same_thread(const struct xt_sock_event *meant, const struct xt_actor *actor)
{
	return has_direction(actor, meant->is_receive) && actor->tid == meant->tid;
}

static bool is_same_process(const struct xt_sock_event *meant, const struct xt_actor *actor)
{
	return has_direction(actor, meant->is_receive) && actor->pid == meant->pid;
}

static int select_events(struct search *search, struct xt_link_table *links, struct xt_error *err)
{
	const struct xt_event_name *name = &search->selector->event;
	uint32_t khz = search->cursor->trace->cpu_khz ?: 1;
	struct xt_range range = search->cursor->range;

	if (*name->node)
		range = (struct xt_range){ xt_ns_to_cycles(name->ns, khz),
					   xt_ns_to_cycles(name->ns + 1, khz) };
	if (xt_traffic_replay(search->cursor, range,
			      &(struct xt_traffic_listener){ consider_event, search,
							     &search->selection->has_more },
			      err))
		return -EIO;
	XT_EACH (meant, search->meant, search->meant_count) {
		struct xt_sock_event found = *meant;

		if (!found.exists &&
		    xt_find_neighbour(links, meant, true, is_same_thread, &found, err))
			return -EIO;
		if (!found.exists &&
		    xt_find_neighbour(links, meant, true, is_same_process, &found, err))
			return -EIO;
		if (found.exists)
			add_to_selection(search->selection, &found);
	}
	return 0;
}

static bool is_of_process(struct search *search, const struct xt_actor *actor)
{
	const struct xt_selector *selector = search->selector;

	if (!has_direction(actor, selector->wanted != XT_WANTS_SEND) ||
	    (*selector->node && !is_node(search->cursor->trace, actor->run, selector->node)))
		return false;
	/* The kernel cuts a long name short. */
	if (actor->pid == search->pid ||
	    strncmp(actor->comm, selector->process, sizeof(actor->comm) - 1) == 0)
		return true;
	if (!search->selection->count && search->names_offered++ < MAX_NAMES_OFFERED)
		xt_nearest_offer(&search->nearest, actor->comm);
	return false;
}

static struct xt_sock_event *find_selected(struct xt_selection *selection,
					   const struct xt_actor *actor)
{
	for (size_t i = 0; i < selection->count; i++) {
		if (selection->list[i].run == actor->run && selection->list[i].pid == actor->pid)
			return &selection->list[i];
	}
	return NULL;
}

static bool is_new_process(void *context, const struct xt_actor *actor)
{
	struct search *search = context;

	return is_of_process(search, actor) && !find_selected(search->selection, actor);
}

/* Keep the last event of each process, in whatever order they come. */
static void consider_process(void *context, const struct xt_flow_event *event)
{
	struct search *search = context;
	struct xt_selection *selection = search->selection;

	if (!event->socket || !event->socket->is_chosen || !is_of_process(search, &event->actor))
		return;

	struct xt_sock_event *kept = find_selected(selection, &event->actor);
	if (kept && xt_sock_event_compare(kept, event->socket) > 0)
		return;
	if (kept)
		memmove(kept, kept + 1,
			(selection->list + --selection->count - kept) * sizeof(*kept));
	add_to_selection(selection, event->socket);
}

static int select_processes(struct search *search, struct xt_link_table *links,
			    struct xt_error *err)
{
	struct xt_cursor *cursor = search->cursor;
	const struct xt_range range = { cursor->range.from_time,
					xt_min(cursor->range.to_time, search->selector->time) };
	struct xt_traffic_listener listener = { consider_process, search };

	/* The table cannot tell which events pass a filter. */
	if (cursor->filter_count)
		return xt_traffic_replay(cursor, range, &listener, err);
	listener.stop = &search->selection->has_more;
	return xt_link_table_search(
		links, &(struct xt_link_search){ range, true, is_new_process, listener }, err);
}

static int check_node(const struct xt_trace *trace, const char *node, struct xt_error *err)
{
	struct xt_nearest nearest = { .typed = node };

	for (size_t i = 0; *node && i < trace->run_count; i++) {
		if (is_node(trace, i, node))
			return 0;
		xt_nearest_offer(&nearest, trace->runs[i]->name);
	}
	return *node ? XT_FAIL(err, ENOENT, "no-such-node", "no node is called \"%s\"%s", node,
			       xt_nearest_hint(&nearest).text)
		     : 0;
}

/* A node's label may have colons, so the node is the longest name that the trace has. */
static void split_process(struct xt_selector *selector, const struct xt_trace *trace)
{
	const char *text = selector->process_text;

	for (size_t i = 0; *selector->node && i < trace->run_count; i++) {
		const char *name = trace->runs[i]->name;
		size_t len = strlen(name);

		if (len > strlen(selector->node) && len < sizeof(selector->node) &&
		    strncmp(text, name, len) == 0 && text[len] == ':' && text[len + 1]) {
			memcpy(selector->node, name, len + 1);
			selector->process = text + len + 1;
		}
	}
}

static int fail_to_find(const struct search *search, struct xt_error *err)
{
	const struct xt_selector *selector = search->selector;
	const char *kind = selector->wanted == XT_WANTS_SEND ? "send" : "receive";
	struct xt_hint hint = xt_nearest_hint(&search->nearest);

	if (selector->process)
		return XT_FAIL(err, ENOENT, "no-such-process",
			       "no process \"%s\" has a %s by that time%s", selector->process, kind,
			       *hint.text ? hint.text : "; `xentrail flows` lists the processes");
	if (search->meant_count)
		return XT_FAIL(err, ENOENT, "no-such-end",
			       "the process of that event has no %s before it in the trace", kind);
	if (*selector->event.node)
		return XT_FAIL(
			err, ENOENT, "no-such-event",
			"%s has no event at exactly that time; copy one from `xentrail dump`, or give --process and --at",
			selector->event.node);
	return XT_FAIL(err, ENOENT, "no-such-event", "no event of a node passes the filter");
}

int xt_select(struct xt_selector *selector, struct xt_link_table *links,
	      struct xt_selection *selection, struct xt_error *err)
{
	const struct xt_trace *trace = xt_link_table_borrow_cursor(links)->trace;

	split_process(selector, trace);

	const char *process = selector->process;
	struct search search = { selector,
				 xt_link_table_borrow_cursor(links),
				 selection,
				 UINT64_MAX,
				 { .typed = process ?: "" } };

	*selection = (struct xt_selection){ 0 };
	if (process && strspn(process, "0123456789") == strlen(process))
		search.pid = strtoull(process, NULL, 10);
	if (check_node(trace, process ? selector->node : selector->event.node, err) ||
	    xt_trace_check_node_twins(trace, selector->node, err) ||
	    (process ? select_processes : select_events)(&search, links, err))
		return -ENOENT;
	return selection->count ? 0 : fail_to_find(&search, err);
}
