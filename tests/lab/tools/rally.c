/* lab-rally PROTOCOL COUNT: requests and responses between two processes. Prints ns for each. */
#include "tests/lab/tools/pairs.h"

enum {
	PORT = 7100,
	MESSAGE_BYTES = 128,
	WARMING_ROUNDS = 200,
};

static void ask(int fd, long count)
{
	char message[MESSAGE_BYTES] = "";

	for (long i = 0; i < count; i++) {
		if (write(fd, message, sizeof(message)) != sizeof(message) ||
		    read(fd, message, sizeof(message)) != sizeof(message))
			die("a request");
	}
}

static _Noreturn void answer(int fd)
{
	char message[MESSAGE_BYTES];

	while (read(fd, message, sizeof(message)) == sizeof(message))
		must(write(fd, message, sizeof(message)), "write");
	exit(0);
}

int main(int argc, char **argv)
{
	if (argc != 3 || number(argv[2]) < 1)
		die_of_usage("tcp4|tcp6|stream COUNT");

	struct pair pair = open_pair(argv[1], PORT);
	long count = number(argv[2]);
	if (must(fork(), "fork") == 0) {
		close(pair.client);
		answer(pair.server);
	}
	close(pair.server);
	ask(pair.client, WARMING_ROUNDS);

	double began = seconds_now();
	ask(pair.client, count);
	printf("%.0f\n", (seconds_now() - began) * 1e9 / (double)count);
	close(pair.client);
	wait(NULL);
	return 0;
}
