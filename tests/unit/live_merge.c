/* What `record --live` prints and what fires a trigger, with no Xen and a clock that we move. */
#include "dom0/live/live_merge.h"

#include <unistd.h>

#include "dom0/live/printer.h"
#include "formats/xentrace/classes.h"
#include "tests/unit/support/live.h"
#include "tests/unit/support/testing.h"

/* A cycle is a microsecond, on the host and on the nodes. */
enum {
	KHZ = 1000,
	MS = 1000,
	START = 10000 * MS,
	NODE_AHEAD = 777000 * MS,
	CALL = 0x20100d,
	MASK_PV = 0x20f000,
};

static const struct xt_vcpu_id web = { 1, 0 };

struct bench {
	struct xt_live_reader_options given;
	struct xt_live_merge *live_merge;
	struct heard heard;
	struct xt_buffer printed;
	int runs;
	uint16_t down_domain;
	uint64_t packets[4];
};

static void keep_lines(void *context, struct xt_span lines)
{
	xt_buffer_add(&((struct bench *)context)->printed, lines.data, lines.len);
}

static bool is_down(void *context, struct xt_vcpu_id who)
{
	return who.domain == ((struct bench *)context)->down_domain;
}

static void receive(struct bench *bench, struct xt_msg msg)
{
	xt_live_merge_receive(bench->live_merge, &msg);
}

static void add_node(struct bench *bench, const char *name, const char *event)
{
	struct xt_buffer xml = describe_sized_event(event);
	struct xt_live_node node = { name, bench->runs + 1, NULL, KHZ, xt_buffer_borrow(&xml) };
	struct xt_anchor anchor = { START + NODE_AHEAD, START, 1 };

	receive(bench, (struct xt_msg){ XT_MSG_RUN, .node = node });
	receive(bench, (struct xt_msg){ XT_MSG_ANCHOR, bench->runs++, .anchor = anchor });
	xt_buffer_release(&xml);
}

static int begin(struct bench *bench, int nodes, struct xt_filter_fault *fault)
{
	struct xt_live_merge_options options = {
		&bench->given,
		{ .cpu_count = 2,
		  .cpu_khz = KHZ,
		  .platform = { XT_RELEASE(4, 17), XT_RELEASE(4, 17), XT_VENDOR_INTEL, 8, 4 } },
		.print = keep_lines,
		.is_down = is_down,
		.context = bench,
	};
	struct xt_error err;

	bench->given.style = XT_LINES_JSON;
	bench->given.notes = listen_with(&bench->heard);
	bench->given.first_tsc = START;
	bench->given.selection = xt_selection_of_mask(MASK_PV);
	bench->live_merge = xt_live_merge_create(&options);
	require(bench->live_merge);
	for (int node = 0; node < nodes; node++)
		add_node(bench, node ? "db" : "web", "kprobe.send");
	return xt_live_merge_compile(bench->live_merge, fault, &err);
}

static void set_up(struct bench *bench, int nodes)
{
	struct xt_filter_fault fault;

	assert_int_equal(begin(bench, nodes, &fault), 0);
	assert_int_equal(xt_live_merge_advance(bench->live_merge, START, START), 0);
}

static void tear_down(struct bench *bench)
{
	xt_live_merge_destroy(bench->live_merge);
	xt_buffer_release(&bench->printed);
}

static uint64_t at(uint64_t ms)
{
	return START + ms * MS;
}

static void give(struct bench *bench, uint32_t cpu, struct made_record record)
{
	xt_live_trace_add_window(xt_live_merge_borrow_trace(bench->live_merge), cpu, record.words,
				 record.len);
}

static void send_event(struct bench *bench, int run, uint64_t ms, uint32_t size)
{
	struct xt_buffer packet =
		make_sized_packet(bench->packets[run]++, at(ms) + NODE_AHEAD, size);

	receive(bench, (struct xt_msg){ XT_MSG_PACKET, run, .packet = xt_buffer_borrow(&packet) });
	xt_buffer_release(&packet);
}

static void set_watermark(struct bench *bench, int run, uint64_t ms)
{
	receive(bench, (struct xt_msg){ XT_MSG_WATERMARK, run, .node_time = at(ms) + NODE_AHEAD });
}

