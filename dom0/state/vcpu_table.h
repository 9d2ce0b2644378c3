/* The vCPU table: numbers for vCPUs, from 1, in the order in which they are met. */
#pragma once

#include "formats/base/hash_map.h"
#include "formats/xentrace/record.h"

enum {
	/* Far more than a host can run. It bounds the memory that a damaged trace can claim. */
	XT_VCPU_TABLE_MAX_VCPUS = 256 * 1024,
};

/* Start it zeroed. */
struct xt_vcpu_table {
	struct xt_hash_map numbers;
};

#define XT_VCPU_KEY(who) XT_HASH_KEY((uint32_t)(who).vcpu << 16 | (who).domain)

/* The slow part of xt_vcpu_table_enter(). */
uint32_t xt_vcpu_table_add(struct xt_vcpu_table *table, struct xt_vcpu_id who, bool *oom);

/* The number of @who, which is the next one if it is new. 0 beyond a limit, or with @oom set. */
static inline uint32_t xt_vcpu_table_enter(struct xt_vcpu_table *table, struct xt_vcpu_id who,
					   bool *oom)
{
	const union xt_hash_value *value = xt_hash_map_find(&table->numbers, XT_VCPU_KEY(who));

	return value ? value->number : xt_vcpu_table_add(table, who, oom);
}

static inline bool xt_vcpu_table_has(const struct xt_vcpu_table *table, struct xt_vcpu_id who)
{
	return xt_hash_map_find(&table->numbers, XT_VCPU_KEY(who));
}

/* The table is then empty and ready again. Accepts NULL. */
void xt_vcpu_table_release(struct xt_vcpu_table *table);
