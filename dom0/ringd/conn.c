#include "dom0/ringd/conn.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "dom0/ringd/owner.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

#define CONNECT_TIMEOUT_NS (10 * XT_NS_PER_S)
#define CONNECT_STEP_NS (10 * XT_NS_PER_MS)
#define JOIN_TIMEOUT_NS (60 * XT_NS_PER_S)
#define LEAVE_TIMEOUT_NS (30 * XT_NS_PER_S)

enum {
	/* Each attempt can meet an owner that is just exiting. */
	ATTEMPTS = 8,
	/* A few messages. Samples must leave the socket room for LEAVE. */
	MAX_UNREAD_BYTES = 8192,
};

static void reap(struct xt_ringd_conn *conn, int options)
{
	if (conn->child && waitpid(conn->child, NULL, options) != 0)
		conn->child = 0;
}

/* We connect first, so that the new owner finds a client, and exits if that one is gone. */
static int start_owner(struct xt_ringd_conn *conn, int lock, struct xt_error *err)
{
	int listener = xt_listen_for_packets(XT_CONTROL_SOCKET);
	int socket = listener < 0 ? XT_FAIL_ERRNO(err, "cannot-open",
						  "cannot listen on " XT_CONTROL_SOCKET)
				  : xt_control_connect(err);
	/* A session starts its threads after it has first joined. */
	bool has_threads = conn->has_threads || conn->request.flags & XT_REQUEST_REJOIN;
	int pid = socket < 0 ? socket : xt_owner_spawn(listener, lock, has_threads, err);

	xt_close(&listener);
	xt_close(&lock);
	if (pid < 0) {
		xt_close(&socket);
		return pid;
	}
	reap(conn, WNOHANG);
	conn->child = pid;
	return socket;
}

static int reach_owner(struct xt_ringd_conn *conn, struct xt_error *err)
{
	uint64_t deadline_ns = xt_monotonic_ns() + CONNECT_TIMEOUT_NS;

	while (xt_monotonic_ns() < deadline_ns) {
		int socket = xt_control_connect(err);
		if (socket != -ECONNREFUSED)
			return socket;

		int lock = xt_control_lock(err);
		if (lock != -EWOULDBLOCK)
			return lock < 0 ? lock : start_owner(conn, lock, err);
		xt_sleep_ns(CONNECT_STEP_NS);
	}
	return XT_FAIL(
		err, ETIMEDOUT, "no-owner",
		"a xentrail-owner process holds the rings but cannot be reached; kill it with SIGKILL, and its captures will start another");
}

/* Returns whether @message is one that may come at any time. */
static bool take_unrequested(struct xt_ringd_conn *conn, const struct xt_control_msg *message)
{
	if (message->type == XT_CONTROL_MSG_NOTE)
		conn->notes.deliver(conn->notes.context, &message->error);
	if (message->type == XT_CONTROL_MSG_SYNCED) {
		conn->drained = message->drained;
		conn->has_drained = true;
	}
	return message->type == XT_CONTROL_MSG_NOTE || message->type == XT_CONTROL_MSG_SYNCED;
}

/* Read up to the first message that is an answer. Any failure closes the connection. */
static int receive(struct xt_ringd_conn *conn, struct xt_control_msg *message, uint64_t deadline_ns,
		   struct xt_error *err)
{
	int result;

	do
		result = xt_control_await(conn->socket, message, deadline_ns);
	while (result == 0 && take_unrequested(conn, message));

	if (result == -ETIMEDOUT && !deadline_ns)
		return 0;
	if (result == 0 && message->type == XT_CONTROL_MSG_FAILED) {
		*err = message->error;
		result = -EIO;
	} else if (result == -EPIPE) {
		xt_error_set(err, "no-owner", "the rings' owner keeps dying; see the kernel's log");
	} else if (result == -ETIMEDOUT) {
		xt_error_set(
			err, "no-owner",
			"the xentrail-owner process does not answer, and tracing may be left on; kill it with SIGKILL");
	} else if (result) {
		xt_error_set(
			err, "protocol",
			"the running capture speaks control protocol %u, and this program %d; use the same program as that capture, or stop it",
			message->version, XT_CONTROL_VERSION);
	}
	if (result)
		xt_close(&conn->socket);
	return result;
}

