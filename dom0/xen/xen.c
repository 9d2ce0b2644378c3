#include "dom0/xen/xen.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xen/features.h>

#if defined(__x86_64__) || defined(__i386__)
#define ON_X86 1
#include <cpuid.h>
#endif

#include "dom0/xen/domain.h"
#include "dom0/xen/sysctl.h"
#include "dom0/xen/tbuf.h"
#include "formats/base/io.h"

static bool runs_under_xen(void)
{
	char type[64];

	return xt_read_word("/sys/hypervisor/type", type) && strcmp(type, "xen") == 0;
}

static bool is_known_to_be_a_guest(void)
{
	char features[64];

	return xt_read_word("/sys/hypervisor/properties/features", features) &&
	       !(strtoull(features, NULL, 16) >> XENFEAT_dom0 & 1);
}

/* All of these causes reach us as ENOENT, EACCES or EPERM. */
static int explain_refusal(int code, bool device_opened, struct xt_error *err)
{
	if (!runs_under_xen())
		return XT_FAIL(
			err, ENODEV, "no-xen",
			"this machine is not running under Xen; record in dom0 of a Xen host");
	if (is_known_to_be_a_guest())
		return XT_FAIL(
			err, EPERM, "not-dom0",
			"this is a guest, and only dom0 may read Xen's trace buffers; record in the host's dom0");
	if (geteuid() != 0)
		return XT_FAIL(
			err, EACCES, "not-root",
			"only root may read Xen's trace buffers; run this as root, or through sudo");
	if (!device_opened)
		return XT_FAIL(
			err, ENODEV, "no-driver",
			"cannot open /dev/xen/privcmd: %s; load its driver with `modprobe xen-privcmd`",
			strerror(code));
	if (code == EACCES)
		return XT_FAIL(
			err, EACCES, "xen-refused",
			"Xen accepts none of our sysctl versions; this needs Xen 4.11 or later, and an XSM policy that allows physinfo");
	return XT_FAIL(
		err, EIO, "xen-refused",
		"Xen refuses requests from this domain: %s; check the XSM policy and kernel lockdown",
		strerror(code));
}

static void read_cpu_vendor(struct xt_host *host)
{
#ifdef ON_X86
	unsigned int highest_leaf;
	unsigned int name[3];

	__cpuid(0, highest_leaf, name[0], name[2], name[1]);
	memcpy(host->cpu_vendor, name, sizeof(name));
#else
	host->cpu_vendor[0] = '\0';
#endif
}

static int read_host(struct xt_xen *xen, struct xt_error *err)
{
	struct xt_host *host = &xen->host;
	struct xen_sysctl machine = { .cmd = XEN_SYSCTL_physinfo };
	struct xen_sysctl scheduler = { .cmd = XEN_SYSCTL_sched_id };
	xen_extraversion_t extra = "";

	int version = xc_version(xen->control, XENVER_version, NULL);
	if (version < 0 || xt_sysctl(xen, &machine))
		return XT_FAIL_ERRNO(err, "xen-refused", "cannot ask Xen about this host");
	if (machine.u.physinfo.max_cpu_id >= XT_MAX_CPUS)
		return XT_FAIL(err, E2BIG, "limit",
			       "this host has CPU ids up to %u; the limit is %d CPUs",
			       machine.u.physinfo.max_cpu_id, XT_MAX_CPUS);
	host->cpu_count = machine.u.physinfo.max_cpu_id + 1;
	host->cpu_khz = machine.u.physinfo.cpu_khz;

	host->major = version >> 16;
	host->minor = version & 0xffff;
	xc_version(xen->control, XENVER_extraversion, extra);
	snprintf(host->version, sizeof(host->version), "%u.%u%.*s", host->major, host->minor,
		 (int)sizeof(extra), extra);
	if (xt_sysctl(xen, &scheduler) == 0)
		host->scheduler = xt_scheduler_name(scheduler.u.sched_id.sched_id);
	read_cpu_vendor(host);
	host->features = xt_tbuf_read_features(xen);
	return 0;
}

