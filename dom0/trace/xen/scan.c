#include "dom0/trace/xen/scan.h"

#include <stdlib.h>
#include <string.h>

#include "dom0/state/context_switch.h"
#include "dom0/trace/input/input_stream.h"
#include "dom0/trace/xen/scanner.h"
#include "formats/xentrace/classes.h"

/* Scanning headers so far ahead would make a seek slow, however few they are. */
#define IDLE_SPAN_BYTES (256 * XT_MIB)

enum {
	/* Enough for the records of the longest key/value record. */
	ITEM_SPAN_BYTES = 2 * XT_KV_MAX_BYTES,
	/* Past this, a file is too broken to be worth the memory. */
	MAX_DAMAGE = 1024 * 1024,
	/* Scan records wait until their window is known to be sound, unless there are so many. */
	MAX_EXTRACTED_BYTES = 4 * 1024 * 1024,
	LOOK_AHEAD_AT_FIRST = 2 * XT_MAX_CPUS,
	LOOK_AHEAD_PER_WINDOW = 2,
	CLASS_HVM = 0x80000,
};

/* It returns 0 or -ENOMEM. @decoded is what xt_kv_decode() gave. */
typedef int item_handler(struct xt_scan *scan, const struct xt_kv *item, int decoded,
			 void *context);

static int visit_items(struct xt_scanner *scanner, const struct xt_checked_window *window,
		       item_handler *handle, void *context)
{
	for (uint64_t at = 0; at < window->len;) {
		size_t len = xt_min(window->len - at, ITEM_SPAN_BYTES);
		const uint32_t *records =
			xt_cache_borrow(&scanner->cache, window->offset + at, len, scanner->err);
		struct xt_kv item = { 0 };

		if (!records)
			return -EIO;
		int result = xt_kv_decode(records, len, &item);
		if (result != -ENOMEM)
			result = handle(scanner->scan, &item, result, context);
		xt_kv_release(&item);
		if (result == -ENOMEM)
			return XT_FAIL_MEMORY(scanner->err);
		at += xt_header_total_words(records[0]) * sizeof(*records);
	}
	return 0;
}

static int take_item(struct xt_scan *scan, const struct xt_kv *item, int decoded,
		     XT_UNUSED void *context)
{
	struct xt_scan_facts *facts = &scan->facts;

	facts->newer_items += decoded == -EPROTONOSUPPORT;
	facts->unreadable_items += decoded == -EBADMSG;
	if (decoded)
		return 0;
	if (xt_kv_is(item, "end")) {
		const char *cause = xt_kv_borrow_text(item, "cause") ?: "";
		bool is_split = strcmp(cause, "split") == 0;

		facts->has_ended = !is_split;
		facts->ending = is_split || strcmp(cause, "rotation") == 0 ? XT_ENDING_CONTINUED
									   : XT_ENDING_COMPLETE;
		return 0;
	}
	/* The rings of a memory dump are saved one by one, and where they came from last of all. */
	if (xt_kv_is(item, "snapshot") && xt_kv_borrow_text(item, "dump")) {
		facts->has_ended = true;
		facts->ending = XT_ENDING_COMPLETE;
	}
	/* Windows after an end record need an end record of their own, even if they are empty. */
	if (xt_kv_is(item, "host"))
		facts->ending = XT_ENDING_UNKNOWN;
	if (xt_kv_is(item, "part")) {
		xt_kv_get_number(item, "number", &facts->last_part);
		/*
		 * Where rotated parts were joined with cat, only the first part's first round
		 * starts the capture.
		 */
		if (facts->tally.records)
			return 0;
		facts->first_part = facts->last_part;
	}
	return xt_description_add(&scan->description, item, facts->tally.last_tsc);
}

/* What a window of metadata in the middle of a file says of the records after it. */
struct opening {
	bool has_host;
	bool is_same_host;
	uint64_t part;
};

