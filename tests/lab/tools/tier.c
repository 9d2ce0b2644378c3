/*
 * lab-tier [OPTION...] [ADDRESS PORT]: a tier of a service whose messages say which they are.
 *
 * With -l alone it answers requests, with an address alone it makes them, and with both it passes
 * them on, and their answers back. A message is some cells, and no cell is ever sent twice. So the
 * payloads of a recording tell which send each receive had its bytes from.
 *
 *   -l PORT   serve one client there, over IPv4 or IPv6
 *   -u        UDP; a server then ends after -n requests
 *   -n COUNT  make so many requests
 *   -w COUNT  with so many unanswered at most
 *   -j        let TCP join messages into one packet, which the emulator carries much sooner
 *   -t TAG    a byte that tells them from another client's
 *   -d MS     sleep between the first request and its answer
 *   -s MS     sleep after the first answer
 *   -c        after the first answer, wait for SIGUSR1
 */
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#include "common.h"

enum {
	MOST_CELLS = 5,
	MOST_READ_CELLS = 8,
};

struct cell {
	uint32_t serial;
	uint8_t tag;
	uint8_t hop;
	uint8_t place;
	uint8_t count;
};

struct options {
	const char *port;
	int type;
	long count;
	long window;
	long tag;
	long delay_ms;
	long sleep_ms;
	bool awaits_cue;
	bool joins;
};

struct peer {
	int fd;
	bool is_datagram;
	struct sockaddr_storage address; /* of a datagram's sender */
	socklen_t address_len;
	long delay_ms; /* after its next read */
	unsigned int reads;
	size_t len;
	struct cell cells[MOST_CELLS + MOST_READ_CELLS];
};

static void enable(int fd, int level, int option)
{
	if (setsockopt(fd, level, option, &(int){ 1 }, sizeof(int)))
		die("setsockopt");
}

static void say(const char *what)
{
	dprintf(STDOUT_FILENO, "%s %d\n", what, getpid());
}

static struct peer open_peer(const char *address, const char *port, const struct options *options,
			     bool listens)
{
	int type = options->type;
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = type };
	struct addrinfo *found;

	if (getaddrinfo(address, port, &hints, &found))
		die(address);

	int fd = socket(found->ai_family, type, 0);
	enable(fd, SOL_SOCKET, SO_REUSEADDR);
	if (type == SOCK_STREAM && !options->joins)
		enable(fd, IPPROTO_TCP, TCP_NODELAY);
	if (listens ? bind(fd, found->ai_addr, found->ai_addrlen)
		    : connect(fd, found->ai_addr, found->ai_addrlen))
		die(address);
	freeaddrinfo(found);
	return (struct peer){ fd, type == SOCK_DGRAM };
}

static struct peer await_client(const struct options *options)
{
	struct peer peer = open_peer("::", options->port, options, true);

	if (!peer.is_datagram && listen(peer.fd, 1))
		die("listen");
	say("listening");
	if (!peer.is_datagram && (peer.fd = accept(peer.fd, NULL, NULL)) < 0)
		die("accept");
	peer.delay_ms = options->delay_ms;
	return peer;
}

static void send_cells(const struct peer *peer, const struct cell *cells)
{
	size_t len = cells->count * sizeof(*cells);
	const void *address = peer->address_len ? &peer->address : NULL;

	if (sendto(peer->fd, cells, len, 0, address, peer->address_len) != (ssize_t)len)
		die("send");
}

/*
 * Read once, and pass each whole message on to @next, which may be NULL. Returns how many there
 * were, or -1 at the end. A stream's reads vary in size, so that they split and join messages.
 */
