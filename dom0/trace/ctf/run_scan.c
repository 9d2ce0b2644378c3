/* One pass over a run's anchors and packets. It counts just what a replay will deliver. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "dom0/trace/index/index.h"
#include "formats/base/hash.h"
#include "formats/base/units.h"

/* An event may lie this far outside its run, since starting and stopping take time. */
#define MARGIN_NS XT_NS_PER_S
/* A run with no end may go on for this long after the host last showed a sign of life. */
#define OPEN_END_NS (30 * XT_NS_PER_S)

enum {
	PIECE_BYTES = 256 * 1024,
	LONGEST_LINE_BYTES = 128,
	BATCH_RECORDS = 64,
	FLAW_NOTES = 3,
};

static int add_anchors(struct xt_run *run, FILE *file, uint64_t *bad_lines)
{
	char line[LONGEST_LINE_BYTES];
	struct xt_anchor anchor;

	while (fgets(line, sizeof(line), file)) {
		run->digest = xt_fnv1a(run->digest, line, strlen(line));
		if (!xt_anchor_parse(line, &anchor))
			*bad_lines += line[strspn(line, " \r\n")] && !feof(file);
		else if (xt_clock_map_add(run->source.clock_map, &anchor))
			return -ENOMEM;
	}
	return 0;
}

static int read_anchors(struct xt_run *run, uint32_t host_khz, const struct xt_notes *notes)
{
	char path[PATH_MAX + sizeof("/xentrail/anchors")];
	uint64_t bad_lines = 0;
	struct stat facts;

	run->source.clock_map = xt_clock_map_create(run->clock_khz, host_khz);
	if (!run->source.clock_map)
		return -ENOMEM;
	snprintf(path, sizeof(path), "%s/xentrail/anchors", run->dir);

	FILE *file = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "re") : NULL;
	int result = file ? add_anchors(run, file, &bad_lines) : 0;
	if (file)
		fclose(file);
	if (bad_lines)
		xt_note(notes, "damaged", "%s: ignored %s malformed lines", path,
			xt_format_count(bad_lines).text);
	run->clock = xt_clock_map_describe(run->source.clock_map);
	return result;
}

static void set_window(struct xt_run *run, uint32_t host_khz, uint64_t xen_last_tsc)
{
	struct xt_node_source *source = &run->source;
	uint64_t margin = xt_ns_to_cycles(MARGIN_NS, host_khz);
	uint64_t last_sign_tsc =
		xt_max(xt_max(source->started_tsc, xen_last_tsc), run->clock.last_host_tsc);

	source->from_tsc = source->started_tsc - xt_min(margin, source->started_tsc);
	source->to_tsc = run->ended_tsc ? run->ended_tsc + margin
					: xt_min(last_sign_tsc, INT64_MAX) +
						  xt_ns_to_cycles(OPEN_END_NS, host_khz);
}

static void digest_inputs(struct xt_run *run, const struct xt_run_scan_options *options)
{
	const struct xt_node_source *source = &run->source;

	run->digest = XT_DIGEST(run->digest, options->host_khz, options->checkpoint_spacing,
				run->clock_khz, source->overwrites, source->classes.digest,
				source->from_tsc, source->to_tsc, source->started_tsc);
	XT_EACH (file, run->streams, run->stream_count) {
		const struct xt_file_version *version = &file->version;

		run->digest =
			XT_DIGEST(run->digest, version->device, version->inode, version->size,
				  version->modified_ns, version->fingerprint, file->changed_ns);
		for (const struct xt_packet_range *range = file->packets.earlier; range;
		     range = range->earlier)
			run->digest = XT_DIGEST(run->digest, range->first, range->end);
	}
}

static int scan_file(struct xt_run *run, size_t index, const struct xt_run_scan_options *options,
		     struct xt_stream_space *space, struct xt_error *err)
{
	struct xt_stream_file file = xt_run_open_file(run, index, PIECE_BYTES, space);
	const struct xt_packet_reader *reader = &file.reader;
	struct xt_run_file *found = &run->streams[index];
	struct xt_stream_checkpoint checkpoint = { 0 };
	struct xt_ctf_record records[BATCH_RECORDS];
	uint64_t due_offset = options->checkpoint_spacing;
	int count = 0;

