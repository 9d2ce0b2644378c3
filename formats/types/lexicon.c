#include "formats/types/lexicon.h"

#include <stdlib.h>

#include "formats/base/buffer.h"

int xt_lexicon_add(struct xt_lexicon *lexicon, const struct xt_event_set *set)
{
	struct xt_event_set *copy = xt_array_grow(&lexicon->sets, lexicon->set_count, sizeof(*set));
	if (!copy)
		return -ENOMEM;

	*copy = *set;
	lexicon->set_count++;
	return 0;
}

void xt_lexicon_release(struct xt_lexicon *lexicon)
{
	free(lexicon->sets);
	xt_arena_release(&lexicon->arena);
	*lexicon = (struct xt_lexicon){ 0 };
}

const struct xt_event_type *xt_lexicon_next_event(const struct xt_lexicon *lexicon,
						  size_t *position)
{
	size_t at = (*position)++;

	for (size_t i = 0; i < lexicon->set_count; i++) {
		if (at < lexicon->sets[i].event_count)
			return &lexicon->sets[i].events[at];
		at -= lexicon->sets[i].event_count;
	}
	return NULL;
}

const struct xt_event_type *xt_lexicon_find_event(const struct xt_lexicon *lexicon, uint32_t id)
{
	const struct xt_event_type *found = NULL;
	const struct xt_event_type *event;

	for (size_t position = 0; (event = xt_lexicon_next_event(lexicon, &position));) {
		for (size_t i = 0; i < event->layout_count; i++) {
			if (xt_layout_has_id(&event->layouts[i], id))
				found = event;
		}
	}
	return found;
}
