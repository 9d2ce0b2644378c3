#include "guest-agent/agent/vchan.h"

#include <libxenvchan.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	REQUEST_RING_BYTES = 4096,
	/* With a control page each, 64 runs take 256 + 3 * 64 + 60 * 4 + 64 * 2 = 816 pages. */
	FIRST_RING_BYTES = 1024 * 1024,
	EARLY_RING_BYTES = 256 * 1024,
	EARLY_SLOTS = 4,
	LATE_RING_BYTES = 16 * 1024,
};

struct link {
	struct libxenvchan *vchan;
	int home;
};

static struct libxenvchan *vchan_of(const struct xt_transport *transport)
{
	return ((struct link *)transport->context)->vchan;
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

static void close_vchan(const struct xt_transport *transport)
{
	libxenvchan_close(vchan_of(transport));
	free(transport->context);
}

int xt_vchan_serve(int home, const char *path, size_t slot, struct xt_transport *transport,
		   struct xt_error *err)
{
	size_t bytes = !slot		    ? FIRST_RING_BYTES
		       : slot < EARLY_SLOTS ? EARLY_RING_BYTES
					    : LATE_RING_BYTES;
	struct link *link = calloc(1, sizeof(*link));

	if (!link)
		return XT_FAIL_MEMORY(err);
	link->home = home;
	link->vchan = libxenvchan_server_init(NULL, home, path, REQUEST_RING_BYTES, bytes);
	if (!link->vchan) {
		free(link);
		return XT_FAIL_ERRNO(err, "no-channel", "cannot grant the pages of a channel");
	}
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
	const struct link *link = transport->context;

	return xenevtchn_bind_interdomain(link->vchan->event, link->home, 0) < 0 && errno == ESRCH;
}

int xt_vchan_check_devices(struct xt_error *err)
{
	static const char *const devices[] = { "evtchn", "gntalloc" };

	for (size_t i = 0; i < XT_COUNT(devices); i++) {
		char path[32];

		stpcpy(stpcpy(path, "/dev/xen/"), devices[i]);
		if (access(path, R_OK | W_OK))
			return XT_FAIL(
				err, ENODEV, "no-xen",
				"cannot use %s: %m; run as root in a Xen domain, after `modprobe xen-%s`",
				path, devices[i]);
	}
	return 0;
}
