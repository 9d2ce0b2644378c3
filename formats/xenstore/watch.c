#include "formats/xenstore/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <xen/io/xs_wire.h>

#include "formats/base/io.h"

enum {
	/* A guest that keeps writing must not keep us here. */
	MAX_READS = 16,
};

/* In libxenstore's order. Only the domain that runs xenstored has the socket. */
static int connect_xenstore(void)
{
	struct sockaddr_un address = { AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s",
		 getenv("XENSTORED_PATH") ?: "/run/xenstored/socket");
	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	xt_close(&fd);
	return open("/dev/xen/xenbus", O_RDWR | O_CLOEXEC | O_NONBLOCK);
}

static int request_watch(int fd, const char *path)
{
	struct {
		struct xsd_sockmsg header;
		char body[XENSTORE_PAYLOAD_MAX];
	} request = { { XS_WATCH } };

	request.header.len =
		snprintf(request.body, sizeof(request.body), "%.3000s%cxentrail", path, '\0') + 1;
	return xt_write_all(fd, &request, sizeof(request.header) + request.header.len);
}

int xt_xs_watch_open(const char *const *paths)
{
	int fd = connect_xenstore();

	for (; fd >= 0 && *paths; paths++) {
		if (request_watch(fd, *paths))
			xt_close(&fd);
	}
	return fd;
}

void xt_xs_watch_silence(int *fd)
{
	char unused[4096];

	for (int i = 0; *fd >= 0 && i < MAX_READS; i++) {
		ssize_t got = read(*fd, unused, sizeof(unused));

		if (got < 0 && (errno == EAGAIN || errno == EINTR))
			return;
		if (got <= 0)
			xt_close(fd);
	}
}
