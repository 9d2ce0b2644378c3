#include "dom0/ringd/conn.h"

#include <sys/wait.h>
#include <unistd.h>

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
};

static void reap(struct xt_ringd_conn *link, int options)
{
	if (link->child && waitpid(link->child, NULL, options) != 0)
		link->child = 0;
}

/* We connect first, so that the new owner finds a client, and exits if that one is gone. */
static int start_owner(struct xt_ringd_conn *link, int lock, struct xt_error *err)
{
	int listener = xt_control_listen(err);
	int socket = listener < 0 ? listener : xt_control_connect(err);
	/* A session starts its threads after it has first joined. */
	bool has_threads = link->has_threads || link->request.flags & XT_REQUEST_REJOIN;
	int pid = socket < 0 ? socket : xt_owner_spawn(listener, lock, has_threads, err);

	xt_close(&listener);
	xt_close(&lock);
	if (pid < 0) {
		xt_close(&socket);
		return pid;
	}
	reap(link, WNOHANG);
	link->child = pid;
	return socket;
}

static int reach_owner(struct xt_ringd_conn *link, struct xt_error *err)
{
	uint64_t deadline_ns = xt_monotonic_ns() + CONNECT_TIMEOUT_NS;

	while (xt_monotonic_ns() < deadline_ns) {
		int socket = xt_control_connect(err);
		if (socket != -ECONNREFUSED)
			return socket;

		int lock = xt_control_lock(err);
		if (lock != -EWOULDBLOCK)
			return lock < 0 ? lock : start_owner(link, lock, err);
		xt_sleep_ns(CONNECT_STEP_NS);
	}
	return XT_FAIL(
		err, ETIMEDOUT, "no-owner",
		"a xentrail-owner process holds the rings but cannot be reached; kill it with SIGKILL, and its captures will start another");
}

/* Returns whether @message is one that may come at any time. */
static bool take_aside(struct xt_ringd_conn *link, const struct xt_control_msg *message)
{
	if (message->type == XT_CONTROL_MSG_NOTE)
		link->notes.deliver(link->notes.context, &message->error);
	if (message->type == XT_CONTROL_MSG_SYNCED) {
		link->drained = message->drained;
		link->has_drained = true;
	}
	return message->type == XT_CONTROL_MSG_NOTE || message->type == XT_CONTROL_MSG_SYNCED;
}

/* Read up to the first message that is not an aside. Any failure closes the link. */
static int receive(struct xt_ringd_conn *link, struct xt_control_msg *message, uint64_t deadline_ns,
		   struct xt_error *err)
{
	int result;

	do
		result = xt_control_await(link->socket, message, deadline_ns);
	while (result == 0 && take_aside(link, message));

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
		xt_close(&link->socket);
	return result;
}

int xt_ringd_conn_join(struct xt_ringd_conn *link, struct xt_error *err)
{
	const int fds[] = { link->shm_fd, link->event_fd };
	size_t fd_count = link->only_keeps ? 0 : link->event_fd < 0 ? 1 : 2;
	uint32_t type = link->only_keeps ? XT_CONTROL_MSG_KEEP : XT_CONTROL_MSG_JOIN;
	int result = -EPIPE;

	for (int attempt = 0; result == -EPIPE && attempt < ATTEMPTS; attempt++) {
		struct xt_control_msg message = { .type = type, .request = link->request };

		result = reach_owner(link, err);
		link->socket = result < 0 ? -1 : result;
		if (result < 0)
			break;
		/* If this fails the owner has hung up, and receiving tells why. */
		xt_control_send(link->socket, &message, fds, fd_count);
		result = receive(link, &message, xt_monotonic_ns() + JOIN_TIMEOUT_NS, err);
		if (result == 0)
			link->welcome = message.welcome;
	}
	return result;
}

static int rejoin(struct xt_ringd_conn *link, struct xt_error *err)
{
	uint32_t dead_pid = link->welcome.owner_pid;

	link->request.flags |= XT_REQUEST_REJOIN;
	int result = xt_ringd_conn_join(link, err);
	if (result)
		xt_error_prefix(err, "the rings' owner died, and no other could take over");
	else
		xt_note(&link->notes, "took-over",
			"the rings' owner (pid %u) died; pid %u has taken over%s", dead_pid,
			link->welcome.owner_pid, link->only_keeps ? "" : ", and the gap is marked");
	reap(link, WNOHANG);
	return result;
}

int xt_ringd_conn_listen(struct xt_ringd_conn *link, struct xt_error *err)
{
	struct xt_control_msg message;
	int result = receive(link, &message, 0, err);

	return result == -EPIPE ? rejoin(link, err) : result;
}

void xt_ringd_conn_choose(struct xt_ringd_conn *link, const struct xt_domain_set *domains)
{
	link->request.domains = *domains;
	/* If the owner has died, the next one gets the new request. */
	xt_control_send(
		link->socket,
		&(struct xt_control_msg){ .type = XT_CONTROL_MSG_CHOOSE, .request = link->request },
		NULL, 0);
}

int xt_ringd_conn_leave(struct xt_ringd_conn *link, struct xt_error *err)
{
	for (int attempt = 0; link->socket >= 0; attempt++) {
		struct xt_control_msg message = { .type = XT_CONTROL_MSG_LEAVE };

		xt_control_send(link->socket, &message, NULL, 0);
		int result = receive(link, &message, xt_monotonic_ns() + LEAVE_TIMEOUT_NS, err);
		if (result == 0) {
			xt_close(&link->socket);
			reap(link, message.was_last ? 0 : WNOHANG);
		}
		/* Even now it takes an owner to drain the rings and switch tracing off. */
		if (result == -EPIPE && attempt < ATTEMPTS)
			result = rejoin(link, err);
		if (result)
			return result;
	}
	return 0;
}
