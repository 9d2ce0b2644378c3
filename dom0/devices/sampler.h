/*
 * The sampler: from the indices of devices' rings to records
 *
 * A ring's req_prod less its rsp_prod is the number of requests in flight, and rsp_prod counts
 * those that are answered. Each reading stands for the time since the one before. Their sum is the
 * time that all requests spent in the ring, which gives the mean latency by Little's law.
 *
 * A device that has lately been at work is read about 100 times a second, at random intervals so
 * that no timer of the guest's or the backend's can keep in step. The others are read ten times a
 * second. Both rates fall as the rings grow many.
 *
 * The guest can write any index. A device whose rings are unreadable or make no sense is read no
 * more until xenstore has confirmed it, since its grants may by then be other pages'.
 *
 * It has no thread, clock or hypervisor of its own.
 */
#pragma once

#include "dom0/devices/device.h"
#include "dom0/xen/grant_copy.h"

#define XT_SAMPLER_PERIOD_NS (250 * XT_NS_PER_MS)

struct xt_sampler_source {
	void (*read_rings)(void *context, struct xt_ring_read *reads, size_t count);
	void (*read_counters)(const struct xt_device *device, struct xt_device_counters *counters);
	void *context;
};

struct xt_sampler;

struct xt_sampler *xt_sampler_create(const struct xt_sampler_source *source, uint64_t seed);
void xt_sampler_destroy(struct xt_sampler *sampler); /* accepts NULL */

/* From now on sample those of @devices that have rings. It copies them. Returns 0 or -ENOMEM. */
int xt_sampler_set_devices(struct xt_sampler *sampler, const struct xt_device *devices,
			   size_t count);

/* Whether @device waits for another edition. */
bool xt_sampler_doubts(const struct xt_sampler *sampler, const struct xt_device *device);

/*
 * Read what is due. If a period ends, as it does with @is_last, append its records. Returns when to
 * call again, which is UINT64_MAX while there is no device.
 */
uint64_t xt_sampler_step(struct xt_sampler *sampler, uint64_t now_ns, bool is_last,
			 struct xt_buffer *records);
