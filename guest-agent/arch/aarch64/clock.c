/* CLOCK_MONOTONIC, as the clock of an Arm node. */
#include "guest-agent/arch/clock.h"

#include "formats/base/clock.h"

uint64_t xt_node_time(void)
{
	return xt_monotonic_ns();
}

void xt_node_clock_pair(uint64_t *time, uint64_t *ns)
{
	*ns = xt_monotonic_ns();
	*time = *ns;
}

struct xt_node_clock xt_node_clock_describe(void)
{
	return (struct xt_node_clock){ .khz = XT_NS_PER_MS, .tracefs_name = "mono" };
}

/* With no CPUID, Xen sees no mark, and home falls back on round trips. */
void xt_node_clock_mark(XT_UNUSED uint32_t leaf, size_t count, uint64_t *times)
{
	for (size_t i = 0; i < 2 * count; i++)
		times[i] = xt_node_time();
}

/* Xen cannot save an Arm guest. */
struct xt_incarnation xt_incarnation_find(void)
{
	return (struct xt_incarnation){ 0 };
}

bool xt_incarnation_has_ended(XT_UNUSED const struct xt_incarnation *incarnation)
{
	return false;
}
