/*
 * One sysctl function, with two transports. Private to this folder.
 *
 * libxenctrl stamps each request with the interface version of the release that it was built
 * for, and any other Xen answers EACCES. Then we find the version that Xen accepts, and send
 * the same structures through libxencall. So a caller may rely only on fields that have not
 * moved between releases.
 */
#pragma once

#include <xencall.h>
#include <xenctrl.h>
#include <xenevtchn.h>

#include "dom0/xen/xen.h"

struct xt_xen {
	xc_interface *control;
	struct xt_log *log;
	uint32_t sysctl_version;
	struct xt_host host;
	xenevtchn_handle *events; /* while we hold VIRQ_TBUF */
};

/* Returns 0, or -1 with errno set. */
int xt_sysctl(struct xt_xen *xen, struct xen_sysctl *request);

/* Sets xen->sysctl_version. Returns 0, or -1 with errno set. */
int xt_sysctl_find_version(struct xt_xen *xen);

/* Zeroed memory that a request may point to, or NULL. */
void *xt_sysctl_alloc(struct xt_xen *xen, size_t len);
void xt_sysctl_free(struct xt_xen *xen, void *buffer);

const char *xt_scheduler_name(uint32_t id); /* or NULL */
