/* One channel to one agent, for a command that has nothing else to do but wait for it. */
#pragma once

#include "dom0/session/loop.h"
#include "dom0/xen/guests.h"

/* Fill in the first group, and zero the rest. */
struct xt_break_conn {
	struct xt_notes notes;
	uint64_t timeout_ns;
	struct xt_loop *loop; /* every wait gives up when this is told to stop */
	bool is_ending;	      /* and now only when it is told to abandon */

	struct xt_guests *guests;
	struct xt_guest guest;
	struct xt_channel channel;
	uint64_t opened_ns;
	uint64_t unasked_count;
};

/* Find the node that @word names, and whether it allows breakpoints. It starts a thread. */
int xt_break_conn_find(struct xt_break_conn *conn, struct xt_log *log, const char *word,
		       struct xt_error *err);
int xt_break_conn_call(struct xt_break_conn *conn, struct xt_error *err);
void xt_break_conn_close(struct xt_break_conn *conn);

/*
 * The next message that is no note; FAILED is an error. Returns -EINTR if it gives up or @own_fd,
 * which may be -1, is readable first; -ETIME at @deadline_ns; and -EPIPE if the agent has gone.
 */
int xt_break_conn_await(struct xt_break_conn *conn, int own_fd, uint64_t deadline_ns,
			struct xt_wire_message *message, struct xt_error *err);

/* Send a request, which is released, and await its answer. REFUSED gives -EPERM. */
int xt_break_conn_ask(struct xt_break_conn *conn, enum xt_wire_type type, struct xt_kv *request,
		      struct xt_wire_message *answer, struct xt_error *err);

/* Count a message that nothing asked for. It fails if the agent sends too many. */
int xt_break_conn_charge(struct xt_break_conn *conn, struct xt_error *err);

int xt_break_conn_refuse_message(const struct xt_wire_message *message, struct xt_error *err);
