/* Halting a thread, stepping it, and letting it go. */
#include <signal.h>
#include <sys/ptrace.h>

#include "formats/base/clock.h"
#include "guest-agent/arch/arch.h"
#include "guest-agent/debug/holding.h"
#include "guest-agent/debug/memory.h"

#define BACKLOG_CHECK_NS (250 * XT_NS_PER_MS)

enum {
	/* A server that is at work has clients waiting now and then, but not for a second on end.
	 */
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

static void let_go(struct xt_spot *spot)
{
	struct xt_halt *halt = &spot->halt;

	halt->phase = XT_HALT_NONE;
	if (halt->owes_signal)
		tgkill(spot->pid, halt->tid, XT_HALT_SIGNAL);
	xt_tracee_pass(&(struct xt_stop){ halt->tid }, PTRACE_CONT);
}

void xt_halt_interrupt(struct xt_spot *spot)
{
	struct xt_halt *halt = &spot->halt;

	halt->reason = XT_SHOWN_INTERRUPTED;
	halt->step_to = 0;
	/* Any other step ends by itself. */
	if (is_in_call(halt))
		ptrace(PTRACE_INTERRUPT, halt->tid, NULL, NULL);
}

void xt_halt_end(struct xt_spot *spot, bool has_timed_out)
{
	struct xt_halt *halt = &spot->halt;

	if (halt->phase == XT_HALT_NONE || halt->is_ending)
		return;
	halt->is_ending = true;
	xt_notify_release(spot, has_timed_out);
	if (is_moving(halt))
		xt_halt_interrupt(spot);
	else
		let_go(spot);
}

void xt_halt_hold(struct xt_holder *holder, struct xt_spot *spot)
{
	struct xt_halt *halt = &spot->halt;

	halt->phase = XT_HALT_HELD;
	halt->is_shown = false;
	halt->deadline_ns = xt_monotonic_ns() + spot->owner->breakpoint.timeout_ns;
	xt_debugger_show_halt(holder, spot);
}

/*
 * A step sets the trap flag, which would kill the process if we died meanwhile. A system call may
 * take any time, so it is passed without that flag.
 */
static void run_instruction(struct xt_spot *spot, const struct xt_thread_registers *registers)
{
	uint8_t code[XT_INSTRUCTION_START_BYTES] = { 0 };

	xt_memory_read(spot->pid, registers->ip, code, sizeof(code));

	bool is_call = xt_arch_is_system_call(code) || registers->will_restart;
	spot->halt.phase = is_call ? XT_HALT_ENTERING_CALL : XT_HALT_STEPPING;
	xt_tracee_resume(spot->halt.tid, is_call ? PTRACE_SYSCALL : PTRACE_SINGLESTEP, 0);
}

/* Returns whether it has gone on. */
static bool step_on(struct xt_spot *spot, bool has_moved)
{
	const struct xt_halt *halt = &spot->halt;
	struct xt_thread_registers registers;

	if (!xt_arch_read_registers(halt->tid, NULL, &registers))
		return false;
	if (has_moved && (registers.ip < halt->step_from || registers.ip >= halt->step_to ||
			  xt_spot_wants_trap(spot, registers.ip)))
		return false;
	run_instruction(spot, &registers);
	return true;
}

void xt_halt_step(struct xt_holder *holder, struct xt_spot *spot, enum xt_halt_reason reason,
		  uint64_t from, uint64_t to)
{
	struct xt_halt *halt = &spot->halt;
	bool was_ahead = halt->is_ahead;

	halt->reason = reason;
	halt->step_from = from;
	halt->step_to = to;
	halt->is_ahead = false;
	xt_traps_mute(&holder->traps, halt->tid, true);
	if (step_on(spot, was_ahead))
		return;
	xt_traps_mute(&holder->traps, halt->tid, false);
	xt_halt_hold(holder, spot);
}

static void finish_step(struct xt_holder *holder, struct xt_spot *spot)
{
	xt_traps_mute(&holder->traps, spot->halt.tid, false);
	if (!spot->halt.is_ending) {
		xt_halt_hold(holder, spot);
		return;
	}
	xt_debugger_lose_step(spot);
	let_go(spot);
}

/* Going on clears the trap flag, and the interrupt stops it again before it has run. */
static void park(struct xt_halt *halt)
{
	halt->phase = XT_HALT_PARKING;
	ptrace(PTRACE_INTERRUPT, halt->tid, NULL, NULL);
	xt_tracee_resume(halt->tid, PTRACE_CONT, 0);
}

static void take_stop_in_call(struct xt_holder *holder, struct xt_spot *spot,
			      const struct xt_stop *stop)
{
	struct xt_halt *halt = &spot->halt;
	bool is_interrupted = halt->reason == XT_SHOWN_INTERRUPTED;

	if (stop->is_at_system_call && halt->phase == XT_HALT_IN_CALL) {
		if (!step_on(spot, true))
			finish_step(holder, spot);
	} else if (is_interrupted && stop->event == PTRACE_EVENT_STOP && !stop->is_job) {
		finish_step(holder, spot);
	} else {
		halt->phase = stop->is_at_system_call ? XT_HALT_IN_CALL : halt->phase;
		/* Any stop uses an interrupt up. */
		if (is_interrupted && !stop->is_job)
			ptrace(PTRACE_INTERRUPT, halt->tid, NULL, NULL);
		xt_tracee_pass(stop, PTRACE_SYSCALL);
	}
}

static void take_stop_in_step(struct xt_holder *holder, struct xt_spot *spot,
			      const struct xt_stop *stop)
{
	struct xt_halt *halt = &spot->halt;

	if (is_in_call(halt))
		take_stop_in_call(holder, spot, stop);
	else if (halt->phase == XT_HALT_PARKING && !stop->is_job)
		finish_step(holder, spot);
	else if (stop->signal != SIGTRAP)
		xt_tracee_pass(stop,
			       halt->phase == XT_HALT_PARKING ? PTRACE_CONT : PTRACE_SINGLESTEP);
	else if (!step_on(spot, true))
		park(halt);
}

static struct xt_spot *find_spot(const struct xt_holder *holder, uint64_t cookie)
{
	for (struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		if (spot->owner && spot->rule->serial == (cookie & ~XT_COOKIE_OF_DEBUGGER))
			return spot;
	}
	return NULL;
}

/* A debugger's own trap comes first, since it is waiting for this very thread. */
static struct xt_spot *choose_spot(const struct xt_holder *holder, const struct xt_hit *hit)
{
	struct xt_spot *chosen = NULL;

