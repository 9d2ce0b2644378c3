#include "dom0/ringd/control.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"

#define LOCK_PATH XT_RUNTIME_DIR "/owner.lock"
#define SYNC_TIMEOUT_NS (5 * XT_NS_PER_S)

static const struct sockaddr_un address = { AF_UNIX, XT_CONTROL_SOCKET };

bool xt_control_peer_is_trusted(int socket)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 &&
	       peer.uid == geteuid();
}

int xt_control_connect(struct xt_error *err)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int result = 0;

	if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address))) {
		if (errno == ENOENT || errno == EAGAIN)
			errno = ECONNREFUSED;
		result = XT_FAIL_ERRNO(err, "no-owner", "cannot connect to " XT_CONTROL_SOCKET);
	} else if (!xt_control_peer_is_trusted(fd)) {
		result = XT_FAIL(err, EPERM, "peer-refused",
				 "another user's program listens on " XT_CONTROL_SOCKET
				 "; stop it, and give " XT_RUNTIME_DIR " to root");
	}
	if (result)
		xt_close(&fd);
	return result ? result : fd;
}

int xt_control_lock(struct xt_error *err)
{
	if (mkdir(XT_RUNTIME_DIR, 0700) && errno != EEXIST)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot create " XT_RUNTIME_DIR);

	int fd = open(LOCK_PATH, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
		return fd;
	xt_close(&fd);
	return XT_FAIL_ERRNO(err, "cannot-open", "cannot lock " LOCK_PATH);
}

int xt_control_send(int socket, struct xt_control_msg *message, const int *fds, size_t fd_count)
{
	message->version = XT_CONTROL_VERSION;
	return xt_send_with_fds(socket, message, sizeof(*message), fds, fd_count) ? -errno : 0;
}

int xt_control_receive(int socket, struct xt_control_msg *message, int fds[XT_CONTROL_MAX_FDS])
{
	size_t fd_count = fds ? XT_CONTROL_MAX_FDS : 0;

	*message = (struct xt_control_msg){ 0 };
	ssize_t got = xt_receive_with_fds(socket, message, sizeof(*message), fds, fd_count);
	/* A peer that closed with our request unread gives this first, then its last words. */
	if (got < 0 && errno == ECONNRESET)
		got = xt_receive_with_fds(socket, message, sizeof(*message), fds, fd_count);
	if (got <= 0)
		return got < 0 && (errno == EAGAIN || errno == EINTR) ? -EAGAIN : -EPIPE;

	if (message->type == XT_CONTROL_MSG_FAILED || message->type == XT_CONTROL_MSG_NOTE) {
		message->error.tag[sizeof(message->error.tag) - 1] = '\0';
		message->error.text[sizeof(message->error.text) - 1] = '\0';
	}
	if (message->type == XT_CONTROL_MSG_FAILED)
		return 0;
	return message->version == XT_CONTROL_VERSION && got == sizeof(*message) ? 0 : -EPROTO;
}

int xt_control_await(int socket, struct xt_control_msg *message, uint64_t deadline_ns)
{
	int result;

	while ((result = xt_control_receive(socket, message, NULL)) == -EAGAIN) {
		if (xt_monotonic_ns() >= deadline_ns)
			return -ETIMEDOUT;
		poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, xt_poll_timeout_ms(deadline_ns));
	}
	return result;
}

void xt_control_sync(const struct xt_notes *notes)
{
	struct xt_control_msg message = { .type = XT_CONTROL_MSG_SYNC };
	struct xt_error err;

	int fd = xt_control_connect(&err);
	if (fd < 0)
		return;
	int result = xt_control_send(fd, &message, NULL, 0);
	if (result == 0)
		result = xt_control_await(fd, &message, xt_monotonic_ns() + SYNC_TIMEOUT_NS);
	/* An owner that has just exited has drained the rings for the last time. */
	if (result != -EPIPE && (result || message.type != XT_CONTROL_MSG_SYNCED))
		xt_note(notes, "not-synced",
			"the rings' owner did not answer, so the snapshot may lack the newest records");
	close(fd);
}
