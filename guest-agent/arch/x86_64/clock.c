/* The TSC, its rate as Xen gives it, and marks by CPUID. */
#include "guest-agent/arch/clock.h"

#include <stdio.h>
#include <string.h>

#include "formats/base/clock.h"

enum {
	FIRST_HYPERVISOR_LEAF = 0x40000000,
	LAST_HYPERVISOR_LEAF = 0x40010000,
	HYPERVISOR_LEAF_STEP = 0x100,
	XEN_TIME_LEAF = 3,
	WARMING_MARKS = 3,
	MEASURING_MS = 20,
	SAMPLE_TRIES = 8,
};

struct registers {
	uint32_t eax, ebx, ecx, edx;
};

uint64_t xt_node_time(void)
{
	uint32_t low;
	uint32_t high;

	__asm__ volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
	return (uint64_t)high << 32 | low;
}

/* A PV guest's CPUID reaches Xen only behind this prefix, which is a fault anywhere else. */
static struct registers ask_cpuid(bool is_pv, uint32_t leaf, uint32_t subleaf)
{
	struct registers r = { .eax = leaf, .ecx = subleaf };

	if (is_pv)
		__asm__ volatile("ud2; .ascii \"xen\"; cpuid"
				 : "+a"(r.eax), "=b"(r.ebx), "+c"(r.ecx), "=d"(r.edx));
	else
		__asm__ volatile("cpuid" : "+a"(r.eax), "=b"(r.ebx), "+c"(r.ecx), "=d"(r.edx));
	return r;
}

struct xt_incarnation xt_incarnation_find(void)
{
	FILE *file = fopen("/sys/hypervisor/guest_type", "re");
	char type[8] = "";

	if (!file)
		return (struct xt_incarnation){ 0 };

	bool is_pv = fgets(type, sizeof(type), file) && strcmp(type, "PV\n") == 0;
	fclose(file);
	for (uint32_t base = FIRST_HYPERVISOR_LEAF; base < LAST_HYPERVISOR_LEAF;
	     base += HYPERVISOR_LEAF_STEP) {
		struct registers found = ask_cpuid(is_pv, base, 0);
		const uint32_t signature[] = { found.ebx, found.ecx, found.edx };
		uint32_t leaf = base + XEN_TIME_LEAF;

		if (memcmp(signature, "XenVMMXenVMM", sizeof(signature)) == 0 && found.eax >= leaf)
			return (struct xt_incarnation){ leaf, ask_cpuid(is_pv, leaf, 0).edx,
							is_pv };
	}
	return (struct xt_incarnation){ 0 };
}

bool xt_incarnation_has_ended(const struct xt_incarnation *incarnation)
{
	return incarnation->leaf &&
	       ask_cpuid(incarnation->is_pv, incarnation->leaf, 0).edx != incarnation->count;
}

static void ask_xen(struct xt_node_clock *clock)
{
	struct xt_incarnation xen = xt_incarnation_find();

	if (!xen.leaf)
		return;

	struct registers found = ask_cpuid(xen.is_pv, xen.leaf, 0);
	clock->is_emulated = found.eax & 1;
	/* A PV dom0 has no rate of its own, and reads the host's counter. */
	clock->khz = found.ecx ?: ask_cpuid(xen.is_pv, xen.leaf, 2).eax;
}

/* The best of a few tries, since we may be preempted between the two clocks. */
void xt_node_clock_pair(uint64_t *time, uint64_t *ns)
{
	uint64_t narrowest = UINT64_MAX;

	for (int i = 0; i < SAMPLE_TRIES; i++) {
		uint64_t before = xt_node_time();
		uint64_t now_ns = xt_monotonic_ns();
		uint64_t width = xt_node_time() - before;

		if (i && width >= narrowest)
			continue;
		*time = before + width / 2;
		*ns = now_ns;
		narrowest = width;
	}
}

static uint32_t measure_khz(void)
{
	uint64_t tsc[2];
	uint64_t ns[2];

	xt_node_clock_pair(&tsc[0], &ns[0]);
	xt_sleep_ns(MEASURING_MS * XT_NS_PER_MS);
	xt_node_clock_pair(&tsc[1], &ns[1]);
	return (uint32_t)((double)(tsc[1] - tsc[0]) * 1e6 / (double)(ns[1] - ns[0]));
}

struct xt_node_clock xt_node_clock_describe(void)
{
	struct xt_node_clock clock = { .is_tsc = true, .tracefs_name = "x86-tsc" };

	ask_xen(&clock);
	clock.khz = clock.khz ?: measure_khz();
	return clock;
}

/* Not inlined, so that the warm-up calls load the very code that the marks run. */
__attribute__((noinline)) static void mark(uint32_t leaf, uint64_t times[2])
{
	uint64_t before = xt_node_time();

	ask_cpuid(false, leaf, 0);
	times[1] = xt_node_time();
	times[0] = before;
}

void xt_node_clock_mark(uint32_t leaf, size_t count, uint64_t *times)
{
	uint64_t unused[2];

	memset(times, 0, 2 * count * sizeof(*times));
	for (int i = 0; i < WARMING_MARKS; i++)
		mark(0, unused);
	for (size_t i = 0; i < count; i++)
		mark(leaf + i, &times[2 * i]);
}
