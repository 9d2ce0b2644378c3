/* A guest's disk or network interface, as xenstore and dom0's kernel describe it. */
#pragma once

#include "formats/xentrace/device.h"

enum {
	XT_DEVICE_MAX_QUEUES = 64,
};

/* Since the backend began. A zeroed one has nothing that is known. */
struct xt_device_counters {
	uint64_t read_ns;
	bool has_bytes;
	uint64_t in_bytes;
	uint64_t out_bytes;
	/* Of the block device that holds a disk. */
	bool has_backing;
	uint32_t requests;
	uint32_t in_flight_ms;
	uint32_t in_flight;
};

struct xt_device {
	uint16_t domain;
	enum xt_device_kind kind;
	uint32_t number;
	/* It changes whenever the rest has been read again. */
	uint64_t edition;
	bool is_late; /* it was not like this at the first listing */

	char backend[16]; /* such as "vbd", "vbd3", "qdisk" or "vif" */
	uint32_t backend_domain;
	uint32_t state;		 /* the backend's */
	const char *not_sampled; /* why it has no rings for us; or NULL */
	bool is_unused;		 /* and so its lack of samples hides nothing */

	uint32_t queue_count;
	uint32_t slots; /* of each ring */
	/* Of the pages with the indices. An interface has its sending rings first. */
	uint32_t grants[2 * XT_DEVICE_MAX_QUEUES];
	uint32_t ports[XT_DEVICE_MAX_QUEUES]; /* the guest's event channels */

	uint32_t backing_major; /* 0 if no block device holds it */
	uint32_t backing_minor;
	char backing[32];
	char store[192]; /* what lies beneath that, and may hold other disks too */
	struct xt_device_counters first_counters;
};

/* Lists of devices ascend by it. */
static inline uint64_t xt_device_key(const struct xt_device *device)
{
	return (uint64_t)device->domain << 40 | (uint64_t)device->kind << 32 | device->number;
}

static inline uint32_t xt_device_ring_count(const struct xt_device *device)
{
	return device->queue_count * (device->kind == XT_DEVICE_NETWORK ? 2 : 1);
}
