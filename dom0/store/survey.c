#include "dom0/store/survey.h"

#include <stdlib.h>
#include <string.h>

#include "dom0/store/inflow.h"
#include "dom0/store/surveyor.h"
#include "dom0/timeline/runner.h"
#include "formats/xentrace/classes.h"

/* Scanning headers so far ahead would make a seek slow, however few they are. */
#define ABSENCE_BYTES (256 * XT_MIB)

enum {
	/* Enough for the records of the longest item. */
	ITEM_SPAN_BYTES = 2 * XT_ITEM_MAX_BYTES,
	/* Past this, a file is too broken to be worth the memory. */
	MAX_DAMAGE = 1024 * 1024,
	/* Gleanings wait until their window is known to be sound, unless there are so many. */
	MOST_GLEANED_BYTES = 4 * 1024 * 1024,
	LOOK_AHEAD_AT_FIRST = 2 * XT_MAX_CPUS,
	LOOK_AHEAD_PER_WINDOW = 2,
	CLASS_HVM = 0x80000,
};

/* It returns 0 or -ENOMEM. @decoded is what xt_item_decode() gave. */
typedef int item_handler(struct xt_survey *survey, const struct xt_item *item, int decoded,
			 void *context);

static int visit_items(struct xt_surveyor *surveyor, const struct xt_checked_window *window,
		       item_handler *handle, void *context)
{
	for (uint64_t at = 0; at < window->len;) {
		size_t len = xt_min(window->len - at, ITEM_SPAN_BYTES);
		const uint32_t *records =
			xt_cache_borrow(&surveyor->cache, window->offset + at, len, surveyor->err);
		struct xt_item item = { 0 };

		if (!records)
			return -EIO;
		int result = xt_item_decode(records, len, &item);
		if (result != -ENOMEM)
			result = handle(surveyor->survey, &item, result, context);
		xt_item_release(&item);
		if (result == -ENOMEM)
			return XT_FAIL_MEMORY(surveyor->err);
		at += xt_header_total_words(records[0]) * sizeof(*records);
	}
	return 0;
}

static int take_item(struct xt_survey *survey, const struct xt_item *item, int decoded,
		     void *context)
{
	struct xt_survey_facts *facts = &survey->facts;

	(void)context;
	facts->newer_items += decoded == -EPROTONOSUPPORT;
	facts->unreadable_items += decoded == -EBADMSG;
	if (decoded)
		return 0;
	if (xt_item_is(item, "end")) {
		const char *cause = xt_item_borrow_text(item, "cause") ?: "";
		bool is_split = strcmp(cause, "split") == 0;

		facts->has_ended = !is_split;
		facts->ending = is_split || strcmp(cause, "rotation") == 0 ? XT_ENDING_CONTINUED
									   : XT_ENDING_COMPLETE;
		return 0;
	}
	/* The rings of a memory dump are saved one by one, and where they came from last of all. */
	if (xt_item_is(item, "snapshot") && xt_item_borrow_text(item, "dump")) {
		facts->has_ended = true;
		facts->ending = XT_ENDING_COMPLETE;
	}
	/* What was appended to an end needs one of its own, even if it has no records. */
	if (xt_item_is(item, "host"))
		facts->ending = XT_ENDING_UNKNOWN;
	if (xt_item_is(item, "part")) {
		xt_item_get_number(item, "number", &facts->last_part);
		/* Where parts have been joined, only the first one's beginning is a beginning. */
		if (facts->tally.records)
			return 0;
		facts->first_part = facts->last_part;
	}
	return xt_description_add(&survey->description, item, facts->tally.last_tsc);
}

/* What a describing window in the midst of a file says of the records after it. */
struct opening {
	bool has_host;
	bool is_same_host;
	uint64_t part;
};

static int study_opening(struct xt_survey *survey, const struct xt_item *item, int decoded,
			 void *context)
{
	const struct xt_item *host = xt_description_borrow(&survey->description, "host");
	struct opening *opening = context;

	if (decoded == 0 && xt_item_is(item, "host")) {
		opening->has_host = true;
		opening->is_same_host = host && xt_item_equal(host, item);
	} else if (decoded == 0 && xt_item_is(item, "part")) {
		xt_item_get_number(item, "number", &opening->part);
	}
	return 0;
}

