#include "dom0/trace/xen/capture.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/trace/foreign/spool.h"
#include "dom0/trace/index/index.h"
#include "dom0/trace/xen/legacy_v3.h"
#include "dom0/trace/xen/skew.h"
#include "dom0/trace/xen/window.h"
#include "formats/base/clock.h"
#include "formats/base/units.h"

/* About half a second. Rotated parts meet within a pass of the collector. */
#define PART_SEAM_CYCLES ((uint64_t)1 << 30)

enum {
	DAMAGE_NOTES = 10,
	/*
	 * A few vCPUs may leave a CPU that another has just entered, where Xen lost records without
	 * counting them.
	 */
	MIN_STRANGE_DEPARTURES = 8,
	DEPARTURES_PER_STRANGE = 20,
	MIN_UNBALANCED = 8,
	CHANGES_PER_UNBALANCED = 200,
};

static void explain_damage(struct xt_capture *capture, const struct xt_notes *notes)
{
	const struct xt_scan *scan = &capture->scan;
	const char *name = capture->source.name;
	const char *as_if = capture->source.was_compressed ? " of its uncompressed form" : "";
	bool has_cpu_past_limit = false;

	for (size_t i = 0; i < xt_min(scan->damage_count, DAMAGE_NOTES); i++) {
		xt_note(notes, "damaged",
			"%s is damaged at byte %" PRIu64 "%s; skipped %s, whose records are lost",
			name, scan->damage[i].offset, as_if,
			xt_format_size(scan->damage[i].end - scan->damage[i].offset).text);
		has_cpu_past_limit |=
			xt_window_is_past_last_cpu(&capture->source, scan->damage[i].offset);
	}
	if (has_cpu_past_limit)
		xt_note(notes, "limit",
			"%s has a window whose CPU is past the limit of %d, which counts as damage",
			name, XT_MAX_CPUS);
	if (scan->damage_count > DAMAGE_NOTES)
		xt_note(notes, "damaged", "%s is damaged in %s more places", name,
			xt_format_count(scan->damage_count - DAMAGE_NOTES).text);
	if (scan->facts.is_cut && !capture->source.lacks_end)
		xt_note(notes, "cut-short",
			"%s stops in the middle of a window; reading the whole records, up to byte %" PRIu64
			"%s",
			name, scan->facts.end, as_if);
}

static void explain_description(const struct xt_capture *capture, const struct xt_notes *notes)
{
	const struct xt_scan_facts *facts = &capture->scan.facts;
	const char *name = capture->source.name;
	uint64_t left_out = capture->scan.description.left_out;

	if (facts->newer_items)
		xt_note(notes, "newer-format",
			"%s describes itself in a later format than version %d, so names and the clock rate may be missing; use a later xentrail",
			name, XT_KV_VERSION);
	if (facts->unreadable_items)
		xt_note(notes, "damaged",
			"%s: %s items of its description are damaged, and left out", name,
			xt_format_count(facts->unreadable_items).text);
	if (left_out)
		xt_note(notes, "limit",
			"%s: its description passes the limit of %s, so %s items are left out",
			name, xt_format_size(XT_DESCRIPTION_MAX_BYTES).text,
			xt_format_count(left_out).text);
}

static void explain_times(const struct xt_capture *capture, const struct xt_notes *notes)
{
	const struct xt_scan_facts *facts = &capture->scan.facts;
	const char *name = capture->source.name;

	if (facts->went_back)
		xt_note(notes, "time-went-back",
			"%s: %s records are stamped earlier than one before them on their CPU, and are given its time",
			name, xt_format_count(facts->went_back).text);
	if (facts->has_time && !facts->tally.last_tsc && facts->tally.records > 1)
		xt_note(notes, "no-timestamps",
			"%s: every timestamp is 0, as on Arm before Xen 4.12, so it shows no times, and no order between CPUs; record on a later Xen",
			name);
}

