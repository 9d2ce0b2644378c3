/* A picture: some lanes over some time, in no more columns than the screen has. */
#include <endian.h>
#include <stdlib.h>

#include "dom0/view/answers.h"

enum {
	MAX_COLUMNS = 4096,
	MAX_PIXELS = 128 * 1024,
	/* A lane with no more strokes than this also sends them, for their exact times. */
	MAX_STROKES_OF_LANE = 400,
	MAX_STROKES = 16 * 1024,
	MAX_ARROWS = 300,
};

struct arrow {
	uint64_t from_time;
	uint64_t to_time;
	uint16_t from_lane;
	uint16_t to_lane;
	uint32_t bytes; /* 0 for an event channel */
};

/* Those in a range. If there are too many to tell apart, it has only their count. */
struct arrows {
	uint64_t count;
	struct arrow list[MAX_ARROWS];
};

struct row {
	struct xt_pixel *pixels;
	struct xt_stroke *strokes;
	size_t stroke_count; /* one past the limit means that the strokes are not sent */
};

struct picture {
	const struct xt_view_ctx *view;
	const struct xt_question *question;
	struct xt_range range;
	struct xt_grid grid;
	bool is_exact;
	size_t max_strokes;
	struct row rows[XT_MAX_LANES_ASKED];
	struct row *rows_of_lanes[XT_MAX_LANES];
	struct xt_thread_names threads;
	struct arrows messages;
	struct arrows signals;
	struct xt_arena arena;
};

static int on_pixels(void *context, size_t row, uint64_t column, const struct xt_pixel *pixels,
		     size_t count, XT_UNUSED struct xt_error *err)
{
	const struct picture *picture = context;

	memcpy(picture->rows[row].pixels + column, pixels, count * sizeof(*pixels));
	return 0;
}

static void add_arrow(struct arrows *arrows, const struct arrow *arrow)
{
	if (arrows->count < MAX_ARROWS)
		arrows->list[arrows->count] = *arrow;
	arrows->count++;
}

static void add_link(void *context, const struct xt_link *link)
{
	struct picture *picture = context;
	const struct xt_view_lanes *lanes = &picture->view->lanes;
	const struct xt_sock_event *send = link->send;
	const struct xt_sock_event *receive = link->receive;

	if (xt_sock_event_peeks(receive) ||
	    xt_max(send->time, receive->time) < picture->range.from_time ||
	    xt_min(send->time, receive->time) > picture->range.to_time)
		return;

	const struct arrow arrow = {
		send->time,
		receive->time,
		xt_view_lanes_find(lanes, XT_LANE_OF_GUEST, send->host, send->who),
		xt_view_lanes_find(lanes, XT_LANE_OF_GUEST, receive->host, receive->who),
		link->bytes,
	};
	add_arrow(&picture->messages, &arrow);
}

/* Those that are under way at any time in the range. */
static int find_messages(struct picture *picture, struct xt_error *err)
{
	struct xt_link_table *links = picture->view->links;
	const struct xt_range range = picture->range;

	for (const struct xt_link_block *block = NULL;
	     links && (block = xt_link_table_next(links, block, XT_BLOCK_LINKS, range));) {
		/* Where there are too many to show, a block's count is enough. */
		if (picture->messages.count + block->messages > MAX_ARROWS &&
		    xt_range_has(range, block->span.from_time) &&
		    xt_range_has(range, block->span.to_time))
			picture->messages.count += block->messages;
		else if (xt_link_table_read(links, block,
					    &(struct xt_row_listener){ picture, add_link }, err))
			return -EIO;
	}
	return 0;
}

/* A signal's arrow ends where its target next runs, or else at the picture's edge. */
static void on_signal(void *context, uint64_t time, uint16_t from_lane, uint16_t to_lane)
{
	struct picture *picture = context;

	if (from_lane != XT_NO_LANE && to_lane != XT_NO_LANE && from_lane != to_lane)
		add_arrow(&picture->signals,
			  &(struct arrow){ time, UINT64_MAX, from_lane, to_lane });
}

static void end_signals(struct arrows *signals, uint16_t lane, const struct xt_stroke *stroke)
{
	for (size_t i = 0; signals->count <= MAX_ARROWS && i < signals->count; i++) {
		struct arrow *arrow = &signals->list[i];

		if (arrow->to_lane == lane && arrow->to_time == UINT64_MAX &&
		    arrow->from_time <= stroke->to_time)
			arrow->to_time = xt_max(arrow->from_time, stroke->from_time);
	}
}

