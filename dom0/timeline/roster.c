#include "dom0/timeline/roster.h"

#include "dom0/timeline/runner.h"

uint32_t xt_roster_enter(struct xt_roster *roster, struct xt_vcpu_id who)
{
	size_t slot = (who.domain * 0x9e3779b1U + who.vcpu * 0x85ebca6bU) >> 13;
	uint32_t *place = &roster->places[slot % XT_COUNT(roster->places)];

	while (*place && !xt_is_same_vcpu(roster->vcpus[*place - 1], who))
		place = &roster->places[++slot % XT_COUNT(roster->places)];
	if (!*place && who.vcpu < XT_MAX_VCPUS && xt_is_somebody(who) &&
	    roster->count < XT_ROSTER_MAX_VCPUS) {
		roster->vcpus[roster->count] = who;
		*place = ++roster->count;
	}
	return *place;
}
