#include "formats/wire/channel.h"

#include <sys/socket.h>
#include <unistd.h>

enum {
	/* With many idle nodes, small buffers matter. A busy channel's grows to the larger. */
	MIN_READ_BYTES = 4096,
	MAX_READ_BYTES = 256 * 1024,
	/* A peer that feeds us byte by byte must not keep us from the others. */
	MAX_SHORT_READS = 4,
};

static ssize_t read_socket(const struct xt_transport *transport, void *data, size_t len)
{
	ssize_t got = recv(transport->fd, data, len, MSG_DONTWAIT);

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	return got > 0 ? got : -1;
}

static ssize_t write_socket(const struct xt_transport *transport, const void *data, size_t len)
{
	ssize_t sent = send(transport->fd, data, len, MSG_DONTWAIT | MSG_NOSIGNAL);

	return sent < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : sent;
}

static void close_socket(const struct xt_transport *transport)
{
	close(transport->fd);
}

struct xt_transport xt_transport_of_socket(int fd)
{
	return (struct xt_transport){ read_socket, write_socket, NULL, close_socket, fd };
}

static void forget_sent(struct xt_channel *channel)
{
	if (channel->out_sent >= xt_channel_backlog(channel)) {
		xt_buffer_consume(&channel->out, channel->out_sent);
		channel->out_sent = 0;
	}
}

void xt_channel_send(struct xt_channel *channel, enum xt_wire_type type, struct xt_span body)
{
	forget_sent(channel);
	xt_wire_add(&channel->out, type, body);
}

uint8_t *xt_channel_send_space(struct xt_channel *channel, enum xt_wire_type type, size_t len)
{
	forget_sent(channel);
	return xt_wire_add_space(&channel->out, type, len);
}

void xt_channel_send_item(struct xt_channel *channel, enum xt_wire_type type, struct xt_kv *item)
{
	xt_channel_send(channel, type,
			item ? xt_buffer_borrow(&item->pairs) : (struct xt_span){ 0 });
	if (item) {
		channel->out.failed |= item->pairs.failed;
		xt_kv_release(item);
	}
}

void xt_channel_send_error(struct xt_channel *channel, enum xt_wire_type type,
			   const struct xt_error *error)
{
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "tag", error->tag);
	xt_kv_add_text(&item, "text", error->text);
	xt_channel_send_item(channel, type, &item);
}

static void send_note(void *channel, const struct xt_error *note)
{
	xt_channel_send_error(channel, XT_WIRE_NOTE, note);
}

struct xt_notes xt_channel_notes(struct xt_channel *channel)
{
	return (struct xt_notes){ send_note, channel };
}

int xt_channel_flush(struct xt_channel *channel)
{
	const struct xt_transport *transport = &channel->transport;

	if (channel->out.failed)
		return -ENOMEM;
	while (xt_channel_backlog(channel)) {
		ssize_t sent = transport->write(transport, channel->out.data + channel->out_sent,
						xt_channel_backlog(channel));

		if (sent <= 0)
			return sent ? -EPIPE : 0;
		channel->out_sent += sent;
	}
	return 0;
}

/* Returns how many bytes came, or an error. */
static int read_more(struct xt_channel *channel, struct xt_error *err)
{
	struct xt_buffer *in = &channel->in;

	xt_buffer_consume(in, channel->in_used);
	channel->in_used = 0;

	/* Reading far past a long message would only have to be moved to the front afterwards. */
	size_t missing = xt_wire_count_missing(xt_buffer_borrow(in));
	size_t wanted = xt_min(missing + MIN_READ_BYTES, MAX_READ_BYTES + MIN_READ_BYTES);
	uint8_t *space = xt_buffer_reserve(in, wanted);
	if (!space)
		return XT_FAIL_MEMORY(err);

	ssize_t got = channel->transport.read(&channel->transport, space, wanted);
	if (got < 0)
		return XT_FAIL(err, EPIPE, "closed", "it closed the channel");
	in->len += got;
	channel->received_bytes += got;
	return got ? (int)got : -EAGAIN;
}

int xt_channel_receive(struct xt_channel *channel, struct xt_wire_message *message,
		       struct xt_error *err)
{
	for (int short_reads = 0;;) {
		struct xt_span rest = { channel->in.data, channel->in.len - channel->in_used };

		if (rest.len)
			rest.data += channel->in_used;

		int result = xt_wire_take(&rest, message, err);
		if (result == 0)
			channel->in_used = channel->in.len - rest.len;
		/* A short read has emptied the stream, so whatever comes after it will wake us. */
		if (result != -EAGAIN || short_reads == MAX_SHORT_READS)
			return result;
		result = read_more(channel, err);
		if (result < 0)
			return result;
		short_reads += result < MIN_READ_BYTES;
	}
}

struct pollfd xt_channel_pollfd(const struct xt_channel *channel)
{
	bool wants_space = xt_channel_backlog(channel) && !channel->transport.acknowledge;

	return (struct pollfd){ xt_channel_is_open(channel) ? channel->transport.fd : -1,
				wants_space ? POLLIN | POLLOUT : POLLIN, 0 };
}

void xt_channel_wake(struct xt_channel *channel)
{
	if (channel->transport.acknowledge)
		channel->transport.acknowledge(&channel->transport);
}

void xt_channel_close(struct xt_channel *channel)
{
	if (xt_channel_is_open(channel))
		channel->transport.close(&channel->transport);
	xt_buffer_release(&channel->in);
	xt_buffer_release(&channel->out);
	*channel = (struct xt_channel){ 0 };
}
