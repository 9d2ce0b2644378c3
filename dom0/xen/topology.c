#include "dom0/xen/topology.h"

#include "dom0/xen/domain.h"
#include "dom0/xen/domctl.h"

#if defined(__x86_64__) || defined(__i386__)
#define TELLS_CORES true
#else
/* Xen on Arm puts every CPU in core 0 of socket 0. */
#define TELLS_CORES false
#endif

static void add_id(struct xt_buffer *list, uint32_t id, uint32_t invalid)
{
	if (list->len)
		xt_buffer_printf(list, ",");
	if (id == invalid)
		xt_buffer_printf(list, "-");
	else
		xt_buffer_printf(list, "%u", id);
}

/* cputopoinfo has one number and one layout from Xen 4.13 to 4.22. */
void xt_topology_read(struct xt_xen *xen, struct xt_topology *out)
{
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_cputopoinfo };
	struct xen_sysctl_cputopoinfo *info = &request.u.cputopoinfo;

	if (!xt_domains_are_readable(xen))
		return;

	xen_sysctl_cputopo_t *cpus = xt_sysctl_alloc(xen, xen->host.cpu_count * sizeof(*cpus));
	if (!cpus)
		return;
	info->num_cpus = xen->host.cpu_count;
	set_xen_guest_handle_raw(info->cputopo, cpus);

	uint32_t count = xt_sysctl(xen, &request) ? 0 : xt_min(info->num_cpus, xen->host.cpu_count);
	for (uint32_t cpu = 0; cpu < count; cpu++) {
		if (TELLS_CORES) {
			add_id(&out->sockets, cpus[cpu].socket, XEN_INVALID_SOCKET_ID);
			add_id(&out->cores, cpus[cpu].core, XEN_INVALID_CORE_ID);
		}
		add_id(&out->nodes, cpus[cpu].node, XEN_INVALID_NODE_ID);
	}
	xt_sysctl_free(xen, cpus);
}

uint64_t xt_topology_read_node_affinity(struct xt_xen *xen, uint32_t domain)
{
	struct xen_domctl request = { .cmd = XEN_DOMCTL_getnodeaffinity, .domain = domain };
	uint64_t *shared = xt_sysctl_alloc(xen, sizeof(*shared));

	if (!shared)
		return 0;
	/* Xen has at most 64 nodes, and runs only on little-endian machines. */
	request.u.nodeaffinity.nodemap.nr_bits = 64;
	set_xen_guest_handle_raw(request.u.nodeaffinity.nodemap.bitmap, (uint8_t *)shared);

	uint64_t nodes = xt_domctl(xen, &request) ? 0 : *shared;
	xt_sysctl_free(xen, shared);
	return nodes;
}