static int study_opening(struct xt_scan *scan, const struct xt_kv *item, int decoded, void *context)
{
	const struct xt_kv *host = xt_description_borrow(&scan->description, "host");
	struct opening *opening = context;

	if (decoded == 0 && xt_kv_is(item, "host")) {
		opening->has_host = true;
		opening->is_same_host = host && xt_kv_equal(host, item);
	} else if (decoded == 0 && xt_kv_is(item, "part")) {
		xt_kv_get_number(item, "number", &opening->part);
	}
	return 0;
}

static bool lacks_promised_end(const struct xt_scan *scan)
{
	const struct xt_kv *host = xt_description_borrow(&scan->description, "host");

	return scan->facts.ending == XT_ENDING_UNKNOWN && host && xt_kv_number(host, "marks_end");
}

/* Captures are joined with cat, and a host's counter may restart. Each begins a capture. */
static int check_for_successor(struct xt_scanner *scanner, const struct xt_checked_window *window)
{
	struct xt_scan_facts *facts = &scanner->scan->facts;
	struct opening opening = { 0 };
	bool restarts = false;

	if (!facts->tally.records)
		return 0;
	if ((window->is_describing && window->offset + window->len < scanner->source->size &&
	     visit_items(scanner, window, study_opening, &opening)) ||
	    xt_window_check_restart(window, scanner->source, &restarts, scanner->err))
		return -EIO;

	bool is_next_part = opening.is_same_host && opening.part == facts->last_part + 1 &&
			    !lacks_promised_end(scanner->scan);
	facts->counter_restarts = restarts;
	facts->has_successor = restarts || (opening.has_host && !is_next_part) ||
			       (window->tally.records && facts->ending != XT_ENDING_UNKNOWN) ||
			       (!scanner->scan->description.count && facts->changes &&
				xt_rounds_begin_anew(&scanner->rounds, window));
	return 0;
}

static void watch_first_round(struct xt_scanner *scanner, const struct xt_checked_window *window)
{
	struct xt_scan_facts *facts = &scanner->scan->facts;

	if (window->cpu < scanner->first_round_cpu) {
		scanner->first_round_cpu = XT_MAX_CPUS;
		return;
	}
	scanner->first_round_cpu = window->cpu + 1;
	facts->first_round_tsc = xt_max(facts->first_round_tsc, window->first_tsc);
}

/* Returns 0 or -ENOMEM. @before is the CPU as it stood before the window. */
static int note_lookahead(struct xt_scanner *scanner, const struct xt_checked_window *window,
			  const struct xt_scanner_cpu *before)
{
	struct xt_cpu_scan *cpu = &scanner->scan->cpus[window->cpu];
	const struct xt_loss *loss = &window->opening_loss;
	uint64_t offset = window->offset - XT_WINDOW_HEADER_BYTES;

	if (scanner->windows - before->last_seen > XT_IDLE_SPAN_WINDOWS ||
	    offset - cpu->facts.end > IDLE_SPAN_BYTES) {
		if (!XT_APPEND(cpu->idle_spans, cpu->idle_span_count,
			       (struct xt_idle_span){ cpu->facts.end, offset }))
			return -ENOMEM;
	}
	if (window->opens_with_loss && !loss->count && loss->first_tsc &&
	    loss->first_tsc < before->latest_tsc) {
		if (!XT_APPEND(cpu->overlaps, cpu->overlap_count, *loss))
			return -ENOMEM;
	}
	return 0;
}

static void count_time(struct xt_scanner *scanner, const struct xt_checked_window *window)
{
	struct xt_scan_facts *all = &scanner->scan->facts;
	struct xt_cpu_facts *facts = &scanner->scan->cpus[window->cpu].facts;
	struct xt_scanner_cpu *cpu = &scanner->cpus[window->cpu];
	uint64_t first_tsc = window->tally.first_tsc;

	if (!cpu->has_time) {
		facts->earliest_tsc =
			window->opens_with_loss
				? xt_min(window->opening_loss.first_tsc, window->first_tsc)
				: window->first_tsc;
		scanner->timeless_cpus -= facts->end != 0;
	}
	cpu->has_time = true;
	cpu->latest_tsc = xt_max(cpu->latest_tsc, window->tally.last_tsc);
	facts->last_tsc = cpu->latest_tsc;
	xt_rounds_add(&scanner->rounds, window);
	all->went_back += window->went_back;
	all->tally.first_tsc = all->has_time ? xt_min(all->tally.first_tsc, first_tsc) : first_tsc;
	all->tally.last_tsc = xt_max(all->tally.last_tsc, window->tally.last_tsc);
	all->has_time = true;
}

