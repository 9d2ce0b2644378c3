#include "dom0/render/top_columns.h"

#include <math.h>
#include <stdio.h>

#include "dom0/state/device_sample.h"

#define US_PER_S 1e6
#define NS_PER_US 1e3

const struct xt_top_column xt_top_columns[XT_TOP_COLUMNS] = {
	[XT_RUNNING] = { "RUN%", "running_share", XT_TOP_SHARE, 'r' },
	[XT_RUNNABLE] = { "WAIT%", "waiting_share", XT_TOP_SHARE, 'w' },
	[XT_BLOCKED] = { "BLOCK%", "blocked_share", XT_TOP_SHARE },
	[XT_OFFLINE] = { "OFF%", "offline_share", XT_TOP_SHARE, 'o' },
	[XT_RUNSTATE_UNKNOWN] = { "UNKN%", "unknown_share", XT_TOP_SHARE },
	[XT_TOP_EXITS] = { "EXITS/s", "exits_per_second", XT_TOP_RATE, 'e' },
	[XT_TOP_HYPERCALLS] = { "HCALLS/s", "hypercalls_per_second", XT_TOP_RATE, 'h' },
	[XT_TOP_DISK_RATE] = { "DISK/s", "disk_requests_per_second", XT_TOP_RATE, 'd' },
	[XT_TOP_DISK_QUEUE] = { "QUEUE", "disk_mean_in_flight", XT_TOP_MEAN, 'u' },
	[XT_TOP_DISK_LATENCY] = { "DISKms", "disk_mean_latency_ns", XT_TOP_NS, 'l' },
	[XT_TOP_NETWORK_RATE] = { "NET/s", "network_requests_per_second", XT_TOP_RATE, 'n' },
	[XT_TOP_STALL] = { "STALLms", "longest_stall_ns", XT_TOP_NS, 's' },
};

/* Each time is rounded by itself, so only their own sum keeps a share from passing 1. */
double xt_top_measure_share(const uint64_t ns[XT_RUNSTATE_COUNT], enum xt_runstate state)
{
	uint64_t total_ns = 0;

	for (int each = 0; each < XT_RUNSTATE_COUNT; each++)
		total_ns += ns[each];
	return total_ns ? (double)ns[state] / (double)total_ns : 0;
}

struct xt_top_io_figures xt_top_measure_io(const struct xt_top_sample *sample,
					   const struct xt_top_io *io)
{
	double sampled_us = (double)sample->period.sampled_us;

	if (!io || !sample->period.sampled_us || io->faults)
		return (struct xt_top_io_figures){ NAN, NAN, NAN, NAN };
	return (struct xt_top_io_figures){
		US_PER_S * (double)(io->requests + io->received) / sampled_us,
		(double)io->in_flight_us / sampled_us,
		NS_PER_US * xt_device_latency_us(io->in_flight_us, io->requests, io->busy_samples,
						 io->stuck_us, sample->period.sampled_us),
		NS_PER_US * (double)io->stuck_us,
	};
}

double xt_top_measure_bytes(const struct xt_top_device *device, bool is_out)
{
	const struct xt_top_io *io = &device->period;

	return io->bytes_us ? US_PER_S * (double)(is_out ? io->out_bytes : io->in_bytes) /
				      (double)io->bytes_us
			    : NAN;
}

static struct xt_top_io_figures measure_kind(const struct xt_top_sample *sample,
					     const struct xt_top_row *row, enum xt_device_kind kind)
{
	struct xt_top_io sum = { 0 };
	bool has_any = false;

	XT_EACH (device, row->devices, row->device_count) {
		if (device->kind != kind)
			continue;
		has_any = true;
		sum.requests += device->period.requests;
		sum.received += device->period.received;
		sum.in_flight_us += device->period.in_flight_us;
		sum.busy_samples += device->period.busy_samples;
		sum.faults += device->period.faults;
	}
	return xt_top_measure_io(sample, has_any ? &sum : NULL);
}

double xt_top_measure(const struct xt_top_sample *sample, const struct xt_top_row *row,
		      enum xt_top_column_id column)
{
	switch (column) {
	case XT_TOP_EXITS:
		return xt_top_measure_rate(sample, row->period.exits);
	case XT_TOP_HYPERCALLS:
		return xt_top_measure_rate(sample, row->period.hypercalls);
	case XT_TOP_DISK_RATE:
		return measure_kind(sample, row, XT_DEVICE_DISK).rate;
	case XT_TOP_DISK_QUEUE:
		return measure_kind(sample, row, XT_DEVICE_DISK).in_flight;
	case XT_TOP_DISK_LATENCY:
		return measure_kind(sample, row, XT_DEVICE_DISK).latency_ns;
	case XT_TOP_NETWORK_RATE:
		return measure_kind(sample, row, XT_DEVICE_NETWORK).rate;
	case XT_TOP_STALL:
		return row->verdict.stall_ns ? (double)row->verdict.stall_ns : NAN;
	default:
		return xt_top_measure_share(row->period.ns, (enum xt_runstate)column);
	}
}

double xt_top_measure_rate(const struct xt_top_sample *sample, uint64_t count)
{
	if (!sample->has_rates)
		return NAN;
	return sample->period.ns ? (double)count / (double)sample->period.ns * XT_NS_PER_S : 0;
}

struct xt_label xt_top_format(double figure, enum xt_top_unit unit)
{
	struct xt_label label = { "-" };

	if (isnan(figure))
		return label;
	if (unit == XT_TOP_RATE)
		return xt_format_count((uint64_t)(figure + 0.5));
	if (unit == XT_TOP_NS)
		figure /= XT_NS_PER_MS;
	snprintf(label.text, sizeof(label.text), "%.*f", unit == XT_TOP_NS && figure < 1 ? 2 : 1,
		 unit == XT_TOP_SHARE ? 100 * figure : figure);
	return label;
}

void xt_top_put(struct xt_answer *row, const char *key, double figure, enum xt_top_unit unit,
		bool is_shown)
{
	xt_answer_set(row, key,
		      XT_IF_KNOWN(!isnan(figure), unit == XT_TOP_NS ? XT_AS_NS((uint64_t)figure)
								    : XT_AS_REAL(figure)));
	if (is_shown)
		xt_answer_show(row, NULL, "%s", xt_top_format(figure, unit).text);
}
