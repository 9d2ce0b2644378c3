/* Writing an event. All of it may run in a signal handler, even one that has interrupted it. */
#include <pthread.h>
#include <sched.h>

#include "guest-agent/lib/ring_writer.h"
#include "guest-agent/lib/routes.h"

/* gettid() is a system call. But libc knows the id, and Linux names a thread's clock after it. */
static inline uint32_t find_thread(void)
{
	clockid_t clock = 0;

	return pthread_getcpuclockid(pthread_self(), &clock) ? 0 : ~(uint32_t)clock >> 3;
}

static inline __attribute__((always_inline)) void *reserve_next(struct xentrail_write *write)
{
	const struct xentrail_routes *routes = write->routes;

	while (routes && write->next_route < routes->count) {
		const struct xt_route *route = &routes->list[write->next_route++];
		const struct xt_app_ring *ring = __atomic_load_n(&route->ring, __ATOMIC_SEQ_CST);
		if (!ring)
			continue;

		uint32_t cpu = write->cpu < ring->cpu_count ? write->cpu : 0;
		if (write->bytes > XENTRAIL_MAX_PAYLOAD_BYTES) {
			xt_ring_drop(ring, cpu);
			continue;
		}

		struct xt_reservation space = xt_ring_reserve(ring, cpu, write->bytes);
		if (!space.entry)
			continue;
		space.entry->thread = htole32(write->thread);
		space.entry->class = htole16(route->class);
		space.entry->payload_bytes = htole16(write->bytes);
		write->record = space.entry;
		write->slot = space.slot;
		write->commit = space.commit;
		return space.entry + 1;
	}
	xt_rcu_leave(write->readers);
	return NULL;
}

void *xentrail_begin(struct xentrail_write *write, const struct xentrail_event *event, size_t bytes)
{
	write->cpu = sched_getcpu();
	write->thread = find_thread();
	write->bytes = xt_min(bytes, UINT32_MAX);
	write->next_route = 0;
	write->readers = xt_rcu_enter(write->cpu);
	write->routes = __atomic_load_n(&event->routes, __ATOMIC_SEQ_CST);
	return reserve_next(write);
}

void *xentrail_next(struct xentrail_write *write, bool is_complete)
{
	if (!is_complete)
		((struct xt_ring_entry *)write->record)->class = XT_RING_SPOILED;
	xt_ring_commit(write->slot, write->commit);
	return reserve_next(write);
}

size_t xentrail_measure_string(const char *text, uint64_t most)
{
	return most ? strnlen(text, xt_min(most, XENTRAIL_MAX_PAYLOAD_BYTES)) : 0;
}
