/* The answer of `xentrail explain`: where one message's time went. */
#pragma once

#include "dom0/analysis/flows/path.h"
#include "dom0/render/sock_events.h"

struct xt_explanation {
	const struct xt_trace *trace;
	const struct xt_link *link;
	const struct xt_message_path *path;
	const struct xt_lead_up *lead_up;
};

void xt_render_explanation(struct xt_answer *answer, const struct xt_explanation *given);
