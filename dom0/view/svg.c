#include "dom0/view/svg.h"

#include <stdlib.h>

#include "dom0/view/raster.h"
#include "formats/base/text.h"
#include "formats/base/units.h"

enum {
	MAX_CPUS = 512,
	MAX_VCPUS = 96,
	MAX_COLUMNS = 1000,
	MAX_PIXELS = 32 * 1024,
	LABEL_WIDTH = 170,
	LANES_WIDTH = 930,
	AXIS_HEIGHT = 22,
	LANE_HEIGHT = 16,
	MIN_LABELLED_HEIGHT = 12,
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

struct svg {
	const struct xt_trace *trace;
	struct xt_view_lanes lanes;
	uint16_t chosen[MAX_CPUS + MAX_VCPUS];
	size_t counts[2]; /* by kind of lane */
	size_t left_out;
	struct xt_grid grid;
	struct xt_pixel *pixels;
	struct xt_buffer paths[INKS];
	struct xt_buffer *out;
};

static int take_pixels(void *context, size_t row, uint64_t column, const struct xt_pixel *pixels,
		       size_t count, XT_UNUSED struct xt_error *err)
{
	const struct svg *svg = context;

	memcpy(svg->pixels + row * svg->grid.count + column, pixels, count * sizeof(*pixels));
	return 0;
}

static enum ink choose_ink(const struct svg *svg, const struct xt_view_lane *lane, uint16_t value)
{
	if (lane->kind == XT_LANE_OF_VCPU)
		return INK_OF_STATES + value % XT_RUNSTATE_UNKNOWN;

