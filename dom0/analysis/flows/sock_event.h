/*
 * Socket events as the matcher holds them, and links: the bytes that two have in common
 *
 * Times are the timeline's. An event has a fixed size, so it leaves out the stack and the payload.
 * Its time and its twin are its id, whatever part of the trace is read. A user names it by them
 * too.
 */
#pragma once

#include "dom0/state/context_switch.h"
#include "formats/ctf/socket.h"

enum {
	XT_SOCK_EVENT_COMM_BYTES = 16,
	XT_SOCK_EVENT_ADDRESS_BYTES = 46, /* as INET6_ADDRSTRLEN. A longer path is cut */
	XT_MAX_CANDIDATES = 4096,
};

struct xt_sock_event {
	uint64_t time;
	uint64_t tsc;
	uint64_t began;	     /* its call */
	uint64_t bound;	     /* by how much those may be wrong */
	uint64_t pool_bound; /* and by how much more, beside another host of its pool */
	uint64_t socket;
	uint64_t peer;
	uint64_t first;
	struct xt_socket_waits waits;
	uint32_t bytes;
	uint32_t hash;
	uint32_t tid;
	uint32_t pid;
	uint32_t twin; /* how many socket events came before it in the same ns */
	struct xt_vcpu_id who;
	uint16_t host;
	uint16_t pool; /* or 0 */
	uint16_t run;  /* its place in xt_trace.runs */
	uint16_t local_port;
	uint16_t remote_port;
	uint8_t protocol;
	uint8_t call;
	uint8_t flags;
	bool exists; /* a zeroed one stands for none */
	bool is_receive;
	bool is_chosen; /* it is in the range, and passes the filters */
	char comm[XT_SOCK_EVENT_COMM_BYTES];
	char local[XT_SOCK_EVENT_ADDRESS_BYTES];
	char remote[XT_SOCK_EVENT_ADDRESS_BYTES];
};

/* A message: what one receive took of one send. */
struct xt_link {
	const struct xt_sock_event *send;
	const struct xt_sock_event *receive;
	uint32_t bytes;
	bool has_last_byte; /* of the receive */
	/* A datagram that others are like, or may be: its order chose among the candidates. */
	bool is_inferred;
	/* The sends that the receive may have had, in the order of the trace. */
	const struct xt_sock_event *const *candidates;
	size_t candidate_count;
};

/* A link that is kept. */
struct xt_message {
	struct xt_sock_event send;
	struct xt_sock_event receive;
	uint32_t bytes;
	bool has_last_byte;
	bool is_inferred;
};

/* Why some of an event's bytes have no link. */
enum xt_unlinked {
	XT_UNLINKED_NOT_RECORDED, /* the other end is not in the trace */
	XT_UNLINKED_LOST,	  /* the other end's node lost events at that time */
	XT_UNLINKED_SENT_EARLIER, /* than the other end was recorded */
	XT_UNLINKED_NOT_READ,	  /* while the other end was recorded */
	XT_UNLINKED_UNPLACED,
	XT_UNLINKED_REPEATED, /* another event has the same bytes, as when recordings overlap */
	XT_UNLINKED_LIMIT,
	XT_UNLINKED_REASONS,
};

typedef void xt_unlinked_handler(void *context, const struct xt_sock_event *event, uint32_t bytes,
				 enum xt_unlinked reason);

/* In the order of the trace. */
static inline int xt_sock_event_compare(const struct xt_sock_event *a,
					const struct xt_sock_event *b)
{
	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return (a->twin > b->twin) - (a->twin < b->twin);
}

/* Whether only its peer's side has a well-known port or a path. */
static inline bool xt_sock_event_is_client(const struct xt_sock_event *event)
{
	/* Linux gives one of these to a socket that was not bound. */
	const uint16_t first_port = 32768;
	const uint16_t last_port = 60999;

	if (event->protocol != XT_SOCKET_TCP && event->protocol != XT_SOCKET_UDP)
		return !*event->local && *event->remote;
	return event->local_port >= first_port && event->local_port <= last_port &&
	       (event->remote_port < first_port || event->remote_port > last_port);
}

static inline struct xt_message xt_link_keep(const struct xt_link *link)
{
	return (struct xt_message){ *link->send, *link->receive, link->bytes, link->has_last_byte,
				    link->is_inferred };
}

static inline struct xt_link xt_message_borrow_link(const struct xt_message *message)
{
	return (struct xt_link){ &message->send, &message->receive, message->bytes,
				 message->has_last_byte, message->is_inferred };
}

static inline bool xt_sock_event_is_datagram(const struct xt_sock_event *sock)
{
	return sock->protocol == XT_SOCKET_UDP || sock->protocol == XT_SOCKET_UNIX_DATAGRAM;
}

static inline bool xt_sock_event_peeks(const struct xt_sock_event *sock)
{
	return sock->is_receive && sock->flags & XT_SOCKET_PEEKS;
}

/* From the start of the sender's call to the receive. Clocks that disagree can make it negative. */
static inline int64_t xt_link_latency(const struct xt_link *link)
{
	return (int64_t)(link->receive->time - link->send->began);
}

/* By how much that may be wrong; UINT64_MAX between hosts whose clocks were not measured. */
static inline uint64_t xt_link_bound(const struct xt_link *link)
{
	const struct xt_sock_event *send = link->send;
	const struct xt_sock_event *receive = link->receive;

	if (send->host == receive->host)
		return send->bound + receive->bound;
	if (!send->pool || send->pool != receive->pool)
		return UINT64_MAX;
	return send->bound + receive->bound + send->pool_bound + receive->pool_bound;
}
