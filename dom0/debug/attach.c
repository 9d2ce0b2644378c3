#include "dom0/debug/attach.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dom0/debug/break_conn.h"
#include "dom0/debug/breakpoint.h"
#include "dom0/debug/gdb_stub.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/signals.h"

/* gdb passes over a notification that it does not know, and begins its time-out anew. */
#define KEEPALIVE "%Wait:#cf"

struct attachment {
	struct xt_log *log;
	struct xt_break_conn conn;
	struct xt_gdb_stub stub;
};

/* stdout is the process's, and the thread that shares it is never joined. */
static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_gdb_kept_waiting;

/* gdb gives up on an answer after a few seconds, and a guest may take longer. */
static void *send_keepalives(void *unused)
{
	for (;;) {
		xt_sleep_ns(XT_NS_PER_S);
		pthread_mutex_lock(&output_lock);
		if (is_gdb_kept_waiting)
			xt_write_all(STDOUT_FILENO, KEEPALIVE, strlen(KEEPALIVE));
		pthread_mutex_unlock(&output_lock);
	}
	return unused;
}

/*
 * As long as our stderr leads to gdb, it makes a system call for each byte that we send, to look
 * there. A library then takes seconds. So we write to gdb's own, where the kernel allows it.
 */
static void share_stderr_of_gdb(void)
{
	struct ucred gdb;
	socklen_t len = sizeof(gdb);

	if (getsockopt(STDERR_FILENO, SOL_SOCKET, SO_PEERCRED, &gdb, &len))
		return;

	int process = (int)syscall(SYS_pidfd_open, gdb.pid, 0);
	int its_stderr = (int)syscall(SYS_pidfd_getfd, process, STDERR_FILENO, 0);
	if (its_stderr >= 0)
		dup2(its_stderr, STDERR_FILENO);
	xt_close(&its_stderr);
	xt_close(&process);
}

static bool write_to_gdb(struct xt_buffer *out)
{
	pthread_mutex_lock(&output_lock);
	is_gdb_kept_waiting = false;

	bool is_there = xt_write_all(STDOUT_FILENO, out->data, out->len) == 0;
	pthread_mutex_unlock(&output_lock);
	out->len = 0;
	return is_there;
}

static bool read_from_gdb(struct xt_buffer *in)
{
	char chunk[16 * 1024];
	ssize_t got = read(STDIN_FILENO, chunk, sizeof(chunk));

	xt_buffer_add(in, chunk, got > 0 ? got : 0);
	return got > 0;
}

static int ask(void *context, enum xt_wire_type type, struct xt_kv *request, struct xt_span *data,
	       struct xt_error *err)
{
	bool wants_data = type == XT_WIRE_READ || type == XT_WIRE_FILE;
	struct xt_wire_message answer;

	is_gdb_kept_waiting = true;

	int result = xt_break_conn_ask(context, type, request, &answer, err);
	if (result)
		return result;
	*data = answer.body;
	return answer.type == (wants_data ? XT_WIRE_DATA : XT_WIRE_DONE)
		       ? 0
		       : xt_break_conn_refuse_message(&answer, err);
}

static void notify(void *context, enum xt_wire_type type, struct xt_kv *request)
{
	struct xt_break_conn *conn = context;

	xt_channel_send_item(&conn->channel, type, request);
}

static int take_shown(struct attachment *attachment, const struct xt_wire_message *message,
		      struct xt_error *err)
{
	if (message->type != XT_WIRE_SHOWN)
		return xt_break_conn_refuse_message(message, err);
	return xt_gdb_stub_show(&attachment->stub, &message->item, err);
}

static int find_breakpoint(struct attachment *attachment, const char *word, struct xt_kv *request,
			   struct xt_error *err)
{
	struct xt_session_list listing;
	const struct xt_listed *session = xt_session_list_open(&listing, XT_SESSION_REGISTRY_DIR,
							       &attachment->conn.notes, err)
						  ? NULL
						  : xt_break_find(&listing, word, err);
	int result = session ? xt_break_conn_find(&attachment->conn, attachment->log,
						  xt_kv_borrow_text(&session->entry, "break_domain")
							  ?: "",
						  err)
			     : -ENOENT;

	if (!result)
		xt_kv_add_text(request, "key", xt_kv_borrow_text(&session->entry, "break_key"));
	xt_session_list_close(&listing);
	return result;
}

static int serve(struct attachment *attachment, struct xt_error *err)
{
	struct xt_gdb_stub *stub = &attachment->stub;
	int result = 0;

	while (!result && write_to_gdb(&stub->out) && !stub->has_detached) {
		struct xt_wire_message message;

		result = xt_break_conn_await(&attachment->conn, STDIN_FILENO, UINT64_MAX, &message,
					     err);
		if (result == -EINTR && !read_from_gdb(&stub->in))
			return 0;
		if (result == -EINTR)
			result = xt_gdb_stub_serve(stub, err);
		else if (!result)
			result = take_shown(attachment, &message, err);
	}
	return result;
}

static int attach(struct attachment *attachment, const char *word, struct xt_error *err)
{
	struct xt_break_conn *conn = &attachment->conn;
	struct xt_wire_message shown;
	struct xt_kv request = { 0 };
	pthread_t thread;

	/* gdb's first request is acknowledged unseen, so that it waits for the answer. */
	xt_write_all(STDOUT_FILENO, "+", 1);
	is_gdb_kept_waiting = true;
	if (pthread_create(&thread, NULL, send_keepalives, NULL) == 0)
		pthread_detach(thread);
	if (find_breakpoint(attachment, word, &request, err))
		return -ENOENT;

	int result = xt_break_conn_call(conn, err)
			     ?: xt_break_conn_ask(conn, XT_WIRE_ATTACH, &request, &shown, err)
			     ?: take_shown(attachment, &shown, err) ?: serve(attachment, err);
	xt_kv_release(&request);
	if (result)
		xt_error_prefix(err, "%s", conn->guest.name);
	return result;
}

int xt_attach(const char *word, struct xt_log *log, struct xt_error *err)
{
	struct attachment attachment = {
		log,
		{ xt_log_notes(log), XT_BREAK_TIMEOUT_NS, &(struct xt_loop){ 0 } },
		{ { &attachment.conn, ask, notify }, xt_log_notes(log) },
	};

	xt_signals_survive_writes();
	share_stderr_of_gdb();

	int result = attach(&attachment, word, err);
	xt_break_conn_close(&attachment.conn);
	xt_gdb_stub_release(&attachment.stub);
	return result;
}
