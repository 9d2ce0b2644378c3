#include "dom0/store/evidence.h"

#include <stdlib.h>

#define RUN_NS (250 * XT_NS_PER_MS)
/* In less time than this, the noise at a run's ends could pass a thousandth. */
#define LEAST_NS (2 * XT_NS_PER_MS)
#define SHORT_NS (50 * XT_NS_PER_MS)
#define SAFE_NS 4e9
#define AGREEMENT 0.005

enum {
	EVENT_TIME_RAN = 0x2800e, /* domain, vCPU since Xen 4.8, ns */
	EVENT_OLD_TIME_RAN = 0x2f00e,
	EVENT_KEPT_CPU = 0x28011,
	EVENT_EXIT = 0x81002, /* reason, … */
	EVENT_MOVED_EXIT = 0x81003,
	EXIT_LONG_MODE = 0x100,
	EXIT_NESTED = 0x400,
	ENOUGH_EXITS = 4096,
	LEAST_SWITCHES = 2,
	/* From Arm's slowest timers to beyond any TSC. */
	LEAST_KHZ = 1000,
	MOST_KHZ = 20 * 1000 * 1000,
};

/* Records that only some releases write. */
static const struct {
	uint32_t event;
	uint32_t words;
	uint32_t least;
	uint32_t most;
} signs[] = {
	{ EVENT_OLD_TIME_RAN, 2, XT_RELEASE(3, 2), XT_RELEASE(3, 3) },
	{ EVENT_TIME_RAN, 2, XT_RELEASE(3, 4), XT_RELEASE(4, 7) },
	{ EVENT_TIME_RAN, 3, XT_RELEASE(4, 8), XT_RELEASE_NEWEST },
	{ EVENT_KEPT_CPU, 4, XT_RELEASE(4, 9), XT_RELEASE_NEWEST },
	{ EVENT_MOVED_EXIT, 4, XT_RELEASE(3, 2), XT_RELEASE(3, 2) },
	{ EVENT_EXIT, 3, XT_RELEASE(3, 2), XT_RELEASE(4, 0) },
	{ EVENT_EXIT | EXIT_LONG_MODE, 4, XT_RELEASE(3, 3), XT_RELEASE(4, 0) },
	{ EVENT_EXIT, 2, XT_RELEASE(4, 1), XT_RELEASE_NEWEST },
	{ EVENT_EXIT | EXIT_LONG_MODE, 3, XT_RELEASE(4, 1), XT_RELEASE_NEWEST },
};

bool xt_witness_wants_exits(const struct xt_witness *witness)
{
	return witness->exits < ENOUGH_EXITS;
}

static uint32_t plain_exit(uint32_t event)
{
	return event & ~(EXIT_LONG_MODE | EXIT_NESTED);
}

static bool is_exit(uint32_t event)
{
	return plain_exit(event) == EVENT_EXIT || plain_exit(event) == EVENT_MOVED_EXIT;
}

static bool is_time_ran(uint32_t event)
{
	return event == EVENT_TIME_RAN || event == EVENT_OLD_TIME_RAN;
}

bool xt_witness_wants(uint32_t event)
{
	return is_time_ran(event) || event == EVENT_KEPT_CPU || is_exit(event);
}

static void end_run(struct xt_witness *witness, uint32_t cpu)
{
	struct xt_switch_run *run = &witness->cpus[cpu].run;

	if (witness->cpus[cpu].switches >= LEAST_SWITCHES && run->ns >= LEAST_NS / 2 &&
	    witness->run_count < XT_EVIDENCE_RUNS)
		witness->runs[witness->run_count++] = *run;
	*run = (struct xt_switch_run){ 0 };
	witness->cpus[cpu].switches = 0;
}

void xt_witness_interrupt(struct xt_witness *witness, uint32_t cpu)
{
	end_run(witness, cpu);
	witness->cpus[cpu].switch_tsc = 0;
}

static double rate_khz(const struct xt_switch_run *run)
{
	return (double)run->cycles * XT_NS_PER_MS / (double)run->ns;
}

/* Xen cuts the nanoseconds to 32 bits. Until short turns give a rough rate, we take 1 GHz. */
static bool may_have_wrapped(const struct xt_witness *witness, uint64_t cycles)
{
	const struct xt_switch_run *rough = &witness->short_turns;
	double khz = rough->ns < LEAST_NS ? 1e6 : rate_khz(rough);

	return (double)cycles * XT_NS_PER_MS > khz * SAFE_NS;
}

static void hear_switch(struct xt_witness *witness, uint32_t cpu, uint64_t tsc, uint32_t ran_ns)
{
	struct xt_switch_run *run = &witness->cpus[cpu].run;
	uint64_t before_tsc = witness->cpus[cpu].switch_tsc;
	uint64_t cycles = tsc - before_tsc;

	witness->cpus[cpu].switch_tsc = tsc;

	if (!before_tsc || tsc < before_tsc || may_have_wrapped(witness, cycles)) {
		end_run(witness, cpu);
		return;
	}
	if (ran_ns < SHORT_NS) {
		witness->short_turns.cycles += cycles;
		witness->short_turns.ns += ran_ns;
	}
	run->cycles += cycles;
	run->ns += ran_ns;
	if (++witness->cpus[cpu].switches >= LEAST_SWITCHES && run->ns >= RUN_NS)
		end_run(witness, cpu);
}

