/* From the files, filters and times that a user names to a cursor on their trace. */
#pragma once

#include "dom0/analysis/registry.h"
#include "dom0/trace/cursor.h"
#include "dom0/trace/instant.h"
#include "formats/base/options.h"

struct xt_trace_request {
	struct xt_texts paths;
	struct xt_texts filters;
	struct xt_texts event_files;
	struct xt_instant from;
	struct xt_instant to;
	struct xt_host_hints hints;
	bool are_separate;
	bool has_no_index;
	bool reads_only_xen; /* the reader has no use for foreign events */
	/* May be NULL. If any of them spans the nodes' time, so does the trace. */
	const struct xt_plugin_set *plugins;
	struct xt_notes notes;
	struct xt_progress progress;

	/* After a failure: the filter that is wrong, or NULL; and the place in it. */
	const char *bad_filter;
	size_t fault_at;
};

typedef int xt_cursor_reader(void *context, struct xt_cursor *cursor, struct xt_error *err);

/* Open the trace, call @read, and close it. Errors name unpacked files as the user knows them. */
int xt_trace_request_run(struct xt_trace_request *request, xt_cursor_reader *read, void *context,
			 struct xt_error *err);
