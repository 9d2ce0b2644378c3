#include "dom0/view/painter.h"

#include <stdlib.h>

#include "dom0/store/foresight.h"
#include "dom0/view/excerpt.h"

#define SLAB_BYTES (8 * XT_MIB)
#define SWITCH_EVENT "tracepoint.sched.sched_switch"
#define SIGNAL_EVENT "hw.evtchn_send"

struct lane {
	struct xt_mix *mixes; /* its row of the slab, or NULL */
	uint64_t until_time;  /* of its latest stroke */
	bool is_switching;    /* a record ended that, so a hole before the next is Xen's own time */
	bool knows_thread;
	uint16_t thread;
	uint32_t open_gaps;
	uint64_t gap_from_time;
	bool is_lost;		 /* else the gap is time that was not recorded */
	uint64_t thread_to_time; /* when the run that told of the thread stopped tracing */
};

struct host {
	struct painter *painter;
	uint16_t number;
	struct xt_tracker *tracker;
	uint16_t cpu_lanes[XT_MAX_CPUS];
};

struct painter {
	const struct xt_painting *painting;
	const struct xt_view_lanes *list;
	struct xt_excerpt excerpt;
	struct xt_interpreter interpreter;
	struct xt_numbering thread_numbers;
	uint32_t signal_id;
	struct host *hosts;
	struct lane *lanes;

	struct xt_mix *mixes;
	struct xt_pixel *pixels;
	uint64_t slab_columns;
	uint64_t column; /* the slab's first */
	uint64_t from_time;
	uint64_t to_time; /* is not in the slab */
	struct xt_error *err;
	bool has_failed;
};

static void fill(struct painter *painter, uint16_t lane, uint64_t from, uint64_t to, uint16_t value)
{
	struct xt_mix *mixes = painter->lanes[lane].mixes;
	unsigned int shift = painter->painting->grid.shift;
	float per_cycle = 1 / (float)((uint64_t)1 << shift);

	if (!mixes || value == XT_VALUE_NOTHING)
		return;
	to = xt_min(to, painter->to_time);
	for (from = xt_max(from, painter->from_time); from < to;) {
		uint64_t end = xt_min(((from >> shift) + 1) << shift, to);

		xt_mix_add(&mixes[(from - painter->from_time) >> shift], value,
			   per_cycle * (float)(end - from));
		from = end;
	}
}

static void draw_anywhere(struct painter *painter, uint16_t lane, const struct xt_stroke *stroke)
{
	const struct xt_painting *painting = painter->painting;

	if (stroke->to_time <= xt_max(stroke->from_time, painter->from_time))
		return;
	fill(painter, lane, stroke->from_time, stroke->to_time, stroke->value);
	if (painting->take_stroke)
		painting->take_stroke(painting->context, lane, stroke);
}

static void draw(struct painter *painter, uint16_t lane, struct xt_stroke stroke)
{
	const struct xt_view_lane *span = &painter->list->list[lane];

	painter->lanes[lane].until_time = xt_max(painter->lanes[lane].until_time, stroke.to_time);
	stroke.from_time = xt_max(stroke.from_time, span->from_time);
	stroke.to_time = xt_min(stroke.to_time, span->to_time);
	draw_anywhere(painter, lane, &stroke);
}

/* Nothing has said who had the CPU up to @time. A foreign trace is not expected to. */
static void draw_hole(struct painter *painter, uint16_t lane, uint64_t time)
{
	if (!painter->excerpt.trace.hosts[painter->list->list[lane].host].node)
		draw(painter, lane,
		     (struct xt_stroke){ painter->lanes[lane].until_time, time, XT_VALUE_UNKNOWN });
}

static void draw_turn(struct painter *painter, uint16_t number, const struct xt_interval *interval)
{
	struct lane *lane = &painter->lanes[number];
	bool is_idle = interval->who.domain == XT_DOMAIN_IDLE;
	/* Only what goes on from the slab before may begin within what is drawn. */
	bool goes_on = lane->until_time <= painter->from_time;

	if (!lane->is_switching || interval->before == XT_RUNSTATE_UNKNOWN)
		draw_hole(painter, number, interval->began_time);
	draw(painter, number,
	     (struct xt_stroke){ xt_max(interval->began_time, goes_on ? 0 : lane->until_time),
				 interval->to_time,
				 is_idle ? XT_VALUE_NOTHING : interval->who.domain,
				 interval->who.vcpu });
	lane->is_switching = interval->after != XT_RUNSTATE_UNKNOWN;
}

