#include "tests/unit/support/traces.h"

void add_window(struct xt_buffer *file, uint32_t cpu, const void *records, size_t len)
{
	uint32_t header[XT_WINDOW_HEADER_BYTES / 4];

	xt_window_encode(header, cpu, len);
	xt_buffer_add(file, header, sizeof(header));
	xt_buffer_add(file, records, len);
}

struct xt_trace_options make_trace_options(struct heard *heard)
{
	return (struct xt_trace_options){
		.capture = { listen_with(heard), .index_from_bytes = UINT64_MAX,
			     .checkpoint_spacing = 256 },
		.hints.cpu_hz = 1000000,
	};
}

struct xt_trace *open_trace(const char *path, struct heard *heard)
{
	struct xt_trace_options options = make_trace_options(heard);
	struct xt_trace *trace = NULL;
	struct xt_error err;

	require(xt_trace_open(&path, 1, &options, &trace, &err) == 0);
	return trace;
}
