/* On which of a host's CPUs a node's event happened, by who Xen had running where. */
#pragma once

#include "dom0/state/event.h"

struct xt_cpu_lookup;

/* Before @whole_from_time, some CPU's records may be missing. NULL means no memory. */
struct xt_cpu_lookup *xt_cpu_lookup_create(uint64_t whole_from_time);
void xt_cpu_lookup_destroy(struct xt_cpu_lookup *lookup); /* accepts NULL */

/* As xt_merger_set_running(). */
void xt_cpu_lookup_set_running(struct xt_cpu_lookup *lookup, uint16_t cpu, struct xt_vcpu_id who);

/* For each of Xen's events. */
void xt_cpu_lookup_follow(struct xt_cpu_lookup *lookup, const struct xt_event *event);

/* For one of a node's. XT_NO_CPU if its vCPU is not known to be running. */
uint16_t xt_cpu_lookup_find_cpu(const struct xt_cpu_lookup *lookup, const struct xt_event *event);
