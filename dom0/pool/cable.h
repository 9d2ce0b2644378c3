/*
 * The cable between `record --host` and its envoy on a host, through ssh's stdin and stdout
 *
 * The envoy begins with the greeting, since a login shell may have printed anything before it.
 * Then both send:   | item's length:4 | data's length:4 | item | data |
 *
 *   ping                         pong: tsc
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
#include "formats/xentrace/item.h"

#define XT_ENVOY_GREETING "xentrail envoy, protocol "
#define XT_ENVOY_VERSION "1"

enum {
	XT_CABLE_MOST_DATA_BYTES = 256 * 1024,
	XT_CABLE_FDS = 2,
};

struct xt_cable {
	int in;
	int out;
	struct xt_buffer received;
	size_t taken; /* of what was received */
	struct xt_buffer unsent;
};

/* It borrows from the cable, until that next works. */
struct xt_cable_letter {
	struct xt_item item;
	struct xt_span data;
};

/* It takes over both. */
void xt_cable_open(struct xt_cable *cable, int in, int out);
void xt_cable_close(struct xt_cable *cable);

void xt_cable_watch(const struct xt_cable *cable, struct pollfd fds[XT_CABLE_FDS]);
/* Write and read what it can. Returns the bytes read, or -1 once the other end has gone. */
ssize_t xt_cable_work(struct xt_cable *cable);

/* Each returns 0, -EAGAIN if more must come first, or -EBADMSG. */
int xt_cable_take_greeting(struct xt_cable *cable, struct xt_error *err);
int xt_cable_take(struct xt_cable *cable, struct xt_cable_letter *letter, struct xt_error *err);

/* It releases @item, which may be NULL. */
void xt_cable_send(struct xt_cable *cable, const char *kind, struct xt_item *item);
void xt_cable_send_data(struct xt_cable *cable, const char *kind, const void *data, size_t len);