static int count_window(struct xt_scanner *scanner, const struct xt_checked_window *window,
			const struct xt_scanner_cpu *before)
{
	struct xt_counts *tally = &scanner->scan->facts.tally;
	struct xt_cpu_facts *facts = &scanner->scan->cpus[window->cpu].facts;
	struct xt_scanner_cpu *cpu = &scanner->cpus[window->cpu];

	if (window->has_time)
		count_time(scanner, window);
	if (window->tally.records) {
		if (note_lookahead(scanner, window, before))
			return XT_FAIL_MEMORY(scanner->err);
		watch_first_round(scanner, window);
		scanner->scan->facts.has_ended = false;
		scanner->scan->facts.ending = XT_ENDING_UNKNOWN;
		scanner->timeless_cpus += !cpu->has_time && !facts->end;
		facts->end = window->offset + window->len;
		facts->has_settled = cpu->state.has_settled;
		facts->last_running = cpu->state.has_settled ? cpu->state.running : XT_NOBODY;
		cpu->last_seen = scanner->windows + 1;
	}
	if (cpu->has_time)
		xt_checkpoint_builder_set_cpu(scanner->builder, window->cpu, cpu->latest_tsc,
					      &cpu->state);
	scanner->windows++;
	scanner->scan->facts.classes |= window->classes;
	tally->records += window->tally.records;
	tally->lost += window->tally.lost;
	tally->gaps += window->tally.gaps;
	return window->is_describing ? visit_items(scanner, window, take_item, NULL) : 0;
}

static int skip_damage(struct xt_scanner *scanner)
{
	struct xt_scan *scan = scanner->scan;
	uint64_t *offset = &scan->facts.end;
	struct xt_damage *damage =
		scan->damage_count ? &scan->damage[scan->damage_count - 1] : NULL;

	scanner->scan_records.records.len = 0;
	if (!damage || damage->end != *offset) {
		if (scan->damage_count == MAX_DAMAGE)
			return XT_FAIL(scanner->err, E2BIG, "limit",
				       "%s is damaged in more than %d places, which is the limit",
				       scanner->source->name, MAX_DAMAGE);
		damage = xt_array_grow(&scan->damage, scan->damage_count, sizeof(*damage));
		if (!damage)
			return XT_FAIL_MEMORY(scanner->err);
		scan->damage_count++;
		damage->offset = *offset;
	}
	int result = xt_window_find_next(&scanner->cache, offset, scanner->err);
	damage->end = *offset;
	return result;
}

/* Whether the scan worker has checked the next window, and found all that the scan would. */
static bool take_finding(struct xt_scanner *scanner, struct xt_checked_window *window)
{
	struct xt_span extracted;
	const struct xt_checked_window *found =
		xt_scan_worker_find(scanner->worker, scanner->scan->facts.end, &extracted);

	if (!found || (scanner->scan_records.classes & CLASS_HVM &&
		       xt_selection_has(found->classes, CLASS_HVM | 0xf000)))
		return false;

	const struct xt_scanner_cpu *cpu = &scanner->cpus[found->cpu];
	if (found->has_leap ||
	    (found->has_time && cpu->has_time && !xt_window_follows(found, cpu->latest_tsc)))
		return false;
	*window = *found;
	xt_buffer_add(&scanner->scan_records.records, extracted.data, extracted.len);
	return true;
}

