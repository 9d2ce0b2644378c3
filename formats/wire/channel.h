/*
 * A channel: messages over a stream of bytes, without ever waiting
 *
 * The stream is a vchan or a socket. We parse a private copy of what arrives, never a shared
 * ring, which the peer could rewrite between our check and our use.
 */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "formats/wire/message.h"

struct xt_transport {
	/* Each gives a count of bytes; 0 if it would have to wait; or -1 once the peer has gone. */
	ssize_t (*read)(const struct xt_transport *transport, void *data, size_t len);
	ssize_t (*write)(const struct xt_transport *transport, const void *data, size_t len);
	/* If it is set, @fd becomes readable for both data and room, and this resets that. */
	void (*acknowledge)(const struct xt_transport *transport);
	void (*close)(const struct xt_transport *transport);
	int fd;
	void *context;
	/* If it is not 0, the agent takes home for dead only once that has been stopped so long. */
	uint64_t max_stop_ns;
};

/* It takes over @fd. */
struct xt_transport xt_transport_of_socket(int fd);

/* Fill in the transport, and zero the rest. A zeroed one is closed. */
struct xt_channel {
	struct xt_transport transport;
	struct xt_buffer in;
	size_t in_used;
	uint64_t received_bytes;
	struct xt_buffer out;
	size_t out_sent;
};

static inline bool xt_channel_is_open(const struct xt_channel *channel)
{
	return channel->transport.close;
}

/* Bytes that wait to be sent. */
static inline size_t xt_channel_backlog(const struct xt_channel *channel)
{
	return channel->out.len - channel->out_sent;
}

/* These only queue. xt_channel_send_item() releases @item, which may be NULL. */
void xt_channel_send(struct xt_channel *channel, enum xt_wire_type type, struct xt_span body);
void xt_channel_send_item(struct xt_channel *channel, enum xt_wire_type type, struct xt_kv *item);
void xt_channel_send_error(struct xt_channel *channel, enum xt_wire_type type,
			   const struct xt_error *error);

/* Notes that are queued on @channel, as NOTE. */
struct xt_notes xt_channel_notes(struct xt_channel *channel);

/* Queue a message whose body the caller fills in at once, to save a copy. Or NULL. */
uint8_t *xt_channel_send_space(struct xt_channel *channel, enum xt_wire_type type, size_t len);

/* Send what fits. Returns 0, -EPIPE or -ENOMEM. */
int xt_channel_flush(struct xt_channel *channel);

/*
 * The next message, which is valid until the next call. Returns 0; -EAGAIN; -EPIPE once the peer
 * has gone and all has been read; or another error, with @err filled.
 */
int xt_channel_receive(struct xt_channel *channel, struct xt_wire_message *message,
		       struct xt_error *err);

/*
 * What to wait for, once receiving has given -EAGAIN and flushing has been tried. If poll() then
 * reports it, call xt_channel_wake() before anything else.
 */
struct pollfd xt_channel_pollfd(const struct xt_channel *channel);
void xt_channel_wake(struct xt_channel *channel);

void xt_channel_close(struct xt_channel *channel); /* accepts a closed one */
