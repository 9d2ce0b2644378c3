/*
 * A host's counters in a Perfetto trace
 *
 * They count what is known as time goes by. Unlike a vCPU's stretches they take nothing back,
 * which would mean holding every change until the last vCPU had been with_records from.
 */
#pragma once

#include "dom0/export/tracks.h"

struct xt_counters;

/* It borrows @tracks. NULL means no memory. */
struct xt_counters *xt_counters_create(struct xt_tracks *tracks, uint16_t host);
void xt_counters_destroy(struct xt_counters *counters); /* accepts NULL */

/* For each of the host's events. @is_busy is what is known of its CPU after it. */
void xt_counters_follow(struct xt_counters *counters, const struct xt_event *event, bool is_busy);
void xt_counters_finish(struct xt_counters *counters);
