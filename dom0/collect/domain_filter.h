/*
 * Choosing records by domain, by the rule of the patched Xen's own filter
 *
 * Xen keeps the union of what all sessions want, and a stock Xen keeps everything, so each client
 * filters again. Most records do not name their domain: they belong to whoever the CPU's last
 * runstate record left running. While that is not known, they are kept.
 *
 * Under core scheduling it is never known. The last CPU of a core to enter the scheduler logs the
 * changes of all, so its siblings pass to another domain with no record in their own rings. Records
 * can give that away, but only after some have been dropped, so the caller asks Xen beforehand.
 */
#pragma once

#include "formats/xentrace/record.h"

enum {
	XT_MAX_CHOSEN_DOMAINS = 127,
	XT_DOMAIN_FIRST_RESERVED = 0x7ff0,
};

struct xt_domain_set {
	uint16_t count;
	uint16_t ids[XT_MAX_CHOSEN_DOMAINS];
};

bool xt_domain_set_add(struct xt_domain_set *set, uint32_t id); /* false if it is full */
void xt_domain_set_remove(struct xt_domain_set *set, uint32_t id);

struct xt_domain_filter {
	uint8_t chosen[(UINT16_MAX + 1) / 8];
	uint32_t cpu_count;
	bool has_core_scheduling;
	struct xt_filter_cpu {
		uint16_t domain; /* that it ran last, or XT_DOMAIN_UNKNOWN */
		uint16_t vcpu;
		bool is_occupied; /* by that vCPU, as a runstate record says */
	} cpus[];
};

/* It chooses nothing at first. The caller frees it. */
struct xt_domain_filter *xt_domain_filter_create(uint32_t cpu_count);
void xt_domain_filter_choose(struct xt_domain_filter *filter, const struct xt_domain_set *set);

/* Some records of @cpu are missing. */
void xt_domain_filter_forget(struct xt_domain_filter *filter, uint32_t cpu);

/* It must be shown every record of @cpu, in order, since it learns from them. */
bool xt_domain_filter_keeps(struct xt_domain_filter *filter, uint32_t cpu, const uint32_t *record);
