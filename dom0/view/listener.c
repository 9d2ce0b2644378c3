#include "dom0/view/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/io.h"

enum {
	BACKLOG = 64,
};

static int open_socket(const struct addrinfo *address)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
			bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, BACKLOG)))
		xt_close(&fd);
	return fd;
}

static void describe(struct xt_view_listener *listener)
{
	union {
		struct sockaddr any;
		struct sockaddr_in four;
		struct sockaddr_in6 six;
	} own = { .six = { 0 } };

	getsockname(listener->socket, &own.any, &(socklen_t){ sizeof(own) });

	bool is_six = own.any.sa_family == AF_INET6;
	listener->port = ntohs(is_six ? own.six.sin6_port : own.four.sin_port);
	listener->is_loopback = is_six ? IN6_IS_ADDR_LOOPBACK(&own.six.sin6_addr)
				       : ntohl(own.four.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

int xt_view_listen(struct xt_view_listener *listener, const char *text, struct xt_error *err)
{
	struct xt_address *address = &listener->address;
	struct addrinfo *found = NULL;

	*address = (struct xt_address){ "127.0.0.1", text };
	if ((text[strspn(text, "0123456789")] && !xt_address_split(text, address)) ||
	    strtoull(address->port, NULL, 10) > UINT16_MAX)
		return XT_FAIL(
			err, EINVAL, "usage",
			"--listen: give a port, or an address such as 127.0.0.1:8080 or [::1]:8080");

	int cause = getaddrinfo(address->name, *address->port ? address->port : "0",
				&(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
	if (cause)
		return XT_FAIL(err, ENOENT, "cannot-listen", "cannot find %s: %s", address->name,
			       gai_strerror(cause));
	listener->socket = open_socket(found);
	if (listener->socket < 0)
		xt_error_set_errno(err, "cannot-listen", "--listen: cannot listen on %.300s", text);
	else
		describe(listener);
	freeaddrinfo(found);
	return listener->socket < 0 ? -EIO : 0;
}
