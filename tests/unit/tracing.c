/* The library's writers and the agent's reader, with nothing between them but the ring. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "guest-agent/lib/ring_writer.h"
#include "guest-agent/lib/routes.h"
#include "guest-agent/sources/programs/cpu_buffer_reader.h"
#include "tests/unit/support/testing.h"

enum {
	WRITERS = 4,
	/* Three fit a block, so that a turn takes few steps. */
	LONG_BYTES = 1100,
	LONG_IN_RING = 3 * XT_RING_BLOCKS,
	RACED_EVENTS = 200000,
};

struct stamp {
	uint32_t writer;
	uint32_t n;
};

/* One CPU buffer, so that all writers meet. */
static struct xt_app_ring ring;
static struct xt_cpu_buffer_reader reader;
static struct xentrail_event event;
static struct xentrail_provider provider = { .event_count = 1, .events = &event };
static uint32_t written[WRITERS];
static uint32_t expected[WRITERS];
static uint64_t present;

/* It aborts, since it also runs in children and on threads. */
static void check(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "it is not true that %s\n", what);
	abort();
}

static struct xt_app_ring make_ring(bool overwrites)
{
	struct xt_app_ring made = { NULL, 1, XT_RING_MIN_BLOCK_BYTES, overwrites, XT_CAN_READ_TSC };

	made.memory = aligned_alloc(_Alignof(struct xt_ring_cpu_buffer), xt_ring_bytes(&made));
	require(made.memory);
	memset(made.memory, 0, xt_ring_bytes(&made));
	return made;
}

static void open_ring(bool overwrites)
{
	ring = make_ring(overwrites);
	xt_cpu_buffer_reader_init(&reader, &ring, 0);
	assert_true(xt_routes_add(&event, &ring, 0));
	memset(written, 0, sizeof(written));
	memset(expected, 0, sizeof(expected));
	present = 0;
}

static void close_ring(void)
{
	xt_routes_remove(&provider, NULL);
	assert_false(xt_rcu_advance());
	xt_cpu_buffer_reader_release(&reader);
	free(ring.memory);
}

/* A stamp at each end shows whether two writers had the same room. */
static void write_event(uint32_t writer, size_t bytes)
{
	const struct stamp stamp = { writer, written[writer]++ };
	struct xentrail_write write;

	for (uint8_t *space = xentrail_begin(&write, &event, bytes); space;
	     space = xentrail_next(&write, true)) {
		memcpy(space, &stamp, sizeof(stamp));
		memcpy(space + bytes - sizeof(stamp), &stamp, sizeof(stamp));
	}
}

static void write_events(uint32_t writer, size_t count)
{
	while (count--)
		write_event(writer, LONG_BYTES);
}

static void read_round(void)
{
	uint64_t time = xt_ring_time(&ring);
	struct xt_cpu_buffer_record record;
	struct stamp stamp;

	sched_yield();
	xt_cpu_buffer_begin_round(&reader);
	while (xt_cpu_buffer_peek(&reader, &record) && record.head.time <= time) {
		memcpy(&stamp, record.payload, sizeof(stamp));
		check(!memcmp(&stamp, record.payload + record.head.payload_bytes - sizeof(stamp),
			      sizeof(stamp)) &&
			      stamp.writer < WRITERS,
		      "an event is whole");
		check(stamp.n >= expected[stamp.writer], "events come once and in order");
		expected[stamp.writer] = stamp.n + 1;
		present++;
		xt_cpu_buffer_skip(&reader);
	}
}

static uint64_t count_unaccounted(void)
{
	uint64_t sum = 0;

	reader.is_abandoned = true;
	read_round();
	for (size_t i = 0; i < WRITERS; i++)
		sum += written[i];
	return sum - present - reader.lost;
}

TEST(a_full_ring_keeps_the_oldest_or_the_newest_and_counts_the_rest)
{
	for (int overwrites = 0; overwrites < 2; overwrites++) {
		open_ring(overwrites);
		write_events(0, 10 * LONG_IN_RING);
		assert_int_equal(count_unaccounted(), 0);
		assert_int_equal(present, LONG_IN_RING);
		assert_int_equal(expected[0], overwrites ? 10 * LONG_IN_RING : LONG_IN_RING);
		close_ring();
	}
}

TEST(what_is_retired_outlasts_a_write_that_may_use_it)
{
	struct xentrail_write write;

	open_ring(false);
	assert_false(xt_rcu_advance());
	assert_non_null(xentrail_begin(&write, &event, 8));
	xt_routes_remove(&provider, &ring);
	assert_false(xentrail_is_enabled(&event));
	assert_true(xt_rcu_advance());
	assert_true(xt_rcu_advance());
	assert_null(xentrail_next(&write, true));
	close_ring();
}

static unsigned int writers_done;

static void *race(void *writer_pointer)
{
	uint32_t writer = (uint32_t *)writer_pointer - written;
	struct dice dice = { writer + 1 };

	for (int i = 0; i < RACED_EVENTS; i++)
		write_event(writer, 2 * sizeof(struct stamp) + roll(&dice, 200));
	__atomic_fetch_add(&writers_done, 1, __ATOMIC_RELEASE);
	return NULL;
}

