/*
 * The running hypervisor
 *
 * This folder alone calls Xen's libraries. A handle works on any release: see sysctl.h and
 * domctl.h. Several threads may use one handle at once.
 */
#pragma once

#include "dom0/xen/log.h"
#include "formats/base/buffer.h"
#include "formats/base/cpuset.h"

struct xt_xen;

/* What does not change while Xen runs. */
struct xt_host {
	uint32_t major;
	uint32_t minor;
	char version[40];
	uint32_t cpu_count; /* ids, online or not */
	uint32_t cpu_khz;
	const char *scheduler; /* the default pool's; NULL if we do not know it */
	char cpu_vendor[13];   /* as CPUID spells it; empty on Arm */
	uint32_t features;     /* XT_FEATURE_*; 0 without xen-patches */
};

/* A failure names its cause: no Xen, not dom0, not root, a missing driver. */
int xt_xen_open(struct xt_log *log, struct xt_xen **out, struct xt_error *err);
void xt_xen_close(struct xt_xen *xen); /* accepts NULL */

const struct xt_host *xt_xen_borrow_host(const struct xt_xen *xen);

/* Whether some CPU pool is scheduled by whole cores or sockets. */
bool xt_xen_has_core_scheduling(struct xt_xen *xen);

/* Each CPU's time in the idle domain, or 0 for one that is offline. Returns 0 or -errno. */
int xt_xen_read_idle_ns(struct xt_xen *xen, uint64_t *idle_ns);

/* Returns 0 or -errno. */
int xt_xen_read_online_cpus(struct xt_xen *xen, struct xt_cpuset *cpus);

/* Append the last @limit bytes of the hypervisor's console. Returns 0 or -errno. */
int xt_xen_read_console(struct xt_xen *xen, size_t limit, struct xt_buffer *out);

/* The counter that stamps trace records, or false if this domain sees another one. */
bool xt_xen_read_host_tsc(struct xt_xen *xen, uint64_t *tsc);

/* Whether this domain's TSC is made from Xen's system time, and so drifts against the host's. */
bool xt_xen_emulates_our_tsc(void);

/* Offer this vCPU's CPU to another. Returns 0, or -1 with errno set. */
int xt_xen_yield(struct xt_xen *xen);
