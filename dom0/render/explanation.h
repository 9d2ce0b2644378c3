/* The answer of `xentrail explain`: where one message's time went. */
#pragma once

#include "dom0/analysis/flows/path_lead_up.h"
#include "dom0/render/sock_events.h"

struct xt_explanation {
	const struct xt_trace *trace;
	const struct xt_link *link;
	const struct xt_message_path *path;
	const struct xt_lead_up *lead_up;
};

void xt_render_explanation(struct xt_answer *answer, const struct xt_explanation *explanation);

/* What could not be known, or makes the answer less sure than it looks. */
void xt_explanation_list_cautions(const struct xt_explanation *explanation,
				  const struct xt_notes *cautions);

/* The largest part; or NULL if the clocks leave no time to share out. */
const struct xt_part *xt_explanation_find_culprit(const struct xt_explanation *explanation);
