#include "dom0/analysis/reports/devices.h"

#include <stdlib.h>

enum {
	MAX_DEVICES = 256 * 1024,
	/* The mean's standard error is about one over the root of this count. */
	MIN_BUSY_SAMPLES = 10,
	/* Linux counts some devices' times in ticks of up to 10 ms. */
	MIN_BACKING_REQUESTS = 5,
	MIN_BACKING_MS = 100,
	/* Less than this between the ring's latency and the device's is the backend's usual work.
	 */
	MIN_DOM0_DELAY_US = 2000,
	SHARERS_IN_TEXT = 3,
	NOTES_OF_KIND = 3,
	FIELD_TYPE = 2,
	FAULT_NONSENSE = 1,
};

static struct xt_sampled_device *find(struct xtp_run *run, struct xt_sampled_devices *devices,
				      struct xtp_who who, uint64_t type, uint32_t number)
{
	struct xt_sampled_device *device =
		who.domain < XTP_IDLE && type < XT_DEVICE_TYPES
			? run->api->find(devices->all, xtp_domain_key(who), type << 32 | number)
			: NULL;

	if (!device || device->name)
		return device;

	struct xt_sampled_device **list = run->api->find(devices->lists, xtp_domain_key(who), 0);
	*device = (struct xt_sampled_device){ list ? *list : NULL, who, type, number,
					      xt_format(run, "%" PRIu32, number) };
	if (list)
		*list = device;
	return device;
}

static void read_item(struct xtp_run *run, struct xt_sampled_devices *devices, uint16_t host,
		      size_t place)
{
	const char *(*item)(struct xtp_run *, uint16_t, size_t, const char *) = run->api->item;
	const char *type = item(run, host, place, "type") ?: "";
	const char *not_sampled = item(run, host, place, "not_sampled");
	unsigned long domain = strtoul(item(run, host, place, "domain") ?: "-1", NULL, 10);
	struct xt_sampled_device *device =
		find(run, devices, (struct xtp_who){ host, xt_smaller(domain, XTP_IDLE) },
		     !strcmp(type, "disk")	? XT_DISK_TYPE
		     : !strcmp(type, "network") ? XT_NETWORK_TYPE
						: XT_DEVICE_TYPES,
		     strtoul(item(run, host, place, "device") ?: "0", NULL, 10));

	/* A device is also described before it connects, and after it has closed. */
	if (!device || (not_sampled && device->item && !device->not_sampled))
		return;
	device->item = place + 1;
	device->not_sampled = not_sampled;
	device->is_transient = item(run, host, place, "transient");
	device->name = item(run, host, place, "name") ?: device->name;
	device->backend = item(run, host, place, "backend");
	device->backing = item(run, host, place, "backing");
	device->store = item(run, host, place, "store");
}

void xt_devices_begin(struct xtp_run *run, struct xt_sampled_devices *devices)
{
	const char *kind;

	devices->all = run->api->new_map(run, sizeof(struct xt_sampled_device), MAX_DEVICES);
	devices->lists = run->api->new_map(run, sizeof(struct xt_sampled_device *), MAX_DEVICES);
	devices->hosts = run->api->allocate(run, run->trace->host_count * sizeof(*devices->hosts));
	for (size_t host = 0; devices->hosts && host < run->trace->host_count; host++) {
		for (size_t place = 0; (kind = run->api->item(run, host, place, "kind")); place++) {
			if (strcmp(kind, "device") == 0)
				read_item(run, devices, host, place);
		}
	}
}

static void add_rings(const struct xtp_trace *trace, struct xt_sampled_device *device,
		      const struct xtp_event *event, uint64_t period_us)
{
	const uint64_t *values = event->values;

	device->requests += values[XT_RING_REQUESTS];
	device->in_flight_us += values[XT_RING_IN_FLIGHT_US];
	device->busy_us += period_us * xt_smaller(values[XT_RING_BUSY_PERCENT], 100) / 100;
	device->full_us += period_us * xt_smaller(values[XT_RING_FULL_PERCENT], 100) / 100;
	device->busy_samples += values[XT_RING_BUSY_SAMPLES];
	device->stuck_us = xt_larger(device->stuck_us, values[XT_RING_STUCK_US]);
	device->uncompared_us += values[XT_RING_IN_FLIGHT_US];
	device->uncompared_span_us += period_us;

	/* In its last period it ends before the event, so the start that was found first stays. */
	uint64_t from = xt_excess(event->time, xt_ticks_of_us(trace, values[XT_RING_STUCK_US]));
	if (!device->stuck_from || from > device->stuck_from + xt_ticks_of_us(trace, period_us) ||
	    values[XT_RING_STUCK_US] <= period_us)
		device->stuck_from = from;
	device->stuck_from = xt_smaller(device->stuck_from, from);
}

