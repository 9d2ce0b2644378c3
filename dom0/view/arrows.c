#include "dom0/view/arrows.h"

struct finding {
	const struct xt_view_lanes *lanes;
	struct xt_range range;
	struct xt_arrow_list *arrow_list;
};

static void add_link(void *context, const struct xt_link *link)
{
	const struct finding *finding = context;
	const struct xt_sock_event *send = link->send;
	const struct xt_sock_event *receive = link->receive;

	if (xt_sock_event_peeks(receive) ||
	    xt_max(send->time, receive->time) < finding->range.from_time ||
	    xt_min(send->time, receive->time) > finding->range.to_time)
		return;

	const struct xt_arrow arrow = {
		send->time,
		receive->time,
		xt_view_lanes_find(finding->lanes, XT_LANE_OF_GUEST, send->host, send->who),
		xt_view_lanes_find(finding->lanes, XT_LANE_OF_GUEST, receive->host, receive->who),
		link->bytes,
	};
	xt_arrow_list_add(finding->arrow_list, &arrow);
}

int xt_arrows_find(struct xt_link_table *links, const struct xt_view_lanes *lanes,
		   struct xt_range range, struct xt_arrow_list *arrow_list, struct xt_error *err)
{
	struct finding finding = { lanes, range, arrow_list };

	for (const struct xt_link_block *block = NULL;
	     (block = xt_link_table_next(links, block, XT_BLOCK_LINKS, range));) {
		/* Where there are too many to show, a block's count is enough. */
		if (arrow_list->count + block->messages > XT_MAX_ARROWS_SHOWN &&
		    xt_range_has(range, block->span.from_time) &&
		    xt_range_has(range, block->span.to_time))
			arrow_list->count += block->messages;
		else if (xt_link_table_read(links, block,
					    &(struct xt_row_listener){ &finding, add_link }, err))
			return -EIO;
	}
	return 0;
}
