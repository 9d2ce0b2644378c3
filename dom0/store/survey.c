#include "dom0/store/survey.h"

#include <stdlib.h>

#include "dom0/store/scout.h"
#include "dom0/timeline/runner.h"
#include "dom0/timeline/statement.h"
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
	CLASSES_ALWAYS = 0x30000, /* GEN and SCHED */
	CLASS_HVM = 0x80000,
};

/* Where a CPU stands, at this point of the file. */
struct cpu {
	struct xt_cpu_state state;
	bool has_time;
	uint64_t latest_tsc;
	uint64_t last_seen; /* the count of windows, after its last */
	struct xt_vcpu_id entered;
	bool has_entered;
	uint64_t settled_tsc;
};

/* Other CPUs' windows have them, so it is not yet known which came before the CPU settled. */
struct sightings {
	struct xt_sighting first;
	struct xt_sighting last;
};

struct surveyor {
	struct xt_survey *survey;
	struct xt_source *source;
	struct xt_error *err;
	uint64_t windows;
	uint64_t look_ahead_budget; /* of headers; it keeps the time linear */
	/* 1 + the last CPU of the first round; past any when it is over. */
	uint32_t first_round_cpu;
	/* Those with records but no time yet. A checkpoint could not say when they were. */
	size_t timeless_cpus;
	struct xt_memory *memory;
	struct xt_gleanings gleanings;
	struct xt_scout *scout; /* or NULL */
	struct xt_witness witness;
	struct cpu cpus[XT_MAX_CPUS];
	struct sightings sightings[XT_MAX_CPUS];
	uint16_t tsc_settings[XT_DOMAIN_IDLE]; /* how many each domain has */
	struct xt_cache cache;
};

static bool wants_record(const uint32_t *record)
{
	uint32_t event = xt_header_event(record[0]);

	return event == XT_EVENT_LOST || event >> 12 == XT_EVENT_RUNSTATE >> 12 ||
	       event == XT_EVENT_SWITCH || event == XT_EVENT_OLD_SWITCH ||
	       event == XT_EVENT_VCPU_STATE || event == XT_EVENT_VCPU_TSC ||
	       xt_witness_wants(event);
}

static struct xt_cpu_survey *reach_cpu(struct xt_survey *survey, uint32_t id)
{
	while (survey->cpu_count <= id) {
		struct xt_cpu_survey *cpu =
			xt_array_grow(&survey->cpus, survey->cpu_count, sizeof(*cpu));
		if (!cpu)
			return NULL;

		cpu->facts.first_running = XT_NOBODY;
		cpu->facts.last_running = XT_NOBODY;
		survey->cpu_count++;
	}
	return &survey->cpus[id];
}

static void follow_handover(struct surveyor *surveyor, uint32_t id, const uint32_t *record)
{
	struct xt_survey_facts *all = &surveyor->survey->facts;
	struct xt_cpu_facts *facts = &surveyor->survey->cpus[id].facts;
	struct cpu *cpu = &surveyor->cpus[id];
	struct xt_handover handover;

	if (!xt_handover_decode(record, &handover))
		return;
	if (!cpu->state.has_settled) {
		facts->first_running = handover.before;
		cpu->settled_tsc = cpu->latest_tsc;
	}
	if (handover.at.domain < XT_DOMAIN_IDLE) {
		all->highest_ids.domain = xt_max(all->highest_ids.domain, handover.at.domain);
		all->highest_ids.vcpu = xt_max(all->highest_ids.vcpu, handover.at.vcpu);
	}
	facts->handovers++;
	cpu->state.running = handover.after;
	cpu->state.has_settled = true;
	if (xt_header_event(record[0]) >> 12 != XT_EVENT_RUNSTATE >> 12)
		return;

	if (cpu->has_entered && xt_is_somebody(handover.before)) {
		all->departures++;
		all->strange_departures += !xt_is_same_vcpu(handover.before, cpu->entered);
	}
	cpu->entered = handover.after;
	cpu->has_entered = xt_is_somebody(handover.after);
}

