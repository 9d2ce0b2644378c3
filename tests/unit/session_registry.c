/* The session registry of sessions, with a child process for each. Run from the project's root. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/session/daemon/proto.h"
#include "dom0/session/list.h"
#include "formats/base/io.h"
#include "tests/unit/support/testing.h"

#define DIRECTORY "run/sessions"

/* It enters, and then answers SIGUSR1 with a snapshot, SIGUSR2 with a failure, SIGTERM by leaving.
 */
static _Noreturn void be_session(const struct xt_session_facts *facts, int report)
{
	struct xt_session_registry *registry = NULL;
	struct xt_error err = { 0 };
	sigset_t all;
	int number = 0;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	int result = xt_session_registry_enter(DIRECTORY, facts, &registry, &err);
	xt_session_registry_log(registry, "hello");
	xt_write_all(report, err.tag, sizeof(err.tag));
	while (result == 0 && sigwait(&all, &number) == 0 && number != SIGTERM) {
		xt_error_set(&err, "disk-full", "no room");
		xt_session_registry_announce(registry, number, number == SIGUSR1 ? "/saved" : NULL,
					     &err);
	}
	xt_session_registry_log(registry, "goodbye");
	xt_session_registry_leave(registry, 7);
	_exit(0);
}

/* Returns once it has entered, or has failed with @tag, which is empty otherwise. */
static pid_t start(struct xt_session_facts facts, const char *tag)
{
	struct xt_error err;
	int ends[2];

	require(pipe(ends) == 0);
	pid_t pid = fork();
	require(pid >= 0);
	if (pid == 0)
		be_session(&facts, ends[1]);
	close(ends[1]);
	require(read(ends[0], err.tag, sizeof(err.tag)) == sizeof(err.tag));
	close(ends[0]);
	assert_string_equal(err.tag, tag);
	if (*tag)
		waitpid(pid, NULL, 0);
	return pid;
}

static void end(pid_t pid, int number)
{
	kill(pid, number);
	waitpid(pid, NULL, 0);
}

static void list(struct xt_session_list *listing, size_t count, const char *tags)
{
	struct heard heard = { 0 };
	struct xt_notes notes = listen_with(&heard);
	struct xt_error err;

	require(xt_session_list_open(listing, DIRECTORY, &notes, &err) == 0 &&
		listing->count == count);
	assert_string_equal(heard.tags, tags);
}

TEST(a_killed_session_frees_its_name_and_is_not_signalled)
{
	struct xt_session_facts facts = { .name = "web" };
	struct xt_session_list listing;
	struct xt_error err;

	list(&listing, 0, "");
	pid_t first = start(facts, "");
	start(facts, "name-in-use");
	list(&listing, 1, "");
	const struct xt_listed *stale = xt_session_list_find(&listing, "web", &err);
	require(stale && stale->pid == first);

	end(first, SIGKILL);
	assert_false(xt_session_list_is_running(&listing, stale));
	pid_t second = start(facts, "");
	assert_false(xt_session_list_is_running(&listing, stale));
	/* As if a stranger had been given the dead session's pid. */
	listing.sessions[0].pid = getpid();
	assert_int_equal(xt_session_list_signal(&listing, stale, SIGKILL, &err), -ESRCH);
	xt_session_list_close(&listing);

	end(second, SIGKILL);
	list(&listing, 0, "");
	xt_session_list_close(&listing);
}

TEST(one_session_too_many_is_refused_and_the_oldest_is_listed_first)
{
	struct xt_session_facts facts = { 0 };
	struct xt_session_list listing;
	pid_t pids[XT_SESSION_REGISTRY_SLOTS + 1];

	for (size_t i = 0; i < XT_SESSION_REGISTRY_SLOTS; i++)
		pids[i] = start(facts, "");
	start(facts, "limit");
	end(pids[0], SIGTERM);
	pids[XT_SESSION_REGISTRY_SLOTS] = start(facts, "");

	list(&listing, XT_SESSION_REGISTRY_SLOTS, "");
	for (size_t i = 0; i < XT_SESSION_REGISTRY_SLOTS; i++) {
		assert_int_equal(listing.sessions[i].pid, pids[i + 1]);
		end(pids[i + 1], SIGTERM);
	}
	xt_session_list_close(&listing);
}

TEST(only_a_named_session_needs_the_registry)
{
	struct xt_session_registry *registry = NULL;
	struct xt_error err;

	int result = xt_session_registry_enter("/dev/null/sessions",
					       &(struct xt_session_facts){ 0 }, &registry, &err);
	assert_true(result < 0 && !registry);
	assert_false(xt_session_registry_is_refusal(&(struct xt_session_facts){ 0 }, result));
	assert_true(xt_session_registry_is_refusal(&(struct xt_session_facts){ .name = "web" },
						   result));
}

