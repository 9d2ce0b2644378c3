/* Unwinding and naming copies of this program's own stack. */
#include "guest-agent/sources/sockets/stacks.h"

#include <alloca.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "formats/ctf/socket.h"
#include "tests/unit/support/testing.h"

#define NOT_INLINED __attribute__((noinline))
/* Notes its line. The barrier keeps the compiler from turning the call into a jump. */
#define CALL(line, call) ((line) = __LINE__, (call), ({ __asm__ volatile("" ::: "memory"); }))

static struct xt_bpf_stack copied;
static struct xt_buffer encoded;
static struct xt_socket_frame frames[XT_SOCKET_MAX_FRAMES];
static size_t frame_count;

static struct {
	uint32_t inner;
	uint32_t middle;
	uint32_t outer;
} lines;

/* As the BPF program does. By way of the kernel, which no sanitizer watches. */
static NOT_INLINED void copy_stack(void)
{
	static ucontext_t context;
	int memory = open("/proc/self/mem", O_RDONLY);

	getcontext(&context);
	copied = (struct xt_bpf_stack){ .ip = context.uc_mcontext.gregs[REG_RIP],
					.sp = context.uc_mcontext.gregs[REG_RSP],
					.bp = context.uc_mcontext.gregs[REG_RBP] };
	copied.len = pread(memory, copied.bytes, sizeof(copied.bytes), (off_t)copied.sp);
	for (uint64_t at = copied.bp; copied.link_count < XT_BPF_MAX_LINKS; copied.link_count++) {
		struct xt_bpf_link *link = &copied.links[copied.link_count];

		if (pread(memory, link->bytes, sizeof(link->bytes), (off_t)at) < 0)
			break;
		link->address = at;
		memcpy(&at, link->bytes, sizeof(at));
	}
	close(memory);
}

static void describe(struct xt_stacks *stacks, pid_t pid)
{
	encoded.len = 0;
	frame_count = xt_stacks_describe(stacks, pid, "stacks", false, &copied, &encoded);

	struct xt_span rest = xt_buffer_borrow(&encoded);
	for (size_t i = 0; i < frame_count; i++)
		assert_true(xt_socket_take_frame(&rest, &frames[i]));
	assert_int_equal(rest.len, 0);
}

static void expect_frame(size_t at, const char *function, uint32_t line)
{
	assert_true(at < frame_count);
	assert_string_equal(frames[at].function, function);
	assert_non_null(strstr(frames[at].file, "tests/unit/stacks.c"));
	assert_int_equal(frames[at].line, line);
}

static size_t find_frame(const char *function)
{
	size_t at = 0;

	while (at < frame_count && strcmp(frames[at].function, function) != 0)
		at++;
	return at;
}

static NOT_INLINED void inner(void)
{
	CALL(lines.inner, copy_stack());
}

static inline __attribute__((always_inline)) void inlined(void)
{
	CALL(lines.middle, inner());
}

static NOT_INLINED void outer(void)
{
	CALL(lines.outer, inlined());
}

static void each_frame_has_its_function_file_and_line_even_if_inlined(void **state)
{
	outer();
	/* The second time, all comes from the caches. */
	for (int i = 0; i < 2; i++) {
		describe(*state, getpid());
		assert_string_equal(frames[0].function, "copy_stack");
		expect_frame(1, "inner", lines.inner);
		expect_frame(2, "inlined", lines.middle);
		expect_frame(3, "outer", lines.outer);
		assert_int_equal(frames[2].address, frames[3].address);
		assert_true(find_frame("main") < frame_count);
	}
}

static void a_library_without_lines_gives_its_symbol_and_its_address(void **state)
{
	outer();
	describe(*state, getpid());

	size_t at = find_frame("_cmocka_run_group_tests");
	assert_true(at < frame_count);
	assert_non_null(strstr(frames[at].file, "/libcmocka.so"));
	assert_non_null(strstr(frames[at].file, "+0x"));
	assert_int_equal(frames[at].line, 0);
}