	uint16_t owner = xt_view_lanes_find(&svg->lanes, XT_LANE_OF_VCPU, lane->host,
					    (struct xt_vcpu_id){ value, 0 });
	return owner == XT_NO_LANE ? INK_OF_OTHERS : svg->lanes.list[owner].colour;
}

/* A lane is drawn upwards from 0 to XT_WHOLE_SHARE, with a unit for each column. */
static void add_bar(struct svg *svg, enum ink ink, size_t from, size_t width, unsigned int *level,
		    unsigned int share)
{
	if (share)
		xt_buffer_printf(&svg->paths[ink], "M%zu %uh%zuv%uh-%zuz", from, *level, width,
				 share, width);
	*level += share;
}

static void add_bars(struct svg *svg, const struct xt_view_lane *lane,
		     const struct xt_pixel *pixels)
{
	for (size_t from = 0, to = 1; from < svg->grid.count; from = to++) {
		const struct xt_pixel *pixel = &pixels[from];
		unsigned int level = 0;

		while (to < svg->grid.count &&
		       memcmp(pixel, &pixels[to], offsetof(struct xt_pixel, events)) == 0)
			to++;
		for (size_t i = 0; i < XT_PIXEL_VALUES; i++)
			add_bar(svg, choose_ink(svg, lane, pixel->values[i]), from, to - from,
				&level, pixel->shares[i]);
		add_bar(svg, INK_OF_OTHERS, from, to - from, &level, pixel->other);
		add_bar(svg, INK_OF_UNKNOWN, from, to - from, &level, pixel->unknown);
		add_bar(svg, INK_OF_LOSS, from, to - from,
			&(unsigned int){ XT_WHOLE_SHARE * 2 / 3 },
			pixel->lost ? XT_WHOLE_SHARE / 3 : 0);
	}
}

static void add_owner(const struct svg *svg, const struct xt_view_lane *lane)
{
	const char *name = xt_view_lane_borrow_name(lane, svg->trace);

	if (svg->trace->host_count > 1) {
		xt_text_add_markup(svg->out,
				   xt_traced_host_borrow_label(&svg->trace->hosts[lane->host]));
		xt_buffer_printf(svg->out, "/");
	}
	if (lane->kind == XT_LANE_OF_VCPU && name)
		xt_text_add_markup(svg->out, name);
	else if (lane->kind == XT_LANE_OF_VCPU)
		xt_buffer_printf(svg->out, "domain %u", lane->domain);
}

static void add_lane(struct svg *svg, size_t row, size_t top, size_t height)
{
	const struct xt_view_lane *lane = &svg->lanes.list[svg->chosen[row]];
	struct xt_buffer *out = svg->out;
	size_t drawn = height - (height > 4);

	if (row % (height < MIN_LABELLED_HEIGHT ? LANE_HEIGHT / height + 1 : 1) == 0) {
		xt_buffer_printf(out, "<text x=\"%d\" y=\"%zu\" class=\"label\">", LABEL_WIDTH - 8,
				 top + height / 2);
		add_owner(svg, lane);
		xt_buffer_printf(out, "%s %u</text>",
				 lane->kind == XT_LANE_OF_CPU ? "CPU" : " vCPU", lane->number);
	}
	xt_buffer_printf(out,
			 "<g transform=\"translate(%d %zu)scale(%.4f -%.5f)\">"
			 "<path class=\"lane\" d=\"M0 0h%zuv%dH0z\"/>",
			 LABEL_WIDTH, top + drawn, LANES_WIDTH / (double)svg->grid.count,
			 (double)drawn / XT_WHOLE_SHARE, (size_t)svg->grid.count, XT_WHOLE_SHARE);
	add_bars(svg, lane, svg->pixels + row * svg->grid.count);
	for (size_t ink = 0; ink < INKS; ink++) {
		if (svg->paths[ink].len)
			xt_buffer_printf(out, "<path class=\"%s\" d=\"%s\"/>", ink_names[ink],
					 xt_buffer_borrow_text(&svg->paths[ink]));
		out->failed |= svg->paths[ink].failed;
		svg->paths[ink].len = 0;
	}
	xt_buffer_printf(out, "</g>\n");
}

static void add_axis(const struct svg *svg)
{
	for (size_t i = 0; i < TICKS; i++) {
		uint64_t column = svg->grid.count * i / TICKS;
		uint64_t x = LABEL_WIDTH + LANES_WIDTH * column / svg->grid.count;

		xt_buffer_printf(
			svg->out,
			"<path class=\"tick\" d=\"M%d 4V%d\"/><text x=\"%d\" y=\"14\">%s</text>\n",
			(int)x, AXIS_HEIGHT, (int)x + 4,
			xt_format_cycles(xt_grid_time(&svg->grid, column), svg->trace->cpu_khz)
				.text);
	}
}

static void add_legend(const struct svg *svg, size_t row_count)
{
	struct xt_buffer *out = svg->out;

	xt_buffer_printf(out, "<p class=\"legend\">");
	for (size_t row = 0; row < row_count; row++) {
		const struct xt_view_lane *lane = &svg->lanes.list[svg->chosen[row]];

		if (lane->kind != XT_LANE_OF_VCPU || lane->number)
			continue;
		xt_buffer_printf(out, "<span><i class=\"%s\"></i>", ink_names[lane->colour]);
		add_owner(svg, lane);
		xt_buffer_printf(out, "</span>");
	}
	for (size_t ink = INK_OF_STATES; ink < INKS; ink++)
		xt_buffer_printf(out, "<span><i class=\"%s\"></i>%s</span>", ink_names[ink],
				 ink_names[ink]);
	if (svg->left_out)
		xt_buffer_printf(out,
				 "<span>%zu more lanes are in <code>xentrail view</code></span>",
				 svg->left_out);
	xt_buffer_printf(out, "</p>\n");
}

static void draw(struct svg *svg, size_t row_count)
{
	size_t cpus = svg->counts[XT_LANE_OF_CPU];
	size_t cpu_height = xt_max(xt_min(ALL_CPUS_HEIGHT / (cpus + 1), LANE_HEIGHT), 2);
	size_t top = AXIS_HEIGHT;

	xt_buffer_printf(
		svg->out,
		"<svg class=\"sketch\" role=\"img\" aria-label=\"The timeline\" viewBox=\"0 0 %d %zu\">\n",
		LABEL_WIDTH + LANES_WIDTH,
		top + cpus * cpu_height + (row_count - cpus) * LANE_HEIGHT + LANE_HEIGHT / 2);
	add_axis(svg);
	for (size_t row = 0; row < row_count; row++) {
		size_t height = row < cpus ? cpu_height : LANE_HEIGHT;

		top += row == cpus ? LANE_HEIGHT / 2 : 0;
		add_lane(svg, row, top, height);
		top += height;
	}
	xt_buffer_printf(svg->out, "</svg>\n");
	add_legend(svg, row_count);
}

static size_t choose_lanes(struct svg *svg)
{
	static const size_t most[] = { [XT_LANE_OF_CPU] = MAX_CPUS, [XT_LANE_OF_VCPU] = MAX_VCPUS };
	size_t count = 0;

	for (size_t kind = 0; kind < XT_COUNT(most); kind++) {
		for (size_t i = 0; i < svg->lanes.count; i++) {
			if (svg->lanes.list[i].kind != kind)
				continue;
			if (svg->counts[kind] == most[kind]) {
				svg->left_out++;
				continue;
			}
			svg->counts[kind]++;
			svg->chosen[count++] = i;
		}
	}
	return count;
}

int xt_svg(const struct xt_cursor *cursor, struct xt_buffer *out, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	struct svg svg = { trace, .out = out };
	struct xt_thread_names threads = { 0 };
	bool has_lanes = xt_view_lanes_list(&svg.lanes, trace) == 0;
	size_t row_count = choose_lanes(&svg);

	svg.grid = xt_grid_fit(xt_range_start(cursor->range), cursor->range.to_time,
			       xt_min(MAX_PIXELS / (row_count + 1), MAX_COLUMNS));
	svg.pixels = calloc(row_count + 1, svg.grid.count * sizeof(*svg.pixels));

	const struct xt_painting painting = { &svg.lanes, svg.chosen, row_count, svg.grid,
					      "",	  &threads,   &svg,	 take_pixels };
	int result =
		has_lanes && svg.pixels ? xt_paint(&painting, cursor, err) : XT_FAIL_MEMORY(err);
	if (result == 0)
		draw(&svg, row_count);
	for (size_t ink = 0; ink < INKS; ink++)
		xt_buffer_release(&svg.paths[ink]);
	free(svg.pixels);
	free(threads.list);
	xt_view_lanes_release(&svg.lanes);
	return result;
}