static void on_stroke(void *context, uint16_t lane, const struct xt_stroke *stroke)
{
	struct picture *picture = context;
	struct row *row = picture->rows_of_lanes[lane];

	if (stroke->value == XT_RUNNING)
		end_signals(&picture->signals, lane, stroke);
	if (!row || row->stroke_count > picture->max_strokes)
		return;

	const struct xt_stroke *end = row->strokes + row->stroke_count;
	if (row->stroke_count && end[-1].value == stroke->value &&
	    end[-1].from_time == stroke->from_time)
		row->stroke_count--;
	row->strokes[row->stroke_count++] = *stroke;
}

static int paint(struct picture *picture, struct xt_error *err)
{
	const struct xt_question *question = picture->question;
	const struct xt_painting painting = {
		&picture->view->lanes,
		question->lanes,
		question->lane_count,
		picture->grid,
		question->filter,
		&picture->threads,
		picture,
		on_pixels,
		on_stroke,
		on_signal,
	};

	return xt_paint(&painting, picture->view->whole, err);
}

static int look_up(struct picture *picture, struct xt_error *err)
{
	for (size_t i = 0; i < picture->question->lane_count; i++) {
		if (xt_overview_read(&picture->view->overview, picture->question->lanes[i],
				     &picture->grid, picture->rows[i].pixels, err))
			return -EIO;
	}
	return 0;
}

static int make_rows(struct picture *picture, struct xt_error *err)
{
	const struct xt_question *question = picture->question;

	picture->max_strokes =
		xt_min(MAX_STROKES / (question->lane_count + 1), MAX_STROKES_OF_LANE);
	for (size_t i = 0; i < question->lane_count; i++) {
		struct row *row = &picture->rows[i];
		uint16_t lane = question->lanes[i];

		if (lane >= picture->view->lanes.count || picture->rows_of_lanes[lane])
			return XT_FAIL(err, EINVAL, "usage",
				       "there is no lane %u, or it is named twice", lane);
		picture->rows_of_lanes[lane] = row;
		row->pixels = xt_arena_allocate(&picture->arena, picture->grid.count,
						sizeof(*row->pixels));
		row->strokes = xt_arena_allocate(&picture->arena, picture->max_strokes + 1,
						 sizeof(*row->strokes));
		if (!row->pixels || !row->strokes)
			return XT_FAIL_MEMORY(err);
	}
	return 0;
}

static json_t *encode_base64(const uint8_t *bytes, size_t len)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	char text[MAX_COLUMNS * sizeof(struct xt_pixel) / 3 * 4 + 4];
	size_t count = 0;

	for (size_t at = 0; at < len; at += 3) {
		uint32_t bits = bytes[at] << 16 | (at + 1 < len ? bytes[at + 1] << 8 : 0) |
				(at + 2 < len ? bytes[at + 2] : 0);

		for (size_t i = 0; i < 4; i++)
			text[count++] =
				(char)(at + i <= len ? digits[bits >> (18 - 6 * i) & 63] : '=');
	}
	return json_stringn_nocheck(text, count);
}

static json_t *encode_pixels(struct xt_pixel *pixels, size_t count)
{
	XT_EACH (pixel, pixels, count) {
		for (size_t i = 0; i < XT_PIXEL_VALUES; i++)
			pixel->values[i] = htole16(pixel->values[i]);
		pixel->events = htole32(pixel->events);
	}
	return encode_base64((const uint8_t *)pixels, count * sizeof(*pixels));
}

static void name_thread(struct xt_json *json, json_t *names, const struct xt_thread_names *threads,
			uint16_t value)
{
	char key[8];

	snprintf(key, sizeof(key), "%u", value);
	if (value >= threads->count || json_object_get(names, key))
		return;

	struct xt_thread_name name = threads->list[value];
	name.comm[sizeof(name.comm) - 1] = '\0';
	xt_json_set(json, names, key,
		    json_pack("[Io]", (json_int_t)name.tid, xt_json_text(name.comm)));
}

