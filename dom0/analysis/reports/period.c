/*
 * The period of the chosen events: their intervals, jitter and drift
 *
 * Each event is put on a beat: the whole number of nominal periods nearest to its distance from
 * the last beat. Drift is the slope of a least-squares line through how late each beat is. A missed
 * beat thus leaves the slope alone. The beats in a gap cannot be counted, so the stretches between
 * gaps share the slope and have an intercept each.
 *
 * The nominal period may be the median, which a histogram gives far too coarsely for parts per
 * million. So the first intervals are held back until their exact median is known.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "dom0/analysis/reports/cached_map.h"
#include "dom0/analysis/reports/setting.h"

enum {
	MAX_HELD = 64 * 1024,
	MAX_WORST = 100,
};

/* In ticks. It is years at any clock rate, and small enough for sums not to overflow. */
#define MAX_PERIOD 1e18

struct interval {
	uint64_t end;
	uint64_t ticks;
	bool begins_stretch;
	uint16_t cpu;
};

/* Sums about the means, updated so that no large numbers are subtracted. */
struct fit {
	double points; /* these five are of the present stretch */
	double beat;
	double lateness;
	double mean_beat;
	double mean_lateness;
	double beat_squares;
	double products;
	double beats;
};

/* Xen, or a node. Its gaps matter only if the filter chooses some of its events. */
struct source {
	bool is_chosen;
	uint64_t open_gaps;
	uint64_t gap_after_events; /* 1 + the count of chosen events at its last gap */
};

struct period {
	struct source *sources; /* Xen first */
	bool is_given;
	double nominal;

	uint64_t events;
	uint64_t last_time;
	uint64_t whole_from;
	uint64_t open_gaps;
	bool has_met_gap;
	bool is_in_stretch;
	uint64_t spanning_gaps;

	struct xtp_histogram *histogram;
	double count;
	double mean;
	double squares;

	struct interval *held;
	size_t held_count;
	bool is_released;
	double held_median;

	uint64_t since_beat;
	uint64_t missed;
	uint64_t extra;
	struct fit fit;
	struct interval worst[MAX_WORST]; /* the worst first */
	size_t worst_count;
};

static void take_nominal(struct xtp_run *run, const char *text)
{
	struct period *period = run->state;
	char *unit;
	double number = strtod(text, &unit);
	double ticks;

	if (!xt_find_unit(unit + strspn(unit, " "), run->trace->khz, &ticks))
		run->api->fail(run, "bad-period",
			       "--set period=%s is no duration; give a number with ns, us, ms, s, "
			       "min or cycles, as in period=10ms",
			       text);
	else if (ticks == 0)
		run->api->fail(run, "no-clock",
			       "--set period=%s needs the clock rate, which the trace lacks; give "
			       "--cpu-hz, or the period in cycles",
			       text);
	else if (number * ticks >= 1 && number * ticks <= MAX_PERIOD)
		period->nominal = number * ticks;
	else
		run->api->fail(run, "bad-period",
			       "--set period=%s is out of range; give from 1 to 10^18 cycles",
			       text);
	period->is_given = true;
}

static void begin(struct xtp_run *run)
{
	struct period *period = run->state;
	const char *nominal = run->api->option(run, "period");

	if (!run->trace->has_filter)
		run->api->fail(run, "needs-filter",
			       "report period times the events that --filter chooses; give one, as "
			       "in --filter 'event == \"sched.wake\" && fields.domain == 1'");
	else if (nominal)
		take_nominal(run, nominal);

	period->histogram = run->api->new_histogram(run);
	period->held = run->api->allocate(run, MAX_HELD * sizeof(*period->held));
	period->sources =
		run->api->allocate(run, (1 + run->trace->node_count) * sizeof(*period->sources));
}

static void begin_stretch(struct fit *fit)
{
	*fit = (struct fit){
		.points = 1,
		.beat_squares = fit->beat_squares,
		.products = fit->products,
		.beats = fit->beats,
	};
}

static void add_beat(struct fit *fit, double beats, double later_by)
{
	fit->points++;
	fit->beats += beats;
	fit->beat += beats;
	fit->lateness += later_by;

	double from_mean = fit->beat - fit->mean_beat;
	fit->mean_beat += from_mean / fit->points;
	fit->mean_lateness += (fit->lateness - fit->mean_lateness) / fit->points;
	fit->beat_squares += from_mean * (fit->beat - fit->mean_beat);
	fit->products += from_mean * (fit->lateness - fit->mean_lateness);
}

static double distance(const struct period *period, const struct interval *interval)
{
	return fabs((double)interval->ticks - period->nominal);
}

static void rank(struct period *period, const struct interval *interval)
{
	double own = distance(period, interval);
	size_t place = period->worst_count;

	while (place && own > distance(period, &period->worst[place - 1]))
		place--;
	if (place == MAX_WORST || own < 1)
		return;
	if (period->worst_count < MAX_WORST)
		period->worst_count++;
	memmove(&period->worst[place + 1], &period->worst[place],
		(period->worst_count - 1 - place) * sizeof(*interval));
	period->worst[place] = *interval;
}

