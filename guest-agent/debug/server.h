/*
 * The debug server, which runs as xentrail-holder
 *
 * A thread can have only one tracer, so one process has all of a guest's breakpoints. server.c has
 * the main loop, breakpoint.c arms and deletes, halt.c stops and steps a thread, and debugger.c
 * answers for gdb.
 *
 * Nothing here changes a thread's instruction pointer or its code. So whenever we die, the kernel
 * removes our traps, and each thread resumes where it really is.
 */
#pragma once

#include "formats/wire/channel.h"
#include "formats/wire/halt.h"
#include "guest-agent/agent/config.h"
#include "guest-agent/debug/places.h"
#include "guest-agent/debug/sharing.h"
#include "guest-agent/debug/tracee.h"
#include "guest-agent/debug/traps.h"

#define XT_STALL_TAG "break-stalls-others"
#define XT_STALL_REMEDY "give --stall-others to accept that, which also drains them at the balancer"

struct xt_breakpoint {
	char key[XT_BREAK_KEY_DIGITS + 1];
	char user[XT_USER_BYTES];
	char where[sizeof(((struct xt_places *)0)->where)];
	uint32_t id;
	uint64_t timeout_ns;
	size_t process_count;
	bool may_stall_others;
	/* In addition to the counts in its live rules. */
	uint64_t passed;
	uint64_t missed;
	uint64_t sent_sum;
	bool has_noted_mask;
	bool has_noted_stall;
};

struct xt_debugger {
	struct xt_site *site;
	struct xt_trap_set traps;
	bool is_waiting; /* for SHOWN */
	bool is_behind;	 /* the halt that it was shown has timed out */
	pid_t sampled_tid;
	char *file_path;
	int file;
};

/* One channel from home, which serves a breakpoint or a debugger. */
struct xt_debug_client {
	struct xt_debug_client *next;
	struct xt_debug_server *server;
	struct xt_channel channel;
	struct xt_notes notes; /* on that channel */
	bool is_leaving;
	struct xt_breakpoint breakpoint; /* if it has a key */
	struct xt_debugger debugger;	 /* if it has a site */
};

enum xt_halt_phase {
	XT_HALT_NONE,
	XT_HALT_HELD,
	XT_HALT_STEPPING,
	XT_HALT_ENTERING_CALL, /* a step over a system call has two stops */
	XT_HALT_IN_CALL,
	XT_HALT_PARKING,
};

struct xt_halt {
	enum xt_halt_phase phase;
	pid_t tid; /* it is kept afterwards */
	uint64_t began_ns;
	uint64_t deadline_ns;
	enum xt_halt_reason reason;
	bool is_debuggers; /* it began at a trap that the debugger had set */
	bool is_shown;
	bool is_ending;
	bool owes_signal; /* the program's own SIGURG had merged with ours */
	bool stalls_others;
	unsigned int backlog_checks; /* in a row, that have found clients waiting */
	uint64_t backlog_due_ns;

	/*
	 * The kernel runs the instruction under a trap before it delivers a signal. So a debugger
	 * is shown the registers that the trap saved, and its first step only catches up with the
	 * thread.
	 */
	bool is_ahead;
	struct xt_saved_registers at_trap;

	uint64_t step_from;
	uint64_t step_to;
};

/* A breakpoint in one process. */
struct xt_site {
	struct xt_site *next;
	struct xt_debug_server *server;
	struct xt_debug_client *owner; /* NULL once it is deleted, while its thread ends a step */
	struct xt_debug_client *attached;
	pid_t pid;
	struct xt_rule *rule;
	struct xt_places places;
	struct xt_sharing sharing;
	struct xt_trap_set traps;
	struct xt_halt halt;
};

struct xt_debug_server {
	const struct xt_config *config;
	struct xt_traps traps;
	struct xt_debug_client *clients;
	struct xt_site *sites;
};

/* breakpoint.c */
int xt_breakpoint_arm(struct xt_debug_client *client, const struct xt_kv *request,
		      struct xt_error *err);
void xt_breakpoint_delete(struct xt_debug_client *client);
void xt_breakpoint_send_counts(struct xt_debug_client *client);
void xt_breakpoints_lose_process(struct xt_debug_server *server, pid_t pid, const char *how);
void xt_breakpoints_free_deleted(struct xt_debug_server *server);

/* halt.c. xt_halt_take_stop() gets every ptrace stop of every thread. */
void xt_halt_take_stop(struct xt_debug_server *server, const struct xt_stop *stop);
void xt_halt_lose_thread(struct xt_debug_server *server, pid_t tid);
/* Show it to the debugger, and begin its time-out anew. */
void xt_halt_hold(struct xt_site *site);
void xt_halt_step(struct xt_site *site, enum xt_halt_reason reason, uint64_t from, uint64_t to);
/* If the check is due, see whether other clients are waiting. Returns when it is next due. */
uint64_t xt_halt_check_backlog(struct xt_site *site, uint64_t now_ns);
void xt_halt_interrupt(struct xt_site *site);
void xt_halt_end(struct xt_site *site, bool has_timed_out);

/* debugger.c. The show and lose functions do nothing unless a debugger waits for SHOWN. */
int xt_debugger_answer(struct xt_debug_client *client, const struct xt_wire_message *request,
		       struct xt_error *err);
void xt_debugger_show_halt(struct xt_site *site);
void xt_debugger_show_sample(struct xt_site *site, pid_t tid, bool has_ended);
void xt_debugger_lose_step(struct xt_site *site);
void xt_debugger_leave(struct xt_debug_client *client);

static inline bool xt_site_wants_trap(const struct xt_site *site, uint64_t address)
{
	const struct xt_trap *trap =
		site->attached ? xt_trap_set_find(&site->attached->debugger.traps, address) : NULL;

	return trap && trap->is_wanted;
}

/* notify.c: to home, and to the timeline. @client may be NULL. */
void xt_notify_prepare(const struct xt_config *config);
void xt_notify_hit(const struct xt_site *site, pid_t tid, uint64_t hit_ns, bool halts);
void xt_notify_release(const struct xt_site *site, bool has_timed_out);
void xt_notify_end(struct xt_debug_client *client, const struct xt_error *why);
