/* What xen-patches adds, in words: for the capture, and for a user whose Xen lacks it. */
#pragma once

#include "dom0/session/options.h"

/* Names with commas between, or "none". */
void xt_features_format(uint32_t features, struct xt_buffer *out);

/* A note for each thing in @options that needs a patch which Xen does not have. */
void xt_features_explain(uint32_t features, const struct xt_session_options *options,
			 const struct xt_notes *notes);
