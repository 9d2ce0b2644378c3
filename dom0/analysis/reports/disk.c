/* `disk` and `network`: each device's figures, from dom0's samples of its rings. */
#include "dom0/analysis/reports/disk_times.h"

#define MIN_NOTED_FULL_SHARE 0.1

static const struct xtp_want disk_wants[] = { XT_DEVICE_WANTS, XT_DISK_TIME_WANTS, { 0 } };
static const struct xtp_want network_wants[] = { XT_DEVICE_WANTS, { 0 } };

struct state {
	struct xt_sampled_devices devices;
	struct xt_disk_times times;
};

/* clang-format off */
#define RING_COLUMNS \
	{ "domain", XTP_DOMAIN, XTP_KEY }, { "device", XTP_TEXT, XTP_KEY }, \
	{ "requests", XTP_COUNT, 0 }, { "per_second", XTP_REAL, XTP_COMPARED }, \
	{ "mean_latency", XTP_DURATION, XTP_COMPARED }, \
	{ "mean_in_flight", XTP_REAL, XTP_RANKS | XTP_COMPARED }, \
	{ "busy_share", XTP_SHARE, 0 }, { "full_share", XTP_SHARE, XTP_COMPARED }, \
	{ "longest_stuck", XTP_DURATION, 0 }, { "busy_samples", XTP_COUNT, XTP_NOT_IN_TEXT }, \
	{ "sampled", XTP_DURATION, 0 }
#define BACKING_COLUMNS(flags) \
	{ "backend", XTP_TEXT, flags }, { "read_bytes_per_second", XTP_COUNT, flags }, \
	{ "written_bytes_per_second", XTP_COUNT, flags }, { "backing", XTP_TEXT, flags }, \
	{ "backing_latency", XTP_DURATION, flags }, { "store", XTP_TEXT, flags }
#define TRAFFIC_COLUMNS(flags) \
	{ "sent_bytes_per_second", XTP_COUNT, flags }, \
	{ "received_bytes_per_second", XTP_COUNT, flags }, \
	{ "rx_requests", XTP_COUNT, flags }, { "rx_full_share", XTP_SHARE, flags }
/* Text has the second half of a row in a table of its own, in the same order. */
#define SECOND_HALF_COLUMNS \
	{ "domain", XTP_DOMAIN, 0 }, { "device", XTP_TEXT, 0 }, \
	{ "mean_in_flight", XTP_REAL, XTP_RANKS | XTP_NOT_IN_TEXT }
/* clang-format on */

enum {
	RING_CELLS = 11,
	SECOND_HALF_CELLS = 3,
	MAX_OWN_CELLS = 6,
	CELL_IN_FLIGHT = 5,
};

static const struct xtp_column disk_columns[] = { RING_COLUMNS,
						  BACKING_COLUMNS(XTP_NOT_IN_TEXT),
						  { 0 } };
static const struct xtp_column backing_columns[] = { SECOND_HALF_COLUMNS,
						     BACKING_COLUMNS(0),
						     { 0 } };
static const struct xtp_column interface_columns[] = { RING_COLUMNS,
						       TRAFFIC_COLUMNS(XTP_NOT_IN_TEXT),
						       { 0 } };
static const struct xtp_column traffic_columns[] = { SECOND_HALF_COLUMNS,
						     TRAFFIC_COLUMNS(0),
						     { 0 } };

static void begin(struct xtp_run *run)
{
	struct state *state = run->state;

	xt_devices_begin(run, &state->devices);
	xt_disk_times_begin(run, &state->times);
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	struct state *state = run->state;

	if (event->want < XT_DEVICE_WANT_COUNT)
		xt_devices_add(run, &state->devices, event, event->want);
	else
		xt_disk_times_add(run, &state->times, &state->devices, event,
				  event->want - XT_DEVICE_WANT_COUNT);
}

static void on_gap(struct xtp_run *run, uint16_t host, uint16_t cpu, uint64_t time, bool begins)
{
	struct xt_disk_times *times = &((struct state *)run->state)->times;

	(void)host, (void)cpu;
	times->open_gaps += begins ? 1 : -1;
	times->known_from = times->open_gaps ? UINT64_MAX : time;
}

