/*
 * Whether Xen schedules single CPUs, or whole cores or sockets
 *
 * Since 4.15 each pool has its own granularity, which only hypfs shows. Without that, all pools
 * have the one from the command line.
 */
#include <string.h>

#include "dom0/xen/sysctl.h"

#include <xen/hypfs.h>

struct hypfs_read {
	char path[64];
	struct xen_hypfs_direntry entry;
	char contents[32];
};

/* Returns 1 if the pool's granularity is more than a CPU, 0 if not, and -1 if Xen does not say. */
static int read_pool(struct xt_xen *xen, uint32_t pool)
{
	struct hypfs_read *shared = xt_sysctl_alloc(xen, sizeof(*shared));
	if (!shared)
		return -1;

	int len = snprintf(shared->path, sizeof(shared->path), "/cpupool/%u/sched-gran", pool);
	int result = xencall5(xc_interface_xcall_handle(xen->control), __HYPERVISOR_hypfs_op,
			      XEN_HYPFS_OP_read, (uintptr_t)shared->path, len + 1,
			      (uintptr_t)&shared->entry,
			      sizeof(shared->entry) + sizeof(shared->contents) - 1);
	result = result < 0 ? -1 : strcmp(shared->contents, "cpu") != 0;
	xt_sysctl_free(xen, shared);
	return result;
}

static bool read_command_line(struct xt_xen *xen)
{
	static const char option[] = "sched-gran=";
	char line[sizeof(xen_commandline_t) + 1] = "";
	bool is_coarse = false;

	xc_version(xen->control, XENVER_commandline, line);
	for (const char *at = line; (at = strstr(at, option)); at++)
		is_coarse = strncmp(at + strlen(option), "cpu", strlen("cpu")) != 0;
	return is_coarse;
}

bool xt_xen_has_core_scheduling(struct xt_xen *xen)
{
	int result = read_pool(xen, 0);

	if (result < 0)
		return read_command_line(xen);

	/* Asked for an id that no pool has, Xen gives the next pool. */
	for (uint32_t pool = 0; result <= 0 && pool < UINT32_MAX;) {
		struct xen_sysctl request = {
			.cmd = XEN_SYSCTL_cpupool_op,
			.u.cpupool_op = { .op = XEN_SYSCTL_CPUPOOL_OP_INFO,
					  .cpupool_id = pool + 1 },
		};

		if (xt_sysctl(xen, &request))
			break;
		pool = request.u.cpupool_op.cpupool_id;
		result = read_pool(xen, pool);
	}
	return result > 0;
}
