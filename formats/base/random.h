/* Random bytes for ids and tokens. What must be secret, as the viewer's token, needs more. */
#pragma once

#include <stddef.h>

/* It never waits or fails. */
void xt_draw_random(void *bytes, size_t len);
