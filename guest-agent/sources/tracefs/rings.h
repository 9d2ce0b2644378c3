/*
 * The kernel's rings of one tracefs instance, read as one stream in the order of time
 *
 * libtracefs's own iterator cannot stop at a given time, which a pull and a promise need.
 */
#pragma once

#include <poll.h>

#include "formats/base/error.h"

struct tracefs_instance;
struct xt_rings;

struct xt_ring_record {
	uint32_t cpu;
	uint64_t time;
	struct xt_span bytes; /* valid until the next is taken */
};

int xt_rings_open(struct tracefs_instance *instance, uint32_t cpu_count, struct xt_rings **out,
		  struct xt_error *err);
void xt_rings_close(struct xt_rings *rings); /* accepts NULL */

/* Look again at the rings that were found empty. */
void xt_rings_refresh(struct xt_rings *rings);

/* Take the earliest record, unless there is none up to @time. */
bool xt_rings_take(struct xt_rings *rings, uint64_t time, struct xt_ring_record *record);

/* How many events the kernel has had no room for on @cpu since the last call. */
uint64_t xt_rings_take_losses(struct xt_rings *rings, uint32_t cpu);

/* They become ready when a ring is filling up. Returns how many. */
size_t xt_rings_fill_polls(const struct xt_rings *rings, struct pollfd *polls);
