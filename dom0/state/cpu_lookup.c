#include "dom0/state/cpu_lookup.h"

#include <assert.h>
#include <stdlib.h>

enum {
	HINT_BITS = 12,
};

struct cpu {
	struct xt_vcpu_id running;
	uint32_t open_gaps;
	bool has_context_switches;
	bool has_records;
};

struct xt_cpu_lookup {
	uint64_t whole_from_time;
	size_t cpu_count;
	struct cpu cpus[XT_MAX_CPUS];
	uint16_t hints[1 << HINT_BITS]; /* by a hash of a vCPU, where it last began to run */
};

struct xt_cpu_lookup *xt_cpu_lookup_create(uint64_t whole_from_time)
{
	struct xt_cpu_lookup *lookup = calloc(1, sizeof(*lookup));

	if (lookup)
		lookup->whole_from_time = whole_from_time;
	return lookup;
}

void xt_cpu_lookup_destroy(struct xt_cpu_lookup *lookup)
{
	free(lookup);
}

static size_t hash(struct xt_vcpu_id who)
{
	return (who.domain * 0x9e3779b1U + who.vcpu * 0x85ebca6bU) >> (32 - HINT_BITS);
}

static struct cpu *find_cpu(struct xt_cpu_lookup *lookup, uint16_t cpu)
{
	assert(cpu < XT_MAX_CPUS);
	while (lookup->cpu_count <= cpu)
		lookup->cpus[lookup->cpu_count++].running = XT_NOBODY;
	return &lookup->cpus[cpu];
}

void xt_cpu_lookup_set_running(struct xt_cpu_lookup *lookup, uint16_t cpu, struct xt_vcpu_id who)
{
	find_cpu(lookup, cpu)->running = who;
	lookup->cpus[cpu].has_context_switches |= xt_is_somebody(who);
	lookup->hints[hash(who)] = cpu;
}

void xt_cpu_lookup_follow(struct xt_cpu_lookup *lookup, const struct xt_event *event)
{
	struct cpu *cpu = find_cpu(lookup, event->cpu);
	struct xt_context_switch context_switch;

	cpu->has_records = true;
	if (event->kind == XT_EVENT_BEGINS_GAP) {
		cpu->open_gaps++;
		cpu->running = XT_NOBODY;
	} else if (event->kind == XT_EVENT_ENDS_GAP) {
		assert(cpu->open_gaps);
		cpu->open_gaps--;
		/* A LOST record names the running vCPU, but only a switch shows it leave. */
		if (cpu->has_context_switches)
			xt_cpu_lookup_set_running(lookup, event->cpu, event->running);
	} else if (event->kind == XT_EVENT_IS_RECORD && xt_is_somebody(event->running) &&
		   xt_context_switch_decode(event->record, &context_switch)) {
		xt_cpu_lookup_set_running(lookup, event->cpu, context_switch.after);
	}
}

static bool holds(const struct xt_cpu_lookup *lookup, size_t number, const struct xt_event *event)
{
	const struct cpu *cpu = &lookup->cpus[number];

	return number < lookup->cpu_count && xt_is_same_vcpu(cpu->running, event->running) &&
	       !cpu->open_gaps && (cpu->has_records || event->time >= lookup->whole_from_time);
}

uint16_t xt_cpu_lookup_find_cpu(const struct xt_cpu_lookup *lookup, const struct xt_event *event)
{
	uint16_t hint = lookup->hints[hash(event->running)];

	if (event->kind != XT_EVENT_IS_RECORD)
		return XT_NO_CPU;
	if (holds(lookup, hint, event))
		return hint;
	for (size_t cpu = 0; cpu < lookup->cpu_count; cpu++) {
		if (holds(lookup, cpu, event))
			return cpu;
	}
	return XT_NO_CPU;
}
