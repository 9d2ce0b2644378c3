/*
 * lab-customers [-n COUNT] ADDRESS PORT USER...: each user orders from the store, again and again
 *
 * At each SIGUSR1, and after COUNT orders each, it says what has happened since it last spoke: a
 * line "USER SERVER=ANSWERS... failed=N" for each, and then "told N". A wrong total is a failure.
 */
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

#include "tests/lab/tools/common.h"

enum {
	MAX_USERS = 8,
	MAX_SERVERS = 4,
	PAUSE_US = 300 * 1000,
	AMOUNT = 700,
	TOTAL = 2310,
};

struct customer {
	const char *user;
	pthread_t thread;
	char servers[MAX_SERVERS][16];
	long answers[MAX_SERVERS];
	long failures;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct addrinfo *store;
static long order_count = -1;

/* Returns the server's name, within @answer; or NULL. */
static char *order(const char *user, char *answer, size_t size)
{
	int fd = socket(store->ai_family, SOCK_STREAM, 0);
	size_t len = 0;

	if (connect(fd, store->ai_addr, store->ai_addrlen) == 0 &&
	    dprintf(fd, "GET /%d HTTP/1.0\r\nX-User: %s\r\n\r\n", AMOUNT, user) > 0) {
		for (ssize_t got; (got = read(fd, answer + len, size - 1 - len)) > 0;)
			len += got;
	}
	close(fd);
	answer[len] = '\0';

	char *body = strstr(answer, "\r\n\r\n");
	if (!body || !strstr(answer, " 200 ") || number(strrchr(answer, ' ')) != TOTAL)
		return NULL;
	return strtok_r(body, " \r\n", &body);
}

static void count(struct customer *customer, const char *server)
{
	size_t i = 0;

	while (server && i < MAX_SERVERS - 1 && *customer->servers[i] &&
	       strcmp(customer->servers[i], server) != 0)
		i++;
	if (server)
		snprintf(customer->servers[i], sizeof(customer->servers[i]), "%s", server);
	customer->answers[i] += server != NULL;
	customer->failures += !server;
}

static void *shop(void *context)
{
	struct customer *customer = context;

	for (long i = 0; i != order_count; i++) {
		char answer[1024];
		const char *server = order(customer->user, answer, sizeof(answer));

		pthread_mutex_lock(&lock);
		count(customer, server);
		pthread_mutex_unlock(&lock);
		/* With equal pauses, a round robin would give each user the same server every time.
		 */
		usleep(order_count < 0 ? random() % PAUSE_US : 0);
	}
	return NULL;
}

static void tell(struct customer *customers, int count, int turn)
{
	pthread_mutex_lock(&lock);
	for (struct customer *customer = customers; customer < customers + count; customer++) {
		printf("%s", customer->user);
		for (size_t i = 0; i < MAX_SERVERS; i++) {
			if (customer->answers[i])
				printf(" %s=%ld", customer->servers[i], customer->answers[i]);
			customer->answers[i] = 0;
		}
		printf(" failed=%ld\n", customer->failures);
		customer->failures = 0;
	}
	printf("told %d\n", turn);
	fflush(stdout);
	pthread_mutex_unlock(&lock);
}

int main(int argc, char **argv)
{
	struct customer customers[MAX_USERS] = { 0 };
	sigset_t asking;

	while (getopt(argc, argv, "n:") == 'n')
		order_count = number(optarg);

	int count = argc - optind - 2;
	if (count < 1 || count > MAX_USERS ||
	    getaddrinfo(argv[optind], argv[optind + 1],
			&(struct addrinfo){ AI_NUMERICHOST, .ai_socktype = SOCK_STREAM }, &store))
		die_of_usage("[-n COUNT] ADDRESS PORT USER...");
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&asking);
	sigaddset(&asking, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &asking, NULL);
	for (int i = 0; i < count; i++) {
		customers[i].user = argv[optind + 2 + i];
		if (pthread_create(&customers[i].thread, NULL, shop, &customers[i]))
			die("pthread_create");
	}
	printf("shopping\n");
	fflush(stdout);
	for (int turn = 1; order_count < 0; turn++) {
		sigwaitinfo(&asking, NULL);
		tell(customers, count, turn);
	}
	for (int i = 0; i < count; i++)
		pthread_join(customers[i].thread, NULL);
	tell(customers, count, 1);
	return 0;
}
