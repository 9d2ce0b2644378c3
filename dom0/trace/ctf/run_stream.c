/* The streams of a node's run: one for each file, and one for the gap that ends a cut run. */
#include "dom0/trace/stream.h"

enum {
	/* A batch has a record for so many bytes of the piece that its payloads lie in. */
	PIECE_BYTES_FOR_RECORD = 512,
};

enum stage {
	STAGE_SWITCH, /* the last context switch before the checkpoint */
	STAGE_EVENTS,
	STAGE_FETCH, /* a long event waits for its turn before it takes the shared space */
	STAGE_GAP,
	STAGE_OVER,
};

/* What the streams of one run share. */
struct shared {
	const struct xt_run *run;
	bool *is_wanted; /* by class */
	struct xt_stream_space space;
};

struct run_stream {
	struct xt_stream stream;
	struct shared *shared;
	enum stage stage;
	const struct xt_stream_checkpoint *checkpoint; /* or NULL */
	struct xt_stream_file file; /* it has no path if it is for the last gap */
	struct xt_ctf_record *batch;
	size_t batch_capacity;
};

static bool is_class_wanted(const struct xt_run *run, const struct xt_listener *listener,
			    size_t class)
{
	const struct xt_layout *layout = run->source.classes.layouts[class];

	return layout && (!listener->interest ||
			  listener->wants_of_node(listener->context, run, layout->ids[0]));
}

bool xt_run_is_wanted(const struct xt_run *run, const struct xt_listener *listener)
{
	if (!listener->interest || !listener->wants_of_node)
		return !listener->interest;
	for (size_t i = 0; i < run->source.classes.count; i++) {
		if (is_class_wanted(run, listener, i))
			return true;
	}
	return (run->counts.tally.lost || run->counts.tally.gaps) &&
	       listener->wants_of_node(listener->context, run, XT_EVENT_LOST);
}

/*
 * The run's last gap counts as one loss. A cut file adds a made-up gap, which says from when that
 * vCPU's events are missing.
 */
static void push_gap(struct run_stream *own, struct xt_merger *merger)
{
	const struct xt_run *run = own->shared->run;
	struct xt_ctf_record *gap = own->batch;

	xt_packet_reader_make_gap(&own->file.reader, own->file.path ? 0 : run->gap_first_tsc,
				  run->gap_end_tsc, gap);
	gap[0].origin = gap[1].origin = own->file.path ? XT_MADE_UP : XT_RECORDED;
	own->stage = STAGE_OVER;
	xt_merger_push_ctf(merger, gap, 2);
}

/* Before the range, only gaps and context switches matter. Returns how many records are left. */
static size_t drop_unwanted(struct run_stream *own, size_t count, bool is_before_range)
{
	const struct shared *shared = own->shared;
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		const struct xt_ctf_record *record = &own->batch[i];

		if (record->kind == XT_EVENT_IS_RECORD &&
		    (!shared->is_wanted[record->class] ||
		     (is_before_range && record->id != shared->run->source.classes.switch_id)))
			continue;
		if (kept++ != i)
			own->batch[kept - 1] = *record;
	}
	return kept;
}

static int push_events(struct run_stream *own, struct xt_replay *replay)
{
	struct xt_stream_file *file = &own->file;
	uint64_t offset = file->offset;

	int result = xt_stream_file_read(file, own->batch, own->batch_capacity, replay->err);
	if (result < 0)
		return result;
	xt_replay_count_read(replay, file->offset - offset);

	uint64_t last_time = xt_time_scale_apply(&own->stream.merged.clock, file->reader.last_tsc);
	size_t count = drop_unwanted(own, result, last_time < replay->range.from_time);
	if (file->has_ended) {
		bool is_cut = file->flaw || xt_run_is_cut(own->shared->run);

		own->stage = is_cut && file->reader.has_begun ? STAGE_GAP : STAGE_OVER;
		xt_stream_file_release(file);
	} else if (count && !file->is_in_space) {
		xt_merger_push_ctf(replay->merger, own->batch, count);
	} else {
		own->stage = count ? STAGE_FETCH : STAGE_EVENTS;
		xt_merger_set_watermark(replay->merger, file->reader.last_tsc);
	}
	return 0;
}