static int take_window(struct xt_scanner *scanner)
{
	struct xt_scan_facts *facts = &scanner->scan->facts;
	struct xt_checked_window window;

	if (!take_finding(scanner, &window) &&
	    xt_window_begin(&window, &scanner->cache, facts->end, scanner->err))
		return -EIO;
	if (window.is_damaged)
		return skip_damage(scanner);

	const struct xt_scanner_cpu before = scanner->cpus[window.cpu];
	window.floor_tsc = before.latest_tsc;
	window.has_floor = before.has_time;
	scanner->look_ahead_budget += LOOK_AHEAD_PER_WINDOW;
	do {
		if (!window.is_finished && xt_window_continue(&window, &scanner->cache,
							      &scanner->scan_records, scanner->err))
			return -EIO;
		if (window.is_finished &&
		    xt_window_check_leap(&window, scanner->source, &scanner->look_ahead_budget,
					 scanner->err))
			return -EIO;
		if (window.is_damaged) {
			scanner->cpus[window.cpu] = before;
			return skip_damage(scanner);
		}
		if (window.is_finished && check_for_successor(scanner, &window))
			return -EIO;
		if (facts->has_successor)
			return 0;
		if ((window.is_finished ||
		     scanner->scan_records.records.len > MAX_EXTRACTED_BYTES) &&
		    xt_scanner_study_scan_records(scanner, &window))
			return -ENOMEM;
	} while (!window.is_finished);
	facts->end = window.offset + window.len;
	facts->is_cut = window.len < window.claimed_len;
	return count_window(scanner, &window, &before);
}

static int add_checkpoint(struct xt_scanner *scanner)
{
	struct xt_scan *scan = scanner->scan;

	if (scanner->timeless_cpus || !scan->facts.has_time ||
	    xt_checkpoints_add(&scan->checkpoints, scanner->builder, scan->facts.end,
			       scan->facts.tally.last_tsc) == 0)
		return 0;
	return XT_FAIL_MEMORY(scanner->err);
}

static void study_end(struct xt_scanner *scanner)
{
	struct xt_scan_facts *facts = &scanner->scan->facts;
	const struct xt_kv *host = xt_description_borrow(&scanner->scan->description, "host");
	const struct xt_rounds *rounds = &scanner->rounds;
	/* Only a collector writes in passes. */
	bool was_written_whole =
		host && !xt_kv_borrow_text(host, "collector") && rounds->count == 1;

	if (facts->is_cut || lacks_promised_end(scanner->scan) ||
	    xt_description_borrow_text(&scanner->scan->description, "snapshot", "recovered"))
		facts->ending = XT_ENDING_INCOMPLETE;
	if ((facts->has_ended || was_written_whole) && !facts->is_cut)
		facts->whole_to_tsc = facts->tally.last_tsc;
	else if (facts->is_cut || (host && xt_kv_number(host, "marks_end")))
		facts->whole_to_tsc = xt_rounds_bound_any(rounds);
	else if (host)
		facts->whole_to_tsc = xt_rounds_bound_ours(rounds, xt_kv_number(host, "cpu_count"));
	else
		facts->whole_to_tsc = xt_rounds_bound_stock(rounds);
	/* A snapshot follows a whole pass, and one that was cut would hardly end so evenly. */
	if (host && !xt_kv_number(host, "marks_end") && !facts->is_cut &&
	    xt_description_borrow(&scanner->scan->description, "snapshot") &&
	    xt_rounds_end_within(rounds, xt_kv_number(host, "cpu_khz") / 2))
		facts->whole_to_tsc = facts->tally.last_tsc;
	facts->open_states_tsc = UINT64_MAX;
	/* A stock capture does not list its CPUs, so it may lack the first window of one. */
	facts->open_wakes_tsc = host ? UINT64_MAX : rounds->before_round_tsc;
	if (!host && !facts->is_cut && xt_rounds_end_well(rounds)) {
		facts->open_states_tsc = facts->whole_to_tsc;
		facts->whole_to_tsc = facts->tally.last_tsc;
	}
}

