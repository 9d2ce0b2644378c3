/* Arrows: the socket messages and event channels' signals in a range of time. */
#pragma once

#include "dom0/analysis/flows/link_table.h"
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

/* Add the messages that are under way at any time in @range. */
int xt_arrows_find(struct xt_link_table *links, const struct xt_view_lanes *lanes,
		   struct xt_range range, struct xt_arrow_list *arrow_list, struct xt_error *err);

static inline void xt_arrow_list_add(struct xt_arrow_list *arrow_list, const struct xt_arrow *arrow)
{
	if (arrow_list->count < XT_MAX_ARROWS_SHOWN)
		arrow_list->list[arrow_list->count] = *arrow;
	arrow_list->count++;
}
