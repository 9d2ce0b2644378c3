/*
 * One command's conversation between lab-in (dom0) and lab-guest, over its own vchan.
 *
 * dom0 serves the channel, so that it maps nothing of the guest's and a dead guest can
 * be destroyed at once. It announces the channel under the guest's data/lab.
 */
#pragma once

#include <libxenvchan.h>
#include <stdint.h>
#include <xenstore.h>

#include "common.h"

enum frame_kind {
	FRAME_COMMAND,
	FRAME_STDOUT,
	FRAME_STDERR,
	FRAME_STATUS,
};

struct frame {
	uint32_t kind;
	uint32_t len;
	char data[16384];
};

enum {
	FRAME_HEADER_BYTES = offsetof(struct frame, data),
	CHANNEL_RING_BYTES = 32768,
};

static inline void send_frame(struct libxenvchan *channel, const struct frame *frame)
{
	if (libxenvchan_send(channel, frame, FRAME_HEADER_BYTES + frame->len) < 0)
		die("vchan send");
}

static inline void receive_frame(struct libxenvchan *channel, struct frame *frame)
{
	if (libxenvchan_recv(channel, frame, FRAME_HEADER_BYTES) < 0 ||
	    frame->len > sizeof(frame->data) ||
	    (frame->len && libxenvchan_recv(channel, frame->data, frame->len) < 0))
		die("vchan receive");
}
