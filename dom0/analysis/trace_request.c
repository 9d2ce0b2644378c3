#include "dom0/analysis/trace_request.h"

#include <signal.h>

#include "dom0/analysis/analysis.h"
#include "dom0/trace/inputs.h"
#include "formats/base/io.h"
#include "formats/types/load.h"

/* A shorter capture is scanned in a few milliseconds. */
#define INDEX_FROM_BYTES (16 * XT_MIB)

struct resources {
	struct xt_schema_registry schemas;
	struct xt_scratch scratch;
	struct xt_inputs inputs;
	struct xt_trace_options options;
	struct xt_trace *trace;
	struct xt_cursor cursor;
};

static int gather_inputs(const struct xt_trace_request *request, struct resources *resources,
			 struct xt_error *err)
{
	resources->options = (struct xt_trace_options){
		.capture = {
			.notes = xt_scratch_wrap_notes(&resources->scratch, request->notes),
			.progress = request->progress,
			.index_from_bytes = request->has_no_index ? UINT64_MAX : INDEX_FROM_BYTES,
			.checkpoint_spacing = XT_CHECKPOINT_SPACING_BYTES,
			.scratch = &resources->scratch,
		},
		.hints = request->hints,
		.are_separate = request->are_separate,
	};

	/* A folder of rotated parts may have thousands of files, and all stay open. */
	xt_allow_many_files();
	/* A cache that passes `ulimit -f` must fail as a write does, and not end the command. */
	signal(SIGXFSZ, SIG_IGN);
	if (xt_schema_registry_add(&resources->schemas, &xt_xen_events))
		return XT_FAIL_MEMORY(err);

	int result = xt_inputs_gather(&resources->inputs, request->paths.list, request->paths.count,
				      &resources->options.capture, &resources->schemas, err);
	resources->options.foreign = resources->inputs.foreign;
	resources->options.foreign_count = resources->inputs.foreign_count;
	resources->options.recordings = resources->inputs.recordings;
	resources->options.recording_count = resources->inputs.recording_count;
	resources->options.lacks_input = resources->inputs.is_incomplete;
	return result;
}

/* It comes before the trace is opened, which may take a while. */
static int compile_filters(struct xt_trace_request *request, struct resources *resources,
			   struct xt_error *err)
{
	int result = 0;

	resources->cursor.schemas = &resources->schemas;
	for (size_t i = 0; result == 0 && i < request->event_files.count; i++)
		result = xt_schema_registry_load_file(&resources->schemas,
						      request->event_files.list[i], err);
	for (size_t i = 0; result == 0 && i < request->filters.count; i++) {
		result = xt_cursor_add_filter(&resources->cursor, request->filters.list[i],
					      &request->fault_at, err);
		if (result == -EINVAL)
			request->bad_filter = request->filters.list[i];
	}
	return result;
}

static int open_trace(const struct xt_trace_request *request, struct resources *resources,
		      struct xt_error *err)
{
	const struct xt_inputs *inputs = &resources->inputs;

	if (request->plugins && xt_plugin_set_spans_nodes(request->plugins, &resources->schemas))
		resources->options.scope = XT_SCOPE_XEN_HOSTS;
	else if (request->reads_only_xen)
		resources->options.scope = XT_SCOPE_XEN_TIME;
	if (xt_trace_open((const char *const *)inputs->xen_paths.list, inputs->xen_paths.count,
			  &resources->options, &resources->trace, err) ||
	    xt_trace_resolve_range(resources->trace, &request->from, &request->to,
				   &resources->cursor.range, err))
		return -EINVAL;
	resources->cursor.trace = resources->trace;
	return xt_cursor_prepare(&resources->cursor, err);
}

int xt_trace_request_run(struct xt_trace_request *request, xt_cursor_reader *read, void *context,
			 struct xt_error *err)
{
	struct resources resources = { 0 };

	int result = gather_inputs(request, &resources, err) ?: compile_filters(request, &resources, err)
			     ?: open_trace(request, &resources, err)
			     ?: read(context, &resources.cursor, err);
	if (result)
		xt_scratch_restore_names(&resources.scratch, err->text, sizeof(err->text));
	xt_cursor_release(&resources.cursor);
	xt_trace_close(resources.trace);
	xt_inputs_release(&resources.inputs);
	xt_scratch_release(&resources.scratch);
	xt_schema_registry_release(&resources.schemas);
	return result;
}