/* Returns 0 or -ENOMEM. */
static int study_statement(struct surveyor *surveyor, uint32_t id, const uint32_t *record,
			   const struct xt_statement *statement)
{
	struct xt_survey_facts *all = &surveyor->survey->facts;
	struct sightings *sightings = &surveyor->sightings[statement->cpu];
	const struct xt_sighting sighting = { surveyor->cpus[id].latest_tsc, statement->who };

	all->statements++;
	if (statement->state == XT_RUNNING && xt_is_somebody(statement->who) &&
	    statement->who.vcpu < XT_MAX_VCPUS) {
		if (!reach_cpu(surveyor->survey, statement->cpu))
			return -ENOMEM;
		if (!sightings->first.tsc || sighting.tsc < sightings->first.tsc)
			sightings->first = sighting;
		if (sighting.tsc > sightings->last.tsc)
			sightings->last = sighting;
		if (statement->who.domain < XT_DOMAIN_IDLE) {
			all->highest_ids.domain =
				xt_max(all->highest_ids.domain, statement->who.domain);
			all->highest_ids.vcpu = xt_max(all->highest_ids.vcpu, statement->who.vcpu);
		}
	}
	return xt_memory_keep(surveyor->memory, id, record, sighting.tsc);
}

static void choose_sightings(struct surveyor *surveyor)
{
	for (size_t id = 0; id < surveyor->survey->cpu_count; id++) {
		const struct sightings *sightings = &surveyor->sightings[id];
		const struct cpu *cpu = &surveyor->cpus[id];
		uint64_t until_tsc = cpu->state.has_settled ? cpu->settled_tsc : UINT64_MAX;

		if (sightings->first.tsc < until_tsc)
			surveyor->survey->cpus[id].facts.sighting = sightings->last.tsc < until_tsc
									    ? sightings->last
									    : sightings->first;
	}
}

/* Returns 0 or -ENOMEM. */
static int keep_tsc_setting(struct surveyor *surveyor, const struct xt_tsc_setting *setting)
{
	struct xt_survey *survey = surveyor->survey;
	uint16_t *count = &surveyor->tsc_settings[setting->who.domain];

	if (*count == XT_MOST_TSC_SETTINGS_OF_DOMAIN ||
	    survey->tsc_setting_count == XT_MOST_TSC_SETTINGS)
		return 0;
	if (!xt_array_grow(&survey->tsc_settings, survey->tsc_setting_count, sizeof(*setting)))
		return -ENOMEM;
	survey->tsc_settings[survey->tsc_setting_count++] = *setting;
	++*count;
	return 0;
}

/* Returns 0 or -ENOMEM. */
static int study_record(struct surveyor *surveyor, uint32_t id, const uint32_t *record)
{
	struct xt_survey_facts *all = &surveyor->survey->facts;
	struct cpu *cpu = &surveyor->cpus[id];
	struct xt_transition transition;
	struct xt_statement statement;
	struct xt_tsc_setting setting;
	struct xt_loss loss;

	if (record[0] & XT_HEADER_HAS_TSC)
		cpu->latest_tsc = xt_max(cpu->latest_tsc, xt_record_tsc(record));
	if (xt_loss_decode(record, &loss)) {
		if (!cpu->state.has_settled)
			cpu->settled_tsc = loss.first_tsc;
		cpu->state.running = xt_is_somebody(loss.running) ? loss.running : XT_NOBODY;
		cpu->state.has_settled = true;
		cpu->has_entered = false;
		all->first_loss_tsc = all->losses++ ? xt_min(all->first_loss_tsc, loss.first_tsc)
						    : loss.first_tsc;
		xt_witness_interrupt(&surveyor->witness, id);
		return xt_memory_keep(surveyor->memory, id, record, cpu->latest_tsc);
	}
	if (xt_statement_decode(record, &statement))
		return study_statement(surveyor, id, record, &statement);
	if (xt_tsc_setting_decode(record, cpu->latest_tsc, &setting))
		return keep_tsc_setting(surveyor, &setting);
	xt_witness_hear(&surveyor->witness, id, record);
	follow_handover(surveyor, id, record);
	if (!xt_transition_decode(record, &transition))
		return 0;
	all->changes++;
	all->first_round_changes += id >= surveyor->first_round_cpu;
	return xt_memory_keep(surveyor->memory, id, record, cpu->latest_tsc);
}

