/*
 * The device monitor: it samples guests' disks and network interfaces while a session runs
 *
 *   xenstore ─► listing thread ─► sampling thread ─► its user ─► the owner ─► the shared ring
 *                     └─► metadata
 *
 * xenstore may hang, so it has a thread apart from the sampler's. The owner gives the records their
 * time and their place among Xen's. Its user never waits for either thread, except briefly as it
 * stops.
 */
#pragma once

#include "dom0/collect/metadata.h"
#include "formats/base/error.h"

struct xt_device_monitor;

/* @metadata, which may be NULL, is borrowed until it stops. Stop *@out after a failure too. */
int xt_device_monitor_start(struct xt_metadata *metadata, struct xt_device_monitor **out,
			    struct xt_error *err);

/* Readable when there are records to take; -1 for NULL. */
int xt_device_monitor_fd(const struct xt_device_monitor *monitor);

/* The records of the periods that have ended, for the caller to release. It accepts NULL. */
struct xt_buffer xt_device_monitor_take(struct xt_device_monitor *monitor);

/* End the last period, give its records as above, and free it. It accepts NULL. */
struct xt_buffer xt_device_monitor_stop(struct xt_device_monitor *monitor);
