#include "dom0/state/vcpu_table.h"

#include "dom0/state/context_switch.h"

uint32_t xt_vcpu_table_add(struct xt_vcpu_table *table, struct xt_vcpu_id who, bool *oom)
{
	union xt_hash_value next = { table->numbers.count + 1 };

	if (who.vcpu >= XT_MAX_VCPUS || !xt_is_somebody(who) ||
	    next.number > XT_VCPU_TABLE_MAX_VCPUS)
		return 0;
	if (xt_hash_map_add(&table->numbers, XT_VCPU_KEY(who), next))
		return next.number;
	*oom = true;
	return 0;
}

void xt_vcpu_table_release(struct xt_vcpu_table *table)
{
	if (table)
		xt_hash_map_release(&table->numbers);
}
