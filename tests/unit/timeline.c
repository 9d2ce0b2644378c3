/*
 * Reading, against a simulated scheduler whose every state is known: the tracker may say
 * "unknown" where records were lost, but must never say anything false.
 */
#include "dom0/trace/replay.h"
#include "tests/unit/support/traces.h"

enum {
	CPUS = 3,
	VCPUS = 7,
	TICKS = 4000,
	FIRST_TSC = 1000,
	NOBODY = -1,
};

struct simulated_cpu {
	struct xt_buffer records;
	int running;
	bool is_dropping;
	struct xt_loss loss;
};

/* At most one thing happens in a tick, which is one cycle. */
struct simulation {
	struct dice dice;
	bool loses;
	struct simulated_cpu cpus[CPUS];
	enum xt_runstate states[VCPUS];
	enum xt_runstate truth[TICKS][VCPUS];
	struct xt_buffer file;
	uint64_t from_time;
	uint64_t reported_until[VCPUS];
	uint64_t known_cycles;
	uint64_t unknown_cycles;
};

static void emit(struct simulation *simulation, struct simulated_cpu *cpu, uint64_t tsc,
		 uint32_t event, uint32_t word)
{
	const uint32_t record[] = { XT_HEADER_HAS_TSC | 1 << 28 | event, tsc, 0, word };
	uint32_t lost[XT_LOST_RECORD_BYTES / 4];

	if (simulation->loses && tsc > FIRST_TSC && tsc < FIRST_TSC + TICKS - 1 &&
	    !roll(&simulation->dice, cpu->is_dropping ? 5 : 100))
		cpu->is_dropping = !cpu->is_dropping;
	if (cpu->is_dropping && tsc < FIRST_TSC + TICKS - 1) {
		if (!cpu->loss.count++)
			cpu->loss.first_tsc = tsc;
		return;
	}
	if (cpu->loss.count) {
		cpu->loss.end_tsc = tsc;
		cpu->loss.running =
			cpu->running == NOBODY
				? (struct xt_vcpu_id){ XT_DOMAIN_IDLE, cpu - simulation->cpus }
				: (struct xt_vcpu_id){ 1, cpu->running };
		xt_loss_encode(lost, &cpu->loss);
		xt_buffer_add(&cpu->records, lost, sizeof(lost));
		cpu->loss.count = 0;
	}
	xt_buffer_add(&cpu->records, record, sizeof(record));
}

static void take_step(struct simulation *simulation, uint64_t tsc)
{
	struct simulated_cpu *cpu = &simulation->cpus[roll(&simulation->dice, CPUS)];
	int vcpu = (int)roll(&simulation->dice, VCPUS);
	enum xt_runstate from = simulation->states[vcpu];
	enum xt_runstate to = from == XT_RUNNABLE ? XT_RUNNING : XT_RUNNABLE;

	if ((from == XT_RUNNING && cpu->running != vcpu) ||
	    (to == XT_RUNNING && cpu->running != NOBODY))
		return;
	if (from == XT_RUNNING)
		to = XT_RUNNABLE + roll(&simulation->dice, 3);
	emit(simulation, cpu, tsc, XT_EVENT_RUNSTATE | from << 8 | to << 4, 1 << 16 | vcpu);
	simulation->states[vcpu] = to;
	if (from == XT_RUNNING || to == XT_RUNNING)
		cpu->running = to == XT_RUNNING ? vcpu : NOBODY;
}

static void describe(struct xt_buffer *file, const char *kind)
{
	struct xt_buffer records = { 0 };
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "kind", kind);
	xt_kv_encode(&item, &records);
	add_window(file, 0, records.data, records.len);
	xt_kv_release(&item);
	xt_buffer_release(&records);
}

