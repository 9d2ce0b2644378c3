#include "dom0/analysis/reports/cautions.h"

#include <stdarg.h>
#include <stdio.h>

#include "dom0/analysis/reports/phrases.h"

enum {
	NODES_NAMED = 5,
	/* CPUs whose records end within this fraction of the range need no caution. */
	TAILS_PER_RANGE = 20,
};

static const struct xtp_column columns[] = {
	{ "tag", XTP_TEXT, 0 },
	{ "text", XTP_TEXT, 0 },
	{ 0 },
};

void xt_caution(struct xt_cautions *cautions, const char *tag, const char *format, ...)
{
	struct xtp_run *run = cautions->run;
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	XT_ADD_ROW(run, cautions->table, xtp_text(tag), xtp_text(text));
	if (!cautions->count++)
		XT_SAY(run, "Take care:");
	XT_SAY(run, "- %s", text);
}

static void caution_of_node(struct xt_cautions *cautions, const struct xtp_node *node)
{
	struct xtp_run *run = cautions->run;
	const char *name = run->api->spell(run, XTP_TEXT, xtp_text(node->name));

	if (node->lost_events)
		xt_caution(cautions, "node-losses", "The node %s lost %s events.", name,
			   xt_format_number(run, node->lost_events));
	if (node->is_cut)
		xt_caution(cautions, "node-cut", "The last events of the node %s are missing (%s).",
			   name,
			   run->api->spell(run, XTP_TEXT, xtp_text(node->ending ?: "no ending")));
	if (node->uncounted_gaps > node->is_cut)
		xt_caution(cautions, "node-gaps", "The node %s has gaps of unknown size.", name);
}

static void caution_of_nodes(struct xt_cautions *cautions)
{
	const struct xtp_trace *trace = cautions->run->trace;
	size_t count = 0;

	for (size_t i = 0; i < trace->node_count; i++) {
		const struct xtp_node *node = trace->nodes[i];

		if ((node->lost_events || node->uncounted_gaps) && count++ < NODES_NAMED)
			caution_of_node(cautions, node);
	}
	if (count > NODES_NAMED)
		xt_caution(cautions, "node-losses",
			   "%zu more nodes lost events; `xentrail info` lists them.",
			   count - NODES_NAMED);
}

static const char *format_ns(struct xtp_run *run, uint64_t ns)
{
	return run->api->spell(run, XTP_DURATION, (struct xtp_cell){ .is_known = true, .ns = ns });
}

static void caution_of_shortfall(struct xt_cautions *cautions)
{
	struct xtp_run *run = cautions->run;
	const struct xtp_host *shortest = NULL;

	for (size_t i = 0; i < run->trace->host_count; i++) {
		const struct xtp_host *host = run->trace->hosts[i];

		if (host->keep_ns && (!shortest || host->held_ns < shortest->held_ns))
			shortest = host;
	}
	if (shortest)
		xt_caution(
			cautions, "ring-too-small",
			"A flight recorder held only the last %s of the %s that it was asked to keep. A cause from before that does not show.",
			format_ns(run, shortest->held_ns), format_ns(run, shortest->keep_ns));
}

struct xt_cautions xt_cautions_begin(struct xtp_run *run)
{
	const struct xtp_trace *trace = run->trace;
	struct xt_cautions cautions = { run, xt_add_table(run, "cautions", NULL, XTP_ROWS, columns),
					0 };
	bool lacks_cpus = false;
	bool is_still_skewed = false;
	uint64_t skew = 0;
	uint64_t tail = 0;

	if (trace->incomplete_captures)
		xt_caution(
			&cautions, "incomplete",
			"A capture lacks its end, so what happened after its last record is not known.");
	caution_of_shortfall(&cautions);
	if (trace->lost_records)
		xt_caution(&cautions, "losses",
			   "%s records were lost. The time that this hides is left out.",
			   xt_format_number(run, trace->lost_records));
	if (trace->uncounted_gaps > trace->incomplete_captures)
		xt_caution(
			&cautions, "gaps",
			"The trace has gaps of unknown size, or damage, in %s places.",
			xt_format_number(run, trace->uncounted_gaps - trace->incomplete_captures));
	if (trace->is_rate_estimated)
		xt_caution(&cautions, "estimated-clock",
			   "The clock rate is an estimate. Shares do not depend on it.");
	if (!trace->khz)
		xt_caution(&cautions, "no-clock",
			   "The clock rate is not known, so times are in cycles.");
	for (size_t i = 0; i < trace->host_count; i++) {
		const struct xtp_host *host = trace->hosts[i];

		lacks_cpus |= host->lacks_cpus && !host->is_still_skewed;
		is_still_skewed |= host->is_still_skewed;
		skew = xt_larger(skew, host->skew);
		tail = xt_larger(tail, xt_excess(host->to, xt_larger(host->whole_to, host->from)));
	}
	if (skew)
		xt_caution(&cautions, "tsc-skew",
			   "The CPUs' counters differed by up to %s, which is corrected.",
			   xt_format_ticks(run, skew));
	if (is_still_skewed)
		xt_caution(
			&cautions, "unmeasured-skew",
			"The CPUs' counters differ by an amount that cannot be measured, so waits and sleep are not known.");
	if (tail > xt_range_ticks(trace) / TAILS_PER_RANGE)
		xt_caution(
			&cautions, "ragged-end",
			"In the last %s some CPUs' records may be missing, so some of that time is unknown.",
			xt_format_ticks(run, tail));
	if (lacks_cpus)
		xt_caution(&cautions, "untraced-cpus",
			   "Some CPUs were not traced, so waits and sleep are not known.");
	caution_of_nodes(&cautions);
	return cautions;
}