static void judge(struct period *period, const struct interval *interval)
{
	rank(period, interval);
	if (period->nominal < 1)
		return;
	if (interval->begins_stretch) {
		begin_stretch(&period->fit);
		period->since_beat = 0;
	}
	period->since_beat += interval->ticks;

	double beats = round((double)period->since_beat / period->nominal);
	if (beats == 0) {
		period->extra++;
		return;
	}
	period->missed += (uint64_t)fmin(beats, MAX_PERIOD) - 1;
	add_beat(&period->fit, beats, (double)period->since_beat - beats * period->nominal);
	period->since_beat = 0;
}

static int compare_lengths(const void *first, const void *second)
{
	const struct interval *a = first, *b = second;

	return (a->ticks > b->ticks) - (a->ticks < b->ticks);
}

static void release_held(struct xtp_run *run)
{
	struct period *period = run->state;
	size_t count = period->held_count;
	struct interval *sorted = count ? run->api->allocate(run, count * sizeof(*sorted)) : NULL;

	period->is_released = true;
	if (!sorted || !period->held)
		return;
	memcpy(sorted, period->held, count * sizeof(*sorted));
	qsort(sorted, count, sizeof(*sorted), compare_lengths);

	const struct interval *lower = &sorted[(count - 1) / 2], *upper = &sorted[count / 2];
	period->held_median = ((double)lower->ticks + (double)upper->ticks) / 2;
	if (!period->is_given)
		period->nominal = period->held_median;
	for (size_t i = 0; i < count; i++)
		judge(period, &period->held[i]);
}

static void add_interval(struct xtp_run *run, const struct interval *interval)
{
	struct period *period = run->state;
	double from_mean = (double)interval->ticks - period->mean;

	run->api->add_sample(period->histogram, interval->ticks);
	period->mean += from_mean / ++period->count;
	period->squares += from_mean * ((double)interval->ticks - period->mean);

	if (period->held && period->held_count < MAX_HELD) {
		period->held[period->held_count++] = *interval;
		return;
	}
	if (!period->is_released)
		release_held(run);
	judge(period, interval);
}

/* The filter has chosen one of this source's events, so its gaps count from now on. */
static void choose_source(struct xtp_run *run, const struct xtp_node *node)
{
	struct period *period = run->state;
	struct source *source = &period->sources[node ? 1 + node->place : 0];

	if (source->is_chosen)
		return;
	source->is_chosen = true;
	period->open_gaps += source->open_gaps;
	period->has_met_gap |= source->open_gaps || source->gap_after_events > period->events;
	period->whole_from = xt_larger(period->whole_from, node ? node->whole_from : 0);
	for (uint32_t i = 0; !node && i < run->trace->host_count; i++)
		period->whole_from =
			xt_larger(period->whole_from, run->trace->hosts[i]->whole_from);
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	struct period *period = run->state;

	if (!event->is_chosen || !period->sources)
		return;
	choose_source(run, event->node);
	if (period->events && (period->has_met_gap || period->last_time < period->whole_from)) {
		period->spanning_gaps++;
		period->is_in_stretch = false;
	} else if (period->events) {
		const struct interval interval = { event->time, event->time - period->last_time,
						   !period->is_in_stretch, event->cpu };

		add_interval(run, &interval);
		period->is_in_stretch = true;
	}
	period->events++;
	period->last_time = event->time;
	period->has_met_gap = period->open_gaps;
}

static void follow_gap(struct period *period, struct source *source, bool begins)
{
	if (!source || (!begins && !source->open_gaps))
		return;
	source->open_gaps += begins ? 1 : -1;
	source->gap_after_events = period->events + 1;
	if (!source->is_chosen)
		return;
	period->has_met_gap = true;
	period->open_gaps += begins ? 1 : -1;
}

/* Whichever CPU it is on, a gap may hide an event that the filter would have chosen. */
static void on_gap(struct xtp_run *run, uint16_t host, uint16_t cpu, uint64_t time, bool begins)
{
	struct period *period = run->state;

	(void)host;
	(void)cpu;
	(void)time;
	follow_gap(period, period->sources, begins);
}

static void on_node_gap(struct xtp_run *run, const struct xtp_node *node, uint16_t vcpu,
			uint64_t time, bool begins)
{
	struct period *period = run->state;
	struct source *source = period->sources ? &period->sources[1 + node->place] : NULL;

	(void)vcpu;
	(void)time;
	follow_gap(period, source, begins);
}

static struct xtp_cell duration_if(bool is_known, double ticks)
{
	return xt_number_if(is_known, llround(ticks));
}

static const char *name_nominal(const struct period *period)
{
	if (period->is_given)
		return "given";
	return period->count > MAX_HELD ? "early median" : "median";
}

