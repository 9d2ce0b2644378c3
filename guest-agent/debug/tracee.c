#include "guest-agent/debug/tracee.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest-agent/arch/arch.h"
#include "guest-agent/debug/rule.h"

/* With TRACESYSGOOD, a stop at a system call has no real signal to deliver if we die. */
#define OPTIONS (PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD)

enum {
	SYSTEM_CALL_STOP = SIGTRAP | 0x80,
};

struct status {
	char state;
	pid_t tracer;
	uint64_t blocked;
};

static struct status read_status(pid_t tid)
{
	struct status status = { 'X' };
	FILE *file = fopen(xt_proc_path("%d/status", tid).text, "re");
	char line[XT_PROC_LINE_BYTES];

	while (xt_proc_next_line(file, line)) {
		const char *value = line + strcspn(line, "\t");

		if (strncmp(line, "State:\t", strlen("State:\t")) == 0)
			status.state = value[1];
		else if (strncmp(line, "TracerPid:", strlen("TracerPid:")) == 0)
			status.tracer = (pid_t)strtol(value, NULL, 10);
		else if (strncmp(line, "SigBlk:", strlen("SigBlk:")) == 0)
			status.blocked = strtoull(value, NULL, 16);
	}
	return status;
}

static bool has_ended(const struct status *status)
{
	return status->state == 'X' || status->state == 'Z';
}

/* Returns 1 if the thread is newly seized, 0 if not, or an error. */
static int seize(pid_t pid, pid_t tid, struct xt_seized *seized, struct xt_error *err)
{
	bool is_new = syscall(SYS_ptrace, PTRACE_SEIZE, tid, 0L, (long)OPTIONS) == 0;
	int cause = errno;
	struct status status = read_status(tid);

	if (has_ended(&status))
		return 0;
	if (status.tracer && status.tracer != getpid())
		return XT_FAIL(
			err, EBUSY, "break-debugged",
			"process %d is already being debugged or traced, by process %d; detach that first",
			pid, status.tracer);
	if (!status.tracer)
		return XT_FAIL(
			err, EPERM, "break-cannot-halt",
			"the threads of process %d cannot be halted, since ptrace is refused: %s; see kernel.yama.ptrace_scope",
			pid, strerror(cause));
	seized->threads++;
	seized->masked_threads += status.blocked >> (XT_HALT_SIGNAL - 1) & 1;
	return is_new;
}

int xt_tracee_seize_all(pid_t pid, struct xt_seized *seized, struct xt_error *err)
{
	/* Repeat, since a thread that is not yet seized may create another. */
	for (bool has_new = true; has_new;) {
		DIR *threads = opendir(xt_proc_path("%d/task", pid).text);

		has_new = false;
		*seized = (struct xt_seized){ 0 };
		for (pid_t tid; (tid = xt_proc_next_number(threads)) >= 0;) {
			int result = seize(pid, tid, seized, err);

			if (result < 0) {
				closedir(threads);
				return result;
			}
			has_new |= result;
		}
	}
	return seized->threads
		       ? 0
		       : XT_FAIL(err, ESRCH, "break-no-process", "process %d has ended", pid);
}

void xt_tracee_interrupt_all(pid_t pid)
{
	DIR *threads = opendir(xt_proc_path("%d/task", pid).text);

	for (pid_t tid; (tid = xt_proc_next_number(threads)) >= 0;)
		ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
}

static bool interrupt_if_alive(pid_t tid)
{
	struct status status = read_status(tid);

	return !has_ended(&status) && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
}

pid_t xt_tracee_interrupt_one(pid_t pid, pid_t preferred)
{
	if (preferred && xt_tracee_belongs(preferred, pid) && interrupt_if_alive(preferred))
		return preferred;

	DIR *threads = opendir(xt_proc_path("%d/task", pid).text);
	for (pid_t tid; (tid = xt_proc_next_number(threads)) >= 0;) {
		if (interrupt_if_alive(tid)) {
			closedir(threads);
			return tid;
		}
	}
	return 0;
}

bool xt_tracee_belongs(pid_t tid, pid_t pid)
{
	return tgkill(pid, tid, 0) == 0;
}

struct xt_stop xt_tracee_parse_stop(pid_t tid, int status)
{
	struct xt_stop stop = { .tid = tid, .event = status >> 16 };
	int signal = WSTOPSIG(status);

	stop.is_job = stop.event == PTRACE_EVENT_STOP && signal != SIGTRAP;
	stop.is_at_system_call = signal == SYSTEM_CALL_STOP;
	stop.signal = stop.event || stop.is_at_system_call ? 0 : signal;
	return stop;
}

void xt_tracee_pass(const struct xt_stop *stop, int request)
{
	xt_arch_hide_interruption(stop->tid);
	xt_tracee_resume(stop->tid,
			 stop->is_job && request != PTRACE_DETACH ? PTRACE_LISTEN : request,
			 stop->signal);
}

void xt_tracee_resume(pid_t tid, int request, int signal)
{
	syscall(SYS_ptrace, request, tid, 0L, (long)signal);
}
