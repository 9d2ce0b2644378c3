#include "tests/unit/support/live.h"

struct made_record make_record(uint64_t tsc, uint32_t event, uint32_t word)
{
	return (struct made_record){ { XT_HEADER_HAS_TSC | 1 << 28 | event, tsc, tsc >> 32, word },
				     4 * sizeof(word) };
}

struct made_record make_change(uint64_t tsc, struct xt_vcpu_id who, enum xt_runstate from,
			       enum xt_runstate to)
{
	return make_record(tsc, XT_EVENT_RUNSTATE | from << 8 | to << 4,
			   (uint32_t)who.domain << 16 | who.vcpu);
}

struct made_record make_loss(uint64_t first_tsc, uint64_t end_tsc, uint32_t count)
{
	struct made_record made = { .len = XT_LOST_RECORD_BYTES };

	xt_loss_encode(made.words,
		       &(struct xt_loss){ count, { XT_DOMAIN_UNKNOWN, 0 }, first_tsc, end_tsc });
	return made;
}
