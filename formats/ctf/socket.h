/*
 * A node's socket events: the two classes that `record --sockets` adds
 *
 * An event is one datagram, or one unbroken run of a stream's bytes. So one call may make several:
 * sendmmsg does, and so does a write that waited while another thread wrote. Its time is when the
 * kernel had taken those bytes from the program, or given them to it.
 *
 * Nothing is added to the traffic, so the two ends are joined by what both can know:
 *
 *              socket, peer                              first                hash
 *   tcp        the sequence numbers at which the         a sequence number,   0
 *              streams to this end and to the other      of 64 bits
 *              began
 *   unix       ids that no other socket has in this run  a count of bytes     0
 *   datagram   Unix: likewise. UDP: 0                    0                    of its start
 *
 * A TCP stream begins just after its SYN, and @first counts on from that number without wrapping.
 * A sender cannot tell whether its own SYN has been counted, so @peer may be one too low, modulo
 * 2^32; a send's @first then counts on from that. The two numbers name a connection whatever NAT
 * did to its addresses, and tell it from an earlier one on the same ports.
 *
 * Both ends of a Unix stream give a byte the same @first. It need not begin at 0.
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/ctf/class.h"

#define XT_SOCKET_SEND_CLASS "socket.send"
#define XT_SOCKET_RECEIVE_CLASS "socket.receive"

enum {
	XT_SOCKET_MAX_FRAMES = 32,
	XT_SOCKET_HASHED_BYTES = 64,
};

enum xt_socket_protocol {
	XT_SOCKET_TCP,
	XT_SOCKET_UDP,
	XT_SOCKET_UNIX_STREAM,
	XT_SOCKET_UNIX_DATAGRAM, /* SOCK_SEQPACKET too */
	XT_SOCKET_PROTOCOLS,
};

enum xt_socket_call {
	XT_CALL_OTHER,
	XT_CALL_READ,
	XT_CALL_READV,
	XT_CALL_RECVFROM,
	XT_CALL_RECVMSG,
	XT_CALL_RECVMMSG,
	XT_CALL_WRITE,
	XT_CALL_WRITEV,
	XT_CALL_SENDTO,
	XT_CALL_SENDMSG,
	XT_CALL_SENDMMSG,
	XT_CALL_SENDFILE,
	XT_CALL_SPLICE,
	XT_SOCKET_CALLS,
};

enum {
	XT_SOCKET_PEEKS = 1,	/* the bytes stay, for a later receive */
	XT_SOCKET_UNPLACED = 2, /* what joins it to the other end is not known */
};

extern const char *const xt_socket_protocols[XT_SOCKET_PROTOCOLS];
extern const char *const xt_socket_calls[XT_SOCKET_CALLS];

struct xt_socket_frame {
	uint64_t address;
	const char *function; /* these two are empty if they are not known */
	const char *file;     /* if @line is 0, "PROGRAM+0xADDRESS" */
	uint32_t line;
};

/* How long before a receive's time each happened, in ns; or 0 if it is not known. */
struct xt_socket_waits {
	uint64_t first_arrived; /* its first byte reached the socket */
	uint64_t last_arrived;
	uint64_t woken;	  /* its thread last became runnable, after a sleep */
	uint64_t resumed; /* and then first had a vCPU */
};

/* It borrows its texts and bytes. */
struct xt_socket_event {
	bool is_receive;
	uint32_t tid;
	uint32_t pid;
	const char *comm;
	uint8_t protocol;
	uint8_t call;
	uint8_t flags;
	/* As on the wire, by inet_ntop(); IPv4 even on an IPv6 socket. Unix: a path, or empty. */
	const char *local;
	const char *remote;
	uint16_t local_port;
	uint16_t remote_port;
	uint64_t socket;
	uint64_t peer;
	uint64_t first;
	uint32_t bytes; /* of a datagram, all that it had, even if the receiver took less */
	uint32_t hash;
	uint64_t took_ns; /* since the call began */
	uint32_t blur_ns; /* by how much its time may be wrong on the node's own clock */
	struct xt_socket_waits waits;
	uint16_t frame_count;
	struct xt_span frames; /* as xt_socket_add_frame() writes them, the innermost first */
	struct xt_span payload;
};

/* A class's fields, for xt_class_parse(). Later releases may add some at the end. */
const char *xt_socket_fields(bool is_receive);

/* Whether a class that has one of the two names has those fields. A program's need not. */
bool xt_socket_has_fields(const struct xt_member *payload, bool is_receive);

void xt_socket_add_frame(struct xt_buffer *frames, const struct xt_socket_frame *frame);

/* Take one from the front of @frames. Returns false if none is whole. */
bool xt_socket_take_frame(struct xt_span *frames, struct xt_socket_frame *frame);

void xt_socket_encode(struct xt_buffer *out, const struct xt_socket_event *event);

/* Returns false if @payload is cut short, or names no protocol. */
bool xt_socket_decode(struct xt_span payload, bool is_receive, struct xt_socket_event *event);
