/*
 * Reading, against a simulated scheduler whose every state is known: the tracker may say
 * "unknown" where records were lost, but must never say anything false.
 */
#include "dom0/store/replay.h"
#include "tests/unit/support/testing.h"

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

static void add_window(struct xt_buffer *file, uint32_t cpu, const void *records, size_t len)
{
	uint32_t header[XT_WINDOW_HEADER_BYTES / 4];

	xt_window_encode(header, cpu, len);
	xt_buffer_add(file, header, sizeof(header));
	xt_buffer_add(file, records, len);
}

static void simulate(struct simulation *simulation)
{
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
}

static void judge_interval(void *context, const struct xt_interval *interval)
{
	struct simulation *simulation = context;
	uint16_t vcpu = interval->who.vcpu;

	if (interval->who.domain == XT_DOMAIN_IDLE)
		return;
	assert_int_equal(interval->from_tsc, xt_max(simulation->reported_until[vcpu], FIRST_TSC));
	simulation->reported_until[vcpu] = interval->to_tsc;
	if (interval->state == XT_RUNSTATE_UNKNOWN) {
		simulation->unknown_cycles += interval->to_tsc - interval->from_tsc;
		return;
	}
	for (uint64_t tsc = interval->from_tsc; tsc < interval->to_tsc;
	     tsc++, simulation->known_cycles++)
		assert_int_equal(interval->state, simulation->truth[tsc - FIRST_TSC][vcpu]);
}

static struct xt_capture *open_capture(struct xt_buffer *file, struct heard *heard)
{
	struct xt_capture_options options = { .cpu_hz = 1000000, .notes = listen_with(heard) };
	struct xt_capture *capture = NULL;
	struct xt_error err;

	write_file("capture", file);
	xt_buffer_release(file);
	require(xt_capture_open("capture", &options, &capture, &err) == 0);
	return capture;
}

/* Returns the share of all vCPUs' time that the tracker knew. */
static double track(uint64_t seed, bool loses)
{
	struct simulation *simulation = calloc(1, sizeof(*simulation));
	struct heard heard = { 0 };
	struct xt_doubts doubts;
	struct xt_error err;

	require(simulation);
	simulation->dice.state = seed;
	simulation->loses = loses;
	simulate(simulation);

	struct xt_capture *capture = open_capture(&simulation->file, &heard);
	struct xt_tracker *tracker =
		xt_tracker_create(&capture->coverage, judge_interval, simulation);
	assert_int_equal(xt_capture_replay(capture, xt_tracker_follow, tracker, &err), 0);
	assert_int_equal(xt_tracker_finish(tracker, &doubts), 0);
	assert_int_equal(doubts.unrecorded_changes, 0);
	assert_int_equal(simulation->known_cycles + simulation->unknown_cycles,
			 VCPUS * (TICKS - 1));
	assert_string_equal(heard.tags, "");

	double known = (double)simulation->known_cycles / (VCPUS * (TICKS - 1));
	xt_tracker_destroy(tracker);
	xt_capture_close(capture);
	free(simulation);
	return known;
}

TEST(without_losses_every_cycle_of_every_vcpu_is_known_and_right)
{
	for (uint64_t seed = 0; seed < 20; seed++)
		assert_true(track(seed, false) == 1);
}

TEST(with_losses_some_cycles_are_unknown_and_none_is_wrong)
{
	for (uint64_t seed = 0; seed < 60; seed++) {
		double known = track(seed, true);

		assert_true(known > 0.5 && known < 1);
	}
}

static void expect_next_number(void *context, const struct xt_event *event)
{
	uint32_t *next = context;

	assert_int_equal(xt_record_payload(event->record)[0], *next);
	assert_int_equal(event->tsc, FIRST_TSC + *next - *next % 2);
	++*next;
}

TEST(cpus_that_are_long_silent_and_records_without_a_time_come_in_order)
{
	const uint32_t windows = 4 * XT_ABSENCE_WINDOWS;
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

		add_window(&file, i % (XT_ABSENCE_WINDOWS + 100) == 5 ? XT_MAX_CPUS - 1 : i % 2,
			   pair, sizeof(pair));
	}

	struct xt_capture *capture = open_capture(&file, &heard);
	assert_int_equal(capture->survey.of_cpu[XT_MAX_CPUS - 1].absence_count, 3);
	assert_int_equal(xt_capture_replay(capture, expect_next_number, &next, &err), 0);
	assert_int_equal(next, 2 * windows);
	xt_capture_close(capture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_scratch_folder(without_losses_every_cycle_of_every_vcpu_is_known_and_right),
		in_scratch_folder(with_losses_some_cycles_are_unknown_and_none_is_wrong),
		in_scratch_folder(
			cpus_that_are_long_silent_and_records_without_a_time_come_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
