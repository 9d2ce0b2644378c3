#include "dom0/live/top_devices.h"

#include "dom0/state/device_sample.h"

/* Sleep after the last sample is charged to no device, and in a shorter period that can be most. */
#define MIN_JUDGED_NS (450 * XT_NS_PER_MS)
#define NS_PER_US 1000

static struct xt_top_device *find_or_add(struct xt_top_devices *devices,
					 const struct xt_device_sample *sample)
{
	uint64_t key = xt_device_key(sample->domain, sample->kind, sample->device);
	size_t low = 0;

	for (size_t high = devices->count; low < high;) {
		size_t middle = (low + high) / 2;
		struct xt_top_device *device = &devices->list[middle];
		uint64_t other = xt_device_key(device->domain, device->kind, device->number);

		if (other == key)
			return device;
		if (other < key)
			low = middle + 1;
		else
			high = middle;
	}
	if (!xt_array_grow(&devices->list, devices->count, sizeof(*devices->list)))
		return NULL;

	struct xt_top_device *device = &devices->list[low];
	memmove(device + 1, device, (devices->count++ - low) * sizeof(*device));
	*device = (struct xt_top_device){ sample->domain, sample->kind, sample->device };
	return device;
}

static void add_sample(struct xt_top_io *io, const struct xt_device_sample *sample)
{
	if (sample->event == XT_EVENT_DEVICE_RX)
		io->received += sample->requests;
	else
		io->requests += sample->requests;
	io->in_flight_us += sample->in_flight_us;
	io->busy_samples += sample->busy_samples;
	io->stuck_us = xt_max(io->stuck_us, sample->stuck_us);
	io->in_bytes += sample->in_bytes;
	io->out_bytes += sample->out_bytes;
	io->bytes_us += sample->event == XT_EVENT_DEVICE_BYTES ? sample->duration_us : 0;
	io->faults += sample->event == XT_EVENT_DEVICE_FAULT;
}

bool xt_top_devices_follow(struct xt_top_devices *devices, const uint32_t *record)
{
	struct xt_device_sample sample;

	if (!xt_device_sample_decode(record, &sample))
		return true;
	if (sample.event == XT_EVENT_DEVICE_PERIOD) {
		devices->sampled_us += sample.duration_us;
		return true;
	}

	struct xt_top_device *device = find_or_add(devices, &sample);
	if (!device)
		return false;
	if (sample.event == XT_EVENT_DEVICE_CONNECTION || sample.event == XT_EVENT_DEVICE_FAULT) {
		device->is_faulty = sample.event == XT_EVENT_DEVICE_FAULT;
		device->is_unplugged = !sample.is_connected && !device->is_faulty;
	}
	add_sample(&device->period, &sample);
	add_sample(&device->total, &sample);
	return true;
}

void xt_top_devices_begin_period(struct xt_top_devices *devices, const struct xt_domains *domains)
{
	size_t kept = 0;

	XT_EACH (device, devices->list, devices->count) {
		const struct xt_known_domain *domain =
			xt_domains_find(domains, device->domain, UINT64_MAX);

		device->period = (struct xt_top_io){ .faults = device->is_faulty };
		if (!device->is_unplugged && !(domain && xt_kv_borrow_text(domain->item, "ended")))
			devices->list[kept++] = *device;
	}
	devices->count = kept;
	devices->sampled_us = 0;
}

bool xt_top_devices_cast_doubt(const struct xt_top_sample *sample, const struct xt_top_row *row)
{
	const struct xt_top_host *period = &sample->period;

	if (strcmp(row->verdict.word, "asleep") != 0 && strcmp(row->verdict.word, "served") != 0)
		return false;
	XT_EACH (device, row->devices, row->device_count) {
		if (device->period.faults || period->sampled_us * NS_PER_US < period->ns / 2 ||
		    (device->period.in_flight_us && period->ns < MIN_JUDGED_NS))
			return true;
	}
	return false;
}
