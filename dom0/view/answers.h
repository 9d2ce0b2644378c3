/* What the page asks about an open trace. docs/viewer.md has the answers' keys. */
#pragma once

#include "dom0/analysis/flows/link_table.h"
#include "dom0/render/json.h"
#include "dom0/view/device_tracks.h"
#include "dom0/view/overview.h"

enum {
	XT_MAX_LANES_ASKED = 512,
	XT_MAX_FILTER_BYTES = 4096,
};

/* All that is worked out once. */
struct xt_view_ctx {
	const struct xt_cursor *whole;
	struct xt_view_lanes lanes;
	struct xt_overview overview;
	struct xt_link_table *links; /* NULL if no sockets were recorded */
	struct xt_view_tracks tracks;
};

enum xt_question_kind {
	XT_ASKS_OUTLINE,
	XT_ASKS_PICTURE,
	XT_ASKS_EVENTS,
	XT_ASKS_FILTER,
	XT_ASKS_SAMPLES,
};

/* A browser chose every value. The filter ends within its room. */
struct xt_question {
	enum xt_question_kind kind;
	uint64_t from_time;
	uint64_t to_time;
	uint64_t count; /* of columns or events */
	uint64_t skip;	/* so many events */
	uint64_t wants_exact;
	size_t lane_count;
	uint16_t lanes[XT_MAX_LANES_ASKED]; /* or tracks, for samples */
	char filter[XT_MAX_FILTER_BYTES];
};

/* Each fills in @root. */
typedef int xt_view_answer(const struct xt_view_ctx *view, const struct xt_question *question,
			   struct xt_json *json, json_t *root, struct xt_error *err);

xt_view_answer xt_answer_outline;
xt_view_answer xt_answer_filter;
xt_view_answer xt_answer_picture;
xt_view_answer xt_answer_events;
xt_view_answer xt_answer_samples;
