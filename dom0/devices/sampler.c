#include "dom0/devices/sampler.h"

#include <stdlib.h>

#include "dom0/devices/ring_meter.h"

#define MIN_TICK_NS (10 * XT_NS_PER_MS)
#define MIN_IDLE_TICK_NS (100 * XT_NS_PER_MS)
#define MAX_IDLE_TICK_NS XT_NS_PER_S
/* Together these allow 10,000 readings a second. */
#define TICK_NS_PER_RING 133000
#define IDLE_TICK_NS_PER_RING 400000
#define IDLE_AFTER_NS (2 * XT_NS_PER_S)
/* One reading must not stand for longer than this, as after we were stopped. */
#define MAX_SPAN_NS (2 * XT_NS_PER_S)
#define COUNTERS_INTERVAL_NS XT_NS_PER_S

enum {
	/* Each costs three files of sysfs. */
	COUNTERS_IN_PERIOD = 25,
};

struct sampled {
	uint64_t read_ns;   /* 0 before the first reading */
	uint64_t worked_ns; /* 0 if it never has */
	bool is_doubted;
	bool was_doubted; /* in its last edition */
	bool has_moved;	  /* since its counters were read */
	bool was_idle;	  /* at some time since then */
	struct xt_ring_sums sums[2];
	struct xt_device_counters counters;
	struct xt_device device;
	struct xt_ring_state rings[];
};

struct xt_sampler {
	struct xt_sampler_source source;
	unsigned int seed;
	struct sampled **all;
	size_t count;
	struct sampled **working;
	size_t working_count;
	struct xt_ring_read *reads;
	size_t ring_count;

	uint64_t stepped_ns;
	uint64_t idle_due_ns;
	uint64_t period_began_ns; /* 0 while there is no device */
	size_t next_counted;
	struct xt_buffer news; /* records that wait for the period's end */
};

struct xt_sampler *xt_sampler_create(const struct xt_sampler_source *source, uint64_t seed)
{
	struct xt_sampler *sampler = calloc(1, sizeof(*sampler));

	if (sampler)
		*sampler = (struct xt_sampler){ *source, seed };
	return sampler;
}

static void release_lists(struct xt_sampler *sampler)
{
	free(sampler->all);
	free(sampler->working);
	free(sampler->reads);
}

void xt_sampler_destroy(struct xt_sampler *sampler)
{
	if (!sampler)
		return;
	for (size_t i = 0; i < sampler->count; i++)
		free(sampler->all[i]);
	release_lists(sampler);
	xt_buffer_release(&sampler->news);
	free(sampler);
}

static uint32_t find_event(const struct xt_device *device, size_t direction)
{
	return device->kind == XT_DEVICE_DISK ? XT_EVENT_DEVICE_DISK
					      : XT_EVENT_DEVICE_TX + direction;
}

static size_t count_directions(const struct xt_device *device)
{
	return device->kind == XT_DEVICE_NETWORK ? 2 : 1;
}

static void flush_rings(struct sampled *each, struct xt_buffer *records)
{
	for (size_t i = 0; i < count_directions(&each->device); i++)
		xt_ring_sums_flush(&each->sums[i], find_event(&each->device, i), &each->device,
				   records);
}

static void note_connection(struct xt_sampler *sampler, struct sampled *each, bool is_connected)
{
	const struct xt_device *device = &each->device;
	const struct xt_connection_sample sample = { device->domain, device->kind, device->number,
						     is_connected };

	flush_rings(each, &sampler->news);
	xt_sample_encode(&sampler->news, XT_EVENT_DEVICE_CONNECTION, &sample, sizeof(sample));
}

static void drop(struct xt_sampler *sampler, struct sampled *each)
{
	if (each->read_ns && !each->is_doubted)
		note_connection(sampler, each, false);
	free(each);
}

/* It takes over @old, which may be NULL. */
static struct sampled *renew(struct xt_sampler *sampler, struct sampled *old,
			     const struct xt_device *device)
{
	if (old && old->device.edition == device->edition)
		return old;

	struct sampled *each =
		calloc(1, sizeof(*each) + xt_device_ring_count(device) * sizeof(*each->rings));
	if (each) {
		each->device = *device;
		each->counters = device->first_counters;
		each->was_doubted = old && old->is_doubted;
	}
	if (old)
		drop(sampler, old);
	return each;
}

