/*
 * Anchors: moments that are known on both a node's clock and the host's TSC
 *
 * They are kept as lines of text:   NODE_TIME HOST_TSC BOUND METHOD
 */
#pragma once

#include "formats/base/buffer.h"

enum xt_anchor_method {
	XT_ANCHOR_ROUND_TRIP,
	XT_ANCHOR_CPUID_MARKS,
	XT_ANCHOR_SAME_COUNTER,
	XT_ANCHOR_METHODS,
};

extern const char *const xt_anchor_methods[XT_ANCHOR_METHODS];

/* When the node's clock said @node_time, the host's said @host_tsc, give or take @bound_cycles. */
struct xt_anchor {
	uint64_t node_time;
	uint64_t host_tsc;
	uint64_t bound_cycles;
	enum xt_anchor_method method;
};

void xt_anchor_format(struct xt_buffer *out, const struct xt_anchor *anchor);

/* @line ends with its newline; one that lacks it was cut short, and is no anchor. */
bool xt_anchor_parse(const char *line, struct xt_anchor *anchor);
