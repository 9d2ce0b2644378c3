#include "dom0/devices/discovery.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/devices/backing.h"
#include "formats/base/clock.h"

enum {
	STATE_CONNECTED = 4,
	/* Of a ring of one page. Each doubling of a disk's pages doubles them. */
	DISK_SLOTS = 32,
	NETWORK_SLOTS = 256,
	MAX_PAGES = 256,
};

struct folder {
	struct xt_xenstore *store;
	char path[96];
};

static struct folder find_frontends(struct xt_xenstore *store, uint16_t domain,
				    enum xt_device_kind kind)
{
	struct folder folder = { store };

	snprintf(folder.path, sizeof(folder.path), "/local/domain/%u/device/%s", domain,
		 kind == XT_DEVICE_DISK ? "vbd" : "vif");
	return folder;
}

XT_PRINTF(2, 3) static struct folder enter(struct folder folder, const char *format, ...)
{
	size_t len = strlen(folder.path);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(folder.path + len, sizeof(folder.path) - len, format, arguments);
	va_end(arguments);
	return folder;
}

static struct folder find_backend(struct xt_xenstore *store, const struct xt_device *device)
{
	return enter((struct folder){ store }, "/local/domain/%u/backend/%s/%u/%u",
		     device->backend_domain, device->backend, device->domain, device->number);
}

/* @text is empty if there is no such key. */
static void read_text(const struct folder *folder, const char *key, char *text, size_t size)
{
	char *value = xt_xenstore_read(folder->store, "%s/%s", folder->path, key);

	snprintf(text, size, "%s", value ?: "");
	free(value);
}

static bool read_number(const struct folder *folder, const char *key, uint32_t *number)
{
	char text[16];
	uint64_t value = 0;

	read_text(folder, key, text, sizeof(text));
	if (!xt_parse_decimal(text, UINT32_MAX, &value))
		return false;
	*number = value;
	return true;
}

static int compare_numbers(const void *first, const void *second)
{
	uint32_t a = *(const uint32_t *)first;
	uint32_t b = *(const uint32_t *)second;

	return (a > b) - (a < b);
}

size_t xt_discovery_list(struct xt_xenstore *store, uint16_t domain, enum xt_device_kind kind,
			 uint32_t numbers[XT_MAX_DEVICES_OF_KIND])
{
	unsigned int name_count = 0;
	char **names =
		xt_xenstore_list(store, find_frontends(store, domain, kind).path, &name_count);
	size_t count = 0;

	for (size_t i = 0; i < name_count && count < XT_MAX_DEVICES_OF_KIND; i++) {
		uint64_t number = 0;

		if (xt_parse_decimal(names[i], UINT32_MAX, &number))
			numbers[count++] = number;
	}
	free(names);
	return xt_array_sort_unique(numbers, count, sizeof(*numbers), compare_numbers);
}

uint32_t xt_discovery_read_state(struct xt_xenstore *store, const struct xt_device *device)
{
	const struct folder backend = find_backend(store, device);
	uint32_t state = 0;

	read_number(&backend, "state", &state);
	return state;
}

/* Returns 0 for a ring of one page that is not numbered. Keys of another driver's may remain. */
static uint32_t count_pages(const struct folder *frontend)
{
	uint32_t number = 0;

	if (read_number(frontend, "ring-page-order", &number))
		return number < 32 ? 1U << number : UINT32_MAX;
	return read_number(frontend, "num-ring-pages", &number) ? number : 0;
}

static bool read_queue(const struct folder *queue, struct xt_device *device, uint32_t number,
		       uint32_t pages)
{
	uint32_t *grant = &device->grants[number];

	if (device->kind == XT_DEVICE_NETWORK)
		return read_number(queue, "tx-ring-ref", grant) &&
		       read_number(queue, "rx-ring-ref", grant + device->queue_count);
	read_number(queue, "event-channel", &device->ports[number]);
	return (pages && read_number(queue, "ring-ref0", grant)) ||
	       (pages <= 1 && read_number(queue, "ring-ref", grant));
}

static bool read_rings(const struct folder *frontend, struct xt_device *device)
{
	uint32_t pages = device->kind == XT_DEVICE_DISK ? count_pages(frontend) : 0;
	const struct folder backend = find_backend(frontend->store, device);
	uint32_t max_queues = 1;

	device->queue_count = 1;
	/* A guest that claimed more than its backend serves would slow every guest's sampling. */
	if (read_number(frontend, "multi-queue-num-queues", &device->queue_count))
		read_number(&backend, "multi-queue-max-queues", &max_queues);
	if (!device->queue_count ||
	    device->queue_count > xt_min(max_queues, XT_DEVICE_MAX_QUEUES) || pages > MAX_PAGES)
		return false;
	device->slots =
		device->kind == XT_DEVICE_DISK ? DISK_SLOTS * xt_max(pages, 1) : NETWORK_SLOTS;
	for (uint32_t i = 0; i < device->queue_count; i++) {
		const struct folder queue =
			device->queue_count == 1 ? *frontend : enter(*frontend, "/queue-%u", i);

		if (!read_queue(&queue, device, i, pages))
			return false;
	}
	return true;
}

static void read_backing(struct xt_xenstore *store, struct xt_device *device)
{
	const struct folder backend = find_backend(store, device);
	char physical[32];
	char params[1024];

	read_text(&backend, "physical-device", physical, sizeof(physical));
	read_text(&backend, "params", params, sizeof(params));
	xt_backing_find("", device, physical, params);
}

bool xt_discovery_describe(struct xt_xenstore *store, struct xt_device *device)
{
	const struct folder frontend =
		enter(find_frontends(store, device->domain, device->kind), "/%u", device->number);
	char text[sizeof(frontend.path)];
	char backend_domain[6];

	read_text(&frontend, "backend", text, sizeof(text));
	if (sscanf(text, "/local/domain/%5[0-9]/backend/%15[a-z0-9]/", backend_domain,
		   device->backend) != 2)
		return false;
	device->backend_domain = strtoul(backend_domain, NULL, 10);
	device->state = xt_discovery_read_state(store, device);
	if (!device->state)
		return false;

	if (device->backend_domain)
		device->not_sampled = "its backend is in a driver domain";
	else if (device->state != STATE_CONNECTED)
		device->not_sampled = "no PV driver had connected it";
	else if (!read_rings(&frontend, device))
		device->not_sampled = "its guest's keys in xenstore name no rings";
	if (device->not_sampled) {
		device->queue_count = 0;
		/* Most guests have a CD drive, which is empty and never connected. */
		read_text(&frontend, "device-type", text, sizeof(text));
		device->is_unused = strcmp(text, "cdrom") == 0;
		return true;
	}
	if (device->kind == XT_DEVICE_DISK)
		read_backing(store, device);
	device->first_counters.read_ns = xt_monotonic_ns();
	xt_backing_read_counters("", device, &device->first_counters);
	return true;
}
