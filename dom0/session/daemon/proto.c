#include "dom0/session/daemon/proto.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "dom0/ringd/control.h"
#include "formats/base/io.h"
#include "formats/base/units.h"

#define LOCK_PATH XT_RUNTIME_DIR "/home.lock"

enum {
	/* The largest key/value record, with its records' headers. */
	PACKET_MAX_BYTES = 2 * XT_KV_MAX_BYTES,
};

static const struct sockaddr_un address = { AF_UNIX, XT_DAEMON_SOCKET };

static int explain_no_connection(struct xt_error *err)
{
	if (errno == ENOENT || errno == ECONNREFUSED)
		return XT_FAIL(
			err, ECONNREFUSED, "no-daemon",
			"the daemon is not running; start it with `xentrail home --background`, or as a service (see xentrail-home(1))");
	if (errno == EACCES)
		return XT_FAIL(err, EACCES, "not-root",
			       XT_RUNTIME_DIR " is private; run this as root");
	return XT_FAIL_ERRNO(err, "no-daemon", "cannot connect to " XT_DAEMON_SOCKET);
}

static int connect_to_daemon(struct xt_error *err)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	int result = 0;

	if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)))
		result = explain_no_connection(err);
	else if (!xt_control_peer_is_trusted(fd))
		result = XT_FAIL(err, EPERM, "peer-refused",
				 "another user's program listens on " XT_DAEMON_SOCKET
				 "; run this as the user of `xentrail home`");
	if (result)
		xt_close(&fd);
	return result ? result : fd;
}

int xt_daemon_proto_lock(struct xt_error *err)
{
	/* Unlike flock(), it stays out of our children, and says who has it. */
	struct flock lock = { .l_type = F_WRLCK };
	int result;

	if (mkdir(XT_RUNTIME_DIR, 0700) && errno != EEXIST)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot create " XT_RUNTIME_DIR);

	int fd = open(LOCK_PATH, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd >= 0 && fcntl(fd, F_SETLK, &lock) == 0)
		return fd;
	if (fd >= 0 && (errno == EAGAIN || errno == EACCES) && fcntl(fd, F_GETLK, &lock) == 0)
		result = XT_FAIL(
			err, EBUSY, "daemon-running",
			"`xentrail home` is running already, as pid %d; use that one, or stop it",
			lock.l_pid);
	else
		result = XT_FAIL_ERRNO(err, "cannot-open", "cannot lock " LOCK_PATH);
	xt_close(&fd);
	return result;
}

struct xt_kv xt_daemon_proto_begin(const char *kind)
{
	struct xt_kv packet = { 0 };

	xt_kv_add_text(&packet, "kind", kind);
	xt_kv_add_number(&packet, "version", XT_DAEMON_PROTO_VERSION);
	return packet;
}

int xt_daemon_proto_send(int socket, struct xt_kv *packet)
{
	struct xt_buffer records = { 0 };
	int result = -ENOMEM;

	xt_kv_encode(packet, &records);
	if (!records.failed)
		result = send(socket, records.data, records.len, MSG_NOSIGNAL) < 0 ? -errno : 0;
	xt_buffer_release(&records);
	xt_kv_release(packet);
	return result;
}

static int decode(const uint32_t *records, size_t len, struct xt_kv *packet, struct xt_error *err)
{
	uint64_t version = 0;

	if (xt_kv_decode(records, len, packet))
		return XT_FAIL(err, EPROTO, "protocol",
			       "a message on " XT_DAEMON_SOCKET " makes no sense");
	xt_kv_get_number(packet, "version", &version);
	if (version != XT_DAEMON_PROTO_VERSION && !xt_kv_is(packet, "failed"))
		return XT_FAIL(
			err, EPROTO, "protocol",
			"the daemon and `xentrail start` speak different protocols, %d and %" PRIu64
			"; use the same program for both",
			XT_DAEMON_PROTO_VERSION, version);
	return 0;
}

