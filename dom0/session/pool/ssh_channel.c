#include "dom0/session/pool/ssh_channel.h"

#include <endian.h>
#include <fcntl.h>
#include <unistd.h>

#include "formats/base/io.h"

enum {
	MAX_BYTES_BEFORE_GREETING = 64 * 1024,
};

struct header {
	uint32_t item_bytes;
	uint32_t data_bytes;
};

void xt_ssh_channel_open(struct xt_ssh_channel *channel, int in, int out)
{
	*channel = (struct xt_ssh_channel){ in, out };
	fcntl(in, F_SETFL, O_NONBLOCK);
	fcntl(out, F_SETFL, O_NONBLOCK);
}

void xt_ssh_channel_close(struct xt_ssh_channel *channel)
{
	xt_close(&channel->in);
	xt_close(&channel->out);
	xt_buffer_release(&channel->received);
	xt_buffer_release(&channel->unsent);
	*channel = (struct xt_ssh_channel){ -1, -1 };
}

void xt_ssh_channel_watch(const struct xt_ssh_channel *channel,
			  struct pollfd fds[XT_SSH_CHANNEL_FDS])
{
	fds[0] = (struct pollfd){ channel->in, POLLIN, 0 };
	fds[1] = (struct pollfd){ channel->unsent.len ? channel->out : -1, POLLOUT, 0 };
}

static void flush(struct xt_ssh_channel *channel)
{
	ssize_t sent = channel->unsent.len
			       ? write(channel->out, channel->unsent.data, channel->unsent.len)
			       : 0;

	if (sent > 0)
		xt_buffer_consume(&channel->unsent, sent);
	/* What the other end said before it went is still to be read. */
	else if (sent < 0 && errno != EAGAIN && errno != EINTR)
		channel->unsent.len = 0;
}

ssize_t xt_ssh_channel_work(struct xt_ssh_channel *channel)
{
	flush(channel);
	if (channel->taken)
		xt_buffer_consume(&channel->received, channel->taken);
	channel->taken = 0;

	uint8_t *space = xt_buffer_reserve(&channel->received, XT_SSH_CHANNEL_MAX_DATA_BYTES);
	if (!space || channel->unsent.failed)
		return -1;

	ssize_t got = read(channel->in, space, XT_SSH_CHANNEL_MAX_DATA_BYTES);
	if (got <= 0)
		return got < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
	channel->received.len += got;
	return got;
}

int xt_ssh_channel_take_greeting(struct xt_ssh_channel *channel, struct xt_error *err)
{
	const char *all = xt_buffer_borrow_text(&channel->received);
	const char *end = all + channel->received.len;
	const char *start = memmem(all, end - all, XT_REMOTE_HELPER_GREETING,
				   strlen(XT_REMOTE_HELPER_GREETING));
	const char *newline = start ? memchr(start, '\n', end - start) : NULL;

	if (!newline && channel->received.len <= MAX_BYTES_BEFORE_GREETING)
		return -EAGAIN;
	if (!newline)
		return XT_FAIL(
			err, EBADMSG, "protocol",
			"what answers there is not xentrail; see what its login shell prints");

	const char *version = start + strlen(XT_REMOTE_HELPER_GREETING);
	if (strncmp(version, XT_REMOTE_HELPER_VERSION "\n",
		    strlen(XT_REMOTE_HELPER_VERSION "\n")) != 0)
		return XT_FAIL(
			err, EBADMSG, "protocol-version",
			"its xentrail speaks protocol %.*s, and this one " XT_REMOTE_HELPER_VERSION
			"; install the same release on both",
			(int)xt_min(newline - version, 16), version);
	channel->taken = newline + 1 - all;
	return 0;
}

int xt_ssh_channel_take(struct xt_ssh_channel *channel, struct xt_ssh_message *message,
			struct xt_error *err)
{
	size_t left = channel->received.len - channel->taken;
	struct header header;

	if (left < sizeof(header))
		return -EAGAIN;

	uint8_t *at = channel->received.data + channel->taken;
	memcpy(&header, at, sizeof(header));
	at += sizeof(header);

	size_t item_bytes = le32toh(header.item_bytes);
	size_t data_bytes = le32toh(header.data_bytes);
	bool is_sane = item_bytes && item_bytes <= XT_KV_MAX_BYTES &&
		       data_bytes <= XT_SSH_CHANNEL_MAX_DATA_BYTES;
	if (is_sane && left - sizeof(header) < item_bytes + data_bytes)
		return -EAGAIN;
	if (!is_sane || at[item_bytes - 1])
		return XT_FAIL(err, EBADMSG, "protocol", "a message is damaged");
	*message =
		(struct xt_ssh_message){ { { at, item_bytes } }, { at + item_bytes, data_bytes } };
	channel->taken += sizeof(header) + item_bytes + data_bytes;
	return 0;
}

static void post(struct xt_ssh_channel *channel, const char *kind, struct xt_kv *item,
		 struct xt_span data)
{
	xt_kv_add_text(item, "kind", kind);
	if (channel->out >= 0) {
		struct header header = { htole32(item->pairs.len), htole32(data.len) };

		xt_buffer_add(&channel->unsent, &header, sizeof(header));
		xt_buffer_add(&channel->unsent, item->pairs.data, item->pairs.len);
		xt_buffer_add(&channel->unsent, data.data, data.len);
		channel->unsent.failed |= item->pairs.failed;
		flush(channel);
	}
	xt_kv_release(item);
}

void xt_ssh_channel_send(struct xt_ssh_channel *channel, const char *kind, struct xt_kv *item)
{
	struct xt_kv empty = { 0 };

	post(channel, kind, item ?: &empty, (struct xt_span){ 0 });
}

void xt_ssh_channel_send_data(struct xt_ssh_channel *channel, const char *kind, const void *data,
			      size_t len)
{
	post(channel, kind, &(struct xt_kv){ 0 }, (struct xt_span){ data, len });
}
