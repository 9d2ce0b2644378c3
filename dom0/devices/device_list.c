#include "dom0/devices/device_list.h"

#include <stdio.h>
#include <stdlib.h>

/* The list that is being made, and how far the old one has been passed. */
struct update {
	struct xt_device_list *list;
	struct xt_device *devices;
	size_t count;
	size_t old;
	bool oom;
};

static void add_device(struct update *update, struct xt_device device)
{
	struct xt_device_list *list = update->list;

	while (update->old < list->count &&
	       xt_device_key(&list->devices[update->old]) < xt_device_key(&device))
		update->old++;

	const struct xt_device *old =
		update->old < list->count &&
				xt_device_key(&list->devices[update->old]) == xt_device_key(&device)
			? &list->devices[update->old]
			: NULL;
	if (old && old->state && old->state == xt_discovery_read_state(list->store, old)) {
		device = *old;
	} else {
		/* One that is closing counts as gone, so that its last record still has its rings.
		 */
		if (!xt_discovery_describe(list->store, &device) ||
		    (old && old->queue_count && device.not_sampled))
			return;
		device.edition = ++list->edition;
		device.is_late = list->has_listed;
		device.not_sampled = device.not_sampled ?: list->not_sampled;
		device.queue_count = device.not_sampled ? 0 : device.queue_count;
	}
	update->oom |= !XT_APPEND(update->devices, update->count, device);
}

static void add_domain(struct update *update, uint16_t domain)
{
	uint32_t numbers[XT_MAX_DEVICES_OF_KIND];

	for (enum xt_device_kind kind = XT_DEVICE_DISK; kind <= XT_DEVICE_NETWORK; kind++) {
		size_t count = xt_discovery_list(update->list->store, domain, kind, numbers);

		XT_EACH (number, numbers, count)
			add_device(update, (struct xt_device){ domain, kind, *number });
	}
}

static void find_gone(struct xt_device_list *list, const struct update *update)
{
	size_t at = 0;

	XT_EACH (old, list->devices, list->count) {
		while (at < update->count &&
		       xt_device_key(&update->devices[at]) < xt_device_key(old))
			at++;
		if (at == update->count ||
		    xt_device_key(&update->devices[at]) != xt_device_key(old))
			(void)XT_APPEND(list->gone, list->gone_count, *old);
	}
}

bool xt_device_list_update(struct xt_device_list *list)
{
	struct update update = { list };
	uint64_t old_edition = list->edition;
	struct xt_domain domain = { 0 };
	int result = 0;

	while (!*list->stop && !(result = xt_xenstore_list_domain(list->store, list->xen,
								  domain.id + 1, &domain))) {
		if (!domain.is_dying && !domain.shutdown)
			add_domain(&update, domain.id);
	}
	if (result != -ENOENT || update.oom) {
		free(update.devices);
		return false;
	}

	bool has_changed = list->edition != old_edition || list->count != update.count;
	list->has_listed = true;
	find_gone(list, &update);
	free(list->devices);
	list->devices = update.devices;
	list->count = update.count;
	return has_changed;
}

static void add_rings(struct xt_kv *item, const struct xt_device *device)
{
	struct xt_buffer ports = { 0 };

	xt_kv_add_number(item, "queues", device->queue_count);
	xt_kv_add_number(item, "slots", device->slots);
	for (size_t i = 0; device->kind == XT_DEVICE_DISK && i < device->queue_count; i++)
		xt_buffer_printf(&ports, "%s%u", i ? "," : "", device->ports[i]);
	if (ports.len)
		xt_kv_add_text(item, "ports", xt_buffer_borrow_text(&ports));
	xt_buffer_release(&ports);
	if (*device->store)
		xt_kv_add_text(item, "store", device->store);
	if (!device->backing_major)
		return;
	xt_kv_add_text(item, "backing", device->backing);
	xt_kv_add_number(item, "backing_major", device->backing_major);
	xt_kv_add_number(item, "backing_minor", device->backing_minor);
}

static void publish(struct xt_metadata *metadata, const struct xt_device *device, bool is_gone)
{
	struct xt_kv item = { 0 };
	char key[64];

	if (device->is_unused)
		return;
	xt_kv_add_text(&item, "kind", "device");
	xt_kv_add_number(&item, "domain", device->domain);
	xt_kv_add_text(&item, "type", device->kind == XT_DEVICE_DISK ? "disk" : "network");
	xt_kv_add_number(&item, "device", device->number);
	xt_kv_add_text(&item, "name",
		       xt_device_name(device->kind, device->domain, device->number).text);
	xt_kv_add_text(&item, "backend", device->backend);
	if (is_gone || device->is_late)
		xt_kv_add_number(&item, "transient", 1);
	if (device->not_sampled)
		xt_kv_add_text(&item, "not_sampled", device->not_sampled);
	else
		add_rings(&item, device);
	snprintf(key, sizeof(key), "device %u %u %u", device->domain, device->kind, device->number);
	xt_metadata_put(metadata, key, &item, is_gone);
	xt_kv_release(&item);
}

void xt_device_list_publish(struct xt_device_list *list, struct xt_metadata *metadata)
{
	if (metadata) {
		xt_metadata_begin_batch(metadata);
		XT_EACH (device, list->gone, list->gone_count)
			publish(metadata, device, true);
		XT_EACH (device, list->devices, list->count) {
			if (device->edition > list->published_edition)
				publish(metadata, device, false);
		}
		xt_metadata_end_batch(metadata);
	}
	list->published_edition = list->edition;
	free(list->gone);
	list->gone = NULL;
	list->gone_count = 0;
}

void xt_device_list_release(struct xt_device_list *list)
{
	free(list->devices);
	free(list->gone);
}
