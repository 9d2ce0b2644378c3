/* Any bytes as a trace, read in file order. */
#include <assert.h>
#include <sys/mman.h>

#include "dom0/trace/input/file_order.h"
#include "formats/base/io.h"

enum {
	/* A few compressed bytes can stand for more records than there is time for. */
	MAX_RECORDS = 100000,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void count_note(void *context, const struct xt_error *note)
{
	size_t *count = context;

	assert(note->tag[0] && note->text[0]);
	++*count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("trace", MFD_CLOEXEC);
	int result = xt_pwrite_all(fd, data, size, 0);
	size_t messages = 0;
	size_t records = 0;
	const struct xt_notes notes = { count_note, &messages };
	struct xt_input_stream *input = xt_input_stream_create(fd, "trace", &notes);
	struct xt_file_order *order = xt_file_order_create(input, "trace", &notes);
	struct xt_error err = { 0 };

	assert(result == 0 && input && order);
	while (records < MAX_RECORDS && (result = xt_file_order_read(order, &err)) > 0) {
		struct xt_plain_record record;
		uint32_t cpu = 0;

		for (; xt_file_order_take(order, &cpu, &record); records++)
			assert(record.has_tsc || !record.tsc);
	}
	if (result < 0)
		count_note(&messages, &err);
	/* No input is passed over in silence. */
	assert(records || messages);
	assert(xt_input_stream_borrow_state(input)->is_compressed || records <= size / 4);

	xt_file_order_destroy(order);
	xt_input_stream_destroy(input);
	xt_close(&fd);
	return 0;
}
