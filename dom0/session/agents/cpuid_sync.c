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
	struct xt_cpuid_sync *sync = context;

	if (cpu < XT_MAX_CPUS)
		xt_cpuid_marks_scan(&sync->scans[cpu], sync->marks, sync->mark_count, records, len);
}

static int open_ring_client(struct xt_cpuid_sync *sync, size_t run_count, struct xt_error *err)
{
	sync->marks = calloc(run_count, sizeof(struct xt_cpuid_marks *));
	sync->scans = calloc(XT_MAX_CPUS, sizeof(*sync->scans));
	if (!sync->marks || !sync->scans)
		return XT_FAIL_MEMORY(err);
	if (!sync->xen && xt_xen_open(sync->plan->log, &sync->xen, err))
		return -EIO;
	/* The session's own capture gets the owner's notes too. */
	return xt_ring_client_open(
		&(struct xt_ring_client_options){
			.xen = sync->xen,
			.selection = xt_selection_of_mask(MASK_EXITS_AND_HANDLERS) |
				     xt_selection_of_mask(XT_MASK_RUNSTATES),
			.pages = sync->pages,
			.notes = xt_no_notes },
		&sync->ring_client, err);
}

static void close_ring_client(struct xt_cpuid_sync *sync)
{
	xt_ring_client_close(sync->ring_client);
	free(sync->marks);
	free(sync->scans);
	sync->ring_client = NULL;
	sync->marks = NULL;
	sync->scans = NULL;
	sync->mark_count = 0;
}

static void give_up(struct xt_cpuid_sync *sync, const struct xt_error *err)
{
	xt_note(&sync->plan->notes, "loose-clock",
		"HVM guests' clocks are aligned by round trips alone, since their marks cannot be traced: %s",
		err->text);
	sync->has_failed = true;
	close_ring_client(sync);
}

static size_t count_in(enum xt_marking marking, struct xt_agent_conn *const *runs, size_t count)
{
	size_t found = 0;

	for (size_t i = 0; i < count; i++)
		found += runs[i]->marking == marking;
	return found;
}

static void begin_round(struct xt_cpuid_sync *sync, struct xt_agent_conn *const *runs, size_t count)
{
	struct xt_error err;

	if (!sync->has_failed && open_ring_client(sync, count, &err))
		give_up(sync, &err);
	for (size_t i = 0; i < count; i++) {
		if (runs[i]->marking != XT_CPUID_MARKS_WANTED)
			continue;
		if (!sync->ring_client) {
			xt_agent_clock_end_marks(runs[i]);
			continue;
		}
		xt_agent_clock_ask_for_marks(runs[i]);
		sync->marks[sync->mark_count++] = &runs[i]->marks;
	}
	sync->deadline_ns = xt_monotonic_ns() + ROUND_NS;
}

uint64_t xt_cpuid_sync_step(struct xt_cpuid_sync *sync, struct xt_agent_conn *const *runs,
			    size_t count)
{
	struct xt_error err;

	if (!sync->ring_client) {
		if (!count_in(XT_CPUID_MARKS_WANTED, runs, count))
			return UINT64_MAX;
		begin_round(sync, runs, count);
		return 0;
	}

	bool is_over = !count_in(XT_CPUID_MARKS_ASKED, runs, count) ||
		       xt_monotonic_ns() >= sync->deadline_ns;
	if ((is_over ? xt_ring_client_drain : xt_ring_client_read)(sync->ring_client, scan_window,
								   sync, &err))
		give_up(sync, &err);
	else if (!is_over)
		return xt_monotonic_ns() + READ_INTERVAL_NS;
	close_ring_client(sync);
	for (size_t i = 0; i < count; i++) {
		if (runs[i]->marking == XT_CPUID_MARKS_ASKED ||
		    runs[i]->marking == XT_CPUID_MARKS_MADE)
			xt_agent_clock_end_marks(runs[i]);
	}
	return 0;
}

void xt_cpuid_sync_release(struct xt_cpuid_sync *sync)
{
	close_ring_client(sync);
	xt_xen_close(sync->xen);
	sync->xen = NULL;
}
