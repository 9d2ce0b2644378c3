/*
 * The sender: packets from the spool to the channel, for a pull and for following
 *
 * A packet is read only once the last has left, straight into the channel's queue. So a slow home
 * costs no memory, and an answer never waits behind more than one packet.
 *
 * A node can make packets faster than its channel takes them. If it then crashes, home lacks just
 * those that matter most. So while a follower lags, every other message may be one of the newest
 * packets. They go a whole flush at a time, which has a packet of each stream that had an event.
 */
#pragma once

#include "formats/wire/channel.h"
#include "guest-agent/agent/spool.h"

/* Start it as XT_NO_SENDER. */
struct xt_sender {
	bool is_pulling;
	struct xt_spool_cursor pull;
	uint64_t pull_end;

	bool is_following;
	struct xt_spool_cursor follow;
	/* A watermark, to be sent after the packets before its serial. */
	bool has_watermark;
	uint64_t watermark_time;
	uint64_t watermark_serial;

	bool wants_newest;
	bool is_newests_turn;
	uint64_t caught_up_ns; /* when the follower last had every packet */
	struct xt_spool_cursor newest;
	uint64_t newest_end;
	/* The serials of the last flush that made any packets. */
	uint64_t flush_begin;
	uint64_t flush_end;
};

#define XT_NO_SENDER ((struct xt_sender){ .pull.fd = -1, .follow.fd = -1, .newest.fd = -1 })

void xt_sender_pull(struct xt_sender *sender, const struct xt_spool *spool, uint64_t from);
void xt_sender_follow(struct xt_sender *sender, const struct xt_spool *spool, bool wants_newest);

/* After each flush: tell a follower, in PROMISE, that the spool has every event up to @time. */
void xt_sender_watermark(struct xt_sender *sender, const struct xt_spool *spool, uint64_t time);

/* Queue the next message. Returns 1, 0 if there is none, or an error. */
int xt_sender_queue(struct xt_sender *sender, const struct xt_spool *spool,
		    struct xt_channel *channel, struct xt_error *err);

void xt_sender_release(struct xt_sender *sender);
