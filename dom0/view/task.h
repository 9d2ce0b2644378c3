/*
 * A task: the work of one request, in another process
 *
 * Its stdout becomes the answer, and the lines of its stderr the notes:
 *
 *   {"ok": true, "answer": ..., "notes": [...]}
 */
#pragma once

#include <poll.h>

#include "dom0/view/reader.h"

enum {
	XT_TASK_FDS = 2,
};

enum xt_task_manner {
	XT_TASK_READS,	  /* it prints JSON, and nothing is lost if it is killed */
	XT_TASK_LISTS,	  /* it prints a line of JSON for each item */
	XT_TASK_CONTROLS, /* it prints no answer, and runs to its end */
};

struct xt_task {
	enum xt_task_manner manner;
	pid_t pid; /* 0 for the reader's worker */
	int fds[XT_TASK_FDS];
	struct xt_buffer printed[XT_TASK_FDS];
	bool is_too_long;
};

/* Run this program with @words, as a child that does not outlive us. Returns its id, or -1. */
pid_t xt_task_spawn(const char *const *words, const int outputs[XT_TASK_FDS], bool is_nice);

/* After a failure there is nothing to release. */
int xt_task_ask(struct xt_task *task, const struct xt_reader *reader,
		const struct xt_question *question, struct xt_error *err);
int xt_task_run(struct xt_task *task, const char *const *words, enum xt_task_manner manner,
		struct xt_error *err);

/* Returns whether it has printed all. */
bool xt_task_serve(struct xt_task *task, const struct pollfd polled[XT_TASK_FDS]);

/* Then, append the reply. Returns whether it succeeded. */
bool xt_task_finish(struct xt_task *task, struct xt_buffer *reply);

/* It is killed if it has not finished. */
void xt_task_release(struct xt_task *task);

/* The reply of a request that got no task. */
void xt_reply_refusal(struct xt_buffer *reply, const struct xt_error *why);
