#include "formats/base/random.h"

#include <string.h>
#include <sys/random.h>

#include "formats/base/clock.h"

void xt_draw_random(void *bytes, size_t len)
{
	uint64_t fallback = xt_monotonic_ns();

	/* Early in a boot there may be no entropy, and waiting for it would hang. */
	if (getrandom(bytes, len, GRND_NONBLOCK) != (ssize_t)len)
		memcpy(bytes, &fallback, xt_min(len, sizeof(fallback)));
}
