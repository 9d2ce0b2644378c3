/*
 * Overlap: each record once, where captures of one host share some
 *
 * A crash file and a snapshot are cut from one flight recorder, but two sessions at once may have
 * chosen different events, so neither capture can simply be preferred. Records with one time on one
 * CPU come capture by capture. Each of a later capture's is matched with an equal one of the
 * earlier captures, at most once, so records that really repeat are kept.
 */
#pragma once

#include "dom0/trace/merger.h"

struct xt_overlap;

/* @duplicates, which may be NULL, counts what is left out. NULL means no memory. */
struct xt_overlap *xt_overlap_create(struct xt_counts *duplicates, xt_event_handler *deliver,
				     void *context);
void xt_overlap_destroy(struct xt_overlap *overlap); /* accepts NULL */

/* An xt_event_handler, for events in time order. */
void xt_overlap_follow(void *context, const struct xt_event *event);
bool xt_overlap_oom(const struct xt_overlap *overlap);