static void on_node_gap(struct xtp_run *run, const struct xtp_node *node, uint16_t vcpu,
			uint64_t time, bool begins)
{
	if (!node->who.domain)
		on_gap(run, node->who.host, vcpu, time, begins);
}

static struct xtp_cell find_share(uint64_t us, uint64_t covered_us)
{
	return xt_ratio(xt_smaller(us, covered_us), covered_us);
}

/* A device that moved nothing has no record of bytes, and one whose backend counts none never has.
 */
static struct xtp_cell find_throughput(const struct xt_sampled_device *device, uint64_t bytes,
				       uint64_t covered_us)
{
	bool is_known =
		covered_us && (device->has_bytes || (!device->requests && !device->rx_requests));

	return xt_number_if(is_known,
			    is_known ? (uint64_t)(1e6 * (double)bytes / (double)covered_us) : 0);
}

static void add_rows(struct xtp_run *run, struct xtp_table *const tables[2],
		     const struct xt_sampled_device *device)
{
	const struct xt_sampled_devices *devices = &((struct state *)run->state)->devices;
	uint64_t covered_us = xt_device_covered_us(devices, device);
	const struct xtp_cell unknown = { 0 };
	const struct xtp_cell in = find_throughput(device, device->in_bytes, covered_us);
	const struct xtp_cell out = find_throughput(device, device->out_bytes, covered_us);
	const struct xtp_cell own[XT_DEVICE_TYPES][MAX_OWN_CELLS] = {
		{ xtp_text(device->backend), in, out, xtp_text(device->backing),
		  xt_device_backing_latency(run->trace, device), xtp_text(device->store) },
		{ out, in, xt_number_if(covered_us, device->rx_requests),
		  find_share(device->rx_full_us, covered_us) },
	};
	struct xtp_cell cells[RING_CELLS + MAX_OWN_CELLS] = {
		xtp_domain(device->who),
		xtp_text(device->name),
		xt_number_if(covered_us, device->requests),
		xtp_share(1e6 * (double)device->requests, (double)covered_us),
		xt_device_latency(run->trace, devices, device),
		xt_ratio(device->in_flight_us, covered_us),
		find_share(device->busy_us, covered_us),
		find_share(device->full_us, covered_us),
		covered_us ? xt_microseconds(run->trace, (double)device->stuck_us) : unknown,
		xt_number_if(covered_us, device->busy_samples),
		xt_microseconds(run->trace, (double)covered_us),
	};

	memcpy(cells + RING_CELLS, own[device->type], sizeof(*own));
	run->api->add_row(tables[0], cells);
	cells[SECOND_HALF_CELLS - 1] = cells[CELL_IN_FLIGHT];
	memcpy(cells + SECOND_HALF_CELLS, own[device->type], sizeof(*own));
	run->api->add_row(tables[1], cells);
}

static bool is_listed(struct xtp_run *run, const struct xt_sampled_device *device,
		      enum xt_device_type type)
{
	return device->type == type && xt_device_is_known(device) &&
	       (!run->trace->has_filter || run->api->is_chosen(run, device->who));
}

/* The device whose requests were outstanding for longest in all. */
static void describe_busiest(struct xtp_run *run, enum xt_device_type type)
{
	const struct xt_sampled_devices *devices = &((struct state *)run->state)->devices;
	const struct xt_sampled_device *busiest = NULL;
	const struct xt_sampled_device *device;

	for (size_t i = 0; (device = run->api->entry(devices->all, i, NULL)); i++) {
		if (is_listed(run, device, type) && xt_device_covered_us(devices, device) &&
		    device->in_flight_us > (busiest ? busiest->in_flight_us : 0))
			busiest = device;
	}
	if (!busiest)
		return;

	struct xtp_cell latency = xt_device_latency(run->trace, devices, busiest);
	XT_SAY(run, "The %s that kept most requests waiting was %s of %s%s.",
	       type == XT_DISK_TYPE ? "disk" : "interface", xt_format_text(run, busiest->name),
	       xt_format_domain(run, busiest->who.host, busiest->who.domain),
	       latency.is_known	   ? xt_format(run, ": they took %s on average",
					       xt_format_duration_cell(run, latency))
	       : busiest->requests ? ", but too few samples found one to give their latency"
				   : ", which answered none");
	if (type == XT_DISK_TYPE && (latency.is_known || !busiest->requests))
		xt_device_explain_disk(run, devices, busiest);
}