static void explain_shortfall(const struct xt_capture *capture, const struct xt_notes *notes)
{
	uint64_t held_ns;
	uint64_t keep_ns = xt_capture_find_shortfall(capture, &held_ns);

	if (keep_ns)
		xt_note(notes, "ring-too-small",
			"%s holds only the last %s of the %s of --keep, since its flight recorder was too small; what happened before is not known",
			capture->source.name, xt_format_duration(held_ns).text,
			xt_format_duration(keep_ns).text);
}

static void explain(struct xt_capture *capture, const struct xt_notes *notes)
{
	if (!capture->source.form.old_record_bytes)
		explain_damage(capture, notes);
	xt_ending_explain(capture, notes);
	explain_shortfall(capture, notes);
	explain_description(capture, notes);
	explain_times(capture, notes);
	xt_description_close(&capture->scan.description);
}

static int scan(struct xt_capture *capture, const struct xt_capture_options *options,
		struct xt_error *err)
{
	return xt_scan_take(&capture->scan, &capture->source, options->checkpoint_spacing,
			    &options->progress, err)
		       ?: xt_skew_measure(capture, err);
}

static int take_scan(struct xt_capture *capture, const struct xt_capture_options *options,
		     struct xt_error *err)
{
	struct xt_source *source = &capture->source;
	bool may_index = options->index_from_bytes != UINT64_MAX;

	capture->was_indexed = may_index && xt_index_load(source, &capture->scan);
	if (capture->was_indexed)
		return xt_source_resume(source, err);

	int result = xt_source_explore(source, &options->notes, &options->progress, err);
	if (result == 0 && source->form.old_record_bytes)
		result = xt_legacy_v3_rewrite(source, &options->notes, &options->progress, err);
	if (result)
		return result;

	bool needs_index = source->size >= options->index_from_bytes;
	if (needs_index)
		xt_index_await_rest(xt_timespec_to_ns(source->file.st_ctim));
	result = scan(capture, options, err);
	if (result == 0 && needs_index && !capture->scan.facts.has_successor)
		xt_index_save(source, &capture->scan);
	return result;
}

struct xt_capture *xt_capture_create(const char *name)
{
	struct xt_capture *capture = calloc(1, sizeof(*capture));

	if (!capture || !(capture->path = strdup(name))) {
		free(capture);
		return NULL;
	}
	capture->source = (struct xt_source){ .name = capture->path, .file_fd = -1, .copy_fd = -1 };
	capture->scan.facts.ending = XT_ENDING_UNKNOWN;
	return capture;
}

int xt_capture_open(const char *path, const struct xt_capture_options *options,
		    struct xt_capture **out, struct xt_error *err)
{
	struct xt_capture *capture =
		xt_capture_create(xt_scratch_name(options->scratch, path).text);
	struct xt_capture_options own_options = *options;

	if (!capture)
		return XT_FAIL_MEMORY(err);
	capture->number = 1;
	capture->location = realpath(path, NULL);

	int result = xt_source_open(&capture->source, path, err);
	if (strcmp(path, "-") != 0)
		capture->source.name = capture->path;
	/* A file in scratch space is deleted as we exit, so an index of it would never be used. */
	if (xt_scratch_holds(options->scratch, path))
		own_options.index_from_bytes = UINT64_MAX;
	if (result == 0)
		result = take_scan(capture, &own_options, err);
	if (result) {
		xt_capture_close(capture);
		return result;
	}
	explain(capture, &options->notes);
	*out = capture;
	return 0;
}

/* `cat t*` puts the newest rotated part first. Without descriptions only the times show that. */
static bool ends_where_other_begins(const struct xt_capture *capture,
				    const struct xt_capture *other)
{
	const struct xt_counts *tally = &capture->scan.facts.tally;
	uint64_t begin_tsc = other->scan.facts.tally.first_tsc;

	return !other->scan.description.count && tally->first_tsc < begin_tsc &&
	       xt_max(tally->last_tsc, begin_tsc) - xt_min(tally->last_tsc, begin_tsc) <
		       PART_SEAM_CYCLES;
}