static long pass_on(struct peer *peer, const struct peer *next)
{
	size_t room = peer->is_datagram ? MOST_READ_CELLS : MOST_READ_CELLS - peer->reads++ % 7;
	long count = 0;

	peer->address_len = peer->is_datagram ? sizeof(peer->address) : 0;
	ssize_t got =
		recvfrom(peer->fd, (char *)peer->cells + peer->len, room * sizeof(struct cell), 0,
			 (struct sockaddr *)&peer->address, &peer->address_len);
	if (got < 0)
		die("receive");
	if (peer->delay_ms)
		usleep(peer->delay_ms * 1000);
	peer->delay_ms = 0;
	peer->len += got;
	while (peer->len >= sizeof(struct cell) &&
	       peer->len >= peer->cells->count * sizeof(struct cell)) {
		size_t cells = peer->cells->count;

		for (size_t i = 0; i < cells; i++)
			peer->cells[i].hop++;
		if (next)
			send_cells(next, peer->cells);
		peer->len -= cells * sizeof(struct cell);
		memmove(peer->cells, peer->cells + cells, peer->len);
		count++;
	}
	return got ? count : -1;
}

static void dawdle(const struct options *options)
{
	sigset_t cue;

	usleep(options->sleep_ms * 1000);
	if (!options->awaits_cue)
		return;
	sigemptyset(&cue);
	sigaddset(&cue, SIGUSR1);
	sigprocmask(SIG_BLOCK, &cue, NULL);
	say("waiting");
	sigwaitinfo(&cue, NULL);
}

static void ask(struct peer *server, const struct options *options)
{
	for (long sent = 0, answered = 0; answered < options->count;) {
		for (; sent < options->count && sent - answered < options->window; sent++) {
			struct cell cells[MOST_CELLS];

			for (int i = 0; i < MOST_CELLS; i++)
				cells[i] = (struct cell){ sent, options->tag, 0, i,
							  1 + sent % MOST_CELLS };
			send_cells(server, cells);
			if (sent == 1 && options->awaits_cue)
				say("sent");
		}

		long count = pass_on(server, NULL);
		if (count < 0)
			die("the server has left");
		if (count && !answered)
			dawdle(options);
		answered += count;
	}
}

static void answer(struct peer *client, const struct options *options)
{
	for (long answered = 0; !client->is_datagram || answered < options->count;) {
		long count = pass_on(client, client);

		if (count < 0)
			return;
		if (count && !answered)
			dawdle(options);
		answered += count;
	}
}

static void relay(struct peer *client, struct peer *server)
{
	for (;;) {
		struct pollfd fds[] = { { client->fd, POLLIN }, { server->fd, POLLIN } };

		poll(fds, 2, -1);
		if ((fds[0].revents && pass_on(client, server) < 0) ||
		    (fds[1].revents && pass_on(server, client) < 0))
			return;
	}
}

static struct options parse_options(int argc, char **argv)
{
	struct options options = { .type = SOCK_STREAM, .count = 1, .window = 1 };
	int key;

	while ((key = getopt(argc, argv, "l:un:w:jt:d:s:c")) != -1 && key != '?') {
		options.port = key == 'l' ? optarg : options.port;
		options.type = key == 'u' ? SOCK_DGRAM : options.type;
		options.count = key == 'n' ? number(optarg) : options.count;
		options.window = key == 'w' ? number(optarg) : options.window;
		options.tag = key == 't' ? number(optarg) : options.tag;
		options.delay_ms = key == 'd' ? number(optarg) : options.delay_ms;
		options.sleep_ms = key == 's' ? number(optarg) : options.sleep_ms;
		options.awaits_cue |= key == 'c';
		options.joins |= key == 'j';
	}
	if (key == '?' || (argc != optind + 2 && (argc != optind || !options.port)))
		die_of_usage(
			"[-l PORT] [-u] [-n COUNT] [-w COUNT] [-j] [-t TAG] [-d MS] [-s MS] [-c] [ADDRESS PORT]");
	return options;
}

int main(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	struct peer client = { -1 };
	struct peer server = { -1 };

	if (optind < argc)
		server = open_peer(argv[optind], argv[optind + 1], &options, false);
	if (options.port)
		client = await_client(&options);
	if (!options.port)
		ask(&server, &options);
	else if (optind == argc)
		answer(&client, &options);
	else
		relay(&client, &server);
	return 0;
}
