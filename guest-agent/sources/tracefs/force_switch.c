/* Forcing a context switch on each CPU, by running an empty thread there. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "guest-agent/sources/tracefs/instance.h"

enum {
	STACK_BYTES = 256 << 10,
	TIMEOUT_S = 1,
};

static void *leave(void *unused)
{
	return unused;
}

/* It fails for a CPU that is offline, or outside our cpuset. */
static bool start_on(uint32_t cpu, pthread_t *thread)
{
	cpu_set_t cpus[XT_MAX_VCPUS / CPU_SETSIZE] = { 0 };
	pthread_attr_t attributes;

	if (pthread_attr_init(&attributes))
		return false;
	CPU_SET_S(cpu, sizeof(cpus), cpus);

	bool has_started = !pthread_attr_setstacksize(&attributes, STACK_BYTES) &&
			   !pthread_attr_setaffinity_np(&attributes, sizeof(cpus), cpus) &&
			   !pthread_create(thread, &attributes, leave, NULL);
	pthread_attr_destroy(&attributes);
	return has_started;
}

void xt_force_switch_cpus(uint32_t cpu_count)
{
	pthread_t *threads = calloc(cpu_count, sizeof(*threads));
	struct timespec deadline;
	size_t count = 0;

	for (uint32_t cpu = 0; threads && cpu < cpu_count; cpu++)
		count += start_on(cpu, &threads[count]);
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += TIMEOUT_S;
	for (size_t i = 0; i < count; i++) {
		if (pthread_clockjoin_np(threads[i], NULL, CLOCK_MONOTONIC, &deadline))
			pthread_detach(threads[i]);
	}
	free(threads);
}
