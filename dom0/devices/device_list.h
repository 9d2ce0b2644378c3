/* The host's devices, kept up to date by listing them again, and their metadata records. */
#pragma once

#include <stdatomic.h>

#include "dom0/collect/metadata.h"
#include "dom0/devices/discovery.h"

/* Fill in the first group, and zero the rest. */
struct xt_device_list {
	struct xt_xen *xen;
	struct xt_xenstore *store;
	const atomic_bool *stop;
	const char *not_sampled; /* why none can be; or NULL */

	struct xt_device *devices; /* by their keys. One whose state is made 0 is read again */
	size_t count;
	struct xt_device *gone; /* since they were last published */
	size_t gone_count;
	bool has_listed;
	uint64_t edition;
	uint64_t published_edition;
};

/* Returns whether anything has changed. Nothing does if the listing could not be completed. */
bool xt_device_list_update(struct xt_device_list *list);

/* @metadata may be NULL. */
void xt_device_list_publish(struct xt_device_list *list, struct xt_metadata *metadata);

void xt_device_list_release(struct xt_device_list *list);
