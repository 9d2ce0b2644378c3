/*
 * store [-t] [-d PERCENT] [-w WAY] NAME PORT: a web server in which to set breakpoints
 * store -n CALLS: the microseconds that one of so many of bob's orders takes, whenever a line comes
 *
 * It answers "GET /AMOUNT", with a header X-User, by "NAME TID TOTAL". Anything that a debugger
 * could spoil makes it abort: an instruction that runs twice or never, or a wait that is
 * interrupted.
 *
 *   -t  a new thread for each request      -d  so many percent of the workers block all signals
 *   -w  one thread in place of the four workers, which waits by accept, epoll, poll or select; or
 *       "spin", which is epoll that never sleeps. With -t it only hands the clients out
 */
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/fsuid.h>
#include <unistd.h>
#include <xentrail/user.h>

#include "tests/lab/tools/common.h"

/* Nor may gcc change its arguments, or assume what it does. */
#ifdef __clang__
#define AS_WRITTEN __attribute__((noinline))
#else
#define AS_WRITTEN __attribute__((noipa))
#endif

enum {
	WORKERS = 4,
	MAX_POLLED = 64,
	FIRST_UID = 1000,
};

struct order {
	long amount;
	const char *user;
};

long add_tax(long amount);

static const char *name;
static const char *way;
static int listener;
static bool has_thread_for_each;
static long deaf_percent;
static _Thread_local long taken;
static _Thread_local long answered;

static AS_WRITTEN long find_price(long amount)
{
	return amount * 3;
}

static AS_WRITTEN void take_order(void)
{
	taken++; /* line: counted */
}

static AS_WRITTEN long handle_order(const struct order *order, int customer, double discount)
{
	take_order(); /* line: first */

	long price = find_price(order->amount);	   /* line: price */
	long total = add_tax(price);		   /* line: tax */
	return total + (customer && discount > 1); /* line: last */
}

/* alice is 1001, bob 1002, and so on. */
static long serve_user(const char *user, long amount)
{
	const struct order order = { amount, user };
	int customer = FIRST_UID + *user - 'a' + 1;

	xentrail_set_user(user);
	setfsuid(customer);

	long total = handle_order(&order, customer, 0.25);
	setfsuid(0);
	xentrail_set_user(NULL);
	if (taken != ++answered)
		abort();
	return total;
}

static void serve(int connection)
{
	char request[1024] = "";
	size_t len = 0;

	for (ssize_t got = 1; got > 0 && !strstr(request, "\r\n\r\n"); len += got > 0 ? got : 0)
		got = read(connection, request + len, sizeof(request) - 1 - len);

	char *user = strcasestr(request, "x-user: ");
	if (user) {
		user += strlen("x-user: ");
		user[strcspn(user, "\r")] = '\0';
		dprintf(connection, "HTTP/1.0 200 OK\r\n\r\n%s %d %ld\n", name, gettid(),
			serve_user(user, number(request + strlen("GET /"))));
	}
	close(connection);
}

static void *serve_aside(void *connection)
{
	serve(*(int *)connection);
	free(connection);
	return NULL;
}

static void start(void *(*work)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, work, argument) || pthread_detach(thread))
		die("pthread_create");
}

static int take_client(void)
{
	int connection = accept(listener, NULL, NULL);

	if (connection < 0)
		die("accept");
	return connection;
}

static void hand_out(int connection)
{
	int *copy = malloc(sizeof(*copy));

	if (!copy)
		die("malloc");
	*copy = connection;
	if (has_thread_for_each)
		start(serve_aside, copy);
	else
		serve_aside(copy);
}

static void *work(void *unused)
{
	for (;;)
		hand_out(take_client());
	return unused;
}

