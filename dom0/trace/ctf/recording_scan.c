/* The second step of opening a recording. */
#include <stdlib.h>

#include "dom0/trace/ctf/recording_check.h"
#include "dom0/trace/index/index.h"
#include "dom0/trace/input/dir.h"
#include "formats/recording/contents.h"

enum {
	/* Against a capture's, since a seek reads from many streams. */
	SPACING_SHARE = 32,
	/* A larger recording has them further apart, so that its index stays quick to load. */
	MAX_CHECKPOINTS = 32 * 1024,
};

/* Returns 1 if there is none to read. */
static int open_own_capture(struct xt_recording *recording,
			    const struct xt_capture_options *options, struct xt_capture **capture,
			    struct xt_error *err)
{
	const char *fault = "missing";
	struct xt_path path;

	if (xt_dir_find_capture(recording->dir, XT_CAPTURE_FILE, &path)) {
		int result = xt_capture_open(path.text, options, capture, err);

		if (result == 0) {
			result = xt_recording_check_capture(recording, *capture, &options->notes);
			return result < 0 ? XT_FAIL_MEMORY(err) : result;
		}
		fault = xt_describe_non_trace(err);
		if (!fault)
			return result;
	} else if (!recording->listed_capture.is_expected) {
		return 1;
	}
	return xt_recording_lack_capture(recording, fault, &options->notes) ? XT_FAIL_MEMORY(err)
									    : 1;
}

static int open_capture(struct xt_recording *recording, const struct xt_capture_options *options,
			struct xt_capture **capture, struct xt_error *err)
{
	int result = open_own_capture(recording, options, capture, err);

	recording->has_xen = result == 0;
	if (result <= 0)
		return result;
	xt_capture_close(*capture);
	*capture = xt_capture_create(recording->name);
	if (!*capture)
		return XT_FAIL_MEMORY(err);
	(*capture)->location = realpath(recording->dir, NULL);
	return 0;
}

static bool has_domain(const struct xt_description *description, uint16_t domain)
{
	for (size_t i = 0; i < description->count; i++) {
		uint64_t id = 0;

		if (xt_kv_is(&description->items[i], "domain") &&
		    xt_kv_get_number(&description->items[i], "domain", &id) && id == domain)
			return true;
	}
	return false;
}

static int describe_domain(struct xt_description *description, const struct xt_run *run)
{
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "kind", "domain");
	xt_kv_add_number(&item, "domain", run->source.domain);
	xt_kv_add_text(&item, "name", run->name);
	if (run->uuid)
		xt_kv_add_text(&item, "uuid", run->uuid);

	int result =
		item.pairs.failed ? -ENOMEM : xt_description_add(description, &item, run->last_tsc);
	xt_kv_release(&item);
	return result;
}

/* What the capture does not say of the host and of the nodes' domains, the recording does. */
static int complete_description(const struct xt_recording *recording,
				struct xt_description *description)
{
	int result = xt_description_borrow(description, "host")
			     ? 0
			     : xt_description_add(description, &recording->host, 0);

	for (size_t i = 0; result == 0 && i < recording->run_count; i++) {
		uint16_t domain = recording->runs[i].source.domain;

		if (domain != XT_DOMAIN_UNKNOWN && !has_domain(description, domain))
			result = describe_domain(description, &recording->runs[i]);
	}
	xt_description_close(description);
	return result;
}

static uint64_t find_next_start(const struct xt_recording *recording, const struct xt_run *run)
{
	uint64_t next_tsc = UINT64_MAX;

	XT_EACH (other, recording->runs, recording->run_count) {
		if (other->source.started_tsc > run->source.started_tsc &&
		    strcmp(other->uuid ?: other->name, run->uuid ?: run->name) == 0)
			next_tsc = xt_min(next_tsc, other->source.started_tsc);
	}
	return next_tsc;
}

/* The gaps lie within what was recorded, so that they stretch no timeline. */
static void lay_last_gaps(struct xt_recording *recording)
{
	const struct xt_scan_facts *xen = &recording->capture->scan.facts;
	const struct xt_counts *nodes = &recording->counts.tally;
	uint64_t end_tsc = xt_max(xen->tally.last_tsc, nodes->last_tsc) ?: recording->tsc;
	uint64_t first_tsc = xt_min(xen->has_time ? xen->tally.first_tsc : end_tsc,
				    nodes->records ? nodes->first_tsc : end_tsc);

	XT_EACH (run, recording->runs, recording->run_count) {
		if (!run->has_last_gap)
			continue;
		run->gap_first_tsc = xt_max(xt_min(run->gap_first_tsc, end_tsc), first_tsc);
		run->gap_end_tsc = xt_max(xt_min(find_next_start(recording, run), end_tsc),
					  run->gap_first_tsc);

		const struct xt_node_counts gap = { .tally = { 1, 0, 1, run->gap_end_tsc,
							       run->gap_end_tsc } };
		xt_node_counts_add(&run->counts, &gap);
		xt_node_counts_add(&recording->counts, &gap);
	}
}

static int scan_runs(struct xt_recording *recording, const struct xt_capture_options *options,
		     struct xt_error *err)
{
	struct xt_run *const end = recording->runs + recording->run_count;
	uint64_t bytes = 0;

	for (const struct xt_run *run = recording->runs; run < end; run++) {
		for (size_t i = 0; i < run->stream_count; i++)
			bytes += run->streams[i].version.size;
	}

	struct xt_run_scan_options scanning = {
		recording->cpu_khz,
		&recording->capture->scan,
		&options->notes,
		&options->progress,
		xt_max(options->checkpoint_spacing / SPACING_SHARE, bytes / MAX_CHECKPOINTS),
		.uses_index =
			bytes >= options->index_from_bytes / XT_NODE_INDEX_SHARE &&
			!(options->scratch && xt_scratch_holds(options->scratch, recording->dir)),
	};
	for (struct xt_run *run = recording->runs; run < end; run++) {
		if (xt_run_scan(run, &scanning, err))
			return -EIO;
		if (run->is_changed && xt_recording_lack_events(recording, run, &options->notes))
			return XT_FAIL_MEMORY(err);
		xt_node_counts_add(&recording->counts, &run->counts);
	}
	if (scanning.has_saved_index)
		xt_index_prune();
	return 0;
}

int xt_recording_scan(struct xt_recording *recording, const struct xt_capture_options *options,
		      struct xt_capture **capture, struct xt_error *err)
{
	int result = open_capture(recording, options, capture, err);
	if (result)
		return result;

	recording->capture = *capture;
	if (!recording->cpu_khz)
		recording->cpu_khz = xt_description_find_khz(&(*capture)->scan.description);
	if (!recording->cpu_khz)
		return XT_FAIL(
			err, EBADMSG, "damaged",
			"%s has neither a manifest nor a capture that states the clock rate; name its xen.trace, or a folder in nodes",
			recording->name);
	if (scan_runs(recording, options, err))
		return -EIO;
	lay_last_gaps(recording);
	return complete_description(recording, &(*capture)->scan.description) ? XT_FAIL_MEMORY(err)
									      : 0;
}
