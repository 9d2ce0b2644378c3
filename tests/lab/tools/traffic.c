/*
 * lab-traffic SCENE...: socket traffic on loopback that tells the truth about itself
 *
 * A thread takes the name of the connection that it is using. For each message it prints
 *
 *   NAME TID send|receive|peek CALL BYTES FIRST-BYTES-IN-HEX
 */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "formats/base/common.h"
#include "tests/lab/tools/calls.h"
#include "tests/lab/tools/uring.h"

#define NOT_INLINED __attribute__((noinline))

enum {
	PORT = 7000,
	OTHER_PORT = 7001,
	SHOWN_BYTES = 32,
	MESSAGE_BYTES = 100,
	/* More than fits in a buffer's head, so that its start is in a page. */
	LARGE_BYTES = 30000,
	MUCH_BYTES = 400000,
	SMALL_BUFFER_BYTES = 16384,
	/* The kernel doubles it, to what a TCP socket begins with. */
	RECEIVE_BUFFER_BYTES = 65536,
	FLOOD_MESSAGES = 3000,
};

static char data[MUCH_BYTES];
static const char *prefix = sizeof(long) == 4 ? "32-" : "";

static void take_name(const char *scene, const char *protocol)
{
	char name[64];

	snprintf(name, sizeof(name), "%s%s%s", prefix, scene, protocol);
	prctl(PR_SET_NAME, name);
}

static void notify(const char *what, const char *call, const char *bytes, long len)
{
	char name[16];
	char hex[2 * SHOWN_BYTES + 1] = "-";

	prctl(PR_GET_NAME, name);
	for (long i = 0; i < len && i < SHOWN_BYTES; i++)
		sprintf(hex + 2 * i, "%02x", (uint8_t)bytes[i]);
	printf("%s %d %s %s %ld %s\n", name, gettid(), what, call, len, hex);
}

static char *fill(char *bytes, size_t len)
{
	for (size_t i = 0; i < len && i < LARGE_BYTES; i++)
		bytes[i] = (char)random();
	return bytes;
}

static long put(int fd, const struct call *call, size_t len)
{
	long moved = must(call->move(fd, fill(data, len), len), call->name);

	notify("send", call->name, data, moved);
	return moved;
}

static long get(int fd, const struct call *call, size_t len)
{
	long moved = must(call->move(fd, data, len), call->name);

	notify(call == &peek ? "peek" : "receive", call->name, data, moved);
	return moved;
}

static void get_all(int fd, long len)
{
	while (len)
		len -= get(fd, &receives[0], len);
}

static void move_two(int fd, bool is_receive, size_t len)
{
	char *second = data + len;
	struct mmsghdr messages[] = { { MESSAGE(data, len) }, { MESSAGE(second, len) } };

	fill(data, len);
	fill(second, len);
	if ((is_receive ? recvmmsg(fd, messages, 2, 0, NULL) : sendmmsg(fd, messages, 2, 0)) != 2)
		die("two messages");
	for (size_t i = 0; i < 2; i++)
		notify(is_receive ? "receive" : "send", is_receive ? "recvmmsg" : "sendmmsg",
		       data + i * len, messages[i].msg_len);
}

/* A stream is read in other pieces than it was written in. */
static void use_every_call(struct pair pair)
{
	size_t asked = pair.is_stream ? MESSAGE_BYTES - 10 : 2 * MESSAGE_BYTES;
	long unread = 2 * MESSAGE_BYTES;

	move_two(pair.client, false, MESSAGE_BYTES);
	for (size_t i = 0; i < XT_COUNT(sends); i++)
		unread += put(pair.client, &sends[i], MESSAGE_BYTES + 1 + i);
	get(pair.server, &peek, asked);
	move_two(pair.server, true, asked);
	unread -= 2 * (long)asked;
	for (size_t i = 0; i < XT_COUNT(receives); i++)
		unread -= get(pair.server, &receives[i], asked);
	if (pair.is_stream)
		get_all(pair.server, unread);
}

static void play_calls(void)
{
	for (const struct protocol *protocol = protocols; protocol->name; protocol++) {
		struct pair pair = open_pair(protocol->name, PORT);

		take_name("", protocol->name);
		use_every_call(pair);
		take_name("big-", protocol->name);
		get_all(pair.server, put(pair.client, &sends[0], LARGE_BYTES));
		close_pair(pair);
	}
}

/* A socket keeps the number that it was given while under repair. */
static void play_wrap(void)
{
	const struct protocol *tcp = find_protocol("tcp4");
	int client = open_socket(tcp, 0);

	set_option(client, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_ON);
	set_option(client, IPPROTO_TCP, TCP_REPAIR_QUEUE, TCP_SEND_QUEUE);
	set_option(client, IPPROTO_TCP, TCP_QUEUE_SEQ, -3 * MESSAGE_BYTES - 50);
	set_option(client, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_OFF_NO_WP);

	struct pair pair = join(tcp, client, PORT);
	take_name("wrap", "");
	use_every_call(pair);
	close_pair(pair);
}