static void add_backing(struct xt_sampled_device *device, const uint64_t *values)
{
	struct xtp_cell part = xt_ratio(xt_smaller(values[4], device->uncompared_span_us),
					device->uncompared_span_us);

	device->has_backing = true;
	device->backing_requests += values[2];
	device->backing_ms += values[3];
	device->compared_us += (uint64_t)(part.real * (double)device->uncompared_us);
	device->uncompared_us = device->uncompared_span_us = 0;
}

/* Until an event says otherwise, a device has been connected since the range began. */
static void follow_connection(struct xt_sampled_device *device, const struct xt_sampled_host *host,
			      bool is_connected)
{
	if (!device->is_disconnected && (device->has_connection_event || !is_connected))
		device->covered_us += host->covered_us - device->mark_us;
	device->has_connection_event = true;
	device->is_disconnected = !is_connected;
	device->mark_us = host->covered_us - (device->covered_us ? 0 : host->period_us);
}

struct xt_sampled_device *xt_devices_add(struct xtp_run *run, struct xt_sampled_devices *devices,
					 const struct xtp_event *event, enum xt_device_want want)
{
	struct xt_sampled_host *host = devices->hosts ? &devices->hosts[event->running.host] : NULL;
	const uint64_t *values = event->values;

	if (!host || event->node || !xt_has_field(event, want == XT_WANT_PERIOD ? 0 : 3))
		return NULL;
	if (want == XT_WANT_PERIOD) {
		host->covered_us += host->period_us = values[0];
		host->covered_ticks += xt_smaller(xt_ticks_of_us(run->trace, values[0]),
						  xt_excess(event->time, run->trace->from));
		return NULL;
	}

	struct xt_sampled_device *device =
		find(run, devices, (struct xtp_who){ event->running.host, values[XT_RING_DOMAIN] },
		     want == XT_WANT_DISK || want == XT_WANT_BACKING ? XT_DISK_TYPE
		     : want == XT_WANT_TX || want == XT_WANT_RX	     ? XT_NETWORK_TYPE
								     : values[FIELD_TYPE],
		     values[XT_RING_DEVICE]);
	if (!device)
		return NULL;
	device->has_events = true;
	if (want == XT_WANT_DISK || want == XT_WANT_TX) {
		add_rings(run->trace, device, event, host->period_us);
	} else if (want == XT_WANT_RX) {
		device->rx_requests += values[XT_RING_REQUESTS];
		device->rx_full_us +=
			host->period_us * xt_smaller(values[XT_RING_FULL_PERCENT], 100) / 100;
	} else if (want == XT_WANT_BYTES) {
		device->has_bytes = true;
		device->in_bytes += values[3];
		device->out_bytes += values[4];
	} else if (want == XT_WANT_BACKING) {
		add_backing(device, values);
	} else if (want == XT_WANT_FAULT) {
		*(values[3] == FAULT_NONSENSE ? &device->has_nonsense : &device->is_unreadable) =
			true;
	} else {
		follow_connection(device, host, values[3]);
	}
	return device;
}

const struct xt_sampled_device *xt_devices_find_list(struct xtp_run *run,
						     const struct xt_sampled_devices *devices,
						     struct xtp_who who)
{
	struct xt_sampled_device **list = run->api->find(devices->lists, xtp_domain_key(who), 0);

	return list ? *list : NULL;
}

uint64_t xt_device_covered_us(const struct xt_sampled_devices *devices,
			      const struct xt_sampled_device *device)
{
	if (device->not_sampled || device->has_nonsense || device->is_unreadable ||
	    !xt_device_is_known(device))
		return 0;
	return device->covered_us +
	       (device->is_disconnected
			? 0
			: devices->hosts[device->who.host].covered_us - device->mark_us);
}

struct xtp_cell xt_device_latency(const struct xtp_trace *trace,
				  const struct xt_sampled_devices *devices,
				  const struct xt_sampled_device *device)
{
	uint64_t covered_us = xt_device_covered_us(devices, device);
	/* A request that outlasted the range has more time than lies in it. */
	uint64_t total_us = xt_larger(device->in_flight_us,
				      device->stuck_us > covered_us ? device->stuck_us : 0);

	if (!covered_us || !device->requests || device->busy_samples < MIN_BUSY_SAMPLES)
		return (struct xtp_cell){ 0 };
	return xt_microseconds(trace, (double)total_us / (double)device->requests);
}

struct xtp_cell xt_device_backing_latency(const struct xtp_trace *trace,
					  const struct xt_sampled_device *device)
{
	if (!device->backing_requests || (device->backing_requests < MIN_BACKING_REQUESTS &&
					  device->backing_ms < MIN_BACKING_MS))
		return (struct xtp_cell){ 0 };
	return xt_microseconds(trace, 1000.0 * (double)device->backing_ms /
					      (double)device->backing_requests);
}

/*
 * Others' fast requests lower the backing device's mean, so even the time of all its requests must
 * be too little. And one that is still stuck counts in the ring's time, but not yet in the
 * device's.
 */
