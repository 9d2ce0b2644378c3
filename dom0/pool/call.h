/*
 * A call: the business with one host, from its ssh's start until its part is here
 *
 * Once the host may have data, a broken connection is dialled again. That only copies: the envoy
 * has stopped the capture, and the host's TSC may be another boot's.
 */
#pragma once

#include <sys/types.h>

#include "dom0/pool/copy.h"
#include "dom0/pool/overhearing.h"
#include "formats/base/words.h"
#include "formats/recording/logbook.h"

enum {
	XT_CALL_FDS = XT_CABLE_FDS + 1,
};

enum xt_call_stage {
	XT_CALL_DIALLING,
	XT_CALL_SOUNDING,
	XT_CALL_READY,
	XT_CALL_STARTING,
	XT_CALL_RECORDING,
	XT_CALL_SOUNDING_AGAIN,
	XT_CALL_PAUSING, /* before it dials again */
	XT_CALL_REDIALLING,
	XT_CALL_LISTING,
	XT_CALL_COPYING,
	XT_CALL_REMOVING,
	XT_CALL_OVER,
};

struct xt_call;

/* What all calls share. */
struct xt_pool_plan {
	struct xt_logbook *logbook;
	const char *path;
	int folder;
	struct xt_words words; /* the options of each host's `record` */
	uint64_t patience_ns;
	uint64_t reserve_bytes;
	uint64_t epoch_ns; /* what makes the raw monotonic clock a time since 1970 */
	struct xt_notes notes;
	/* A line of its capture's stdout, or else of that one's or ssh's stderr. */
	void (*hear)(void *context, const struct xt_call *call, const char *line, bool is_stdout);
	void *context;
};

struct xt_call {
	const struct xt_pool_plan *plan;
	struct xt_logbook_host *host;
	enum xt_call_stage stage;
	bool has_started;
	bool has_failed;

	pid_t ssh;
	struct xt_cable cable;
	struct xt_overhearing complaints;
	unsigned int redials;
	uint64_t most_done_bytes;
	uint64_t due_ns; /* of an answer if one is awaited, and else of the next ping or dial */

	uint64_t pinged_ns; /* on the raw clock; 0 if no pong is awaited */
	unsigned int pongs_wanted;
	struct xt_sounding best;

	struct xt_copy copy;
	bool may_remove;
};

uint64_t xt_call_find_epoch(void);

/* It only copies if the host's part is pending. */
void xt_call_begin(struct xt_call *call, const struct xt_pool_plan *plan,
		   struct xt_logbook_host *host);
void xt_call_watch(const struct xt_call *call, struct pollfd fds[XT_CALL_FDS]);
void xt_call_work(struct xt_call *call);

void xt_call_start(struct xt_call *call); /* if it is ready */
void xt_call_snapshot(struct xt_call *call);
void xt_call_stop(struct xt_call *call);
/* End it at once, and leave the host's part there. */
void xt_call_abandon(struct xt_call *call);
