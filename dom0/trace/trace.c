#include "dom0/trace/trace.h"

#include <stdio.h>
#include <stdlib.h>

#include "dom0/trace/input/dir.h"
#include "dom0/trace/opening.h"
#include "dom0/trace/pool.h"
#include "dom0/trace/replay.h"
#include "formats/base/hash.h"
#include "formats/base/units.h"

/* The captures, before they are given to hosts. */
struct opening {
	struct xt_capture_options options;
	uint64_t bytes;
	struct xt_capture **captures;
	size_t count;
};

static bool is_same_file(const struct xt_capture *a, const struct xt_capture *b)
{
	return a->source.file.st_ino && a->source.file.st_dev == b->source.file.st_dev &&
	       a->source.file.st_ino == b->source.file.st_ino;
}

static struct xt_capture **make_place(struct opening *opening)
{
	return xt_array_grow(&opening->captures, opening->count, sizeof(struct xt_capture *));
}

static void count_capture(struct opening *opening, struct xt_capture *const *place)
{
	for (size_t i = 0; i < opening->count; i++) {
		if (!is_same_file(opening->captures[i], *place))
			continue;
		xt_note(&opening->options.notes, "named-twice",
			"%s is named more than once; its events count once", (*place)->source.name);
		break;
	}
	opening->count++;
	/* Many small parts take as long to scan as one large capture. */
	opening->bytes += (*place)->source.size;
	if (opening->bytes >= opening->options.index_from_bytes)
		opening->options.index_from_bytes =
			xt_min(opening->options.index_from_bytes, XT_MIB);
}

/* Count the capture that has just been opened, and open those that follow it in its file. */
static int take_file(struct opening *opening, struct xt_error *err)
{
	count_capture(opening, &opening->captures[opening->count]);
	while (opening->captures[opening->count - 1]->scan.facts.has_successor) {
		struct xt_capture **place = make_place(opening);
		if (!place)
			return XT_FAIL_MEMORY(err);
		if (place[-1]->number == XT_MAX_HOSTS)
			return XT_FAIL(
				err, E2BIG, "limit",
				"%s is the last of the %d captures that a file may hold; split the file",
				place[-1]->source.name, XT_MAX_HOSTS);

		int result = xt_capture_open_successor(place[-1], &opening->options, place, err);
		if (result)
			return result;
		opening->count++;
	}
	return 0;
}

static int open_capture(void *context, const char *path, struct xt_error *err)
{
	struct opening *opening = context;
	struct xt_capture **place = make_place(opening);

	int result =
		place ? xt_capture_open(path, &opening->options, place, err) : XT_FAIL_MEMORY(err);
	return result ?: take_file(opening, err);
}

static int open_recording(struct opening *opening, struct xt_recording *recording,
			  struct xt_error *err)
{
	struct xt_capture **place = make_place(opening);
	if (!place)
		return XT_FAIL_MEMORY(err);

	int result = xt_recording_scan(recording, &opening->options, place, err);
	if (result)
		xt_capture_close(*place);
	return result ?: take_file(opening, err);
}

static void follow_copies(struct xt_recording *recording, const struct xt_recording *earlier)
{
	for (size_t i = 0; i < recording->run_count; i++) {
		for (size_t k = 0; k < earlier->run_count; k++)
			xt_run_follow_copy(&recording->runs[i], &earlier->runs[k]);
	}
}

static bool names_its_host(const struct xt_capture *capture)
{
	return xt_description_borrow_text(&capture->scan.description, "host", "name");
}

/* The one host that admits @capture, or NULL. Hosts that have no name are the last resort. */
static struct xt_traced_host *find_host(struct xt_trace *trace, const struct xt_capture *capture)
{
	struct xt_traced_host *named = NULL;
	size_t named_count = 0;

	XT_EACH (host, trace->hosts, trace->host_count) {
		if (!xt_traced_host_admits(host, capture) ||
		    xt_pool_are_apart(host->segments[0].capture, capture))
			continue;
		if (names_its_host(capture) || !names_its_host(host->segments[0].capture))
			return host;
		named = host;
		named_count++;
	}
	return named_count == 1 ? named : NULL;
}