static void simulate(struct simulation *simulation)
{
	describe(&simulation->file, "host");
	for (size_t vcpu = 0; vcpu < VCPUS; vcpu++)
		simulation->states[vcpu] = vcpu < CPUS ? XT_RUNNING : XT_BLOCKED;
	for (int cpu = 0; cpu < CPUS; cpu++)
		simulation->cpus[cpu].running = cpu;

	for (size_t tick = 0; tick < TICKS; tick++) {
		bool is_edge = tick == 0 || tick == TICKS - 1;

		if (!is_edge)
			take_step(simulation, FIRST_TSC + tick);
		memcpy(simulation->truth[tick], simulation->states, sizeof(simulation->states));
		for (uint32_t id = 0; id < CPUS; id++) {
			struct simulated_cpu *cpu = &simulation->cpus[id];

			if (is_edge)
				emit(simulation, cpu, FIRST_TSC + tick, 0x28001, 0);
			if (is_edge || !roll(&simulation->dice, 20 << 2 * id)) {
				add_window(&simulation->file, id, cpu->records.data,
					   cpu->records.len);
				xt_buffer_release(&cpu->records);
			}
		}
	}
	describe(&simulation->file, "end");
}

static void judge_interval(void *context, const struct xt_interval *interval)
{
	struct simulation *simulation = context;
	uint16_t vcpu = interval->who.vcpu;

	if (interval->who.domain == XT_DOMAIN_IDLE)
		return;
	assert_int_equal(interval->from_time,
			 xt_max(simulation->reported_until[vcpu], simulation->from_time));
	simulation->reported_until[vcpu] = interval->to_time;
	if (interval->state == XT_RUNSTATE_UNKNOWN) {
		simulation->unknown_cycles += interval->to_time - interval->from_time;
		return;
	}
	for (uint64_t time = interval->from_time; time < interval->to_time;
	     time++, simulation->known_cycles++)
		assert_int_equal(interval->state, simulation->truth[time][vcpu]);
}

static struct simulation *run_simulation(uint64_t seed, bool loses)
{
	struct simulation *simulation = calloc(1, sizeof(*simulation));

	require(simulation);
	simulation->dice.state = seed;
	simulation->loses = loses;
	simulate(simulation);
	write_file("capture", &simulation->file);
	xt_buffer_release(&simulation->file);
	return simulation;
}

/* Returns the share of all vCPUs' time in the range that the tracker knew. */
static double track(uint64_t seed, bool loses, uint64_t from_time, uint64_t to_time)
{
	struct simulation *simulation = run_simulation(seed, loses);
	struct heard heard = { 0 };
	struct xt_trace *trace = open_trace("capture", &heard);
	struct xt_state_stats stats;
	struct xt_error err;

	struct xt_coverage coverage = trace->hosts->coverage;
	coverage.start_time = from_time;
	coverage.end_time = to_time;
	simulation->from_time = from_time;

	struct xt_tracker *tracker = xt_tracker_create(&coverage, judge_interval, simulation);
	assert_int_equal(xt_trace_replay(trace, (struct xt_range){ from_time, to_time },
					 &(struct xt_listener){ xt_tracker_follow, tracker, NULL },
					 &err),
			 0);
	assert_int_equal(xt_tracker_finish(tracker, &stats), 0);
	assert_int_equal(stats.unrecorded_changes, 0);
	assert_int_equal(simulation->known_cycles + simulation->unknown_cycles,
			 VCPUS * (to_time - from_time));
	assert_string_equal(heard.tags, "");

	double known = (double)simulation->known_cycles / (double)(VCPUS * (to_time - from_time));
	xt_tracker_destroy(tracker);
	xt_trace_close(trace);
	free(simulation);
	return known;
}

TEST(without_losses_every_cycle_of_every_vcpu_is_known_and_right)
{
	for (uint64_t seed = 0; seed < 20; seed++)
		assert_true(track(seed, false, 0, TICKS - 1) == 1);
}

TEST(with_losses_some_cycles_are_unknown_and_none_is_wrong)
{
	for (uint64_t seed = 0; seed < 60; seed++) {
		double known = track(seed, true, 0, TICKS - 1);

		assert_true(known > 0.5 && known < 1);
	}
}

TEST(after_a_seek_states_are_known_even_of_vcpus_that_do_not_change)
{
	for (uint64_t seed = 0; seed < 100; seed++) {
		uint64_t from_time = 1000 + 29 * seed;

		assert_true(track(seed, false, from_time, from_time + 1 + seed % 7) == 1);
	}
}

