#include "dom0/view/serve.h"

#include <ctype.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/view/server.h"
#include "formats/base/io.h"
#include "formats/base/signals.h"

enum {
	BACKLOG = 64,
};

struct listener {
	int socket;
	struct xt_address address;
	uint16_t port;
	bool is_loopback;
};

static int open_socket(const struct addrinfo *address)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
			bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, BACKLOG)))
		xt_close(&fd);
	return fd;
}

static void describe(struct listener *listener)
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

/* @text is "PORT", "ADDRESS" or "ADDRESS:PORT". With no port, any that is free is taken. */
static int open_listener(struct listener *listener, const char *text, struct xt_error *err)
{
	struct xt_address *address = &listener->address;
	struct addrinfo *found = NULL;

	*address = (struct xt_address){ "127.0.0.1", text };
	if ((text[strspn(text, XT_DIGITS)] && !xt_address_split(text, address)) ||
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

/* Returns 0, or -1 with errno set. With no events asked for, epoll reports only a closed end. */
static int watch_output(int stop_fd, int fd)
{
	struct stat file;

	if (fstat(fd, &file) || !(S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)))
		return 0;
	return epoll_ctl(stop_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ 0 });
}

/*
 * ssh gives a command no terminal, and then sends it no signal as the connection ends. It only
 * closes the command's pipes. A viewer that stayed would go on serving, perhaps as root.
 *
 * Through a ControlMaster, sshd closes only stdout. But so does a script that has read the address,
 * so stdout counts only where ssh may be its reader. sudo hides ssh's variables.
 */
static int watch_connection(int stop_fd)
{
	bool may_be_remote = (getenv("SSH_CONNECTION") || getenv("SUDO_USER")) &&
			     !getenv("SSH_TTY") && !isatty(STDERR_FILENO);

	return watch_output(stop_fd, STDERR_FILENO)
		       ?: may_be_remote ? watch_output(stop_fd, STDOUT_FILENO)
					: 0;
}

/* Make @stop_fd readable at a signal, or when the connection is gone. */
static int watch_for_stop(int stop_fd, int signals, struct xt_error *err)
{
	if (signals < 0)
		return signals;
	if (epoll_ctl(stop_fd, EPOLL_CTL_ADD, signals, &(struct epoll_event){ EPOLLIN }) ||
	    (!xt_is_under_nohup() && watch_connection(stop_fd)))
		return XT_FAIL_ERRNO(err, "no-signals", "cannot watch for signals");
	return 0;
}

static void print_filters(const struct xt_texts *filters)
{
	struct xt_buffer all = { 0 };

	for (size_t i = 0; i < filters->count; i++)
		xt_buffer_printf(&all, filters->count == 1 ? "%s%s" : "%s(%s)", i ? " && " : "",
				 filters->list[i]);
	printf("%s", all.len ? "#filter=" : "");
	for (size_t i = 0; i < all.len; i++)
		printf(isalnum(all.data[i]) ? "%c" : "%%%02X", all.data[i]);
	xt_buffer_release(&all);
}

static void announce(const struct listener *listener, const struct xt_guard *guard,
		     const struct xt_texts *filters, const struct xt_notes *notes)
{
	const char *name = listener->address.name;

	if (!listener->is_loopback)
		xt_note(notes, "not-loopback",
			"other machines can connect, and neither the token nor the trace is encrypted; an ssh tunnel is safer");
	printf(strchr(name, ':') ? "http://[%s]:%u/%s/" : "http://%s:%u/%s/", name, listener->port,
	       guard->token);
	print_filters(filters);
	putchar('\n');
	fflush(stdout);
}

int xt_viewer_serve(struct xt_viewer *viewer, const char *address, const struct xt_texts *filters,
		    const struct xt_notes *notes, struct xt_error *err)
{
	struct xt_server *server = NULL;
	struct listener listener;
	struct xt_guard guard;
	int stop_fd = epoll_create1(EPOLL_CLOEXEC);
	int signals = xt_signals_take(0, err);

	int result = watch_for_stop(stop_fd, signals, err) ?: xt_guard_init(&guard, listener.address.name, err)
			     ?: open_listener(&listener, address, err)
			     ?: xt_server_create(viewer, &guard, listener.socket, &server, err)
			     ?: xt_viewer_begin(viewer, notes, err);
	if (result == 0)
		announce(&listener, &guard, filters, notes);
	/* With --control, the page can go on to another trace. */
	while (result == 0 && xt_server_take_turn(server, stop_fd)) {
		if (viewer->reader.phase == XT_READER_FAILED && !viewer->dir)
			result = XT_FAIL(err, EIO, "not-open", "the viewer has no trace to show");
	}
	xt_server_destroy(server);
	xt_close(&stop_fd);
	xt_close(&signals);
	return result;
}
