#include "guest-agent/agent/vchan.h"

#include <libxenvchan.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	REQUEST_RING_BYTES = 4096,
	/* With a control page each, 64 runs take 256 + 3 * 64 + 60 * 4 + 64 * 2 = 816 pages. */
	FIRST_RING_BYTES = 1024 * 1024,
	EARLY_RING_BYTES = 256 * 1024,
	EARLY_SLOTS = 4,
	LATE_RING_BYTES = 16 * 1024,
};

static struct libxenvchan *vchan_of(const struct xt_transport *transport)
{
	return ((struct xt_vchan *)transport->context)->vchan;
}

static ssize_t read_vchan(const struct xt_transport *transport, void *data, size_t len)
{
	return libxenvchan_read(vchan_of(transport), data, len);
}

static ssize_t write_vchan(const struct xt_transport *transport, const void *data, size_t len)
{
	return libxenvchan_write(vchan_of(transport), data, len);
}

static void acknowledge_vchan(const struct xt_transport *transport)
{
	libxenvchan_wait(vchan_of(transport));
}

/*
 * Linux forgets a program's event channels at a restore, and then hits a BUG() when their device is
 * closed, or unbinds whichever channel has the same port by then. Unmapping the control page drops
 * a reference to that port too. So after a restore only the rings are given back.
 */
static void close_vchan(const struct xt_transport *transport)
{
	struct xt_vchan *link = transport->context;
	struct libxenvchan *vchan = link->vchan;

	if (!xt_incarnation_has_ended(&link->incarnation)) {
		libxenvchan_close(vchan);
		return;
	}
	munmap(vchan->read.buffer, (size_t)1 << vchan->read.order);
	munmap(vchan->write.buffer, (size_t)1 << vchan->write.order);
	link->stale_fd = transport->fd;
}

int xt_vchan_serve(struct xt_vchan *link, int home, const char *path, size_t slot,
		   struct xt_transport *transport, struct xt_error *err)
{
	size_t bytes = !slot		    ? FIRST_RING_BYTES
		       : slot < EARLY_SLOTS ? EARLY_RING_BYTES
					    : LATE_RING_BYTES;

	*link = (struct xt_vchan){ .home = home,
				   .incarnation = xt_incarnation_find(),
				   .stale_fd = -1 };
	link->vchan = libxenvchan_server_init(NULL, home, path, REQUEST_RING_BYTES, bytes);
	if (!link->vchan)
		return XT_FAIL_ERRNO(err, "no-channel", "cannot grant the pages of a channel");
	link->vchan->blocking = 0;
	*transport = (struct xt_transport){
		.read = read_vchan,
		.write = write_vchan,
		.acknowledge = acknowledge_vchan,
		.close = close_vchan,
		.fd = libxenvchan_fd_for_select(link->vchan),
		.context = link,
	};
	return 0;
}

/*
 * A guest may not watch @releaseDomain. But Xen looks for the domain before it looks at the port,
 * so binding to port 0, which is reserved and always fails, tells whether the domain exists.
 */
bool xt_vchan_is_peer_gone(const struct xt_transport *transport)
{
	const struct xt_vchan *link = transport->context;

	if (xt_incarnation_has_ended(&link->incarnation))
		return true;
	return link->home && xenevtchn_bind_interdomain(link->vchan->event, link->home, 0) < 0 &&
	       errno == ESRCH;
}

int xt_vchan_check_devices(struct xt_error *err)
{
	static const char *const devices[] = { "evtchn", "gntalloc" };

	for (size_t i = 0; i < XT_COUNT(devices); i++) {
		char path[32];

		stpcpy(stpcpy(path, "/dev/xen/"), devices[i]);
		if (access(path, R_OK | W_OK))
			return XT_FAIL(
				err, ENODEV, "no-vchan",
				"cannot use %s (%m), so events go through xenstore, which is far slower; if this kernel has the module, run `modprobe xen-%s`",
				path, devices[i]);
	}
	return 0;
}