static bool lacks_promised_end(const struct xt_survey *survey)
{
	const struct xt_item *host = xt_description_borrow(&survey->description, "host");

	return survey->facts.ending == XT_ENDING_UNKNOWN && host &&
	       xt_item_number(host, "marks_end");
}

/* Captures are joined with cat, and a host's counter may restart. Each begins a capture. */
static int check_for_successor(struct xt_surveyor *surveyor, const struct xt_checked_window *window)
{
	struct xt_survey_facts *facts = &surveyor->survey->facts;
	struct opening opening = { 0 };
	bool restarts = false;

	if (!facts->tally.records)
		return 0;
	if ((window->is_describing && window->offset + window->len < surveyor->source->size &&
	     visit_items(surveyor, window, study_opening, &opening)) ||
	    xt_window_check_restart(window, surveyor->source, &restarts, surveyor->err))
		return -EIO;

	bool is_next_part = opening.is_same_host && opening.part == facts->last_part + 1 &&
			    !lacks_promised_end(surveyor->survey);
	facts->counter_restarts = restarts;
	facts->has_successor = restarts || (opening.has_host && !is_next_part) ||
			       (window->tally.records && facts->ending != XT_ENDING_UNKNOWN) ||
			       (!surveyor->survey->description.count && facts->changes &&
				xt_rounds_begin_anew(&surveyor->rounds, window));
	return 0;
}

static void watch_first_round(struct xt_surveyor *surveyor, const struct xt_checked_window *window)
{
	struct xt_survey_facts *facts = &surveyor->survey->facts;

	if (window->cpu < surveyor->first_round_cpu) {
		surveyor->first_round_cpu = XT_MAX_CPUS;
		return;
	}
	surveyor->first_round_cpu = window->cpu + 1;
	facts->first_round_tsc = xt_max(facts->first_round_tsc, window->first_tsc);
}

/* Returns 0 or -ENOMEM. @before is the CPU as it stood before the window. */
static int note_surprises(struct xt_surveyor *surveyor, const struct xt_checked_window *window,
			  const struct xt_surveyor_cpu *before)
{
	struct xt_cpu_survey *cpu = &surveyor->survey->cpus[window->cpu];
	const struct xt_loss *loss = &window->opening_loss;
	uint64_t offset = window->offset - XT_WINDOW_HEADER_BYTES;

	if (surveyor->windows - before->last_seen > XT_ABSENCE_WINDOWS ||
	    offset - cpu->facts.end > ABSENCE_BYTES) {
		struct xt_absence *absence =
			xt_array_grow(&cpu->absences, cpu->absence_count, sizeof(*absence));
		if (!absence)
			return -ENOMEM;

		*absence = (struct xt_absence){ cpu->facts.end, offset };
		cpu->absence_count++;
	}
	if (window->opens_with_loss && !loss->count && loss->first_tsc &&
	    loss->first_tsc < before->latest_tsc) {
		struct xt_loss *overlap =
			xt_array_grow(&cpu->overlaps, cpu->overlap_count, sizeof(*overlap));
		if (!overlap)
			return -ENOMEM;

		*overlap = *loss;
		cpu->overlap_count++;
	}
	return 0;
}

static void count_time(struct xt_surveyor *surveyor, const struct xt_checked_window *window)
{
	struct xt_survey_facts *all = &surveyor->survey->facts;
	struct xt_cpu_facts *facts = &surveyor->survey->cpus[window->cpu].facts;
	struct xt_surveyor_cpu *cpu = &surveyor->cpus[window->cpu];
	uint64_t first_tsc = window->tally.first_tsc;

	if (!cpu->has_time) {
		facts->earliest_tsc =
			window->opens_with_loss
				? xt_min(window->opening_loss.first_tsc, window->first_tsc)
				: window->first_tsc;
		surveyor->timeless_cpus -= facts->end != 0;
	}
	cpu->has_time = true;
	cpu->latest_tsc = xt_max(cpu->latest_tsc, window->tally.last_tsc);
	facts->last_tsc = cpu->latest_tsc;
	xt_rounds_add(&surveyor->rounds, window);
	all->went_back += window->went_back;
	all->tally.first_tsc = all->has_time ? xt_min(all->tally.first_tsc, first_tsc) : first_tsc;
	all->tally.last_tsc = xt_max(all->tally.last_tsc, window->tally.last_tsc);
	all->has_time = true;
}

