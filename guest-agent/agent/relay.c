/* Relaying a breakpoint's or a debugger's messages between home and the debug server. */
#include <sys/socket.h>

#include "formats/base/io.h"
#include "guest-agent/agent/serve.h"

enum {
	HOME_CHECK_MS = 1000,
	MAX_BACKLOG_BYTES = 2 * XT_WIRE_MAX_BODY_BYTES,
};

int xt_relay_receive_socket(int handoff)
{
	int socket;
	char unused;

	if (xt_receive_with_fds(handoff, &unused, 1, &socket, 1) == 0)
		return -EPIPE;
	return socket >= 0 ? socket : -EAGAIN;
}

static int connect_server(int handoff, struct xt_channel *server, struct xt_error *err)
{
	int ends[2] = { -1, -1 };

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return XT_FAIL_ERRNO(err, "no-process", "cannot make a socket");
	server->transport = xt_transport_of_socket(ends[0]);

	int result = xt_send_with_fds(handoff, "", 1, &ends[1], 1)
			     ? XT_FAIL_ERRNO(err, "no-process", "cannot reach the debug server")
			     : 0;
	xt_close(&ends[1]);
	return result;
}

/* Returns false once @from has closed, sent a bad message, or filled the backlog of @to. */
static bool pass_on(struct xt_channel *from, struct xt_channel *to)
{
	struct xt_wire_message message;
	struct xt_error unused;
	int result;

	while ((result = xt_channel_receive(from, &message, &unused)) == 0 &&
	       xt_channel_backlog(to) < MAX_BACKLOG_BYTES)
		xt_channel_send(to, message.type, message.body);
	xt_channel_flush(to);
	return result == -EAGAIN;
}

int xt_relay(const struct xt_serving *serving, struct xt_channel *home,
	     const struct xt_wire_message *first, struct xt_error *err)
{
	struct xt_channel server = { 0 };
	int result = connect_server(serving->handoff, &server, err);

	xt_channel_send(&server, first->type, first->body);
	while (!result && pass_on(home, &server) && pass_on(&server, home)) {
		struct pollfd polls[] = { xt_channel_pollfd(home),
					  xt_channel_pollfd(&server),
					  { serving->signals, POLLIN } };

		poll(polls, XT_COUNT(polls), HOME_CHECK_MS);
		if (polls[2].revents ||
		    (!polls[0].revents && serving->is_home_gone && !polls[1].revents &&
		     serving->is_home_gone(&home->transport)))
			break;
		if (polls[0].revents)
			xt_channel_wake(home);
	}
	xt_channel_close(&server);
	return result;
}
