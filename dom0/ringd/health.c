#include "dom0/ringd/health.h"

/* Less than this of running or idling is within the error of two clocks read apart. */
#define NOTICEABLE_NS (50 * XT_NS_PER_MS)

static const struct {
	const char *tag;
	const char *text;
	bool loses_records;
} conditions[XT_CONDITION_COUNT] = {
	[XT_CPU_OFFLINE] = { "cpu-offline", "offline, so nothing is recorded there", false },
	[XT_CPU_BACK_ONLINE] = { "cpu-back-online",
				 "back online, but Xen usually traces such a CPU no more until it reboots; marked as a gap",
				 true },
	[XT_CPU_SILENT] = { "cpu-silent",
			    "at work, but logging nothing, as a CPU does from when it has been offline until Xen reboots; marked as a gap",
			    true },
	[XT_CPU_UNBUFFERED_OFFLINE] = { "cpu-no-buffer",
					"offline and without a trace buffer; Xen would have to reboot to trace there",
					false },
	[XT_CPU_UNBUFFERED] = { "cpu-no-buffer",
				"online without a trace buffer, having been offline when they were allocated; marked as a gap. Reboot to trace there",
				true },
};

void xt_health_sample(struct xt_health *health, const struct xt_drain *drain,
		      const uint64_t *idle_ns, uint64_t now_ns)
{
	health->before_ns = health->now_ns ? health->now_ns : now_ns;
	health->before_tsc = health->now_tsc;
	health->now_ns = now_ns;
	health->now_tsc = drain->newest_tsc;
	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		health->cpus[cpu].before = health->cpus[cpu].now;
		health->cpus[cpu].now =
			(struct xt_cpu_sample){ idle_ns[cpu], drain->cpus[cpu].windows };
	}
}

static bool must_have_switched(const struct xt_health *health, const struct xt_cpu_health *cpu)
{
	uint64_t elapsed_ns = health->now_ns - health->before_ns;
	uint64_t idled_ns = cpu->now.idle_ns - cpu->before.idle_ns;

	if (idled_ns > elapsed_ns || elapsed_ns - idled_ns < xt_max(NOTICEABLE_NS, elapsed_ns / 10))
		return false;
	/* Under the null scheduler a vCPU can run for ever with no record after its first. */
	return idled_ns > NOTICEABLE_NS || !cpu->now.windows;
}

static enum xt_condition diagnose(const struct xt_health *health, const struct xt_cpu_health *cpu,
				  const struct xt_drain_cpu *ring, bool is_switching)
{
	bool is_online = cpu->now.idle_ns != 0;

	if (health->has_hotplug && (ring->ring.shared || !is_online))
		return XT_CPU_FINE;
	if (!ring->ring.shared)
		return is_online ? XT_CPU_UNBUFFERED : XT_CPU_UNBUFFERED_OFFLINE;
	if (!is_online)
		return XT_CPU_OFFLINE;
	if (cpu->condition == XT_CPU_OFFLINE)
		return XT_CPU_BACK_ONLINE;
	if (ring->windows != cpu->before.windows)
		return XT_CPU_FINE;
	if (cpu->condition == XT_CPU_FINE && is_switching && must_have_switched(health, cpu))
		return XT_CPU_SILENT;
	return cpu->condition;
}

struct xt_cpuset xt_health_judge(struct xt_health *health, struct xt_drain *drain,
				 const struct xt_cpuset *switching)
{
	struct xt_cpuset changed = { 0 };

	health->is_losing_records = false;
	for (uint32_t id = 0; id < drain->cpu_count; id++) {
		struct xt_cpu_health *cpu = &health->cpus[id];
		enum xt_condition condition =
			diagnose(health, cpu, &drain->cpus[id], xt_cpuset_has(switching, id));

		if (condition != cpu->condition) {
			cpu->condition = condition;
			cpu->unrecorded_since_tsc =
				condition == XT_CPU_SILENT ? 0 : health->before_tsc;
			xt_cpuset_add(&changed, id);
		}
		health->is_losing_records |= conditions[condition].loses_records;
		if (conditions[condition].loses_records)
			xt_drain_mark_gap(drain, id, XT_GAP_CERTAIN, cpu->unrecorded_since_tsc);
	}
	return changed;
}

void xt_health_explain(const struct xt_health *health, const struct xt_cpuset *cpus,
		       const struct xt_notes *notes)
{
	struct xt_cpuset affected[XT_CONDITION_COUNT] = { 0 };

	XT_EACH_CPU (cpu, cpus)
		xt_cpuset_add(&affected[health->cpus[cpu].condition], cpu);

	for (int condition = XT_CPU_FINE + 1; condition < XT_CONDITION_COUNT; condition++) {
		struct xt_buffer list = { 0 };

		xt_cpuset_format_list(&affected[condition], &list);
		if (list.len)
			xt_note(notes, conditions[condition].tag, "CPU %.600s: %s",
				xt_buffer_borrow_text(&list), conditions[condition].text);
		xt_buffer_release(&list);
	}
}
