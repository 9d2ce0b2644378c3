/*
 * Replay: a capture's events, in time order
 *
 * One scan goes from header to header and queues each window's place for its CPU, only as far
 * ahead as the merger asks. Each CPU reads its own windows a piece at a time.
 */
#pragma once

#include "dom0/store/capture.h"

/* Damage is delivered as a gap on every CPU, since nothing tells whose records it took. */
int xt_capture_replay(const struct xt_capture *capture, xt_event_handler *deliver, void *context,
		      struct xt_error *err);
