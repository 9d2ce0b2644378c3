/* The items that a session adds to its metadata set itself. The domain watcher adds the domains. */
#pragma once

#include "dom0/ringd/control.h"
#include "dom0/session/options.h"
#include "dom0/xen/xen.h"
#include "formats/base/words.h"

void xt_describe_host(struct xt_metadata *metadata, struct xt_xen *xen,
		      const struct xt_words *domains, const struct xt_request *request,
		      const struct xt_welcome *welcome);

/* What `xentrail snapshot` and `recover` need to know about a flight recorder. */
void xt_describe_recorder(struct xt_metadata *metadata, const struct xt_session_options *options,
			  const struct xt_target *target);

/* Keep a note for whoever reads the capture. */
void xt_describe_notice(struct xt_metadata *metadata, const struct xt_error *note);