static const struct xtp_column fact_columns[] = {
	{ "events", XTP_COUNT },
	{ "intervals", XTP_COUNT },
	{ "intervals_across_gaps", XTP_COUNT },
	{ "mean", XTP_DURATION, XTP_COMPARED },
	{ "median", XTP_DURATION, XTP_COMPARED },
	{ "min", XTP_DURATION },
	{ "max", XTP_DURATION },
	{ "standard_deviation", XTP_DURATION, XTP_COMPARED },
	{ "peak_to_peak", XTP_DURATION, XTP_COMPARED },
	{ "nominal", XTP_DURATION },
	{ "nominal_source", XTP_TEXT },
	{ "fitted_period", XTP_DURATION, XTP_COMPARED },
	{ "drift_ppm", XTP_REAL, XTP_COMPARED },
	{ "drift", XTP_DURATION },
	{ "missed_beats", XTP_COUNT },
	{ "missed_share", XTP_SHARE, XTP_COMPARED },
	{ "extra_events", XTP_COUNT },
	{ 0 },
};

static void report_facts(struct xtp_run *run)
{
	const struct period *period = run->state;
	const struct fit *fit = &period->fit;
	struct xtp_totals totals = run->api->totals(period->histogram);
	bool has_any = totals.count;
	bool has_beats = has_any && period->nominal >= 1;
	bool has_slope = fit->beat_squares > 0;
	double slope = has_slope ? fit->products / fit->beat_squares : 0;
	const struct xtp_cell cells[] = {
		xtp_number(period->events),
		xtp_number(totals.count),
		xtp_number(period->spanning_gaps),
		duration_if(has_any, period->mean),
		totals.count > MAX_HELD ? xtp_number(run->api->percentile(period->histogram, 50))
					: duration_if(has_any, period->held_median),
		xt_number_if(has_any, totals.least),
		xt_number_if(has_any, totals.most),
		duration_if(has_any, has_any ? sqrt(period->squares / period->count) : 0),
		xt_number_if(has_any, totals.most - totals.least),
		duration_if(has_any || period->is_given, period->nominal),
		xtp_text(name_nominal(period)),
		duration_if(has_slope, period->nominal + slope),
		xtp_share(slope * 1e6, has_slope ? period->nominal : 0),
		duration_if(has_slope, slope * fit->beats),
		xt_number_if(has_beats, period->missed),
		xtp_share((double)period->missed, fit->beats),
		xt_number_if(has_beats, period->extra),
	};

	run->api->add_row(xt_add_table(run, "period", "Period", XTP_FACTS, fact_columns), cells);
}

static void report_worst(struct xtp_run *run)
{
	static const struct xtp_column columns[] = {
		{ "start", XTP_TIME },
		{ "duration", XTP_DURATION },
		{ "deviation", XTP_DURATION },
		{ "distance", XTP_DURATION, XTP_RANKS | XTP_NOT_IN_TEXT },
		{ "cpu", XTP_ID },
		{ 0 },
	};
	static const struct xtp_layout layout = { "worst", "Furthest from the nominal period",
						  XTP_INTERVALS, columns };
	const struct period *period = run->state;
	struct xtp_table *table = run->api->add_table(run, &layout);

	for (size_t i = 0; i < period->worst_count; i++) {
		const struct interval *interval = &period->worst[i];
		const struct xtp_cell cells[] = {
			xtp_number(interval->end - interval->ticks),
			xtp_number(interval->ticks),
			duration_if(true, (double)interval->ticks - period->nominal),
			duration_if(true, distance(period, interval)),
			xt_number_if(interval->cpu != XTP_NO_CPU, interval->cpu),
		};

		run->api->add_row(table, cells);
	}
}

static void note_doubts(struct xtp_run *run)
{
	const struct period *period = run->state;

	if (period->count == 0)
		run->api->note(run, "no-intervals",
			       "there is no interval to time (events chosen: %" PRIu64 "); "
			       "`xentrail dump` with the same filter shows them",
			       period->events);
	else if (period->nominal < 1)
		run->api->note(run, "no-period",
			       "most chosen events have the time of the one before; narrow the "
			       "filter to one event for each beat");
	else if (period->is_given && run->trace->is_rate_estimated)
		run->api->note(run, "estimated-drift",
			       "the drift includes the error of the estimated clock rate; give "
			       "--cpu-hz");
}

static void report(struct xtp_run *run)
{
	static const struct xtp_column no_columns[] = { { 0 } };
	const struct period *period = run->state;

	if (!period->is_released)
		release_held(run);
	note_doubts(run);
	report_facts(run);
	report_worst(run);
	run->api->add_buckets(xt_add_table(run, "histogram", "Intervals", XTP_BUCKETS, no_columns),
			      NULL, period->histogram);
}

static const struct xtp_want wants[] = { { "*" }, { 0 } };

const struct xtp_plugin xt_report_period = {
	XT_REPORT("period", struct period),
	.summary = "interval, jitter and drift of the events that --filter chooses",
	.wants = wants,
	.begin = begin,
	.event = on_event,
	.gap = on_gap,
	.node_gap = on_node_gap,
	.report = report,
};