static void hear_interval(void *context, const struct xt_interval *interval)
{
	const struct host *host = context;
	struct painter *painter = host->painter;
	uint16_t lane =
		xt_view_lanes_find(painter->list, XT_LANE_OF_VCPU, host->number, interval->who);
	uint16_t value = interval->state == XT_RUNSTATE_UNKNOWN ? XT_VALUE_UNKNOWN
			 : interval->state == XT_BLOCKED	? XT_VALUE_NOTHING
								: interval->state;

	if (lane != XT_NO_LANE)
		draw(painter, lane,
		     (struct xt_stroke){ interval->began_time, interval->to_time, value,
					 interval->cpu });
	if (interval->state == XT_RUNNING && interval->cpu < XT_MAX_CPUS &&
	    host->cpu_lanes[interval->cpu] != XT_NO_LANE)
		draw_turn(painter, host->cpu_lanes[interval->cpu], interval);
}

static void draw_thread(struct painter *painter, uint16_t number, uint64_t from, uint64_t to)
{
	const struct lane *lane = &painter->lanes[number];

	if (!lane->knows_thread)
		return;
	draw(painter, number,
	     (struct xt_stroke){ from, xt_min(to, lane->thread_to_time), lane->thread });
	if (to > lane->thread_to_time)
		draw(painter, number,
		     (struct xt_stroke){ xt_max(from, lane->thread_to_time), to,
					 XT_VALUE_UNKNOWN });
}

/* Draw what goes on beyond the slab. */
static void end_lane(struct painter *painter, uint16_t number, uint64_t time)
{
	const struct xt_view_lane *span = &painter->list->list[number];
	struct lane *lane = &painter->lanes[number];
	uint64_t since_time = lane->until_time;

	if (span->kind == XT_LANE_OF_CPU && !lane->is_switching)
		draw_hole(painter, number, time);
	if (span->kind == XT_LANE_OF_GUEST) {
		draw_thread(painter, number, since_time, time);
		lane->until_time = since_time;
	}
	if (lane->open_gaps && lane->is_lost)
		fill(painter, number, lane->gap_from_time, time, XT_VALUE_LOST);
	draw_anywhere(painter, number,
		      &(struct xt_stroke){ 0, xt_min(span->from_time, time), XT_VALUE_UNKNOWN });
	draw_anywhere(painter, number,
		      &(struct xt_stroke){ span->to_time, time, XT_VALUE_UNKNOWN });
}

static void begin_slab(struct painter *painter, uint64_t column)
{
	const struct xt_grid *grid = &painter->painting->grid;

	painter->column = column;
	painter->from_time = xt_grid_time(grid, column);
	painter->to_time = xt_grid_time(grid, xt_min(column + painter->slab_columns, grid->count));
}

static void end_slab(struct painter *painter)
{
	const struct xt_painting *painting = painter->painting;
	const struct xt_trace *trace = &painter->excerpt.trace;
	uint64_t time = xt_min(painter->to_time, trace->end_time);
	size_t count = xt_min(painter->slab_columns, painting->grid.count - painter->column);

	for (size_t i = 0; i < trace->host_count; i++)
		xt_tracker_advance(painter->hosts[i].tracker, time);
	for (size_t i = 0; i < painter->list->count; i++)
		end_lane(painter, i, time);
	for (size_t row = 0; !painter->has_failed && row < painting->row_count; row++) {
		struct xt_mix *mixes = &painter->mixes[row * painter->slab_columns];

		for (size_t i = 0; i < count; i++)
			painter->pixels[i] = xt_mix_finish(&mixes[i]);
		memset(mixes, 0, count * sizeof(*mixes));
		painter->has_failed = painting->take_pixels(painting->context, row, painter->column,
							    painter->pixels, count, painter->err);
	}
	begin_slab(painter, painter->column + count);
}

static bool has_slab(const struct painter *painter)
{
	return !painter->has_failed && painter->column < painter->painting->grid.count;
}

static void follow_gap(struct painter *painter, uint16_t number, const struct xt_event *event)
{
	struct lane *lane = &painter->lanes[number];

	if (event->kind == XT_EVENT_BEGINS_GAP) {
		draw_thread(painter, number, lane->until_time, event->time);
		lane->knows_thread = false;
		lane->is_switching = false;
		if (!lane->open_gaps++) {
			lane->gap_from_time = event->time;
			lane->is_lost = false;
		}
		lane->is_lost |= !event->is_hole;
	} else if (lane->open_gaps && !--lane->open_gaps && lane->is_lost) {
		fill(painter, number, lane->gap_from_time, event->time + 1, XT_VALUE_LOST);
	}
}

