#include "dom0/session/agents/cpuid_sync.h"

#include <stdlib.h>

#include "dom0/session/agents/agent_clock.h"
#include "formats/base/clock.h"
#include "formats/xentrace/classes.h"

#define ROUND_NS (2 * XT_NS_PER_S)
#define READ_INTERVAL_NS (20 * XT_NS_PER_MS)

enum {
	MASK_EXITS_AND_HANDLERS = 0x83000,
};

static void scan_window(void *context, uint32_t cpu, const uint32_t *records, size_t len)
{
	struct xt_cpuid_sync *cpuid_sync = context;

	if (cpu < XT_MAX_CPUS)
		xt_cpuid_marks_scan(&cpuid_sync->scans[cpu], cpuid_sync->marks,
				    cpuid_sync->mark_count, records, len);
}

static void ignore_note(void *context, const struct xt_error *note)
{
	(void)context;
	(void)note;
}

static int open_ring_client(struct xt_cpuid_sync *cpuid_sync, size_t run_count,
			    struct xt_error *err)
{
	cpuid_sync->marks = calloc(run_count, sizeof(struct xt_cpuid_marks *));
	cpuid_sync->scans = calloc(XT_MAX_CPUS, sizeof(*cpuid_sync->scans));
	if (!cpuid_sync->marks || !cpuid_sync->scans)
		return XT_FAIL_MEMORY(err);
	if (!cpuid_sync->xen && xt_xen_open(cpuid_sync->plan->log, &cpuid_sync->xen, err))
		return -EIO;
	/* The session's own capture hears the owner's notes too. */
	return xt_ring_client_open(
		&(struct xt_ring_client_options){
			.xen = cpuid_sync->xen,
			.selection = xt_selection_of_mask(MASK_EXITS_AND_HANDLERS) |
				     xt_selection_of_mask(XT_MASK_RUNSTATES),
			.pages = cpuid_sync->pages,
			.notes = { ignore_note } },
		&cpuid_sync->ring_client, err);
}

static void close_ring_client(struct xt_cpuid_sync *cpuid_sync)
{
	xt_ring_client_close(cpuid_sync->ring_client);
	free(cpuid_sync->marks);
	free(cpuid_sync->scans);
	cpuid_sync->ring_client = NULL;
	cpuid_sync->marks = NULL;
	cpuid_sync->scans = NULL;
	cpuid_sync->mark_count = 0;
}

static void give_up(struct xt_cpuid_sync *cpuid_sync, const struct xt_error *err)
{
	xt_note(&cpuid_sync->plan->notes, "loose-clock",
		"HVM guests' clocks are aligned by round trips alone, since their marks cannot be traced: %s",
		err->text);
	cpuid_sync->has_failed = true;
	close_ring_client(cpuid_sync);
}

static size_t count_in(enum xt_marking marking, struct xt_agent_conn *const *runs, size_t count)
{
	size_t found = 0;

	for (size_t i = 0; i < count; i++)
		found += runs[i]->marking == marking;
	return found;
}

static void begin_round(struct xt_cpuid_sync *cpuid_sync, struct xt_agent_conn *const *runs,
			size_t count)
{
	struct xt_error err;

	if (!cpuid_sync->has_failed && open_ring_client(cpuid_sync, count, &err))
		give_up(cpuid_sync, &err);
	for (size_t i = 0; i < count; i++) {
		if (runs[i]->marking != XT_CPUID_MARKS_WANTED)
			continue;
		if (!cpuid_sync->ring_client) {
			xt_agent_clock_end_marks(runs[i]);
			continue;
		}
		xt_agent_clock_ask_for_marks(runs[i]);
		cpuid_sync->marks[cpuid_sync->mark_count++] = &runs[i]->marks;
	}
	cpuid_sync->deadline_ns = xt_monotonic_ns() + ROUND_NS;
}

uint64_t xt_cpuid_sync_step(struct xt_cpuid_sync *cpuid_sync, struct xt_agent_conn *const *runs,
			    size_t count)
{
	struct xt_error err;

	if (!cpuid_sync->ring_client) {
		if (!count_in(XT_CPUID_MARKS_WANTED, runs, count))
			return UINT64_MAX;
		begin_round(cpuid_sync, runs, count);
		return 0;
	}

	bool is_over = !count_in(XT_CPUID_MARKS_ASKED, runs, count) ||
		       xt_monotonic_ns() >= cpuid_sync->deadline_ns;
	if ((is_over ? xt_ring_client_drain : xt_ring_client_read)(cpuid_sync->ring_client,
								   scan_window, cpuid_sync, &err))
		give_up(cpuid_sync, &err);
	else if (!is_over)
		return xt_monotonic_ns() + READ_INTERVAL_NS;
	close_ring_client(cpuid_sync);
	for (size_t i = 0; i < count; i++) {
		if (runs[i]->marking == XT_CPUID_MARKS_ASKED ||
		    runs[i]->marking == XT_CPUID_MARKS_MADE)
			xt_agent_clock_end_marks(runs[i]);
	}
	return 0;
}

void xt_cpuid_sync_release(struct xt_cpuid_sync *cpuid_sync)
{
	close_ring_client(cpuid_sync);
	xt_xen_close(cpuid_sync->xen);
	cpuid_sync->xen = NULL;
}
