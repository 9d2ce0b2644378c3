/* The metrics of `xentrail top`, for the textfile collector of Prometheus's node exporter. */
#include <inttypes.h>
#include <sys/stat.h>

#include "dom0/render/top.h"
#include "formats/base/destination.h"
#include "formats/base/io.h"
#include "formats/base/text.h"

#define US_PER_S 1e6

enum {
	/* The exporter that reads the file is not root. */
	READABLE_MODE = 0644,
};

static double seconds(uint64_t ns)
{
	return (double)ns / XT_NS_PER_S;
}

/* By Prometheus's convention, only a counter's name has "_total". */
static void declare(struct xt_buffer *out, const char *metric, const char *help)
{
	xt_buffer_printf(out, "# HELP xentrail_%s %s\n# TYPE xentrail_%s %s\n", metric, help,
			 metric, strstr(metric, "_total") ? "counter" : "gauge");
}

static void add_label(struct xt_buffer *out, const char *key, const char *text)
{
	xt_buffer_printf(out, ",%s=", key);
	xt_text_add_literal(out, text);
}

/* It leaves the braces open. */
static void begin_sample(struct xt_buffer *out, const char *metric, const struct xt_top_row *row)
{
	xt_buffer_printf(out, "xentrail_%s{domain=\"%u\"", metric, row->id);
	add_label(out, "name", row->name ?: "");
	add_label(out, "uuid", row->uuid);
}

static void add_states(struct xt_buffer *out, const struct xt_top_sample *sample)
{
	declare(out, "vcpu_seconds_total", "Time that a domain's vCPUs spent in each state.");
	for (size_t i = 0; i < sample->row_count; i++) {
		for (int state = 0; state < XT_RUNSTATE_COUNT; state++) {
			begin_sample(out, "vcpu_seconds_total", &sample->rows[i]);
			add_label(out, "state", xt_top_states[state]);
			xt_buffer_printf(out, "} %.6f\n", seconds(sample->rows[i].total.ns[state]));
		}
	}
}

static void add_rates(struct xt_buffer *out, const struct xt_top_sample *sample)
{
	declare(out, "exits_total", "VM exits of a domain.");
	for (size_t i = 0; i < sample->row_count; i++) {
		begin_sample(out, "exits_total", &sample->rows[i]);
		xt_buffer_printf(out, "} %" PRIu64 "\n", sample->rows[i].total.exits);
	}
	declare(out, "hypercalls_total", "Hypercalls of a domain.");
	for (size_t i = 0; i < sample->row_count; i++) {
		begin_sample(out, "hypercalls_total", &sample->rows[i]);
		xt_buffer_printf(out, "} %" PRIu64 "\n", sample->rows[i].total.hypercalls);
	}
}

static void add_verdicts(struct xt_buffer *out, const struct xt_top_sample *sample)
{
	declare(out, "verdict", "Why a domain was slow in the last period.");
	XT_EACH (row, sample->rows, sample->row_count) {
		begin_sample(out, "verdict", row);
		add_label(out, "verdict", xt_top_borrow_verdict(row));
		xt_buffer_printf(out, "} 1\n");
	}
	declare(out, "longest_stall_seconds",
		"The longest time in the last period for which a domain could not run.");
	XT_EACH (row, sample->rows, sample->row_count) {
		if (!*row->verdict.word && !row->verdict.stall_ns)
			continue;
		begin_sample(out, "longest_stall_seconds", row);
		xt_buffer_printf(out, "} %.6f\n", seconds(row->verdict.stall_ns));
	}
}

struct device_metric {
	const char *name;
	const char *help;
	size_t offset; /* in struct xt_top_io */
	enum {
		COUNT,
		MICROSECONDS,
		BYTES,
		RECEIVED,
	} kind;
};

