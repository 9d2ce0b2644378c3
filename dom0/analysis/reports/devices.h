/*
 * The sums of dom0's samples for each of the guests' devices, which `disk`, `network` and `why`
 * share
 *
 * A device that was idle has no samples. So its rates are of the time that periods cover while it
 * is connected, and other time is not known.
 */
#pragma once

#include "dom0/analysis/reports/cached_map.h"
#include "dom0/analysis/reports/phrases.h"

enum xt_device_type {
	XT_DISK_TYPE,
	XT_NETWORK_TYPE,
	XT_DEVICE_TYPES,
};

enum {
	/* A disk's flush often takes longer than other stalls must. */
	XT_MIN_STUCK_US = 500 * 1000,
};

/* The places of XT_DEVICE_WANTS, from the first of them. */
enum xt_device_want {
	XT_WANT_PERIOD,
	XT_WANT_DISK,
	XT_WANT_TX,
	XT_WANT_RX,
	XT_WANT_BYTES,
	XT_WANT_BACKING,
	XT_WANT_FAULT,
	XT_WANT_CONNECTION,
	XT_DEVICE_WANT_COUNT,
};

/* Of a disk's samples, and of what an interface sends. */
enum xt_ring_field {
	XT_RING_DOMAIN,
	XT_RING_DEVICE,
	XT_RING_REQUESTS,
	XT_RING_FULL_PERCENT,
	XT_RING_IN_FLIGHT_US,
	XT_RING_STUCK_US,
	XT_RING_BUSY_PERCENT,
	XT_RING_BUSY_SAMPLES,
};

/* clang-format off */
#define XT_RING_FIELDS { "domain", "device", "requests", "full_percent", "in_flight_us", \
	"stuck_us", "busy_percent", "busy_samples" }
#define XT_DEVICE_WANTS \
	{ "device.period", { "duration_us" } }, \
	{ "device.disk", XT_RING_FIELDS }, \
	{ "device.tx", XT_RING_FIELDS }, \
	{ "device.rx", { "domain", "device", "requests", "full_percent" } }, \
	{ "device.bytes", { "domain", "device", "kind", "in_bytes", "out_bytes" } }, \
	{ "device.backing", { "domain", "device", "requests", "in_flight_ms", "duration_us" } }, \
	{ "device.fault", { "domain", "device", "kind", "fault" } }, \
	{ "device.connection", { "domain", "device", "kind", "is_connected" } }
/* clang-format on */

struct xt_sampled_device {
	struct xt_sampled_device *next; /* of its domain */
	struct xtp_who who;
	enum xt_device_type type;
	uint32_t number;
	const char *name;
	/* What the capture says of it. Each may be NULL. */
	const char *backend;
	const char *backing;
	const char *store;
	const char *not_sampled;
	size_t item; /* 1 + the place of the record that says so; or 0 */

	bool is_transient;
	bool has_events;
	bool has_connection_event;
	bool is_disconnected;
	uint64_t covered_us; /* up to its last disconnection */
	uint64_t mark_us;    /* what its host's periods covered when it connected */
	bool is_unreadable;
	bool has_nonsense;

	uint64_t requests;
	uint64_t in_flight_us;
	uint64_t busy_us;
	uint64_t full_us;
	uint64_t busy_samples;
	uint64_t stuck_us;
	uint64_t stuck_from; /* when the latest time without an answer began */
	uint64_t rx_requests;
	uint64_t rx_full_us;
	bool has_bytes;
	uint64_t in_bytes;
	uint64_t out_bytes;
	uint64_t backing_requests;
	uint64_t backing_ms;
	bool has_backing;
	/* The time in flight for which the backing device's was counted too, and that since. */
	uint64_t compared_us;
	uint64_t uncompared_us;
	uint64_t uncompared_span_us;
};

struct xt_sampled_devices {
	struct xtp_map *all;
	struct xtp_map *lists; /* by domain */
	struct xt_sampled_host {
		uint64_t covered_us;
		uint64_t period_us;	/* the latest */
		uint64_t covered_ticks; /* without what lies before the range */
	} * hosts;
};

void xt_devices_begin(struct xtp_run *run, struct xt_sampled_devices *devices);

/* Returns the device that the event is about, or NULL. */
struct xt_sampled_device *xt_devices_add(struct xtp_run *run, struct xt_sampled_devices *devices,
					 const struct xtp_event *event, enum xt_device_want want);

/* The first of a domain's, or NULL. */
const struct xt_sampled_device *xt_devices_find_list(struct xtp_run *run,
						     const struct xt_sampled_devices *devices,
						     struct xtp_who who);

/* One that came or went, and has no event in the range, may not have been there at all. */
static inline bool xt_device_is_known(const struct xt_sampled_device *device)
{
	return !device->is_transient || device->has_events || device->not_sampled;
}

/* For how long it was sampled; 0 if its figures are not to be believed. */
uint64_t xt_device_covered_us(const struct xt_sampled_devices *devices,
			      const struct xt_sampled_device *device);

/* Each is not known if there are too few samples for it. */
struct xtp_cell xt_device_latency(const struct xtp_trace *trace,
				  const struct xt_sampled_devices *devices,
				  const struct xt_sampled_device *device);
struct xtp_cell xt_device_backing_latency(const struct xtp_trace *trace,
					  const struct xt_sampled_device *device);

/* Whether a disk's backing device accounts for little of its latency. */
bool xt_device_is_slow_in_dom0(const struct xtp_trace *trace,
			       const struct xt_sampled_devices *devices,
			       const struct xt_sampled_device *device);

/* Lines of text: where a disk's time went, and which other guests' disks lie on its store. */
void xt_device_explain_disk(struct xtp_run *run, const struct xt_sampled_devices *devices,
			    const struct xt_sampled_device *device);

/* Notes on the devices of @type that have no figures. With @who, only on that domain's. */
void xt_devices_note_missing(struct xtp_run *run, const struct xt_sampled_devices *devices,
			     enum xt_device_type type, const struct xtp_who *who);

static inline struct xtp_cell xt_microseconds(const struct xtp_trace *trace, double us)
{
	struct xtp_cell cell = xtp_number((uint64_t)(us * (trace->khz ?: XT_DEFAULT_KHZ) / 1000));

	cell.ns = (uint64_t)(1000 * us);
	return cell;
}

static inline const char *xt_format_duration_cell(struct xtp_run *run, struct xtp_cell cell)
{
	return run->api->spell(run, XTP_DURATION, cell);
}

static inline const char *xt_format_text(struct xtp_run *run, const char *text)
{
	return run->api->spell(run, XTP_TEXT, xtp_text(text));
}
