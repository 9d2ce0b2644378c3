/*
 * Xen's trace buffers: their controls, their mapping and their interrupt
 *
 * The controls are global and have no owner. The size is set once in a boot, and setting it
 * switches tracing on. Whether tracing is on, and the CPU mask, cannot be read back.
 * xen-patches lifts these limits: see the end of this file.
 */
#pragma once

#include "dom0/xen/xen.h"
#include "formats/base/cpuset.h"
#include "formats/xentrace/patches.h"

enum {
	XT_PAGE_BYTES = 4096,
	XT_DOMAIN_BITMAP_BYTES = 0x7ff0 / 8,
};

struct xt_tbuf_state {
	uint32_t event_mask;
	uint64_t table_frame; /* 0 until the buffers are allocated */
	uint32_t table_bytes;

	/* Without XT_FEATURE_GET_STATE: 0, 0 and all CPUs. */
	uint32_t mode;
	uint32_t pages;
	struct xt_cpuset cpus;
};

struct xt_tbuf_map {
	uint32_t pages; /* for each CPU */
	uint32_t cpu_count;
	void **buffers; /* NULL for a CPU that has none */
	const uint16_t *table;
	size_t table_bytes;
};

int xt_tbuf_query(struct xt_xen *xen, struct xt_tbuf_state *state, struct xt_error *err);

/* The pages of each CPU's buffer, or 0 if there are none yet. It changes nothing. */
int xt_tbuf_read_pages(struct xt_xen *xen, uint32_t *pages, struct xt_error *err);

/* Tell the user what buffers of @pages, which have just been allocated, take of Xen's memory. */
void xt_tbuf_log_memory(struct xt_xen *xen, uint32_t pages);

/* Xen may grant fewer @pages, and says so only on its console. Tracing is on afterwards. */
int xt_tbuf_allocate(struct xt_xen *xen, uint32_t pages, struct xt_error *err);

int xt_tbuf_set_event_mask(struct xt_xen *xen, uint32_t mask, struct xt_error *err);
int xt_tbuf_set_cpus(struct xt_xen *xen, const struct xt_cpuset *cpus, struct xt_error *err);

/* On a stock Xen, switching off erases the counts of records lost since each ring's last record. */
int xt_tbuf_switch(struct xt_xen *xen, bool on, struct xt_error *err);

int xt_tbuf_map(struct xt_xen *xen, struct xt_tbuf_map *map, struct xt_error *err);
/* Map the buffers that Xen has added since. */
int xt_tbuf_map_more(struct xt_xen *xen, struct xt_tbuf_map *map, struct xt_error *err);
void xt_tbuf_unmap(struct xt_xen *xen, struct xt_tbuf_map *map); /* accepts a zeroed one */

/*
 * Bind VIRQ_TBUF, which fires as a ring passes half full. Only one process can, and every
 * reader of the rings tries, so -EBUSY means that another one is at work. On success *@fd,
 * which @xen owns, becomes readable at each interrupt until xt_tbuf_acknowledge().
 */
int xt_tbuf_listen(struct xt_xen *xen, int *fd, struct xt_error *err);
void xt_tbuf_acknowledge(struct xt_xen *xen);

/* The controls of xen-patches. All but the first need their feature; see patches.h. */
uint32_t xt_tbuf_read_features(struct xt_xen *xen);
int xt_tbuf_start(struct xt_xen *xen, uint32_t mode, struct xt_error *err);
int xt_tbuf_set_domains(struct xt_xen *xen, const uint8_t bitmap[XT_DOMAIN_BITMAP_BYTES],
			struct xt_error *err);
int xt_tbuf_resize(struct xt_xen *xen, uint32_t pages, struct xt_error *err);
int xt_tbuf_log_state(struct xt_xen *xen, struct xt_error *err);
uint64_t xt_tbuf_count_overwritten(struct xt_xen *xen, uint32_t cpu);
