/* The lexicon: all the descriptions that a command knows, with the later ones taking precedence. */
#pragma once

#include "formats/base/arena.h"
#include "formats/types/types.h"

/* Start it zeroed. */
struct xt_lexicon {
	struct xt_event_set *sets;
	size_t set_count;
	struct xt_arena arena;
	bool is_for_programs; /* so its events need no ids */
};

/* It borrows what @set points to. Returns 0 or -ENOMEM. */
int xt_lexicon_add(struct xt_lexicon *lexicon, const struct xt_event_set *set);
void xt_lexicon_release(struct xt_lexicon *lexicon);

/* Step through the events of all sets: start with *@position at 0, and go on until NULL. */
const struct xt_event_type *xt_lexicon_next_event(const struct xt_lexicon *lexicon,
						  size_t *position);

/* The last event that has a layout for @id, or NULL. It looks at them all. */
const struct xt_event_type *xt_lexicon_find_event(const struct xt_lexicon *lexicon, uint32_t id);
