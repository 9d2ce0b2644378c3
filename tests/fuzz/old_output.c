/* Any bytes as the file that an output would replace. */
#include <stdlib.h>

#include "dom0/export/export.h"
#include "formats/base/io.h"
#include "formats/base/trace_file.h"
#include "formats/xentrace/format_variant.h"
#include "tests/fuzz/support/checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct memory_file old = create_memory_file(data, size);
	uint8_t *copy = copy_bytes(data, size);
	struct xt_span start = { copy, size };
	bool is_export = xt_perfetto_is_ours(start) || xt_clickhouse_is_ours(start);
	bool is_kept = xt_file_may_be_trace(old.path, NULL);

	assert(size || !is_kept);
	assert(!xt_format_variant_begins_with_window(start) || (is_kept && !is_export));
	free(copy);
	xt_close(&old.fd);
	return 0;
}
