#include "dom0/pool/cable.h"

#include <endian.h>
#include <fcntl.h>
#include <unistd.h>

#include "formats/base/io.h"

enum {
	MOST_BYTES_BEFORE_GREETING = 64 * 1024,
};

struct header {
	uint32_t item_bytes;
	uint32_t data_bytes;
};

void xt_cable_open(struct xt_cable *cable, int in, int out)
{
	*cable = (struct xt_cable){ in, out };
	fcntl(in, F_SETFL, O_NONBLOCK);
	fcntl(out, F_SETFL, O_NONBLOCK);
}

void xt_cable_close(struct xt_cable *cable)
{
	xt_close(&cable->in);
	xt_close(&cable->out);
	xt_buffer_release(&cable->received);
	xt_buffer_release(&cable->unsent);
	*cable = (struct xt_cable){ -1, -1 };
}

void xt_cable_watch(const struct xt_cable *cable, struct pollfd fds[XT_CABLE_FDS])
{
	fds[0] = (struct pollfd){ cable->in, POLLIN, 0 };
	fds[1] = (struct pollfd){ cable->unsent.len ? cable->out : -1, POLLOUT, 0 };
}

static void flush(struct xt_cable *cable)
{
	ssize_t sent =
		cable->unsent.len ? write(cable->out, cable->unsent.data, cable->unsent.len) : 0;

	if (sent > 0)
		xt_buffer_consume(&cable->unsent, sent);
	/* What the other end said before it went is still to be read. */
	else if (sent < 0 && errno != EAGAIN && errno != EINTR)
		cable->unsent.len = 0;
}

ssize_t xt_cable_work(struct xt_cable *cable)
{
	flush(cable);
	if (cable->taken)
		xt_buffer_consume(&cable->received, cable->taken);
	cable->taken = 0;

	uint8_t *room = xt_buffer_reserve(&cable->received, XT_CABLE_MOST_DATA_BYTES);
	if (!room || cable->unsent.failed)
		return -1;

	ssize_t got = read(cable->in, room, XT_CABLE_MOST_DATA_BYTES);
	if (got <= 0)
		return got < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
	cable->received.len += got;
	return got;
}

int xt_cable_take_greeting(struct xt_cable *cable, struct xt_error *err)
{
	const char *all = xt_buffer_borrow_text(&cable->received);
	const char *end = all + cable->received.len;
	const char *start = memmem(all, end - all, XT_ENVOY_GREETING, strlen(XT_ENVOY_GREETING));
	const char *newline = start ? memchr(start, '\n', end - start) : NULL;

	if (!newline && cable->received.len <= MOST_BYTES_BEFORE_GREETING)
		return -EAGAIN;
	if (!newline)
		return XT_FAIL(
			err, EBADMSG, "protocol",
			"what answers there is not xentrail; see what its login shell prints");

	const char *version = start + strlen(XT_ENVOY_GREETING);
	if (strncmp(version, XT_ENVOY_VERSION "\n", strlen(XT_ENVOY_VERSION "\n")) != 0)
		return XT_FAIL(err, EBADMSG, "protocol-version",
			       "its xentrail speaks protocol %.*s, and this one " XT_ENVOY_VERSION
			       "; install the same release on both",
			       (int)xt_min(newline - version, 16), version);
	cable->taken = newline + 1 - all;
	return 0;
}

int xt_cable_take(struct xt_cable *cable, struct xt_cable_letter *letter, struct xt_error *err)
{
	size_t left = cable->received.len - cable->taken;
	struct header header;

	if (left < sizeof(header))
		return -EAGAIN;

	uint8_t *at = cable->received.data + cable->taken;
	memcpy(&header, at, sizeof(header));
	at += sizeof(header);

	size_t item_bytes = le32toh(header.item_bytes);
	size_t data_bytes = le32toh(header.data_bytes);
	bool is_sane = item_bytes && item_bytes <= XT_ITEM_MAX_BYTES &&
		       data_bytes <= XT_CABLE_MOST_DATA_BYTES;
	if (is_sane && left - sizeof(header) < item_bytes + data_bytes)
		return -EAGAIN;
	if (!is_sane || at[item_bytes - 1])
		return XT_FAIL(err, EBADMSG, "protocol", "a message is damaged");
	*letter =
		(struct xt_cable_letter){ { { at, item_bytes } }, { at + item_bytes, data_bytes } };
	cable->taken += sizeof(header) + item_bytes + data_bytes;
	return 0;
}

static void post(struct xt_cable *cable, const char *kind, struct xt_item *item,
		 struct xt_span data)
{
	xt_item_add_text(item, "kind", kind);
	if (cable->out >= 0) {
		struct header header = { htole32(item->pairs.len), htole32(data.len) };

		xt_buffer_add(&cable->unsent, &header, sizeof(header));
		xt_buffer_add(&cable->unsent, item->pairs.data, item->pairs.len);
		xt_buffer_add(&cable->unsent, data.data, data.len);
		cable->unsent.failed |= item->pairs.failed;
		flush(cable);
	}
	xt_item_release(item);
}

void xt_cable_send(struct xt_cable *cable, const char *kind, struct xt_item *item)
{
	struct xt_item empty = { 0 };

	post(cable, kind, item ?: &empty, (struct xt_span){ 0 });
}

void xt_cable_send_data(struct xt_cable *cable, const char *kind, const void *data, size_t len)
{
	post(cable, kind, &(struct xt_item){ 0 }, (struct xt_span){ data, len });
}
