#include "dom0/timeline/placer.h"

#include <stdlib.h>

enum {
	HINT_BITS = 12,
};

struct cpu {
	struct xt_vcpu_id running;
	uint32_t open_gaps;
	bool has_handovers;
	bool has_records;
};

struct xt_placer {
	uint64_t whole_from_time;
	uint64_t end_time;
	size_t cpu_count;
	struct cpu cpus[XT_MAX_CPUS];
	uint16_t hints[1 << HINT_BITS]; /* by a hash of a vCPU, where it last began to run */
};

struct xt_placer *xt_placer_create(uint64_t whole_from_time, uint64_t end_time)
{
	struct xt_placer *placer = calloc(1, sizeof(*placer));

	if (placer) {
		placer->whole_from_time = whole_from_time;
		placer->end_time = end_time;
	}
	return placer;
}

void xt_placer_destroy(struct xt_placer *placer)
{
	free(placer);
}

static size_t hash(struct xt_vcpu_id who)
{
	return (who.domain * 0x9e3779b1U + who.vcpu * 0x85ebca6bU) >> (32 - HINT_BITS);
}

static struct cpu *find_cpu(struct xt_placer *placer, uint16_t cpu)
{
	while (placer->cpu_count <= cpu)
		placer->cpus[placer->cpu_count++].running = XT_NOBODY;
	return &placer->cpus[cpu];
}

void xt_placer_set_running(struct xt_placer *placer, uint16_t cpu, struct xt_vcpu_id who)
{
	find_cpu(placer, cpu)->running = who;
	placer->cpus[cpu].has_handovers |= xt_is_somebody(who);
	placer->hints[hash(who)] = cpu;
}

void xt_placer_follow(struct xt_placer *placer, const struct xt_event *event)
{
	struct cpu *cpu = find_cpu(placer, event->cpu);
	struct xt_handover handover;

	cpu->has_records = true;
	if (event->kind == XT_EVENT_BEGINS_GAP) {
		cpu->open_gaps++;
		cpu->running = XT_NOBODY;
	} else if (event->kind == XT_EVENT_ENDS_GAP) {
		cpu->open_gaps--;
		/* It says who runs, but only handovers would say for how long. */
		if (cpu->has_handovers)
			xt_placer_set_running(placer, event->cpu, event->running);
	} else if (event->kind == XT_EVENT_IS_RECORD && xt_is_somebody(event->running) &&
		   xt_handover_decode(event->record, &handover)) {
		xt_placer_set_running(placer, event->cpu, handover.after);
	}
}

static bool holds(const struct xt_placer *placer, size_t number, const struct xt_event *event)
{
	const struct cpu *cpu = &placer->cpus[number];

	return number < placer->cpu_count && xt_is_same_vcpu(cpu->running, event->running) &&
	       !cpu->open_gaps && (cpu->has_records || event->time >= placer->whole_from_time);
}

uint16_t xt_placer_find_cpu(const struct xt_placer *placer, const struct xt_event *event)
{
	uint16_t hint = placer->hints[hash(event->running)];

	if (event->kind != XT_EVENT_IS_RECORD || event->time > placer->end_time)
		return XT_NO_CPU;
	if (holds(placer, hint, event))
		return hint;
	for (size_t cpu = 0; cpu < placer->cpu_count; cpu++) {
		if (holds(placer, cpu, event))
			return cpu;
	}
	return XT_NO_CPU;
}
