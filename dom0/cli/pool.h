/* `record --host` and its `pull`: all hosts' calls, their messages, and the signals. */
#pragma once

#include "dom0/cli/host_options.h"
#include "formats/base/words.h"
#include "formats/recording/pool_manifest.h"

#define XT_DEFAULT_HOST_TIMEOUT_NS (30 * XT_NS_PER_S)

struct xt_pool_options {
	struct xt_pool_manifest manifest;
	struct xt_words words; /* for each host's `record` */
	uint64_t timeout_ns;
};

/* Each returns an exit status. */
int xt_pool_record(struct xt_pool_options *own, const struct xt_host_options *options,
		   struct xt_console *console);
int xt_pool_pull(const char *path, uint64_t timeout_ns, uint64_t reserve_bytes,
		 struct xt_console *console);