static void advance(struct bench *bench, uint64_t ms)
{
	assert_int_equal(xt_live_merge_advance(bench->live_merge, at(ms), at(ms)), 0);
}

/* The milliseconds of the lines since the last call, each with a space after it. */
static void expect_times(struct bench *bench, const char *expected)
{
	static const char key[] = "\"time_ns\":";
	const char *line = xt_buffer_borrow_text(&bench->printed);
	struct xt_buffer times = { 0 };

	for (; (line = strstr(line, key)); line++)
		xt_buffer_printf(&times, "%llu ",
				 strtoull(line + strlen(key), NULL, 10) / XT_NS_PER_MS);
	assert_string_equal(xt_buffer_borrow_text(&times), expected);
	xt_buffer_release(&times);
	bench->printed.len = 0;
}

static void expect_trigger(struct bench *bench, uint64_t count, const char *reason)
{
	struct xt_trigger trigger;

	assert_int_equal(xt_live_merge_take_trigger(bench->live_merge, &trigger), count != 0);
	assert_int_equal(trigger.count, count);
	if (count)
		assert_string_equal(trigger.reason, reason);
}

TEST(events_wait_for_every_source_and_come_in_order)
{
	struct bench bench = { .given.prints = true };

	set_up(&bench, 2);
	give(&bench, 1, make_record(at(10), CALL, 0));
	give(&bench, 1, make_record(at(60), CALL, 0));
	give(&bench, 0, make_record(at(30), CALL, 0));
	send_event(&bench, 0, 40, 1);
	set_watermark(&bench, 0, 100);
	advance(&bench, 100);
	expect_times(&bench, "");

	send_event(&bench, 1, 20, 2);
	set_watermark(&bench, 1, 50);
	advance(&bench, 110);
	assert_non_null(strstr(xt_buffer_borrow_text(&bench.printed), "\"node\":\"db\""));
	assert_non_null(strstr(xt_buffer_borrow_text(&bench.printed), "\"fields\":{\"size\":2}"));
	expect_times(&bench, "10 20 30 40 ");

	assert_int_equal(xt_live_merge_finish(bench.live_merge), 0);
	expect_times(&bench, "60 ");
	assert_string_equal(bench.heard.tags, "");
	tear_down(&bench);
}

TEST(a_silent_node_is_given_up_and_its_late_events_still_count)
{
	const char *trigger = "size == 7";
	struct bench bench = { .given = { .prints = true, .triggers = &trigger, 1 } };

	set_up(&bench, 1);
	give(&bench, 0, make_record(at(100), CALL, 0));
	advance(&bench, 590);
	expect_times(&bench, "");
	advance(&bench, 610);
	expect_times(&bench, "100 ");

	send_event(&bench, 0, 50, 7);
	advance(&bench, 620);
	expect_times(&bench, "50 ");
	expect_trigger(&bench, 1, "kprobe.send in node web, at 50.00 ms");
	assert_int_equal(xt_live_merge_finish(bench.live_merge), 0);
	assert_string_equal(bench.heard.tags, "live-late ");
	tear_down(&bench);
}

TEST(a_rebooted_guest_joins_with_events_of_its_own)
{
	const char *filter = "event ~ \"kprobe.*\"";
	struct bench bench = { .given = { .prints = true, .filters = &filter, 1 } };

	set_up(&bench, 1);
	send_event(&bench, 0, 10, 1);
	receive(&bench, (struct xt_msg){ XT_MSG_WATERMARK, 0, .node_time = XT_STREAM_ENDED });
	give(&bench, 0, make_record(at(15), CALL, 0));
	advance(&bench, 20);
	expect_times(&bench, "10 ");

	add_node(&bench, "web", "kprobe.other");
	send_event(&bench, 1, 30, 1);
	set_watermark(&bench, 1, 40);
	advance(&bench, 40);
	assert_non_null(strstr(xt_buffer_borrow_text(&bench.printed), "\"kprobe.other\""));
	expect_times(&bench, "30 ");
	tear_down(&bench);
}

