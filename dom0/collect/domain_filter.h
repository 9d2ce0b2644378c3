/*
 * Choosing records by domain, by the rule of the patched Xen's own filter
 *
 * Xen keeps the union of what all sessions want, and a stock Xen keeps everything, so each feed
 * filters again. Most records do not name their domain: they belong to whoever the CPU's last
 * runstate record left running. While that is not known, they are kept.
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
	uint16_t running[]; /* for each CPU, a domain or XT_DOMAIN_UNKNOWN */
};

/* It chooses nothing at first. The caller frees it. */
struct xt_domain_filter *xt_domain_filter_create(uint32_t cpu_count);
void xt_domain_filter_choose(struct xt_domain_filter *filter, const struct xt_domain_set *set);

/* It must be shown every record of @cpu, in order, since it learns from them. */
bool xt_domain_filter_keeps(struct xt_domain_filter *filter, uint32_t cpu, const uint32_t *record);
