#include "dom0/cli/top_output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/render/json.h"
#include "dom0/render/table.h"
#include "formats/base/clock.h"
#include "formats/base/destination.h"
#include "formats/base/io.h"
#include "formats/base/text.h"

enum {
	/* The host's line, one for losses or a blank, the headings, and one for what is left out.
	 */
	LINES_BESIDE_ROWS = 4,
	/* The exporter that reads the file is not root. */
	READABLE_MODE = 0644,
};

static const char *const states[XT_RUNSTATE_COUNT] = { "running", "waiting", "blocked", "offline",
						       "unknown" };

static double divide(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole : 0;
}

static double seconds(uint64_t ns)
{
	return divide(ns, XT_NS_PER_S);
}

static double share(const struct xt_top_sample *sample, const struct xt_top_row *row, int state)
{
	return divide(row->period.ns[state], sample->period.ns * row->vcpus);
}

static double per_second(const struct xt_top_sample *sample, uint64_t count)
{
	return divide(count, sample->period.ns) * XT_NS_PER_S;
}

static struct xt_label format_rate(const struct xt_top_sample *sample, uint64_t count)
{
	return xt_format_count((uint64_t)(per_second(sample, count) + 0.5));
}

static void print_host(const struct xt_top_sample *sample)
{
	const struct xt_top_host *host = &sample->period;

	printf("%.8s UTC  ", xt_wall_time().text + strlen("2026-01-31T"));
	if (host->cpu_ns)
		printf("%u %s, %.1f%% busy", sample->cpus, sample->cpus == 1 ? "CPU" : "CPUs",
		       100 * divide(host->busy_ns, host->cpu_ns));
	else
		printf("busy share unknown");
	if (sample->has_rates)
		printf("; %s exits/s, %s hypercalls/s", format_rate(sample, host->exits).text,
		       format_rate(sample, host->hypercalls).text);
	putchar('\n');
	if (host->lost_records || host->gaps)
		printf("%s%s records lost; the time that they hid is unknown%s",
		       host->gaps ? "At least " : "", xt_format_count(host->lost_records).text,
		       sample->has_rates ? ", and rates are too low" : "");
	putchar('\n');
}

static void add_row(struct xt_table *table, const struct xt_top_sample *sample,
		    const struct xt_top_row *row)
{
	xt_table_add(table, "%u", row->id);
	xt_table_add(table, "%s", row->shown ?: "-");
	xt_table_add(table, "%u", row->vcpus);
	for (int state = 0; state < XT_RUNSTATE_COUNT; state++)
		xt_table_add(table, "%.1f", 100 * share(sample, row, state));
	if (sample->has_rates) {
		xt_table_add(table, "%s", format_rate(sample, row->period.exits).text);
		xt_table_add(table, "%s", format_rate(sample, row->period.hypercalls).text);
	}
}

/* By what they wanted, so that a guest which is starved is not the one to be left out. */
static int compare_demand(const void *first, const void *second)
{
	const struct xt_top_row *a = first;
	const struct xt_top_row *b = second;
	uint64_t a_ns = a->period.ns[XT_RUNNING] + a->period.ns[XT_RUNNABLE];
	uint64_t b_ns = b->period.ns[XT_RUNNING] + b->period.ns[XT_RUNNABLE];

	return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns) : a->id - b->id;
}

int xt_top_print_text(const struct xt_top_sample *sample, size_t most_lines)
{
	struct xt_table table = { .alignments = sample->has_rates ? "rlrrrrrrrr" : "rlrrrrrr" };
	size_t count =
		xt_min(sample->row_count, most_lines - xt_min(most_lines, LINES_BESIDE_ROWS));
	struct xt_top_row *rows = calloc(sample->row_count + 1, sizeof(*rows));
	if (!rows)
		return -ENOMEM;

	memcpy(rows, sample->rows, sample->row_count * sizeof(*rows));
	qsort(rows, sample->row_count, sizeof(*rows), compare_demand);
	print_host(sample);
	xt_table_add_headings(&table, "ID NAME VCPUS RUN% WAIT% BLOCK% OFF% UNKN%");
	if (sample->has_rates)
		xt_table_add_headings(&table, "EXITS/s HCALLS/s");
	for (size_t i = 0; i < count; i++)
		add_row(&table, sample, &rows[i]);
	free(rows);

	int result = xt_table_print(&table);
	if (count < sample->row_count)
		printf("and %zu more\n", sample->row_count - count);
	return result;
}

static void set_rates(struct xt_json *json, json_t *object, const struct xt_top_sample *sample,
		      uint64_t exits, uint64_t hypercalls)
{
	xt_json_set(json, object, "exits_per_second",
		    sample->has_rates ? json_real(per_second(sample, exits)) : json_null());
	xt_json_set(json, object, "hypercalls_per_second",
		    sample->has_rates ? json_real(per_second(sample, hypercalls)) : json_null());
}

static void describe_row(struct xt_json *json, json_t *object, const struct xt_top_sample *sample,
			 const struct xt_top_row *row)
{
	xt_json_set(json, object, "domain", xt_json_count(row->id));
	xt_json_set(json, object, "name", xt_json_text(row->name));
	xt_json_set(json, object, "uuid", xt_json_text(*row->uuid ? row->uuid : NULL));
	xt_json_set(json, object, "vcpus", xt_json_count(row->vcpus));
	for (int state = 0; state < XT_RUNSTATE_COUNT; state++) {
		char key[32];

		snprintf(key, sizeof(key), "%s_share", states[state]);
		xt_json_set(json, object, key, json_real(share(sample, row, state)));
	}
	set_rates(json, object, sample, row->period.exits, row->period.hypercalls);
}

int xt_top_print_json(const struct xt_top_sample *sample)
{
	const struct xt_top_host *host = &sample->period;
	struct xt_json json = { .is_one_line = true };
	json_t *root = json_object();

	xt_json_set(&json, root, "time", xt_json_text(xt_wall_time().text));
	xt_json_set(&json, root, "duration_ns", xt_json_count(host->ns));
	xt_json_set(&json, root, "cpus", host->cpu_ns ? xt_json_count(sample->cpus) : json_null());
	xt_json_set(&json, root, "busy_share",
		    host->cpu_ns ? json_real(divide(host->busy_ns, host->cpu_ns)) : json_null());
	set_rates(&json, root, sample, host->exits, host->hypercalls);
	xt_json_set(&json, root, "lost_records", xt_json_count(host->lost_records));
	xt_json_set(&json, root, "lost_records_exact", json_boolean(!host->gaps));

	json_t *domains = xt_json_set(&json, root, "domains", json_array());
	for (size_t i = 0; i < sample->row_count; i++)
		describe_row(&json, xt_json_append(&json, domains, json_object()), sample,
			     &sample->rows[i]);
	return xt_json_print(&json, root);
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
			add_label(out, "state", states[state]);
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
