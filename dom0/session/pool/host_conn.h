/*
 * The connection to one host, from its ssh's start until its part is here
 *
 * Once the host may have data, a broken connection is dialled again. That only copies: the remote
 * helper has stopped the capture, and the host's TSC may be another boot's.
 */
#pragma once

#include <sys/types.h>

#include "dom0/session/pool/copy.h"
#include "formats/base/line_reader.h"
#include "formats/base/words.h"
#include "formats/recording/pool_manifest.h"

enum {
	XT_HOST_CONN_FDS = XT_SSH_CHANNEL_FDS + 1,
};

enum xt_host_conn_stage {
	XT_HOST_CONN_DIALLING,
	XT_HOST_CONN_SOUNDING,
	XT_HOST_CONN_READY,
	XT_HOST_CONN_STARTING,
	XT_HOST_CONN_RECORDING,
	XT_HOST_CONN_SOUNDING_AGAIN,
	XT_HOST_CONN_PAUSING, /* before it dials again */
	XT_HOST_CONN_REDIALLING,
	XT_HOST_CONN_LISTING,
	XT_HOST_CONN_COPYING,
	XT_HOST_CONN_REMOVING,
	XT_HOST_CONN_OVER,
};

struct xt_host_conn;

/* What all connections share. */
struct xt_pool_plan {
	struct xt_pool_manifest *manifest;
	const char *path;
	int dir;
	struct xt_words words; /* the options of each host's `record` */
	uint64_t timeout_ns;
	uint64_t reserve_bytes;
	uint64_t epoch_ns; /* what makes the raw monotonic clock a time since 1970 */
	uint32_t pages;
	struct xt_notes notes;
	/* A line of its capture's stdout, or else of that one's or ssh's stderr. */
	void (*callback)(void *context, const struct xt_host_conn *conn, const char *line,
			 bool is_stdout);
	void *context;
};

struct xt_host_conn {
	const struct xt_pool_plan *plan;
	struct xt_pool_manifest_host *host;
	enum xt_host_conn_stage stage;
	bool has_started;
	bool has_failed;

	pid_t ssh;
	struct xt_ssh_channel channel;
	struct xt_line_reader ssh_stderr;
	unsigned int redials;
	uint64_t max_done_bytes;
	uint64_t due_ns; /* of an answer if one is awaited, and else of the next ping or dial */

	uint64_t pinged_ns; /* on the raw clock; 0 if no pong is awaited */
	unsigned int pongs_wanted;
	struct xt_sounding best;

	struct xt_copy copy;
	bool may_remove;
};

uint64_t xt_host_conn_find_epoch(void);

/* It only copies if the host's part is pending. */
void xt_host_conn_begin(struct xt_host_conn *conn, const struct xt_pool_plan *plan,
			struct xt_pool_manifest_host *host);
void xt_host_conn_watch(const struct xt_host_conn *conn, struct pollfd fds[XT_HOST_CONN_FDS]);
void xt_host_conn_work(struct xt_host_conn *conn);

void xt_host_conn_start(struct xt_host_conn *conn); /* if it is ready */
void xt_host_conn_snapshot(struct xt_host_conn *conn);
void xt_host_conn_stop(struct xt_host_conn *conn);
/* End it at once, and leave the host's part there. */
void xt_host_conn_abandon(struct xt_host_conn *conn);
