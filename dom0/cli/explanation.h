/* A message's path in words. Texts have what guests chose, and are not yet safe to show. */
#pragma once

#include "dom0/analysis/flows/path_lead_up.h"
#include "dom0/cli/sock_events.h"

struct xt_explanation {
	const struct xt_trace *trace;
	const struct xt_link *link;
	const struct xt_message_path *path;
	const struct xt_lead_up *lead_up;
};

/* For scripts. That of XT_SIDE_NONE is NULL. */
extern const char *const xt_part_tags[XT_PART_KINDS];
extern const char *const xt_side_tags[XT_SIDES];

/* The node of a part, or dom0; NULL if it is nowhere in particular. */
const char *xt_explanation_borrow_place(const struct xt_explanation *explanation,
					const struct xt_part *part);

/* The name of a domain that holds a part, or NULL. */
const char *xt_explanation_borrow_domain(const struct xt_explanation *explanation,
					 const struct xt_part *part, uint32_t domain);

const char *xt_part_label(const struct xt_part *part);

/* These three append. */
void xt_explanation_add_holder(struct xt_buffer *out, const struct xt_explanation *explanation,
			       const struct xt_part *part, const struct xt_cpu_holder *holder);
void xt_explanation_add_verdict(struct xt_buffer *out, const struct xt_explanation *explanation);
/* It adds nothing unless the lead-up is longer than the latency. */
void xt_explanation_add_lead_up(struct xt_buffer *out, const struct xt_explanation *explanation);

/* The largest part; or NULL if the clocks leave no time to share out. */
const struct xt_part *xt_explanation_find_culprit(const struct xt_explanation *explanation);

/* What could not be known, or makes the answer less sure than it looks. */
void xt_explanation_list_cautions(const struct xt_explanation *explanation,
				  const struct xt_notes *cautions);
