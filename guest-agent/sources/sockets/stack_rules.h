/* How to get from a frame to its caller's. Only three registers are followed. */
#pragma once

#include "guest-agent/os/images.h"

enum xt_base {
	XT_BASE_UNKNOWN,
	XT_BASE_SP,
	XT_BASE_BP,
	XT_BASE_CFA, /* the caller's stack pointer */
};

/* A value: a base plus an offset, or the word at that address. */
struct xt_recipe {
	uint8_t base;
	bool is_stored;
	int64_t offset;
};

struct xt_stack_rules {
	struct xt_recipe cfa;
	struct xt_recipe ip;
	struct xt_recipe bp;
	bool is_signal; /* the frame beneath was interrupted, and made no call */
};

/* For code that has no tables. */
struct xt_stack_rules xt_stack_rules_of_frame_pointer(bool is_32_bit);

struct xt_stack_rules xt_stack_rules_find(const struct xt_image *image, uint64_t address,
					  bool is_32_bit);
