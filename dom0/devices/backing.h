/*
 * What dom0's kernel tells of a device: what holds a disk, and the backend's counters
 *
 * It reads only /sys, /proc and /dev, below a @root that is empty but in tests. Even a stat() of a
 * disk's own file would hang with the NFS server that is being investigated.
 */
#pragma once

#include "dom0/devices/device.h"

/* Fill in a disk's backing device and store, from those two keys of its backend. */
void xt_backing_find(const char *root, struct xt_device *device, const char *physical_device,
		     const char *params);

/* Add to @counters what there is. */
void xt_backing_read_counters(const char *root, const struct xt_device *device,
			      struct xt_device_counters *counters);
