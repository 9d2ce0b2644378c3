/* From a record's header to the plugins that want it. What is worked out once is remembered. */
#include <fnmatch.h>
#include <stdlib.h>

#include "dom0/analysis/pass.h"

enum {
	ROUTE_BITS = 10,
	ROUTE_WAYS = 4,
	/* An event with more ids than this makes every record interesting. */
	MOST_MASK_BITS = 12,
	ABSENT = UINT8_MAX,
};

struct subscriber {
	struct xt_worker *worker;
	const struct xtp_want *want;
	uint8_t field_count;
	uint8_t places[XTP_FIELDS]; /* among the values, if those are always the same */
};

struct route {
	uint64_t key; /* 0 if it is unused */
	struct subscriber *subscribers;
	size_t count;
	bool needs_values;
	bool has_places;
	struct xt_meaning meaning;
};

struct xt_router {
	struct xt_pass *pass;
	struct xt_interpreter interpreter;
	/* Of the event that a plugin is hearing. */
	const struct xt_value *current[XTP_FIELDS];
	uint8_t present;
	struct xt_buffer label;
	unsigned int misses;
	struct route routes[(1 << ROUTE_BITS) + ROUTE_WAYS];
};

struct xt_router *xt_router_create(struct xt_pass *pass)
{
	struct xt_router *router = calloc(1, sizeof(*router));
	if (!router)
		return NULL;

	router->pass = pass;
	if (xt_interpreter_init(&router->interpreter, pass->sieve->trace, pass->sieve->lexicon) ==
	    0)
		return router;
	xt_router_destroy(router);
	return NULL;
}

void xt_router_destroy(struct xt_router *router)
{
	if (!router)
		return;
	for (size_t i = 0; i < XT_COUNT(router->routes); i++)
		free(router->routes[i].subscribers);
	xt_interpreter_release(&router->interpreter);
	xt_buffer_release(&router->label);
	free(router);
}

static const struct xtp_want *find_want(const struct xtp_plugin *plugin, const char *name)
{
	for (const struct xtp_want *want = plugin->wants; plugin->event && want && want->event;
	     want++) {
		if (fnmatch(want->event, name, 0) == 0)
			return want;
	}
	return NULL;
}

static bool is_wanted(const struct xt_pass *pass, const char *name)
{
	for (size_t i = 0; i < pass->worker_count; i++) {
		if (find_want(pass->workers[i].plugin, name))
			return true;
	}
	return false;
}

static void mark_layout(const struct xt_layout *layout, struct xt_interest *interest)
{
	uint32_t mask = layout->id_mask;

	interest->wants_all |= __builtin_popcount(mask) > MOST_MASK_BITS;
	for (size_t i = 0; !interest->wants_all && i < layout->id_count; i++) {
		uint32_t varied = 0;

		do {
			interest->ids[xt_interest_place((layout->ids[i] & ~mask) | varied)] = true;
			varied = (varied - mask) & mask;
		} while (varied);
	}
}

void xt_router_mark_interest(const struct xt_router *router, struct xt_interest *interest)
{
	const struct xt_event_type *type;

	/* An event with no description goes by its id, which only a glob's start can tell. */
	for (size_t i = 0; i < router->pass->worker_count; i++) {
		const struct xtp_plugin *plugin = router->pass->workers[i].plugin;

		for (const struct xtp_want *want = plugin->wants; want && want->event; want++)
			interest->wants_all |= strchr("0*?[", *want->event) != NULL;
	}
	for (size_t position = 0;
	     (type = xt_lexicon_next_event(router->pass->sieve->lexicon, &position));) {
		for (size_t i = 0; i < type->layout_count && is_wanted(router->pass, type->name);
		     i++)
			mark_layout(&type->layouts[i], interest);
	}
}

