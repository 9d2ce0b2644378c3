#include "guest-agent/agent/outflow.h"

#include "formats/base/io.h"

void xt_outflow_pull(struct xt_outflow *outflow, const struct xt_spool *spool, uint64_t from)
{
	/* A pull that goes on from the last need not search. */
	if (from != outflow->pull.serial) {
		xt_close(&outflow->pull.fd);
		outflow->pull = XT_CURSOR_AT(from);
	}
	outflow->pull_end = spool->next_serial;
	outflow->is_pulling = true;
}

void xt_outflow_follow(struct xt_outflow *outflow, const struct xt_spool *spool)
{
	if (!outflow->is_following)
		outflow->follow = XT_CURSOR_AT(spool->next_serial);
	outflow->is_following = true;
}

void xt_outflow_promise(struct xt_outflow *outflow, const struct xt_spool *spool, uint64_t time)
{
	/* One that still waits is not put off, or a follower that lags would never get any. */
	if (!outflow->is_following ||
	    (outflow->has_promise && outflow->promise_serial != spool->next_serial))
		return;
	outflow->has_promise = true;
	outflow->promise_time = time;
	outflow->promise_serial = spool->next_serial;
}

/* The next packet at @cursor, if there is one before @end. It returns as xt_outflow_queue(). */
static int queue_packet(const struct xt_spool *spool, struct xt_cursor *cursor, uint64_t end,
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

	uint8_t *body = xt_channel_send_room(channel, type, packet.bytes);
	if (!body)
		return XT_FAIL_MEMORY(err);
	result = xt_spool_take(cursor, &packet, body, err);
	if (result)
		channel->out.len -= XT_WIRE_HEADER_BYTES + packet.bytes;
	return result ?: 1;
}

static int queue_for_follower(struct xt_outflow *outflow, const struct xt_spool *spool,
			      struct xt_channel *channel, struct xt_error *err)
{
	uint64_t end = outflow->has_promise ? outflow->promise_serial : spool->next_serial;
	int result = queue_packet(spool, &outflow->follow, end, XT_WIRE_FRESH, channel, err);
	struct xt_item item = { 0 };

	if (result || !outflow->has_promise)
		return result;
	xt_item_add_tsc(&item, "time", outflow->promise_time);
	xt_channel_send_item(channel, XT_WIRE_PROMISE, &item);
	outflow->has_promise = false;
	return 1;
}

static int queue_for_pull(struct xt_outflow *outflow, const struct xt_spool *spool,
			  struct xt_channel *channel, struct xt_error *err)
{
	int result = queue_packet(spool, &outflow->pull, outflow->pull_end, XT_WIRE_PACKET, channel,
				  err);
	struct xt_item item = { 0 };

	if (result)
		return result;
	xt_item_add_number(&item, "next", outflow->pull_end);
	xt_channel_send_item(channel, XT_WIRE_PULLED, &item);
	outflow->is_pulling = false;
	return 1;
}

int xt_outflow_queue(struct xt_outflow *outflow, const struct xt_spool *spool,
		     struct xt_channel *channel, struct xt_error *err)
{
	/* The follower gets a packet before the pull does, after which it may be deleted. */
	bool is_followers_turn = !outflow->is_pulling ||
				 outflow->follow.serial < outflow->pull_end ||
				 outflow->follow.serial == spool->next_serial;
	int result = outflow->is_following && is_followers_turn
			     ? queue_for_follower(outflow, spool, channel, err)
			     : 0;

	return result || !outflow->is_pulling ? result
					      : queue_for_pull(outflow, spool, channel, err);
}

void xt_outflow_release(struct xt_outflow *outflow)
{
	xt_close(&outflow->pull.fd);
	xt_close(&outflow->follow.fd);
}
