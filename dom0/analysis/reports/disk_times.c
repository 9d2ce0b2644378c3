#include "dom0/analysis/reports/disk_times.h"

#include <stdlib.h>

enum {
	MAX_ROWS = 64 * 1024,
	OPEN_BITS = 16,
	OPEN_WAYS = 8,
	MINOR_BITS = 20,
	/* Sampling begins a little after tracing, and a few requests lie across its ends. */
	SPARE_REQUESTS = 2,
	SPARE_PERCENT = 2,
};

struct xt_open_request {
	uint64_t device; /* 0 if it is free */
	uint64_t sector;
	uint64_t time;
};

struct timed {
	bool is_begun;
	bool has_overlap; /* a request began before the last had ended */
	struct xt_durations durations;
};

struct channel {
	bool is_examined;
	const struct xt_sampled_device *device; /* or NULL */
	bool is_open;
	uint64_t time;
};

static const struct xtp_column columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "device", XTP_TEXT, XTP_KEY },
	{ "where", XTP_TEXT, XTP_KEY },
	{ "requests", XTP_COUNT, 0 },
	{ "mean", XTP_DURATION, XTP_COMPARED },
	{ "median", XTP_DURATION, 0 },
	{ "p90", XTP_DURATION, 0 },
	{ "p99", XTP_DURATION, XTP_RANKS | XTP_COMPARED },
	{ "max", XTP_DURATION, 0 },
	{ 0 },
};

void xt_disk_times_begin(struct xtp_run *run, struct xt_disk_times *times)
{
	times->channels = run->api->new_map(run, sizeof(struct channel), 16 * (size_t)MAX_ROWS);
	times->timed = run->api->new_map(run, sizeof(struct timed), MAX_ROWS);
}

static const char *describe(struct xtp_run *run, const struct xt_sampled_device *device,
			    const char *key)
{
	return device->item ? run->api->item(run, device->who.host, device->item - 1, key) : NULL;
}

static bool has_port(struct xtp_run *run, const struct xt_sampled_device *device, uint64_t port)
{
	char *end = NULL;

	for (const char *at = describe(run, device, "ports"); at;
	     at = *end == ',' ? end + 1 : NULL) {
		if (strtoull(at, &end, 10) == port)
			return true;
	}
	return false;
}

static struct channel *find_channel(struct xtp_run *run, struct xt_disk_times *times,
				    const struct xt_sampled_devices *devices, struct xtp_who who,
				    uint64_t port)
{
	struct channel *channel = run->api->find(times->channels, xtp_domain_key(who), port);

	if (channel && !channel->is_examined) {
		channel->is_examined = true;
		channel->device = xt_devices_find_list(run, devices, who);
		while (channel->device && !has_port(run, channel->device, port))
			channel->device = channel->device->next;
	}
	return channel && channel->device ? channel : NULL;
}

static void add_duration(struct xtp_run *run, struct xt_disk_times *times, struct timed *timed,
			 uint64_t ticks)
{
	if (!timed->is_begun)
		xt_durations_keep_histogram(run, &timed->durations, &times->histograms);
	timed->is_begun = true;
	xt_durations_add(run, &timed->durations, ticks);
}

static void add_signal(struct xtp_run *run, struct xt_disk_times *times,
		       const struct xt_sampled_devices *devices, const struct xtp_event *event)
{
	bool is_answer = !event->values[0];
	const uint64_t *guests_end = event->values + (is_answer ? 2 : 0);
	struct channel *channel =
		find_channel(run, times, devices,
			     (struct xtp_who){ event->running.host, guests_end[0] }, guests_end[1]);
	struct timed *timed =
		channel ? run->api->find(times->timed, xtp_domain_key(channel->device->who),
					 channel->device->number)
			: NULL;

	if (!timed)
		return;

	bool was_open = channel->is_open && channel->time >= times->known_from;
	if (is_answer && was_open)
		add_duration(run, times, timed, event->time - channel->time);
	timed->has_overlap |= !is_answer && was_open;
	channel->is_open = !is_answer;
	channel->time = event->time;
}

/* A request that is merged into another never ends, so the oldest of some places gives way. */
static struct xt_open_request *find_open(struct xt_disk_times *times, uint64_t device,
					 uint64_t sector)
{
	uint64_t hash = (sector + device * 0xc2b2ae3d27d4eb4f) * 0x9e3779b97f4a7c15;
	struct xt_open_request *ways = &times->open[hash >> (64 - OPEN_BITS)];
	struct xt_open_request *oldest = ways;

	for (struct xt_open_request *way = ways; way < ways + OPEN_WAYS; way++) {
		if (way->device == device && way->sector == sector)
			return way;
		oldest = way->time < oldest->time ? way : oldest;
	}
	return oldest;
}

