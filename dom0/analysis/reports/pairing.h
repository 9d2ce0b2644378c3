/* For reports that time one event to another: whether records may be missing between the two. */
#pragma once

#include "dom0/analysis/reports/tally.h"

struct xt_pairing {
	struct xt_tally gaps; /* by host, and CPU or XTP_NO_CPU for all */
	uint64_t across_gaps;
	uint64_t unpaired;
};

void xt_pairing_begin(struct xtp_run *run, struct xt_pairing *pairing);
void xt_pairing_hear_gap(struct xtp_run *run, struct xt_pairing *pairing, uint16_t host,
			 uint16_t cpu, bool begins);

/* Take a mark at the first event, of a CPU or with XTP_NO_CPU of all; and ask at the second. */
uint64_t xt_pairing_mark(struct xtp_run *run, struct xt_pairing *pairing, uint16_t host,
			 uint16_t cpu);
bool xt_pairing_spans_gap(struct xtp_run *run, struct xt_pairing *pairing, uint16_t host,
			  uint16_t cpu, uint64_t mark);

/* Give the two counts. @things are what was not counted, and @unpaired says why not. */
void xt_pairing_report(struct xtp_run *run, const struct xt_pairing *pairing, const char *things,
		       const char *unpaired);