static void lay_route(struct xt_router *router, struct route *route, const struct xt_event *event)
{
	struct xt_pass *pass = router->pass;

	route->meaning = *xt_interpreter_find(&router->interpreter, event);
	for (size_t i = 0; i < pass->worker_count; i++) {
		const struct xtp_want *want =
			find_want(pass->workers[i].plugin, route->meaning.name);
		struct subscriber *subscriber =
			want ? xt_array_grow(&route->subscribers, route->count, sizeof(*subscriber))
			     : NULL;

		pass->results.lacked_memory |= want && !subscriber;
		if (!subscriber)
			continue;
		*subscriber = (struct subscriber){ &pass->workers[i], want };
		while (subscriber->field_count < XTP_FIELDS &&
		       want->fields[subscriber->field_count])
			subscriber->field_count++;
		route->needs_values |= subscriber->field_count;
		route->count++;
	}
}

static struct route *find_route(struct xt_router *router, const struct xt_event *event)
{
	uint64_t key = (uint64_t)(event->host + 1) << 32 | event->record[0];
	struct route *ways = &router->routes[key * 0x9e3779b97f4a7c15 >> (64 - ROUTE_BITS)];
	size_t way = 0;

	for (; way < ROUTE_WAYS && ways[way].key; way++) {
		if (ways[way].key == key)
			return &ways[way];
	}
	if (way == ROUTE_WAYS)
		way = router->misses++ % ROUTE_WAYS;
	free(ways[way].subscribers);
	ways[way] = (struct route){ .key = key };
	lay_route(router, &ways[way], event);
	return &ways[way];
}

static const struct xt_value *find_value(const struct xt_values *values, const char *name)
{
	for (size_t i = 0; i < values->count; i = xt_value_next(&values->list[i]) - values->list) {
		const char *own = values->list[i].member->name;

		if (*own == *name && strcmp(own, name) == 0)
			return &values->list[i];
	}
	return NULL;
}

static void fill_fields(struct xt_router *router, const struct route *route,
			struct subscriber *subscriber, const struct xt_values *values,
			struct xtp_event *seen)
{
	for (size_t i = 0; i < subscriber->field_count; i++) {
		const struct xt_value *value = NULL;

		if (!route->has_places) {
			value = find_value(values, subscriber->want->fields[i]);
			subscriber->places[i] = value ? value - values->list : ABSENT;
		} else if (subscriber->places[i] != ABSENT) {
			value = &values->list[subscriber->places[i]];
		}
		router->current[i] = value;
		if (!value)
			continue;
		seen->present |= 1U << i;
		seen->values[i] = value->member->kind == XT_INTEGER ? value->integer : 0;
	}
}

void xt_router_deliver(struct xt_router *router, const struct xt_event *event, bool is_chosen)
{
	struct route *route = find_route(router, event);
	const struct xt_values *values = NULL;

	if (route->needs_values) {
		values = xt_interpreter_decode(&router->interpreter, event, &route->meaning);
		router->pass->results.lacked_memory |= !values;
		if (!values)
			return;
	}
	for (size_t i = 0; i < route->count; i++) {
		struct subscriber *subscriber = &route->subscribers[i];
		const struct xtp_plugin *plugin = subscriber->worker->plugin;
		struct xtp_event seen = {
			.time = event->time,
			.name = route->meaning.type ? route->meaning.type->name : NULL,
			.id = route->meaning.id,
			.want = subscriber->want - plugin->wants,
			.running = { event->host, event->running.domain, event->running.vcpu },
			.cpu = event->cpu,
			.is_chosen = is_chosen,
		};

		if (values)
			fill_fields(router, route, subscriber, values, &seen);
		router->present = seen.present;
		plugin->event(&subscriber->worker->run, &seen);
	}
	router->present = 0;
	route->has_places = route->meaning.has_plan;
}

const char *xt_router_borrow_label(struct xt_router *router, unsigned int field)
{
	const struct xt_value *value =
		field < XTP_FIELDS && router->present >> field & 1 ? router->current[field] : NULL;

	if (value && value->member->kind == XT_STRING) {
		router->label.len = 0;
		xt_buffer_add(&router->label, value->text, value->size);
		return xt_buffer_borrow_text(&router->label);
	}

	const struct xt_names *names =
		value && value->member->kind == XT_INTEGER ? value->member->names : NULL;
	const struct xt_name *name = names ? xt_names_find(names, value->integer) : NULL;
	return name ? name->text : NULL;
}

void xt_router_add_shortfalls(const struct xt_router *router, struct xt_shortfalls *sum)
{
	xt_interpreter_add_shortfalls(&router->interpreter, sum);
}