TEST(an_event_from_the_far_future_holds_nothing_up)
{
	struct bench bench = { .given.prints = true };

	set_up(&bench, 1);
	send_event(&bench, 0, 9999999, 1);
	send_event(&bench, 0, 10, 1);
	set_watermark(&bench, 0, 9999999);
	advance(&bench, 20);
	expect_times(&bench, "10 ");
	assert_int_equal(xt_live_merge_finish(bench.live_merge), 0);
	assert_string_equal(bench.heard.tags, "live-skipped ");
	tear_down(&bench);
}

TEST(only_what_the_session_chose_is_printed_or_matched)
{
	const char *triggers[] = { "event ~ \"sched.*\"", "domain == 1" };
	struct xt_cpuset first = xt_cpuset_first(1);
	struct bench bench = { .given = {
				       .prints = true, .triggers = triggers, 2, .cpus = &first } };

	set_up(&bench, 0);
	give(&bench, 0, make_change(at(1), web, XT_RUNNABLE, XT_RUNNING));
	give(&bench, 0, make_record(at(2), CALL, 0));
	give(&bench, 1, make_record(at(3), CALL, 0));
	give(&bench, 0, make_record(at(4), CALL, 0));
	advance(&bench, 10);
	expect_times(&bench, "2 4 ");
	expect_trigger(&bench, 2, "pv.hypercall on CPU 0, in d1v0, at 2.00 ms");
	expect_trigger(&bench, 0, NULL);
	tear_down(&bench);
}

TEST(a_nodes_event_has_a_cpu_only_if_it_is_on_time_and_xen_is_complete)
{
	const char *filter = "event ~ \"kprobe.*\" && cpu == 1";
	struct bench bench = { .given = { .prints = true, .filters = &filter, 1 } };

	set_up(&bench, 1);
	give(&bench, 1, make_change(at(1), web, XT_RUNNABLE, XT_RUNNING));
	send_event(&bench, 0, 10, 1);
	set_watermark(&bench, 0, 100);
	advance(&bench, 100);
	send_event(&bench, 0, 20, 1);
	send_event(&bench, 0, 105, 1);
	send_event(&bench, 0, 120, 1);
	set_watermark(&bench, 0, 110);
	advance(&bench, 110);
	assert_int_equal(xt_live_merge_finish(bench.live_merge), 0);
	expect_times(&bench, "10 105 ");
	tear_down(&bench);
}

static void name_web(struct bench *bench, const char *name)
{
	struct xt_buffer records = { 0 };
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "kind", "domain");
	xt_kv_add_number(&item, "domain", web.domain);
	xt_kv_add_text(&item, "name", name);
	xt_kv_encode(&item, &records);
	xt_live_trace_set_domains(xt_live_merge_borrow_trace(bench->live_merge), &records);
	xt_kv_release(&item);
	xt_buffer_release(&records);
}

/* A new name may lie at the address of one that was freed. */
TEST(a_filter_follows_a_domain_that_is_renamed)
{
	const char *filter = "domain ~ \"web*\"";
	struct bench bench = { .given = { .prints = true, .filters = &filter, 1 } };

	set_up(&bench, 0);
	give(&bench, 0, make_change(at(1), web, XT_RUNNABLE, XT_RUNNING));
	for (uint64_t ms = 10; ms <= 90; ms += 10) {
		name_web(&bench, ms % 30 ? "db01" : "web1");
		give(&bench, 0, make_record(at(ms), CALL, 0));
		advance(&bench, ms + 1);
	}
	expect_times(&bench, "30 60 90 ");
	tear_down(&bench);
}

TEST(a_long_wait_fires_once_even_before_it_ends)
{
	const struct xt_vcpu_id idle = { XT_DOMAIN_IDLE, 0 };
	struct bench bench = { .given.wait_ns = 50 * XT_NS_PER_MS };

	set_up(&bench, 0);
	give(&bench, 0, make_change(at(1), idle, XT_RUNNING, XT_RUNNABLE));
	give(&bench, 1, make_change(at(10), web, XT_BLOCKED, XT_RUNNABLE));
	advance(&bench, 60);
	expect_trigger(&bench, 0, NULL);
	advance(&bench, 70);
	expect_trigger(&bench, 1, "d1v0 waiting 60.00 ms for a CPU, so far");
	give(&bench, 1, make_change(at(90), web, XT_RUNNABLE, XT_RUNNING));
	advance(&bench, 100);
	expect_trigger(&bench, 0, NULL);

	give(&bench, 1, make_change(at(110), web, XT_RUNNING, XT_RUNNABLE));
	give(&bench, 0, make_change(at(180), web, XT_RUNNABLE, XT_RUNNING));
	advance(&bench, 200);
	expect_trigger(&bench, 1, "d1v0 waiting 70.00 ms for a CPU");
	expect_times(&bench, "");
	tear_down(&bench);
}

