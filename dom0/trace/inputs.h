/*
 * Inputs that describe their own events: recordings, pools of them, and foreign traces
 *
 * Those are folders of CTF, each read by a source plugin. The descriptions join
 * the schema registry, so this is done before filters are compiled.
 */
#pragma once

#include "dom0/trace/ctf/recording.h"
#include "formats/base/words.h"
#include "formats/types/schema_registry.h"

/* Start it zeroed. */
struct xt_inputs {
	struct xt_words xen_paths;   /* those that hold neither */
	struct xt_capture **foreign; /* xt_trace_open() takes them, and leaves NULL */
	size_t foreign_count;
	struct xt_recording **recordings;
	size_t recording_count;
	bool is_incomplete; /* an archive is cut or damaged, or a pool has lost a host */
};

/*
 * Unpack the pipes and archives among @paths into the options' scratch space, open the inputs of
 * those kinds, and add their events to @schemas. Release @inputs in any case.
 */
int xt_inputs_gather(struct xt_inputs *inputs, const char *const *paths, size_t count,
		     const struct xt_capture_options *options, struct xt_schema_registry *schemas,
		     struct xt_error *err);
void xt_inputs_release(struct xt_inputs *inputs);