static int place_capture(struct xt_trace *trace, struct xt_capture *capture, struct xt_error *err)
{
	struct xt_traced_host *host =
		trace->host_count && !capture->node && !xt_capture_follows_restart(capture) &&
				(names_its_host(capture) || !trace->options.are_separate)
			? find_host(trace, capture)
			: NULL;

	if (host && !names_its_host(capture))
		xt_note(&trace->options.capture.notes, "same-clock",
			"%s does not name its host, and is taken to be from the same boot as %s, with its clock and names; else give --separate",
			capture->source.name, xt_traced_host_borrow_file(host));
	if (!host && trace->host_count == XT_MAX_HOSTS)
		return XT_FAIL(err, E2BIG, "limit",
			       "the captures are from more than the limit of %d hosts",
			       XT_MAX_HOSTS);
	if (!host) {
		host = xt_array_grow(&trace->hosts, trace->host_count, sizeof(*host));
		trace->host_count += host != NULL;
	}
	if (!host || xt_traced_host_add(host, capture))
		return XT_FAIL_MEMORY(err);

	const struct xt_counts *tally = &capture->scan.facts.tally;
	trace->capture_count++;
	trace->tally.records += tally->records;
	trace->tally.lost += tally->lost;
	trace->tally.gaps += tally->gaps;
	trace->breaks += xt_capture_count_breaks(capture);
	return 0;
}

static int open_captures(struct xt_trace *trace, const char *const *paths, size_t count,
			 struct xt_error *err)
{
	struct opening opening = { .options = trace->options.capture };
	int result = 0;

	for (size_t i = 0; result == 0 && i < count; i++)
		result = xt_dir_visit(paths[i], open_capture, &opening, opening.options.scratch,
				      &opening.options.notes, err);
	for (size_t i = 0; result == 0 && i < trace->options.recording_count; i++) {
		for (size_t earlier = 0; earlier < i; earlier++)
			follow_copies(trace->options.recordings[i],
				      trace->options.recordings[earlier]);
		result = open_recording(&opening, trace->options.recordings[i], err);
	}

	/* Those that name their hosts go first, so that the others can join them. */
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; result == 0 && i < opening.count; i++) {
			if (!opening.captures[i] ||
			    (round == 0 && !names_its_host(opening.captures[i])))
				continue;
			result = place_capture(trace, opening.captures[i], err);
			if (result == 0)
				opening.captures[i] = NULL;
		}
	}
	for (size_t i = 0; i < opening.count; i++)
		xt_capture_close(opening.captures[i]);
	free(opening.captures);
	for (size_t i = 0; result == 0 && i < trace->options.foreign_count; i++) {
		result = place_capture(trace, trace->options.foreign[i], err);
		if (result == 0)
			trace->options.foreign[i] = NULL;
	}
	return result;
}

static void measure_coverage(const struct xt_trace *trace, struct xt_traced_host *host)
{
	struct xt_coverage *coverage = &host->coverage;
	const struct xt_segment *last = host->last_segment;
	bool has_changes = false;

	XT_EACH (segment, host->segments, host->segment_count) {
		const struct xt_scan_facts *facts = &segment->capture->scan.facts;

		coverage->lacks_cpus |= xt_capture_lacks_cpus(segment->capture);
		coverage->lacks_changes |= facts->statedumps && !facts->changes;
		has_changes |= facts->changes > 0;
	}
	/* With counters that disagree, too, only what one CPU logs by itself is in order. */
	coverage->lacks_cpus |= xt_traced_host_has_unmeasured_skew(host);
	coverage->follows_switches = !has_changes;
	if (host->first_segment) {
		coverage->whole_from_time =
			xt_time_scale_apply(&host->clock, host->first_segment->whole_from_tsc);
		coverage->lacks_beginning = host->first_segment->lacks_beginning;
	}
	if (last) {
		const struct xt_scan_facts *facts = &last->capture->scan.facts;

		coverage->last_time = xt_time_scale_apply(&host->clock, host->xen_last_tsc);
		coverage->open_states_time =
			xt_time_scale_apply(&host->clock, facts->open_states_tsc);
		coverage->open_wakes_time =
			xt_time_scale_apply(&host->clock, facts->open_wakes_tsc);
	}
	coverage->host = host - trace->hosts;
	for (uint32_t cpu = 0; cpu < XT_MAX_CPUS; cpu++) {
		if (!xt_cpuset_has(&host->cpus, cpu))
			xt_cpuset_add(&coverage->unseen_cpus, cpu);
	}
}

