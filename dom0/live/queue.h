/* The queue: copies of what the nodes have sent, on their way to the live reader's thread. */
#pragma once

#include "dom0/live/live_reader.h"

enum xt_msg_kind {
	XT_MSG_RUN,
	XT_MSG_CLASSES, /* a node with only the XML of those that are new */
	XT_MSG_ANCHOR,
	XT_MSG_PACKET,
	XT_MSG_WATERMARK, /* XT_STREAM_ENDED ends the run */
};

struct xt_msg {
	enum xt_msg_kind kind;
	int run;
	union {
		struct xt_live_node node;
		struct xt_anchor anchor;
		struct xt_span packet;
		uint64_t node_time;
	};
};

struct xt_queue;

struct xt_queue *xt_queue_create(void);	       /* or NULL */
void xt_queue_destroy(struct xt_queue *queue); /* accepts NULL */

/* It is signalled once a megabyte is queued. Less waits for the reader's next round. */
int xt_queue_event_fd(const struct xt_queue *queue);

/* It copies what @msg points to. False means that it is full; packets have a lower limit. */
bool xt_queue_post(struct xt_queue *queue, const struct xt_msg *msg);

/* The packets that it had no space for. */
uint64_t xt_queue_count_refused(struct xt_queue *queue);

/* Empty it, in order. A message is borrowed for the call. */
void xt_queue_deliver(struct xt_queue *queue,
		      void (*deliver)(void *context, const struct xt_msg *msg), void *context);