static void judge_restart(struct xt_capture *predecessor, const struct xt_capture *capture,
			  const struct xt_notes *notes)
{
	struct xt_scan_facts *facts = &predecessor->scan.facts;

	facts->counter_restarts =
		facts->counter_restarts && !ends_where_other_begins(capture, predecessor);
	if (facts->counter_restarts)
		xt_note(notes, "counter-restart",
			"%s: the host's counter restarts at byte %" PRIu64
			"; the rest is read as another boot, and laid straight after, since nothing tells when it began",
			predecessor->source.name, facts->end);
}

int xt_capture_open_successor(struct xt_capture *predecessor,
			      const struct xt_capture_options *options, struct xt_capture **out,
			      struct xt_error *err)
{
	const char *name = predecessor->source.name;
	size_t len = predecessor->predecessor ? (size_t)(strrchr(name, '#') - name) : strlen(name);
	struct xt_capture *capture = calloc(1, sizeof(*capture));

	if (!capture ||
	    asprintf(&capture->path, "%.*s#%zu", (int)len, name, predecessor->number + 1) < 0) {
		free(capture);
		return XT_FAIL_MEMORY(err);
	}
	capture->predecessor = predecessor;
	capture->number = predecessor->number + 1;
	capture->source = predecessor->source;
	capture->source.name = capture->path;
	capture->scan.facts.start = predecessor->scan.facts.end;

	int result = scan(capture, options, err);
	if (result) {
		xt_capture_close(capture);
		return result;
	}
	judge_restart(predecessor, capture, &options->notes);
	explain(capture, &options->notes);
	*out = capture;
	return 0;
}

void xt_capture_close(struct xt_capture *capture)
{
	if (!capture)
		return;
	xt_scan_release(&capture->scan);
	if (!capture->predecessor)
		xt_source_close(&capture->source);
	free(capture->path);
	free(capture->location);
	free(capture->node);
	xt_foreign_spool_destroy(capture->foreign);
	free(capture);
}

static const char *borrow_text(const struct xt_capture *capture, const char *kind, const char *key)
{
	return xt_description_borrow_text(&capture->scan.description, kind, key);
}

static uint64_t get_number(const struct xt_capture *capture, const char *kind, const char *key)
{
	const char *digits = borrow_text(capture, kind, key);

	return digits ? strtoull(digits, NULL, 10) : 0;
}

uint64_t xt_capture_whole_from_tsc(const struct xt_capture *capture, bool *is_known)
{
	const struct xt_scan *scan = &capture->scan;
	bool is_described = xt_description_borrow(&scan->description, "host");
	uint64_t stated_tsc = get_number(capture, "snapshot", "whole_from_tsc")
				      ?: get_number(capture, "part", "whole_from_tsc");

	*is_known = is_described && stated_tsc;
	/* A stock capture may be a flight recorder's too, and does not say. */
	return xt_max(is_described ? stated_tsc : scan->facts.first_round_tsc,
		      scan->facts.tally.first_tsc);
}

uint64_t xt_capture_find_shortfall(const struct xt_capture *capture, uint64_t *held_ns)
{
	uint64_t keep_ns = get_number(capture, "snapshot", "keep_ns");

	*held_ns = get_number(capture, "snapshot", "held_ns");
	return *held_ns < keep_ns ? keep_ns : 0;
}

/* A flight recorder's CPUs begin at different times, which unbalances its first round. */
static bool is_unbalanced(const struct xt_scan *scan)
{
	const struct xt_scan_facts *facts = &scan->facts;
	uint64_t unbalanced = 0;

	for (size_t i = 0; i < scan->vcpu_count; i++)
		unbalanced += xt_scan_count_unbalanced(scan, &scan->vcpus[i]);
	/* The stock tool always makes a second round, so this one may lack its last CPUs. */
	if (facts->first_round_changes == facts->changes && !scan->description.count)
		return unbalanced > 0;
	return unbalanced > xt_max(xt_max(MIN_UNBALANCED, facts->first_round_changes / 2),
				   facts->changes / CHANGES_PER_UNBALANCED);
}

uint32_t xt_capture_find_khz(const struct xt_capture *capture)
{
	return xt_description_find_khz(&capture->scan.description)
		       ?: xt_host_detect_khz(&capture->scan.facts.detected);
}

