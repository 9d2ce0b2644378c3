/* A line: one channel to one agent, for a command that has nothing else to do but wait for it. */
#pragma once

#include "dom0/xen/guests.h"

/* Fill in the first group, and zero the rest. */
struct xt_break_conn {
	struct xt_notes notes;
	uint64_t timeout_ns;
	int cancel_fd; /* when it is readable, calling and asking give up; or -1 */

	struct xt_guests *guests;
	struct xt_guest guest;
	struct xt_channel channel;
	uint64_t opened_ns;
	uint64_t unasked_count;
};

/* Find the node that @word names, and whether it allows breakpoints. It starts a thread. */
int xt_break_conn_find(struct xt_break_conn *line, struct xt_log *log, const char *word,
		       struct xt_error *err);
int xt_break_conn_call(struct xt_break_conn *line, struct xt_error *err);
void xt_break_conn_close(struct xt_break_conn *line);

/*
 * The next message that is no note; FAILED is an error. Returns -EINTR if @own_fd is readable
 * first, -ETIME at @deadline_ns, and -EPIPE if the agent has gone.
 */
int xt_break_conn_await(struct xt_break_conn *line, int own_fd, uint64_t deadline_ns,
			struct xt_wire_message *message, struct xt_error *err);

/* Send a request, which is released, and await its answer. REFUSED gives -EPERM. */
int xt_break_conn_ask(struct xt_break_conn *line, enum xt_wire_type type, struct xt_kv *request,
		      struct xt_wire_message *answer, struct xt_error *err);

/* Count a message that nothing asked for. It fails if the agent sends too many. */
int xt_break_conn_charge(struct xt_break_conn *line, struct xt_error *err);

int xt_break_conn_refuse_message(const struct xt_wire_message *message, struct xt_error *err);
