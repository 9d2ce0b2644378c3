/*
 * The live source: records that arrive as they are made, kept until the merger can take them
 *
 * A file's reader fetches the stream that the merger names. Live records come when they will, so
 * each stream queues here. The caller says up to when all streams are complete, and that is the
 * watermark of each one that has run dry. A record that comes later all the same is delivered at
 * once, with the time that its stream had reached.
 *
 * There is one clock, so an event's time is its TSC.
 */
#pragma once

#include "dom0/trace/merger.h"

struct xt_live_source;

/* All its events are host 0's. NULL means no memory. */
struct xt_live_source *xt_live_source_create(uint32_t cpu_count, xt_event_handler *deliver,
					     void *context);
void xt_live_source_destroy(struct xt_live_source *live_source); /* accepts NULL */

/* Copy whole records to the end of a CPU's stream. */
void xt_live_source_add(struct xt_live_source *live_source, uint32_t cpu, const uint32_t *records,
			size_t len);

enum xt_supply {
	XT_SUPPLY_GAVE,
	XT_SUPPLY_IS_DRY,
	XT_SUPPLY_HAS_ENDED, /* it is not asked again */
};

/* Gives the next event of a node's stream, which stays valid until it is asked again. */
typedef enum xt_supply xt_supplier(void *context, struct xt_ctf_record *record);

/* One more stream, which keeps its own queue. Returns 0 or -ENOMEM. */
int xt_live_source_add_supplier(struct xt_live_source *live_source, uint16_t node, uint16_t domain,
				xt_supplier *supply, void *context);

/* Deliver all from before @tsc. Returns 0, or -ENOMEM if any call lacked memory. */
int xt_live_source_run(struct xt_live_source *live_source, uint64_t tsc);
