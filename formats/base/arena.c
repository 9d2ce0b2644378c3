#include "formats/base/arena.h"

#include <stdlib.h>
#include <string.h>

/* Each thing has a block of its own, so that the sanitisers see its bounds. */
struct xt_arena_block {
	struct xt_arena_block *older;
	max_align_t space[];
};

void *xt_arena_allocate(struct xt_arena *arena, size_t count, size_t element_size)
{
	if (count > SIZE_MAX / 2 / element_size)
		return NULL;

	struct xt_arena_block *block = calloc(1, sizeof(*block) + count * element_size);
	if (!block)
		return NULL;
	block->older = arena->newest;
	arena->newest = block;
	return block->space;
}

char *xt_arena_copy_text(struct xt_arena *arena, const char *text, size_t len)
{
	char *copy = xt_arena_allocate(arena, len + 1, 1);

	return copy ? memcpy(copy, text, len) : NULL;
}

void xt_arena_release(struct xt_arena *arena)
{
	while (arena->newest) {
		struct xt_arena_block *block = arena->newest;

		arena->newest = block->older;
		free(block);
	}
}

void xt_arena_keep(XT_UNUSED void *item)
{
}