static void describe_fullest(struct xtp_run *run)
{
	const struct xt_sampled_devices *devices = &((struct state *)run->state)->devices;
	const struct xt_sampled_device *fullest = NULL;
	const struct xt_sampled_device *device;
	double most = MIN_NOTED_FULL_SHARE;

	for (size_t i = 0; (device = run->api->entry(devices->all, i, NULL)); i++) {
		double share =
			find_share(device->rx_full_us, xt_device_covered_us(devices, device)).real;

		if (share >= most && is_listed(run, device, XT_NETWORK_TYPE)) {
			fullest = device;
			most = share;
		}
	}
	if (fullest)
		XT_SAY(run, "For %.0f%% of the time, %s had too few buffers to receive on %s.",
		       100 * most, xt_format_domain(run, fullest->who.host, fullest->who.domain),
		       xt_format_text(run, fullest->name));
}

static void report_type(struct xtp_run *run, enum xt_device_type type,
			const struct xtp_layout layouts[2])
{
	const struct xt_sampled_devices *devices = &((struct state *)run->state)->devices;
	const struct xt_sampled_device *device;
	uint64_t covered_us = 0;
	size_t count = 0;

	if (!devices->hosts)
		return;
	if (type == XT_NETWORK_TYPE)
		describe_fullest(run);
	describe_busiest(run, type);

	struct xtp_table *const tables[] = { run->api->add_table(run, &layouts[0]),
					     run->api->add_table(run, &layouts[1]) };
	for (size_t i = 0; (device = run->api->entry(devices->all, i, NULL)); i++) {
		if (!is_listed(run, device, type))
			continue;
		add_rows(run, tables, device);
		covered_us += devices->hosts[device->who.host].covered_us;
		count += !device->not_sampled;
	}
	xt_devices_note_missing(run, devices, type, NULL);
	if (!count || !covered_us)
		run->api->note(
			run, "no-events",
			"the range has no samples of any %s; `xentrail record` takes them four times a second, of PV devices whose backend is in dom0",
			type == XT_DISK_TYPE ? "disk" : "interface");
}

static void report_disks(struct xtp_run *run)
{
	static const struct xtp_layout layouts[] = { { "disks", "Disks", XTP_ROWS, disk_columns },
						     { NULL, "Their backends", XTP_ROWS,
						       backing_columns } };
	struct state *state = run->state;

	report_type(run, XT_DISK_TYPE, layouts);
	if (state->devices.hosts)
		xt_disk_times_report(run, &state->times, &state->devices);
}

static void report_interfaces(struct xtp_run *run)
{
	static const struct xtp_layout layouts[] = {
		{ "interfaces", "What guests sent, in slots of their rings", XTP_ROWS,
		  interface_columns },
		{ NULL, "Their traffic, and the buffers in which they received", XTP_ROWS,
		  traffic_columns }
	};

	report_type(run, XT_NETWORK_TYPE, layouts);
}

const struct xtp_plugin xt_report_disk = {
	XT_REPORT("disk", struct state),
	.summary = "each guest's disks: requests, latency, queue depth and what backs them",
	.wants = disk_wants,
	.begin = begin,
	.event = on_event,
	.gap = on_gap,
	.report = report_disks,
	.node_gap = on_node_gap,
	.keeps_to_xen = true,
};

const struct xtp_plugin xt_report_network = {
	XT_REPORT("network", struct state),
	.summary = "each guest's interfaces: throughput, queue depth and full rings",
	.wants = network_wants,
	.begin = begin,
	.event = on_event,
	.report = report_interfaces,
};
