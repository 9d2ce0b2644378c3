/* The counters of `xentrail top`, for the textfile collector of Prometheus's node exporter. */
#include <inttypes.h>
#include <sys/stat.h>

#include "dom0/render/top.h"
#include "formats/base/destination.h"
#include "formats/base/io.h"
#include "formats/base/text.h"

enum {
	/* The exporter that reads the file is not root. */
	READABLE_MODE = 0644,
};

static double seconds(uint64_t ns)
{
	return (double)ns / XT_NS_PER_S;
}

static void declare(struct xt_buffer *out, const char *metric, const char *help)
{
	xt_buffer_printf(out, "# HELP xentrail_%s_total %s\n# TYPE xentrail_%s_total counter\n",
			 metric, help, metric);
}

static void add_label(struct xt_buffer *out, const char *key, const char *text)
{
	xt_buffer_printf(out, ",%s=", key);
	xt_text_add_literal(out, text);
}

/* It leaves the braces open. */
static void begin_sample(struct xt_buffer *out, const char *metric, const struct xt_top_row *row)
{
	xt_buffer_printf(out, "xentrail_%s_total{domain=\"%u\"", metric, row->id);
	add_label(out, "name", row->name ?: "");
	add_label(out, "uuid", row->uuid);
}

static void add_states(struct xt_buffer *out, const struct xt_top_sample *sample)
{
	declare(out, "vcpu_seconds", "Time that a domain's vCPUs spent in each state.");
	for (size_t i = 0; i < sample->row_count; i++) {
		for (int state = 0; state < XT_RUNSTATE_COUNT; state++) {
			begin_sample(out, "vcpu_seconds", &sample->rows[i]);
			add_label(out, "state", xt_top_states[state]);
			xt_buffer_printf(out, "} %.6f\n", seconds(sample->rows[i].total.ns[state]));
		}
	}
}

static void add_rates(struct xt_buffer *out, const struct xt_top_sample *sample)
{
	declare(out, "exits", "VM exits of a domain.");
	for (size_t i = 0; i < sample->row_count; i++) {
		begin_sample(out, "exits", &sample->rows[i]);
		xt_buffer_printf(out, "} %" PRIu64 "\n", sample->rows[i].total.exits);
	}
	declare(out, "hypercalls", "Hypercalls of a domain.");
	for (size_t i = 0; i < sample->row_count; i++) {
		begin_sample(out, "hypercalls", &sample->rows[i]);
		xt_buffer_printf(out, "} %" PRIu64 "\n", sample->rows[i].total.hypercalls);
	}
}

static void add_host(struct xt_buffer *out, const struct xt_top_host *host)
{
	declare(out, "cpu_seconds", "Time of all physical CPUs.");
	xt_buffer_printf(out, "xentrail_cpu_seconds_total{state=\"busy\"} %.6f\n",
			 seconds(host->busy_ns));
	xt_buffer_printf(out, "xentrail_cpu_seconds_total{state=\"idle\"} %.6f\n",
			 seconds(host->cpu_ns - host->busy_ns));
	declare(out, "lost_records", "Trace records that were lost and counted.");
	xt_buffer_printf(out, "xentrail_lost_records_total %" PRIu64 "\n", host->lost_records);
	declare(out, "gaps", "Losses of an unknown number of trace records.");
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

	int result = text.failed ? XT_FAIL_MEMORY(err)
				 : replace_file(path, xt_buffer_borrow(&text), err);
	xt_buffer_release(&text);
	return result;
}