int xt_xen_open(struct xt_log *log, struct xt_xen **out, struct xt_error *err)
{
	struct xt_xen *xen = calloc(1, sizeof(*xen));
	if (!xen)
		return XT_FAIL_MEMORY(err);

	int result;
	xen->log = log;
	xen->control = xc_interface_open(&log->logger, NULL, 0);
	if (!xen->control || xt_sysctl_find_version(xen))
		result = explain_refusal(errno, xen->control != NULL, err);
	else
		result = read_host(xen, err);
	if (result) {
		xt_xen_close(xen);
		return result;
	}

	xt_log_log(log, XTL_DETAIL, "Xen %s accepts sysctl version 0x%x, through %s",
		   xen->host.version, xen->sysctl_version,
		   xen->sysctl_version == XEN_SYSCTL_INTERFACE_VERSION ? "libxenctrl"
								       : "libxencall");
	*out = xen;
	return 0;
}

void xt_xen_close(struct xt_xen *xen)
{
	if (!xen)
		return;
	xenevtchn_close(xen->events);
	if (xen->control)
		xc_interface_close(xen->control);
	free(xen);
}

const struct xt_host *xt_xen_borrow_host(const struct xt_xen *xen)
{
	return &xen->host;
}

int xt_xen_read_idle_ns(struct xt_xen *xen, uint64_t *idle_ns)
{
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_getcpuinfo };
	xen_sysctl_cpuinfo_t *cpus = xt_sysctl_alloc(xen, xen->host.cpu_count * sizeof(*cpus));
	if (!cpus)
		return -ENOMEM;

	request.u.getcpuinfo.max_cpus = xen->host.cpu_count;
	set_xen_guest_handle_raw(request.u.getcpuinfo.info, cpus);
	int result = xt_sysctl(xen, &request) ? -errno : 0;
	for (uint32_t cpu = 0; cpu < xen->host.cpu_count; cpu++)
		idle_ns[cpu] = cpus[cpu].idletime;
	xt_sysctl_free(xen, cpus);
	return result;
}

int xt_xen_read_online_cpus(struct xt_xen *xen, struct xt_cpuset *cpus)
{
	uint64_t idle_ns[XT_MAX_CPUS] = { 0 };
	int result = xt_xen_read_idle_ns(xen, idle_ns);

	*cpus = (struct xt_cpuset){ 0 };
	for (uint32_t cpu = 0; result == 0 && cpu < xen->host.cpu_count; cpu++) {
		if (idle_ns[cpu])
			xt_cpuset_add(cpus, cpu);
	}
	return result;
}

int xt_xen_read_console(struct xt_xen *xen, size_t limit, struct xt_buffer *out)
{
	enum {
		PIECE_BYTES = 32 * 1024,
		/* Xen keeps printing while we read, so the end may never come. */
		MAX_PIECES = 1024,
	};
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_readconsole };
	struct xen_sysctl_readconsole *read = &request.u.readconsole;
	struct xt_buffer end = { 0 };
	int result = 0;

	char *piece = xt_sysctl_alloc(xen, PIECE_BYTES);
	if (!piece)
		return -ENOMEM;
	set_xen_guest_handle_raw(read->buffer, piece);
	for (int pieces = 0; pieces < MAX_PIECES; pieces++) {
		read->count = PIECE_BYTES;
		if (xt_sysctl(xen, &request)) {
			result = -errno;
			break;
		}
		xt_buffer_add(&end, piece, read->count);
		xt_buffer_consume(&end, end.len - xt_min(end.len, limit));
		if (read->count < PIECE_BYTES)
			break;
		read->incremental = 1;
	}
	xt_sysctl_free(xen, piece);
	xt_buffer_add(out, end.data, end.len);
	xt_buffer_release(&end);
	return result;
}

bool xt_xen_read_host_tsc(struct xt_xen *xen, uint64_t *tsc)
{
	*tsc = 0;
#ifdef ON_X86
	struct xt_domain dom0;

	/* A PVH dom0's counter has an offset; see host_clock.h. */
	if (xt_domain_find(xen, 0, &dom0) == 0 && dom0.id == 0 && !dom0.is_hvm)
		*tsc = __builtin_ia32_rdtsc();
#else
	(void)xen;
#endif
	return *tsc != 0;
}

bool xt_xen_emulates_our_tsc(void)
{
	unsigned int flags[4] = { 0 };

#ifdef ON_X86
	/* dom0 has no Viridian leaves, so Xen's come first. */
	__cpuid_count(0x40000003, 0, flags[0], flags[1], flags[2], flags[3]);
#endif
	return flags[0] & 1;
}

int xt_xen_yield(struct xt_xen *xen)
{
	return xencall2(xc_interface_xcall_handle(xen->control), __HYPERVISOR_sched_op,
			SCHEDOP_yield, 0);
}
