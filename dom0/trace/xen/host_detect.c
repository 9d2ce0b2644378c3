#include "dom0/trace/xen/host_detect.h"

#include <stdlib.h>

#define RUN_NS (250 * XT_NS_PER_MS)
/* Over a shorter time, the error at the ends of a run could exceed 0.1%. */
#define MIN_NS (2 * XT_NS_PER_MS)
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
	MIN_SWITCHES = 2,
	/* From Arm's slowest timers to beyond any TSC. */
	MIN_KHZ = 1000,
	MAX_KHZ = 20 * 1000 * 1000,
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

bool xt_detector_wants_exits(const struct xt_detector *detector)
{
	return detector->exits < ENOUGH_EXITS;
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

bool xt_detector_wants(uint32_t event)
{
	return is_time_ran(event) || event == EVENT_KEPT_CPU || is_exit(event);
}

static void end_run(struct xt_detector *detector, uint32_t cpu)
{
	struct xt_switch_run *run = &detector->cpus[cpu].run;

	if (detector->cpus[cpu].switches >= MIN_SWITCHES && run->ns >= MIN_NS / 2 &&
	    detector->run_count < XT_HOST_DETECT_RUNS)
		detector->runs[detector->run_count++] = *run;
	*run = (struct xt_switch_run){ 0 };
	detector->cpus[cpu].switches = 0;
}

void xt_detector_interrupt(struct xt_detector *detector, uint32_t cpu)
{
	end_run(detector, cpu);
	detector->cpus[cpu].switch_tsc = 0;
}

static double rate_khz(const struct xt_switch_run *run)
{
	return (double)run->cycles * XT_NS_PER_MS / (double)run->ns;
}

/* Xen truncates the nanoseconds to 32 bits. Until short runs give a rough rate, assume 1 GHz. */
static bool may_have_wrapped(const struct xt_detector *detector, uint64_t cycles)
{
	const struct xt_switch_run *rough = &detector->short_runs;
	double khz = rough->ns < MIN_NS ? 1e6 : rate_khz(rough);

	return (double)cycles * XT_NS_PER_MS > khz * SAFE_NS;
}

static void on_switch(struct xt_detector *detector, uint32_t cpu, uint64_t tsc, uint32_t ran_ns)
{
	struct xt_switch_run *run = &detector->cpus[cpu].run;
	uint64_t before_tsc = detector->cpus[cpu].switch_tsc;
	uint64_t cycles = tsc - before_tsc;

	detector->cpus[cpu].switch_tsc = tsc;

	if (!before_tsc || tsc < before_tsc || may_have_wrapped(detector, cycles)) {
		end_run(detector, cpu);
		return;
	}
	if (ran_ns < SHORT_NS) {
		detector->short_runs.cycles += cycles;
		detector->short_runs.ns += ran_ns;
	}
	run->cycles += cycles;
	run->ns += ran_ns;
	if (++detector->cpus[cpu].switches >= MIN_SWITCHES && run->ns >= RUN_NS)
		end_run(detector, cpu);
}

/*
 * Below 0x40, SVM's codes are accesses to control and debug registers. Those to CR0, 2, 3, 4 and 8
 * happen, but the others do not exist, and debug registers never come without commoner exits.
 */
static void on_vm_exit(struct xt_host_detect *detected, uint32_t reason)
{
	const uint32_t control_registers = 1 << 0 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 8;

	if ((reason >= 0x60 && reason < 0xb0) || (reason >= 0x400 && reason < 0x410))
		detected->amd_exits++;
	else if (reason < 0x20 ? !(control_registers >> (reason & 0xf) & 1) : reason < 0x40)
		detected->intel_exits++;
}

void xt_detector_on(struct xt_detector *detector, uint32_t cpu, const uint32_t *record)
{
	uint32_t event = xt_header_event(record[0]);
	uint32_t words = xt_header_payload_words(record[0]);
	const uint32_t *payload = xt_record_payload(record);

	if (!xt_detector_wants(event))
		return;
	for (size_t i = 0; i < XT_COUNT(signs); i++) {
		if (signs[i].event == event && signs[i].words == words)
			detector->detected.signs |= 1U << i;
	}
	if (is_time_ran(event) && (words == 2 || words == 3) && record[0] & XT_HEADER_HAS_TSC)
		on_switch(detector, cpu, xt_record_tsc(record), payload[words - 1]);
	if (!is_exit(event))
		return;
	detector->exits++;
	/* The longer exits of Xen 3.2 and 3.3 begin with the vCPU, and not with the reason. */
	if (!words || words > (event & EXIT_LONG_MODE ? 3 : 2))
		return;
	if (plain_exit(event) == EVENT_MOVED_EXIT)
		detector->detected.moved_exits++;
	else
		on_vm_exit(&detector->detected, payload[0]);
}

static int compare_rates(const void *first, const void *second)
{
	double a = rate_khz(first);
	double b = rate_khz(second);

	return XT_COMPARE(a, b);
}

struct xt_host_detect xt_detector_conclude(struct xt_detector *detector)
{
	struct xt_switch_run *runs = detector->runs;
	struct xt_switch_run agreed = { 0 };
	uint64_t all_ns = 0;
	size_t middle = 0;

	for (uint32_t cpu = 0; cpu < XT_MAX_CPUS; cpu++)
		end_run(detector, cpu);
	XT_SORT(runs, detector->run_count, compare_rates);
	for (size_t i = 0; i < detector->run_count; i++)
		all_ns += runs[i].ns;
	for (uint64_t ns = runs[0].ns; 2 * ns < all_ns;)
		ns += runs[++middle].ns;

	for (size_t i = 0; i < detector->run_count; i++) {
		double ratio = rate_khz(&runs[i]) / rate_khz(&runs[middle]);

		if (ratio > 1 - AGREEMENT && ratio < 1 + AGREEMENT) {
			agreed.cycles += runs[i].cycles;
			agreed.ns += runs[i].ns;
		}
	}
	if (2 * agreed.ns > all_ns)
		detector->detected.agreed = agreed;
	return detector->detected;
}

void xt_host_detect_add(struct xt_host_detect *sum, const struct xt_host_detect *part)
{
	sum->agreed.cycles += part->agreed.cycles;
	sum->agreed.ns += part->agreed.ns;
	sum->intel_exits += part->intel_exits;
	sum->amd_exits += part->amd_exits;
	sum->moved_exits += part->moved_exits;
	sum->signs |= part->signs;
}

uint32_t xt_host_detect_khz(const struct xt_host_detect *detected)
{
	double khz = detected->agreed.ns < MIN_NS ? 0 : rate_khz(&detected->agreed) + 0.5;

	return khz >= MIN_KHZ && khz <= MAX_KHZ ? (uint32_t)khz : 0;
}

enum xt_vendor xt_host_detect_vendor(const struct xt_host_detect *detected)
{
	if (detected->moved_exits || detected->amd_exits > detected->intel_exits)
		return XT_VENDOR_AMD;
	return detected->intel_exits > detected->amd_exits ? XT_VENDOR_INTEL : XT_VENDOR_UNKNOWN;
}

void xt_host_detect_releases(const struct xt_host_detect *detected, uint32_t *least, uint32_t *most)
{
	const uint32_t oldest = XT_RELEASE(3, 2);

	*least = detected->moved_exits ? XT_RELEASE(4, 19) : oldest;
	*most = XT_RELEASE_NEWEST;
	for (size_t i = 0; i < XT_COUNT(signs); i++) {
		if (detected->signs >> i & 1) {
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
