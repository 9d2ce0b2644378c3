#include "formats/types/schema_registry.h"

#include <stdlib.h>

#include "formats/base/buffer.h"

int xt_schema_registry_add(struct xt_schema_registry *schemas, const struct xt_event_set *set)
{
	return XT_APPEND(schemas->sets, schemas->set_count, *set) ? 0 : -ENOMEM;
}

void xt_schema_registry_release(struct xt_schema_registry *schemas)
{
	free(schemas->sets);
	xt_arena_release(&schemas->arena);
	*schemas = (struct xt_schema_registry){ 0 };
}

const struct xt_event_type *xt_schema_registry_next_event(const struct xt_schema_registry *schemas,
							  size_t *position)
{
	size_t at = (*position)++;

	for (size_t i = 0; i < schemas->set_count; i++) {
		if (at < schemas->sets[i].event_count)
			return &schemas->sets[i].events[at];
		at -= schemas->sets[i].event_count;
	}
	return NULL;
}

const struct xt_event_type *xt_schema_registry_find_event(const struct xt_schema_registry *schemas,
							  uint32_t id)
{
	const struct xt_event_type *found = NULL;
	const struct xt_event_type *event;

	for (size_t position = 0; (event = xt_schema_registry_next_event(schemas, &position));) {
		for (size_t i = 0; i < event->layout_count; i++) {
			if (xt_layout_has_id(&event->layouts[i], id))
				found = event;
		}
	}
	return found;
}
