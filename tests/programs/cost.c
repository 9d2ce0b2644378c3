/*
 * cost numbers|request|nothing THREADS N
 *
 * Each thread writes N events, twice. Prints its CPU time for each event both times, in ns.
 */
#include <pthread.h>
#include <unistd.h>

#include "tests/lab/tools/common.h"

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/programs/cost_lttng.h"
#define trace_cost_numbers(...) lttng_ust_tracepoint(cost, numbers, __VA_ARGS__)
#define trace_cost_request(...) lttng_ust_tracepoint(cost, request, __VA_ARGS__)
#else
#include "cost.h"
#endif

enum {
	MOST_THREADS = 8,
};

struct worker {
	pthread_t thread;
	uint32_t number;
	double cold_ns;
	double warm_ns;
};

static const char *payload;
static uint64_t event_count;
static pthread_barrier_t start;

/* Not constants, or the compiler would measure them for us. */
static const char *volatile path = "/shop/basket/items";
static volatile uint16_t body_len = 32;
static const uint8_t body[32];

static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double measure(uint32_t thread)
{
	const uint64_t count = event_count;

	pthread_barrier_wait(&start);

	double began = cpu_ns();
	if (strcmp(payload, "numbers") == 0) {
		for (uint64_t n = 0; n < count; n++)
			trace_cost_numbers(thread, n);
	} else if (strcmp(payload, "request") == 0) {
		for (uint64_t n = 0; n < count; n++)
			trace_cost_request(n, path, 0.5, body_len, body);
	} else {
		for (uint64_t n = 0; n < count; n++)
			__asm__ volatile("");
	}
	return (cpu_ns() - began) / (double)count;
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	cpu_set_t cpus;

	/* So that it comes to the same buffer both times. */
	CPU_ZERO(&cpus);
	CPU_SET(worker->number, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	worker->cold_ns = measure(worker->number);
	usleep(100000);
	worker->warm_ns = measure(worker->number);
	return NULL;
}

int main(int argc, char **argv)
{
	struct worker workers[MOST_THREADS];
	long count = argc == 4 ? number(argv[2]) : 0;
	double cold_ns = 0;
	double warm_ns = 0;

	if (count < 1 || count > MOST_THREADS)
		die_of_usage("numbers|request|nothing THREADS N");
	payload = argv[1];
	event_count = number(argv[3]);
	pthread_barrier_init(&start, NULL, count);
	for (long i = 0; i < count; i++) {
		workers[i].number = i;
		pthread_create(&workers[i].thread, NULL, work, &workers[i]);
	}
	for (long i = 0; i < count; i++) {
		pthread_join(workers[i].thread, NULL);
		cold_ns += workers[i].cold_ns / (double)count;
		warm_ns += workers[i].warm_ns / (double)count;
	}
	printf("%.2f %.2f\n", cold_ns, warm_ns);
	return 0;
}