/* Returns false if @list is NULL or malformed, or the capture does not state its CPU count. */
static bool parse_cpus(const struct xt_capture *capture, const char *list, struct xt_cpuset *cpus)
{
	uint64_t count = get_number(capture, "host", "cpu_count");
	struct xt_error malformed;

	return list && count && count <= XT_MAX_CPUS &&
	       xt_cpuset_parse(list, count, cpus, &malformed) == 0;
}

/* A notice of CPUs that are offline begins "CPU 2,4-5:". */
static void remove_offline(const struct xt_capture *capture, const struct xt_kv *notice,
			   struct xt_cpuset *cpus)
{
	const char *tag = xt_kv_borrow_text(notice, "tag") ?: "";
	const char *text = xt_kv_borrow_text(notice, "text") ?: "";
	struct xt_cpuset offline;
	char list[1024];

	if ((strcmp(tag, "cpu-offline") != 0 && strcmp(tag, "cpu-no-buffer") != 0) ||
	    sscanf(text, "CPU %1023[0-9,-]", list) != 1 || !parse_cpus(capture, list, &offline))
		return;
	for (size_t i = 0; i < sizeof(offline.bits); i++)
		cpus->bits[i] &= ~offline.bits[i];
}

struct xt_cpuset xt_capture_list_cpus(const struct xt_capture *capture)
{
	return capture->foreign ? capture->foreign->cpus : xt_scan_list_cpus(&capture->scan);
}

struct xt_cpuset xt_capture_list_traced_cpus(const struct xt_capture *capture)
{
	const struct xt_description *description = &capture->scan.description;
	struct xt_cpuset online;
	struct xt_cpuset cpus;

	if (!parse_cpus(capture, borrow_text(capture, "host", "cpu_mask"), &cpus))
		return (struct xt_cpuset){ 0 };
	if (parse_cpus(capture, borrow_text(capture, "host", "online_cpus"), &online))
		xt_cpuset_intersect(&cpus, &online);
	for (size_t i = 0; i < description->count; i++) {
		if (xt_kv_is(&description->items[i], "notice"))
			remove_offline(capture, &description->items[i], &cpus);
	}
	return cpus;
}

bool xt_capture_lacks_cpus(const struct xt_capture *capture)
{
	struct xt_cpuset cpus;

	if (!parse_cpus(capture, borrow_text(capture, "host", "cpu_mask"), &cpus))
		return is_unbalanced(&capture->scan);

	struct xt_cpuset all = xt_cpuset_first(get_number(capture, "host", "cpu_count"));
	return memcmp(&cpus, &all, sizeof(all)) != 0;
}

bool xt_capture_shows_silence(const struct xt_capture *capture)
{
	const struct xt_scan *scan = &capture->scan;

	return xt_description_borrow(&scan->description, "host") && !scan->damage_count &&
	       !scan->facts.is_cut && !xt_capture_lacks_cpus(capture);
}

bool xt_capture_shares_session(const struct xt_capture *capture, const struct xt_capture *other)
{
	const char *began = borrow_text(capture, "host", "time");
	const char *other_began = borrow_text(other, "host", "time");

	return began && other_began && strcmp(began, other_began) == 0;
}

bool xt_capture_continues(const struct xt_capture *capture, const struct xt_capture *earlier)
{
	return earlier->scan.facts.ending != XT_ENDING_INCOMPLETE &&
	       capture->scan.facts.first_part == earlier->scan.facts.last_part + 1 &&
	       xt_capture_shares_session(capture, earlier);
}

uint32_t xt_capture_count_siblings(const struct xt_capture *capture)
{
	const struct xt_scan_facts *facts = &capture->scan.facts;

	if (facts->strange_departures < MIN_STRANGE_DEPARTURES ||
	    facts->strange_departures <= facts->departures / DEPARTURES_PER_STRANGE)
		return 1;
	return xt_min(xt_max(facts->siblings, 2), XT_MAX_CPUS);
}