static int count_window(struct xt_surveyor *surveyor, const struct xt_checked_window *window,
			const struct xt_surveyor_cpu *before)
{
	struct xt_tally *tally = &surveyor->survey->facts.tally;
	struct xt_cpu_facts *facts = &surveyor->survey->cpus[window->cpu].facts;
	struct xt_surveyor_cpu *cpu = &surveyor->cpus[window->cpu];

	if (window->has_time)
		count_time(surveyor, window);
	if (window->tally.records) {
		if (note_surprises(surveyor, window, before))
			return XT_FAIL_MEMORY(surveyor->err);
		watch_first_round(surveyor, window);
		surveyor->survey->facts.has_ended = false;
		surveyor->survey->facts.ending = XT_ENDING_UNKNOWN;
		surveyor->timeless_cpus += !cpu->has_time && !facts->end;
		facts->end = window->offset + window->len;
		facts->has_settled = cpu->state.has_settled;
		facts->last_running = cpu->state.has_settled ? cpu->state.running : XT_NOBODY;
		cpu->last_seen = surveyor->windows + 1;
	}
	if (cpu->has_time)
		xt_memory_set_cpu(surveyor->memory, window->cpu, cpu->latest_tsc, &cpu->state);
	surveyor->windows++;
	surveyor->survey->facts.classes |= window->classes;
	tally->records += window->tally.records;
	tally->lost += window->tally.lost;
	tally->gaps += window->tally.gaps;
	return window->is_describing ? visit_items(surveyor, window, take_item, NULL) : 0;
}

static int skip_damage(struct xt_surveyor *surveyor)
{
	struct xt_survey *survey = surveyor->survey;
	uint64_t *offset = &survey->facts.end;
	struct xt_damage *damage =
		survey->damage_count ? &survey->damage[survey->damage_count - 1] : NULL;

	surveyor->gleanings.records.len = 0;
	if (!damage || damage->end != *offset) {
		if (survey->damage_count == MAX_DAMAGE)
			return XT_FAIL(surveyor->err, E2BIG, "limit",
				       "%s is damaged in more than %d places, which is the limit",
				       surveyor->source->name, MAX_DAMAGE);
		damage = xt_array_grow(&survey->damage, survey->damage_count, sizeof(*damage));
		if (!damage)
			return XT_FAIL_MEMORY(surveyor->err);
		survey->damage_count++;
		damage->offset = *offset;
	}
	int result = xt_window_find_next(&surveyor->cache, offset, surveyor->err);
	damage->end = *offset;
	return result;
}

/* Whether the scout has checked the next window, and found all that the survey would. */
static bool take_finding(struct xt_surveyor *surveyor, struct xt_checked_window *window)
{
	struct xt_span gleaned;
	const struct xt_checked_window *found =
		xt_scout_find(surveyor->scout, surveyor->survey->facts.end, &gleaned);

	if (!found || (surveyor->gleanings.classes & CLASS_HVM &&
		       xt_selection_has(found->classes, CLASS_HVM | 0xf000)))
		return false;

	const struct xt_surveyor_cpu *cpu = &surveyor->cpus[found->cpu];
	if (found->has_leap ||
	    (found->has_time && cpu->has_time && !xt_window_follows(found, cpu->latest_tsc)))
		return false;
	*window = *found;
	xt_buffer_add(&surveyor->gleanings.records, gleaned.data, gleaned.len);
	return true;
}

