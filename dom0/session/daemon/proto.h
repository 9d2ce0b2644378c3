/*
 * The socket between `xentrail start` and the daemon
 *
 *   start                              daemon
 *   start (folder, word, word…)  ->
 *                                <-    said (text), for each of the session's messages
 *                                <-    started (id), ended (status), or failed (tag, text)
 *
 * "start" runs `xentrail record` with those words. "break" is the same, and runs `xentrail break`.
 * Each packet is one key/value record (formats/xentrace/kv.h) of that kind, with a "version".
 * Every version keeps "failed" as it is. Both ends check that the other runs as the same user.
 * Hanging up before the answer withdraws the request.
 */
#pragma once

#include "dom0/ringd/runtime.h"
#include "formats/base/error.h"
#include "formats/base/options.h"
#include "formats/xentrace/kv.h"

/* The holder of the lock listens here. */
#define XT_DAEMON_SOCKET XT_RUNTIME_DIR "/home"

enum {
	XT_DAEMON_PROTO_VERSION = 1,
};

/*
 * Have the daemon start a session of @kind with @words, in our working folder. Returns 0 once it is
 * recording as *@id; or its exit status if it failed, and has told @on_message why; or -errno.
 */
int xt_daemon_proto_start(const char *kind, char *const *words, size_t count,
			  void (*on_message)(void *context, const char *line), void *context,
			  uint64_t *id, struct xt_error *err);

/* The right to be the daemon, for as long as the descriptor that it returns is open; or -errno. */
int xt_daemon_proto_lock(struct xt_error *err);

struct xt_kv xt_daemon_proto_begin(const char *kind);

/* It releases @packet. Returns 0 or -errno. */
int xt_daemon_proto_send(int socket, struct xt_kv *packet);

/* Wait for a packet. Returns 0, -EPIPE when the peer has gone, or another error. Release it. */
int xt_daemon_proto_receive(int socket, struct xt_kv *packet, struct xt_error *err);

int xt_daemon_proto_compose_start(struct xt_kv *packet, const char *kind, const char *dir,
				  char *const *words, size_t count, struct xt_error *err);

/* Borrowed from a packet, but for the list, which the caller frees. */
struct xt_daemon_request {
	const char *command;
	const char *dir;
	struct xt_texts words;
};

int xt_daemon_proto_parse_start(const struct xt_kv *packet, struct xt_daemon_request *request,
				struct xt_error *err);
