#include "dom0/view/sketch.h"

#include <stdlib.h>

#include "dom0/view/painter.h"
#include "formats/base/text.h"
#include "formats/base/units.h"

enum {
	MOST_CPUS = 512,
	MOST_VCPUS = 96,
	MOST_COLUMNS = 1000,
	MOST_PIXELS = 32 * 1024,
	LABEL_WIDTH = 170,
	LANES_WIDTH = 930,
	AXIS_HEIGHT = 22,
	LANE_HEIGHT = 16,
	LEAST_LABELLED_HEIGHT = 12,
	ALL_CPUS_HEIGHT = 400,
	TICKS = 6,
};

/* The domains' colours come first. */
enum ink {
	INK_OF_STATES = 1 + XT_GUEST_COLOURS,
	INK_OF_OTHERS = INK_OF_STATES + XT_RUNSTATE_UNKNOWN,
	INK_OF_UNKNOWN,
	INK_OF_LOSS,
	INKS,
};

static const char *const ink_names[INKS] = {
	"d0", "d1",	 "d2",	     "d3",	"d4",	   "d5",    "d6",      "d7",
	"d8", "running", "runnable", "blocked", "offline", "other", "unknown", "lost",
};

struct sketch {
	const struct xt_trace *trace;
	struct xt_view_lanes lanes;
	uint16_t chosen[MOST_CPUS + MOST_VCPUS];
	size_t counts[2]; /* by kind of lane */
	size_t left_out;
	struct xt_grid grid;
	struct xt_pixel *pixels;
	struct xt_buffer paths[INKS];
	struct xt_buffer *out;
};

static int take_pixels(void *context, size_t row, uint64_t column, const struct xt_pixel *pixels,
		       size_t count, struct xt_error *err)
{
	const struct sketch *sketch = context;

	(void)err;
	memcpy(sketch->pixels + row * sketch->grid.count + column, pixels, count * sizeof(*pixels));
	return 0;
}

static enum ink choose_ink(const struct sketch *sketch, const struct xt_view_lane *lane,
			   uint16_t value)
{
	if (lane->kind == XT_LANE_OF_VCPU)
		return INK_OF_STATES + value % XT_RUNSTATE_UNKNOWN;

	uint16_t owner = xt_view_lanes_find(&sketch->lanes, XT_LANE_OF_VCPU, lane->host,
					    (struct xt_vcpu_id){ value, 0 });
	return owner == XT_NO_LANE ? INK_OF_OTHERS : sketch->lanes.list[owner].colour;
}

/* A lane is drawn upwards from 0 to XT_WHOLE_SHARE, with a unit for each column. */
static void add_bar(struct sketch *sketch, enum ink ink, size_t from, size_t width,
		    unsigned int *level, unsigned int share)
{
	if (share)
		xt_buffer_printf(&sketch->paths[ink], "M%zu %uh%zuv%uh-%zuz", from, *level, width,
				 share, width);
	*level += share;
}

static void add_bars(struct sketch *sketch, const struct xt_view_lane *lane,
		     const struct xt_pixel *pixels)
{
	for (size_t from = 0, to = 1; from < sketch->grid.count; from = to++) {
		const struct xt_pixel *pixel = &pixels[from];
		unsigned int level = 0;

		while (to < sketch->grid.count &&
		       memcmp(pixel, &pixels[to], offsetof(struct xt_pixel, events)) == 0)
			to++;
		for (size_t i = 0; i < XT_PIXEL_VALUES; i++)
			add_bar(sketch, choose_ink(sketch, lane, pixel->values[i]), from, to - from,
				&level, pixel->shares[i]);
		add_bar(sketch, INK_OF_OTHERS, from, to - from, &level, pixel->other);
		add_bar(sketch, INK_OF_UNKNOWN, from, to - from, &level, pixel->unknown);
		add_bar(sketch, INK_OF_LOSS, from, to - from,
			&(unsigned int){ XT_WHOLE_SHARE * 2 / 3 },
			pixel->lost ? XT_WHOLE_SHARE / 3 : 0);
	}
}

static void add_owner(const struct sketch *sketch, const struct xt_view_lane *lane)
{
	const char *name = xt_view_lane_borrow_name(lane, sketch->trace);

	if (sketch->trace->host_count > 1) {
		xt_text_add_markup(sketch->out,
				   xt_traced_host_borrow_label(&sketch->trace->hosts[lane->host]));
		xt_buffer_printf(sketch->out, "/");
	}
	if (lane->kind == XT_LANE_OF_VCPU && name)
		xt_text_add_markup(sketch->out, name);
	else if (lane->kind == XT_LANE_OF_VCPU)
		xt_buffer_printf(sketch->out, "domain %u", lane->domain);
}

static void add_lane(struct sketch *sketch, size_t row, size_t top, size_t height)
{
	const struct xt_view_lane *lane = &sketch->lanes.list[sketch->chosen[row]];
	struct xt_buffer *out = sketch->out;
	size_t drawn = height - (height > 4);

	if (row % (height < LEAST_LABELLED_HEIGHT ? LANE_HEIGHT / height + 1 : 1) == 0) {
		xt_buffer_printf(out, "<text x=\"%d\" y=\"%zu\" class=\"label\">", LABEL_WIDTH - 8,
				 top + height / 2);
		add_owner(sketch, lane);
		xt_buffer_printf(out, "%s %u</text>",
				 lane->kind == XT_LANE_OF_CPU ? "CPU" : " vCPU", lane->number);
	}
	xt_buffer_printf(out,
			 "<g transform=\"translate(%d %zu)scale(%.4f -%.5f)\">"
			 "<path class=\"lane\" d=\"M0 0h%zuv%dH0z\"/>",
			 LABEL_WIDTH, top + drawn, LANES_WIDTH / (double)sketch->grid.count,
			 (double)drawn / XT_WHOLE_SHARE, (size_t)sketch->grid.count,
			 XT_WHOLE_SHARE);
	add_bars(sketch, lane, sketch->pixels + row * sketch->grid.count);
	for (size_t ink = 0; ink < INKS; ink++) {
		if (sketch->paths[ink].len)
			xt_buffer_printf(out, "<path class=\"%s\" d=\"%s\"/>", ink_names[ink],
					 xt_buffer_borrow_text(&sketch->paths[ink]));
		out->failed |= sketch->paths[ink].failed;
		sketch->paths[ink].len = 0;
	}
	xt_buffer_printf(out, "</g>\n");
}

