#include "dom0/view/raster.h"

#include <stdlib.h>

#include "dom0/state/thread_tracker.h"

#define SLAB_BYTES (8 * XT_MIB)
#define SWITCH_EVENT "tracepoint.sched.sched_switch"
#define SIGNAL_EVENT "hw.evtchn_send"

struct lane {
	struct xt_mix *mixes; /* its row of the slab, or NULL */
	uint64_t until_time;  /* of its latest stroke */
	bool is_switching;    /* a record ended that, so a hole before the next is Xen's own time */
	struct xt_thread_tracker turn; /* a CPU's lane uses only its count of gaps */
	uint16_t thread;	       /* the value that the turn is drawn with */
	uint64_t gap_from_time;
	bool is_lost;		 /* else the gap is time that was not recorded */
	uint64_t thread_to_time; /* when the run that told of the thread stopped tracing */
};

struct host {
	uint16_t cpu_lanes[XT_MAX_CPUS];
};

struct raster {
	const struct xt_painting *painting;
	const struct xt_view_lanes *lane_list;
	struct xt_cursor cursor;
	struct xt_event_decoder decoder;
	struct xt_intern thread_numbers;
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

static void fill(struct raster *raster, uint16_t lane, uint64_t from, uint64_t to, uint16_t value)
{
	struct xt_mix *mixes = raster->lanes[lane].mixes;
	unsigned int shift = raster->painting->grid.shift;
	float per_cycle = 1 / (float)((uint64_t)1 << shift);

	if (!mixes || value == XT_VALUE_NOTHING)
		return;
	to = xt_min(to, raster->to_time);
	for (from = xt_max(from, raster->from_time); from < to;) {
		uint64_t end = xt_min(((from >> shift) + 1) << shift, to);

		xt_mix_add(&mixes[(from - raster->from_time) >> shift], value,
			   per_cycle * (float)(end - from));
		from = end;
	}
}

static void draw_anywhere(struct raster *raster, uint16_t lane, const struct xt_stroke *stroke)
{
	const struct xt_painting *painting = raster->painting;

	if (stroke->to_time <= xt_max(stroke->from_time, raster->from_time))
		return;
	fill(raster, lane, stroke->from_time, stroke->to_time, stroke->value);
	if (painting->take_stroke)
		painting->take_stroke(painting->context, lane, stroke);
}

static void draw(struct raster *raster, uint16_t lane, struct xt_stroke stroke)
{
	const struct xt_view_lane *span = &raster->lane_list->list[lane];

	raster->lanes[lane].until_time = xt_max(raster->lanes[lane].until_time, stroke.to_time);
	stroke.from_time = xt_max(stroke.from_time, span->from_time);
	stroke.to_time = xt_min(stroke.to_time, span->to_time);
	draw_anywhere(raster, lane, &stroke);
}

/* Nothing has said who had the CPU up to @time. A foreign trace is not expected to. */
static void draw_hole(struct raster *raster, uint16_t lane, uint64_t time)
{
	if (!raster->cursor.trace->hosts[raster->lane_list->list[lane].host].node)
		draw(raster, lane,
		     (struct xt_stroke){ raster->lanes[lane].until_time, time, XT_VALUE_UNKNOWN });
}

static void draw_turn(struct raster *raster, uint16_t number, const struct xt_interval *interval)
{
	struct lane *lane = &raster->lanes[number];
	bool is_idle = interval->who.domain == XT_DOMAIN_IDLE;
	/* Only what goes on from the slab before may begin within what is drawn. */
	bool goes_on = lane->until_time <= raster->from_time;

	if (!lane->is_switching || interval->before == XT_RUNSTATE_UNKNOWN)
		draw_hole(raster, number, interval->began_time);
	draw(raster, number,
	     (struct xt_stroke){ xt_max(interval->began_time, goes_on ? 0 : lane->until_time),
				 interval->to_time,
				 is_idle ? XT_VALUE_NOTHING : interval->who.domain,
				 interval->who.vcpu });
	lane->is_switching = interval->after != XT_RUNSTATE_UNKNOWN;
}

static void on_interval(void *context, const struct xt_interval *interval)
{
	struct raster *raster = context;
	const struct host *host = &raster->hosts[interval->host];
	uint16_t lane = xt_view_lanes_find(raster->lane_list, XT_LANE_OF_VCPU, interval->host,
					   interval->who);
	uint16_t value = interval->state == XT_RUNSTATE_UNKNOWN ? XT_VALUE_UNKNOWN
			 : interval->state == XT_BLOCKED	? XT_VALUE_NOTHING
								: interval->state;

	if (lane != XT_NO_LANE)
		draw(raster, lane,
		     (struct xt_stroke){ interval->began_time, interval->to_time, value,
					 interval->cpu });
	if (interval->state == XT_RUNNING && interval->cpu < XT_MAX_CPUS &&
	    host->cpu_lanes[interval->cpu] != XT_NO_LANE)
		draw_turn(raster, host->cpu_lanes[interval->cpu], interval);
}

static void draw_thread(struct raster *raster, uint16_t number, uint64_t from, uint64_t to)
{
	const struct lane *lane = &raster->lanes[number];

	if (!lane->turn.knows_thread)
		return;
	draw(raster, number,
	     (struct xt_stroke){ from, xt_min(to, lane->thread_to_time), lane->thread });
	if (to > lane->thread_to_time)
		draw(raster, number,
		     (struct xt_stroke){ xt_max(from, lane->thread_to_time), to,
					 XT_VALUE_UNKNOWN });
}

/* Draw what goes on beyond the slab. */
static void end_lane(struct raster *raster, uint16_t number, uint64_t time)
{
	const struct xt_view_lane *span = &raster->lane_list->list[number];
	struct lane *lane = &raster->lanes[number];
	uint64_t since_time = lane->until_time;

	if (span->kind == XT_LANE_OF_CPU && !lane->is_switching)
		draw_hole(raster, number, time);
	if (span->kind == XT_LANE_OF_GUEST) {
		draw_thread(raster, number, since_time, time);
		lane->until_time = since_time;
	}
	if (lane->turn.open_gaps && lane->is_lost)
		fill(raster, number, lane->gap_from_time, time, XT_VALUE_LOST);
	draw_anywhere(raster, number,
		      &(struct xt_stroke){ 0, xt_min(span->from_time, time), XT_VALUE_UNKNOWN });
	draw_anywhere(raster, number, &(struct xt_stroke){ span->to_time, time, XT_VALUE_UNKNOWN });
}

static void begin_slab(struct raster *raster, uint64_t column)
{
	const struct xt_grid *grid = &raster->painting->grid;

	raster->column = column;
	raster->from_time = xt_grid_time(grid, column);
	raster->to_time = xt_grid_time(grid, xt_min(column + raster->slab_columns, grid->count));
}

static void end_slab(struct raster *raster)
{
	const struct xt_painting *painting = raster->painting;
	uint64_t time = xt_min(raster->to_time, raster->cursor.trace->end_time);
	size_t count = xt_min(raster->slab_columns, painting->grid.count - raster->column);

	xt_cursor_advance(&raster->cursor, time);
	for (size_t i = 0; i < raster->lane_list->count; i++)
		end_lane(raster, i, time);
	for (size_t row = 0; !raster->has_failed && row < painting->row_count; row++) {
		struct xt_mix *mixes = &raster->mixes[row * raster->slab_columns];

		for (size_t i = 0; i < count; i++)
			raster->pixels[i] = xt_mix_finish(&mixes[i]);
		memset(mixes, 0, count * sizeof(*mixes));
		raster->has_failed = painting->take_pixels(painting->context, row, raster->column,
							   raster->pixels, count, raster->err);
	}
	begin_slab(raster, raster->column + count);
}

static bool has_slab(const struct raster *raster)
{
	return !raster->has_failed && raster->column < raster->painting->grid.count;
}

static void follow_gap(struct raster *raster, uint16_t number, const struct xt_event *event)
{
	struct lane *lane = &raster->lanes[number];

	if (event->kind == XT_EVENT_BEGINS_GAP) {
		draw_thread(raster, number, lane->until_time, event->time);
		lane->is_switching = false;
		if (!lane->turn.open_gaps) {
			lane->gap_from_time = event->time;
			lane->is_lost = false;
		}
		lane->is_lost |= !event->is_hole;
	} else if (lane->turn.open_gaps == 1 && lane->is_lost) {
		fill(raster, number, lane->gap_from_time, event->time + 1, XT_VALUE_LOST);
	}
	xt_thread_tracker_gap(&lane->turn, event->time, event->kind == XT_EVENT_BEGINS_GAP);
}

static void on_gap(struct raster *raster, uint16_t lane, const struct xt_event *event)
{
	bool is_of_all = event->node && event->running.vcpu == XT_NO_VCPU;

	if (lane != XT_NO_LANE)
		follow_gap(raster, lane, event);
	for (size_t i = 0; is_of_all && i < raster->lane_list->count; i++) {
		const struct xt_view_lane *each = &raster->lane_list->list[i];

		if (each->kind == XT_LANE_OF_GUEST && each->host == event->host &&
		    each->domain == event->running.domain)
			follow_gap(raster, i, event);
	}
}

static uint64_t get_number(const struct xt_values *values, const char *name)
{
	const struct xt_value *value = values ? xt_values_find(values, name) : NULL;

	return value && value->member->kind == XT_INTEGER ? value->integer : 0;
}

/* A thread that takes another name becomes another value. */
static uint16_t number_thread(struct raster *raster, uint32_t tid, const struct xt_value *comm)
{
	struct xt_thread_names *names = raster->painting->threads;
	struct xt_thread_name name = { tid };
	uint32_t hash = 0;

	if (!tid)
		return XT_VALUE_NOTHING;
	if (comm && comm->member->kind == XT_STRING)
		memcpy(name.comm, comm->text, xt_min(comm->size, sizeof(name.comm) - 1));
	for (const char *at = name.comm; *at; at++)
		hash = 257 * hash + (uint8_t)*at;

	uint64_t key = (uint64_t)hash << 32 | tid;
	uint32_t number = xt_intern_find(&raster->thread_numbers, NULL, key);
	if (number)
		return number - 1;
	if (names->count == XT_MAX_THREAD_NAMES ||
	    !xt_array_grow(&names->list, names->count, sizeof(name)) ||
	    !xt_intern_add(&raster->thread_numbers, NULL, key))
		return XT_VALUE_OTHER;
	names->list[names->count] = name;
	return names->count++;
}

/* Returns whether @event is a context switch. */
static bool follow_switch(struct raster *raster, uint16_t number, const struct xt_event *event)
{
	const struct xt_event_type_ref *type = xt_event_decoder_find(&raster->decoder, event);
	struct lane *lane = &raster->lanes[number];

	if (strcmp(type->name, SWITCH_EVENT) != 0)
		return false;

	const struct xt_values *values = xt_event_decoder_decode(&raster->decoder, event, type);
	draw_thread(raster, number, lane->until_time, event->time);
	lane->until_time = event->time;
	lane->thread_to_time = xt_view_run_end_time(raster->cursor.trace,
						    raster->cursor.trace->runs[event->node - 1]);
	xt_thread_tracker_switch(&lane->turn, event->time, get_number(values, "next_pid"));
	if (values)
		lane->thread =
			number_thread(raster, lane->turn.tid, xt_values_find(values, "next_comm"));
	else
		xt_thread_tracker_forget(&lane->turn, event->time);
	return true;
}

static void take_signal(struct raster *raster, const struct xt_event *event)
{
	const struct xt_values *values = xt_event_decoder_decode(
		&raster->decoder, event, xt_event_decoder_find(&raster->decoder, event));
	const struct xt_vcpu_id from = { get_number(values, "domain"), get_number(values, "vcpu") };
	const struct xt_vcpu_id to = { get_number(values, "target_domain"),
				       get_number(values, "target_vcpu") };

	if (values && xt_values_find(values, "target_vcpu"))
		raster->painting->take_signal(
			raster->painting->context, event->time,
			xt_view_lanes_find(raster->lane_list, XT_LANE_OF_VCPU, event->host, from),
			xt_view_lanes_find(raster->lane_list, XT_LANE_OF_VCPU, event->host, to));
}

static void count_event(struct raster *raster, uint16_t lane, const struct xt_event *event)
{
	struct xt_cursor *cursor = &raster->cursor;
	struct xt_mix *mixes = raster->lanes[lane].mixes;
	bool is_switch = event->node && event->kind == XT_EVENT_IS_RECORD &&
			 follow_switch(raster, lane, event);

	/* Switches show as threads already. */
	if (event->time < raster->from_time ||
	    (cursor->filter_count ? !xt_cursor_has_event(cursor, event) : is_switch))
		return;
	if (mixes)
		mixes[(event->time - raster->from_time) >> raster->painting->grid.shift].events++;
	if (xt_event_id(event) == raster->signal_id)
		take_signal(raster, event);
}

static void callback(void *context, const struct xt_event *event)
{
	struct raster *raster = context;
	const struct host *host = &raster->hosts[event->host];
	uint16_t lane = event->node ? xt_view_lanes_place_event(raster->lane_list, event)
				    : host->cpu_lanes[event->cpu];

	while (event->time >= raster->to_time && has_slab(raster))
		end_slab(raster);
	if (raster->has_failed)
		return;
	xt_cursor_follow(&raster->cursor, event);
	if (event->kind != XT_EVENT_IS_RECORD)
		on_gap(raster, lane, event);
	if (lane != XT_NO_LANE && xt_event_is_recorded(event))
		count_event(raster, lane, event);
}

static uint32_t find_signal_id(const struct xt_schema_registry *schemas)
{
	XT_EACH_EVENT_TYPE (type, schemas) {
		if (strcmp(type->name, SIGNAL_EVENT) == 0)
			return type->layouts->ids[0];
	}
	return UINT32_MAX;
}

static bool prepare(struct raster *raster)
{
	const struct xt_painting *painting = raster->painting;
	const struct xt_cursor *cursor = &raster->cursor;
	uint64_t affordable = SLAB_BYTES / sizeof(struct xt_mix) / (painting->row_count + 1) + 1;

	raster->signal_id = painting->take_signal ? find_signal_id(cursor->schemas) : UINT32_MAX;
	raster->slab_columns =
		xt_round_up(xt_min(affordable, painting->grid.count), XT_TILE_COLUMNS);
	raster->mixes =
		calloc(painting->row_count + 1, raster->slab_columns * sizeof(struct xt_mix));
	raster->pixels = calloc(raster->slab_columns, sizeof(struct xt_pixel));
	raster->lanes = calloc(raster->lane_list->count + 1, sizeof(struct lane));
	raster->hosts = calloc(cursor->trace->host_count, sizeof(struct host));
	if (!raster->mixes || !raster->pixels || !raster->lanes || !raster->hosts ||
	    xt_event_decoder_init(&raster->decoder, cursor->trace, cursor->schemas))
		return false;
	for (size_t row = 0; row < painting->row_count; row++)
		raster->lanes[painting->chosen ? painting->chosen[row] : row].mixes =
			&raster->mixes[row * raster->slab_columns];
	for (size_t host = 0; host < cursor->trace->host_count; host++) {
		for (size_t cpu = 0; cpu < XT_MAX_CPUS; cpu++)
			raster->hosts[host].cpu_lanes[cpu] =
				xt_view_lanes_find_cpu(raster->lane_list, host, cpu);
	}
	return true;
}

static int replay(struct raster *raster)
{
	begin_slab(raster, 0);
	if (xt_cursor_track(&raster->cursor, true, on_interval, raster, raster->err) ||
	    xt_trace_replay(raster->cursor.trace, raster->cursor.range,
			    &(struct xt_listener){ callback, raster, &raster->has_failed },
			    raster->err))
		return -EIO;
	while (has_slab(raster))
		end_slab(raster);
	return raster->has_failed ? -EIO : 0;
}

int xt_view_set_filter(struct xt_cursor *cursor, const char *filter, size_t *fault_at,
		       struct xt_error *err)
{
	return *filter ? xt_cursor_add_filter(cursor, filter, fault_at, err)
				 ?: xt_cursor_prepare(cursor, err)
		       : 0;
}

int xt_paint(const struct xt_painting *painting, const struct xt_cursor *whole,
	     struct xt_error *err)
{
	const struct xt_grid *grid = &painting->grid;
	struct raster raster = { painting, painting->lanes,
				 xt_cursor_within(whole, xt_grid_time(grid, 0),
						  xt_grid_time(grid, grid->count) - 1),
				 .err = err };

	int result = xt_view_set_filter(&raster.cursor, painting->filter, &(size_t){ 0 }, err);
	if (result == 0)
		result = prepare(&raster) ? replay(&raster) : XT_FAIL_MEMORY(err);
	free(raster.hosts);
	free(raster.lanes);
	free(raster.pixels);
	free(raster.mixes);
	xt_intern_release(&raster.thread_numbers);
	xt_event_decoder_release(&raster.decoder);
	xt_cursor_release(&raster.cursor);
	return result;
}
