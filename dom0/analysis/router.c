/* From a record's header to the plugins that want it. Routes are cached by header. */
#include <assert.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "dom0/analysis/analysis_run.h"

enum {
	ROUTE_BITS = 10,
	ROUTE_WAYS = 4,
	/* An event with more ids than this makes every record interesting. */
	MAX_MASK_BITS = 12,
};

struct subscriber {
	struct xt_plugin_instance *instance;
	const struct xtp_want *want;
	uint8_t field_count;
	uint32_t places[XTP_FIELDS]; /* among the values, while those keep their shape */
	const struct xt_member *members[XTP_FIELDS];
	struct xtp_event given; /* kept, since most of it is the same each time */
};

struct route {
	uint64_t key; /* 0 if it is unused */
	struct subscriber *subscribers;
	size_t count;
	bool needs_values;
	/* The members of the values for which the places were found. */
	bool has_shape;
	size_t shape_count;
	const struct xt_member *shape[XT_PLAN_STEPS];
	/* The payload that was decoded last. Frequent events often repeat it, and skip decoding. */
	bool has_payload;
	uint32_t payload[XT_RECORD_MAX_WORDS];
	struct xt_event_type_ref ref;
};

struct xt_router {
	struct xt_analysis_run *pass;
	struct xt_event_decoder decoder;
	/* These three are set while a plugin's event callback runs. */
	const struct subscriber *current;
	const struct xt_event *event;
	const struct route *route;
	struct xt_buffer label;
	unsigned int misses;
	struct route routes[(1 << ROUTE_BITS) + ROUTE_WAYS];
};

struct xt_router *xt_router_create(struct xt_analysis_run *pass)
{
	struct xt_router *router = calloc(1, sizeof(*router));
	if (!router)
		return NULL;