static void add_device(struct xt_buffer *out, const struct device_metric *metric,
		       const struct xt_top_row *row, const struct xt_top_device *device)
{
	uint64_t value;

	if ((metric->kind == BYTES && !device->total.bytes_us) ||
	    (metric->kind == RECEIVED && device->kind == XT_DEVICE_DISK))
		return;
	memcpy(&value, (const char *)&device->total + metric->offset, sizeof(value));
	begin_sample(out, metric->name, row);
	add_label(out, "type", device->kind == XT_DEVICE_DISK ? "disk" : "network");
	add_label(out, "device", xt_device_name(device->kind, device->domain, device->number).text);
	if (metric->kind == MICROSECONDS)
		xt_buffer_printf(out, "} %.6f\n", (double)value / US_PER_S);
	else
		xt_buffer_printf(out, "} %" PRIu64 "\n", value);
}

static void add_devices(struct xt_buffer *out, const struct xt_top_sample *sample)
{
	static const struct device_metric metrics[] = {
		{ "device_requests_total", "Requests of a disk, or slots that an interface sent.",
		  offsetof(struct xt_top_io, requests), COUNT },
		{ "device_in_flight_seconds_total", "The time that those spent in the rings.",
		  offsetof(struct xt_top_io, in_flight_us), MICROSECONDS },
		{ "device_received_total", "Buffers that an interface received.",
		  offsetof(struct xt_top_io, received), RECEIVED },
		{ "device_in_bytes_total", "Bytes that the guest read or received.",
		  offsetof(struct xt_top_io, in_bytes), BYTES },
		{ "device_out_bytes_total", "Bytes that the guest wrote or sent.",
		  offsetof(struct xt_top_io, out_bytes), BYTES },
		{ "device_faults_total", "Failures to sample a device.",
		  offsetof(struct xt_top_io, faults), COUNT },
	};

	declare(out, "sampled_seconds_total", "Time in which devices were sampled.");
	xt_buffer_printf(out, "xentrail_sampled_seconds_total %.6f\n",
			 (double)sample->total.sampled_us / US_PER_S);
	XT_EACH (metric, metrics, XT_COUNT(metrics)) {
		declare(out, metric->name, metric->help);
		XT_EACH (row, sample->rows, sample->row_count) {
			XT_EACH (device, row->devices, row->device_count)
				add_device(out, metric, row, device);
		}
	}
}

static void add_host(struct xt_buffer *out, const struct xt_top_host *host)
{
	declare(out, "cpu_seconds_total", "Time of all physical CPUs.");
	xt_buffer_printf(out, "xentrail_cpu_seconds_total{state=\"busy\"} %.6f\n",
			 seconds(host->busy_ns));
	xt_buffer_printf(out, "xentrail_cpu_seconds_total{state=\"idle\"} %.6f\n",
			 seconds(host->cpu_ns - host->busy_ns));
	declare(out, "lost_records_total", "Trace records that were lost and counted.");
	xt_buffer_printf(out, "xentrail_lost_records_total %" PRIu64 "\n", host->lost_records);
	declare(out, "gaps_total", "Losses of an unknown number of trace records.");
	xt_buffer_printf(out, "xentrail_gaps_total %" PRIu64 "\n", host->gaps);
}

static int replace_file(const char *path, struct xt_span text, struct xt_error *err)
{
	struct xt_destination destination;
	struct stat old;

	if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode))
		return XT_FAIL(
			err, EINVAL, "not-a-file",
			"--prometheus replaces a plain file, and %s is not one; name another",
			path);

	/* The exporter reads only names that end in .prom, so it never sees a partial file. */
	int result = xt_destination_open_file(&destination, path, NULL, err);
	if (result == 0 && (fchmod(destination.fd, READABLE_MODE) ||
			    xt_write_all(destination.fd, text.data, text.len)))
		result = XT_FAIL_ERRNO(err, "write-failed", "cannot write %s", path);
	return xt_destination_finish(&destination, result, err);
}

int xt_top_write_prometheus(const struct xt_top_sample *sample, const char *path,
			    struct xt_error *err)
{
	struct xt_buffer text = { 0 };

	add_host(&text, &sample->total);
	add_states(&text, sample);
	if (sample->has_rates)
		add_rates(&text, sample);
	add_verdicts(&text, sample);
	if (sample->has_devices)
		add_devices(&text, sample);

	int result = text.failed ? XT_FAIL_MEMORY(err)
				 : replace_file(path, xt_buffer_borrow(&text), err);
	xt_buffer_release(&text);
	return result;
}
