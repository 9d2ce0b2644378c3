/* Where and how `snapshot` and `recover` write: the options that they share, in every build. */
#pragma once

#include "dom0/cli/arguments.h"
#include "dom0/collect/output.h"

enum {
	/* Clear of each command's own keys. */
	XT_KEY_NO_DESCRIBE = 3 * XT_KEY_LONG_ONLY,
	XT_KEY_SAVE_BY_FORCE,
};

/* clang-format off */
#define XT_SAVING_OPTIONS \
	{ 'z', "compress", NULL, "write zstd, as for a name in .zst", false }, \
	{ XT_KEY_NO_DESCRIBE, "no-describe", NULL, "write only Xen's records", false }, \
	{ XT_KEY_SAVE_BY_FORCE, "force", NULL, "replace FILE even if it is a trace", false }, \
	{ 'r', "reserve-disk-space", "SIZE", "leave this much disk, in MiB or with a unit (50)", false }
/* clang-format on */

struct xt_saving {
	const char *path;
	bool describe;
	struct xt_output_options output;
};

#define XT_SAVING_DEFAULTS \
	((struct xt_saving){ .describe = true, .output.reserve_bytes = XT_DEFAULT_RESERVE_BYTES })

/* Apply one of XT_SAVING_OPTIONS, or the operand. */
int xt_saving_apply(struct xt_saving *saving, int key, const char *value, struct xt_error *err);

/* Open the path, which must be set, for what is read from @input. See xt_output_open(). */
int xt_saving_open(const struct xt_saving *saving, const char *input, struct xt_output *output,
		   struct xt_error *err);
