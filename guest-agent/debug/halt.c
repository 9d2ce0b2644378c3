/* Halting a thread, stepping it, and letting it go. */
#include <assert.h>
#include <signal.h>
#include <sys/ptrace.h>

#include "formats/base/clock.h"
#include "guest-agent/arch/arch.h"
#include "guest-agent/debug/memory.h"
#include "guest-agent/debug/server.h"

#define BACKLOG_CHECK_NS (250 * XT_NS_PER_MS)

enum {
	/* A working server has a backlog now and then, but not for a whole second. */
	BACKLOG_CHECKS = 5,
};

static bool is_moving(const struct xt_halt *halt)
{
	return halt->phase != XT_HALT_NONE && halt->phase != XT_HALT_HELD;
}

static bool is_in_call(const struct xt_halt *halt)
{
	return halt->phase == XT_HALT_ENTERING_CALL || halt->phase == XT_HALT_IN_CALL;
}

static void resume(struct xt_site *site)
{
	struct xt_halt *halt = &site->halt;

	halt->phase = XT_HALT_NONE;
	if (halt->owes_signal)
		tgkill(site->pid, halt->tid, XT_HALT_SIGNAL);
	xt_tracee_pass(&(struct xt_stop){ halt->tid }, PTRACE_CONT);
}

void xt_halt_interrupt(struct xt_site *site)
{
	struct xt_halt *halt = &site->halt;

	halt->reason = XT_SHOWN_INTERRUPTED;
	halt->step_to = 0;
	/* Any other step ends by itself. */
	if (is_in_call(halt))
		ptrace(PTRACE_INTERRUPT, halt->tid, NULL, NULL);
}

void xt_halt_end(struct xt_site *site, bool has_timed_out)
{
	struct xt_halt *halt = &site->halt;

	if (halt->phase == XT_HALT_NONE || halt->is_ending)
		return;
	halt->is_ending = true;
	xt_notify_release(site, has_timed_out);
	if (is_moving(halt))
		xt_halt_interrupt(site);
	else
		resume(site);
}

void xt_halt_hold(struct xt_site *site)
{
	struct xt_halt *halt = &site->halt;

	assert(site->owner);
	halt->phase = XT_HALT_HELD;
	halt->is_shown = false;
	halt->deadline_ns = xt_monotonic_ns() + site->owner->breakpoint.timeout_ns;
	xt_debugger_show_halt(site);
}

/*
 * A step sets the trap flag, which would kill the process if we died meanwhile. A system call may
 * take any time, so it is passed without that flag.
 */
static void run_instruction(struct xt_site *site, const struct xt_thread_registers *registers)
{
	uint8_t code[XT_INSTRUCTION_START_BYTES] = { 0 };

	xt_memory_read(site->pid, registers->ip, code, sizeof(code));

	bool is_call = xt_arch_is_system_call(code) || registers->will_restart;
	site->halt.phase = is_call ? XT_HALT_ENTERING_CALL : XT_HALT_STEPPING;
	xt_tracee_resume(site->halt.tid, is_call ? PTRACE_SYSCALL : PTRACE_SINGLESTEP, 0);
}

/* Returns whether the thread was resumed for another instruction. */
static bool continue_step(struct xt_site *site, bool has_moved)
{
	const struct xt_halt *halt = &site->halt;
	struct xt_thread_registers registers;

	if (!xt_arch_read_registers(halt->tid, NULL, &registers))
		return false;
	if (has_moved && (registers.ip < halt->step_from || registers.ip >= halt->step_to ||
			  xt_site_wants_trap(site, registers.ip)))
		return false;
	run_instruction(site, &registers);
	return true;
}

void xt_halt_step(struct xt_site *site, enum xt_halt_reason reason, uint64_t from, uint64_t to)
{
	struct xt_halt *halt = &site->halt;
	bool was_ahead = halt->is_ahead;

	assert(halt->phase == XT_HALT_HELD);
	halt->reason = reason;
	halt->step_from = from;
	halt->step_to = to;
	halt->is_ahead = false;
	xt_traps_mute(&site->server->traps, halt->tid, true);
	if (continue_step(site, was_ahead))
		return;
	xt_traps_mute(&site->server->traps, halt->tid, false);
	xt_halt_hold(site);
}

static void finish_step(struct xt_site *site)
{
	xt_traps_mute(&site->server->traps, site->halt.tid, false);
	if (!site->halt.is_ending) {
		xt_halt_hold(site);
		return;
	}
	xt_debugger_lose_step(site);
	resume(site);
}

