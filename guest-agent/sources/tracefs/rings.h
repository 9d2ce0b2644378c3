/*
 * The kernel's rings of one tracefs instance, read as one stream in time order
 *
 * libtracefs's own iterator cannot stop at a given time, which the merge needs.
 */
#pragma once

#include <poll.h>

#include "formats/base/error.h"

struct tracefs_instance;
struct xt_rings;

struct xt_ring_record {
	uint32_t cpu;
	uint64_t time;
	struct xt_span bytes; /* valid until xt_rings_next() */
};

int xt_rings_open(struct tracefs_instance *instance, uint32_t cpu_count, struct xt_rings **out,
		  struct xt_error *err);
void xt_rings_close(struct xt_rings *rings); /* accepts NULL */

/* Look again at the rings that were empty. Returns the earliest record's time, or UINT64_MAX. */
uint64_t xt_rings_refresh(struct xt_rings *rings);

/* The earliest record, which must exist. xt_rings_next() drops it, and gives the next time. */
struct xt_ring_record xt_rings_peek(const struct xt_rings *rings);
uint64_t xt_rings_next(struct xt_rings *rings);

/* How many events the kernel has had no room for on @cpu since the last call. */
uint64_t xt_rings_take_losses(struct xt_rings *rings, uint32_t cpu);

/* They become ready when a ring is filling up. Returns how many. */
size_t xt_rings_fill_polls(const struct xt_rings *rings, struct pollfd *polls);
