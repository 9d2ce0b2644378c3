#include "dom0/trace/ctf/node_classes.h"

#include <stdio.h>

#include "formats/base/hash.h"
#include "formats/base/units.h"
#include "formats/ctf/class.h"
#include "formats/types/load.h"

/* Only long descriptions count against the limit, so that one guest cannot crowd out the rest. */
#define DEFAULT_BYTES (64 * XT_KIB)
#define MAX_LONG_BYTES (64 * XT_MIB)

enum {
	MAX_IDS = 1 << 23,
};

struct xt_node_description {
	struct xt_span xml;
	struct xt_node_classes classes;
	struct xt_node_description *next;
};

/* Bits 16 and 17 stay clear. They mark Xen's losses and its scheduler, and ids show in outputs. */
static uint32_t make_id(uint32_t number)
{
	return XT_NODE_CLASS | number >> 16 << 18 | (number & 0xffff);
}

static bool is_named_like_xen(const char *name)
{
	size_t len = strcspn(name, ".");

	for (size_t i = 0; i < xt_xen_events.event_count; i++) {
		const char *own = xt_xen_events.events[i].name;

		if (strncasecmp(own, name, len) == 0 && (!own[len] || own[len] == '.'))
			return true;
	}
	return false;
}

static const char *choose_name(struct xt_arena *arena, const char *name)
{
	char longer[XT_MAX_NAME_BYTES + 1];

	if (!is_named_like_xen(name))
		return name;
	snprintf(longer, sizeof(longer), "node.%s", name);
	return xt_arena_copy_text(arena, longer, strlen(longer));
}

/* How many classes there are, with any that are skipped; or -1 if an event is not a class. */
static int count_classes(const struct xt_event_set *set)
{
	uint32_t count = 0;

	for (size_t i = 0; i < set->event_count; i++) {
		const struct xt_layout *layout = set->events[i].layouts;

		if (set->events[i].layout_count != 1 || layout->id_count != 1 || layout->id_mask ||
		    layout->ids[0] >= XT_MAX_CLASSES || layout->since || layout->before ||
		    layout->vendor || layout->has_bytes)
			return -1;
		count = xt_max(count, layout->ids[0] + 1);
	}
	return (int)count;
}

static int add_renumbered(struct xt_node_catalog *catalog, const struct xt_event_set *set,
			  struct xt_node_classes *classes)
{
	struct xt_arena *arena = &catalog->schemas->arena;
	struct xt_event_type *events = xt_arena_allocate(arena, set->event_count, sizeof(*events));
	struct xt_layout *layouts = xt_arena_allocate(arena, set->event_count, sizeof(*layouts));
	uint32_t *ids = xt_arena_allocate(arena, set->event_count, sizeof(*ids));
	const struct xt_layout **by_class =
		classes->space
			?: xt_arena_allocate(arena, classes->count,
					     sizeof(const struct xt_layout *));

	if (!events || !layouts || !ids || !by_class)
		return -ENOMEM;
	for (size_t i = 0; i < set->event_count; i++) {
		layouts[i] = *set->events[i].layouts;
		by_class[layouts[i].ids[0]] = &layouts[i];
		ids[i] = make_id(catalog->ids_used++);
		if (strcmp(set->events[i].name, "tracepoint.sched.sched_switch") == 0) {
			classes->switch_id = ids[i];
			classes->switch_class = layouts[i].ids[0];
		}
		layouts[i].ids = &ids[i];
		events[i] = (struct xt_event_type){ choose_name(arena, set->events[i].name), NULL,
						    1, &layouts[i] };
		if (!events[i].name)
			return -ENOMEM;
	}
	classes->layouts = by_class;
	return xt_schema_registry_add(catalog->schemas,
				      &(struct xt_event_set){ 0, NULL, set->event_count, events });
}

static int load_new(struct xt_node_catalog *catalog, const char *name, struct xt_span xml,
		    struct xt_node_classes *classes, struct xt_error *err)
{
	struct xt_schema_registry *schemas = catalog->schemas;

	if ((xml.len > DEFAULT_BYTES && catalog->long_bytes + xml.len > MAX_LONG_BYTES) ||
	    catalog->ids_used > MAX_IDS - XT_MAX_CLASSES)
		return XT_FAIL(err, E2BIG, "limit",
			       "%s: the nodes' descriptions pass the limit of %s", name,
			       xt_format_size(MAX_LONG_BYTES).text);
	catalog->long_bytes += xml.len > DEFAULT_BYTES ? xml.len : 0;
	if (xt_schema_registry_load(schemas, name, xml, err))
		return -EINVAL;

	const struct xt_event_set set = schemas->sets[--schemas->set_count];
	int count = count_classes(&set);
	if (count < 0)
		return XT_FAIL(err, EINVAL, "bad-class",
			       "%s: each event needs one layout, and one id below %d", name,
			       XT_MAX_CLASSES);
	classes->count = xt_max(classes->count, count);
	return add_renumbered(catalog, &set, classes) ? XT_FAIL_MEMORY(err) : 0;
}

int xt_node_catalog_load(struct xt_node_catalog *catalog, const char *name, struct xt_span xml,
			 struct xt_node_classes *classes, struct xt_error *err)
{
	struct xt_arena *arena = &catalog->schemas->arena;
	struct xt_node_description *known = catalog->descriptions;
	struct xt_node_classes loaded = { 0 };

	for (; known; known = known->next) {
		if (known->xml.len == xml.len && memcmp(known->xml.data, xml.data, xml.len) == 0) {
			*classes = known->classes;
			return 0;
		}
	}

	int result = load_new(catalog, name, xml, &loaded, err);
	if (result)
		return result;

	loaded.digest = xt_fnv1a(XT_FNV1A_START, xml.data, xml.len);

	const char *copy = xt_arena_copy_text(arena, (const char *)xml.data, xml.len);
	known = xt_arena_allocate(arena, 1, sizeof(*known));
	if (!copy || !known)
		return XT_FAIL_MEMORY(err);
	*known = (struct xt_node_description){ { (const uint8_t *)copy, xml.len },
					       loaded,
					       catalog->descriptions };
	catalog->descriptions = known;
	*classes = loaded;
	return 0;
}

int xt_node_catalog_extend(struct xt_node_catalog *catalog, const char *name, struct xt_span xml,
			   struct xt_node_classes *classes, struct xt_error *err)
{
	if (!classes->space) {
		classes->space = xt_arena_allocate(&catalog->schemas->arena, XT_MAX_CLASSES,
						   sizeof(const struct xt_layout *));
		if (!classes->space)
			return XT_FAIL_MEMORY(err);
		for (size_t i = 0; i < classes->count; i++)
			classes->space[i] = classes->layouts[i];
		classes->layouts = classes->space;
	}
	return load_new(catalog, name, xml, classes, err);
}