int xt_sampler_set_devices(struct xt_sampler *sampler, const struct xt_device *devices,
			   size_t count)
{
	struct xt_sampler lists = { 0 };
	size_t old = 0;

	XT_EACH (device, devices, count)
		lists.ring_count += xt_device_ring_count(device);
	lists.all = calloc(count + 1, sizeof(struct sampled *));
	lists.working = calloc(count + 1, sizeof(struct sampled *));
	lists.reads = calloc(lists.ring_count + 1, sizeof(*lists.reads));
	if (!lists.all || !lists.working || !lists.reads) {
		release_lists(&lists);
		return -ENOMEM;
	}
	XT_EACH (device, devices, count) {
		if (!device->queue_count)
			continue;
		while (old < sampler->count &&
		       xt_device_key(&sampler->all[old]->device) < xt_device_key(device))
			drop(sampler, sampler->all[old++]);

		bool is_known = old < sampler->count &&
				xt_device_key(&sampler->all[old]->device) == xt_device_key(device);
		lists.all[lists.count] =
			renew(sampler, is_known ? sampler->all[old++] : NULL, device);
		lists.count += lists.all[lists.count] != NULL;
	}
	while (old < sampler->count)
		drop(sampler, sampler->all[old++]);
	release_lists(sampler);
	sampler->all = lists.all;
	sampler->count = lists.count;
	sampler->working = lists.working;
	sampler->working_count = 0;
	sampler->reads = lists.reads;
	sampler->ring_count = lists.ring_count;
	sampler->idle_due_ns = 0;
	return 0;
}

static int compare_with_sampled(const void *device, const void *entry)
{
	uint64_t first = xt_device_key(device);
	uint64_t second = xt_device_key(&(*(struct sampled *const *)entry)->device);

	return (first > second) - (first < second);
}

bool xt_sampler_doubts(const struct xt_sampler *sampler, const struct xt_device *device)
{
	struct sampled **found = sampler->count
					 ? bsearch(device, sampler->all, sampler->count,
						   sizeof(struct sampled *), compare_with_sampled)
					 : NULL;

	return found && (*found)->is_doubted;
}

/* A device that is being unplugged fails once too, so only a second time is its guest's fault. */
static void doubt(struct xt_sampler *sampler, struct sampled *each, enum xt_device_fault fault)
{
	const struct xt_device *device = &each->device;
	const struct xt_fault_sample sample = { device->domain, device->kind, device->number,
						fault };

	each->is_doubted = true;
	if (each->read_ns)
		note_connection(sampler, each, false);
	if (each->was_doubted)
		xt_sample_encode(&sampler->news, XT_EVENT_DEVICE_FAULT, &sample, sizeof(sample));
}

static void take_readings(struct xt_sampler *sampler, struct sampled *each,
			  const struct xt_ring_read *reads, uint64_t now_ns)
{
	const struct xt_device *device = &each->device;
	uint64_t since_ns = now_ns - each->read_ns > MAX_SPAN_NS ? 0 : each->read_ns;
	struct xt_ring_reading readings[2];

	XT_EACH (read, reads, xt_device_ring_count(device)) {
		if (!read->is_read)
			return doubt(sampler, each, XT_DEVICE_UNREADABLE);
	}
	for (size_t i = 0; i < count_directions(device); i++) {
		readings[i] = (struct xt_ring_reading){ find_event(device, i), device,
							reads + i * device->queue_count, now_ns,
							since_ns };
		if (!xt_ring_reading_is_possible(&readings[i],
						 each->rings + i * device->queue_count))
			return doubt(sampler, each, XT_DEVICE_NONSENSE);
	}
	if (!each->read_ns)
		note_connection(sampler, each, true);
	each->read_ns = now_ns;
	for (size_t i = 0; i < count_directions(device); i++) {
		if (xt_ring_sums_add(&each->sums[i], &readings[i],
				     each->rings + i * device->queue_count)) {
			each->worked_ns = now_ns;
			each->has_moved = true;
		}
	}
}

/* Returns how many rings the devices have that are still at work. */
static size_t read_devices(struct xt_sampler *sampler, struct sampled **list, size_t count,
			   uint64_t now_ns)
{
	struct xt_ring_read *read = sampler->reads;
	size_t working_rings = 0;

	for (size_t i = 0; i < count; i++) {
		const struct xt_device *device = &list[i]->device;

		for (size_t ring = 0; !list[i]->is_doubted && ring < xt_device_ring_count(device);
		     ring++)
			*read++ = (struct xt_ring_read){ device->domain,
							 .grant = device->grants[ring] };
	}
	sampler->source.read_rings(sampler->source.context, sampler->reads, read - sampler->reads);

	read = sampler->reads;
	sampler->working_count = 0;
	for (size_t i = 0; i < count; i++) {
		struct sampled *each = list[i];

		if (each->is_doubted)
			continue;
		take_readings(sampler, each, read, now_ns);
		read += xt_device_ring_count(&each->device);
		if (each->is_doubted || !each->worked_ns ||
		    now_ns - each->worked_ns >= IDLE_AFTER_NS)
			continue;
		sampler->working[sampler->working_count++] = each;
		working_rings += xt_device_ring_count(&each->device);
	}
	return working_rings;
}

static void add_counters(struct xt_sampler *sampler, struct sampled *each, uint64_t now_ns,
			 struct xt_buffer *records)
{
	const struct xt_device *device = &each->device;
	const struct xt_device_counters was = each->counters;
	struct xt_device_counters *now = &each->counters;
	uint32_t duration_us = xt_sample_us(now_ns - xt_min(was.read_ns, now_ns));