static void measure_hosts(struct xt_trace *trace)
{
	trace->end_time = 0;
	for (size_t i = 0; i < trace->host_count; i++)
		trace->end_time =
			xt_max(trace->end_time, xt_time_scale_apply(&trace->hosts[i].clock,
								    trace->hosts[i].last_tsc));
	for (size_t i = 0; i < trace->host_count; i++)
		measure_coverage(trace, &trace->hosts[i]);
}

static const struct xt_traced_host *find_before_restart(const struct xt_trace *trace,
							const struct xt_capture *capture)
{
	for (size_t host = 0; xt_capture_follows_restart(capture) && host < trace->host_count;
	     host++) {
		for (size_t i = 0; i < trace->hosts[host].segment_count; i++) {
			if (trace->hosts[host].segments[i].capture == capture->predecessor)
				return &trace->hosts[host];
		}
	}
	return NULL;
}

/* Take the records that two captures share out of the counts. */
static int subtract_duplicates(struct xt_trace *trace, struct xt_error *err)
{
	const struct xt_interest xen_only = { .wants_all = true };
	struct xt_range shared = { UINT64_MAX, 0 };
	struct xt_counts duplicates = { 0 };

	XT_EACH (host, trace->hosts, trace->host_count) {
		uint64_t from_tsc =
			host->overlap_from_tsc - xt_min(host->overlap_from_tsc, host->skew_cycles);

		if (!host->overlap_to_tsc)
			continue;
		shared.from_time =
			xt_min(shared.from_time, xt_time_scale_apply(&host->clock, from_tsc));
		shared.to_time =
			xt_max(shared.to_time,
			       xt_time_scale_apply(&host->clock,
						   host->overlap_to_tsc + host->skew_cycles));
	}
	if (shared.from_time > shared.to_time)
		return 0;
	if (xt_trace_replay(
		    trace, shared,
		    &(struct xt_listener){ .interest = &xen_only, .duplicates = &duplicates }, err))
		return -EIO;
	trace->tally.records -= duplicates.records;
	trace->tally.lost -= duplicates.lost;
	trace->tally.gaps -= duplicates.gaps;
	if (duplicates.records)
		xt_note(&trace->options.capture.notes, "overlap",
			"the captures overlap: %s records are in more than one, and count once",
			xt_format_count(duplicates.records).text);
	return 0;
}

static int lay_timeline(struct xt_trace *trace, struct xt_error *err)
{
	XT_EACH (host, trace->hosts, trace->host_count) {
		host->before_restart = find_before_restart(trace, host->segments[0].capture);
		if (xt_traced_host_complete(host, &trace->options.hints,
					    &trace->options.capture.notes))
			return XT_FAIL_MEMORY(err);
		trace->rate_source = xt_max(trace->rate_source, host->rate_source);
	}
	if (xt_trace_replace_temporary_uuids(trace))
		return XT_FAIL_MEMORY(err);
	/* A machine's clock has one rate in all its boots. */
	for (size_t i = trace->host_count; i--;) {
		const struct xt_traced_host *before = trace->hosts[i].before_restart;

		if (before && !before->cpu_khz)
			trace->hosts[before - trace->hosts].cpu_khz = trace->hosts[i].cpu_khz;
	}
	trace->cpu_khz = trace->hosts->cpu_khz;
	if (xt_trace_join_nodes(trace, err))
		return -EINVAL;
	XT_EACH (host, trace->hosts, trace->host_count)
		host->clock =
			(struct xt_time_scale){ host->first_tsc, 0, host->cpu_khz, trace->cpu_khz };
	if (trace->host_count > 1 && xt_trace_place_hosts(trace, err))
		return -EINVAL;
	if (trace->host_count == 1 && trace->cpu_khz)
		xt_traced_host_find_wall_time(trace->hosts, &trace->origin_ns);
	for (size_t i = 0; i < trace->host_count; i++) {
		if (xt_lives_gather(&trace->hosts[i]))
			return XT_FAIL_MEMORY(err);
	}
	measure_hosts(trace);
	xt_ending_judge_trace(trace);
	trace->unscoped_end_time = trace->end_time;
	return subtract_duplicates(trace, err);
}