TEST(after_a_seek_past_losses_no_state_is_wrong)
{
	double known = 0;

	for (uint64_t seed = 0; seed < 200; seed++)
		known += track(seed, true, 1000 + 14 * seed, 1020 + 14 * seed) / 200;
	assert_true(known > 0.5 && known < 1);
}

static void judge_current(void *context, const struct xt_event *event)
{
	struct simulation *simulation = context;
	struct xt_transition transition;

	if (event->kind != XT_EVENT_IS_RECORD || event->is_made_up || event->running.domain != 1)
		return;
	simulation->known_cycles++;
	/* The record of a vCPU's leaving is its own. */
	bool leaves =
		xt_transition_decode(event->record, &transition) && transition.from == XT_RUNNING;
	assert_int_equal(simulation->truth[event->time - leaves][event->running.vcpu], XT_RUNNING);
}

TEST(the_vcpu_that_an_event_names_was_running)
{
	for (uint64_t seed = 0; seed < 40; seed++) {
		struct simulation *simulation = run_simulation(seed, seed % 2);
		struct heard heard = { 0 };
		struct xt_trace *trace = open_trace("capture", &heard);
		struct xt_error err;

		assert_int_equal(
			xt_trace_replay(trace, xt_trace_range(trace),
					&(struct xt_listener){ judge_current, simulation, NULL },
					&err),
			0);
		assert_true(simulation->known_cycles > TICKS / 10);
		xt_trace_close(trace);
		free(simulation);
	}
}

static void expect_next_number(void *context, const struct xt_event *event)
{
	uint32_t *next = context;

	if (event->is_hole)
		return;
	assert_int_equal(xt_record_payload(event->record)[0], *next);
	assert_int_equal(event->tsc, FIRST_TSC + *next - *next % 2);
	++*next;
}

TEST(cpus_that_are_long_silent_and_records_without_a_time_come_in_order)
{
	const uint32_t windows = 4 * XT_IDLE_SPAN_WINDOWS;
	struct xt_buffer file = { 0 };
	struct heard heard = { 0 };
	struct xt_error err;
	uint32_t next = 0;

	for (uint32_t i = 0; i < windows; i++) {
		const uint32_t pair[] = { XT_HEADER_HAS_TSC | 1 << 28 | 0x81001,
					  FIRST_TSC + 2 * i,
					  0,
					  2 * i,
					  1 << 28 | 0x82001,
					  2 * i + 1 };
		bool is_rare = i % (XT_IDLE_SPAN_WINDOWS + 100) == 5;
		/* The rare CPU's untimed record waits for its next window, long after. */
		const uint32_t late[] = { pair[4], pair[5] - 2 * (XT_IDLE_SPAN_WINDOWS + 100),
					  pair[0], pair[1],
					  0,	   pair[3],
					  pair[4], pair[5] };

		if (!is_rare)
			add_window(&file, i % 2, pair, sizeof(pair));
		else
			add_window(&file, XT_MAX_CPUS - 1, i == 5 ? late + 2 : late,
				   sizeof(late) - (i == 5 ? 8 : 0) -
					   (i + XT_IDLE_SPAN_WINDOWS < windows ? 8 : 0));
	}
	write_file("capture", &file);
	xt_buffer_release(&file);

	struct xt_trace *trace = open_trace("capture", &heard);
	assert_int_equal(
		trace->hosts->segments->capture->scan.cpus[XT_MAX_CPUS - 1].idle_span_count, 3);
	assert_int_equal(xt_trace_replay(trace, xt_trace_range(trace),
					 &(struct xt_listener){ expect_next_number, &next, NULL },
					 &err),
			 0);
	assert_int_equal(next, 2 * windows);
	xt_trace_close(trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_scratch_dir(without_losses_every_cycle_of_every_vcpu_is_known_and_right),
		in_scratch_dir(with_losses_some_cycles_are_unknown_and_none_is_wrong),
		in_scratch_dir(after_a_seek_states_are_known_even_of_vcpus_that_do_not_change),
		in_scratch_dir(after_a_seek_past_losses_no_state_is_wrong),
		in_scratch_dir(the_vcpu_that_an_event_names_was_running),
		in_scratch_dir(cpus_that_are_long_silent_and_records_without_a_time_come_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