static int take_window(struct xt_surveyor *surveyor)
{
	struct xt_survey_facts *facts = &surveyor->survey->facts;
	struct xt_checked_window window;

	if (!take_finding(surveyor, &window) &&
	    xt_window_begin(&window, &surveyor->cache, facts->end, surveyor->err))
		return -EIO;
	if (window.is_damaged)
		return skip_damage(surveyor);

	const struct xt_surveyor_cpu before = surveyor->cpus[window.cpu];
	window.floor_tsc = before.latest_tsc;
	window.has_floor = before.has_time;
	surveyor->look_ahead_budget += LOOK_AHEAD_PER_WINDOW;
	do {
		if (!window.is_finished && xt_window_continue(&window, &surveyor->cache,
							      &surveyor->gleanings, surveyor->err))
			return -EIO;
		if (window.is_finished &&
		    xt_window_check_leap(&window, surveyor->source, &surveyor->look_ahead_budget,
					 surveyor->err))
			return -EIO;
		if (window.is_damaged) {
			surveyor->cpus[window.cpu] = before;
			return skip_damage(surveyor);
		}
		if (window.is_finished && check_for_successor(surveyor, &window))
			return -EIO;
		if (facts->has_successor)
			return 0;
		if ((window.is_finished || surveyor->gleanings.records.len > MOST_GLEANED_BYTES) &&
		    xt_surveyor_study_gleanings(surveyor, &window))
			return -ENOMEM;
	} while (!window.is_finished);
	facts->end = window.offset + window.len;
	facts->is_cut = window.len < window.claimed_len;
	return count_window(surveyor, &window, &before);
}

static int add_checkpoint(struct xt_surveyor *surveyor)
{
	struct xt_survey *survey = surveyor->survey;

	if (surveyor->timeless_cpus || !survey->facts.has_time ||
	    xt_checkpoints_add(&survey->checkpoints, surveyor->memory, survey->facts.end,
			       survey->facts.tally.last_tsc) == 0)
		return 0;
	return XT_FAIL_MEMORY(surveyor->err);
}

static void study_end(struct xt_surveyor *surveyor)
{
	struct xt_survey_facts *facts = &surveyor->survey->facts;
	const struct xt_item *host = xt_description_borrow(&surveyor->survey->description, "host");
	const struct xt_rounds *rounds = &surveyor->rounds;
	/* Only a collector writes in passes. */
	bool was_written_whole =
		host && !xt_item_borrow_text(host, "collector") && rounds->count == 1;

	if (facts->is_cut || lacks_promised_end(surveyor->survey) ||
	    xt_description_borrow_text(&surveyor->survey->description, "snapshot", "recovered"))
		facts->ending = XT_ENDING_INCOMPLETE;
	if ((facts->has_ended || was_written_whole) && !facts->is_cut)
		facts->whole_to_tsc = facts->tally.last_tsc;
	else if (facts->is_cut || (host && xt_item_number(host, "marks_end")))
		facts->whole_to_tsc = xt_rounds_bound_any(rounds);
	else if (host)
		facts->whole_to_tsc =
			xt_rounds_bound_ours(rounds, xt_item_number(host, "cpu_count"));
	else
		facts->whole_to_tsc = xt_rounds_bound_stock(rounds);
	/* A snapshot is taken after a whole pass, and one that was cut would hardly end so evenly.
	 */
	if (host && !xt_item_number(host, "marks_end") && !facts->is_cut &&
	    xt_description_borrow(&surveyor->survey->description, "snapshot") &&
	    xt_rounds_end_within(rounds, xt_item_number(host, "cpu_khz") / 2))
		facts->whole_to_tsc = facts->tally.last_tsc;
	facts->open_states_tsc = UINT64_MAX;
	/* A stock capture does not list its CPUs, so it may lack the first window of one. */
	facts->open_wakes_tsc = host ? UINT64_MAX : rounds->before_round_tsc;
	if (!host && !facts->is_cut && xt_rounds_end_well(rounds)) {
		facts->open_states_tsc = facts->whole_to_tsc;
		facts->whole_to_tsc = facts->tally.last_tsc;
	}
}

