/* The mailbox: copies of what the nodes have sent, on their way to the lookout's thread. */
#pragma once

#include "dom0/cli/live/lookout.h"

enum xt_letter_kind {
	XT_LETTER_RUN,
	XT_LETTER_CLASSES, /* a node with only the XML of those that are new */
	XT_LETTER_ANCHOR,
	XT_LETTER_PACKET,
	XT_LETTER_PROMISE,
	XT_LETTER_END,
};

struct xt_letter {
	enum xt_letter_kind kind;
	int run;
	union {
		struct xt_lookout_node node;
		struct xt_anchor anchor;
		struct xt_span packet;
		uint64_t node_time;
	};
};

struct xt_mailbox;

struct xt_mailbox *xt_mailbox_create(void);	     /* or NULL */
void xt_mailbox_destroy(struct xt_mailbox *mailbox); /* accepts NULL */

/* It rings when much is waiting. A little waits for the reader's next round. */
int xt_mailbox_bell(const struct xt_mailbox *mailbox);

/* It copies what the letter points to. False means that it is full, which it is first for packets.
 */
bool xt_mailbox_post(struct xt_mailbox *mailbox, const struct xt_letter *letter);

/* The packets that it had no room for. */
uint64_t xt_mailbox_count_refused(struct xt_mailbox *mailbox);

/* Empty it, in order. A letter is borrowed for the call. */
void xt_mailbox_deliver(struct xt_mailbox *mailbox,
			void (*deliver)(void *context, const struct xt_letter *letter),
			void *context);
