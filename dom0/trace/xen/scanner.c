#include "dom0/trace/xen/scanner.h"

#include "dom0/state/context_switch.h"
#include "dom0/state/statedump.h"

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

bool xt_scanner_wants_record(const uint32_t *record)
{
	uint32_t event = xt_header_event(record[0]);

	return event == XT_EVENT_LOST || event >> 12 == XT_EVENT_RUNSTATE >> 12 ||
	       event == XT_EVENT_SWITCH || event == XT_EVENT_OLD_SWITCH ||
	       event == XT_EVENT_VCPU_STATE || event == XT_EVENT_VCPU_TSC || is_life_event(event) ||
	       xt_detector_wants(event);
}

static struct xt_cpu_scan *reach_cpu(struct xt_scan *scan, uint32_t id)
{
	while (scan->cpu_count <= id) {
		struct xt_cpu_scan *cpu = xt_array_grow(&scan->cpus, scan->cpu_count, sizeof(*cpu));
		if (!cpu)
			return NULL;

		cpu->facts.first_running = XT_NOBODY;
		cpu->facts.last_running = XT_NOBODY;
		scan->cpu_count++;
	}
	return &scan->cpus[id];
}

/* Under core scheduling, the CPU that sends a core idle logs an idle vCPU for each sibling. */
static void count_siblings(struct xt_scan_facts *all, struct xt_scanner_cpu *cpu,
			   struct xt_vcpu_id entered)
{
	bool is_idle = entered.domain == XT_DOMAIN_IDLE;

	cpu->siblings = is_idle ? (entered.vcpu == cpu->last_idle + 1 ? cpu->siblings : 0) + 1 : 0;
	cpu->last_idle = entered.vcpu;
	all->siblings = xt_max(all->siblings, cpu->siblings);
}

static void raise_highest_ids(struct xt_scan_facts *all, struct xt_vcpu_id who)
{
	if (who.domain < XT_DOMAIN_IDLE)
		all->highest_ids = (struct xt_vcpu_id){ xt_max(all->highest_ids.domain, who.domain),
							xt_max(all->highest_ids.vcpu, who.vcpu) };
}

static void follow_context_switch(struct xt_scanner *scanner, uint32_t id, const uint32_t *record)
{
	struct xt_scan_facts *all = &scanner->scan->facts;
	struct xt_cpu_facts *facts = &scanner->scan->cpus[id].facts;
	struct xt_scanner_cpu *cpu = &scanner->cpus[id];
	struct xt_context_switch context_switch;

	if (!xt_context_switch_decode(record, &context_switch))
		return;
	if (!cpu->state.has_settled) {
		facts->first_running = context_switch.before;
		cpu->settled_tsc = cpu->latest_tsc;
	}
	raise_highest_ids(all, context_switch.at);
	facts->context_switches++;
	cpu->state.running = context_switch.after;
	cpu->state.has_settled = true;
	if (xt_header_event(record[0]) >> 12 != XT_EVENT_RUNSTATE >> 12) {
		all->switches++;
		return;
	}

	if (xt_is_somebody(context_switch.after))
		count_siblings(all, cpu, context_switch.after);
	if (cpu->has_entered && xt_is_somebody(context_switch.before)) {
		bool is_strange = !xt_is_same_vcpu(context_switch.before, cpu->entered) &&
				  cpu->latest_tsc - cpu->entered_tsc < ONE_SWITCH_CYCLES;

		/* A vCPU that keeps yielding to nobody is logged as running on, far more often than
		 * any leaves. */
		all->departures +=
			is_strange || !xt_is_same_vcpu(context_switch.before, context_switch.after);
		all->strange_departures += is_strange;
	}
	cpu->entered_tsc = cpu->latest_tsc;
	cpu->entered = context_switch.after;
	cpu->has_entered = xt_is_somebody(context_switch.after);
}

/* Returns 0 or -ENOMEM. */
static int study_statedump(struct xt_scanner *scanner, uint32_t id, const uint32_t *record,
			   const struct xt_statedump *statedump)
{
	struct xt_scan_facts *all = &scanner->scan->facts;
	struct xt_run_hints *run_hints = &scanner->run_hints[statedump->cpu];
	const struct xt_run_hint run_hint = { scanner->cpus[id].latest_tsc, statedump->who };

	all->statedumps++;
	if (statedump->state == XT_RUNNING && xt_is_somebody(statedump->who) &&
	    statedump->who.vcpu < XT_MAX_VCPUS) {
		if (!reach_cpu(scanner->scan, statedump->cpu))
			return -ENOMEM;
		if (!run_hints->first.tsc || run_hint.tsc < run_hints->first.tsc)
			run_hints->first = run_hint;
		if (run_hint.tsc > run_hints->last.tsc)
			run_hints->last = run_hint;
		raise_highest_ids(all, statedump->who);
	}
	return xt_checkpoint_builder_keep(scanner->builder, id, record, run_hint.tsc);
}

