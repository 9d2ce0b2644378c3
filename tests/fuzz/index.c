/* Any bytes as the index of a small capture, which is then replayed after a seek. */
#include <stdlib.h>

#include "dom0/trace/index/index.h"
#include "dom0/trace/replay.h"
#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

enum {
	WINDOWS = 6,
	DAMAGED_WINDOW = 3,
	CYCLES_PER_WINDOW = 1000,
	CHECKPOINT_SPACING_BYTES = 100,
};

static void add_window(struct xt_buffer *file, uint32_t cpu, const void *records, size_t len)
{
	uint32_t header[XT_WINDOW_HEADER_BYTES / 4];

	xt_window_encode(header, cpu, len);
	xt_buffer_add(file, header, sizeof(header));
	xt_buffer_add(file, records, len);
}

static void add_description(struct xt_buffer *file)
{
	struct xt_buffer records = { 0 };
	struct xt_kv host = { 0 };

	xt_kv_add_text(&host, "kind", "host");
	xt_kv_add_number(&host, "cpu_khz", 1000);
	xt_kv_encode(&host, &records);
	add_window(file, 0, records.data, records.len);
	xt_kv_release(&host);
	xt_buffer_release(&records);
}

/* It has a description, losses and damage, so that its index has them too. */
static struct memory_file create_capture(void)
{
	const uint32_t wakes = XT_HEADER_HAS_TSC | 1 << 28 | XT_EVENT_RUNSTATE | XT_RUNNABLE << 8;
	struct xt_buffer bytes = { 0 };

	add_description(&bytes);
	for (uint32_t i = 1; i <= WINDOWS; i++) {
		uint32_t tsc = i * CYCLES_PER_WINDOW;
		uint32_t records[4 + XT_LOST_RECORD_BYTES / 4] = { wakes, tsc, 0, i % 2 };

		xt_loss_encode(records + 4, &(struct xt_loss){ i, XT_NOBODY, tsc - 1, tsc + 9 });
		if (i == DAMAGED_WINDOW)
			xt_buffer_add(&bytes, "not a window", strlen("not a window"));
		add_window(&bytes, i % 2, records, sizeof(records));
	}

	struct memory_file file = create_memory_file(bytes.data, bytes.len);
	xt_buffer_release(&bytes);
	return file;
}

static void encode_true_index(const char *path, struct xt_buffer *index)
{
	const struct xt_capture_options options = { make_checked_notes(),
						    .index_from_bytes = UINT64_MAX,
						    .checkpoint_spacing =
							    CHECKPOINT_SPACING_BYTES };
	struct xt_capture *capture = NULL;
	struct xt_error err = { 0 };

	int result = xt_capture_open(path, &options, &capture, &err);
	assert(result == 0 && capture->scan.checkpoints.count && capture->scan.damage_count);
	xt_index_encode(&capture->source, &capture->scan, index);
	xt_capture_close(capture);
}

static void callback(void *context, const struct xt_event *event)
{
	uint64_t *time = context;

	assert(event->time >= *time && event->cpu < XT_MAX_CPUS);
	*time = event->time;
}

/* It takes over @capture, and lays the timeline that xt_trace_open() would. */
static int replay(struct xt_capture *capture, struct xt_error *err)
{
	struct xt_traced_host host = { 0 };
	struct xt_trace trace = { .options.capture.notes = make_checked_notes(),
				  .hosts = &host,
				  .host_count = 1,
				  .capture_count = 1 };

	int result = xt_traced_host_add(&host, capture)
			     ?: xt_traced_host_complete(&host, &trace.options.hints,
							&trace.options.capture.notes);
	assert(result == 0);
	host.clock = (struct xt_time_scale){ host.first_tsc, 0, host.cpu_khz, host.cpu_khz };
	trace.end_time = xt_time_scale_apply(&host.clock, host.last_tsc);

	for (int seeks = 0; result == 0 && seeks < 2; seeks++) {
		uint64_t time = 0;
		struct xt_range range = { seeks ? trace.end_time - trace.end_time / 4 : 0,
					  trace.end_time };

		result = xt_trace_replay(&trace, range,
					 &(struct xt_listener){ callback, &time, NULL }, err);
	}
	xt_traced_host_release(&host);
	return result;
}

/* Whether it was accepted, and the capture could be read by it. */
static bool use_index(const char *path, struct xt_span index)
{
	struct xt_capture *capture = calloc(1, sizeof(*capture));
	struct xt_error err = { 0 };

	assert(capture);
	int result = xt_source_open(&capture->source, path, &err);
	assert(result == 0);
	if (!xt_index_decode(index, &capture->source, &capture->scan)) {
		assert(!capture->scan.cpus && !capture->source.blocks);
		xt_capture_close(capture);
		return false;
	}

	result = xt_source_resume(&capture->source, &err);
	if (result)
		xt_capture_close(capture);
	else
		result = replay(capture, &err);
	if (result)
		check_error(&err);
	return result == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct memory_file file = create_capture();
	struct xt_buffer index = { 0 };
	bool is_changed = false;

	use_index(file.path, (struct xt_span){ data, size });

	/* Also as changes to the true index, so that the seeds outlive a change of its format. */
	encode_true_index(file.path, &index);
	for (size_t i = 0; i < xt_min(size, index.len); i++) {
		index.data[i] ^= data[i];
		is_changed |= data[i] != 0;
	}
	bool is_usable = use_index(file.path, xt_buffer_borrow(&index));
	assert(is_usable || is_changed);

	xt_buffer_release(&index);
	xt_close(&file.fd);
	return 0;
}
