#include "dom0/state/siblings.h"

#include <errno.h>
#include <stdlib.h>

struct host {
	uint32_t count;
	const struct xt_cpuset *cpus;
	struct xt_vcpu_id *running; /* by CPU; NULL if it has no siblings */
};

struct xt_siblings {
	xt_event_handler *deliver;
	void *context;
	size_t host_count;
	struct host hosts[];
};

struct xt_siblings *xt_siblings_create(size_t host_count, xt_event_handler *deliver, void *context)
{
	struct xt_siblings *siblings =
		calloc(1, sizeof(*siblings) + host_count * sizeof(struct host));

	if (siblings)
		*siblings = (struct xt_siblings){ deliver, context, host_count };
	return siblings;
}

void xt_siblings_destroy(struct xt_siblings *siblings)
{
	for (size_t i = 0; siblings && i < siblings->host_count; i++)
		free(siblings->hosts[i].running);
	free(siblings);
}

int xt_siblings_add_host(struct xt_siblings *siblings, size_t host, uint32_t count,
			 const struct xt_cpuset *cpus)
{
	if (count == 1)
		return 0;

	struct xt_vcpu_id *running = malloc(XT_MAX_CPUS * sizeof(*running));
	if (!running)
		return -ENOMEM;
	for (size_t cpu = 0; cpu < XT_MAX_CPUS; cpu++)
		running[cpu] = XT_NOBODY;
	siblings->hosts[host] = (struct host){ count, cpus, running };
	return 0;
}

static bool has_cpu(const struct host *host, uint32_t cpu)
{
	return cpu < XT_MAX_CPUS && xt_cpuset_has(host->cpus, cpu);
}

/* Any sibling's lost records may have been of a switch. */
static void spread_gap(struct xt_siblings *siblings, const struct xt_event *event, uint32_t first)
{
	const struct host *host = &siblings->hosts[event->host];
	uint32_t record[XT_LOST_RECORD_BYTES / 4];
	struct xt_event copy = *event;

	xt_loss_encode(record, &(struct xt_loss){ 0, XT_NOBODY, event->tsc, event->tsc });
	copy.record = record;
	copy.running = XT_NOBODY;
	copy.is_made_up = true;
	for (uint32_t cpu = first; cpu < first + host->count; cpu++) {
		if (!has_cpu(host, cpu))
			continue;
		host->running[cpu] = XT_NOBODY;
		copy.cpu = cpu;
		siblings->deliver(siblings->context, cpu == event->cpu ? event : &copy);
	}
}

void xt_siblings_follow(void *context, const struct xt_event *event)
{
	struct xt_siblings *siblings = context;
	const struct host *host = &siblings->hosts[event->host];
	struct xt_event placed = *event;
	struct xt_context_switch context_switch;

	if (event->ctf || !host->running || event->kind == XT_EVENT_BEGINS_SILENCE) {
		siblings->deliver(siblings->context, event);
		return;
	}

	uint32_t first = event->cpu / host->count * host->count;
	if (event->kind != XT_EVENT_IS_RECORD) {
		spread_gap(siblings, event, first);
		return;
	}
	if (!xt_context_switch_decode(event->record, &context_switch) ||
	    !xt_is_somebody(context_switch.at)) {
		placed.running = host->running[event->cpu];
		siblings->deliver(siblings->context, &placed);
		return;
	}

	uint32_t cpu = first + context_switch.at.vcpu % host->count;
	placed.cpu = has_cpu(host, cpu) ? cpu : event->cpu;
	/* A switch names units, and a unit's first vCPU may be asleep. */
	bool names_units = xt_header_event(event->record[0]) == XT_EVENT_SWITCH;
	placed.running = names_units ? XT_NOBODY : context_switch.at;
	if (!names_units)
		host->running[placed.cpu] = context_switch.after;
	else
		placed.cpu = event->cpu;
	siblings->deliver(siblings->context, &placed);
}