int xt_daemon_proto_receive(int socket, struct xt_kv *packet, struct xt_error *err)
{
	uint32_t *records = malloc(PACKET_MAX_BYTES);
	ssize_t got;

	*packet = (struct xt_kv){ 0 };
	if (!records)
		return XT_FAIL_MEMORY(err);
	/* A peer that closed with our packet unread gives ECONNRESET once, then its last words. */
	do
		got = recv(socket, records, PACKET_MAX_BYTES, 0);
	while (got < 0 && (errno == EINTR || errno == ECONNRESET));

	int result = got > 0 ? decode(records, got, packet, err)
			     : XT_FAIL(err, EPIPE, "no-daemon",
				       "the daemon has ended, and the session with it");
	free(records);
	return result;
}

int xt_daemon_proto_compose_start(struct xt_kv *packet, const char *kind, const char *dir,
				  char *const *words, size_t count, struct xt_error *err)
{
	*packet = xt_daemon_proto_begin(kind);
	xt_kv_add_text(packet, "folder", dir);

	size_t len = packet->pairs.len;
	for (size_t i = 0; i < count; i++) {
		xt_kv_add_text(packet, "word", words[i]);
		len += sizeof("word=") + strlen(words[i]);
	}
	if (len <= XT_KV_MAX_BYTES)
		return 0;
	xt_kv_release(packet);
	return XT_FAIL(
		err, E2BIG, "limit",
		"the command line is longer than %s, which is the limit; put the probes in a file",
		xt_format_size(XT_KV_MAX_BYTES).text);
}

int xt_daemon_proto_parse_start(const struct xt_kv *packet, struct xt_daemon_request *request,
				struct xt_error *err)
{
	struct xt_kv_field field;

	*request = (struct xt_daemon_request){ .dir = xt_kv_borrow_text(packet, "folder") };
	request->command = xt_kv_is(packet, "start")   ? "record"
			   : xt_kv_is(packet, "break") ? "break"
						       : NULL;
	if (!request->command || !request->dir || *request->dir != '/')
		return XT_FAIL(
			err, EPROTO, "protocol",
			"the daemon is xentrail " XT_VERSION
			", and did not understand this request; use the same program for both");
	for (size_t position = 0; xt_kv_next(packet, &position, &field);) {
		if (strcmp(field.key, "word") == 0 &&
		    xt_texts_add(&request->words, field.text, err))
			return -ENOMEM;
	}
	return 0;
}

/* As xt_daemon_proto_start(), or -EAGAIN if @packet is not the answer. */
static int read_answer(const struct xt_kv *packet, uint64_t *id, struct xt_error *err)
{
	if (xt_kv_is(packet, "started") && xt_kv_get_number(packet, "id", id))
		return 0;
	if (xt_kv_is(packet, "ended"))
		return (int)xt_min(xt_kv_number(packet, "status"), UINT8_MAX)
			       ?: XT_FAIL(err, ESRCH, "session-ended",
					  "the session ended before it began to record");
	if (xt_kv_is(packet, "failed"))
		return XT_FAIL(err, EIO, xt_kv_borrow_text(packet, "tag") ?: "protocol", "%s",
			       xt_kv_borrow_text(packet, "text") ?: "");
	return -EAGAIN;
}

int xt_daemon_proto_start(const char *kind, char *const *words, size_t count,
			  void (*on_message)(void *context, const char *line), void *context,
			  uint64_t *id, struct xt_error *err)
{
	char dir[PATH_MAX];
	struct xt_kv packet;

	if (!getcwd(dir, sizeof(dir)))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot find the working folder");
	if (xt_daemon_proto_compose_start(&packet, kind, dir, words, count, err))
		return -E2BIG;

	int socket = connect_to_daemon(err);
	if (socket < 0) {
		xt_kv_release(&packet);
		return socket;
	}
	/* If the daemon has hung up, receiving tells why. */
	errno = -xt_daemon_proto_send(socket, &packet);
	int result = errno && errno != EPIPE && errno != ECONNRESET
			     ? XT_FAIL_ERRNO(err, "no-daemon", "cannot write to the daemon")
			     : -EAGAIN;
	while (result == -EAGAIN) {
		result = xt_daemon_proto_receive(socket, &packet, err)
				 ?: read_answer(&packet, id, err);
		if (result == -EAGAIN && xt_kv_is(&packet, "said"))
			on_message(context, xt_kv_borrow_text(&packet, "text") ?: "");
		xt_kv_release(&packet);
	}
	close(socket);
	return result;
}