	while (!file.has_ended &&
	       (count = xt_stream_file_read(&file, records, BATCH_RECORDS, err)) >= 0) {
		if (!xt_stream_file_follow(&file, records, count, &checkpoint) ||
		    checkpoint.offset < due_offset)
			continue;
		if (!XT_APPEND(found->checkpoints, found->checkpoint_count, checkpoint)) {
			count = XT_FAIL_MEMORY(err);
			break;
		}
		due_offset = checkpoint.offset + options->checkpoint_spacing;
		xt_progress_report(options->progress, "checking", file.offset, file.version->size);
	}
	found->facts = (struct xt_stream_facts){
		.counts = reader->counts,
		.first_packet = file.first_packet,
		.end_packet = reader->has_begun ? reader->packet.number + 1 : 0,
		.packet_count = file.packet_count,
		.first_serial = file.first_serial,
		.next_serial = file.next_serial,
		.first_tsc = reader->has_begun ? reader->first_tsc : UINT64_MAX,
		.last_tsc = reader->last_tsc,
		.whole_from_tsc = reader->whole_from_tsc,
		.flaw = found->is_unreadable ? XT_STREAM_IS_UNREADABLE : file.flaw,
		.flaw_offset = file.flaw_offset,
	};
	xt_stream_file_release(&file);
	return count < 0 ? count : 0;
}

static int scan_files(struct xt_run *run, struct xt_run_scan_options *options, struct xt_error *err)
{
	struct xt_stream_space space = { 0 };
	int result = 0;

	digest_inputs(run, options);
	if (options->uses_index && xt_run_index_load(run))
		return 0;
	for (size_t i = 0; result == 0 && i < run->stream_count; i++) {
		if (options->uses_index)
			xt_index_await_rest(run->streams[i].changed_ns);
		result = scan_file(run, i, options, &space, err);
	}
	xt_stream_space_release(&space);
	if (result == 0 && options->uses_index)
		options->has_saved_index |= xt_run_index_save(run);
	return result;
}

static void add_findings(struct xt_run *run, const struct xt_stream_facts *facts)
{
	xt_node_counts_add(&run->counts, &facts->counts);
	run->whole_from_tsc = xt_max(run->whole_from_tsc, facts->whole_from_tsc);
	if (facts->first_tsc != UINT64_MAX)
		run->first_tsc = xt_min(run->first_tsc ?: UINT64_MAX, facts->first_tsc);
	run->last_tsc = xt_max(run->last_tsc, facts->last_tsc);
	run->packets += facts->end_packet;
	run->next_serial = xt_max(run->next_serial, facts->next_serial);
	if (!facts->flaw)
		return;
	/* Until it is pulled, its last packet may be torn. */
	run->is_changed |= run->is_pulled && !run->has_listed_streams;

	uint64_t tsc = facts->last_tsc ?: run->source.started_tsc;
	run->gap_first_tsc = run->has_last_gap ? xt_min(run->gap_first_tsc, tsc) : tsc;
	run->has_last_gap = true;
}

static void sum_files(struct xt_run *run, const struct xt_notes *notes)
{
	static const char *const troubles[] = {
		[XT_STREAM_IS_TORN] = "stops within a packet",
		[XT_STREAM_IS_DAMAGED] = "is damaged",
		[XT_STREAM_IS_UNREADABLE] = "cannot be read",
	};
	size_t flaws = 0;

	XT_EACH (file, run->streams, run->stream_count) {
		add_findings(run, &file->facts);
		file->packets.first = file->facts.first_packet;
		file->packets.end = file->facts.end_packet;
		if (file->facts.flaw && flaws++ < FLAW_NOTES)
			xt_note(notes, "damaged", "%s %s, at byte %" PRIu64 "; the rest is lost",
				file->path, troubles[file->facts.flaw], file->facts.flaw_offset);
	}
	if (flaws > FLAW_NOTES)
		xt_note(notes, "damaged", "%s: so are %zu more of its streams", run->dir,
			flaws - FLAW_NOTES);
}

