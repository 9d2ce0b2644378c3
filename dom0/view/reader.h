/*
 * The reader: a process that has the trace open
 *
 *   server --- question, with two sockets ---> reader --- fork ---> worker: JSON, notes
 *          <-- progress, notes, ready --------
 *
 * So the server answers while a trace is being indexed. Each question has a worker of its own,
 * which ends as soon as nobody waits for its answer.
 */
#pragma once

#include <sys/types.h>

#include "dom0/view/answers.h"

enum xt_reader_phase {
	XT_READER_ABSENT,
	XT_READER_OPENING,
	XT_READER_READY,
	XT_READER_FAILED,
};

/* In the reader's own process. */
struct xt_reader_side {
	int socket;
	uint64_t next_progress_ns;
};

/* It opens the trace, calls xt_reader_serve(), and returns an exit status. */
typedef int xt_reader_main(void *context, const char *const *paths, size_t count,
			   struct xt_reader_side *side);

/* These two take a side, and have the types that xt_progress and a console's copy want. */
void xt_reader_notify_progress(void *context, const char *work, uint64_t done, uint64_t total);
void xt_reader_notify_line(void *context, const char *line);

/* Until the server has gone. */
int xt_reader_serve(struct xt_reader_side *side, const struct xt_cursor *whole,
		    struct xt_error *err);

/* In the server's. Start it zeroed. */
struct xt_reader {
	enum xt_reader_phase phase;
	pid_t pid;
	int socket;
	json_t *progress; /* or NULL */
	json_t *notes;
};

int xt_reader_start(struct xt_reader *reader, xt_reader_main *run, void *context,
		    const char *const *paths, size_t count, struct xt_error *err);
void xt_reader_stop(struct xt_reader *reader);

/* The descriptor to poll, or -1. */
int xt_reader_borrow_fd(const struct xt_reader *reader);
void xt_reader_listen(struct xt_reader *reader);

/* The worker gets @outputs as its stdout and stderr. */
int xt_reader_ask(const struct xt_reader *reader, const struct xt_question *question,
		  const int outputs[2], struct xt_error *err);
