/* A page of the event table: each event as `dump --json` has it, with its lane. */
#include "dom0/export/event_format.h"
#include "dom0/view/answers.h"

#define MAX_BYTES (2 * XT_MIB)

enum {
	MAX_EVENTS = 500,
};

struct page {
	const struct xt_view_ctx *view;
	const struct xt_question *question;
	struct xt_event_format *formatter;
	struct xt_json *json;
	json_t *rows;
	struct xt_buffer line;
	uint64_t seen_count;
	uint64_t bytes;
	bool has_more;
};

static bool is_in_lanes(const struct xt_question *question, uint16_t lane)
{
	for (size_t i = 0; i < question->lane_count; i++) {
		if (question->lanes[i] == lane)
			return true;
	}
	return !question->lane_count;
}

static void on_event(void *context, const struct xt_event *event)
{
	struct page *page = context;
	const struct xt_question *question = page->question;
	uint16_t lane = xt_view_lanes_place_event(&page->view->lanes, event);

	if (!is_in_lanes(question, lane) || page->seen_count++ < question->skip)
		return;
	page->has_more = json_array_size(page->rows) >= xt_min(question->count, MAX_EVENTS) ||
			 page->bytes > MAX_BYTES;
	if (page->has_more)
		return;
	page->line.len = 0;
	xt_event_format_add(page->formatter, event, &page->line);
	page->bytes += page->line.len;

	json_t *row = xt_json_append(page->json, page->rows, json_object());
	xt_json_set(page->json, row, "lane", lane == XT_NO_LANE ? json_null() : json_integer(lane));
	/* Send it as text, since neither jansson nor a browser keeps every digit of a number. */
	xt_json_set(page->json, row, "line",
		    page->line.failed ? NULL : xt_json_text(xt_buffer_borrow_text(&page->line)));
}

int xt_answer_events(const struct xt_view_ctx *view, const struct xt_question *question,
		     struct xt_json *json, json_t *root, struct xt_error *err)
{
	struct page page = { view, question, NULL, json,
			     xt_json_set(json, root, "rows", json_array()) };
	const struct xt_listener listener = { on_event, &page, &page.has_more };
	struct xt_cursor cursor =
		xt_cursor_within(view->whole, question->from_time, question->to_time);

	int result = xt_view_set_filter(&cursor, question->filter, &(size_t){ 0 }, err);
	page.formatter =
		result ? NULL : xt_event_format_create(cursor.trace, cursor.schemas, XT_LINES_JSON);
	if (result == 0)
		result = page.formatter ? xt_cursor_replay(&cursor, &listener, err)
					: XT_FAIL_MEMORY(err);
	xt_json_set(json, root, "has_more", json_boolean(page.has_more));
	xt_event_format_destroy(page.formatter);
	xt_buffer_release(&page.line);
	xt_cursor_release(&cursor);
	return result;
}
