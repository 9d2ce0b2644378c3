/*
 * Which process a thread belongs to, and what it is called
 *
 * A record has only the thread's id, and by the time that we read it the thread may be gone or
 * have run another program. So we start from /proc, and then follow two tracepoints in the same
 * rings as the probes. The table has a fixed size; a thread that it lacks is looked up in /proc.
 */
#pragma once

#include "guest-agent/os/proc.h"
#include "guest-agent/sources/tracefs/layout.h"

/* Start it zeroed. */
struct xt_threads {
	struct xt_thread *table;
	uint32_t
		generation; /* add one when records were lost, and each thread is looked up again */
	struct xt_thread idle;
	struct xt_kernel_layout birth;
	struct xt_kernel_layout rename;
};

#define XT_THREADS_SYSTEM "task"
#define XT_THREADS_BIRTH "task_newtask"
#define XT_THREADS_RENAME "task_rename"

int xt_threads_init(struct xt_threads *threads, struct xt_error *err);
void xt_threads_release(struct xt_threads *threads);

/* Learn of all that exist now. */
void xt_threads_scan(struct xt_threads *threads);

/* Learn from a record of any event. Records must come in the order of their times. */
void xt_threads_follow(struct xt_threads *threads, const struct xt_kernel_record_head *head,
		       struct xt_span record);

/* It is valid until the next call. */
const struct xt_thread *xt_threads_find(struct xt_threads *threads, uint32_t tid, uint32_t cpu);
