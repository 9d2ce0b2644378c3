#include "dom0/xen/xsm.h"

#include <string.h>
#include <unistd.h>
#include <xenevtchn.h>

#define CONSOLE_BYTES (32 * XT_MIB)
#define XEN_PREFIX "(XEN) "

/* Guests can print to the console too, but their lines have another prefix. */
static bool has_line(const char *console, const char *start)
{
	for (const char *line = console; *line; line += *line == '\n') {
		const char *end = strchrnul(line, '\n');

		if (strncmp(line, XEN_PREFIX, strlen(XEN_PREFIX)) == 0) {
			const char *text = line + strlen(XEN_PREFIX);
			const char *stamp_end = *text == '[' ? memchr(text, ']', end - text) : NULL;

			text = stamp_end ? stamp_end + 1 + (stamp_end[1] == ' ') : text;
			if (strncmp(text, start, strlen(start)) == 0)
				return true;
		}
		line = end;
	}
	return false;
}

enum xt_silo_mode xt_xsm_find_silo_mode(struct xt_xen *xen)
{
	struct xt_buffer console = { 0 };
	enum xt_silo_mode mode = XT_SILO_UNKNOWN;

	if (xt_xen_read_console(xen, CONSOLE_BYTES, &console) == 0) {
		const char *text = xt_buffer_borrow_text(&console);

		/* The version comes first, so nothing later has been overwritten while it remains.
		 */
		if (has_line(text, "Initialising XSM SILO mode"))
			mode = XT_SILO_ON;
		else if (has_line(text, "Xen version "))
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