/* A replay makes up the same gap, since nothing tells whose records damage took. */
static int study_damage(struct surveyor *surveyor, const struct xt_checked_window *window)
{
	struct cpu *cpu = &surveyor->cpus[window->cpu];
	uint32_t gap[XT_LOST_RECORD_BYTES / 4];

	if (cpu->state.damage_marked == surveyor->survey->damage_count || !window->tally.records)
		return 0;
	cpu->state.damage_marked = surveyor->survey->damage_count;
	xt_loss_encode(gap, &(struct xt_loss){ 0, XT_NOBODY, cpu->latest_tsc,
					       xt_max(window->first_tsc, cpu->latest_tsc) });
	return study_record(surveyor, window->cpu, gap);
}

static int study_gleanings(struct surveyor *surveyor, const struct xt_checked_window *window)
{
	struct xt_buffer *gleaned = &surveyor->gleanings.records;

	if (gleaned->failed || !reach_cpu(surveyor->survey, window->cpu) ||
	    study_damage(surveyor, window))
		return XT_FAIL_MEMORY(surveyor->err);
	for (size_t at = 0; at < gleaned->len;) {
		const uint32_t *record = (const uint32_t *)(gleaned->data + at);

		if (study_record(surveyor, window->cpu, record))
			return XT_FAIL_MEMORY(surveyor->err);
		at += xt_header_total_words(record[0]) * sizeof(*record);
	}
	gleaned->len = 0;
	if (!xt_witness_wants_exits(&surveyor->witness))
		surveyor->gleanings.classes = CLASSES_ALWAYS;
	return 0;
}

static int read_items(struct surveyor *surveyor, const struct xt_checked_window *window)
{
	struct xt_survey *survey = surveyor->survey;

	for (uint64_t at = 0; at < window->len;) {
		size_t len = xt_min(window->len - at, ITEM_SPAN_BYTES);
		const uint32_t *records =
			xt_cache_borrow(&surveyor->cache, window->offset + at, len, surveyor->err);
		struct xt_item item = { 0 };

		if (!records)
			return -EIO;
		int result = xt_item_decode(records, len, &item);
		/* Where parts have been joined, only the first one's beginning is a beginning. */
		if (result == 0 && !(survey->facts.tally.records && xt_item_is(&item, "part")))
			result = xt_description_add(&survey->description, &item,
						    survey->facts.tally.last_tsc);
		xt_item_release(&item);
		if (result == -ENOMEM)
			return XT_FAIL_MEMORY(surveyor->err);
		survey->facts.newer_items += result == -EPROTONOSUPPORT;
		survey->facts.unreadable_items += result == -EBADMSG;
		at += xt_header_total_words(records[0]) * sizeof(*records);
	}
	return 0;
}

static void watch_first_round(struct surveyor *surveyor, const struct xt_checked_window *window)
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
static int note_surprises(struct surveyor *surveyor, const struct xt_checked_window *window,
			  const struct cpu *before)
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

static void count_time(struct surveyor *surveyor, const struct xt_checked_window *window)
{
	struct xt_survey_facts *all = &surveyor->survey->facts;
	struct xt_cpu_facts *facts = &surveyor->survey->cpus[window->cpu].facts;
	struct cpu *cpu = &surveyor->cpus[window->cpu];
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
	all->went_back += window->went_back;
	all->tally.first_tsc = all->has_time ? xt_min(all->tally.first_tsc, first_tsc) : first_tsc;
	all->tally.last_tsc = xt_max(all->tally.last_tsc, window->tally.last_tsc);
	all->has_time = true;
}

