/* A node's events and losses in a Perfetto trace, on tracks beside their vCPU's. */
#pragma once

#include "dom0/export/tracks.h"
#include "dom0/trace/cursor.h"

void xt_perfetto_add_node_event(struct xt_tracks *tracks, struct xt_cursor *cursor,
				struct xt_event_decoder *event_decoder,
				const struct xt_event *event);

/* One for each message, from the start of the sender's call to the receive. */
int xt_perfetto_add_arrows(struct xt_tracks *tracks, struct xt_cursor *cursor,
			   struct xt_error *err);
