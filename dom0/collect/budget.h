/*
 * The memory budget: how large a queue or a flight recorder is, unless the user says
 *
 * What Xen brings grows with its CPUs, and dom0's memory need not. So each default grows with
 * the host, up to a share of that memory. No default is less than what suits a small host.
 */
#pragma once

#include "formats/base/common.h"

#define XT_MIN_DEFAULT_QUEUE_BYTES (64 * XT_MIB)
#define XT_MIN_DEFAULT_FLIGHT_BYTES (128 * XT_MIB)

struct xt_budget {
	uint32_t cpu_count;    /* those that are traced and online */
	uint64_t buffer_bytes; /* Xen's, for each */
	uint64_t total_bytes;  /* dom0's memory */
	uint64_t free_bytes;   /* what can be had of it now */
};

/* Fill in dom0's memory. With a @dir, only what its file system can hold counts as free. */
void xt_budget_read_memory(struct xt_budget *budget, const char *dir);

/* What Linux can give without swapping, or UINT64_MAX if it does not say. */
uint64_t xt_read_available_memory(void);

/* What one pass over full buffers takes in a shared ring, with its windows' headers. */
uint64_t xt_budget_pass_bytes(const struct xt_budget *budget);

uint64_t xt_budget_queue_bytes(const struct xt_budget *budget);

/* What a flight recorder keeps, to hold @keep_ns. That is 0 if no time was asked for. */
uint64_t xt_budget_flight_bytes(const struct xt_budget *budget, uint64_t keep_ns);

/* The room beyond @flight_bytes, in which recording goes on while a snapshot is written. */
uint64_t xt_budget_spare_bytes(const struct xt_budget *budget, uint64_t flight_bytes);
