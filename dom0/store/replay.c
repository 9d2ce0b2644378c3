#include "dom0/store/replay.h"

#include <stdlib.h>
#include <string.h>

#include "formats/base/units.h"

enum {
	ALL_PIECES_BYTES = 16 * 1024 * 1024,
	LONGEST_PIECE_BYTES = 128 * 1024,
};

/* Records in the source that have not been pushed yet. */
struct extent {
	uint64_t offset;
	uint32_t len;
	uint32_t damage_before; /* how many damaged places the scan had passed */
};

struct reader {
	const struct xt_cpu_survey *survey;
	struct xt_buffer queue; /* of extents */
	size_t queue_at;
	uint64_t windows_found;
	size_t absences_used;
	size_t damage_marked;
	uint64_t last_tsc; /* of what has been pushed */
	uint32_t *piece;
	uint32_t gap[XT_LOST_RECORD_BYTES / 4];
	size_t overlaps_used;
	uint32_t overlap[XT_LOST_RECORD_BYTES / 4];
};

struct replay {
	const struct xt_capture *capture;
	struct xt_merger *merger;
	struct xt_error *err;
	uint64_t scanned;
	size_t damage_passed;
	size_t piece_bytes;
	/* A stream for each CPU, and then one for the overlaps of each that has any. */
	uint32_t cpus[2 * XT_MAX_CPUS];
	size_t cpu_count;
	struct reader readers[XT_MAX_CPUS]; /* by CPU */
};

static int fail_changed(const struct replay *replay)
{
	return XT_FAIL(replay->err, EIO, "changed",
		       "%s changed while it was being read; try again on a copy",
		       replay->capture->source.name);
}

static int scan_window(struct replay *replay)
{
	const struct xt_capture *capture = replay->capture;
	const struct xt_survey *survey = &capture->survey;
	uint32_t header[XT_WINDOW_HEADER_BYTES / 4];

	if (replay->damage_passed < survey->damage_count &&
	    survey->damage[replay->damage_passed].offset == replay->scanned)
		replay->scanned = survey->damage[replay->damage_passed++].end;
	if (replay->scanned + sizeof(header) > survey->end)
		return fail_changed(replay);
	if (xt_source_read(&capture->source, header, sizeof(header), replay->scanned, replay->err))
		return -EIO;
	if (header[0] != XT_WINDOW_HEADER_WORD || header[1] >= XT_MAX_CPUS)
		return fail_changed(replay);

	struct extent extent = { .offset = replay->scanned + sizeof(header),
				 .damage_before = replay->damage_passed };
	struct reader *reader = &replay->readers[header[1]];
	extent.len = xt_min(header[2], survey->end - extent.offset);
	replay->scanned = extent.offset + extent.len;
	xt_progress_report(&capture->options.progress, "reading", replay->scanned, survey->end);

	reader->windows_found++;
	if (reader->piece && extent.len)
		xt_buffer_add(&reader->queue, &extent, sizeof(extent));
	return reader->queue.failed ? XT_FAIL_MEMORY(replay->err) : 0;
}

static void push_gap(struct replay *replay, size_t stream, uint64_t end_tsc)
{
	struct reader *reader = &replay->readers[replay->cpus[stream]];
	struct xt_loss loss = {
		.running.domain = XT_DOMAIN_UNKNOWN,
		.first_tsc = reader->last_tsc,
		.end_tsc = xt_max(end_tsc, reader->last_tsc),
	};

	xt_loss_encode(reader->gap, &loss);
	xt_merger_push(replay->merger, stream, reader->gap, sizeof(reader->gap));
}

static int push_piece(struct replay *replay, size_t stream, struct reader *reader)
{
	struct extent *extent = (struct extent *)(reader->queue.data + reader->queue_at);
	size_t len = xt_min(extent->len, replay->piece_bytes);
	struct xt_tally tally;

	if (xt_source_read(&replay->capture->source, reader->piece, len, extent->offset,
			   replay->err))
		return -EIO;
	len = xt_tally_records(reader->piece, len, &tally, NULL);
	if (!len)
		return fail_changed(replay);
	if (reader->damage_marked < extent->damage_before) {
		reader->damage_marked = extent->damage_before;
		push_gap(replay, stream, tally.first_tsc);
		return 0;
	}

	extent->offset += len;
	extent->len -= len;
	if (!extent->len)
		reader->queue_at += sizeof(*extent);
	if (2 * reader->queue_at >= reader->queue.len) {
		xt_buffer_consume(&reader->queue, reader->queue_at);
		reader->queue_at = 0;
	}
	reader->last_tsc = xt_max(reader->last_tsc, tally.last_tsc);
	xt_merger_push(replay->merger, stream, reader->piece, len);
	return 0;
}

