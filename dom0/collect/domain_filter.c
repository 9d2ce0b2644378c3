#include "dom0/collect/domain_filter.h"

#include <stdlib.h>
#include <string.h>

#include "formats/xentrace/classes.h"
#include "formats/xentrace/patches.h"

enum {
	CLASS_GEN = 0x001,
	CLASS_SCHED = 0x002,
	SUBCLASS_DOMOPS = 0x041000,
	SUBCLASS_LIFECYCLE = 0x042000,
	SUBCLASS_POWER = 0x801000,
	SUBCLASS_IRQ = 0x802000,
	EVENT_NMI = 0x804003,
};

/* The records that name their parties, and where, in 16-bit steps through the payload. */
static const struct {
	uint32_t event;
	uint8_t count;
	uint8_t places[3];
} parties[] = {
	{ 0x044001, 1, { 1 } },	      /* a wait for a device model begins */
	{ 0x044002, 1, { 1 } },	      /* and ends */
	{ 0x048001, 1, { 1 } },	      /* hypercall entry */
	{ 0x048002, 1, { 1 } },	      /* and return */
	{ 0x10f041, 2, { 0, 1 } },    /* grant map */
	{ 0x10f042, 2, { 0, 1 } },    /* unmap */
	{ 0x10f043, 3, { 0, 1, 2 } }, /* copy */
	{ 0x808001, 2, { 1, 5 } },    /* event-channel send */
	{ 0x808002, 2, { 1, 4 } },    /* delivery */
};

static bool set_has(const struct xt_domain_set *set, uint32_t id)
{
	for (size_t i = 0; i < set->count; i++) {
		if (set->ids[i] == id)
			return true;
	}
	return false;
}

bool xt_domain_set_add(struct xt_domain_set *set, uint32_t id)
{
	if (set_has(set, id))
		return true;
	if (set->count == XT_MAX_CHOSEN_DOMAINS)
		return false;
	set->ids[set->count++] = id;
	return true;
}

void xt_domain_set_remove(struct xt_domain_set *set, uint32_t id)
{
	for (size_t i = 0; i < set->count; i++) {
		if (set->ids[i] == id)
			set->ids[i] = set->ids[--set->count];
	}
}

struct xt_domain_filter *xt_domain_filter_create(uint32_t cpu_count)
{
	struct xt_domain_filter *filter =
		calloc(1, sizeof(*filter) + cpu_count * sizeof(filter->cpus[0]));
	if (!filter)
		return NULL;

	filter->cpu_count = cpu_count;
	for (uint32_t cpu = 0; cpu < cpu_count; cpu++)
		xt_domain_filter_forget(filter, cpu);
	return filter;
}

void xt_domain_filter_forget(struct xt_domain_filter *filter, uint32_t cpu)
{
	filter->cpus[cpu] = (struct xt_filter_cpu){ XT_DOMAIN_UNKNOWN };
}

void xt_domain_filter_choose(struct xt_domain_filter *filter, const struct xt_domain_set *set)
{
	memset(filter->chosen, 0, sizeof(filter->chosen));
	for (size_t i = 0; i < set->count; i++)
		filter->chosen[set->ids[i] / 8] |= 1U << set->ids[i] % 8;
}

static bool is_chosen(const struct xt_domain_filter *filter, uint16_t domain)
{
	return filter->chosen[domain / 8] >> domain % 8 & 1;
}

/* Beyond the record's end it is XT_DOMAIN_UNKNOWN. */
static uint16_t read_half(const uint32_t *record, uint32_t place)
{
	if (place / 2 >= xt_header_payload_words(record[0]))
		return XT_DOMAIN_UNKNOWN;
	return xt_record_payload(record)[place / 2] >> 16 * (place % 2);
}

/* A CPU that logs only for itself runs its own idle vCPU, and one vCPU at a time. */
static bool is_for_sibling(const struct xt_filter_cpu *state, uint32_t cpu,
			   const struct xt_transition *transition)
{
	if (transition->who.domain == XT_DOMAIN_IDLE && transition->who.vcpu != cpu)
		return true;
	return state->is_occupied &&
	       (state->domain != transition->who.domain || state->vcpu != transition->who.vcpu);
}

static void follow(struct xt_domain_filter *filter, uint32_t cpu,
		   const struct xt_transition *transition)
{
	struct xt_filter_cpu *state = &filter->cpus[cpu];

	/* A wake-up is logged by whichever CPU does the waking. */
	if (transition->from != XT_RUNNING && transition->to != XT_RUNNING)
		return;
	filter->has_core_scheduling |= is_for_sibling(state, cpu, transition);
	if (transition->to == XT_RUNNING)
		*state = (struct xt_filter_cpu){ transition->who.domain, transition->who.vcpu,
						 true };
	else
		state->is_occupied = false;
}

static void learn(struct xt_domain_filter *filter, uint32_t cpu, const uint32_t *record)
{
	struct xt_transition transition;
	struct xt_loss loss;

	if (xt_transition_decode(record, &transition)) {
		follow(filter, cpu, &transition);
	} else if (xt_loss_decode(record, &loss)) {
		filter->cpus[cpu] = (struct xt_filter_cpu){ loss.running.domain };
	} else if (xt_header_event(record[0]) == XT_EVENT_VCPU_STATE &&
		   read_half(record, 2) == XT_RUNNING) {
		uint16_t its_cpu = read_half(record, 3);

		/* It may be in another CPU's ring, so what that CPU has said itself counts more. */
		if (its_cpu < filter->cpu_count &&
		    filter->cpus[its_cpu].domain == XT_DOMAIN_UNKNOWN)
			filter->cpus[its_cpu].domain = read_half(record, 1);
	}
}

bool xt_domain_filter_keeps(struct xt_domain_filter *filter, uint32_t cpu, const uint32_t *record)
{
	uint32_t event = xt_header_event(record[0]);
	uint32_t subclass = event & XT_MASK_ALL;

	if (event >> 16 == CLASS_GEN || event >> 16 == CLASS_SCHED) {
		learn(filter, cpu, record);
		return true;
	}
	if (subclass == SUBCLASS_DOMOPS || subclass == SUBCLASS_LIFECYCLE ||
	    subclass == SUBCLASS_POWER || subclass == SUBCLASS_IRQ || event == EVENT_NMI)
		return true;

	for (size_t i = 0; i < XT_COUNT(parties); i++) {
		if (parties[i].event != event)
			continue;
		for (size_t party = 0; party < parties[i].count; party++) {
			if (is_chosen(filter, read_half(record, parties[i].places[party])))
				return true;
		}
		return false;
	}

	uint16_t running = filter->cpus[cpu].domain;
	return filter->has_core_scheduling || running == XT_DOMAIN_UNKNOWN ||
	       is_chosen(filter, running);
}