static uint64_t make_block_key(uint16_t host, bool is_of_requests, uint64_t number)
{
	return (uint64_t)(host + 1) << 33 | (uint64_t)is_of_requests << 32 | (uint32_t)number;
}

static void add_block_event(struct xtp_run *run, struct xt_disk_times *times,
			    const struct xtp_event *event, enum xt_disk_time_want want)
{
	uint64_t device = make_block_key(event->node->who.host, want >= XT_WANT_REQUEST_BEGIN,
					 event->values[0]);
	uint64_t sector = event->values[1];

	times->open = times->open
			      ?: run->api->allocate(run, ((1 << OPEN_BITS) + OPEN_WAYS) *
								 sizeof(*times->open));
	if (!times->open)
		return;

	struct xt_open_request *open = find_open(times, device, sector);
	if (want == XT_WANT_BIO_BEGIN || want == XT_WANT_REQUEST_BEGIN) {
		*open = (struct xt_open_request){ device, sector, event->time };
	} else if (open->device == device && open->sector == sector) {
		struct timed *timed = run->api->find(times->timed, 0, device);

		if (timed && open->time >= times->known_from)
			add_duration(run, times, timed, event->time - open->time);
		*open = (struct xt_open_request){ 0 };
	}
}

void xt_disk_times_add(struct xtp_run *run, struct xt_disk_times *times,
		       const struct xt_sampled_devices *devices, const struct xtp_event *event,
		       enum xt_disk_time_want want)
{
	if (want == XT_WANT_SIGNAL && !event->node && xt_has_field(event, 3))
		add_signal(run, times, devices, event);
	/* A flush has no sectors by which its ends could be paired. */
	else if (want != XT_WANT_SIGNAL && event->node && !event->node->who.domain &&
		 event->values[2])
		add_block_event(run, times, event, want);
}

static void add_row(struct xtp_run *run, struct xtp_table **table,
		    const struct xt_sampled_device *device, const char *where,
		    const struct xt_durations *durations)
{
	*table = *table
			 ?: xt_add_table(run, "timed", "Requests that were timed one by one",
					 XTP_ROWS, columns);
	XT_ADD_ROW(run, *table, xtp_domain(device->who), xtp_text(device->name), xtp_text(where),
		   xtp_number(durations->count), xt_mean_cell(durations),
		   xt_percentile_cell(run, durations, 50), xt_percentile_cell(run, durations, 90),
		   xt_percentile_cell(run, durations, 99), xt_max_cell(durations));
}

static const struct timed *find_backing(struct xtp_run *run, struct xt_disk_times *times,
					const struct xt_sampled_device *device)
{
	const char *major = describe(run, device, "backing_major");
	uint64_t number = strtoull(major ?: "0", NULL, 10) << MINOR_BITS |
			  strtoull(describe(run, device, "backing_minor") ?: "0", NULL, 10);

	for (int is_of_requests = 1; major && times->open && is_of_requests >= 0;
	     is_of_requests--) {
		const struct timed *timed = run->api->find(
			times->timed, 0, make_block_key(device->who.host, is_of_requests, number));

		if (timed && timed->durations.count)
			return timed;
	}
	return NULL;
}

void xt_disk_times_report(struct xtp_run *run, struct xt_disk_times *times,
			  const struct xt_sampled_devices *devices)
{
	const struct xt_sampled_device *device;
	struct xtp_table *table = NULL;
	size_t batched = 0;

	for (size_t i = 0; (device = run->api->entry(devices->all, i, NULL)); i++) {
		if (device->type != XT_DISK_TYPE || !device->requests ||
		    !xt_device_covered_us(devices, device) ||
		    !run->api->is_chosen(run, device->who))
			continue;

		const struct timed *ring =
			run->api->find(times->timed, xtp_domain_key(device->who), device->number);
		const struct timed *backing = find_backing(run, times, device);
		uint64_t spare = SPARE_REQUESTS + device->requests * SPARE_PERCENT / 100;
		bool is_exact = ring && ring->durations.count && !ring->has_overlap &&
				ring->durations.count + spare >= device->requests;

		if (is_exact)
			add_row(run, &table, device, "ring", &ring->durations);
		batched += ring && ring->durations.count && !is_exact;
		if (backing)
			add_row(run, &table, device, device->backing, &backing->durations);
	}
	if (batched)
		run->api->note(
			run, "not-timed",
			"%zu disks had several requests at once, or lost events, so their signals do not time each request; an agent in dom0 can",
			batched);
	xt_note_missing_histograms(run, times->histograms);
}
