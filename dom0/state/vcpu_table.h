/* The vCPU table: numbers for vCPUs, in the order in which they are met. */
#pragma once

#include "formats/xentrace/record.h"

enum {
	/* Far more than a host can run. It bounds the memory that a damaged trace can claim. */
	XT_VCPU_TABLE_MAX_VCPUS = 256 * 1024,
};

/* Start it zeroed, with calloc(): few of its pages are ever touched. */
struct xt_vcpu_table {
	uint32_t count;
	struct xt_vcpu_id vcpus[XT_VCPU_TABLE_MAX_VCPUS];
	uint32_t places[2 * XT_VCPU_TABLE_MAX_VCPUS]; /* open addressing */
};

/* The place of @who, from 1, which is the next one if it is new; 0 if it is beyond a limit. */
uint32_t xt_vcpu_table_enter(struct xt_vcpu_table *vcpu_table, struct xt_vcpu_id who);
bool xt_vcpu_table_has(const struct xt_vcpu_table *vcpu_table, struct xt_vcpu_id who);
