/*
 * Finding guests' devices in xenstore
 *
 * It lists them again and again, and sets no watch. oxenstored holds up a writer whose events a
 * watcher does not take, so a collector that was stopped would stop the toolstack.
 *
 * A guest writes its frontends' keys, so each is a claim. A device counts only if its backend's
 * folder exists, which the guest cannot make.
 */
#pragma once

#include "dom0/devices/device.h"
#include "dom0/xen/xenstore.h"

enum {
	XT_MAX_DEVICES_OF_KIND = 256, /* for each guest */
};

/* Fill @numbers with those of a guest's frontends, ascending. Returns how many there are. */
size_t xt_discovery_list(struct xt_xenstore *store, uint16_t domain, enum xt_device_kind kind,
			 uint32_t numbers[XT_MAX_DEVICES_OF_KIND]);

/* The state of a device's backend, or 0 if that has gone. */
uint32_t xt_discovery_read_state(struct xt_xenstore *store, const struct xt_device *device);

/* Fill in a device that has only its domain, kind and number. False if there is no such device. */
bool xt_discovery_describe(struct xt_xenstore *store, struct xt_device *device);