TEST(a_pause_fires_and_a_shutdown_does_not)
{
	struct bench bench = { .given.wait_ns = 50 * XT_NS_PER_MS };

	set_up(&bench, 0);
	give(&bench, 0, make_change(at(10), web, XT_BLOCKED, XT_OFFLINE));
	advance(&bench, 70);
	expect_trigger(&bench, 1, "d1v0 paused or held offline for 60.00 ms, so far");
	give(&bench, 0, make_change(at(90), web, XT_OFFLINE, XT_BLOCKED));
	give(&bench, 0, make_change(at(200), web, XT_BLOCKED, XT_OFFLINE));
	bench.down_domain = web.domain;
	advance(&bench, 900);
	expect_trigger(&bench, 0, NULL);
	tear_down(&bench);
}

TEST(a_wait_is_not_guessed_across_a_loss_or_beyond_the_watermark)
{
	struct bench bench = { .given.wait_ns = 50 * XT_NS_PER_MS };

	set_up(&bench, 0);
	give(&bench, 1, make_change(at(10), web, XT_BLOCKED, XT_RUNNABLE));
	give(&bench, 0, make_loss(at(20), at(30), 5));
	advance(&bench, 500);
	give(&bench, 1, make_change(at(510), web, XT_RUNNING, XT_RUNNABLE));
	assert_int_equal(xt_live_merge_advance(bench.live_merge, at(9000), at(520)), 0);
	assert_int_equal(xt_live_merge_finish(bench.live_merge), 0);
	expect_trigger(&bench, 0, NULL);
	assert_string_equal(bench.heard.tags, "live-lost ");
	tear_down(&bench);
}

TEST(a_bad_trigger_is_pointed_at)
{
	const char *triggers[] = { "size > 1", "cpu == 0 && sise > 1" };
	struct bench bench = { .given = { .triggers = triggers, 2 } };
	struct xt_filter_fault fault;

	assert_int_equal(begin(&bench, 1, &fault), -EINVAL);
	assert_string_equal(fault.option, "--trigger");
	assert_string_equal(fault.text + fault.at, "sise > 1");
	tear_down(&bench);
}

TEST(a_stalled_or_closed_output_costs_only_lines)
{
	static uint8_t lines[64 * 1024];
	struct heard heard = { 0 };
	struct xt_notes notes = listen_with(&heard);
	struct xt_printer *printer = NULL;
	struct xt_error err;
	int ends[2];

	memset(lines, '\n', sizeof(lines));
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(xt_printer_start(ends[1], &notes, &printer, &err), 0);
	for (int i = 0; i < 300; i++)
		xt_printer_add(printer, (struct xt_span){ lines, sizeof(lines) });
	close(ends[0]);
	xt_printer_finish(printer);
	close(ends[1]);
	assert_string_equal(heard.tags, "live-slow live-dropped ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_wait_for_every_source_and_come_in_order),
		cmocka_unit_test(a_silent_node_is_given_up_and_its_late_events_still_count),
		cmocka_unit_test(a_rebooted_guest_joins_with_events_of_its_own),
		cmocka_unit_test(an_event_from_the_far_future_holds_nothing_up),
		cmocka_unit_test(only_what_the_session_chose_is_printed_or_matched),
		cmocka_unit_test(a_nodes_event_has_a_cpu_only_if_it_is_on_time_and_xen_is_complete),
		cmocka_unit_test(a_filter_follows_a_domain_that_is_renamed),
		cmocka_unit_test(a_long_wait_fires_once_even_before_it_ends),
		cmocka_unit_test(a_pause_fires_and_a_shutdown_does_not),
		cmocka_unit_test(a_wait_is_not_guessed_across_a_loss_or_beyond_the_watermark),
		cmocka_unit_test(a_bad_trigger_is_pointed_at),
		cmocka_unit_test(a_stalled_or_closed_output_costs_only_lines),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
