/* What `snapshot` and `recover` share in every build: their output, and `recover --dump`. */
#pragma once

#include "dom0/cli/arguments.h"
#include "dom0/collect/saving.h"

/* Set the defaults, and add the rows that fill in @saving, with the operand, to @table. */
void xt_saving_add_options(struct xt_saving *saving, struct xt_option *table);

struct xt_dump_request {
	const char *dump;
	uint64_t frame; /* or 0 */
	struct xt_saving saving;
};

/* Add --dump and --frame. */
void xt_dump_add_options(struct xt_dump_request *request, struct xt_option *table);

/* Save the records in a crashed host's memory. Returns an exit status. */
int xt_recover_dump(const struct xt_dump_request *request, const struct xt_syntax *syntax,
		    struct xt_console *console);
