#include "dom0/store/surveyor.h"

#include "dom0/timeline/runner.h"
#include "dom0/timeline/statement.h"

enum {
	EVENT_DOMAIN_ADD = 0x28001,
	EVENT_DOMAIN_REMOVE = 0x28002,
	EVENT_DOMAIN_CREATE = 0x41001,
	EVENT_DOMAIN_DESTROY = 0x41002,
	/* The records of one switch are logged together, well within this. */
	ONE_SWITCH_CYCLES = 1 << 16,
};

static bool is_life_event(uint32_t event)
{
	return event == EVENT_DOMAIN_ADD || event == EVENT_DOMAIN_REMOVE ||
	       event == EVENT_DOMAIN_CREATE || event == EVENT_DOMAIN_DESTROY;
}

bool xt_surveyor_wants_record(const uint32_t *record)
{
	uint32_t event = xt_header_event(record[0]);

	return event == XT_EVENT_LOST || event >> 12 == XT_EVENT_RUNSTATE >> 12 ||
	       event == XT_EVENT_SWITCH || event == XT_EVENT_OLD_SWITCH ||
	       event == XT_EVENT_VCPU_STATE || event == XT_EVENT_VCPU_TSC || is_life_event(event) ||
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

/* Under core scheduling, the CPU that sends a core idle logs an idle vCPU for each sibling. */
static void count_siblings(struct xt_survey_facts *all, struct xt_surveyor_cpu *cpu,
			   struct xt_vcpu_id entered)
{
	bool is_idle = entered.domain == XT_DOMAIN_IDLE;

	cpu->siblings = is_idle ? (entered.vcpu == cpu->last_idle + 1 ? cpu->siblings : 0) + 1 : 0;
	cpu->last_idle = entered.vcpu;
	all->siblings = xt_max(all->siblings, cpu->siblings);
}

static void follow_handover(struct xt_surveyor *surveyor, uint32_t id, const uint32_t *record)
{
	struct xt_survey_facts *all = &surveyor->survey->facts;
	struct xt_cpu_facts *facts = &surveyor->survey->cpus[id].facts;
	struct xt_surveyor_cpu *cpu = &surveyor->cpus[id];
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
	if (xt_header_event(record[0]) >> 12 != XT_EVENT_RUNSTATE >> 12) {
		all->switches++;
		return;
	}

	if (xt_is_somebody(handover.after))
		count_siblings(all, cpu, handover.after);
	if (cpu->has_entered && xt_is_somebody(handover.before)) {
		bool is_strange = !xt_is_same_vcpu(handover.before, cpu->entered) &&
				  cpu->latest_tsc - cpu->entered_tsc < ONE_SWITCH_CYCLES;

		/* A vCPU that keeps yielding to nobody is logged as running on, far more often than
		 * any leaves. */
		all->departures += is_strange || !xt_is_same_vcpu(handover.before, handover.after);
		all->strange_departures += is_strange;
	}
	cpu->entered_tsc = cpu->latest_tsc;
	cpu->entered = handover.after;
	cpu->has_entered = xt_is_somebody(handover.after);
}

/* Returns 0 or -ENOMEM. */
static int study_statement(struct xt_surveyor *surveyor, uint32_t id, const uint32_t *record,
			   const struct xt_statement *statement)
{
	struct xt_survey_facts *all = &surveyor->survey->facts;
	struct xt_sightings *sightings = &surveyor->sightings[statement->cpu];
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

void xt_surveyor_choose_sightings(struct xt_surveyor *surveyor)
{
	for (size_t id = 0; id < surveyor->survey->cpu_count; id++) {
		const struct xt_sightings *sightings = &surveyor->sightings[id];
		const struct xt_surveyor_cpu *cpu = &surveyor->cpus[id];
		uint64_t until_tsc = cpu->state.has_settled ? cpu->settled_tsc : UINT64_MAX;

		if (sightings->first.tsc < until_tsc)
			surveyor->survey->cpus[id].facts.sighting = sightings->last.tsc < until_tsc
									    ? sightings->last
									    : sightings->first;
	}
}

/* Returns 0 or -ENOMEM. */
static int keep_tsc_setting(struct xt_surveyor *surveyor, const struct xt_tsc_setting *setting)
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
static int keep_life_event(struct xt_survey *survey, const uint32_t *record, uint64_t tsc)
{
	uint32_t event = xt_header_event(record[0]);

	if (xt_header_payload_words(record[0]) != 1 ||
	    xt_record_payload(record)[0] >= XT_DOMAIN_IDLE ||
	    survey->life_event_count == XT_MAX_LIFE_EVENTS)
		return 0;
	if (!xt_array_grow(&survey->life_events, survey->life_event_count,
			   sizeof(*survey->life_events)))
		return -ENOMEM;
	survey->life_events[survey->life_event_count++] =
		(struct xt_life_event){ tsc, xt_record_payload(record)[0],
					event == EVENT_DOMAIN_ADD || event == EVENT_DOMAIN_CREATE };
	return 0;
}

/* Returns 0 or -ENOMEM. */
static int study_record(struct xt_surveyor *surveyor, uint32_t id, const uint32_t *record)
{
	struct xt_survey_facts *all = &surveyor->survey->facts;
	struct xt_surveyor_cpu *cpu = &surveyor->cpus[id];
	struct xt_transition transition;
	struct xt_statement statement;
	struct xt_tsc_setting setting;
	struct xt_loss loss;
	uint64_t before_tsc = cpu->latest_tsc;

	if (record[0] & XT_HEADER_HAS_TSC)
		cpu->latest_tsc = xt_max(cpu->latest_tsc, xt_record_tsc(record));
	if (xt_loss_decode(record, &loss)) {
		if (xt_loss_is_bare(record))
			loss.first_tsc = before_tsc;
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
	if (is_life_event(xt_header_event(record[0])))
		return keep_life_event(surveyor->survey, record, cpu->latest_tsc);
	xt_witness_hear(&surveyor->witness, id, record);
	follow_handover(surveyor, id, record);
	if (!xt_transition_decode(record, &transition))
		return 0;
	all->changes++;
	all->slice_ends += transition.from == XT_RUNNING && transition.to <= XT_RUNNABLE &&
			   transition.who.domain != XT_DOMAIN_IDLE;
	all->first_round_changes += id >= surveyor->first_round_cpu;
	return xt_memory_keep(surveyor->memory, id, record, cpu->latest_tsc);
}

/* A replay makes up the same gap, since nothing tells whose records damage took. */
static int study_damage(struct xt_surveyor *surveyor, const struct xt_checked_window *window)
{
	struct xt_surveyor_cpu *cpu = &surveyor->cpus[window->cpu];
	uint32_t gap[XT_LOST_RECORD_BYTES / 4];

	if (cpu->state.damage_marked == surveyor->survey->damage_count || !window->tally.records)
		return 0;
	cpu->state.damage_marked = surveyor->survey->damage_count;
	xt_loss_encode(gap, &(struct xt_loss){ 0, XT_NOBODY, cpu->latest_tsc,
					       xt_max(window->first_tsc, cpu->latest_tsc) });
	return study_record(surveyor, window->cpu, gap);
}

int xt_surveyor_study_gleanings(struct xt_surveyor *surveyor,
				const struct xt_checked_window *window)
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
		surveyor->gleanings.classes = XT_SURVEYED_CLASSES;
	return 0;
}
