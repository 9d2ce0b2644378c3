/* All the descriptions that a command knows. Later ones take precedence. */
#pragma once

#include "formats/base/arena.h"
#include "formats/types/types.h"

/* Start it zeroed. */
struct xt_schema_registry {
	struct xt_event_set *sets;
	size_t set_count;
	struct xt_arena arena;
	bool is_for_programs; /* so its events need no ids */
};

/* It borrows what @set points to. Returns 0 or -ENOMEM. */
int xt_schema_registry_add(struct xt_schema_registry *schemas, const struct xt_event_set *set);
void xt_schema_registry_release(struct xt_schema_registry *schemas);

/* Step through the events of all sets: start with *@position at 0, and go on until NULL. */
const struct xt_event_type *xt_schema_registry_next_event(const struct xt_schema_registry *schemas,
							  size_t *position);

/* The last event that has a layout for @id, or NULL. It looks at them all. */
const struct xt_event_type *xt_schema_registry_find_event(const struct xt_schema_registry *schemas,
							  uint32_t id);

#define XT_EACH_EVENT_TYPE(type, schemas)                   \
	for (size_t next_ = 0, once_ = 1; once_; once_ = 0) \
		for (const struct xt_event_type *(type);    \
		     ((type) = xt_schema_registry_next_event(schemas, &next_));)
