#include "dom0/view/arrows.h"

#include <stdlib.h>

#include "dom0/analysis/flows/matcher.h"
#include "formats/base/io.h"

enum {
	BLOCK_ARROWS = 1024,
};

struct xt_arrow_block {
	uint64_t from_time;
	uint64_t to_time;
	size_t count;
};

struct filling {
	struct xt_arrows *arrows;
	const struct xt_view_lanes *lanes;
	struct xt_arrow_block block;
	struct xt_arrow list[BLOCK_ARROWS];
	int failure; /* an errno */
};

static void end_block(struct filling *filling)
{
	struct xt_arrows *arrows = filling->arrows;

	if (!xt_array_grow(&arrows->blocks, arrows->block_count, sizeof(*arrows->blocks)))
		filling->failure = ENOMEM;
	else if (xt_write_all(arrows->fd, filling->list, sizeof(filling->list)))
		filling->failure = errno;
	else
		arrows->blocks[arrows->block_count++] = filling->block;
	filling->block = (struct xt_arrow_block){ UINT64_MAX };
}

static void add_link(void *context, const struct xt_link *link)
{
	struct filling *filling = context;
	struct xt_arrow_block *block = &filling->block;
	const struct xt_sock_event *send = link->send;
	const struct xt_sock_event *receive = link->receive;

	if (xt_sock_event_peeks(receive))
		return;
	filling->list[block->count++] = (struct xt_arrow){
		send->time,
		receive->time,
		xt_view_lanes_find(filling->lanes, XT_LANE_OF_GUEST, send->host, send->who),
		xt_view_lanes_find(filling->lanes, XT_LANE_OF_GUEST, receive->host, receive->who),
		link->bytes,
	};
	block->from_time = xt_min(block->from_time, xt_min(send->time, receive->time));
	block->to_time = xt_max(block->to_time, xt_max(send->time, receive->time));
	if (block->count == BLOCK_ARROWS)
		end_block(filling);
}

static int fill(struct filling *filling, struct xt_cursor *cursor, struct xt_error *err)
{
	filling->arrows->fd =
		xt_source_create_copy(&cursor->trace->hosts->segments->capture->source, err);
	if (filling->arrows->fd < 0 ||
	    xt_match(cursor, &(struct xt_match_listener){ .link = add_link, .context = filling },
		     err))
		return -EIO;
	end_block(filling);
	errno = filling->failure;
	return errno ? XT_FAIL_ERRNO(err, "no-temporary",
				     "cannot keep the messages, for which TMPDIR must have room")
		     : 0;
}

int xt_arrows_match(struct xt_arrows *arrows, const struct xt_cursor *whole,
		    const struct xt_view_lanes *lanes, struct xt_error *err)
{
	struct filling filling = { arrows, lanes, { UINT64_MAX } };
	struct xt_cursor all = xt_cursor_within(whole, 0, UINT64_MAX);

	*arrows = (struct xt_arrows){ -1 };
	return xt_traffic_is_recorded(whole) ? fill(&filling, &all, err) : 0;
}

void xt_arrows_close(struct xt_arrows *arrows)
{
	xt_close(&arrows->fd);
	free(arrows->blocks);
}

int xt_arrows_find(const struct xt_arrows *arrows, uint64_t from_time, uint64_t to_time,
		   struct xt_arrow_list *arrow_list, struct xt_error *err)
{
	struct xt_arrow list[BLOCK_ARROWS];

	for (size_t i = 0; i < arrows->block_count; i++) {
		const struct xt_arrow_block *block = &arrows->blocks[i];

		if (block->to_time < from_time || block->from_time > to_time)
			continue;
		if (block->count > XT_MAX_ARROWS_SHOWN && block->from_time >= from_time &&
		    block->to_time <= to_time) {
			arrow_list->count += block->count;
			continue;
		}
		if (xt_pread_all(arrows->fd, list, sizeof(list), i * sizeof(list)))
			return XT_FAIL_ERRNO(err, "read-failed", "cannot read the messages");
		for (const struct xt_arrow *arrow = list; arrow < list + block->count; arrow++) {
			if (xt_max(arrow->from_time, arrow->to_time) >= from_time &&
			    xt_min(arrow->from_time, arrow->to_time) <= to_time)
				xt_arrow_list_add(arrow_list, arrow);
		}
	}
	return 0;
}