	for (size_t i = 0; i < xt_min(hit->count, XT_HIT_MAX_COOKIES); i++) {
		struct xt_spot *spot = find_spot(holder, hit->cookies[i]);
		bool is_debuggers = hit->cookies[i] & XT_COOKIE_OF_DEBUGGER;

		if (spot && spot->halt.phase == XT_HALT_NONE &&
		    (is_debuggers ? xt_spot_wants_trap(spot, hit->registers.ip) : !chosen))
			chosen = spot;
	}
	return chosen;
}

/* One thread at a time halts for a breakpoint, or one user could tie them all up. */
static void count_misses(const struct xt_holder *holder, pid_t tid, const struct xt_hit *hit,
			 const struct xt_spot *chosen)
{
	for (size_t i = 0; i < xt_min(hit->count, XT_HIT_MAX_COOKIES); i++) {
		struct xt_spot *spot = find_spot(holder, hit->cookies[i]);

		if (!spot || spot == chosen || hit->cookies[i] & XT_COOKIE_OF_DEBUGGER)
			continue;
		spot->owner->breakpoint.missed++;
		xt_notify_hit(spot, tid, hit->ns, false);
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
static bool may_stall_others(struct xt_spot *spot, pid_t tid, const char *evidence)
{
	struct xt_breakpoint *breakpoint = &spot->owner->breakpoint;
	struct xt_error why;

	if (!breakpoint->may_stall_others) {
		xt_error_set(&why, XT_STALL_TAG,
			     "thread %d of process %d was let go, since %s; " XT_STALL_REMEDY, tid,
			     spot->pid, evidence);
		xt_notify_end(spot->owner, &why);
		xt_notify_end(spot->watcher, &why);
		return false;
	}
	if (!breakpoint->has_told_of_stall)
		xt_notify_note(spot->owner, XT_STALL_TAG, "thread %d stays halted, though %s", tid,
			       evidence);
	breakpoint->has_told_of_stall = true;
	return true;
}

uint64_t xt_halt_check_backlog(struct xt_spot *spot, uint64_t now_ns)
{
	struct xt_halt *halt = &spot->halt;

	if (halt->stalls_others)
		return UINT64_MAX;
	if (now_ns < halt->backlog_due_ns)
		return halt->backlog_due_ns;
	halt->backlog_due_ns = now_ns + BACKLOG_CHECK_NS;
	halt->backlog_checks =
		xt_sharing_has_backlog(&spot->sharing) ? halt->backlog_checks + 1 : 0;
	halt->stalls_others = halt->backlog_checks == BACKLOG_CHECKS;
	if (halt->stalls_others &&
	    !may_stall_others(spot, halt->tid,
			      "other clients have been waiting for a second while it was halted"))
		xt_halt_end(spot, false);
	return halt->backlog_due_ns;
}

static void take_hit(struct xt_holder *holder, pid_t tid, const struct xt_hit *hit)
{
	struct xt_spot *spot = choose_spot(holder, hit);
	siginfo_t signal = { .si_code = SI_KERNEL };

	ptrace(PTRACE_GETSIGINFO, tid, NULL, &signal);

	bool is_programs_too = signal.si_code != SI_KERNEL;
	bool is_shared = spot && xt_sharing_is_shared(&spot->sharing, tid,
						      spot->owner->breakpoint.process_count > 1);
	if (is_shared &&
	    !may_stall_others(
		    spot, tid,
		    "it waits for all its clients in one event loop, and a halt stalls the others"))
		spot = NULL;
	count_misses(holder, tid, hit, spot);
	if (!spot) {
		xt_tracee_resume(tid, PTRACE_CONT, is_programs_too ? XT_HALT_SIGNAL : 0);
		return;
	}
	spot->rule->followed_tid = 0;
	spot->halt = (struct xt_halt){
		.tid = tid,
		.began_ns = hit->ns,
		.reason = XT_SHOWN_HIT,
		.is_debuggers = !has_cookie(hit, spot->rule->serial),
		.owes_signal = is_programs_too,
		.stalls_others = is_shared,
		.backlog_due_ns = hit->ns + BACKLOG_CHECK_NS,
		.is_ahead = true,
		.at_trap = hit->registers,
	};
	xt_notify_hit(spot, tid, hit->ns, true);
	for (struct xt_spot *other = holder->spots; other; other = other->next) {
		if (other != spot && other->pid == spot->pid && other->watcher)
			xt_debugger_show_glance(other, tid, false);
		else if (other->owner == spot->owner && other != spot && !spot->watcher)
			xt_notify_note(
				other->watcher, "break-elsewhere",
				"a thread has halted in another process, %d; attach anew for it",
				spot->pid);
	}
	xt_halt_hold(holder, spot);
}

void xt_halt_take_stop(struct xt_holder *holder, const struct xt_stop *stop)
{
	bool is_held = false;
	struct xt_hit hit;

	for (struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		if (spot->halt.tid == stop->tid && is_moving(&spot->halt)) {
			take_stop_in_step(holder, spot, stop);
			return;
		}
	}
	if (stop->signal == XT_HALT_SIGNAL && xt_traps_take_hit(&holder->traps, stop->tid, &hit)) {
		take_hit(holder, stop->tid, &hit);
		return;
	}
	for (struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		xt_debugger_show_glance(spot, stop->tid, false);
		is_held = is_held || xt_tracee_belongs(stop->tid, spot->pid);
	}
	xt_tracee_pass(stop, is_held ? PTRACE_CONT : PTRACE_DETACH);
}

void xt_halt_lose_thread(struct xt_holder *holder, pid_t tid)
{
	xt_traps_mute(&holder->traps, tid, false);
	for (struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		struct xt_halt *halt = &spot->halt;

		xt_debugger_show_glance(spot, tid, true);
		if (spot->owner && spot->rule->followed_tid == (uint32_t)tid)
			spot->rule->followed_tid = 0;
		if (halt->tid != tid || halt->phase == XT_HALT_NONE)
			continue;
		if (!halt->is_ending)
			xt_notify_release(spot, false);
		halt->phase = XT_HALT_NONE;
		xt_debugger_lose_step(spot);
	}
}
