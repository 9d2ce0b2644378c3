#include "dom0/analysis/flows/place.h"

#include <stdio.h>
#include <stdlib.h>

#include "formats/base/nearest.h"
#include "formats/base/units.h"

/* An event that was meant, and the end that it stands for. */
struct spot {
	uint16_t run;
	uint32_t tid;
	uint32_t pid;
	uint64_t time;
	bool is_own_end;
	struct xt_sock_event end; /* it has no serial until it is found */
};

struct search {
	const struct xt_selector *place;
	struct xt_cursor *cursor;
	uint64_t pid; /* that place->process spells, or UINT64_MAX */
	struct xt_nearest nearest;
	size_t count;
	struct spot spots[XT_MAX_PLACES];
	bool has_more;
	bool is_over;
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

static bool is_named(const struct xt_event_name *name, const struct xt_trace *trace, uint16_t run,
		     uint64_t time)
{
	return xt_cycles_to_ns(time, trace->cpu_khz) == name->ns &&
	       strcmp(trace->runs[run]->name, name->node) == 0;
}

bool xt_event_name_fits(const struct xt_event_name *name, const struct xt_trace *trace,
			const struct xt_sock_event *end)
{
	return is_named(name, trace, end->run, end->time) &&
	       (!name->number || name->number == end->twin + 1);
}

int xt_selector_set_process(struct xt_selector *place, const char *text, struct xt_error *err)
{
	const char *colon = strchr(text, ':');

	place->process = colon ? colon + 1 : text;
	if (!*place->process)
		return XT_FAIL(err, EINVAL, "usage",
			       "\"%s\" names no process; give a name or a pid, as in web:nginx",
			       text);
	/* With nothing before it, a colon lets the name have one of its own. */
	return colon > text ? copy_node(place->node, text, colon - text, err) : 0;
}

static bool is_wanted(const struct xt_selector *place, const struct xt_sock_event *end)
{
	return end && end->is_receive == (place->wanted != XT_WANTS_SEND);
}

static bool is_meant(struct search *search, const struct xt_flow_event *flow_event)
{
	const struct xt_event_name *name = &search->place->event;
	const struct xt_trace *trace = search->cursor->trace;
	const struct xt_event *event = flow_event->event;

	if (*name->node) {
		search->is_over = xt_cycles_to_ns(event->time, trace->cpu_khz) > name->ns;
		if (flow_event->end
			    ? !xt_event_name_fits(name, trace, flow_event->end)
			    : name->number || !is_named(name, trace, event->node - 1, event->time))
			return false;
	}
	return xt_cursor_has_event(search->cursor, event);
}

static void find_spots(void *context, const struct xt_flow_event *flow_event)
{
	struct search *search = context;
	const struct xt_selector *place = search->place;
	struct spot spot = { flow_event->event->node - 1, .time = flow_event->event->time };

	if (search->has_more || !xt_flow_event_find_thread(flow_event, &spot.tid, &spot.pid) ||
	    !is_meant(search, flow_event))
		return;
	if (search->count == XT_MAX_PLACES) {
		search->has_more = search->is_over = true;
		return;
	}
	spot.is_own_end = is_wanted(place, flow_event->end) ||
			  (flow_event->end && place->wanted == XT_WANTS_EITHER);
	if (spot.is_own_end)
		spot.end = *flow_event->end;
	search->spots[search->count++] = spot;
}

static void find_ends_of_spots(void *context, const struct xt_flow_event *flow_event)
{
	struct search *search = context;
	const struct xt_sock_event *end = flow_event->end;

	search->is_over = flow_event->event->time > search->spots[search->count - 1].time;
	if (!is_wanted(search->place, end))
		return;
	for (struct spot *spot = search->spots; spot < search->spots + search->count; spot++) {
		bool has_own_thread = spot->end.serial && spot->end.tid == spot->tid;

		if (!spot->is_own_end && end->time <= spot->time && end->run == spot->run &&
		    (end->tid == spot->tid || (end->pid == spot->pid && !has_own_thread)))
			spot->end = *end;
	}
}

static bool is_of_process(struct search *search, const struct xt_sock_event *end)
{
	const struct xt_selector *place = search->place;

	if (*place->node && strcmp(search->cursor->trace->runs[end->run]->name, place->node) != 0)
		return false;
	/* The kernel cuts a long name short. */
	if (end->pid == search->pid ||
	    strncmp(end->comm, place->process, sizeof(end->comm) - 1) == 0)
		return true;
	if (!search->count && end->serial < XT_MAX_PLACES * XT_KIB)
		xt_nearest_offer(&search->nearest, end->comm);
	return false;
}

/* Each process has one spot. When there are too many, those that were active last stay. */
static void find_processes(void *context, const struct xt_flow_event *flow_event)
{
	struct search *search = context;
	const struct xt_sock_event *end = flow_event->end;
	struct spot *spots = search->spots;
	size_t place = 0;

	search->is_over = flow_event->event->time > search->place->time;
	if (search->is_over || !is_wanted(search->place, end) || !end->is_chosen ||
	    !is_of_process(search, end))
		return;
	while (place < search->count &&
	       (spots[place].end.run != end->run || spots[place].end.pid != end->pid))
		place++;
	if (place == XT_MAX_PLACES) {
		search->has_more = true;
		place = 0;
	}
	search->count = xt_max(search->count, place + 1);
	memmove(&spots[place], &spots[place + 1], (search->count - 1 - place) * sizeof(*spots));
	spots[search->count - 1] = (struct spot){ .is_own_end = true, .end = *end };
}

static int look(struct search *search, void (*callback)(void *, const struct xt_flow_event *),
		struct xt_error *err)
{
	search->is_over = false;
	return xt_traffic_replay(
		search->cursor, &(struct xt_traffic_listener){ callback, search, &search->is_over },
		err);
}

static int check_node(const struct xt_trace *trace, const char *node, struct xt_error *err)
{
	struct xt_nearest nearest = { .typed = node };

	for (size_t i = 0; *node && i < trace->run_count; i++) {
		if (strcmp(trace->runs[i]->name, node) == 0)
			return 0;
		xt_nearest_offer(&nearest, trace->runs[i]->name);
	}
	return *node ? XT_FAIL(err, ENOENT, "no-such-node", "no node is called \"%s\"%s", node,
			       xt_nearest_hint(&nearest).text)
		     : 0;
}

static int fail_to_find(const struct search *search, struct xt_error *err)
{
	const struct xt_selector *place = search->place;
	const char *kind = place->wanted == XT_WANTS_SEND ? "send" : "receive";
	struct xt_hint hint = xt_nearest_hint(&search->nearest);

	if (place->process)
		return XT_FAIL(err, ENOENT, "no-such-process",
			       "no process \"%s\" has a %s by that time%s", place->process, kind,
			       *hint.text ? hint.text : "; `xentrail flows` lists the processes");
	if (search->count)
		return XT_FAIL(err, ENOENT, "no-such-end",
			       "the process of that event has no %s before it in the trace", kind);
	if (*place->event.node)
		return XT_FAIL(
			err, ENOENT, "no-such-event",
			"%s has no event at exactly that time; copy one from `xentrail dump`, or give --process and --at",
			place->event.node);
	return XT_FAIL(err, ENOENT, "no-such-event", "no event of a node passes the filter");
}

static void add_place(struct xt_selection_result *places, const struct xt_sock_event *end)
{
	size_t at = places->count;

	while (at && places->list[at - 1].serial > end->serial)
		at--;
	if (!end->serial || (at && places->list[at - 1].serial == end->serial))
		return;
	memmove(&places->list[at + 1], &places->list[at], (places->count++ - at) * sizeof(*end));
	places->list[at] = *end;
}

int xt_selection_result_find(struct xt_selection_result *places, const struct xt_selector *place,
			     struct xt_cursor *cursor, struct xt_error *err)
{
	struct search search = { place, cursor, UINT64_MAX, { .typed = place->process ?: "" } };
	bool needs_second_look = false;

	if (place->process && strspn(place->process, "0123456789") == strlen(place->process))
		search.pid = strtoull(place->process, NULL, 10);
	if (check_node(cursor->trace, place->process ? place->node : place->event.node, err) ||
	    look(&search, place->process ? find_processes : find_spots, err))
		return -ENOENT;
	for (size_t i = 0; i < search.count; i++)
		needs_second_look |= !search.spots[i].is_own_end;
	if (needs_second_look && look(&search, find_ends_of_spots, err))
		return -EIO;

	*places = (struct xt_selection_result){ .has_more = search.has_more };
	for (size_t i = 0; i < search.count; i++)
		add_place(places, &search.spots[i].end);
	return places->count ? 0 : fail_to_find(&search, err);
}
