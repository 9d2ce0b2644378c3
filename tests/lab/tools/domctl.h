/* libxenctrl sends domctls only to its own release, and the lab boots others too. */
#pragma once

#include <xencall.h>
#include <xenctrl.h>

#include "common.h"

/* For a command that has no arguments. Xen refuses a wrong version before it does anything. */
static inline void send_domctl(domid_t domain, uint32_t command)
{
	xencall_handle *xen = xencall_open(NULL, 0);
	struct xen_domctl *request = xen ? xencall_alloc_buffer(xen, sizeof(*request)) : NULL;

	if (!request)
		die("Xen");
	*request = (struct xen_domctl){ command, XEN_DOMCTL_INTERFACE_VERSION, domain };
	while (xencall1(xen, __HYPERVISOR_domctl, (uintptr_t)request)) {
		if (errno != EACCES || ++request->interface_version > UINT8_MAX)
			die("domctl");
	}
	xencall_free_buffer(xen, request);
	xencall_close(xen);
}
