/* The answer of `xentrail explain` for a request: where its time went, there and back. */
#pragma once

#include "dom0/analysis/flows/round_trip.h"
#include "dom0/render/requests.h"

/* @requests are those from which it was chosen. */
void xt_render_round_trip(struct xt_answer *answer, const struct xt_trace *trace,
			  const struct xt_round_trip *trip, const struct xt_requests *requests);
