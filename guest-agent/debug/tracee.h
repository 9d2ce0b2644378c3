/*
 * Threads under ptrace
 *
 * All threads of a process are seized before any trap is set, since a thread halts by a signal that
 * only a tracer can hold back. Seizing stops none of them.
 */
#pragma once

#include <sys/types.h>

#include "guest-agent/os/proc.h"

struct xt_seized {
	size_t threads;
	size_t masked_threads; /* that block the signal which halts */
};

/* Threads that start later are seized automatically. After a failure, some may be seized. */
int xt_tracee_seize_all(pid_t pid, struct xt_seized *seized, struct xt_error *err);

/* Each will stop, and can then be let go. */
void xt_tracee_interrupt_all(pid_t pid);

/* Interrupt @preferred, or else any other live thread. Returns its id, or 0. */
pid_t xt_tracee_interrupt_one(pid_t pid, pid_t preferred);

bool xt_tracee_belongs(pid_t tid, pid_t pid);

/* What waitpid() has said of a thread that stopped. */
struct xt_stop {
	pid_t tid;
	int signal;  /* that it is about to get, or 0 */
	int event;   /* of ptrace, or 0 */
	bool is_job; /* the whole process was stopped, as by SIGSTOP */
	bool is_at_system_call;
};

struct xt_stop xt_tracee_parse_stop(pid_t tid, int status);

/* Let it go on with ptrace's @request, as if it had never stopped. */
void xt_tracee_pass(const struct xt_stop *stop, int request);

void xt_tracee_resume(pid_t tid, int request, int signal);
