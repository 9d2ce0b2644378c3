#include "dom0/xen/xsm.h"

#include <unistd.h>
#include <xenevtchn.h>

#include "formats/xentrace/crash.h"

#define CONSOLE_BYTES (32 * XT_MIB)

enum xt_silo_mode xt_xsm_find_silo_mode(struct xt_xen *xen)
{
	struct xt_buffer console = { 0 };
	enum xt_silo_mode mode = XT_SILO_UNKNOWN;

	if (xt_xen_read_console(xen, CONSOLE_BYTES, &console) == 0) {
		struct xt_span text = { console.data, console.len };

		/* The version comes first, so while it remains nothing was overwritten. */
		if (xt_xen_log_has_line(text, "Initialising XSM SILO mode"))
			mode = XT_SILO_ON;
		else if (xt_xen_log_has_line(text, "Xen version "))
			mode = XT_SILO_OFF;
	}
	xt_buffer_release(&console);
	return mode;
}

bool xt_xsm_forbids_channel(struct xt_log *log, uint32_t domain)
{
	if (access("/dev/xen/evtchn", R_OK | W_OK))
		return false;

	xenevtchn_handle *channels = xenevtchn_open(&log->logger, 0);
	/* SILO says EPERM, and FLASK says EACCES. Closing the handle frees the port. */
	bool is_forbidden = channels && xenevtchn_bind_unbound_port(channels, domain) < 0 &&
			    (errno == EPERM || errno == EACCES);

	xenevtchn_close(channels);
	return is_forbidden;
}
