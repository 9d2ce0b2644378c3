/* Finding the name that somebody meant to type. */
#pragma once

#include "formats/base/common.h"

/* Fill in @typed, zero the rest, and offer each name that would have been right. */
struct xt_nearest {
	const char *typed;
	char best[64];
	unsigned int distance;
};

struct xt_hint {
	char text[96];
};

void xt_nearest_offer(struct xt_nearest *nearest, const char *name);

/* `; did you mean "NAME"?`, or nothing if no name was near. */
struct xt_hint xt_nearest_hint(const struct xt_nearest *nearest);