static void add_axis(const struct sketch *sketch)
{
	for (size_t i = 0; i < TICKS; i++) {
		uint64_t column = sketch->grid.count * i / TICKS;
		uint64_t x = LABEL_WIDTH + LANES_WIDTH * column / sketch->grid.count;

		xt_buffer_printf(
			sketch->out,
			"<path class=\"tick\" d=\"M%d 4V%d\"/><text x=\"%d\" y=\"14\">%s</text>\n",
			(int)x, AXIS_HEIGHT, (int)x + 4,
			xt_format_cycles(xt_grid_time(&sketch->grid, column),
					 sketch->trace->cpu_khz)
				.text);
	}
}

static void add_legend(const struct sketch *sketch, size_t row_count)
{
	struct xt_buffer *out = sketch->out;

	xt_buffer_printf(out, "<p class=\"legend\">");
	for (size_t row = 0; row < row_count; row++) {
		const struct xt_view_lane *lane = &sketch->lanes.list[sketch->chosen[row]];

		if (lane->kind != XT_LANE_OF_VCPU || lane->number)
			continue;
		xt_buffer_printf(out, "<span><i class=\"%s\"></i>", ink_names[lane->colour]);
		add_owner(sketch, lane);
		xt_buffer_printf(out, "</span>");
	}
	for (size_t ink = INK_OF_STATES; ink < INKS; ink++)
		xt_buffer_printf(out, "<span><i class=\"%s\"></i>%s</span>", ink_names[ink],
				 ink_names[ink]);
	if (sketch->left_out)
		xt_buffer_printf(out,
				 "<span>%zu more lanes are in <code>xentrail view</code></span>",
				 sketch->left_out);
	xt_buffer_printf(out, "</p>\n");
}

static void draw(struct sketch *sketch, size_t row_count)
{
	size_t cpus = sketch->counts[XT_LANE_OF_CPU];
	size_t cpu_height = xt_max(xt_min(ALL_CPUS_HEIGHT / (cpus + 1), LANE_HEIGHT), 2);
	size_t top = AXIS_HEIGHT;

	xt_buffer_printf(
		sketch->out,
		"<svg class=\"sketch\" role=\"img\" aria-label=\"The timeline\" viewBox=\"0 0 %d %zu\">\n",
		LABEL_WIDTH + LANES_WIDTH,
		top + cpus * cpu_height + (row_count - cpus) * LANE_HEIGHT + LANE_HEIGHT / 2);
	add_axis(sketch);
	for (size_t row = 0; row < row_count; row++) {
		size_t height = row < cpus ? cpu_height : LANE_HEIGHT;

		top += row == cpus ? LANE_HEIGHT / 2 : 0;
		add_lane(sketch, row, top, height);
		top += height;
	}
	xt_buffer_printf(sketch->out, "</svg>\n");
	add_legend(sketch, row_count);
}

static size_t choose_lanes(struct sketch *sketch)
{
	static const size_t most[] = {
		[XT_LANE_OF_CPU] = MOST_CPUS, [XT_LANE_OF_VCPU] = MOST_VCPUS
	};
	size_t count = 0;

	for (size_t kind = 0; kind < XT_COUNT(most); kind++) {
		for (size_t i = 0; i < sketch->lanes.count; i++) {
			if (sketch->lanes.list[i].kind != kind)
				continue;
			if (sketch->counts[kind] == most[kind]) {
				sketch->left_out++;
				continue;
			}
			sketch->counts[kind]++;
			sketch->chosen[count++] = i;
		}
	}
	return count;
}

int xt_sketch(const struct xt_sieve *sieve, struct xt_buffer *out, struct xt_error *err)
{
	const struct xt_trace *trace = sieve->trace;
	struct sketch sketch = { trace, .out = out };
	struct xt_thread_names threads = { 0 };
	bool has_lanes = xt_view_lanes_list(&sketch.lanes, trace) == 0;
	size_t row_count = choose_lanes(&sketch);

	sketch.grid = xt_grid_fit(xt_min(trace->from_time, trace->to_time), trace->to_time,
				  xt_min(MOST_PIXELS / (row_count + 1), MOST_COLUMNS));
	sketch.pixels = calloc(row_count + 1, sketch.grid.count * sizeof(*sketch.pixels));

	const struct xt_painting painting = {
		&sketch.lanes, sketch.chosen, row_count,  sketch.grid, "",
		&threads,      &sketch,	      take_pixels
	};
	int result =
		has_lanes && sketch.pixels ? xt_paint(&painting, sieve, err) : XT_FAIL_MEMORY(err);
	if (result == 0)
		draw(&sketch, row_count);
	for (size_t ink = 0; ink < INKS; ink++)
		xt_buffer_release(&sketch.paths[ink]);
	free(sketch.pixels);
	free(threads.list);
	xt_view_lanes_release(&sketch.lanes);
	return result;
}