/* Returns one that is readable, or -1. @epoll has the same descriptors as @polls. */
static int await_readable(int epoll, struct pollfd polls[MAX_POLLED])
{
	struct epoll_event event = { .data.fd = -1 };
	bool selects = strcmp(way, "select") == 0;
	fd_set set = { 0 };

	if (!selects && strcmp(way, "poll") != 0) {
		if (epoll_wait(epoll, &event, 1, strcmp(way, "spin") == 0 ? 0 : -1) < 0)
			die("epoll_wait");
		return event.data.fd;
	}
	for (int fd = 0; fd < MAX_POLLED; fd++) {
		if (polls[fd].fd >= 0)
			FD_SET(fd, &set);
	}
	if ((selects ? select(MAX_POLLED, &set, NULL, NULL, NULL) : poll(polls, MAX_POLLED, -1)) <
	    0)
		die(way);
	for (int fd = 0; fd < MAX_POLLED; fd++) {
		if (selects ? FD_ISSET(fd, &set) : polls[fd].revents)
			return fd;
	}
	return -1;
}

static void watch(int epoll, struct pollfd polls[MAX_POLLED], int fd, bool is_watched)
{
	if (fd >= MAX_POLLED || epoll_ctl(epoll, is_watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd,
					  &(struct epoll_event){ EPOLLIN, { .fd = fd } }))
		die("epoll_ctl");
	polls[fd].fd = is_watched ? fd : -1;
}

static void *run_event_loop(void *unused)
{
	struct pollfd polls[MAX_POLLED];
	int epoll = epoll_create1(0);

	for (int fd = 0; fd < MAX_POLLED; fd++)
		polls[fd] = (struct pollfd){ -1, POLLIN };
	watch(epoll, polls, listener, true);
	for (;;) {
		int fd = await_readable(epoll, polls);

		if (fd == listener && has_thread_for_each) {
			hand_out(take_client());
		} else if (fd == listener) {
			watch(epoll, polls, take_client(), true);
		} else if (fd >= 0) {
			watch(epoll, polls, fd, false);
			serve(fd);
		}
	}
	return unused;
}

static void listen_on(uint16_t port)
{
	const struct sockaddr_in6 address = { AF_INET6, htons(port) };

	listener = socket(AF_INET6, SOCK_STREAM, 0);
	if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(listener, (const struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, SOMAXCONN))
		die("listen");
}

static _Noreturn void run_server(uint16_t port)
{
	struct epoll_event event;
	sigset_t all;

	sigfillset(&all);
	sigdelset(&all, SIGTERM);
	signal(SIGPIPE, SIG_IGN);
	listen_on(port);
	if (way)
		start(strcmp(way, "accept") == 0 ? work : run_event_loop, NULL);
	for (int i = 0; i < WORKERS && !way; i++) {
		if (100 * (WORKERS - i) <= deaf_percent * WORKERS)
			pthread_sigmask(SIG_BLOCK, &all, NULL);
		start(work, NULL);
	}
	printf("listening as %d\n", getpid());
	fflush(stdout);
	epoll_wait(epoll_create1(0), &event, 1, -1);
	die("epoll_wait");
}

static int time_orders(long count)
{
	const struct order order = { 1, "bob" };

	xentrail_set_user(order.user);
	while (getchar() == '\n') {
		double began = seconds_now();

		for (long i = 0; i < count; i++)
			handle_order(&order, FIRST_UID + 2, 0);
		printf("took %.3f\n", (seconds_now() - began) * 1e6 / (double)count);
		fflush(stdout);
	}
	return 0;
}

int main(int argc, char **argv)
{
	for (int option; (option = getopt(argc, argv, "td:n:w:")) != -1;) {
		if (option == 'n')
			return time_orders(number(optarg));
		has_thread_for_each |= option == 't';
		way = option == 'w' ? optarg : way;
		deaf_percent = option == 'd' ? number(optarg) : deaf_percent;
	}
	if (argc - optind != 2)
		die_of_usage("[-t] [-d PERCENT] [-w WAY] NAME PORT | -n CALLS");
	name = argv[optind];
	run_server(number(argv[optind + 1]));
}