static int count_window(struct surveyor *surveyor, const struct xt_checked_window *window,
			const struct cpu *before)
{
	struct xt_tally *tally = &surveyor->survey->facts.tally;
	struct xt_cpu_facts *facts = &surveyor->survey->cpus[window->cpu].facts;
	struct cpu *cpu = &surveyor->cpus[window->cpu];

	if (window->has_time)
		count_time(surveyor, window);
	if (window->tally.records) {
		if (note_surprises(surveyor, window, before))
			return XT_FAIL_MEMORY(surveyor->err);
		watch_first_round(surveyor, window);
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
	return window->is_describing ? read_items(surveyor, window) : 0;
}

static int skip_damage(struct surveyor *surveyor)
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
static bool take_finding(struct surveyor *surveyor, struct xt_checked_window *window)
{
	struct xt_span gleaned;
	const struct xt_checked_window *found =
		xt_scout_find(surveyor->scout, surveyor->survey->facts.end, &gleaned);

	if (!found || (surveyor->gleanings.classes & CLASS_HVM &&
		       xt_selection_has(found->classes, CLASS_HVM | 0xf000)))
		return false;

	const struct cpu *cpu = &surveyor->cpus[found->cpu];
	if (found->has_leap ||
	    (found->has_time && cpu->has_time && !xt_window_follows(found, cpu->latest_tsc)))
		return false;
	*window = *found;
	xt_buffer_add(&surveyor->gleanings.records, gleaned.data, gleaned.len);
	return true;
}

static int take_window(struct surveyor *surveyor)
{
	struct xt_survey_facts *facts = &surveyor->survey->facts;
	struct xt_checked_window window;

	if (!take_finding(surveyor, &window) &&
	    xt_window_begin(&window, &surveyor->cache, facts->end, surveyor->err))
		return -EIO;
	if (window.is_damaged)
		return skip_damage(surveyor);

	const struct cpu before = surveyor->cpus[window.cpu];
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
		if ((window.is_finished || surveyor->gleanings.records.len > MOST_GLEANED_BYTES) &&
		    study_gleanings(surveyor, &window))
			return -ENOMEM;
	} while (!window.is_finished);
	facts->end = window.offset + window.len;
	facts->is_cut = window.len < window.claimed_len;
	return count_window(surveyor, &window, &before);
}

static int add_checkpoint(struct surveyor *surveyor)
{
	struct xt_survey *survey = surveyor->survey;

	if (surveyor->timeless_cpus || !survey->facts.has_time ||
	    xt_checkpoints_add(&survey->checkpoints, surveyor->memory, survey->facts.end,
			       survey->facts.tally.last_tsc) == 0)
		return 0;
	return XT_FAIL_MEMORY(surveyor->err);
}

static int walk(struct surveyor *surveyor, const struct xt_progress *progress)
{
	struct xt_survey_facts *facts = &surveyor->survey->facts;
	uint64_t size = surveyor->source->size;
	int result = 0;

	while (result == 0 && !facts->is_cut && size - facts->end >= XT_WINDOW_HEADER_BYTES) {
		if (xt_memory_is_due(surveyor->memory, facts->end))
			result = add_checkpoint(surveyor);
		if (result == 0)
			result = take_window(surveyor);
		xt_progress_report(progress, "checking", facts->end, size);
	}
	facts->is_cut |= facts->end < size || surveyor->source->lacks_end;
	choose_sightings(surveyor);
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

	struct surveyor *surveyor = calloc(1, sizeof(*surveyor));
	if (!surveyor)
		return XT_FAIL_MEMORY(err);
	surveyor->survey = survey;
	surveyor->source = source;
	surveyor->err = err;
	surveyor->memory = xt_memory_create(checkpoint_spacing);
	surveyor->gleanings = (struct xt_gleanings){ CLASSES_ALWAYS | CLASS_HVM, wants_record };
	surveyor->cache.source = source;
	surveyor->look_ahead_budget = LOOK_AHEAD_AT_FIRST;

	surveyor->scout =
		xt_scout_start(source, &(struct xt_gleanings){ CLASSES_ALWAYS, wants_record },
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
			"%s is not a Xen trace, since it has no window of records; if it is compressed with anything but zstd, unpack it first",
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
