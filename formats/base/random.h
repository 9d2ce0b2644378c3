/* Random bytes for ids and seeds. They are not fit for secrets, such as the viewer's token. */
#pragma once

#include "formats/base/common.h"

/* It never waits or fails. */
void xt_draw_random(void *bytes, size_t len);

static inline uint64_t xt_random_word(void)
{
	uint64_t word = 0;

	xt_draw_random(&word, sizeof(word));
	return word;
}
