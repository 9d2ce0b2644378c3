#include "dom0/analysis/reports/pairing.h"

#include <assert.h>

struct gaps {
	uint64_t begun;
	uint64_t ended;
};

void xt_pairing_begin(struct xtp_run *run, struct xt_pairing *pairing)
{
	xt_cached_map_begin(run, &pairing->gaps, sizeof(struct gaps), XT_REPORT_MAX_CPUS);
}

static void count_gap(struct gaps *gaps, bool begins)
{
	if (gaps)
		++*(begins ? &gaps->begun : &gaps->ended);
}

void xt_pairing_on_gap(struct xtp_run *run, uint16_t host, uint16_t cpu, uint64_t time, bool begins)
{
	struct xt_pairing *pairing = run->state;

	(void)time;
	count_gap(xt_cached_map_find(run, &pairing->gaps, host, cpu), begins);
	count_gap(xt_cached_map_find(run, &pairing->gaps, host, XTP_NO_CPU), begins);
}

uint64_t xt_pairing_mark(struct xtp_run *run, struct xt_pairing *pairing, uint16_t host,
			 uint16_t cpu)
{
	const struct gaps *gaps = xt_cached_map_find(run, &pairing->gaps, host, cpu);

	return gaps ? gaps->ended : 0;
}

bool xt_pairing_spans_gap(struct xtp_run *run, struct xt_pairing *pairing, uint16_t host,
			  uint16_t cpu, uint64_t mark)
{
	const struct gaps *gaps = xt_cached_map_find(run, &pairing->gaps, host, cpu);

	assert(!gaps || mark <= gaps->ended);
	return !gaps || gaps->begun != mark;
}

void xt_pairing_count(struct xtp_run *run, struct xt_pairing *pairing,
		      struct xt_durations *durations, uint64_t ticks)
{
	if (!durations->count)
		xt_durations_keep_histogram(run, durations, &pairing->histograms);
	xt_durations_add(run, durations, ticks);
}

void xt_pairing_report(struct xtp_run *run, const struct xt_pairing *pairing, const char *things,
		       const char *unpaired)
{
	static const struct xtp_column columns[] = {
		{ "across_gaps", XTP_COUNT },
		{ "unpaired", XTP_COUNT },
		{ 0 },
	};
	const struct xtp_api *api = run->api;
	const struct xtp_cell cells[] = { xtp_number(pairing->across_gaps),
					  xtp_number(pairing->unpaired) };

	api->add_row(xt_add_table(run, "left_out", NULL, XTP_FACTS, columns), cells);
	if (pairing->across_gaps)
		XT_SAY(run, "%s that span lost records are not counted: %s.", things,
		       api->spell(run, XTP_COUNT, cells[0]));
	if (pairing->unpaired)
		XT_SAY(run, "%s %s are not counted: %s.", things, unpaired,
		       api->spell(run, XTP_COUNT, cells[1]));
	xt_note_missing_histograms(run, pairing->histograms);
}
