/*
 * Arrows: a trace's socket messages, matched once and kept in a temporary file
 *
 * The matcher gives them nearly in time order. So they lie in blocks, and only each block's first
 * and last time are in memory.
 */
#pragma once

#include "dom0/trace/cursor.h"
#include "dom0/view/lanes.h"

enum {
	XT_MAX_ARROWS_SHOWN = 300,
};

struct xt_arrow {
	uint64_t from_time;
	uint64_t to_time;
	uint16_t from_lane;
	uint16_t to_lane;
	uint32_t bytes; /* 0 for an event channel */
};

/* Those in a range. If there are too many to tell apart, it has only their count. */
struct xt_arrow_list {
	uint64_t count;
	struct xt_arrow list[XT_MAX_ARROWS_SHOWN];
};

struct xt_arrows {
	int fd; /* or -1 */
	struct xt_arrow_block *blocks;
	size_t block_count;
};

/* Close them whatever this returns. */
int xt_arrows_match(struct xt_arrows *arrows, const struct xt_cursor *whole,
		    const struct xt_view_lanes *lanes, struct xt_error *err);
void xt_arrows_close(struct xt_arrows *arrows);

int xt_arrows_find(const struct xt_arrows *arrows, uint64_t from_time, uint64_t to_time,
		   struct xt_arrow_list *arrow_list, struct xt_error *err);

static inline void xt_arrow_list_add(struct xt_arrow_list *arrow_list, const struct xt_arrow *arrow)
{
	if (arrow_list->count < XT_MAX_ARROWS_SHOWN)
		arrow_list->list[arrow_list->count] = *arrow;
	arrow_list->count++;
}