static void explain_count(const struct xt_run *run, const struct xt_notes *notes, uint64_t count,
			  const char *tag, const char *trouble)
{
	if (count)
		xt_note(notes, tag, "%s: %s %s", run->dir, xt_format_count(count).text, trouble);
}

static void explain(const struct xt_run *run, const struct xt_notes *notes)
{
	const struct xt_node_counts *counts = &run->counts;

	explain_count(run, notes, counts->invalid, "bad-events",
		      "events are not as their descriptions or packets say, and count as lost");
	if (run->clock.anchors)
		explain_count(run, notes, counts->outside, "outside-run",
			      "events have times outside the node's run, and are left out");
	else
		explain_count(
			run, notes, counts->outside, "no-anchors",
			"events are left out, since no anchor ties the node's clock to the host's; babeltrace2 can read them");
	explain_count(run, notes, counts->repeated, "repeated-packets",
		      "events are in packets that are repeated or out of order, and are left out");
	explain_count(run, notes, counts->went_back, "time-went-back",
		      "events are stamped earlier than one before them, and are given its time");
	explain_count(run, notes, run->clock.jumps, "clock-jumped",
		      "times, the node's clock jumped; events near those have a wider bound");
	explain_count(run, notes, run->clock.contradictions, "bad-anchors",
		      "anchors contradict others; events near those have a wider bound");
}

/* No later packet tells of a stream's last ones, or of a whole stream. */
static void check_stored(struct xt_run *run, const struct xt_notes *notes)
{
	/* Where the oldest are overwritten, only the newest is sure to have been stored. */
	uint64_t found = run->source.overwrites ? run->next_serial : run->packets;

	if (found >= run->stored || run->has_last_gap)
		return;
	if (run->source.overwrites)
		xt_note(notes, "damaged",
			"%s: the last packets that were stored are gone, and their events are lost",
			run->dir);
	else
		explain_count(run, notes, run->stored - found, "damaged",
			      "packets that were stored are gone, and their events are lost");
	/* A node may have lost them itself, before they were pulled. */
	run->is_changed |= !run->has_listed_streams;
	run->has_last_gap = true;
	run->gap_first_tsc = run->source.started_tsc;
}

/*
 * Until when a cut run is known to lack nothing at the ends of its streams. If packets were skipped
 * that no later one tells of, they can be any stream's last.
 */
static uint64_t find_whole_until_tsc(const struct xt_run *run)
{
	uint64_t first_serial = run->next_serial;
	uint64_t earliest_end_tsc = run->last_tsc;
	uint64_t count = 0;

	XT_EACH (file, run->streams, run->stream_count) {
		if (!file->facts.packet_count)
			continue;
		count += file->facts.packet_count;
		first_serial = xt_min(first_serial, file->facts.first_serial);
		earliest_end_tsc = xt_min(earliest_end_tsc, file->facts.last_tsc);
	}
	return count < run->next_serial - first_serial && run->packets < run->next_serial
		       ? earliest_end_tsc
		       : run->last_tsc;
}

int xt_run_scan(struct xt_run *run, struct xt_run_scan_options *options, struct xt_error *err)
{
	const struct xt_notes *notes = options->notes;

	if (read_anchors(run, options->host_khz, notes))
		return XT_FAIL_MEMORY(err);
	set_window(run, options->host_khz, options->xen->facts.tally.last_tsc);
	if (xt_run_follow_xens_clock(run, options->xen, notes))
		return XT_FAIL_MEMORY(err);
	if (scan_files(run, options, err))
		return -EIO;
	sum_files(run, notes);
	if (run->counts.events)
		run->clock.bound_cycles = run->counts.bound_cycles;
	check_stored(run, notes);
	run->is_changed |= run->counts.outside && !run->clock.anchors;
	if (run->is_changed && !run->has_last_gap) {
		run->has_last_gap = true;
		run->gap_first_tsc = run->source.started_tsc;
	}
	if (xt_run_is_cut(run) && !run->has_last_gap) {
		run->has_last_gap = true;
		run->gap_first_tsc = find_whole_until_tsc(run) ?: run->source.started_tsc;
	}
	explain(run, notes);
	return 0;
}
