#include "dom0/trace/ctf/node_replay.h"

#include <stdlib.h>

#include "dom0/state/cpu_lookup.h"
#include "dom0/trace/ctf/stream_file.h"

enum {
	ALL_PIECES_BYTES = 16 * 1024 * 1024,
	SHORTEST_PIECE_BYTES = 512,
	LONGEST_PIECE_BYTES = 64 * 1024,
};

enum stage {
	STAGE_EVENTS,
	STAGE_FETCH, /* an event waits for its turn before it takes the shared room */
	STAGE_BEGIN_GAP,
	STAGE_END_GAP,
	STAGE_OVER,
};

struct reader {
	const struct xt_run *run;
	enum stage stage;
	struct xt_stream_file file; /* it has no path if it is for the run's last gap */
	struct xt_event event;
};

struct xt_node_replay {
	const struct xt_trace *trace;
	const struct xt_listener *listener;
	struct xt_cpu_lookup *cpu_lookups[XT_MAX_HOSTS]; /* for those that have nodes */
	struct xt_stream_space space;
	size_t count;
	struct reader readers[];
};

size_t xt_node_replay_count_streams(const struct xt_trace *trace)
{
	size_t count = 0;

	for (size_t i = 0; i < trace->run_count; i++)
		count += trace->runs[i]->stream_count + trace->runs[i]->has_last_gap;
	return count;
}

static void add_run(struct xt_node_replay *replay, const struct xt_run *run, size_t piece_bytes,
		    struct xt_merger_stream *streams)
{
	static const struct xt_run_stream none;

	for (size_t i = 0; i < run->stream_count + run->has_last_gap; i++) {
		const struct xt_run_stream *stream =
			i < run->stream_count ? &run->streams[i] : &none;

		streams[replay->count] =
			(struct xt_merger_stream){ run->host, XT_NO_CPU,
						   .clock = replay->trace->hosts[run->host].clock };
		replay->readers[replay->count++] = (struct reader){
			run,
			stream->path ? STAGE_EVENTS : STAGE_BEGIN_GAP,
			{ stream->path, &stream->version, piece_bytes, &replay->space,
			  .stream.source = &run->source,
			  .read_elsewhere = stream->packets.earlier },
		};
	}
}

struct xt_node_replay *xt_node_replay_create(const struct xt_trace *trace,
					     const struct xt_listener *listener,
					     struct xt_merger_stream *streams)
{
	size_t count = xt_node_replay_count_streams(trace);
	size_t piece_bytes =
		xt_max(xt_min(ALL_PIECES_BYTES / xt_max(count, 1), LONGEST_PIECE_BYTES),
		       SHORTEST_PIECE_BYTES);
	struct xt_node_replay *replay = calloc(1, sizeof(*replay) + count * sizeof(struct reader));
	if (!replay)
		return NULL;

	replay->trace = trace;
	replay->listener = listener;
	for (size_t i = 0; i < trace->run_count; i++) {
		const struct xt_run *run = trace->runs[i];
		const struct xt_traced_host *host = &trace->hosts[run->host];
		struct xt_cpu_lookup **cpu_lookup = &replay->cpu_lookups[run->host];

		*cpu_lookup =
			*cpu_lookup
				?: xt_cpu_lookup_create(
					   host->coverage.whole_from_time,
					   xt_time_scale_apply(&host->clock, host->xen_last_tsc));
		if (!*cpu_lookup) {
			xt_node_replay_destroy(replay);
			return NULL;
		}
		add_run(replay, run, piece_bytes, streams);
	}
	return replay;
}

void xt_node_replay_destroy(struct xt_node_replay *replay)
{
	if (!replay)
		return;
	for (size_t i = 0; i < replay->count; i++)
		xt_stream_file_release(&replay->readers[i].file);
	for (size_t i = 0; i < replay->trace->host_count; i++)
		xt_cpu_lookup_destroy(replay->cpu_lookups[i]);
	xt_stream_space_release(&replay->space);
	free(replay);
}

void xt_node_replay_on(void *context, const struct xt_event *event)
{
	const struct xt_node_replay *replay = context;
	struct xt_cpu_lookup *cpu_lookup = replay->cpu_lookups[event->host];
	struct xt_event placed = *event;

	if (event->node)
		placed.cpu = xt_cpu_lookup_find_cpu(cpu_lookup, event);
	else if (cpu_lookup)
		xt_cpu_lookup_follow(cpu_lookup, event);
	replay->listener->callback(replay->listener->context, &placed);
}

void xt_node_replay_set_running(struct xt_node_replay *replay,
				const struct xt_merger_stream *stream, struct xt_vcpu_id who)
{
	if (replay && replay->cpu_lookups[stream->host] && stream->follows_running)
		xt_cpu_lookup_set_running(replay->cpu_lookups[stream->host], stream->cpu, who);
}

/* A stream's own is made up: it tells from when that vCPU is out of sight. */
static void push_gap(struct reader *reader, struct xt_merger *merger)
{
	const struct xt_run *run = reader->run;
	bool begins = reader->stage == STAGE_BEGIN_GAP;
	uint64_t first_tsc = reader->file.path ? 0 : run->gap_first_tsc;

	xt_node_stream_make_gap(&reader->file.stream,
				begins ? XT_EVENT_BEGINS_GAP : XT_EVENT_ENDS_GAP,
				begins ? first_tsc : run->gap_end_tsc, &reader->event);
	reader->event.is_made_up = reader->file.path;
	reader->stage = begins ? STAGE_END_GAP : STAGE_OVER;
	xt_merger_push_node_event(merger, &reader->event);
}

static int feed_event(struct reader *reader, struct xt_merger *merger, struct xt_error *err)
{
	struct xt_stream_file *file = &reader->file;

	int result = xt_stream_file_next(file, &reader->event, err);
	if (result < 0)
		return result;
	if (result == 0) {
		bool is_cut = file->flaw || xt_run_is_cut(reader->run);

		reader->stage = is_cut && file->stream.has_begun ? STAGE_BEGIN_GAP : STAGE_OVER;
		xt_stream_file_release(file);
	} else if (file->is_in_space) {
		reader->stage = STAGE_FETCH;
		xt_merger_set_watermark(merger, reader->event.tsc);
	} else {
		xt_merger_push_node_event(merger, &reader->event);
	}
	return 0;
}

int xt_node_replay_feed(struct xt_node_replay *replay, struct xt_merger *merger, size_t place,
			struct xt_error *err)
{
	struct reader *reader = &replay->readers[place];

	switch (reader->stage) {
	case STAGE_EVENTS:
		return feed_event(reader, merger, err);
	case STAGE_FETCH:
		if (xt_stream_file_fetch(&reader->file, err))
			return -EIO;
		reader->stage = STAGE_EVENTS;
		xt_merger_push_node_event(merger, &reader->event);
		return 0;
	case STAGE_OVER:
		xt_merger_set_watermark(merger, XT_STREAM_ENDED);
		return 0;
	default:
		push_gap(reader, merger);
		return 0;
	}
}