static void collect(void *lines, const char *line)
{
	xt_buffer_printf(lines, "%s;", line);
}

TEST(news_can_be_read_after_the_session_has_gone)
{
	struct xt_buffer lines = { 0 };
	struct xt_follower follower = { collect, &lines };
	struct xt_session_list listing;
	struct xt_error err;

	pid_t pid = start((struct xt_session_facts){ 0 }, "");
	list(&listing, 1, "");
	require(xt_follower_open(&follower, &listing, listing.sessions) == 0);
	require(xt_session_list_signal(&listing, listing.sessions, SIGUSR2, &err) == 0);
	while (!follower.snapshot_began_ns &&
	       xt_session_list_is_running(&listing, listing.sessions))
		xt_follower_catch_up(&follower);
	assert_int_equal(follower.snapshot.len, 0);
	assert_string_equal(follower.snapshot_error.tag, "disk-full");

	kill(pid, SIGUSR1);
	end(pid, SIGTERM);
	xt_follower_catch_up(&follower);
	assert_int_equal(follower.snapshot_began_ns, SIGUSR1);
	assert_string_equal(xt_buffer_borrow_text(&follower.snapshot), "/saved");
	assert_string_equal(xt_buffer_borrow_text(&lines), "goodbye;");
	assert_true(follower.has_status && follower.status == 7);
	xt_follower_close(&follower);
	xt_session_list_close(&listing);
	xt_buffer_release(&lines);
}

TEST(lists_that_do_not_fit_are_marked_and_a_damaged_entry_is_mentioned)
{
	static const char *probes[4096];
	struct xt_session_list listing;

	for (size_t i = 0; i < XT_COUNT(probes); i++)
		probes[i] = "kprobe:tcp_sendmsg";
	pid_t pid = start(
		(struct xt_session_facts){ .probes = probes, .probe_count = XT_COUNT(probes) }, "");
	list(&listing, 1, "");
	assert_true(listing.sessions[0].lists_are_cut);
	assert_string_equal(listing.sessions[0].state, "starting");
	xt_session_list_close(&listing);

	require(truncate(DIRECTORY "/0", 20) == 0);
	list(&listing, 0, "bad-entry ");
	xt_session_list_close(&listing);
	end(pid, SIGTERM);
}

TEST(an_entry_of_version_1_is_understood)
{
	struct xt_buffer sample = read_file("tests/samples/ledger-v1.entry");
	struct xt_listed session = { 0 };
	struct xt_error err;

	require(xt_listed_parse(&session, xt_buffer_borrow(&sample), &err) == 0);
	assert_string_equal(session.name, "web");
	assert_string_equal(session.output, "/var/log/xen/web");
	assert_string_equal(session.events, "sched");
	assert_string_equal(session.state, "recording");
	assert_true(session.is_flight_recorder && session.is_whole_host);
	assert_int_equal(session.collector_pid, 712);
	xt_kv_release(&session.entry);
	xt_buffer_release(&sample);
}

TEST(an_order_of_version_1_is_understood)
{
	struct xt_buffer sample = read_file("tests/samples/orders-v1.start");
	struct xt_daemon_request order = { 0 };
	struct xt_kv packet;
	struct xt_error err;
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
	require(xt_write_all(ends[0], sample.data, sample.len) == 0);
	require(xt_daemon_proto_receive(ends[1], &packet, &err) == 0);
	require(xt_daemon_proto_parse_start(&packet, &order, &err) == 0 && order.words.count == 3);
	assert_string_equal(order.dir, "/var/log/xen");
	assert_string_equal(order.words.list[0], "-e");
	assert_string_equal(order.words.list[2], "my trace");

	free(order.words.list);
	xt_kv_release(&packet);
	xt_buffer_release(&sample);
	close(ends[0]);
	close(ends[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_entry_of_version_1_is_understood),
		cmocka_unit_test(an_order_of_version_1_is_understood),
		cmocka_unit_test(only_a_named_session_needs_the_registry),
		in_scratch_dir(a_killed_session_frees_its_name_and_is_not_signalled),
		in_scratch_dir(one_session_too_many_is_refused_and_the_oldest_is_listed_first),
		in_scratch_dir(news_can_be_read_after_the_session_has_gone),
		in_scratch_dir(lists_that_do_not_fit_are_marked_and_a_damaged_entry_is_mentioned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
