#include "dom0/xen/vchan.h"

#include <libxenvchan.h>

static ssize_t read_ring(const struct xt_transport *transport, void *data, size_t len)
{
	return libxenvchan_read(transport->context, data, len);
}

static ssize_t write_ring(const struct xt_transport *transport, const void *data, size_t len)
{
	return libxenvchan_write(transport->context, data, len);
}

static void acknowledge(const struct xt_transport *transport)
{
	libxenvchan_wait(transport->context);
}

static void close_ring(const struct xt_transport *transport)
{
	libxenvchan_close(transport->context);
}

int xt_vchan_connect(struct xt_log *log, uint32_t domain, const char *path,
		     struct xt_transport *transport)
{
	struct libxenvchan *vchan = libxenvchan_client_init(&log->logger, (int)domain, path);
	if (!vchan)
		return -1;

	/* Xen 4.17's library leaves it uninitialised. */
	vchan->blocking = 0;
	*transport = (struct xt_transport){
		read_ring, write_ring, acknowledge, close_ring, libxenvchan_fd_for_select(vchan),
		vchan
	};
	return 0;
}