int xt_ringd_conn_join(struct xt_ringd_conn *conn, struct xt_error *err)
{
	const int fds[] = { conn->shm_fd, conn->event_fd };
	size_t fd_count = conn->only_keeps ? 0 : conn->event_fd < 0 ? 1 : 2;
	uint32_t type = conn->only_keeps ? XT_CONTROL_MSG_KEEP : XT_CONTROL_MSG_JOIN;
	int result = -EPIPE;

	for (int attempt = 0; result == -EPIPE && attempt < ATTEMPTS; attempt++) {
		struct xt_control_msg message = { .type = type, .request = conn->request };

		result = reach_owner(conn, err);
		conn->socket = result < 0 ? -1 : result;
		if (result < 0)
			break;
		/* If this fails the owner has hung up, and receiving tells why. */
		xt_control_send(conn->socket, &message, fds, fd_count);
		result = receive(conn, &message, xt_monotonic_ns() + JOIN_TIMEOUT_NS, err);
		if (result == 0)
			conn->welcome = message.welcome;
	}
	return result;
}

static int rejoin(struct xt_ringd_conn *conn, struct xt_error *err)
{
	uint32_t dead_pid = conn->welcome.owner_pid;

	conn->request.flags |= XT_REQUEST_REJOIN;
	int result = xt_ringd_conn_join(conn, err);
	if (result)
		xt_error_prefix(err, "the rings' owner died, and no other could take over");
	else
		xt_note(&conn->notes, "took-over",
			"the rings' owner (pid %u) died; pid %u has taken over%s", dead_pid,
			conn->welcome.owner_pid, conn->only_keeps ? "" : ", and the gap is marked");
	reap(conn, WNOHANG);
	return result;
}

int xt_ringd_conn_listen(struct xt_ringd_conn *conn, struct xt_error *err)
{
	struct xt_control_msg message;
	int result = receive(conn, &message, 0, err);

	return result == -EPIPE ? rejoin(conn, err) : result;
}

void xt_ringd_conn_choose(struct xt_ringd_conn *conn, const struct xt_domain_set *domains)
{
	conn->request.domains = *domains;
	/* If the owner has died, the next one gets the new request. */
	xt_control_send(
		conn->socket,
		&(struct xt_control_msg){ .type = XT_CONTROL_MSG_CHOOSE, .request = conn->request },
		NULL, 0);
}

void xt_ringd_conn_send_samples(struct xt_ringd_conn *conn, struct xt_buffer records)
{
	int unread = 0;
	bool is_wanted = records.len && conn->welcome.takes_samples &&
			 ioctl(conn->socket, SIOCOUTQ, &unread) == 0 && unread <= MAX_UNREAD_BYTES;
	int fd = is_wanted ? memfd_create("xentrail-samples", MFD_CLOEXEC) : -1;

	if (fd >= 0 && xt_write_all(fd, records.data, records.len) == 0)
		xt_control_send(conn->socket,
				&(struct xt_control_msg){ .type = XT_CONTROL_MSG_SAMPLES }, &fd, 1);
	xt_close(&fd);
	xt_buffer_release(&records);
}

int xt_ringd_conn_leave(struct xt_ringd_conn *conn, struct xt_error *err)
{
	for (int attempt = 0; conn->socket >= 0; attempt++) {
		struct xt_control_msg message = { .type = XT_CONTROL_MSG_LEAVE };

		xt_control_send(conn->socket, &message, NULL, 0);
		int result = receive(conn, &message, xt_monotonic_ns() + LEAVE_TIMEOUT_NS, err);
		if (result == 0) {
			xt_close(&conn->socket);
			reap(conn, message.was_last ? 0 : WNOHANG);
		}
		/* Even now it takes an owner to drain the rings and switch tracing off. */
		if (result == -EPIPE && attempt < ATTEMPTS)
			result = rejoin(conn, err);
		if (result)
			return result;
	}
	return 0;
}
