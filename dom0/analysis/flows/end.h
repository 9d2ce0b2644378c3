/*
 * Ends and links: a socket event as the matcher holds it, and the bytes that two have in common
 *
 * Times are the timeline's. An end has a fixed size, so it leaves out the stack and the payload.
 */
#pragma once

#include "dom0/timeline/runner.h"
#include "formats/ctf/socket.h"

enum {
	XT_END_COMM_BYTES = 16,
	XT_END_ADDRESS_BYTES = 46, /* as INET6_ADDRSTRLEN. A longer path is cut */
};

struct xt_end {
	uint64_t serial; /* among the trace's socket events, in the order of a replay */
	uint64_t time;
	uint64_t began; /* its call */
	uint64_t bound; /* by how much those may be wrong */
	uint64_t socket;
	uint64_t peer;
	uint64_t first;
	struct xt_socket_waits waits;
	uint32_t bytes;
	uint32_t hash;
	uint32_t tid;
	uint32_t pid;
	uint32_t twin; /* how many of its node's socket events came before it in the same ns */
	struct xt_vcpu_id who;
	uint16_t host;
	uint16_t run; /* its place in xt_trace.runs */
	uint16_t local_port;
	uint16_t remote_port;
	uint8_t protocol;
	uint8_t call;
	uint8_t flags;
	bool is_receive;
	bool is_chosen; /* it is in the range, and passes the filters */
	char comm[XT_END_COMM_BYTES];
	char local[XT_END_ADDRESS_BYTES];
	char remote[XT_END_ADDRESS_BYTES];
};

/* A message: what one receive took of one send. */
struct xt_link {
	const struct xt_end *send;
	const struct xt_end *receive;
	uint32_t bytes;
	bool has_last_byte; /* of the receive */
	/* A datagram that others are like, or may be: the order chose among the rivals. */
	bool is_inferred;
	const struct xt_end *const *rivals; /* other sends that the receive may have had */
	size_t rival_count;
};

/* From the start of the sender's call to the receive. Clocks that disagree can make it negative. */
static inline int64_t xt_link_latency(const struct xt_link *link)
{
	return (int64_t)(link->receive->time - link->send->began);
}

/* By how much that may be wrong; UINT64_MAX between hosts, where nothing bounds it. */
static inline uint64_t xt_link_bound(const struct xt_link *link)
{
	return link->send->host == link->receive->host ? link->send->bound + link->receive->bound
						       : UINT64_MAX;
}
