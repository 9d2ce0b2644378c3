#include "dom0/live/live_host.h"

#include <sys/utsname.h>

#include "formats/base/clock.h"

struct xt_traced_host xt_live_host_describe(const struct xt_xen *xen)
{
	const struct xt_host *facts = xt_xen_borrow_host(xen);
	uint32_t release = XT_RELEASE(facts->major, facts->minor);
	struct xt_platform platform = { release, release, .long_bytes = 8, .word_bytes = 4 };
	struct xt_error ignored;
	struct utsname machine;

	xt_parse_vendor(facts->cpu_vendor, &platform.vendor, &ignored);
	if (uname(&machine) == 0 && strncmp(machine.machine, "armv7", 5) == 0)
		platform.long_bytes = 4;
	return (struct xt_traced_host){ .cpu_count = facts->cpu_count,
					.cpu_khz = facts->cpu_khz,
					.platform = platform };
}

int xt_live_host_watch_domains(struct xt_live_host *host, struct xt_xen *xen,
			       const struct xt_notes *notes, struct xt_error *err)
{
	host->metadata = xt_metadata_create(NULL, NULL);
	if (!host->metadata)
		return XT_FAIL_MEMORY(err);

	struct xt_domain_watch_options options = { xen, host->metadata, *notes };
	return xt_domain_watch_start(&options, &host->domain_watch, err);
}

void xt_live_host_update_domains(struct xt_live_host *host)
{
	struct xt_buffer records = { 0 };

	if (host->metadata &&
	    xt_metadata_encode(host->metadata, UINT64_MAX, false, &records) != host->edition) {
		host->edition = xt_metadata_encode(host->metadata, 0, true, &records);
		xt_live_trace_set_domains(host->trace, &records);
	}
	xt_buffer_release(&records);
}

void xt_live_host_wait(struct xt_live_host *host, int fd, uint64_t interval_ns,
		       uint64_t deadline_ns)
{
	struct pollfd fds[1 + XT_RING_CLIENT_FDS] = { { fd, POLLIN, 0 } };
	uint64_t now_ns = xt_monotonic_ns();

	if (now_ns - host->asked_ns >= interval_ns) {
		host->asked_ns = now_ns;
		if (host->ring_client)
			xt_ring_client_ask(host->ring_client);
	}
	if (host->ring_client)
		xt_ring_client_fill_poll(host->ring_client, fds + 1);
	poll(fds, host->ring_client ? XT_COUNT(fds) : 1,
	     xt_poll_timeout_ms(xt_min(deadline_ns, host->asked_ns + interval_ns)));
}

int xt_live_host_read(struct xt_live_host *host, bool drains, struct xt_error *err)
{
	return (drains ? xt_ring_client_drain : xt_ring_client_read)(
		host->ring_client, xt_live_trace_add_window, host->trace, err);
}

void xt_live_host_leave_rings(struct xt_live_host *host)
{
	xt_ring_client_close(host->ring_client);
	host->ring_client = NULL;
}

bool xt_live_host_release(struct xt_live_host *host)
{
	xt_live_host_leave_rings(host);
	if (!xt_domain_watch_stop(host->domain_watch))
		return false;
	xt_metadata_destroy(host->metadata);
	return true;
}
