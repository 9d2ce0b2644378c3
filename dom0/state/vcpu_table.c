#include "dom0/state/vcpu_table.h"

#include "dom0/state/context_switch.h"

static size_t find_slot(const struct xt_vcpu_table *vcpu_table, struct xt_vcpu_id who)
{
	size_t slot = (who.domain * 0x9e3779b1U + who.vcpu * 0x85ebca6bU) >> 13;

	while (vcpu_table->places[slot] &&
	       !xt_is_same_vcpu(vcpu_table->vcpus[vcpu_table->places[slot] - 1], who))
		slot = (slot + 1) % XT_COUNT(vcpu_table->places);
	return slot;
}

bool xt_vcpu_table_has(const struct xt_vcpu_table *vcpu_table, struct xt_vcpu_id who)
{
	return vcpu_table->places[find_slot(vcpu_table, who)];
}

uint32_t xt_vcpu_table_enter(struct xt_vcpu_table *vcpu_table, struct xt_vcpu_id who)
{
	uint32_t *place = &vcpu_table->places[find_slot(vcpu_table, who)];

	if (!*place && who.vcpu < XT_MAX_VCPUS && xt_is_somebody(who) &&
	    vcpu_table->count < XT_VCPU_TABLE_MAX_VCPUS) {
		vcpu_table->vcpus[vcpu_table->count] = who;
		*place = ++vcpu_table->count;
	}
	return *place;
}
