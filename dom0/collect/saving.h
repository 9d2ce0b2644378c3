/* Where and how `xentrail snapshot` and `xentrail recover` write. */
#pragma once

#include "dom0/collect/output.h"

struct xt_saving {
	const char *path; /* or NULL */
	bool describe;
	struct xt_output_options output;
};

/* Open the path, which must be set, for what is read from @input. See xt_output_open(). */
static inline int xt_saving_open(const struct xt_saving *saving, const char *input,
				 struct xt_output *output, struct xt_error *err)
{
	output->options = saving->output;
	output->options.compress |= xt_target_is_named_compressed(saving->path);
	return xt_output_open(output, saving->path, input, err);
}
