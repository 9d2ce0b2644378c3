#include "guest-agent/agent/sender.h"

#include "formats/base/io.h"

void xt_sender_pull(struct xt_sender *sender, const struct xt_spool *spool, uint64_t from)
{
	/* A pull that continues the last one keeps its cursor. */
	if (from != sender->pull.serial) {
		xt_close(&sender->pull.fd);
		sender->pull = XT_CURSOR_AT(from);
	}
	sender->pull_end = spool->next_serial;
	sender->is_pulling = true;
}

void xt_sender_follow(struct xt_sender *sender, const struct xt_spool *spool)
{
	if (!sender->is_following)
		sender->follow = XT_CURSOR_AT(spool->next_serial);
	sender->is_following = true;
}

void xt_sender_watermark(struct xt_sender *sender, const struct xt_spool *spool, uint64_t time)
{
	/* Keep a pending watermark, or a follower that lags would never be sent one. */
	if (!sender->is_following ||
	    (sender->has_watermark && sender->watermark_serial != spool->next_serial))
		return;
	sender->has_watermark = true;
	sender->watermark_time = time;
	sender->watermark_serial = spool->next_serial;
}

/* The next packet at @cursor, if there is one before @end. It returns as xt_sender_queue(). */
static int queue_packet(const struct xt_spool *spool, struct xt_spool_cursor *cursor, uint64_t end,
			enum xt_wire_type type, struct xt_channel *channel, struct xt_error *err)
{
	struct xt_packet packet = { 0 };
	int result = xt_spool_peek(spool, cursor, &packet, err);

	if (result == -ENOENT || (result == 0 && packet.serial >= end)) {
		cursor->serial = xt_max(cursor->serial, end);
		return 0;
	}
	if (result)
		return result;

	uint8_t *body = xt_channel_send_space(channel, type, packet.bytes);
	if (!body)
		return XT_FAIL_MEMORY(err);
	result = xt_spool_take(cursor, &packet, body, err);
	if (result)
		channel->out.len -= XT_WIRE_HEADER_BYTES + packet.bytes;
	return result ?: 1;
}

static int queue_for_follower(struct xt_sender *sender, const struct xt_spool *spool,
			      struct xt_channel *channel, struct xt_error *err)
{
	uint64_t end = sender->has_watermark ? sender->watermark_serial : spool->next_serial;
	int result = queue_packet(spool, &sender->follow, end, XT_WIRE_FRESH, channel, err);
	struct xt_kv item = { 0 };

	if (result || !sender->has_watermark)
		return result;
	xt_kv_add_tsc(&item, "time", sender->watermark_time);
	xt_channel_send_item(channel, XT_WIRE_PROMISE, &item);
	sender->has_watermark = false;
	return 1;
}

static int queue_for_pull(struct xt_sender *sender, const struct xt_spool *spool,
			  struct xt_channel *channel, struct xt_error *err)
{
	int result =
		queue_packet(spool, &sender->pull, sender->pull_end, XT_WIRE_PACKET, channel, err);
	struct xt_kv item = { 0 };

	if (result)
		return result;
	xt_kv_add_number(&item, "next", sender->pull_end);
	xt_channel_send_item(channel, XT_WIRE_PULLED, &item);
	sender->is_pulling = false;
	return 1;
}

int xt_sender_queue(struct xt_sender *sender, const struct xt_spool *spool,
		    struct xt_channel *channel, struct xt_error *err)
{
	/* The follower gets a packet before the pull does, after which it may be deleted. */
	bool is_followers_turn = !sender->is_pulling || sender->follow.serial < sender->pull_end ||
				 sender->follow.serial == spool->next_serial;
	int result = sender->is_following && is_followers_turn
			     ? queue_for_follower(sender, spool, channel, err)
			     : 0;

	return result || !sender->is_pulling ? result : queue_for_pull(sender, spool, channel, err);
}

void xt_sender_release(struct xt_sender *sender)
{
	xt_close(&sender->pull.fd);
	xt_close(&sender->follow.fd);
}
