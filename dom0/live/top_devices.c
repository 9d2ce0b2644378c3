#include "dom0/live/top_devices.h"

#include "dom0/state/device_sample.h"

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
	io->fault_us += sample->event == XT_EVENT_DEVICE_FAULT ? xt_max(sample->duration_us, 1) : 0;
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
	if (sample.event == XT_EVENT_DEVICE_CONNECTION)
		device->is_unplugged = !sample.is_connected;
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

		device->period = (struct xt_top_io){ 0 };
		if (!device->is_unplugged && !(domain && xt_kv_borrow_text(domain->item, "ended")))
			devices->list[kept++] = *device;
	}
	devices->count = kept;
	devices->sampled_us = 0;
}
