/*
 * drill MODE...: a traced program that does what is hard on a tracer
 *
 *   count PROCESSES THREADS N   each thread writes N numbered events
 *   storm N                     so do timers' handlers, within writes and each other
 *   crash N                     N events, and then a fault in the middle of one
 *   survive N                   that fault first, which it leaves by a long jump
 *   sealed N                    under a filter that kills it at any system call
 *   bulk BYTES...               an event of each length
 *   family                      closes its files, forks and executes itself
 *   faults N                    the page faults that N events cost it, and then a child
 *   echo                        an event for each line of its input, and 0 or 1 for "enabled"
 *   as UID COMMAND...           becomes that user, and executes it
 */
#include "drill.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/lab/tools/common.h"

enum {
	MOST_THREADS = 64,
	TIMERS = 4,
	EVENTS_IN_HANDLER = 20,
};

static long event_count;
static sigjmp_buf escape;

static uint64_t numbers[1 + TIMERS];
static volatile sig_atomic_t depth;
static volatile sig_atomic_t deepest;

static void write_numbers(uint32_t writer)
{
	for (long n = 0; n < event_count; n++)
		trace_drill_number(writer, n);
}

static void *write_in_thread(void *writer)
{
	write_numbers(*(const uint32_t *)writer);
	return NULL;
}

static int wait_for_children(void)
{
	int worst = 0;

	for (int status; wait(&status) > 0;)
		worst |= status;
	return worst != 0;
}

static int count(long process_count, long thread_count)
{
	pthread_t threads[MOST_THREADS];
	uint32_t writers[MOST_THREADS];
	long process = 0;

	while (process + 1 < process_count && fork() > 0)
		process++;
	for (long i = 0; i < thread_count; i++) {
		writers[i] = process * thread_count + i;
		pthread_create(&threads[i], NULL, write_in_thread, &writers[i]);
	}
	for (long i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	return wait_for_children();
}

static void write_at_depth(uint32_t writer)
{
	deepest = ++depth > deepest ? depth : deepest;
	trace_drill_number(writer, numbers[writer]++);
	depth--;
}

static void write_in_handler(int signal)
{
	for (int i = 0; i < EVENTS_IN_HANDLER; i++)
		write_at_depth(1 + signal - SIGRTMIN);
}

/* Prints how many events it wrote, and how many writes were ever open at once. */
static int storm(void)
{
	uint64_t sum = 0;
	sigset_t all;

	for (int i = 0; i < TIMERS; i++) {
		struct sigevent notice = { .sigev_notify = SIGEV_SIGNAL,
					   .sigev_signo = SIGRTMIN + i };
		const struct timespec period = { 0, 150000 + 1009 * i };
		timer_t timer;

		sigaction(SIGRTMIN + i, &(struct sigaction){ .sa_handler = write_in_handler },
			  NULL);
		if (timer_create(CLOCK_MONOTONIC, &notice, &timer) ||
		    timer_settime(timer, 0, &(struct itimerspec){ period, period }, NULL))
			die("timer");
	}
	while (numbers[0] < (uint64_t)event_count || (deepest < 3 && numbers[0] < 1000000000))
		write_at_depth(0);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	for (int i = 0; i <= TIMERS; i++)
		sum += numbers[i];
	printf("%ju %d\n", (uintmax_t)sum, deepest);
	return 0;
}

/* The bytes are not read until there is room for them. */
static void fault_in_mid_record(void)
{
	trace_drill_bulk(mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 100);
}

static void jump_out(int signal)
{
	siglongjmp(escape, signal);
}

static int crash(void)
{
	signal(SIGSEGV, SIG_DFL);
	prctl(PR_SET_DUMPABLE, 0);
	write_numbers(0);
	fault_in_mid_record();
	return 0;
}

/* Slowly enough for the smallest buffers, which it goes through many times. */
static int survive(void)
{
	signal(SIGSEGV, jump_out);
	if (!sigsetjmp(escape, true))
		fault_in_mid_record();
	for (long n = 0; n < event_count; n++) {
		trace_drill_number(0, n);
		if (n % 50 == 0)
			usleep(1000);
	}
	return 0;
}

static void *write_without_system_calls(void *unused)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		  &(struct sock_fprog){ sizeof(rules) / sizeof(*rules), rules }))
		die("seccomp");
	trace_drill_say("first");
	write_numbers(0);
	syscall(SYS_exit_group, 0);
	return unused;
}

/* On a new thread, whose very first event is under the filter. */
static int seal(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, write_without_system_calls, NULL);
	pthread_join(thread, NULL);
	return 1;
}

static int write_bulk(char **lengths)
{
	static uint8_t bytes[1 << 20];

	for (; *lengths; lengths++)
		trace_drill_bulk(bytes, number(*lengths));
	return 0;
}

/* Says which rings the process has mapped, by their inodes. */
static void say_rings(const char *who)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	char text[256];
	int len = snprintf(text, sizeof(text), "%s", who);

	if (!maps)
		die("/proc");
	while (fgets(line, sizeof(line), maps)) {
		char inode[24];

		if (strstr(line, "xentrail-ring") &&
		    sscanf(line, "%*s %*s %*s %*s %23s", inode) == 1)
			len += snprintf(text + len, sizeof(text) - len, " %s", inode);
	}
	fclose(maps);
	trace_drill_say(text);
}

static int raise_family(char **argv)
{
	if (argv[2]) {
		say_rings("executed");
		return 0;
	}
	closefrom(STDERR_FILENO + 1);
	say_rings("parent");
	if (fork() == 0) {
		say_rings("child");
		execl("/proc/self/exe", "drill", "family", "again", NULL);
		die("exec");
	}

	int status = wait_for_children();
	say_rings("parent");
	return status;
}

static void print_faults(uint32_t writer)
{
	struct rusage before;
	struct rusage after;

	getrusage(RUSAGE_THREAD, &before);
	write_numbers(writer);
	getrusage(RUSAGE_THREAD, &after);
	printf("%ld\n", after.ru_minflt - before.ru_minflt);
	fflush(stdout);
}

static int count_faults(void)
{
	print_faults(0);
	if (fork() == 0)
		print_faults(1);
	return wait_for_children();
}

static int echo(void)
{
	char line[256];

	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		trace_drill_say(line);
		trace_drill_number(0, strlen(line));
		printf("%d\n", trace_drill_say_enabled());
		fflush(stdout);
	}
	return 0;
}

static int become(char **argv)
{
	if (setgid(number(argv[0])) == 0 && setuid(number(argv[0])) == 0)
		execvp(argv[1], argv + 1);
	die(argv[1]);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (strcmp(mode, "family") == 0)
		return raise_family(argv);
	if (strcmp(mode, "as") == 0 && argc > 3)
		return become(argv + 2);
	if (strcmp(mode, "echo") == 0)
		return echo();
	if (strcmp(mode, "bulk") == 0)
		return write_bulk(argv + 2);
	event_count = argc > 2 ? number(argv[argc - 1]) : 0;
	if (strcmp(mode, "count") == 0 && argc == 5 && number(argv[3]) <= MOST_THREADS)
		return count(number(argv[2]), number(argv[3]));
	if (strcmp(mode, "storm") == 0)
		return storm();
	if (strcmp(mode, "faults") == 0)
		return count_faults();
	if (strcmp(mode, "crash") == 0)
		return crash();
	if (strcmp(mode, "survive") == 0)
		return survive();
	if (strcmp(mode, "sealed") == 0)
		return seal();
	die_of_usage("MODE...; see drill.c");
}
