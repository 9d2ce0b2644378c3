#include "guest-agent/agent/sender.h"

#include "formats/base/clock.h"
#include "formats/base/io.h"

#define MAX_LAG_NS (500 * XT_NS_PER_MS)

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

void xt_sender_follow(struct xt_sender *sender, const struct xt_spool *spool, bool wants_newest)
{
	if (!sender->is_following)
		sender->follow = XT_CURSOR_AT(spool->next_serial);
	sender->is_following = true;
	sender->wants_newest = wants_newest;
	sender->caught_up_ns = xt_monotonic_ns();
}

void xt_sender_watermark(struct xt_sender *sender, const struct xt_spool *spool, uint64_t time)
{
	if (sender->follow.serial >= sender->flush_end)
		sender->caught_up_ns = xt_monotonic_ns();
	if (sender->flush_end != spool->next_serial) {
		sender->flush_begin = sender->flush_end;
		sender->flush_end = spool->next_serial;
	}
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

static int queue_newest(struct xt_sender *sender, const struct xt_spool *spool,
			struct xt_channel *channel, struct xt_error *err)
{
	if (!sender->wants_newest || xt_monotonic_ns() - sender->caught_up_ns < MAX_LAG_NS) {
		/* An open file would keep the disk space of a deleted segment. */
		xt_close(&sender->newest.fd);
		return 0;
	}
	sender->newest.serial = xt_max(sender->newest.serial, sender->follow.serial);
	if (sender->newest.serial >= sender->newest_end) {
		sender->newest.serial = xt_max(sender->newest.serial, sender->flush_begin);
		sender->newest_end = sender->flush_end;
	}
	return queue_packet(spool, &sender->newest, sender->newest_end, XT_WIRE_NEWEST, channel,
			    err);
}

static int queue_in_order(struct xt_sender *sender, const struct xt_spool *spool,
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

int xt_sender_queue(struct xt_sender *sender, const struct xt_spool *spool,
		    struct xt_channel *channel, struct xt_error *err)
{
	int result = sender->is_newests_turn ? queue_newest(sender, spool, channel, err) : 0;

	sender->is_newests_turn = !result;
	return result ?: queue_in_order(sender, spool, channel, err);
}

void xt_sender_release(struct xt_sender *sender)
{
	xt_close(&sender->pull.fd);
	xt_close(&sender->follow.fd);
	xt_close(&sender->newest.fd);
}