void xt_scanner_choose_run_hints(struct xt_scanner *scanner)
{
	for (size_t id = 0; id < scanner->scan->cpu_count; id++) {
		const struct xt_run_hints *run_hints = &scanner->run_hints[id];
		const struct xt_scanner_cpu *cpu = &scanner->cpus[id];
		uint64_t until_tsc = cpu->state.has_settled ? cpu->settled_tsc : UINT64_MAX;

		if (run_hints->first.tsc < until_tsc)
			scanner->scan->cpus[id].facts.run_hint = run_hints->last.tsc < until_tsc
									 ? run_hints->last
									 : run_hints->first;
	}
}

/* Returns 0 or -ENOMEM. */
static int keep_tsc_setting(struct xt_scanner *scanner, const struct xt_tsc_setting *setting)
{
	struct xt_scan *scan = scanner->scan;
	uint16_t *count = &scanner->tsc_settings[setting->who.domain];

	if (*count == XT_MAX_TSC_SETTINGS_OF_DOMAIN ||
	    scan->tsc_setting_count == XT_MAX_TSC_SETTINGS)
		return 0;
	if (!XT_APPEND(scan->tsc_settings, scan->tsc_setting_count, *setting))
		return -ENOMEM;
	++*count;
	return 0;
}

/* Returns 0 or -ENOMEM. */
static int keep_life_event(struct xt_scan *scan, const uint32_t *record, uint64_t tsc)
{
	uint32_t event = xt_header_event(record[0]);

	if (xt_header_payload_words(record[0]) != 1 ||
	    xt_record_payload(record)[0] >= XT_DOMAIN_IDLE ||
	    scan->life_event_count == XT_MAX_LIFE_EVENTS)
		return 0;
	if (!XT_APPEND(scan->life_events, scan->life_event_count,
		       (struct xt_life_event){ tsc, xt_record_payload(record)[0],
					       event == EVENT_DOMAIN_ADD ||
						       event == EVENT_DOMAIN_CREATE }))
		return -ENOMEM;
	return 0;
}

/* Returns 0 or -ENOMEM. */
static int study_record(struct xt_scanner *scanner, uint32_t id, const uint32_t *record)
{
	struct xt_scan_facts *all = &scanner->scan->facts;
	struct xt_scanner_cpu *cpu = &scanner->cpus[id];
	struct xt_transition transition;
	struct xt_statedump statedump;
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
		xt_detector_interrupt(&scanner->detector, id);
		return xt_checkpoint_builder_keep(scanner->builder, id, record, cpu->latest_tsc);
	}
	if (xt_statedump_decode(record, &statedump))
		return study_statedump(scanner, id, record, &statedump);
	if (xt_tsc_setting_decode(record, cpu->latest_tsc, &setting))
		return keep_tsc_setting(scanner, &setting);
	if (is_life_event(xt_header_event(record[0])))
		return keep_life_event(scanner->scan, record, cpu->latest_tsc);
	xt_detector_on(&scanner->detector, id, record);
	follow_context_switch(scanner, id, record);
	if (!xt_transition_decode(record, &transition))
		return 0;
	all->changes++;
	all->slice_ends += transition.from == XT_RUNNING && transition.to <= XT_RUNNABLE &&
			   transition.who.domain != XT_DOMAIN_IDLE;
	all->first_round_changes += id >= scanner->first_round_cpu;
	return xt_checkpoint_builder_keep(scanner->builder, id, record, cpu->latest_tsc);
}

/* A replay makes up the same gap, since nothing tells whose records damage took. */
static int study_damage(struct xt_scanner *scanner, const struct xt_checked_window *window)
{
	struct xt_scanner_cpu *cpu = &scanner->cpus[window->cpu];
	uint32_t gap[XT_LOST_RECORD_BYTES / 4];

	if (cpu->state.damage_marked == scanner->scan->damage_count || !window->tally.records)
		return 0;
	cpu->state.damage_marked = scanner->scan->damage_count;
	xt_loss_encode(gap, &(struct xt_loss){ 0, XT_NOBODY, cpu->latest_tsc,
					       xt_max(window->first_tsc, cpu->latest_tsc) });
	return study_record(scanner, window->cpu, gap);
}

int xt_scanner_study_scan_records(struct xt_scanner *scanner,
				  const struct xt_checked_window *window)
{
	struct xt_buffer *extracted = &scanner->scan_records.records;

	if (extracted->failed || !reach_cpu(scanner->scan, window->cpu) ||
	    study_damage(scanner, window))
		return XT_FAIL_MEMORY(scanner->err);
	for (size_t at = 0; at < extracted->len;) {
		const uint32_t *record = (const uint32_t *)(extracted->data + at);

		if (study_record(scanner, window->cpu, record))
			return XT_FAIL_MEMORY(scanner->err);
		at += xt_header_total_words(record[0]) * sizeof(*record);
	}
	extracted->len = 0;
	if (!xt_detector_wants_exits(&scanner->detector))
		scanner->scan_records.classes = XT_SCANNED_CLASSES;
	return 0;
}