/* A reset leaves nothing in TIME_WAIT. */
static void play_reuse(void)
{
	const struct protocol *tcp = find_protocol("tcp4");
	const struct linger at_once = { .l_onoff = 1 };

	for (char round[] = "1"; *round <= '3'; ++*round) {
		struct pair pair = join(tcp, open_socket(tcp, OTHER_PORT), PORT);

		take_name("reuse", round);
		get_all(pair.server, put(pair.client, &sends[0], MESSAGE_BYTES));
		must(setsockopt(pair.client, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once)),
		     "SO_LINGER");
		close_pair(pair);
	}
}

/* TCP would grow the receiver's buffer until a long write goes through in one piece. */
static struct pair open_narrow_pair(const char *scene, const char *protocol)
{
	struct pair pair = open_pair(protocol, PORT);

	set_option(pair.client, SOL_SOCKET, SO_SNDBUF, SMALL_BUFFER_BYTES);
	set_option(pair.server, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER_BYTES);
	take_name(scene, protocol);
	return pair;
}

static void write_short(const char *protocol)
{
	struct pair pair = open_narrow_pair("short-", protocol);

	must(fcntl(pair.client, F_SETFL, O_NONBLOCK), "fcntl");
	get_all(pair.server, put(pair.client, &sends[0], MUCH_BYTES));
	close_pair(pair);
}

static void play_short(void)
{
	write_short("tcp4");
	write_short("stream");
}

struct writer {
	pthread_t thread;
	pid_t tid;
	int fd;
	char bytes[MUCH_BYTES]; /* all are its number */
};

/* Each write is too long to go in one piece. */
static void *write_twice(void *context)
{
	struct writer *writer = context;

	writer->tid = gettid();
	for (int i = 0; i < 2; i++) {
		if (write(writer->fd, writer->bytes, MUCH_BYTES) != MUCH_BYTES)
			die("write");
	}
	return NULL;
}

static void start_writer(struct writer *writer, int fd, int number)
{
	writer->fd = fd;
	memset(writer->bytes, number, MUCH_BYTES);
	if ((errno = pthread_create(&writer->thread, NULL, write_twice, writer)))
		die("pthread_create");
}

/* From here on the timer preempts no thread, for the trap about preemption in docs/lab.md. */
static void use_fifo(void)
{
	must(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }), "sched_setscheduler");
}

static void set_urgent(const struct writer *writer, bool is_urgent)
{
	int priority = is_urgent + (sched_getscheduler(0) == SCHED_FIFO);

	if ((errno = pthread_setschedparam(writer->thread, priority ? SCHED_FIFO : SCHED_OTHER,
					   &(struct sched_param){ priority })))
		die("pthread_setschedparam");
}

static void receive_exactly(int fd, uint8_t *bytes, size_t len)
{
	if (recv(fd, bytes, len, MSG_WAITALL) != (ssize_t)len)
		die("recv");
}

/* It prints whose bytes it finds, as NAME TID found - BYTES -. */
static void read_two_writers(const char *protocol)
{
	static uint8_t found[4 * MUCH_BYTES];
	static struct writer writers[2];
	struct pair pair = open_narrow_pair("two-", protocol);

	/* On one CPU, the second is then sure to cut into the first one's write. */
	start_writer(&writers[0], pair.client, 0);
	must(poll(&(struct pollfd){ pair.server, POLLIN, 0 }, 1, -1), "poll");
	start_writer(&writers[1], pair.client, 1);
	set_urgent(&writers[1], true);
	receive_exactly(pair.server, found, MUCH_BYTES);
	set_urgent(&writers[1], false);
	receive_exactly(pair.server, found + MUCH_BYTES, sizeof(found) - MUCH_BYTES);
	for (int i = 0; i < 2; i++)
		pthread_join(writers[i].thread, NULL);
	for (size_t from = 0, to = 1; to <= sizeof(found); to++) {
		if (to < sizeof(found) && found[to] == found[from])
			continue;
		printf("two-%s %d found - %zu -\n", protocol, writers[found[from]].tid, to - from);
		from = to;
	}
	close_pair(pair);
}

static void play_writers(void)
{
	read_two_writers("tcp4");
	read_two_writers("stream");
}

static void *read_once(void *fd)
{
	char bytes[MESSAGE_BYTES];

	notify("receive", "read", bytes, must(read(*(int *)fd, bytes, sizeof(bytes)), "read"));
	return NULL;
}

static void await_signal(void)
{
	sigset_t signals;
	int number;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	fflush(stdout);
	fprintf(stderr, "waiting as %d\n", getpid());
	sigwait(&signals, &number);
}