/* Whether the survey knows when the CPU's next window begins, so that we need not look yet. */
static bool promise_absence(struct replay *replay, size_t stream, struct reader *reader)
{
	const struct xt_cpu_survey *survey = reader->survey;

	while (reader->absences_used < survey->absence_count &&
	       survey->absences[reader->absences_used].window < reader->windows_found)
		reader->absences_used++;
	if (reader->absences_used == survey->absence_count ||
	    survey->absences[reader->absences_used].window != reader->windows_found)
		return false;
	xt_merger_promise(replay->merger, stream, survey->absences[reader->absences_used++].tsc);
	return true;
}

static void end_stream(struct replay *replay, size_t stream, struct reader *reader)
{
	const struct xt_survey *survey = &replay->capture->survey;
	size_t all_damage = survey->damage_count + survey->is_cut;

	if (reader->damage_marked < all_damage) {
		reader->damage_marked = all_damage;
		push_gap(replay, stream, replay->capture->coverage.end_tsc);
	} else {
		xt_merger_promise(replay->merger, stream, XT_STREAM_ENDED);
	}
}

static void push_overlap(struct replay *replay, size_t stream, struct reader *reader)
{
	if (reader->overlaps_used == reader->survey->overlap_count) {
		xt_merger_promise(replay->merger, stream, XT_STREAM_ENDED);
		return;
	}
	xt_loss_encode(reader->overlap, &reader->survey->overlaps[reader->overlaps_used++]);
	xt_merger_push(replay->merger, stream, reader->overlap, sizeof(reader->overlap));
}

static int feed(struct replay *replay, size_t stream)
{
	struct reader *reader = &replay->readers[replay->cpus[stream]];

	if (stream >= replay->cpu_count) {
		push_overlap(replay, stream, reader);
		return 0;
	}
	while (!reader->queue.len) {
		if (reader->windows_found >= reader->survey->windows) {
			end_stream(replay, stream, reader);
			return 0;
		}
		if (promise_absence(replay, stream, reader))
			return 0;

		int result = scan_window(replay);
		if (result)
			return result;
	}
	return push_piece(replay, stream, reader);
}

static int prepare(struct replay *replay, xt_event_handler *deliver, void *context)
{
	const struct xt_survey *survey = &replay->capture->survey;
	uint64_t start_tsc = replay->capture->coverage.start_tsc;
	size_t count = 0;

	for (uint32_t cpu = xt_cpuset_next(&survey->cpus, 0); cpu < XT_MAX_CPUS;
	     cpu = xt_cpuset_next(&survey->cpus, cpu + 1))
		replay->cpus[count++] = cpu;
	replay->piece_bytes = xt_min(ALL_PIECES_BYTES / xt_max(count, 1), LONGEST_PIECE_BYTES);
	replay->cpu_count = count;
	for (size_t stream = 0; stream < replay->cpu_count; stream++) {
		if (survey->of_cpu[replay->cpus[stream]].overlap_count)
			replay->cpus[count++] = replay->cpus[stream];
	}
	replay->merger = xt_merger_create(replay->cpus, count, start_tsc, deliver, context);
	if (!replay->merger)
		return XT_FAIL_MEMORY(replay->err);

	for (size_t stream = 0; stream < replay->cpu_count; stream++) {
		struct reader *reader = &replay->readers[replay->cpus[stream]];

		reader->survey = &survey->of_cpu[replay->cpus[stream]];
		reader->last_tsc = start_tsc;
		reader->piece = malloc(replay->piece_bytes);
		if (!reader->piece)
			return XT_FAIL_MEMORY(replay->err);
		/* This also gives a time to records before the CPU's first timestamp. */
		if (!survey->damage_count)
			xt_merger_promise(replay->merger, stream, reader->survey->earliest_tsc);
	}
	return 0;
}

int xt_capture_replay(const struct xt_capture *capture, xt_event_handler *deliver, void *context,
		      struct xt_error *err)
{
	struct replay *replay = calloc(1, sizeof(*replay));
	size_t stream = 0;

	if (!replay)
		return XT_FAIL_MEMORY(err);
	replay->capture = capture;
	replay->err = err;
	int result = prepare(replay, deliver, context);
	while (result == 0 && xt_merger_run(replay->merger, &stream))
		result = feed(replay, stream);

	if (result == 0 && xt_merger_count_late(replay->merger))
		xt_note(&capture->options.notes, "time-went-back",
			"%s: %s records are stamped earlier than the one before them on their CPU, and are given its time",
			capture->source.name,
			xt_format_count(xt_merger_count_late(replay->merger)).text);
	for (size_t cpu = 0; cpu < XT_MAX_CPUS; cpu++) {
		xt_buffer_release(&replay->readers[cpu].queue);
		free(replay->readers[cpu].piece);
	}
	xt_merger_destroy(replay->merger);
	free(replay);
	return result;
}