struct passing_session {
	struct xt_retiree retiree;
	struct xt_app_ring ring;
};

static void free_session(struct xt_retiree *retiree)
{
	free(((struct passing_session *)retiree)->ring.memory);
	free(retiree);
}

/* The sanitizers would see a writer that used one after it was freed. */
static void read_beside_passing_session(void)
{
	struct passing_session *session = malloc(sizeof(*session));

	require(session);
	*session = (struct passing_session){ { .dispose = free_session }, make_ring(true) };
	xt_ring_store(&xt_ring_cpu_buffer(&session->ring, 0)->states[0], XT_BLOCK_LIVE);
	assert_true(xt_routes_add(&event, &session->ring, 1));
	read_round();
	xt_routes_remove(&provider, &session->ring);
	xt_rcu_retire(&session->retiree);
	xt_rcu_advance();
}

TEST(threads_race_the_reader_while_sessions_come_and_go)
{
	for (int overwrites = 0; overwrites < 2; overwrites++) {
		pthread_t threads[WRITERS];

		open_ring(overwrites);
		writers_done = 0;
		for (size_t i = 0; i < WRITERS; i++)
			assert_int_equal(pthread_create(&threads[i], NULL, race, &written[i]), 0);
		while (__atomic_load_n(&writers_done, __ATOMIC_ACQUIRE) < WRITERS)
			read_beside_passing_session();
		for (size_t i = 0; i < WRITERS; i++)
			pthread_join(threads[i], NULL);
		assert_int_equal(count_unaccounted(), 0);
		assert_true(present > 0);
		close_ring();
	}
}

/* Under a sanitizer, nearly all the instructions would be its own. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)

enum {
	TRAP_FLAG = 0x100,
};

enum interruption {
	ONE_WRITE,
	A_LAP_OF_WRITES,
	THE_READER,
	LAPS_WITH_THE_READER,
	DEATH,
	INTERRUPTIONS,
};

static volatile sig_atomic_t is_stepping;
static volatile sig_atomic_t is_child;
static volatile sig_atomic_t steps;

static void go_round_with_the_reader(void)
{
	for (int i = 0; i < 4; i++) {
		read_round();
		write_events(1, LONG_IN_RING / 2);
	}
	read_round();
}

/* Whatever happened, later events must flow again. A dead writer may not have begun to count. */
static _Noreturn void end_child(bool has_died)
{
	uint64_t lost;

	read_round();
	lost = reader.lost;
	go_round_with_the_reader();
	check(reader.lost == lost && expected[1] == written[1], "nobody is blocked");
	check(count_unaccounted() <= has_died, "each event is present or counted");
	_exit(0);
}

static void interrupt(enum interruption how)
{
	if (how == ONE_WRITE || how == A_LAP_OF_WRITES)
		write_events(1, how == ONE_WRITE ? 1 : LONG_IN_RING + 5);
	else if (how == THE_READER)
		read_round();
	else if (how == LAPS_WITH_THE_READER)
		go_round_with_the_reader();
	else
		end_child(true);
}

/* After each instruction, a copy of the process is interrupted in each way. */
static void take_step(int signal, siginfo_t *info, void *context)
{
	greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
	int status = 0;

	(void)signal;
	(void)info;
	*flags = is_stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
	steps++;
	for (enum interruption how = 0; is_stepping && how < INTERRUPTIONS; how++) {
		if (_Fork() == 0) {
			is_child = true;
			*flags &= ~TRAP_FLAG;
			interrupt(how);
			return;
		}
		check(wait(&status) > 0 && status == 0, "the interrupted copy was right");
	}
}

static void step_through_write(bool overwrites, size_t events_before)
{
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = take_step, .sa_flags = SA_SIGINFO },
		  NULL);
	open_ring(overwrites);
	write_events(2, events_before);
	steps = 0;
	is_stepping = true;
	__asm__ volatile("int3" ::: "memory");
	write_event(0, LONG_BYTES);
	is_stepping = false;
	if (is_child)
		end_child(false);
	assert_true(steps > 50);
	assert_int_equal(count_unaccounted(), 0);
	close_ring();
}

TEST(a_write_can_be_interrupted_or_killed_at_any_instruction)
{
	step_through_write(false, 1);
	step_through_write(false, 3);
	step_through_write(false, LONG_IN_RING);
	step_through_write(true, LONG_IN_RING);
}

#define STEPPED_TESTS cmocka_unit_test(a_write_can_be_interrupted_or_killed_at_any_instruction)
#else
#define STEPPED_TESTS
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_ring_keeps_the_oldest_or_the_newest_and_counts_the_rest),
		cmocka_unit_test(what_is_retired_outlasts_a_write_that_may_use_it),
		cmocka_unit_test(threads_race_the_reader_while_sessions_come_and_go), STEPPED_TESTS
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