static void hear_gap(struct painter *painter, uint16_t lane, const struct xt_event *event)
{
	bool is_of_all = event->node && event->running.vcpu == XT_NO_VCPU;

	if (lane != XT_NO_LANE)
		follow_gap(painter, lane, event);
	for (size_t i = 0; is_of_all && i < painter->list->count; i++) {
		const struct xt_view_lane *each = &painter->list->list[i];

		if (each->kind == XT_LANE_OF_GUEST && each->host == event->host &&
		    each->domain == event->running.domain)
			follow_gap(painter, i, event);
	}
}

static uint64_t get_number(const struct xt_values *values, const char *name)
{
	const struct xt_value *value = values ? xt_values_find(values, name) : NULL;

	return value && value->member->kind == XT_INTEGER ? value->integer : 0;
}

/* A thread that takes another name becomes another value. */
static uint16_t number_thread(struct painter *painter, uint32_t tid, const struct xt_value *comm)
{
	struct xt_thread_names *names = painter->painting->threads;
	struct xt_thread_name name = { tid };
	uint32_t hash = 0;

	if (!tid)
		return XT_VALUE_NOTHING;
	if (comm && comm->member->kind == XT_STRING)
		memcpy(name.comm, comm->text, xt_min(comm->size, sizeof(name.comm) - 1));
	for (const char *at = name.comm; *at; at++)
		hash = 257 * hash + (uint8_t)*at;

	uint64_t key = (uint64_t)hash << 32 | tid;
	uint32_t number = xt_numbering_find(&painter->thread_numbers, NULL, key);
	if (number)
		return number - 1;
	if (names->count == XT_MAX_THREAD_NAMES ||
	    !xt_array_grow(&names->list, names->count, sizeof(name)) ||
	    !xt_numbering_add(&painter->thread_numbers, NULL, key))
		return XT_VALUE_OTHER;
	names->list[names->count] = name;
	return names->count++;
}

/* Returns whether it is one. */
static bool follow_switch(struct painter *painter, uint16_t number, const struct xt_event *event)
{
	const struct xt_meaning *meaning = xt_interpreter_find(&painter->interpreter, event);
	struct lane *lane = &painter->lanes[number];

	if (strcmp(meaning->name, SWITCH_EVENT) != 0)
		return false;

	const struct xt_values *values =
		xt_interpreter_decode(&painter->interpreter, event, meaning);
	draw_thread(painter, number, lane->until_time, event->time);
	lane->until_time = event->time;
	lane->knows_thread = values && !lane->open_gaps;
	lane->thread_to_time = xt_view_run_end_time(&painter->excerpt.trace,
						    painter->excerpt.trace.runs[event->node - 1]);
	if (values)
		lane->thread = number_thread(painter, get_number(values, "next_pid"),
					     xt_values_find(values, "next_comm"));
	return true;
}

static void tell_signal(struct painter *painter, const struct xt_event *event)
{
	const struct xt_values *values = xt_interpreter_decode(
		&painter->interpreter, event, xt_interpreter_find(&painter->interpreter, event));
	const struct xt_vcpu_id from = { get_number(values, "domain"), get_number(values, "vcpu") };
	const struct xt_vcpu_id to = { get_number(values, "target_domain"),
				       get_number(values, "target_vcpu") };

	if (values && xt_values_find(values, "target_vcpu"))
		painter->painting->take_signal(
			painter->painting->context, event->time,
			xt_view_lanes_find(painter->list, XT_LANE_OF_VCPU, event->host, from),
			xt_view_lanes_find(painter->list, XT_LANE_OF_VCPU, event->host, to));
}

static void count_event(struct painter *painter, uint16_t lane, const struct xt_event *event)
{
	struct xt_sieve *sieve = &painter->excerpt.sieve;
	struct xt_mix *mixes = painter->lanes[lane].mixes;
	bool is_switch = event->node && event->kind == XT_EVENT_IS_RECORD &&
			 follow_switch(painter, lane, event);

	/* Switches show as threads already. */
	if (event->time < painter->from_time ||
	    (sieve->filter_count ? !xt_sieve_has_event(sieve, event) : is_switch))
		return;
	if (mixes)
		mixes[(event->time - painter->from_time) >> painter->painting->grid.shift].events++;
	if (!event->node && xt_header_event(event->record[0]) == painter->signal_id)
		tell_signal(painter, event);
}