static void add_row(struct picture *picture, size_t place, struct xt_json *json, json_t *root)
{
	const struct row *row = &picture->rows[place];
	const struct xt_view_ctx *view = picture->view;
	const struct xt_thread_names *threads =
		picture->is_exact ? &picture->threads : &view->overview.threads;
	uint16_t lane = picture->question->lanes[place];
	json_t *names = view->lanes.list[lane].kind == XT_LANE_OF_GUEST
				? json_object_get(root, "threads")
				: NULL;
	json_t *object = xt_json_append(json, json_object_get(root, "lanes"), json_object());
	bool has_strokes = picture->is_exact && row->stroke_count <= picture->max_strokes;
	json_t *strokes =
		xt_json_set(json, object, "strokes", has_strokes ? json_array() : json_null());

	for (size_t i = 0; has_strokes && i < row->stroke_count; i++) {
		const struct xt_stroke *stroke = &row->strokes[i];

		xt_json_append(json, strokes,
			       json_pack("[IIii]", (json_int_t)stroke->from_time,
					 (json_int_t)stroke->to_time, stroke->value,
					 stroke->detail));
		if (names)
			name_thread(json, names, threads, stroke->value);
	}
	for (size_t i = 0; names && i < picture->grid.count * XT_PIXEL_VALUES; i++)
		name_thread(json, names, threads,
			    row->pixels[i / XT_PIXEL_VALUES].values[i % XT_PIXEL_VALUES]);
	xt_json_set(json, object, "lane", json_integer(lane));
	xt_json_set(json, object, "pixels", encode_pixels(row->pixels, picture->grid.count));
}

static json_t *describe_arrows(struct xt_json *json, const struct arrows *arrows)
{
	json_t *object = json_object();
	json_t *list = xt_json_set(json, object, "arrows", json_array());

	xt_json_set(json, object, "count", xt_json_count(arrows->count));
	for (size_t i = 0; arrows->count <= MAX_ARROWS && i < arrows->count; i++) {
		const struct arrow *arrow = &arrows->list[i];

		xt_json_append(
			json, list,
			json_pack("[oioiI]", xt_json_count(arrow->from_time), arrow->from_lane,
				  arrow->to_time == UINT64_MAX ? json_null()
							       : xt_json_count(arrow->to_time),
				  arrow->to_lane, (json_int_t)arrow->bytes));
	}
	return object;
}

static void describe(struct picture *picture, struct xt_json *json, json_t *root)
{
	const struct xt_grid *grid = &picture->grid;

	xt_json_set(json, root, "from", xt_json_count(xt_grid_time(grid, 0)));
	xt_json_set(json, root, "column_cycles", xt_json_count((uint64_t)1 << grid->shift));
	xt_json_set(json, root, "columns", xt_json_count(grid->count));
	xt_json_set(json, root, "is_exact", json_boolean(picture->is_exact));
	xt_json_set(json, root, "messages", describe_arrows(json, &picture->messages));
	xt_json_set(json, root, "signals", describe_arrows(json, &picture->signals));
	xt_json_set(json, root, "threads", json_object());
	xt_json_set(json, root, "lanes", json_array());
	for (size_t i = 0; i < picture->question->lane_count; i++)
		add_row(picture, i, json, root);
}

static int draw(struct picture *picture, struct xt_json *json, json_t *root, struct xt_error *err)
{
	const struct xt_question *question = picture->question;
	const struct xt_trace *trace = picture->view->whole->trace;
	const struct xt_overview *overview = &picture->view->overview;
	uint64_t from = xt_min(question->from_time, trace->end_time);
	uint64_t to = xt_max(xt_min(question->to_time, trace->end_time), from);
	uint64_t bytes = xt_trace_weigh(trace, (struct xt_range){ from, to });
	uint64_t columns = xt_min(xt_min(question->count, MAX_COLUMNS),
				  MAX_PIXELS / (question->lane_count + 1));
	unsigned int finest = overview->finest.shift;

	picture->range = (struct xt_range){ from, to };
	picture->grid = xt_grid_fit(from, to, xt_max(columns, 2));
	picture->is_exact = question->wants_exact || overview->fd < 0 || bytes <= XT_QUICK_BYTES;

	bool is_coarse = !picture->is_exact && picture->grid.shift < finest;
	if (is_coarse)
		picture->grid = (struct xt_grid){ from >> finest,
						  (to >> finest) - (from >> finest) + 1, finest };
	if (make_rows(picture, err) || (picture->is_exact ? paint : look_up)(picture, err) ||
	    find_messages(picture, err))
		return -EIO;
	xt_json_set(json, root, "is_coarse", json_boolean(is_coarse));
	xt_json_set(json, root, "bytes", xt_json_count(bytes));
	describe(picture, json, root);
	return 0;
}

int xt_answer_picture(const struct xt_view_ctx *view, const struct xt_question *question,
		      struct xt_json *json, json_t *root, struct xt_error *err)
{
	struct picture *picture = calloc(1, sizeof(*picture));

	if (!picture)
		return XT_FAIL_MEMORY(err);
	picture->view = view;
	picture->question = question;

	int result = draw(picture, json, root, err);
	xt_arena_release(&picture->arena);
	free(picture->threads.list);
	free(picture);
	return result;
}