bool xt_device_is_slow_in_dom0(const struct xtp_trace *trace,
			       const struct xt_sampled_devices *devices,
			       const struct xt_sampled_device *device)
{
	struct xtp_cell ring = xt_device_latency(trace, devices, device);
	struct xtp_cell backing = xt_device_backing_latency(trace, device);

	return device->stuck_us < XT_MIN_STUCK_US && ring.is_known && backing.is_known &&
	       device->compared_us > 4000 * device->backing_ms &&
	       ring.ns > backing.ns + 1000ULL * MIN_DOM0_DELAY_US;
}

static bool shares_store(const struct xt_sampled_device *device,
			 const struct xt_sampled_device *other)
{
	return other->store && xt_device_is_known(other) && other->who.host == device->who.host &&
	       other->who.domain != device->who.domain && strcmp(other->store, device->store) == 0;
}

static void name_sharers(struct xtp_run *run, const struct xt_sampled_devices *devices,
			 const struct xt_sampled_device *device)
{
	const struct xt_sampled_device *first[SHARERS_IN_TEXT + 1] = { 0 };
	const struct xt_sampled_device *other;
	const char *names = "";
	size_t count = 0;

	for (size_t i = 0; (other = run->api->entry(devices->all, i, NULL)); i++) {
		size_t place = SHARERS_IN_TEXT;

		if (!shares_store(device, other))
			continue;
		for (; place && (!first[place - 1] || first[place - 1]->requests < other->requests);
		     place--)
			first[place] = first[place - 1];
		first[place] = other;
		count++;
	}
	for (size_t i = 0; i < SHARERS_IN_TEXT && first[i]; i++)
		names = xt_format(run, "%s%s%s of %s, with %s requests", names, i ? "; " : "",
				  xt_format_text(run, first[i]->name),
				  xt_format_domain(run, first[i]->who.host, first[i]->who.domain),
				  xt_device_covered_us(devices, first[i])
					  ? xt_format_number(run, first[i]->requests)
					  : "uncounted");
	if (count)
		XT_SAY(run, "It lies on %s, and so %s %s%s.", xt_format_text(run, device->store),
		       count == 1 ? "does" : "do", names,
		       count > SHARERS_IN_TEXT
			       ? xt_format(run, "; and %zu more", count - SHARERS_IN_TEXT)
			       : "");
}

void xt_device_explain_disk(struct xtp_run *run, const struct xt_sampled_devices *devices,
			    const struct xt_sampled_device *device)
{
	struct xtp_cell ring = xt_device_latency(run->trace, devices, device);
	struct xtp_cell backing = xt_device_backing_latency(run->trace, device);

	if (!device->has_backing || !device->backing)
		XT_SAY(run,
		       "The range has no figures of its backing device, so a slow device cannot be told from a slow backend.");
	else if (!backing.is_known)
		XT_SAY(run, "Its backing device %s finished %s requests meanwhile.",
		       xt_format_text(run, device->backing),
		       device->backing_requests ? "only a few" : "no");
	else
		XT_SAY(run,
		       "The requests that its backing device %s finished took %s on average%s.",
		       xt_format_text(run, device->backing), xt_format_duration_cell(run, backing),
		       xt_device_is_slow_in_dom0(run->trace, devices, device)
			       ? ", so most of the time went in dom0, before or after the device"
		       : ring.is_known && 2 * backing.ns >= ring.ns
			       ? ", so most of the time went there, and not in the backend"
			       : "");
	if (device->store)
		name_sharers(run, devices, device);
}

void xt_devices_note_missing(struct xtp_run *run, const struct xt_sampled_devices *devices,
			     enum xt_device_type type, const struct xtp_who *who)
{
	static const char *const tags[] = { "not-sampled", "bad-ring" };
	const struct xt_sampled_device *device;
	size_t counts[2] = { 0 };

	for (size_t i = 0; (device = run->api->entry(devices->all, i, NULL)); i++) {
		bool is_bad = device->has_nonsense || device->is_unreadable;
		const char *reason =
			device->has_nonsense ? "its guest's ring had impossible indices"
			: is_bad ? "its guest had not granted dom0 the ring that it named"
				 : device->not_sampled;

		if (!reason || device->type != type || !run->api->is_chosen(run, device->who) ||
		    (who && xtp_domain_key(*who) != xtp_domain_key(device->who)) ||
		    ++counts[is_bad] > NOTES_OF_KIND)
			continue;
		run->api->note(run, tags[is_bad], "%s of %s has no figures, since %s",
			       xt_format_text(run, device->name),
			       xt_format_domain(run, device->who.host, device->who.domain),
			       xt_format_text(run, reason));
	}
	for (size_t i = 0; i < 2; i++) {
		if (counts[i] > NOTES_OF_KIND)
			run->api->note(run, tags[i], "nor have %zu more devices",
				       counts[i] - NOTES_OF_KIND);
	}
}