/*
 * Below 0x40, SVM's codes are accesses to control and debug registers. Those to CR0, 2, 3, 4 and 8
 * happen, but the others do not exist, and debug registers never come without commoner exits.
 */
static void hear_exit(struct xt_evidence *evidence, uint32_t reason)
{
	const uint32_t control_registers = 1 << 0 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 8;

	if ((reason >= 0x60 && reason < 0xb0) || (reason >= 0x400 && reason < 0x410))
		evidence->amd_exits++;
	else if (reason < 0x20 ? !(control_registers >> (reason & 0xf) & 1) : reason < 0x40)
		evidence->intel_exits++;
}

void xt_witness_hear(struct xt_witness *witness, uint32_t cpu, const uint32_t *record)
{
	uint32_t event = xt_header_event(record[0]);
	uint32_t words = xt_header_payload_words(record[0]);
	const uint32_t *payload = xt_record_payload(record);

	if (!xt_witness_wants(event))
		return;
	for (size_t i = 0; i < XT_COUNT(signs); i++) {
		if (signs[i].event == event && signs[i].words == words)
			witness->evidence.signs |= 1U << i;
	}
	if (is_time_ran(event) && (words == 2 || words == 3) && record[0] & XT_HEADER_HAS_TSC)
		hear_switch(witness, cpu, xt_record_tsc(record), payload[words - 1]);
	if (!is_exit(event))
		return;
	witness->exits++;
	/* The longer exits of Xen 3.2 and 3.3 begin with the vCPU, and not with the reason. */
	if (!words || words > (event & EXIT_LONG_MODE ? 3 : 2))
		return;
	if (plain_exit(event) == EVENT_MOVED_EXIT)
		witness->evidence.moved_exits++;
	else
		hear_exit(&witness->evidence, payload[0]);
}

static int compare_rates(const void *first, const void *second)
{
	double a = rate_khz(first);
	double b = rate_khz(second);

	return (a > b) - (a < b);
}

struct xt_evidence xt_witness_conclude(struct xt_witness *witness)
{
	struct xt_switch_run *runs = witness->runs;
	struct xt_switch_run agreed = { 0 };
	uint64_t all_ns = 0;
	size_t middle = 0;

	for (uint32_t cpu = 0; cpu < XT_MAX_CPUS; cpu++)
		end_run(witness, cpu);
	qsort(runs, witness->run_count, sizeof(*runs), compare_rates);
	for (size_t i = 0; i < witness->run_count; i++)
		all_ns += runs[i].ns;
	for (uint64_t ns = runs[0].ns; 2 * ns < all_ns;)
		ns += runs[++middle].ns;

	for (size_t i = 0; i < witness->run_count; i++) {
		double ratio = rate_khz(&runs[i]) / rate_khz(&runs[middle]);

		if (ratio > 1 - AGREEMENT && ratio < 1 + AGREEMENT) {
			agreed.cycles += runs[i].cycles;
			agreed.ns += runs[i].ns;
		}
	}
	if (2 * agreed.ns > all_ns)
		witness->evidence.agreed = agreed;
	return witness->evidence;
}

void xt_evidence_add(struct xt_evidence *sum, const struct xt_evidence *part)
{
	sum->agreed.cycles += part->agreed.cycles;
	sum->agreed.ns += part->agreed.ns;
	sum->intel_exits += part->intel_exits;
	sum->amd_exits += part->amd_exits;
	sum->moved_exits += part->moved_exits;
	sum->signs |= part->signs;
}

uint32_t xt_evidence_khz(const struct xt_evidence *evidence)
{
	double khz = evidence->agreed.ns < LEAST_NS ? 0 : rate_khz(&evidence->agreed) + 0.5;

	return khz >= LEAST_KHZ && khz <= MOST_KHZ ? (uint32_t)khz : 0;
}

enum xt_vendor xt_evidence_vendor(const struct xt_evidence *evidence)
{
	if (evidence->moved_exits || evidence->amd_exits > evidence->intel_exits)
		return XT_VENDOR_AMD;
	return evidence->intel_exits > evidence->amd_exits ? XT_VENDOR_INTEL : XT_VENDOR_UNKNOWN;
}

void xt_evidence_releases(const struct xt_evidence *evidence, uint32_t *least, uint32_t *most)
{
	const uint32_t oldest = XT_RELEASE(3, 2);

	*least = evidence->moved_exits ? XT_RELEASE(4, 19) : oldest;
	*most = XT_RELEASE_NEWEST;
	for (size_t i = 0; i < XT_COUNT(signs); i++) {
		if (evidence->signs >> i & 1) {
			*least = xt_max(*least, signs[i].least);
			*most = xt_min(*most, signs[i].most);
		}
	}
	/* The signs disagree if the captures are from before and after an upgrade. */
	if (*least > *most) {
		*least = oldest;
		*most = XT_RELEASE_NEWEST;
	}
}
