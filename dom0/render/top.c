#include "dom0/render/top.h"

#include <stdio.h>

#include "formats/base/clock.h"
#include "formats/base/units.h"

enum {
	/* The host's line, one for losses or a blank, the headings, and one for what is left out.
	 */
	LINES_BESIDE_ROWS = 4,
};

const char *const xt_top_states[XT_RUNSTATE_COUNT] = { "running", "waiting", "blocked", "offline",
						       "unknown" };

static double divide(uint64_t part, uint64_t total)
{
	return total ? (double)part / (double)total : 0;
}

/* Returns it as text has it. */
static struct xt_label set_rate(struct xt_answer *object, const char *key,
				const struct xt_top_sample *sample, uint64_t count)
{
	double rate = divide(count, sample->period.ns) * XT_NS_PER_S;

	xt_answer_set(object, key, XT_IF_KNOWN(sample->has_rates, XT_AS_REAL(rate)));
	return xt_format_count((uint64_t)(rate + 0.5));
}

static void put_host(struct xt_answer *answer, const struct xt_top_sample *sample)
{
	const struct xt_top_host *host = &sample->period;
	double busy = divide(host->busy_ns, host->cpu_ns);

	xt_answer_set(answer, "time", XT_AS_TEXT(xt_wall_time().text));
	xt_answer_set(answer, "duration_ns", XT_AS_NS(host->ns));
	xt_answer_set(answer, "cpus", XT_IF_KNOWN(host->cpu_ns, XT_AS_COUNT(sample->cpus)));
	xt_answer_set(answer, "busy_share", XT_IF_KNOWN(host->cpu_ns, XT_AS_REAL(busy)));
	xt_answer_line(answer, "%.8s UTC  ", xt_wall_time().text + strlen("2026-01-31T"));
	if (host->cpu_ns)
		xt_answer_append(answer, "%u %s, %.1f%% busy", sample->cpus,
				 sample->cpus == 1 ? "CPU" : "CPUs", 100 * busy);
	else
		xt_answer_append(answer, "busy share unknown");

	struct xt_label exits = set_rate(answer, "exits_per_second", sample, host->exits);
	struct xt_label calls = set_rate(answer, "hypercalls_per_second", sample, host->hypercalls);
	if (sample->has_rates)
		xt_answer_append(answer, "; %s exits/s, %s hypercalls/s", exits.text, calls.text);
	xt_answer_set(answer, "lost_records", XT_AS_COUNT(host->lost_records));
	xt_answer_set(answer, "lost_records_exact", XT_AS_BOOL(!host->gaps));
	xt_answer_blank_line(answer);
	if (host->lost_records || host->gaps)
		xt_answer_append(answer, "%s%s records lost; the time that they hid is unknown%s",
				 host->gaps ? "At least " : "",
				 xt_format_count(host->lost_records).text,
				 sample->has_rates ? ", and rates are too low" : "");
}

static void put_domain(struct xt_answer *row, const struct xt_top_sample *sample,
		       const struct xt_top_row *domain)
{
	const struct xt_top_figures *period = &domain->period;
	uint64_t total_ns = 0;

	/* Each time is rounded by itself, so only their own sum keeps a share from passing 1. */
	XT_EACH (ns, period->ns, XT_RUNSTATE_COUNT)
		total_ns += *ns;
	xt_answer_put(row, "domain", "ID", XT_AS_ID(domain->id));
	xt_answer_set(row, "name", XT_AS_TEXT(domain->name));
	xt_answer_show(row, "NAME", "%s", domain->shown ?: "-");
	xt_answer_set(row, "uuid", XT_AS_TEXT(*domain->uuid ? domain->uuid : NULL));
	xt_answer_put(row, "vcpus", "VCPUS", XT_AS_ID(domain->vcpus));
	for (int state = 0; state < XT_RUNSTATE_COUNT; state++) {
		double share = divide(period->ns[state], total_ns);
		char key[32];

		snprintf(key, sizeof(key), "%s_share", xt_top_states[state]);
		xt_answer_set(row, key, XT_AS_REAL(share));
		xt_answer_show(row, NULL, "%.1f", 100 * share);
	}

	struct xt_label exits = set_rate(row, "exits_per_second", sample, period->exits);
	struct xt_label calls = set_rate(row, "hypercalls_per_second", sample, period->hypercalls);
	if (sample->has_rates) {
		xt_answer_show(row, NULL, "%s", exits.text);
		xt_answer_show(row, NULL, "%s", calls.text);
	}
}

/* By what it wanted, so that a guest which is starved is not the one to be left out. */
static uint64_t weigh(const void *rows, size_t place)
{
	const uint64_t *ns = ((const struct xt_top_row *)rows)[place].period.ns;

	return ns[XT_RUNNING] + ns[XT_RUNNABLE];
}

int xt_top_print(const struct xt_top_sample *sample, enum xt_form form, size_t max_lines,
		 struct xt_error *err)
{
	size_t max_rows = max_lines - xt_min(max_lines, LINES_BESIDE_ROWS);
	struct xt_answer *answer = xt_answer_create(form);
	struct xt_ranking shown =
		xt_answer_rank(answer, sample->row_count, max_rows, weigh, sample->rows);

	put_host(answer, sample);

	struct xt_answer *table = xt_answer_add_table(
		answer, "domains", ">ID NAME >VCPUS >RUN% >WAIT% >BLOCK% >OFF% >UNKN%");
	if (sample->has_rates) {
		xt_answer_add_column(table, "EXITS/s", true);
		xt_answer_add_column(table, "HCALLS/s", true);
	}
	XT_EACH (place, shown.places, shown.count)
		put_domain(xt_answer_add_row(table), sample, &sample->rows[*place]);
	if (sample->row_count > max_rows)
		xt_answer_line(answer, "and %zu more", sample->row_count - max_rows);
	return xt_answer_print(answer, err);
}