static int next_batch(struct xt_stream *stream, struct xt_replay *replay,
		      XT_UNUSED const struct xt_wait *wait)
{
	struct run_stream *own = (struct run_stream *)stream;

	switch (own->stage) {
	case STAGE_SWITCH:
		xt_stream_file_recall_switch(&own->file, own->checkpoint, own->batch);
		own->stage = STAGE_FETCH;
		xt_merger_set_watermark(replay->merger, own->batch->tsc);
		return 0;
	case STAGE_EVENTS:
		return push_events(own, replay);
	case STAGE_FETCH:
		if (xt_stream_file_fetch(&own->file, own->batch, replay->err))
			return -EIO;
		own->stage = STAGE_EVENTS;
		xt_merger_push_ctf(replay->merger, own->batch, 1);
		return 0;
	case STAGE_GAP:
		push_gap(own, replay->merger);
		return 0;
	default:
		xt_merger_set_watermark(replay->merger, XT_STREAM_ENDED);
		return 0;
	}
}

static void release(struct xt_stream *stream)
{
	struct run_stream *own = (struct run_stream *)stream;

	xt_stream_file_release(&own->file);
	xt_stream_space_release(&own->shared->space);
}

/* How many of the file's checkpoints lie wholly before @time. */
static size_t count_checkpoints_before(const struct xt_run_file *file,
				       const struct xt_time_scale *clock, uint64_t time)
{
	size_t low = 0;

	for (size_t high = file->checkpoint_count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (xt_time_scale_apply(clock, file->checkpoints[middle].last_tsc) < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint64_t xt_run_weigh(const struct xt_run *run, const struct xt_time_scale *clock,
		      struct xt_range range)
{
	uint64_t bytes = 0;

	XT_EACH (file, run->streams, run->stream_count) {
		size_t first = count_checkpoints_before(file, clock, xt_range_start(range));
		size_t end = count_checkpoints_before(file, clock, range.to_time + 1);

		bytes += (end < file->checkpoint_count ? file->checkpoints[end].offset
						       : file->version.size) -
			 (first ? file->checkpoints[first - 1].offset : 0);
	}
	return bytes;
}

static void seek(struct run_stream *own, const struct xt_run_file *file, uint64_t time)
{
	const struct xt_node_classes *classes = &own->shared->run->source.classes;
	size_t before = count_checkpoints_before(file, &own->stream.merged.clock, time);

	own->stage = STAGE_EVENTS;
	if (!before)
		return;
	own->checkpoint = &file->checkpoints[before - 1];
	xt_stream_file_seek(&own->file, own->checkpoint);
	if (own->checkpoint->switch_offset && classes->switch_id &&
	    own->shared->is_wanted[classes->switch_class])
		own->stage = STAGE_SWITCH;
}

int xt_run_open_streams(struct xt_replay *replay, const struct xt_run *run, size_t piece_bytes)
{
	const struct xt_time_scale *clock = &replay->trace->hosts[run->host].clock;
	uint64_t bytes = xt_run_weigh(run, clock, replay->range);
	/* For a short range, the first touch of a large buffer costs more than the reads it saves.
	 */
	piece_bytes = xt_min(piece_bytes, xt_max(bytes / (run->stream_count + 1) / 8, 16 * XT_KIB));

	size_t class_count = run->source.classes.count;
	size_t capacity = xt_max(piece_bytes / PIECE_BYTES_FOR_RECORD, 2);
	struct shared *shared = xt_arena_allocate(&replay->arena, 1, sizeof(*shared));
	bool *is_wanted = xt_arena_allocate(&replay->arena, class_count, sizeof(*is_wanted));

	if (!shared || !is_wanted)
		return -ENOMEM;
	*shared = (struct shared){ run, is_wanted };
	for (size_t i = 0; i < class_count; i++)
		is_wanted[i] = is_class_wanted(run, replay->listener, i);
	for (size_t i = 0; i < run->stream_count + run->has_last_gap; i++) {
		struct xt_ctf_record *batch =
			xt_arena_allocate(&replay->arena, capacity, sizeof(*batch));
		struct run_stream *own = batch ? xt_replay_add_stream(replay, sizeof(*own)) : NULL;
		if (!own)
			return -ENOMEM;

		*own = (struct run_stream){
			{ next_batch,
			  release,
			  { run->host, XT_NO_CPU, *clock, .node = run->source.number,
			    .domain = run->source.domain } },
			shared,
			STAGE_GAP,
			.file.reader.source = &run->source,
			.batch = batch,
			.batch_capacity = capacity,
		};
		if (i == run->stream_count)
			break;
		own->file = xt_run_open_file(run, i, piece_bytes, &shared->space);
		seek(own, &run->streams[i], replay->range.from_time);
	}
	replay->total_bytes += bytes;
	return 0;
}
