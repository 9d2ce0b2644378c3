/* The answer of `xentrail explain`: where one message's time went. */
#pragma once

#include "dom0/analysis/flows/path.h"
#include "dom0/render/sock_events.h"

struct xt_explanation {
	const struct xt_trace *trace;
	const struct xt_link *link;
	const struct xt_message_path *path;
	const struct xt_lead_up *lead_up;
	/* If it is one leg of a request: the cycles of all the legs, and of those before it. */
	int64_t whole;
	int64_t before;
};

/* What could not be known, or makes the answer less sure than it looks. */
struct xt_caution_list {
	struct xt_answer *list;
	size_t count;
};

void xt_render_explanation(struct xt_answer *answer, const struct xt_explanation *given);

/* The rest are the pieces that a request's explanation shares. */
void xt_format_message_verdict(struct xt_buffer *out, const struct xt_explanation *given);
/* A sentence, after a space, on what the vCPU mostly did; or nothing if that is not known. */
void xt_format_stay_verdict(struct xt_buffer *out, const struct xt_explanation *given);
void xt_render_part(struct xt_answer *row, const struct xt_explanation *given,
		    const struct xt_part *part);
void xt_show_sock_event(struct xt_answer *answer, const char *label, const struct xt_trace *trace,
			const struct xt_sock_event *end);

/* The handler of notes whose context is a struct xt_caution_list. */
void xt_caution_list_add(void *context, const struct xt_error *caution);
void xt_list_link_cautions(const struct xt_explanation *given, const struct xt_notes *cautions);
void xt_list_path_cautions(const struct xt_explanation *given, const struct xt_notes *cautions);
