/*
 * Whether a recording still holds what was recorded
 *
 * A manifest that lists the capture and the runs is taken at its word. For one that does not, as of
 * 0.1.0, we go by its host, its time and its probes. Each fault gives a note and an omission.
 */
#pragma once

#include <jansson.h>

#include "dom0/trace/ctf/recording.h"

/* Keep what @manifest says of the capture, and check the runs, which are open. It drops others'. */
int xt_recording_check_manifest(struct xt_recording *recording, const json_t *manifest,
				const struct xt_notes *notes);

/* Returns 1 if @capture is another recording's, and must be left out; else 0 or -ENOMEM. */
int xt_recording_check_capture(struct xt_recording *recording, struct xt_capture *capture,
			       const struct xt_notes *notes);

/* For one that has none, so that nothing can be checked. Returns 0 or -ENOMEM. */
int xt_recording_lack_manifest(struct xt_recording *recording, const struct xt_notes *notes);

/* For a @run whose files are not as they were stored. Returns 0 or -ENOMEM. */
int xt_recording_lack_events(struct xt_recording *recording, const struct xt_run *run,
			     const struct xt_notes *notes);

/* For one whose xen.trace is @what: missing, say. Returns 0 or -ENOMEM. */
int xt_recording_lack_capture(struct xt_recording *recording, const char *what,
			      const struct xt_notes *notes);
