/*
 * The control socket between sessions and the rings' owner
 *
 *   session                              owner
 *   JOIN (request, ring, eventfd)  ->
 *                                  <-    JOINED, or FAILED
 *                                  <-    NOTE, at any time; FAILED ends the session
 *   LEAVE                          ->
 *                                  <-    LEFT, once its last record is in its shared ring
 *
 * SYNC needs no JOIN. It is answered with SYNCED when the flight recorders are up to date. A client
 * may ask for its own shared ring alone, which costs less.
 *
 * CHOOSE gives a client's request again, with other domains, and has no answer.
 *
 * SAMPLES brings a file in memory, with records of guests' devices for the client's shared ring. It
 * has no answer.
 *
 * KEEP stands in place of JOIN, and is answered in the same way. It keeps the owner alive until
 * LEAVE, and asks nothing of Xen.
 *
 * Each packet is one xt_control_msg. Every version keeps the first two fields and FAILED as they
 * are, so that programs of different versions can refuse each other in words. Both ends check
 * that the other runs as the same user.
 */
#pragma once

#include "dom0/collect/domain_filter.h"
#include "dom0/ringd/runtime.h"
#include "formats/base/cpuset.h"

/* The holder of the lock listens here. */
#define XT_CONTROL_SOCKET XT_RUNTIME_DIR "/control"

enum {
	XT_CONTROL_VERSION = 1,
	XT_CONTROL_MAX_FDS = 2,
};

enum xt_control_msg_type {
	XT_CONTROL_MSG_FAILED = 1,
	XT_CONTROL_MSG_NOTE,
	XT_CONTROL_MSG_JOIN,
	XT_CONTROL_MSG_JOINED,
	XT_CONTROL_MSG_LEAVE,
	XT_CONTROL_MSG_LEFT,
	XT_CONTROL_MSG_SYNC,
	XT_CONTROL_MSG_SYNCED,
	XT_CONTROL_MSG_KEEP,
	XT_CONTROL_MSG_CHOOSE,
	XT_CONTROL_MSG_SAMPLES,
};

enum xt_request_flag {
	XT_REQUEST_DISCARD = 1 << 0,
	XT_REQUEST_LEAVE_ON = 1 << 1,
	XT_REQUEST_ONLY_LISTEN = 1 << 2, /* somebody else switches tracing on */
	XT_REQUEST_REJOIN = 1 << 3,	 /* the session's last owner died */
	XT_REQUEST_RESIZE = 1 << 4,	 /* the buffers, if Xen can and nobody else has them */
	XT_REQUEST_FILTER = 1 << 5,
	XT_REQUEST_OVERWRITE = 1 << 6, /* only if Xen has that feature */
};

struct xt_request {
	uint64_t selection;
	uint64_t poll_ns;    /* the longest wait between passes; UINT64_MAX for no limit */
	uint64_t latency_ns; /* how long a little data may wait before the eventfd fires */
	uint32_t window_bytes;
	uint32_t pages; /* if there are no buffers yet */
	uint32_t flags;
	struct xt_cpuset cpus;
	struct xt_domain_set domains; /* with XT_REQUEST_FILTER */
};

struct xt_welcome {
	uint32_t pages;
	uint32_t has_allocated; /* the buffers were made for this session */
	uint32_t other_sessions;
	uint32_t owner_pid;
	uint32_t flags;		/* the request's, which a session of another build may check */
	uint32_t takes_samples; /* an owner of an older build does not */
};

/* Each is 0 if there is none. */
struct xt_drained {
	uint64_t newest_tsc; /* of any record, whoever wanted it */
	uint64_t doubt_tsc;  /* after this, Xen may have lost records and not said so yet */
};

struct xt_control_msg {
	uint32_t version;
	uint32_t type;
	union {
		struct xt_error error; /* FAILED, NOTE */
		struct xt_request request;
		struct xt_welcome welcome;
		uint32_t is_for_client;	   /* SYNC */
		struct xt_drained drained; /* SYNCED */
		uint32_t was_last;	   /* LEFT: the owner is exiting */
	};
};

_Static_assert(sizeof(struct xt_request) <= sizeof(struct xt_error), "a packet's size is fixed");

/* Each returns a descriptor or -errno. */

/* -ECONNREFUSED means that there is no owner. */
int xt_control_connect(struct xt_error *err);

/* The right to be the owner, for as long as the descriptor is open. -EWOULDBLOCK if taken. */
int xt_control_lock(struct xt_error *err);

bool xt_control_peer_is_trusted(int socket);

/* It never waits. Returns 0 or -errno. */
int xt_control_send(int socket, struct xt_control_msg *message, const int *fds, size_t fd_count);

/*
 * Unused places in @fds, which may be NULL, become -1. Returns 0; -EAGAIN; -EPIPE when the
 * peer has gone; or -EPROTO, with the peer's message->version, for what we cannot understand.
 */
int xt_control_receive(int socket, struct xt_control_msg *message, int fds[XT_CONTROL_MAX_FDS]);

/* As above, but wait for it. -ETIMEDOUT after @deadline_ns. */
int xt_control_await(int socket, struct xt_control_msg *message, uint64_t deadline_ns);

/* Have the owner, if there is one, bring the flight recorders up to this moment. */
void xt_control_sync(const struct xt_notes *notes);
