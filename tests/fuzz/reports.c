/* Any bytes as a capture, under `why` and other reports that follow states: whole, and in
 * intervals. */
#include <string.h>

#include "dom0/analysis/analysis.h"
#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

enum {
	/* A few compressed bytes can stand for more records than there is time for. */
	MAX_RECORDS = 20000,
	INTERVALS = 3,
};

static const char *const reports[] = { "hypercall-latency", "evtchn-latency", "grants", "why",
				       "summary",	    "placement" };

/* No more was counted than happened, and nothing took longer than the trace. */
static void check_table(const struct xt_trace *trace, const struct xtp_table *table)
{
	for (size_t column = 0; column < table->column_count; column++) {
		const char *key = table->layout.columns[column].key;
		bool counts = strcmp(key, "count") == 0 || strcmp(key, "maps") == 0;
		bool is_length = strcmp(key, "max") == 0 || strcmp(key, "longest_stall") == 0;
		uint64_t sum = 0;

		for (size_t row = 0; row < table->row_count; row++) {
			uint64_t number = table->rows[row][column].given.number;

			sum += counts ? number : 0;
			assert(!is_length || number <= trace->end_time);
			assert(strcmp(key, "lost_share") != 0 ||
			       table->rows[row][column].given.real <= 1);
		}
		assert(sum <= trace->tally.records);
	}
}

static int check_results(void *context, struct xt_results *results, struct xt_error *err)
{
	(void)context;
	(void)err;
	for (const struct xt_section *section = results->sections; section;
	     section = section->next) {
		for (const struct xtp_table *table = section->first; table; table = table->next)
			check_table(results->trace, table);
	}
	return 0;
}

static void report(const struct xt_trace *trace, uint64_t interval_cycles)
{
	struct xt_event_set set = xt_xen_events;
	const struct xt_schema_registry schemas = { .sets = &set, .set_count = 1 };
	struct xt_plugin_set plugins = { 0 };
	struct xt_cursor cursor = { trace, &schemas, xt_trace_range(trace) };
	const struct xt_analysis_request request = { &plugins, interval_cycles,
						     .subject.domain = XTP_NOBODY,
						     .deliver = check_results };
	struct xt_error err = { 0 };
	int result = 0;

	for (size_t i = 0; result == 0 && i < XT_COUNT(reports); i++)
		result = xt_plugin_set_add(&plugins, reports[i], &err);
	result = result || xt_cursor_prepare(&cursor, &err) || xt_analyse(&cursor, &request, &err);
	assert(result == 0);
	xt_cursor_release(&cursor);
	xt_plugin_set_release(&plugins);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct xt_trace_options options = { .capture = { make_checked_notes(),
							       .index_from_bytes = UINT64_MAX,
							       .checkpoint_spacing = XT_KIB } };
	struct memory_file file = create_memory_file(data, size);
	const char *path = file.path;
	struct xt_trace *trace = NULL;
	struct xt_error err = { 0 };

	if (xt_trace_open(&path, 1, &options, &trace, &err)) {
		check_error(&err);
	} else if (trace->tally.records <= MAX_RECORDS) {
		report(trace, 0);
		report(trace, trace->end_time / INTERVALS + 1);
	}
	xt_trace_close(trace);
	xt_close(&file.fd);
	return 0;
}
