/* The guest's end of a channel: a vchan that it serves to its home alone. */
#pragma once

#include "formats/wire/channel.h"

/*
 * @slot is the lowest number that no other run has. The first few get large rings, and all the
 * slots together stay within the 1,024 pages that Linux lets programs grant.
 */
int xt_vchan_serve(int home, const char *path, size_t slot, struct xt_transport *transport,
		   struct xt_error *err);

/* Whether the domain at the other end has ceased to exist. */
bool xt_vchan_is_peer_gone(const struct xt_transport *transport);

/* Whether the devices that a vchan needs are there. */
int xt_vchan_check_devices(struct xt_error *err);