/* alloca() makes the compiler keep a frame pointer. */
static NOT_INLINED void with_space(size_t bytes)
{
	char *volatile space = alloca(bytes);

	CALL(lines.middle, inner());
	space[0] = 0;
}

static void frame_pointers_lead_past_the_copy(void **state)
{
	volatile size_t bytes = (size_t)4 * XT_BPF_STACK_BYTES;

	with_space(bytes);
	describe(*state, getpid());
	expect_frame(2, "with_space", lines.middle);
	assert_true(find_frame(__func__) == 3);

	copied.link_count = 0;
	describe(*state, getpid());
	assert_int_equal(frame_count, 3);
}

static void handle(int number)
{
	(void)number;
	CALL(lines.middle, inner());
}

static void a_signal_handler_is_followed_by_what_it_interrupted(void **state)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handle }, NULL);
	CALL(lines.outer, raise(SIGUSR1));
	describe(*state, getpid());
	expect_frame(2, "handle", lines.middle);
	expect_frame(find_frame(__func__), __func__, lines.outer);
}

static NOT_INLINED void descend(int depth)
{
	CALL(lines.middle, depth ? descend(depth - 1) : inner());
}

static void a_deep_stack_keeps_its_innermost_frames(void **state)
{
	descend(100);
	describe(*state, getpid());
	assert_int_equal(frame_count, XT_SOCKET_MAX_FRAMES);
	expect_frame(XT_SOCKET_MAX_FRAMES - 1, "descend", lines.middle);
}

static void a_process_that_has_ended_is_named_only_if_it_was_seen(void **state)
{
	struct xt_stacks *late = xt_stacks_new();
	pid_t twin = fork();

	if (twin == 0) {
		pause();
		_exit(0);
	}
	outer();
	describe(*state, twin);
	kill(twin, SIGKILL);
	waitpid(twin, NULL, 0);

	describe(*state, twin);
	expect_frame(1, "inner", lines.inner);

	describe(late, twin);
	assert_int_equal(frames[0].address, copied.ip);
	assert_string_equal(frames[0].function, "");
	xt_stacks_free(late);
}

static void a_process_that_has_another_stack_by_now_gives_no_names(void **state)
{
	outer();
	copied.sp = 4096;
	describe(*state, getpid());
	assert_int_equal(frames[0].address, copied.ip);
	assert_string_equal(frames[0].function, "");
}

static void a_spoiled_stack_gives_whole_frames(void **state)
{
	struct dice dice = { 1 };

	for (int round = 0; round < 2000; round++) {
		outer();
		for (int i = 0; i < 40; i++)
			copied.bytes[roll(&dice, 1024)] = roll(&dice, 256);
		copied.len = roll(&dice, 2 * XT_BPF_STACK_BYTES);
		copied.link_count = roll(&dice, 2 * XT_BPF_MAX_LINKS);
		describe(*state, getpid());
		assert_in_range(frame_count, 1, XT_SOCKET_MAX_FRAMES);
	}
}

static int create(void **state)
{
	*state = xt_stacks_new();
	return !*state;
}

static int destroy(void **state)
{
	xt_stacks_free(*state);
	xt_buffer_release(&encoded);
	return 0;
}

#define with_stacks(test) cmocka_unit_test_setup_teardown(test, create, destroy)

int main(void)
{
	const struct CMUnitTest tests[] = {
		with_stacks(each_frame_has_its_function_file_and_line_even_if_inlined),
		with_stacks(a_library_without_lines_gives_its_symbol_and_its_address),
		with_stacks(frame_pointers_lead_past_the_copy),
		with_stacks(a_signal_handler_is_followed_by_what_it_interrupted),
		with_stacks(a_deep_stack_keeps_its_innermost_frames),
		with_stacks(a_process_that_has_ended_is_named_only_if_it_was_seen),
		with_stacks(a_process_that_has_another_stack_by_now_gives_no_names),
		with_stacks(a_spoiled_stack_gives_whole_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
