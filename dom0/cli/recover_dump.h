/* `xentrail recover --dump`: the records in a crashed host's memory. It needs no Xen. */
#pragma once

#include "dom0/cli/saving.h"

enum {
	/* Clear of the keys of the options that `recover` shares with `snapshot`. */
	XT_KEY_DUMP = 2 * XT_KEY_LONG_ONLY,
	XT_KEY_FRAME,
};

struct xt_dump_request {
	const char *dump;
	uint64_t frame; /* or 0 */
	struct xt_saving saving;
};

extern const struct xt_option xt_dump_options[];

/* Apply one of xt_dump_options. */
int xt_dump_request_apply(struct xt_dump_request *request, int key, const char *value,
			  struct xt_error *err);

/* Returns an exit status. */
int xt_recover_dump(const struct xt_dump_request *request, const struct xt_syntax *syntax,
		    struct xt_console *console);
