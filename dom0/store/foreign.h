/*
 * Foreign traces: folders of CTF, each turned into a capture by a source plugin
 *
 * Their descriptions come from their own metadata, so this is done before filters are compiled.
 */
#pragma once

#include "dom0/store/capture.h"
#include "formats/types/lexicon.h"

/* Start it zeroed. */
struct xt_inputs {
	const char **xen_paths; /* borrowed: the paths that hold no CTF */
	size_t xen_path_count;
	struct xt_capture **foreign; /* xt_trace_open() takes them, and leaves NULL */
	size_t foreign_count;
};

/* Convert the CTF among @paths, and add its events to @lexicon. Release @inputs in any case. */
int xt_inputs_gather(struct xt_inputs *inputs, const char *const *paths, size_t count,
		     const struct xt_capture_options *options, struct xt_lexicon *lexicon,
		     struct xt_error *err);
void xt_inputs_release(struct xt_inputs *inputs);