/* Resuming clears the trap flag, and the interrupt stops the thread before it runs. */
static void park(struct xt_halt *halt)
{
	halt->phase = XT_HALT_PARKING;
	ptrace(PTRACE_INTERRUPT, halt->tid, NULL, NULL);
	xt_tracee_resume(halt->tid, PTRACE_CONT, 0);
}

static void take_stop_in_call(struct xt_site *site, const struct xt_stop *stop)
{
	struct xt_halt *halt = &site->halt;
	bool is_interrupted = halt->reason == XT_SHOWN_INTERRUPTED;

	if (stop->is_at_system_call && halt->phase == XT_HALT_IN_CALL) {
		if (!continue_step(site, true))
			finish_step(site);
	} else if (is_interrupted && stop->event == PTRACE_EVENT_STOP && !stop->is_job) {
		finish_step(site);
	} else {
		halt->phase = stop->is_at_system_call ? XT_HALT_IN_CALL : halt->phase;
		/* Any stop consumes a pending interrupt. */
		if (is_interrupted && !stop->is_job)
			ptrace(PTRACE_INTERRUPT, halt->tid, NULL, NULL);
		xt_tracee_pass(stop, PTRACE_SYSCALL);
	}
}

static void take_stop_in_step(struct xt_site *site, const struct xt_stop *stop)
{
	struct xt_halt *halt = &site->halt;

	if (is_in_call(halt))
		take_stop_in_call(site, stop);
	else if (halt->phase == XT_HALT_PARKING && !stop->is_job)
		finish_step(site);
	else if (stop->signal != SIGTRAP)
		xt_tracee_pass(stop,
			       halt->phase == XT_HALT_PARKING ? PTRACE_CONT : PTRACE_SINGLESTEP);
	else if (!continue_step(site, true))
		park(halt);
}

static struct xt_site *find_site(const struct xt_debug_server *server, uint64_t cookie)
{
	for (struct xt_site *site = server->sites; site; site = site->next) {
		if (site->owner && site->rule->serial == (cookie & ~XT_COOKIE_OF_DEBUGGER))
			return site;
	}
	return NULL;
}

/* A debugger's own trap comes first, since it is waiting for this very thread. */
static struct xt_site *choose_site(const struct xt_debug_server *server, const struct xt_hit *hit)
{
	struct xt_site *chosen = NULL;

	for (size_t i = 0; i < xt_min(hit->count, XT_HIT_MAX_COOKIES); i++) {
		struct xt_site *site = find_site(server, hit->cookies[i]);
		bool is_debuggers = hit->cookies[i] & XT_COOKIE_OF_DEBUGGER;

		if (site && site->halt.phase == XT_HALT_NONE &&
		    (is_debuggers ? xt_site_wants_trap(site, hit->registers.ip) : !chosen))
			chosen = site;
	}
	return chosen;
}

/* One thread at a time halts for a breakpoint, or one user could tie them all up. */
static void count_misses(const struct xt_debug_server *server, pid_t tid, const struct xt_hit *hit,
			 const struct xt_site *chosen)
{
	for (size_t i = 0; i < xt_min(hit->count, XT_HIT_MAX_COOKIES); i++) {
		struct xt_site *site = find_site(server, hit->cookies[i]);

		if (!site || site == chosen || hit->cookies[i] & XT_COOKIE_OF_DEBUGGER)
			continue;
		site->owner->breakpoint.missed++;
		xt_notify_hit(site, tid, hit->ns, false);
	}
}

static bool has_cookie(const struct xt_hit *hit, uint64_t cookie)
{
	for (size_t i = 0; i < xt_min(hit->count, XT_HIT_MAX_COOKIES); i++) {
		if (hit->cookies[i] == cookie)
			return true;
	}
	return false;
}

/* Returns whether the user has accepted that others are stalled. If not, the breakpoint ends. */
static bool may_stall_others(struct xt_site *site, pid_t tid, const char *evidence)
{
	struct xt_breakpoint *breakpoint = &site->owner->breakpoint;
	struct xt_error why;

	if (!breakpoint->may_stall_others) {
		xt_error_set(&why, XT_STALL_TAG,
			     "thread %d of process %d was let go, since %s; " XT_STALL_REMEDY, tid,
			     site->pid, evidence);
		xt_notify_end(site->owner, &why);
		xt_notify_end(site->attached, &why);
		return false;
	}
	if (!breakpoint->has_noted_stall)
		xt_note(&site->owner->notes, XT_STALL_TAG, "thread %d stays halted, though %s", tid,
			evidence);
	breakpoint->has_noted_stall = true;
	return true;
}

