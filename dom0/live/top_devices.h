/* The disks and network interfaces of `top`: their samples, added up period by period. */
#pragma once

#include "dom0/render/top.h"
#include "dom0/trace/domains.h"

/* Start it zeroed, and free its list. */
struct xt_top_devices {
	struct xt_top_device *list; /* by xt_device_key() */
	size_t count;
	uint64_t sampled_us; /* of the period */
};

/* For every record of Xen's streams. Returns false for want of memory. */
bool xt_top_devices_follow(struct xt_top_devices *devices, const uint32_t *record);

/* Forget the last period, and the devices that are unplugged or whose @domains have ended. */
void xt_top_devices_begin_period(struct xt_top_devices *devices, const struct xt_domains *domains);

/* Whether the verdict of @row found no cause, but had too few samples to clear its devices. */
bool xt_top_devices_cast_doubt(const struct xt_top_sample *sample, const struct xt_top_row *row);
