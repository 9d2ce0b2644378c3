/* The guest's end of a channel: a vchan that it serves to its home alone. */
#pragma once

#include "formats/wire/channel.h"
#include "guest-agent/arch/clock.h"

/* It must outlive its transport. */
struct xt_vchan {
	struct libxenvchan *vchan;
	int home;
	struct xt_incarnation incarnation;
	/* After closing: the event channel's device, if it must never be closed; or -1. */
	int stale_fd;
};

/*
 * @slot is the lowest number that no other run has. The first few get large rings, and all the
 * slots together stay within the 1,024 pages that Linux lets programs grant.
 */
int xt_vchan_serve(struct xt_vchan *link, int home, const char *path, size_t slot,
		   struct xt_transport *transport, struct xt_error *err);

/* Whether the domain at the other end has ceased to exist, or this guest has left it. */
bool xt_vchan_is_peer_gone(const struct xt_transport *transport);

/* Whether the devices that a vchan needs are there. If not, @err is a note for the user. */
int xt_vchan_check_devices(struct xt_error *err);
