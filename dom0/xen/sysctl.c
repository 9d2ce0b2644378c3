#include "dom0/xen/sysctl.h"

#include <string.h>

enum {
	/* Xen 4.11's, the oldest whose structures were compared with ours. */
	OLDEST_SYSCTL_VERSION = 0x11,
	NEWEST_SYSCTL_VERSION_TRIED = 0x3f,
};

void *xt_sysctl_alloc(struct xt_xen *xen, size_t len)
{
	void *buffer = xencall_alloc_buffer(xc_interface_xcall_handle(xen->control), len);

	return buffer ? memset(buffer, 0, len) : NULL;
}

void xt_sysctl_free(struct xt_xen *xen, void *buffer)
{
	int saved = errno;

	xencall_free_buffer(xc_interface_xcall_handle(xen->control), buffer);
	errno = saved;
}

static int send_through_xencall(struct xt_xen *xen, struct xen_sysctl *request)
{
	/* The spare room is for a release whose request is longer than ours. */
	struct xen_sysctl *shared = xt_sysctl_alloc(xen, 8 * sizeof(*request));
	if (!shared)
		return -1;

	*shared = *request;
	shared->interface_version = xen->sysctl_version;
	int result = xencall1(xc_interface_xcall_handle(xen->control), __HYPERVISOR_sysctl,
			      (uintptr_t)shared);
	*request = *shared;
	xt_sysctl_free(xen, shared);
	return result;
}

int xt_sysctl(struct xt_xen *xen, struct xen_sysctl *request)
{
	int result = xen->sysctl_version == XEN_SYSCTL_INTERFACE_VERSION
			     ? xc_sysctl(xen->control, request)
			     : send_through_xencall(xen, request);

	return result < 0 ? -1 : 0;
}

static int try_version(struct xt_xen *xen, uint32_t version)
{
	struct xen_sysctl harmless = { .cmd = XEN_SYSCTL_physinfo };

	xen->sysctl_version = version;
	return xt_sysctl(xen, &harmless);
}

int xt_sysctl_find_version(struct xt_xen *xen)
{
	int result = try_version(xen, XEN_SYSCTL_INTERFACE_VERSION);

	for (uint32_t version = OLDEST_SYSCTL_VERSION;
	     result && errno == EACCES && version <= NEWEST_SYSCTL_VERSION_TRIED; version++)
		result = try_version(xen, version);
	return result;
}

const char *xt_scheduler_name(uint32_t id)
{
	switch (id) {
	case XEN_SCHEDULER_CREDIT:
		return "credit";
	case XEN_SCHEDULER_CREDIT2:
		return "credit2";
	case XEN_SCHEDULER_ARINC653:
		return "arinc653";
	case XEN_SCHEDULER_RTDS:
		return "rtds";
	case XEN_SCHEDULER_NULL:
		return "null";
	default:
		return NULL;
	}
}