static void hear(void *context, const struct xt_event *event)
{
	struct painter *painter = context;
	const struct host *host = &painter->hosts[event->host];
	uint16_t lane = event->node ? xt_view_lanes_place_event(painter->list, event)
				    : host->cpu_lanes[event->cpu];

	while (event->time >= painter->to_time && has_slab(painter))
		end_slab(painter);
	if (painter->has_failed)
		return;
	xt_tracker_follow(host->tracker, event);
	if (event->kind != XT_EVENT_IS_RECORD)
		hear_gap(painter, lane, event);
	if (lane != XT_NO_LANE && xt_event_is_recorded(event))
		count_event(painter, lane, event);
}

static uint32_t find_signal_id(const struct xt_lexicon *lexicon)
{
	const struct xt_event_type *type;

	for (size_t position = 0; (type = xt_lexicon_next_event(lexicon, &position));) {
		if (strcmp(type->name, SIGNAL_EVENT) == 0)
			return type->layouts->ids[0];
	}
	return UINT32_MAX;
}

static bool follow_host(struct painter *painter, uint16_t number)
{
	const struct xt_traced_host *traced = &painter->excerpt.trace.hosts[number];
	struct host *host = &painter->hosts[number];

	host->painter = painter;
	host->number = number;
	for (size_t cpu = 0; cpu < XT_MAX_CPUS; cpu++)
		host->cpu_lanes[cpu] = xt_view_lanes_find_cpu(painter->list, number, cpu);
	host->tracker = xt_tracker_create(&traced->coverage, hear_interval, host);
	if (host->tracker)
		xt_foresee(traced, true, host->tracker);
	return host->tracker;
}

static bool prepare(struct painter *painter)
{
	const struct xt_painting *painting = painter->painting;
	const struct xt_sieve *sieve = &painter->excerpt.sieve;
	uint64_t affordable = SLAB_BYTES / sizeof(struct xt_mix) / (painting->row_count + 1) + 1;

	painter->signal_id = painting->take_signal ? find_signal_id(sieve->lexicon) : UINT32_MAX;
	painter->slab_columns =
		xt_round_up(xt_min(affordable, painting->grid.count), XT_TILE_COLUMNS);
	painter->mixes =
		calloc(painting->row_count + 1, painter->slab_columns * sizeof(struct xt_mix));
	painter->pixels = calloc(painter->slab_columns, sizeof(struct xt_pixel));
	painter->lanes = calloc(painter->list->count + 1, sizeof(struct lane));
	painter->hosts = calloc(sieve->trace->host_count, sizeof(struct host));
	if (!painter->mixes || !painter->pixels || !painter->lanes || !painter->hosts ||
	    xt_interpreter_init(&painter->interpreter, sieve->trace, sieve->lexicon))
		return false;
	for (size_t row = 0; row < painting->row_count; row++)
		painter->lanes[painting->chosen ? painting->chosen[row] : row].mixes =
			&painter->mixes[row * painter->slab_columns];
	for (size_t i = 0; i < sieve->trace->host_count; i++) {
		if (!follow_host(painter, i))
			return false;
	}
	return true;
}

static int replay(struct painter *painter)
{
	begin_slab(painter, 0);
	if (xt_trace_replay(&painter->excerpt.trace,
			    &(struct xt_listener){ hear, painter, &painter->has_failed },
			    painter->err))
		return -EIO;
	while (has_slab(painter))
		end_slab(painter);
	return painter->has_failed ? -EIO : 0;
}

int xt_paint(const struct xt_painting *painting, const struct xt_sieve *whole, struct xt_error *err)
{
	const struct xt_grid *grid = &painting->grid;
	struct painter painter = { painting, painting->lanes, .err = err };

	int result = xt_excerpt_open(&painter.excerpt, whole, xt_grid_time(grid, 0),
				     xt_grid_time(grid, grid->count) - 1, painting->filter, err);
	if (result == 0)
		result = prepare(&painter) ? replay(&painter) : XT_FAIL_MEMORY(err);
	for (size_t i = 0; painter.hosts && i < whole->trace->host_count; i++)
		xt_tracker_destroy(painter.hosts[i].tracker);
	free(painter.hosts);
	free(painter.lanes);
	free(painter.pixels);
	free(painter.mixes);
	xt_numbering_release(&painter.thread_numbers);
	xt_interpreter_release(&painter.interpreter);
	xt_excerpt_close(&painter.excerpt);
	return result;
}
