/* `record --host` and its `pull`: the connections to all hosts, and their messages. */
#pragma once

#include "dom0/session/agents/node_select.h"
#include "dom0/session/options.h"
#include "formats/recording/pool_manifest.h"

struct xt_pool_options {
	struct xt_pool_manifest manifest;
	struct xt_words words; /* for each host's `record` */
	uint64_t timeout_ns;
	const struct xt_session_options *session;
	const struct xt_node_choice *nodes;

	/* With --live: for each line of a host's stdout. */
	void (*print)(const char *host, const char *line);
	bool (*flush)(void); /* false once nobody reads them */
};

/* Every failure is logged. Each returns whether all went well. */
bool xt_pool_record(struct xt_pool_options *options, struct xt_log *log);
bool xt_pool_pull(const char *path, uint64_t timeout_ns, uint64_t reserve_bytes,
		  struct xt_log *log);