static int walk(struct xt_surveyor *surveyor, const struct xt_progress *progress)
{
	struct xt_survey_facts *facts = &surveyor->survey->facts;
	uint64_t size = surveyor->source->size;
	int result = 0;

	facts->end = facts->start;
	facts->ending = XT_ENDING_UNKNOWN;
	facts->first_part = 1;
	facts->last_part = 1;
	while (result == 0 && !facts->is_cut && !facts->has_successor &&
	       size - facts->end >= XT_WINDOW_HEADER_BYTES) {
		if (xt_memory_is_due(surveyor->memory, facts->end))
			result = add_checkpoint(surveyor);
		if (result == 0)
			result = take_window(surveyor);
		xt_progress_report(progress, "checking", facts->end, size);
	}
	facts->is_cut |=
		!facts->has_successor && (facts->end < size || surveyor->source->lacks_end);
	study_end(surveyor);
	xt_surveyor_choose_sightings(surveyor);
	facts->evidence = xt_witness_conclude(&surveyor->witness);
	/* Among several captures, one at the end lets a seek pass over this one. */
	return result ? result : add_checkpoint(surveyor);
}

int xt_survey_take(struct xt_survey *survey, struct xt_source *source, uint64_t checkpoint_spacing,
		   const struct xt_progress *progress, struct xt_error *err)
{
	if (!source->size)
		return XT_FAIL(
			err, ENODATA, "empty",
			"%s is empty: nothing was recorded, or it belongs to a flight recorder that has not been saved (see `xentrail snapshot` and `xentrail recover`)",
			source->name);

	struct xt_surveyor *surveyor = calloc(1, sizeof(*surveyor));
	if (!surveyor)
		return XT_FAIL_MEMORY(err);
	surveyor->survey = survey;
	surveyor->source = source;
	surveyor->err = err;
	surveyor->memory = xt_memory_create(checkpoint_spacing);
	surveyor->gleanings =
		(struct xt_gleanings){ XT_SURVEYED_CLASSES | CLASS_HVM, xt_surveyor_wants_record };
	surveyor->cache.source = source;
	surveyor->look_ahead_budget = LOOK_AHEAD_AT_FIRST;

	surveyor->scout = xt_scout_start(
		source, &(struct xt_gleanings){ XT_SURVEYED_CLASSES, xt_surveyor_wants_record },
		xt_max(checkpoint_spacing / 2, 1));

	int result = surveyor->memory ? walk(surveyor, progress) : XT_FAIL_MEMORY(err);
	xt_scout_stop(surveyor->scout);
	if (result == 0 && !surveyor->windows && xt_window_is_past_last_cpu(source, 0))
		result = XT_FAIL(err, E2BIG, "limit",
				 "%s has no window of records from a CPU within the limit of %d",
				 source->name, XT_MAX_CPUS);
	if (result == 0 && !surveyor->windows)
		result = XT_FAIL(
			err, EBADMSG, "not-a-trace",
			"%s is not a Xen trace, since it has no window of records; " XT_ABOUT_PACKINGS,
			source->name);
	if (result == 0)
		survey->vcpus = xt_memory_take_vcpus(surveyor->memory, &survey->vcpu_count);
	xt_buffer_release(&surveyor->gleanings.records);
	xt_memory_destroy(surveyor->memory);
	free(surveyor);
	return result;
}

void xt_survey_release(struct xt_survey *survey)
{
	for (size_t cpu = 0; cpu < survey->cpu_count; cpu++) {
		free(survey->cpus[cpu].absences);
		free(survey->cpus[cpu].overlaps);
	}
	free(survey->cpus);
	free(survey->damage);
	free(survey->vcpus);
	free(survey->tsc_settings);
	free(survey->life_events);
	xt_checkpoints_release(&survey->checkpoints);
	xt_description_release(&survey->description);
	*survey = (struct xt_survey){ 0 };
}

struct xt_cpuset xt_survey_list_cpus(const struct xt_survey *survey)
{
	struct xt_cpuset set = { 0 };

	for (uint32_t cpu = 0; cpu < survey->cpu_count; cpu++) {
		if (survey->cpus[cpu].facts.end)
			xt_cpuset_add(&set, cpu);
	}
	return set;
}

uint64_t xt_survey_count_unbalanced(const struct xt_survey *survey,
				    const struct xt_vcpu_facts *vcpu)
{
	uint64_t most = 0;

	for (size_t state = 0; state < XT_COUNT(vcpu->balances); state++)
		most = xt_max(most,
			      xt_min(vcpu->balances[state], -(uint64_t)vcpu->balances[state]));
	return most - xt_min(most, 1 + survey->facts.losses);
}
