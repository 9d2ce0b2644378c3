/*
 * An echo: the newest packets of a followed flight recorder, in home's memory
 *
 * The node keeps the real ring. But the events that matter most are those just before it crashes,
 * and then only home has them.
 */
#pragma once

#include "formats/recording/depot.h"

/* Start it zeroed. */
struct xt_echo {
	struct xt_echoed *oldest;
	struct xt_echoed *newest;
	uint64_t bytes;
};

/* It drops the oldest to stay within @most_bytes. Returns 0 or -ENOMEM. */
int xt_echo_add(struct xt_echo *echo, const struct xt_packet *head, struct xt_span packet,
		uint64_t most_bytes);

/* Give @depot those that are later than all that it has. Only home's own faults are errors. */
int xt_echo_pour(const struct xt_echo *echo, struct xt_depot *depot, struct xt_error *err);

void xt_echo_release(struct xt_echo *echo);
