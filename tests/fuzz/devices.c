/* Any text as a guest's keys in xenstore, and any bytes after it as the indices of its rings. */
#include "dom0/devices/discovery.h"
#include "dom0/devices/sampler.h"
#include "formats/xentrace/record.h"
#include "tests/fuzz/support/checks.h"
#include "tests/unit/support/fake_xenstore.h"

static void read_rings(void *rest, struct xt_ring_read *reads, size_t count)
{
	XT_EACH (read, reads, count)
		read->is_read = xt_span_take(rest, &read->indices, sizeof(read->indices));
}

static void read_counters(XT_UNUSED const struct xt_device *device,
			  XT_UNUSED struct xt_device_counters *counters)
{
}

static void check_records(struct xt_buffer *records, const struct xt_device *device)
{
	for (size_t at = 0; at < records->len;) {
		const uint32_t *record = (const uint32_t *)(records->data + at);
		const struct xt_ring_sample *sample =
			(const struct xt_ring_sample *)xt_record_payload(record);
		uint32_t event = xt_header_event(*record);

		assert(xt_event_is_sample(event));
		if (event == XT_EVENT_DEVICE_DISK || event == XT_EVENT_DEVICE_TX)
			assert(sample->busy_percent <= 100 && sample->full_percent <= 100 &&
			       sample->max_in_flight <= device->queue_count * device->slots);
		at += xt_header_total_words(*record) * sizeof(*record);
	}
	xt_buffer_release(records);
}

static void sample(const struct xt_device *device, struct xt_span rest)
{
	struct xt_sampler *sampler = xt_sampler_create(
		&(struct xt_sampler_source){ read_rings, read_counters, &rest }, 1);
	struct xt_buffer records = { 0 };
	uint64_t now_ns = 1;

	assert(sampler && device->queue_count <= XT_DEVICE_MAX_QUEUES);
	xt_sampler_set_devices(sampler, device, 1);
	for (int i = 0; i < 100 && now_ns != UINT64_MAX; i++)
		now_ns = xt_sampler_step(sampler, now_ns, false, &records);
	check_records(&records, device);
	xt_sampler_destroy(sampler);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *keys = copy_text(data, size);
	size_t used = xt_min(strlen(keys) + 1, size);
	uint32_t numbers[XT_MAX_DEVICES_OF_KIND];

	for (enum xt_device_kind kind = XT_DEVICE_DISK; kind <= XT_DEVICE_NETWORK; kind++) {
		size_t count = xt_discovery_list((struct xt_xenstore *)keys, 5, kind, numbers);

		XT_EACH (number, numbers, count) {
			struct xt_device device = { 5, kind, *number };

			assert(number == numbers || number[-1] < *number);
			assert(strlen(xt_device_name(kind, 5, *number).text) >= strlen("hda"));
			if (xt_discovery_describe((struct xt_xenstore *)keys, &device))
				sample(&device, (struct xt_span){ data + used, size - used });
		}
	}
	free(keys);
	return 0;
}