/* Before SIGUSR1, one message is sent and not read, and on another connection a read begins. */
static void play_midway(void)
{
	static const char *const names[] = { "tcp4", "stream" };
	struct pair unread[2];
	struct pair awaited[2];
	pthread_t readers[2];
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	for (int i = 0; i < 2; i++) {
		unread[i] = open_pair(names[i], PORT + 10);
		must(write(unread[i].client, data, MESSAGE_BYTES / 2), "write");
		awaited[i] = open_pair(names[i], PORT + 11);
		take_name("asleep-", names[i]);
		if ((errno = pthread_create(&readers[i], NULL, read_once, &awaited[i].server)))
			die("pthread_create");
	}
	await_signal();
	for (int i = 0; i < 2; i++) {
		take_name("asleep-", names[i]);
		put(awaited[i].client, &sends[0], MESSAGE_BYTES);
		pthread_join(readers[i], NULL);
		take_name("midway-", names[i]);
		put(unread[i].client, &sends[0], MESSAGE_BYTES);
		get_all(unread[i].server, MESSAGE_BYTES * 3 / 2);
	}
}

/* Each prints its frame, as NAME TID frame FUNCTION LINE -. */
#define CALL_AND_NOTIFY(call) (call, notify_frame(__func__, __LINE__))

static NOT_INLINED void notify_frame(const char *function, int line)
{
	char name[16];

	prctl(PR_GET_NAME, name);
	printf("%s %d frame %s %d -\n", name, gettid(), function, line);
}

static NOT_INLINED void send_inner(int fd)
{
	CALL_AND_NOTIFY(must(write(fd, data, 1), "write"));
}

static NOT_INLINED void send_middle(int fd, size_t frame_bytes)
{
	volatile char *space = alloca(frame_bytes);

	for (size_t i = 0; i < frame_bytes; i++)
		space[i] = 0;
	CALL_AND_NOTIFY(send_inner(fd));
}

static NOT_INLINED void send_outer(int fd, size_t frame_bytes)
{
	CALL_AND_NOTIFY(send_middle(fd, frame_bytes));
}

/* The second stack is deeper than what the agent copies. It lingers, as a server would. */
static void play_stack(void)
{
	struct pair pair = open_pair("tcp4", PORT);
	bool has_frames = strstr(program_invocation_short_name, "framed");

	take_name(has_frames ? "framed-" : "bare-", "near");
	send_outer(pair.client, MESSAGE_BYTES);
	take_name(has_frames ? "framed-" : "bare-", "deep");
	send_outer(pair.client, LARGE_BYTES);
	close_pair(pair);
	await_signal();
}

/* It keeps the name that it was started with. */
static void play_ports(void)
{
	static const char *const names[] = { "tcp4", "udp6", "stream" };

	for (int port = PORT; port <= OTHER_PORT; port++) {
		for (size_t i = 0; i < XT_COUNT(names); i++) {
			struct pair pair = open_pair(names[i], port);

			get_all(pair.server, put(pair.client, &sends[0], MESSAGE_BYTES));
			close_pair(pair);
		}
	}
}

/* It prints only the number of its sends and receives. */
static void play_flood(void)
{
	struct pair pair = open_pair("tcp4", PORT);

	for (int i = 0; i < FLOOD_MESSAGES; i++) {
		must(write(pair.client, data, 1), "write");
		must(read(pair.server, data, 1), "read");
	}
	printf("%d\n", 2 * FLOOD_MESSAGES);
	close_pair(pair);
}

/* Each message has a length of its own. */
static void play_uring(void)
{
	size_t len = MESSAGE_BYTES;

	for (const struct protocol *protocol = protocols; protocol->name; protocol++) {
		struct pair pair = open_pair(protocol->name, PORT);

		take_name("uring-", protocol->name);
		for (size_t i = 0; i < XT_COUNT(uring_sends); i++)
			get(pair.server, &uring_receives[i],
			    put(pair.client, &uring_sends[i], len++));
		close_pair(pair);
	}
}

static void play_multipath(void)
{
	const struct protocol mptcp = { "mptcp", AF_INET, SOCK_STREAM, IPPROTO_MPTCP };
	struct pair pair = join(&mptcp, open_socket(&mptcp, 0), PORT + 20);

	take_name("multipath", "");
	for (size_t i = 0; i < 3; i++)
		get_all(pair.server, put(pair.client, &sends[i], MESSAGE_BYTES));
	close_pair(pair);
}

static const struct scene {
	const char *name;
	void (*play)(void);
} scenes[] = {
	{ "calls", play_calls },
	{ "wrap", play_wrap },
	{ "reuse", play_reuse },
	{ "short", play_short },
	{ "midway", play_midway },
	{ "stack", play_stack },
	{ "writers", play_writers },
	{ "ports", play_ports },
	{ "flood", play_flood },
	{ "uring", play_uring },
	{ "multipath", play_multipath },
	{ "wait", await_signal },
	{ "fifo", use_fifo },
	{ 0 },
};

int main(int argc, char **argv)
{
	srandom(getpid());
	for (int i = 1; i < argc; i++) {
		const struct scene *scene = scenes;

		while (scene->name && strcmp(scene->name, argv[i]) != 0)
			scene++;
		if (!scene->name)
			die_of_usage(
				"calls|wrap|reuse|short|midway|stack|writers|ports|flood|uring|multipath|wait|fifo...");
		scene->play();
	}
	return 0;
}
