/*
 * Choosing events by class
 *
 * An event id has one of 12 class bits and some of 4 subclass bits. Xen's mask is a cross
 * product: asking it for sched.min and hvm.handler also gives sched.class and hvm.entryexit.
 * A selection is exact, with 12 class bits for each of the 4 subclasses.
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

enum {
	XT_MASK_ALL = 0x0ffff000,
	XT_MASK_RUNSTATES = 0x00021000,
};

/* Everything that Xen keeps under @mask. Given an event id, it is that event's own selection. */
static inline uint64_t xt_selection_of_mask(uint32_t mask)
{
	/* The multiplication moves subclass bit n to bit 16 * n. */
	uint64_t lanes = (mask >> 12 & 0xf) * (uint64_t)0x0000200040008001 & 0x0001000100010001;

	return lanes * (mask >> 16 & 0xfff);
}

static inline bool xt_selection_has(uint64_t selection, uint32_t event)
{
	return selection & xt_selection_of_mask(event);
}

/* The narrowest of Xen's masks that covers @selection. */
uint32_t xt_selection_to_mask(uint64_t selection);

/* Names, such as "sched.min,hvm". */
void xt_selection_format(uint64_t selection, struct xt_buffer *out);

/* What the -e options so far have asked for. Start it zeroed. */
struct xt_event_choice {
	uint64_t selection;
	uint64_t named_subclasses; /* those that were named themselves, and not by their class */
	uint32_t mask;		   /* not 0 once a number was given */
};

/*
 * Apply one -e: a number, or a list of names. As in the stock xentrace, a number replaces
 * what came before, and names after it are ORed into it.
 */
int xt_event_choice_add(struct xt_event_choice *choice, const char *text, struct xt_error *err);

/* The mask that the stock xentrace makes of the same options, and prints. */
uint32_t xt_event_choice_stock_mask(const struct xt_event_choice *choice);

/* Choosing nothing, or the number 0, means all events. */
uint64_t xt_event_choice_selection(const struct xt_event_choice *choice);
