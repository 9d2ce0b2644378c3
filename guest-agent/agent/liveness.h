/*
 * A granted page, by which home tells a live agent from the xenstore key of a killed one
 *
 * A xenstore key outlives its process. A grant goes however the process ends, and stays while the
 * guest is paused or starved. See formats/wire/keys.h.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct xengntdev_handle;

/* Zeroed, it has no page. */
struct xt_liveness {
	struct xengntdev_handle *device;
	char *page;
	uint32_t grant;
};

/* Overwrite @liveness with a page that @home can read. Returns false if it has none. */
bool xt_liveness_share(struct xt_liveness *liveness, int home, const char *instance);
void xt_liveness_withdraw(struct xt_liveness *liveness);
