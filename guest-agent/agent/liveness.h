/*
 * The page by which home tells a living agent from an agent info that a killed one left (see
 * keys.h)
 *
 * Nothing in xenstore goes with a process. A grant does, however the process ends, and it stays
 * while the guest is paused or starved.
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