uint64_t xt_halt_check_backlog(struct xt_site *site, uint64_t now_ns)
{
	struct xt_halt *halt = &site->halt;

	if (halt->stalls_others)
		return UINT64_MAX;
	if (now_ns < halt->backlog_due_ns)
		return halt->backlog_due_ns;
	halt->backlog_due_ns = now_ns + BACKLOG_CHECK_NS;
	halt->backlog_checks =
		xt_sharing_has_backlog(&site->sharing) ? halt->backlog_checks + 1 : 0;
	halt->stalls_others = halt->backlog_checks == BACKLOG_CHECKS;
	if (halt->stalls_others &&
	    !may_stall_others(site, halt->tid,
			      "other clients have been waiting for a second while it was halted"))
		xt_halt_end(site, false);
	return halt->backlog_due_ns;
}

static void take_hit(struct xt_debug_server *server, pid_t tid, const struct xt_hit *hit)
{
	struct xt_site *site = choose_site(server, hit);
	siginfo_t signal = { .si_code = SI_KERNEL };

	ptrace(PTRACE_GETSIGINFO, tid, NULL, &signal);

	bool is_programs_too = signal.si_code != SI_KERNEL;
	bool is_shared = site && xt_sharing_is_shared(&site->sharing, tid,
						      site->owner->breakpoint.process_count > 1);
	if (is_shared &&
	    !may_stall_others(
		    site, tid,
		    "it waits for all its clients in one event loop, and a halt stalls the others"))
		site = NULL;
	count_misses(server, tid, hit, site);
	if (!site) {
		xt_tracee_resume(tid, PTRACE_CONT, is_programs_too ? XT_HALT_SIGNAL : 0);
		return;
	}
	site->rule->followed_tid = 0;
	site->halt = (struct xt_halt){
		.tid = tid,
		.began_ns = hit->ns,
		.reason = XT_SHOWN_HIT,
		.is_debuggers = !has_cookie(hit, site->rule->serial),
		.owes_signal = is_programs_too,
		.stalls_others = is_shared,
		.backlog_due_ns = hit->ns + BACKLOG_CHECK_NS,
		.is_ahead = true,
		.at_trap = hit->registers,
	};
	xt_notify_hit(site, tid, hit->ns, true);
	for (struct xt_site *other = server->sites; other; other = other->next) {
		if (other != site && other->pid == site->pid && other->attached)
			xt_debugger_show_sample(other, tid, false);
		else if (other->owner == site->owner && other != site && other->attached &&
			 !site->attached)
			xt_note(&other->attached->notes, "break-elsewhere",
				"a thread has halted in another process, %d; attach anew for it",
				site->pid);
	}
	xt_halt_hold(site);
}

void xt_halt_take_stop(struct xt_debug_server *server, const struct xt_stop *stop)
{
	bool is_held = false;
	struct xt_hit hit;

	for (struct xt_site *site = server->sites; site; site = site->next) {
		if (site->halt.tid == stop->tid && is_moving(&site->halt)) {
			take_stop_in_step(site, stop);
			return;
		}
	}
	if (stop->signal == XT_HALT_SIGNAL && xt_traps_take_hit(&server->traps, stop->tid, &hit)) {
		take_hit(server, stop->tid, &hit);
		return;
	}
	for (struct xt_site *site = server->sites; site; site = site->next) {
		xt_debugger_show_sample(site, stop->tid, false);
		is_held = is_held || xt_tracee_belongs(stop->tid, site->pid);
	}
	xt_tracee_pass(stop, is_held ? PTRACE_CONT : PTRACE_DETACH);
}

void xt_halt_lose_thread(struct xt_debug_server *server, pid_t tid)
{
	xt_traps_mute(&server->traps, tid, false);
	for (struct xt_site *site = server->sites; site; site = site->next) {
		struct xt_halt *halt = &site->halt;

		xt_debugger_show_sample(site, tid, true);
		if (site->owner && site->rule->followed_tid == (uint32_t)tid)
			site->rule->followed_tid = 0;
		if (halt->tid != tid || halt->phase == XT_HALT_NONE)
			continue;
		if (!halt->is_ending)
			xt_notify_release(site, false);
		halt->phase = XT_HALT_NONE;
		xt_debugger_lose_step(site);
	}
}
