#include "dom0/xen/domctl.h"

#include <string.h>

/* XEN_DOMCTL_INTERFACE_VERSION of each checked release, by the minor number of Xen 4. */
static const uint8_t checked_versions[] = {
	[13] = 0x12, [14] = 0x12, [15] = 0x13, [16] = 0x14, [17] = 0x15,
	[18] = 0x16, [19] = 0x17, [20] = 0x17, [21] = 0x17, [22] = 0x18,
};

/* Returns 0 unless both the running release and that of our headers are checked. */
static uint32_t find_checked_version(const struct xt_host *host)
{
	if (host->major != 4 || host->minor >= XT_COUNT(checked_versions) ||
	    !memchr(checked_versions, XEN_DOMCTL_INTERFACE_VERSION, sizeof(checked_versions)))
		return 0;
	return checked_versions[host->minor];
}

static int send_as(struct xt_xen *xen, uint32_t version, struct xen_domctl *shared)
{
	shared->interface_version = version;
	return xencall1(xc_interface_xcall_handle(xen->control), __HYPERVISOR_domctl,
			(uintptr_t)shared);
}

int xt_domctl(struct xt_xen *xen, struct xen_domctl *request)
{
	struct xen_domctl *shared = xt_sysctl_alloc(xen, sizeof(*shared));
	if (!shared)
		return -1;

	uint32_t version = find_checked_version(&xen->host) ?: XEN_DOMCTL_INTERFACE_VERSION;
	*shared = *request;
	int result = send_as(xen, version, shared);
	/* A development build may not have its release's version yet, but may have ours. */
	if (result < 0 && errno == EACCES && version != XEN_DOMCTL_INTERFACE_VERSION)
		result = send_as(xen, XEN_DOMCTL_INTERFACE_VERSION, shared);
	*request = *shared;
	xt_sysctl_free(xen, shared);
	return result < 0 ? -1 : 0;
}
