#include "dom0/state/context_switch.h"

static struct xt_vcpu_id name_vcpu(uint32_t domain, uint32_t vcpu)
{
	return domain > XT_DOMAIN_IDLE || vcpu >= XT_MAX_VCPUS
		       ? XT_NOBODY
		       : (struct xt_vcpu_id){ domain, vcpu };
}

bool xt_context_switch_decode(const uint32_t *record, struct xt_context_switch *context_switch)
{
	uint32_t event = xt_header_event(record[0]);
	struct xt_transition transition;

	if (event == XT_EVENT_SWITCH || event == XT_EVENT_OLD_SWITCH) {
		const uint32_t *payload = xt_record_payload(record);

		if (xt_header_payload_words(record[0]) < 4)
			return false;
		context_switch->before = name_vcpu(payload[0], payload[1]);
		context_switch->at = context_switch->before;
		context_switch->after = name_vcpu(payload[2], payload[3]);
		return true;
	}
	/* A wake-up is logged by whichever CPU does the waking. */
	if (!xt_transition_decode(record, &transition) ||
	    (transition.from != XT_RUNNING && transition.to != XT_RUNNING))
		return false;

	context_switch->at = name_vcpu(transition.who.domain, transition.who.vcpu);
	context_switch->before = transition.from == XT_RUNNING ? context_switch->at : XT_NOBODY;
	context_switch->after = transition.to == XT_RUNNING ? context_switch->at : XT_NOBODY;
	return true;
}