static void drop_last_host(struct xt_trace *trace)
{
	struct xt_traced_host *host = &trace->hosts[--trace->host_count];
	const struct xt_capture *capture = host->segments[0].capture;

	trace->capture_count--;
	trace->tally.records -= capture->scan.facts.tally.records;
	trace->tally.lost -= capture->scan.facts.tally.lost;
	trace->tally.gaps -= capture->scan.facts.tally.gaps;
	trace->breaks -= xt_capture_count_breaks(capture);
	xt_traced_host_release(host);
}

static int apply_scope(struct xt_trace *trace, struct xt_error *err)
{
	bool drops_hosts = trace->options.scope != XT_SCOPE_ALL && trace->options.foreign_count;
	bool drops_time = trace->options.scope == XT_SCOPE_XEN_TIME && trace->run_count;

	if (!drops_hosts && !drops_time)
		return 0;
	if (trace->hosts->node)
		return XT_FAIL(
			err, EINVAL, "not-xen",
			"%s is a CTF trace, and this command reads Xen's events; name a capture, or use `xentrail dump`",
			xt_traced_host_borrow_file(trace->hosts));
	if (drops_hosts)
		xt_note(&trace->options.capture.notes, "only-xen",
			"this command reads only Xen's events; times still count as in `xentrail dump` of the same files");
	while (trace->hosts[trace->host_count - 1].node)
		drop_last_host(trace);
	trace->start_time = UINT64_MAX;
	XT_EACH (host, trace->hosts, trace->host_count) {
		if (drops_time && host->xen_last_tsc) {
			host->first_tsc = host->xen_first_tsc;
			host->last_tsc = host->xen_last_tsc;
		}
		trace->start_time = xt_min(trace->start_time,
					   xt_time_scale_apply(&host->clock, host->first_tsc));
	}
	measure_hosts(trace);
	return 0;
}

int xt_trace_open(const char *const *paths, size_t count, const struct xt_trace_options *options,
		  struct xt_trace **out, struct xt_error *err)
{
	struct xt_trace *trace = calloc(1, sizeof(*trace));
	if (!trace)
		return XT_FAIL_MEMORY(err);

	trace->options = *options;
	int result = open_captures(trace, paths, count, err);
	if (result == 0)
		result = lay_timeline(trace, err) ?: apply_scope(trace, err);
	if (result) {
		xt_trace_close(trace);
		return result;
	}
	*out = trace;
	return 0;
}

void xt_trace_close(struct xt_trace *trace)
{
	if (!trace)
		return;
	for (size_t i = 0; i < trace->host_count; i++)
		xt_traced_host_release(&trace->hosts[i]);
	free(trace->hosts);
	free(trace->runs);
	free(trace);
}

uint64_t xt_trace_digest(const struct xt_trace *trace)
{
	uint64_t digest =
		XT_DIGEST(trace->cpu_khz, trace->end_time, xt_trace_sum_tallies(trace).records);

	XT_EACH (host, trace->hosts, trace->host_count) {
		digest = XT_DIGEST(digest, host->clock.first_tsc, host->clock.first_time,
				   host->cpu_khz, host->clock.host_khz, host->clock.timeline_khz,
				   host->pool, host->pool_bound_ns);
		for (size_t i = 0; i < host->segment_count; i++) {
			const struct stat *file = &host->segments[i].capture->source.file;

			digest = XT_DIGEST(digest, file->st_dev, file->st_ino, file->st_size,
					   file->st_ctim.tv_sec, file->st_ctim.tv_nsec,
					   file->st_mtim.tv_nsec);
		}
	}
	for (size_t i = 0; i < trace->run_count; i++) {
		const struct xt_run *run = trace->runs[i];

		digest = XT_DIGEST(digest, run->digest, run->host, run->source.domain,
				   xt_run_is_cut(run), run->has_last_gap, run->gap_first_tsc,
				   run->gap_end_tsc);
	}
	return digest;
}

void xt_trace_explain_losses(const struct xt_trace *trace, const char *consequence)
{
	const struct xt_counts *tally = &trace->tally;

	if (tally->lost || tally->gaps)
		xt_note(&trace->options.capture.notes, "losses", "%s lost %s records%s; %s",
			xt_trace_borrow_name(trace), xt_format_count(tally->lost).text,
			tally->gaps ? ", and has gaps of unknown size" : "", consequence);
	xt_trace_explain_node_losses(trace);
}
