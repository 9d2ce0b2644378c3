/* Many small things that are freed together. A zeroed arena is empty and ready. */
#pragma once

#include "formats/base/common.h"

struct xt_arena {
	struct xt_arena_block *newest;
};

/* Zeroed room for @count elements, or NULL. */
void *xt_arena_allocate(struct xt_arena *arena, size_t count, size_t element_size);

/* A copy of @len bytes with a NUL after them, or NULL. */
char *xt_arena_copy_text(struct xt_arena *arena, const char *text, size_t len);
void xt_arena_release(struct xt_arena *arena);

/* For tdestroy(), on a tree whose items are in an arena. It does nothing. */
void xt_arena_keep(void *item);