static int walk(struct xt_scanner *scanner, const struct xt_progress *progress)
{
	struct xt_scan_facts *facts = &scanner->scan->facts;
	uint64_t size = scanner->source->size;
	int result = 0;

	facts->end = facts->start;
	facts->ending = XT_ENDING_UNKNOWN;
	facts->first_part = 1;
	facts->last_part = 1;
	while (result == 0 && !facts->is_cut && !facts->has_successor &&
	       size - facts->end >= XT_WINDOW_HEADER_BYTES) {
		if (xt_checkpoint_builder_is_due(scanner->builder, facts->end))
			result = add_checkpoint(scanner);
		if (result == 0)
			result = take_window(scanner);
		xt_progress_report(progress, "checking", facts->end, size);
	}
	facts->is_cut |= !facts->has_successor && (facts->end < size || scanner->source->lacks_end);
	study_end(scanner);
	xt_scanner_choose_run_hints(scanner);
	facts->detected = xt_detector_conclude(&scanner->detector);
	/* A checkpoint at the very end lets a seek into a later capture skip this one. */
	return result ? result : add_checkpoint(scanner);
}

int xt_scan_take(struct xt_scan *scan, struct xt_source *source, uint64_t checkpoint_spacing,
		 const struct xt_progress *progress, struct xt_error *err)
{
	if (!source->size)
		return XT_FAIL(
			err, ENODATA, "empty",
			"%s is empty: nothing was recorded, or it belongs to a flight recorder that has not been saved (see `xentrail snapshot` and `xentrail recover`)",
			source->name);

	struct xt_scanner *scanner = calloc(1, sizeof(*scanner));
	if (!scanner)
		return XT_FAIL_MEMORY(err);
	scanner->scan = scan;
	scanner->source = source;
	scanner->err = err;
	scanner->builder = xt_checkpoint_builder_create(checkpoint_spacing);
	scanner->scan_records =
		(struct xt_scan_records){ XT_SCANNED_CLASSES | CLASS_HVM, xt_scanner_wants_record };
	scanner->cache.source = source;
	scanner->look_ahead_budget = LOOK_AHEAD_AT_FIRST;

	scanner->worker = xt_scan_worker_start(
		source, &(struct xt_scan_records){ XT_SCANNED_CLASSES, xt_scanner_wants_record },
		xt_max(checkpoint_spacing / 2, 1));

	int result = scanner->builder ? walk(scanner, progress) : XT_FAIL_MEMORY(err);
	xt_scan_worker_stop(scanner->worker);
	if (result == 0 && !scanner->windows && xt_window_is_past_last_cpu(source, 0))
		result = XT_FAIL(err, E2BIG, "limit",
				 "%s has no window of records from a CPU within the limit of %d",
				 source->name, XT_MAX_CPUS);
	if (result == 0 && !scanner->windows)
		result = XT_FAIL(
			err, EBADMSG, "not-a-trace",
			"%s is not a Xen trace, since it has no window of records; " XT_ABOUT_PACKINGS,
			source->name);
	if (result == 0)
		scan->vcpus = xt_checkpoint_builder_take_vcpus(scanner->builder, &scan->vcpu_count);
	xt_buffer_release(&scanner->scan_records.records);
	xt_checkpoint_builder_destroy(scanner->builder);
	free(scanner);
	return result;
}

void xt_scan_release(struct xt_scan *scan)
{
	for (size_t cpu = 0; cpu < scan->cpu_count; cpu++) {
		free(scan->cpus[cpu].idle_spans);
		free(scan->cpus[cpu].overlaps);
	}
	free(scan->cpus);
	free(scan->damage);
	free(scan->vcpus);
	free(scan->tsc_settings);
	free(scan->life_events);
	xt_checkpoints_release(&scan->checkpoints);
	xt_description_release(&scan->description);
	*scan = (struct xt_scan){ 0 };
}

struct xt_cpuset xt_scan_list_cpus(const struct xt_scan *scan)
{
	struct xt_cpuset set = { 0 };

	for (uint32_t cpu = 0; cpu < scan->cpu_count; cpu++) {
		if (scan->cpus[cpu].facts.end)
			xt_cpuset_add(&set, cpu);
	}
	return set;
}

uint64_t xt_scan_count_unbalanced(const struct xt_scan *scan, const struct xt_vcpu_facts *vcpu)
{
	uint64_t most = 0;

	for (size_t state = 0; state < XT_COUNT(vcpu->balances); state++)
		most = xt_max(most,
			      xt_min(vcpu->balances[state], -(uint64_t)vcpu->balances[state]));
	return most - xt_min(most, 1 + scan->facts.losses);
}
