/* `latency`: how long vCPUs waited for a CPU, after a wake-up and after preemption. */
#include "dom0/analysis/reports/worst.h"

struct latency {
	struct xtp_map *waits;	     /* histograms, by domain and cause */
	struct xt_silence *silences; /* by host */
	struct xt_worst worst;
};

static const struct xtp_column waits_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY }, { "after", XTP_TEXT, XTP_KEY },
	{ "count", XTP_COUNT, 0 },	   { "total", XTP_DURATION, 0 },
	{ "mean", XTP_DURATION, 0 },	   { "median", XTP_DURATION, XTP_COMPARED },
	{ "p95", XTP_DURATION, 0 },	   { "p99", XTP_DURATION, XTP_COMPARED },
	{ "max", XTP_DURATION, 0 },	   { 0 },
};

static const struct xtp_column histogram_columns[] = {
	{ "domain", XTP_DOMAIN, 0 },
	{ "after", XTP_TEXT, 0 },
	{ 0 },
};

static void begin(struct xtp_run *run)
{
	struct latency *state = run->state;

	state->waits = run->api->new_map(run, sizeof(void *), XT_MAX_HISTOGRAMS);
	state->silences =
		run->api->allocate(run, run->trace->host_count * sizeof(*state->silences));
}

static void on_silence(struct xtp_run *run, uint16_t host, uint64_t from, uint64_t to)
{
	struct latency *state = run->state;

	if (state->silences)
		state->silences[host] = (struct xt_silence){ from, to };
}

static void on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct latency *state = run->state;

	if (stay->state != XTP_RUNNABLE || stay->who.domain == XTP_IDLE || !state->silences ||
	    (run->trace->has_filter && !run->api->is_chosen(run, stay->who)))
		return;
	xt_worst_offer(&state->worst, stay, &state->silences[stay->who.host]);
	if (!xt_is_complete_wait(stay))
		return;

	struct xtp_histogram **waits =
		run->api->find(state->waits, xtp_domain_key(stay->who), stay->before);
	if (!waits)
		return;
	*waits = *waits ?: run->api->new_histogram(run);
	run->api->add_sample(*waits, stay->to - stay->began);
}

static void report(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	struct latency *state = run->state;
	struct xtp_table *table = xt_add_table(
		run, "waits", "Waits for a CPU; percentiles are by count, and within 1.6%",
		XTP_ROWS, waits_columns);
	struct xtp_table *buckets = xt_add_table(run, "histogram", "How long they were",
						 XTP_BUCKETS, histogram_columns);
	struct xtp_table *worst = xt_worst_add_table(run, "The longest, exactly");
	struct xtp_histogram **waits;
	uint64_t keys[2];

	for (size_t i = 0; (waits = api->entry(state->waits, i, keys)); i++) {
		struct xtp_totals totals = api->totals(*waits);
		const struct xtp_cell row[] = {
			xtp_domain(xtp_who_of_key(keys[0])),
			xtp_text(xt_wait_cause(keys[1])),
			xtp_number(totals.count),
			xtp_number(totals.sum),
			xtp_number(totals.sum / (totals.count ?: 1)),
			xtp_number(api->percentile(*waits, 50)),
			xtp_number(api->percentile(*waits, 95)),
			xtp_number(api->percentile(*waits, 99)),
			xtp_number(totals.most),
		};

		api->add_row(table, row);
		api->add_buckets(buckets, row, *waits);
	}
	for (size_t i = 0; i < state->worst.count; i++)
		xt_worst_add_row(run, worst, &state->worst.waits[i]);
	if (!api->count_rows(table))
		XT_SAY(run, "No wait for a CPU was seen from its beginning to its end.");
}

const struct xtp_plugin xt_report_latency = {
	XT_REPORT("latency", struct latency),
	.summary = "waits for a CPU after wake-up and preemption, with the worst",
	.begin = begin,
	.stay = on_stay,
	.silence = on_silence,
	.report = report,
};
