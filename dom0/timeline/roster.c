#include "dom0/timeline/roster.h"

#include "dom0/timeline/runner.h"

static size_t find_slot(const struct xt_roster *roster, struct xt_vcpu_id who)
{
	size_t slot = (who.domain * 0x9e3779b1U + who.vcpu * 0x85ebca6bU) >> 13;

	while (roster->places[slot] &&
	       !xt_is_same_vcpu(roster->vcpus[roster->places[slot] - 1], who))
		slot = (slot + 1) % XT_COUNT(roster->places);
	return slot;
}

bool xt_roster_has(const struct xt_roster *roster, struct xt_vcpu_id who)
{
	return roster->places[find_slot(roster, who)];
}

uint32_t xt_roster_enter(struct xt_roster *roster, struct xt_vcpu_id who)
{
	uint32_t *place = &roster->places[find_slot(roster, who)];

	if (!*place && who.vcpu < XT_MAX_VCPUS && xt_is_somebody(who) &&
	    roster->count < XT_ROSTER_MAX_VCPUS) {
		roster->vcpus[roster->count] = who;
		*place = ++roster->count;
	}
	return *place;
}
