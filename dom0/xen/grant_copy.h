/*
 * Reading the indices of guests' rings
 *
 * Xen copies them for us, and holds the grant only during that hypercall. A mapping would be
 * cheaper to read, but a guest can neither unplug the device nor be freed while it lasts, and a
 * collector that is stopped or stuck would never end it.
 */
#pragma once

#include "formats/base/common.h"

/* The first words of the first page of every ring: see Xen's public/io/ring.h. */
struct xt_ring_indices {
	uint32_t req_prod;
	uint32_t req_event;
	uint32_t rsp_prod;
};

struct xt_ring_read {
	uint16_t domain;
	bool is_read;
	uint32_t grant;
	struct xt_ring_indices indices;
};

struct xt_grant_copier;

struct xt_grant_copier *xt_grant_copier_open(void);	    /* or NULL, with errno set */
void xt_grant_copier_close(struct xt_grant_copier *copier); /* accepts NULL */

/* Fill in @is_read and @indices of each. */
void xt_grant_copier_read(struct xt_grant_copier *copier, struct xt_ring_read *reads, size_t count);
