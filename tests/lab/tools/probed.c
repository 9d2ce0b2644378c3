/*
 * lab-probed COUNT [PAUSE_US]: calls whose arguments and results are known, for probes to see.
 * A second thread makes them, under the name "caller". With a COUNT of 0 it never ends.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

struct item {
	long weight;
	const char *label;
};

long probed_weigh(long count, const char *text, const struct item *item, int negative, long fifth,
		  long sixth, long seventh);
long probed_rest(long pause_us);

/* Nothing may know what these do, or the compiler would change how they are called. */
__attribute__((weak)) long probed_weigh(long count, const char *text, const struct item *item,
					int negative, long fifth, long sixth, long seventh)
{
	return text && negative && fifth && sixth && seventh ? count * item->weight : 0;
}

__attribute__((weak)) long probed_rest(long pause_us)
{
	return pause_us ? usleep(pause_us) : 0;
}

static void *call(void *context)
{
	char **argv = context;
	long count = strtol(argv[1], NULL, 10);
	long pause_us = argv[2] ? strtol(argv[2], NULL, 10) : 0;
	/* On the stack, since a probe cannot read a page that has not been touched. */
	char text[] = "a/b \"c\"";
	char label[] = "label";
	char path[] = "/no/such/file";
	const struct item item = { 3, label };

	prctl(PR_SET_NAME, "caller");
	for (long i = 0; i < count || !count; i++) {
		probed_weigh(i, text, &item, -5, 5, 6, 7);
		if (open(path, O_RDONLY) >= 0)
			abort();
		probed_rest(pause_us);
	}
	printf("%d %d\n", getpid(), gettid());
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc < 2 || pthread_create(&thread, NULL, call, argv))
		return 2;
	return pthread_join(thread, NULL);
}
