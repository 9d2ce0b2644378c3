/*
 * A run's programs: the source of the events that they write through libxentrail
 *
 * A writer makes no system call, so nothing tells us that a ring has filled. We read them in
 * rounds, the more often the more they give:
 *
 *   begin_round, advance as often as the kernel's events need, end_round
 */
#pragma once

#include "guest-agent/agent/kernel_source.h"

/* It borrows @setup. NULL means no memory. */
struct xt_programs *xt_programs_create(const struct xt_kernel_source_setup *setup);
void xt_programs_destroy(struct xt_programs *programs); /* accepts NULL */

/* Give @take the events of running programs that match a glob. */
int xt_programs_list(struct xt_programs *programs, const char *pattern, xt_name_taker *take,
		     void *context, struct xt_error *err);

/* It adds the classes of running programs. If that fails, the caller cuts off what was added. */
int xt_programs_add_probe(struct xt_programs *programs, const struct xt_probe *probe,
			  struct xt_error *err);

/* It returns once the programs that are running write. From now on classes may come at any call. */
int xt_programs_start(struct xt_programs *programs, struct xt_error *err);

/* Serve when this is readable. It may be -1. */
int xt_programs_fd(const struct xt_programs *programs);
void xt_programs_serve(struct xt_programs *programs);

/* When the next round is due; UINT64_MAX if no program writes. */
uint64_t xt_programs_due_ns(const struct xt_programs *programs);

/* The round is for the events up to @time, which has passed. */
void xt_programs_begin_round(struct xt_programs *programs, uint64_t time);
void xt_programs_advance(struct xt_programs *programs, uint64_t time);
void xt_programs_end_round(struct xt_programs *programs);

/* Later events are not the run's. Finish when the kernel's have been drained. */
void xt_programs_stop(struct xt_programs *programs);
void xt_programs_finish(struct xt_programs *programs);
