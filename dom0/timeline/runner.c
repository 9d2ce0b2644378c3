#include "dom0/timeline/runner.h"

static struct xt_vcpu_id name_vcpu(uint32_t domain, uint32_t vcpu)
{
	return domain > XT_DOMAIN_IDLE || vcpu >= XT_MAX_VCPUS
		       ? XT_NOBODY
		       : (struct xt_vcpu_id){ domain, vcpu };
}

bool xt_handover_decode(const uint32_t *record, struct xt_handover *handover)
{
	uint32_t event = xt_header_event(record[0]);
	struct xt_transition transition;

	if (event == XT_EVENT_SWITCH || event == XT_EVENT_OLD_SWITCH) {
		const uint32_t *payload = xt_record_payload(record);

		if (xt_header_payload_words(record[0]) < 4)
			return false;
		handover->before = name_vcpu(payload[0], payload[1]);
		handover->at = handover->before;
		handover->after = name_vcpu(payload[2], payload[3]);
		return true;
	}
	/* A wake-up is logged by whichever CPU does the waking. */
	if (!xt_transition_decode(record, &transition) ||
	    (transition.from != XT_RUNNING && transition.to != XT_RUNNING))
		return false;

	handover->at = name_vcpu(transition.who.domain, transition.who.vcpu);
	handover->before = transition.from == XT_RUNNING ? handover->at : XT_NOBODY;
	handover->after = transition.to == XT_RUNNING ? handover->at : XT_NOBODY;
	return true;
}
