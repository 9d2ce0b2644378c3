/*
 * The channel between `record --host` and a host's remote helper, on ssh's stdin and stdout
 *
 * The helper begins with the greeting, since a login shell may have printed anything before it.
 * Then both send:   | record's length:4 | data's length:4 | key/value record | data |
 *
 *   ping: pages                  pong: tsc bound_ns
 *   word, with an argument
 *   record: store, output, patience_ns
 *                                said or printed, with a line; started; ended: status
 *   snapshot; stop
 *   list: store                  file: path, bytes; ...; listed: folder, status
 *   fetch: path, offset, bytes   data; ...
 *   remove                       removed
 *                                failed: tag, text
 *
 * Neither end ever waits, so one host holds up no other.
 */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "formats/base/error.h"
#include "formats/xentrace/kv.h"

#define XT_REMOTE_HELPER_GREETING "xentrail envoy, protocol "
#define XT_REMOTE_HELPER_VERSION "1"

enum {
	XT_SSH_CHANNEL_MAX_DATA_BYTES = 256 * 1024,
	XT_SSH_CHANNEL_FDS = 2,
};

struct xt_ssh_channel {
	int in;
	int out;
	struct xt_buffer received;
	size_t taken; /* of what was received */
	struct xt_buffer unsent;
};

/* It borrows from the channel, until that next works. */
struct xt_ssh_message {
	struct xt_kv item;
	struct xt_span data;
};

/* It takes over both. */
void xt_ssh_channel_open(struct xt_ssh_channel *channel, int in, int out);
void xt_ssh_channel_close(struct xt_ssh_channel *channel);

void xt_ssh_channel_watch(const struct xt_ssh_channel *channel,
			  struct pollfd fds[XT_SSH_CHANNEL_FDS]);
/* Write and read what it can. Returns the bytes read, or -1 once the other end has gone. */
ssize_t xt_ssh_channel_work(struct xt_ssh_channel *channel);

/* Each returns 0, -EAGAIN if more must come first, or -EBADMSG. */
int xt_ssh_channel_take_greeting(struct xt_ssh_channel *channel, struct xt_error *err);
int xt_ssh_channel_take(struct xt_ssh_channel *channel, struct xt_ssh_message *message,
			struct xt_error *err);

/* It releases @item, which may be NULL. */
void xt_ssh_channel_send(struct xt_ssh_channel *channel, const char *kind, struct xt_kv *item);
void xt_ssh_channel_send_data(struct xt_ssh_channel *channel, const char *kind, const void *data,
			      size_t len);