	*now = (struct xt_device_counters){ now_ns };
	sampler->source.read_counters(device, now);

	const struct xt_bytes_sample bytes = { device->domain,
					       device->kind,
					       device->number,
					       duration_us,
					       now->in_bytes - was.in_bytes,
					       now->out_bytes - was.out_bytes };
	const struct xt_backing_sample backing = { device->domain,
						   xt_min(now->in_flight, UINT16_MAX),
						   device->number,
						   duration_us,
						   now->requests - was.requests,
						   now->in_flight_ms - was.in_flight_ms };
	if (was.has_bytes && now->has_bytes && now->in_bytes >= was.in_bytes &&
	    now->out_bytes >= was.out_bytes)
		xt_sample_encode(records, XT_EVENT_DEVICE_BYTES, &bytes, sizeof(bytes));
	/* What others did with the backing device while this one was idle says nothing of it. */
	if (was.has_backing && now->has_backing && !each->was_idle)
		xt_sample_encode(records, XT_EVENT_DEVICE_BACKING, &backing, sizeof(backing));
	each->has_moved = each->was_idle = false;
}

static void add_due_counters(struct xt_sampler *sampler, uint64_t now_ns, bool is_last,
			     struct xt_buffer *records)
{
	size_t left = is_last ? SIZE_MAX : COUNTERS_IN_PERIOD;
	size_t first = sampler->next_counted;

	for (size_t i = 0; i < sampler->count; i++) {
		struct sampled *each = sampler->all[(first + i) % sampler->count];

		if (!each->has_moved && now_ns - each->worked_ns >= IDLE_AFTER_NS) {
			each->counters.read_ns = now_ns;
			each->was_idle = true;
		} else if (left && each->has_moved &&
			   (is_last || now_ns >= each->counters.read_ns + COUNTERS_INTERVAL_NS)) {
			add_counters(sampler, each, now_ns, records);
			sampler->next_counted = (first + i + 1) % sampler->count;
			left--;
		}
	}
}

static void end_period(struct xt_sampler *sampler, uint64_t now_ns, bool is_last,
		       struct xt_buffer *records)
{
	const struct xt_period_sample period = { xt_sample_us(now_ns - sampler->period_began_ns),
						 sampler->ring_count };

	xt_sample_encode(records, XT_EVENT_DEVICE_PERIOD, &period, sizeof(period));
	xt_buffer_add(records, sampler->news.data, sampler->news.len);
	xt_buffer_release(&sampler->news);
	for (size_t i = 0; i < sampler->count; i++)
		flush_rings(sampler->all[i], records);
	add_due_counters(sampler, now_ns, is_last, records);
	sampler->period_began_ns = sampler->count ? now_ns : 0;
}

/* A period's records get the time at which they arrive, so those of one long ago must not. */
static void abandon_period(struct xt_sampler *sampler)
{
	for (size_t i = 0; i < sampler->count; i++) {
		memset(sampler->all[i]->sums, 0, sizeof(sampler->all[i]->sums));
		sampler->all[i]->counters = (struct xt_device_counters){ 0 };
	}
	sampler->period_began_ns = 0;
}

static uint64_t vary(struct xt_sampler *sampler, uint64_t mean_ns)
{
	return mean_ns / 2 + mean_ns * (rand_r(&sampler->seed) % 1024) / 1024;
}

uint64_t xt_sampler_step(struct xt_sampler *sampler, uint64_t now_ns, bool is_last,
			 struct xt_buffer *records)
{
	if (!sampler->count && !sampler->period_began_ns)
		return UINT64_MAX;
	if (sampler->period_began_ns && now_ns - sampler->stepped_ns > MAX_SPAN_NS)
		abandon_period(sampler);
	sampler->period_began_ns = sampler->period_began_ns ?: now_ns;
	sampler->stepped_ns = now_ns;

	bool reads_all = is_last || now_ns >= sampler->idle_due_ns;
	size_t working_rings =
		reads_all ? read_devices(sampler, sampler->all, sampler->count, now_ns)
			  : read_devices(sampler, sampler->working, sampler->working_count, now_ns);
	uint64_t idle_tick_ns = (sampler->ring_count - working_rings) * IDLE_TICK_NS_PER_RING;
	uint64_t tick_ns =
		xt_min(xt_max(working_rings * TICK_NS_PER_RING, MIN_TICK_NS), XT_SAMPLER_PERIOD_NS);

	if (reads_all)
		sampler->idle_due_ns =
			now_ns + vary(sampler, xt_min(xt_max(idle_tick_ns,
							     xt_max(MIN_IDLE_TICK_NS, tick_ns)),
						      MAX_IDLE_TICK_NS));
	if (now_ns - sampler->period_began_ns >= (is_last ? 1 : XT_SAMPLER_PERIOD_NS))
		end_period(sampler, now_ns, is_last, records);
	if (working_rings)
		return now_ns + vary(sampler, tick_ns);
	return xt_min(sampler->idle_due_ns, now_ns + XT_SAMPLER_PERIOD_NS);
}