	router->pass = pass;
	if (xt_event_decoder_init(&router->decoder, pass->cursor->trace, pass->cursor->schemas) ==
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
	xt_event_decoder_release(&router->decoder);
	xt_buffer_release(&router->label);
	free(router);
}

const struct xtp_want *xt_plugin_find_want(const struct xtp_plugin *plugin, const char *name)
{
	for (const struct xtp_want *want = plugin->wants; plugin->event && want && want->event;
	     want++) {
		if (fnmatch(want->event, name, 0) == 0)
			return want;
	}
	return NULL;
}

static bool is_wanted(const struct xt_analysis_run *pass, const char *name)
{
	for (size_t i = 0; i < pass->instance_count; i++) {
		if (xt_plugin_find_want(pass->instances[i].plugin, name))
			return true;
	}
	return false;
}

bool xt_router_wants_of_node(const struct xt_router *router, uint32_t id)
{
	const struct xt_analysis_run *pass = router->pass;
	const struct xt_event_type *type = xt_schema_registry_find_event(pass->cursor->schemas, id);

	for (size_t i = 0; id == XT_EVENT_LOST && i < pass->instance_count; i++) {
		if (pass->instances[i].plugin->node_gap)
			return true;
	}
	return !type || is_wanted(pass, type->name);
}

static void mark_layout(const struct xt_layout *layout, struct xt_interest *interest)
{
	uint32_t mask = layout->id_mask;

	interest->wants_all |= __builtin_popcount(mask) > MAX_MASK_BITS;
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
	/* Such a glob may match an event with no description, whose name is its id: 0x... */
	for (size_t i = 0; i < router->pass->instance_count; i++) {
		const struct xtp_plugin *plugin = router->pass->instances[i].plugin;

		for (const struct xtp_want *want = plugin->wants; want && want->event; want++)
			interest->wants_all |= strchr("0*?[", *want->event) != NULL;
	}
	XT_EACH_EVENT_TYPE (type, router->pass->cursor->schemas) {
		for (size_t i = 0; i < type->layout_count && is_wanted(router->pass, type->name);
		     i++)
			mark_layout(&type->layouts[i], interest);
	}
}

static __attribute__((noinline)) void build_route(struct xt_router *router, struct route *route,
						  const struct xt_event *event)
{
	struct xt_analysis_run *pass = router->pass;

	route->ref = *xt_event_decoder_find(&router->decoder, event);

	const struct xtp_event given = {
		.name = route->ref.type ? route->ref.type->name : NULL,
		.id = route->ref.id,
		.node = event->node ? pass->trace.nodes[event->node - 1] : NULL,
	};
	for (size_t i = 0; i < pass->instance_count; i++) {
		const struct xtp_plugin *plugin = pass->instances[i].plugin;
		const struct xtp_want *want = xt_plugin_find_want(plugin, route->ref.name);
		struct subscriber subscriber = { &pass->instances[i], want, .given = given };

		if (!want)
			continue;
		subscriber.given.want = want - plugin->wants;
		while (subscriber.field_count < XTP_FIELDS && want->fields[subscriber.field_count])
			subscriber.field_count++;
		route->needs_values |= subscriber.field_count;
		pass->results.oom |= !XT_APPEND(route->subscribers, route->count, subscriber);
	}
}

static inline struct route *find_route(struct xt_router *router, const struct xt_event *event,
				       bool is_ctf)
{
	uint64_t key = (uint64_t)(event->host + 1) << 32 |
		       (is_ctf ? (uint64_t)event->node << 48 | event->ctf->id : event->record[0]);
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
	build_route(router, &ways[way], event);
	return &ways[way];
}

static bool keeps_shape(const struct route *route, const struct xt_values *values)
{
	if (!route->has_shape || route->shape_count != values->count)
		return false;
	for (size_t i = 0; !route->ref.has_plan && i < values->count; i++) {
		if (route->shape[i] != values->list[i].member)
			return false;
	}
	return true;
}

static void find_places(struct route *route, const struct xt_values *values)
{
	route->has_shape = values->count <= XT_COUNT(route->shape);
	route->shape_count = values->count;
	for (size_t i = 0; route->has_shape && i < values->count; i++)
		route->shape[i] = values->list[i].member;

	XT_EACH (each, route->subscribers, route->count) {
		each->given.present = 0;
		for (size_t i = 0; i < each->field_count; i++) {
			const struct xt_value *value =
				xt_values_find(values, each->want->fields[i]);

			each->given.present |= (value != NULL) << i;
			each->given.values[i] = 0;
			each->places[i] = value ? value - values->list : 0;
		}
	}
}

static bool repeats_payload(const struct route *route, const uint32_t *record)
{
	const uint32_t *payload = xt_record_payload(record);
	uint32_t difference = !route->has_payload;

	for (size_t i = 0; i < xt_header_payload_words(record[0]); i++)
		difference |= payload[i] ^ route->payload[i];
	return !difference;
}

static __attribute__((noinline)) bool fetch_fields(struct xt_router *router, struct route *route,
						   const struct xt_event *event)
{
	const struct xt_event_type_ref *ref = &route->ref;
	const struct xt_values *values = xt_event_decoder_decode(&router->decoder, event, ref);

	if (!values)
		return false;
	if (!keeps_shape(route, values))
		find_places(route, values);
	XT_EACH (each, route->subscribers, route->count) {
		for (unsigned int left = each->given.present; left; left &= left - 1) {
			unsigned int field = __builtin_ctz(left);
			const struct xt_value *value = &values->list[each->places[field]];

			each->members[field] = value->member;
			each->given.values[field] =
				value->member->kind == XT_INTEGER ? value->integer : 0;
		}
	}
	if (event->ctf)
		return true;

	/* Do not cache an event that is not decoded in full: the decoder must count each. */
	route->has_payload = ref->payload_bytes ==
				     xt_header_payload_words(event->record[0]) * sizeof(uint32_t) &&
			     !(ref->need_release | ref->need_vendor) && !xt_values_are_raw(values);
	for (size_t i = 0; i < xt_header_payload_words(event->record[0]); i++)
		route->payload[i] = xt_record_payload(event->record)[i];
	return true;
}

/* It is inlined twice, so that Xen's events pay nothing for those of nodes. */
static inline __attribute__((always_inline)) void
deliver(struct xt_router *router, const struct xt_event *event, bool is_chosen, bool is_ctf)
{
	struct route *route = find_route(router, event, is_ctf);

	if (route->needs_values && (is_ctf || !repeats_payload(route, event->record)) &&
	    !fetch_fields(router, route, event)) {
		router->pass->results.oom = true;
		return;
	}
	router->event = event;
	router->route = route;
	XT_EACH (subscriber, route->subscribers, route->count) {
		struct xtp_event *given = &subscriber->given;

		given->time = event->time;
		given->running =
			(struct xtp_who){ event->host, event->running.domain, event->running.vcpu };
		given->cpu = event->cpu;
		given->is_chosen = is_chosen;
		if (is_ctf)
			given->clock_bound = event->ctf->bound_cycles;
		router->current = subscriber;
		subscriber->instance->plugin->event(&subscriber->instance->run, given);
	}
	router->current = NULL;
}

void xt_router_deliver(struct xt_router *router, const struct xt_event *event, bool is_chosen)
{
	deliver(router, event, is_chosen, false);
}

void xt_router_deliver_ctf(struct xt_router *router, const struct xt_event *event, bool is_chosen)
{
	assert(event->ctf);
	deliver(router, event, is_chosen, true);
}

static const char *borrow_string(struct xt_router *router, size_t place)
{
	const struct xt_values *values =
		xt_event_decoder_decode(&router->decoder, router->event, &router->route->ref);

	router->label.len = 0;
	if (values)
		xt_buffer_add(&router->label, values->list[place].text, values->list[place].size);
	router->pass->results.oom |= !values || router->label.failed;
	return xt_buffer_borrow_text(&router->label);
}

const char *xt_router_borrow_label(struct xt_router *router, unsigned int field)
{
	const struct subscriber *current = router->current;

	if (!current || field >= XTP_FIELDS || !(current->given.present >> field & 1))
		return NULL;

	const struct xt_member *member = current->members[field];
	if (member->kind == XT_STRING)
		return borrow_string(router, current->places[field]);

	const struct xt_name *name =
		member->kind == XT_INTEGER && member->names
			? xt_names_find(member->names, current->given.values[field])
			: NULL;
	return name ? name->text : NULL;
}

void xt_router_add_decode_stats(const struct xt_router *router, struct xt_decode_stats *sum)
{
	xt_event_decoder_add_decode_stats(&router->decoder, sum);
}
