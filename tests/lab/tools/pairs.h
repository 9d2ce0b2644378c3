/* Two connected sockets of any protocol, on loopback. */
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/lab/tools/common.h"

struct protocol {
	const char *name;
	int family;
	int type;
	int number;
};

struct pair {
	int client;
	int server;
	bool is_stream;
};

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_un local;
};

static const struct protocol protocols[] = {
	{ "tcp4", AF_INET, SOCK_STREAM },	  { "tcp6", AF_INET6, SOCK_STREAM },
	{ "udp4", AF_INET, SOCK_DGRAM },	  { "udp6", AF_INET6, SOCK_DGRAM },
	{ "stream", AF_UNIX, SOCK_STREAM },	  { "datagram", AF_UNIX, SOCK_DGRAM },
	{ "seqpacket", AF_UNIX, SOCK_SEQPACKET }, { 0 },
};

static inline long must(long result, const char *what)
{
	if (result < 0)
		die(what);
	return result;
}

static inline const struct protocol *find_protocol(const char *name)
{
	for (const struct protocol *protocol = protocols; protocol->name; protocol++) {
		if (strcmp(protocol->name, name) == 0)
			return protocol;
	}
	die_of_usage("... tcp4|tcp6|udp4|udp6|stream|datagram|seqpacket");
}

static inline void set_option(int fd, int level, int name, int value)
{
	must(setsockopt(fd, level, name, &value, sizeof(value)), "setsockopt");
}

/* A Unix socket gets the abstract name "lab-PORT". */
static inline socklen_t make_address(int family, int port, union address *address)
{
	*address = (union address){ .local.sun_family = family };
	if (family == AF_UNIX)
		return offsetof(struct sockaddr_un, sun_path) + 1 +
		       sprintf(address->local.sun_path + 1, "lab-%d", port);
	address->v4.sin_port = htons(port);
	if (family == AF_INET)
		address->v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else
		address->v6.sin6_addr = in6addr_loopback;
	return sizeof(address->v6);
}

/* With a @port of 0 it is not bound. */
static inline int open_socket(const struct protocol *protocol, int port)
{
	int fd = (int)must(socket(protocol->family, protocol->type, protocol->number), "socket");
	union address address;

	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (protocol->family != AF_UNIX && protocol->type == SOCK_STREAM && !protocol->number)
		set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	if (port)
		must(bind(fd, &address.any, make_address(protocol->family, port, &address)),
		     "bind");
	return fd;
}

/* Connect @client to a new server at @port. */
static inline struct pair join(const struct protocol *protocol, int client, int port)
{
	struct pair pair = { client, open_socket(protocol, port), protocol->type == SOCK_STREAM };
	int listener = pair.server;
	union address address;

	if (protocol->type != SOCK_DGRAM)
		must(listen(listener, 1), "listen");
	must(connect(client, &address.any, make_address(protocol->family, port, &address)),
	     "connect");
	if (protocol->type != SOCK_DGRAM) {
		pair.server = (int)must(accept(listener, NULL, NULL), "accept");
		close(listener);
	}
	return pair;
}

static inline struct pair open_pair(const char *name, int port)
{
	const struct protocol *protocol = find_protocol(name);

	return join(protocol, open_socket(protocol, 0), port);
}

static inline void close_pair(struct pair pair)
{
	close(pair.client);
	close(pair.server);
}
