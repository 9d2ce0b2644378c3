/*
 * A foreign trace's events, kept so that they can be read again and from any time
 *
 * libbabeltrace2 is slow and cannot seek. So its events are written once, as they are described, to
 * a nameless file. Each CPU's are gathered into blocks, whose places and times stay in memory.
 */
#pragma once

#include "dom0/trace/foreign/source_plugin.h"
#include "dom0/trace/input/source.h"
#include "formats/base/cpuset.h"
#include "formats/xentrace/record.h"

enum {
	XT_FOREIGN_BLOCK_BYTES = 16 * 1024,
};

/* Its payload follows. That of XT_EVENT_LOST is a struct xt_loss. */
struct xt_foreign_head {
	uint64_t clock_ns;
	uint32_t id;
	uint32_t payload_bytes;
};

struct xt_foreign_block {
	uint64_t offset;
	uint64_t last_clock_ns;
	uint32_t bytes;
};

struct xt_foreign_cpu {
	struct xt_foreign_block *blocks;
	size_t block_count;
	struct xt_buffer unwritten;
	uint64_t last_clock_ns;
};

/* Fill in the source, which has a copy to add to, and zero the rest. */
struct xt_foreign_spool {
	struct xt_source *source;
	struct xt_counts counts; /* its TSCs are the clock's ns */
	struct xt_cpuset cpus;
	struct xt_foreign_cpu by_cpu[XT_MAX_CPUS];
};

/* Events come in time order. */
int xt_foreign_spool_add(struct xt_foreign_spool *spool, struct xt_foreign_moment when, uint32_t id,
			 struct xt_span payload, struct xt_error *err);

/* After the last event. */
int xt_foreign_spool_flush(struct xt_foreign_spool *spool, struct xt_error *err);
void xt_foreign_spool_destroy(struct xt_foreign_spool *spool); /* accepts NULL */
