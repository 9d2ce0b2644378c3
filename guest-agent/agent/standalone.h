/* `xentrail-agent run`: a recording of one program and its children, with no home and no Xen. */
#pragma once

#include "formats/base/words.h"
#include "guest-agent/agent/config.h"
#include "guest-agent/agent/packet_writer.h"

struct xt_standalone_options {
	const char *output;
	char **command;
	struct xt_words probes;
	struct xt_limit limit;
};

/* If the program was started, *@status gets its exit status, as a shell gives it. */
int xt_standalone_run(const struct xt_standalone_options *options, struct xt_config *config,
		      const struct xt_notes *notes, int *status, struct xt_error *err);
