#include "dom0/ringd/tracing.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/xentrace/classes.h"

/* A killed owner's lock can come free a moment before its interrupt does. */
#define RELEASE_WAIT_NS XT_NS_PER_S
/* Our own sleep makes Xen log something, if tracing is on. */
#define PROBE_NS (10 * XT_NS_PER_MS)

/* What the lock file holds from when an owner first changes Xen until it has undone that. */
struct saved_state {
	uint32_t version;
	uint32_t original_mask;
};

enum {
	STATE_VERSION = 1,
	/* The CPU mask follows the state, if its owner knew of that. */
	SAVED_CPUS_AT = sizeof(struct saved_state),
	LOST_RESERVE_BYTES = 2 * XT_LOST_RECORD_BYTES,
};

/* Whether process @pid has the event channel device open, as the holder of VIRQ_TBUF must. */
static bool uses_event_channels(long pid)
{
	char text[64];
	glob_t files;
	bool found = false;

	snprintf(text, sizeof(text), "/proc/%ld/fd/*", pid);
	if (glob(text, GLOB_NOSORT, NULL, &files))
		return false;
	for (size_t i = 0; i < files.gl_pathc && !found; i++) {
		memset(text, 0, sizeof(text));
		found = readlink(files.gl_pathv[i], text, sizeof(text) - 1) > 0 &&
			strcmp(text, "/dev/xen/evtchn") == 0;
	}
	globfree(&files);
	return found;
}

static void name_holder(char *holder, size_t size)
{
	glob_t processes;

	snprintf(holder, size, "another program, such as the stock xentrace or xenmon,");
	if (glob("/proc/[0-9]*/comm", GLOB_NOSORT, NULL, &processes))
		return;
	for (size_t i = 0; i < processes.gl_pathc; i++) {
		long pid = strtol(processes.gl_pathv[i] + strlen("/proc/"), NULL, 10);
		char name[64];

		if (xt_read_word(processes.gl_pathv[i], name) &&
		    (strstr(name, "xentrace") || strstr(name, "xenbaked")) &&
		    uses_event_channels(pid))
			snprintf(holder, size, "%.16s (pid %ld)", name, pid);
	}
	globfree(&processes);
}

static int claim_interrupt(struct xt_tracing *tracing, struct xt_error *err)
{
	uint64_t deadline_ns =
		xt_monotonic_ns() + (tracing->follows_killed_owner ? RELEASE_WAIT_NS : 0);
	char holder[80];
	int result;

	while ((result = xt_tbuf_listen(tracing->xen, &tracing->interrupt_fd, err)) == -EBUSY &&
	       xt_monotonic_ns() < deadline_ns)
		xt_sleep_ns(20 * XT_NS_PER_MS);
	if (result != -EBUSY)
		return result;

	name_holder(holder, sizeof(holder));
	return XT_FAIL(
		err, EBUSY, "rings-busy",
		"%s is reading Xen's trace buffers, and cannot share them; nothing was changed. Stop it and try again",
		holder);
}

/* Allocating switches tracing on, so it is done under a mask that lets nothing through. */
static int allocate_quietly(struct xt_tracing *tracing, uint32_t pages, struct xt_error *err)
{
	struct xt_error ignored;
	int result = xt_tbuf_set_event_mask(tracing->xen, 0, err);

	if (result == 0)
		result = xt_tbuf_allocate(tracing->xen, pages, err);
	if (result == 0)
		result = xt_tbuf_switch(tracing->xen, false, err);
	xt_tbuf_set_event_mask(tracing->xen, tracing->original_mask, &ignored);
	tracing->has_allocated = true;
	return result;
}

/* If somebody else has the rings they stay as they are, which the session then explains. */
static int resize(struct xt_tracing *tracing, const struct xt_tbuf_state *found,
		  struct xt_sizing sizing, struct xt_error *err)
{
	struct xt_error ignored;
	int result = sizing.may_stop ? xt_tbuf_switch(tracing->xen, false, err) : 0;

	if (result == 0)
		result = xt_tbuf_resize(tracing->xen, sizing.pages, err);
	if (result == -ENOMEM)
		xt_tbuf_resize(tracing->xen, found->pages, &ignored);
	tracing->has_allocated = tracing->has_resized = result == 0;
	return result == -EBUSY ? 0 : result;
}

static int provide_rings(struct xt_tracing *tracing, const struct xt_tbuf_state *found,
			 struct xt_sizing sizing, struct xt_error *err)
{
	/* A killed owner has left Xen moving cons. */
	if (found->mode & XT_TBUF_MODE_OVERWRITE) {
		int result = xt_tbuf_start(tracing->xen, found->mode & XT_TBUF_MODE_FILTER, err);
		if (result)
			return result;
	}
	if (!found->table_frame)
		return allocate_quietly(tracing, sizing.pages, err);
	if (sizing.resizes && tracing->features & XT_FEATURE_RESIZE && found->pages != sizing.pages)
		return resize(tracing, found, sizing, err);
	return 0;
}

static void attach_new_rings(struct xt_tracing *tracing)
{
	const struct xt_tbuf_map *map = &tracing->map;

	for (uint32_t cpu = 0; cpu < map->cpu_count; cpu++) {
		struct xt_drain_cpu *state = &tracing->drain.cpus[cpu];

		if (map->buffers[cpu] && !state->ring.shared) {
			xt_ring_attach(&state->ring, map->buffers[cpu],
				       (size_t)map->pages * XT_PAGE_BYTES);
			state->skips_old_loss = false;
		}
		if (tracing->features & XT_FEATURE_FLUSH_LOST)
			state->ring.reserve = LOST_RESERVE_BYTES;
	}
}

int xt_tracing_adopt_cpus(struct xt_tracing *tracing, struct xt_error *err)
{
	if (!(tracing->features & XT_FEATURE_HOTPLUG))
		return 0;

	int result = xt_tbuf_map_more(tracing->xen, &tracing->map, err);
	attach_new_rings(tracing);
	return result;
}

static int prepare_rings(struct xt_tracing *tracing, struct xt_sizing sizing, struct xt_error *err)
{
	struct xt_tbuf_map *map = &tracing->map;
	struct xt_cpuset *cpus = &tracing->original_cpus;
	struct xt_tbuf_state found;

	tracing->features = xt_xen_borrow_host(tracing->xen)->features;
	int result = xt_tbuf_query(tracing->xen, &found, err);
	if (result)
		return result;
	if (!tracing->follows_killed_owner) {
		tracing->original_mask = found.event_mask;
		*cpus = found.cpus;
	} else if (xt_pread_all(tracing->state_fd, cpus, sizeof(*cpus), SAVED_CPUS_AT)) {
		*cpus = xt_cpuset_first(xt_xen_borrow_host(tracing->xen)->cpu_count);
	}
	result = provide_rings(tracing, &found, sizing, err);
	if (result == 0)
		result = xt_tbuf_map(tracing->xen, map, err);
	if (result)
		return result;

	if (xt_drain_init(&tracing->drain, map->buffers, map->cpu_count,
			  (size_t)map->pages * XT_PAGE_BYTES))
		return XT_FAIL_MEMORY(err);
	attach_new_rings(tracing);

	struct saved_state state = { STATE_VERSION, tracing->original_mask };
	if (xt_pwrite_all(tracing->state_fd, cpus, sizeof(*cpus), SAVED_CPUS_AT) ||
	    xt_pwrite_all(tracing->state_fd, &state, sizeof(state), 0))
		return XT_FAIL_ERRNO(err, "write-failed", "cannot write to the owner's lock file");
	return 0;
}

static void release(struct xt_tracing *tracing)
{
	xt_drain_release(&tracing->drain);
	if (tracing->xen)
		xt_tbuf_unmap(tracing->xen, &tracing->map);
	xt_xen_close(tracing->xen);
	*tracing = (struct xt_tracing){ 0 };
}

static bool read_state(int state_fd, struct saved_state *state)
{
	return xt_pread_all(state_fd, state, sizeof(*state), 0) == 0 &&
	       state->version == STATE_VERSION;
}

bool xt_tracing_was_abandoned(int state_fd)
{
	struct saved_state state;

	return read_state(state_fd, &state);
}

int xt_tracing_take(struct xt_tracing *tracing, struct xt_log *log, int state_fd,
		    struct xt_sizing sizing, struct xt_error *err)
{
	struct saved_state state;

	*tracing = (struct xt_tracing){ .state_fd = state_fd };
	if (read_state(state_fd, &state)) {
		tracing->follows_killed_owner = true;
		tracing->original_mask = state.original_mask;
	}

	int result = xt_xen_open(log, &tracing->xen, err);
	if (result == 0)
		result = claim_interrupt(tracing, err);
	if (result == 0)
		result = prepare_rings(tracing, sizing, err);
	if (result)
		release(tracing);
	return result;
}

static uint32_t read_mode(struct xt_tracing *tracing)
{
	struct xt_tbuf_state found;
	struct xt_error ignored;

	if (!(tracing->features & XT_FEATURE_GET_STATE) ||
	    xt_tbuf_query(tracing->xen, &found, &ignored))
		return 0;
	return found.mode;
}

bool xt_tracing_is_on(struct xt_tracing *tracing)
{
	return read_mode(tracing) & XT_TBUF_MODE_ON;
}

void xt_tracing_log_state(struct xt_tracing *tracing)
{
	struct xt_cpuset all = xt_cpuset_first(tracing->drain.cpu_count);
	struct xt_error ignored;

	if (!(tracing->features & XT_FEATURE_LOG_STATE))
		return;
	xt_tbuf_set_cpus(tracing->xen, &all, &ignored);
	xt_tbuf_log_state(tracing->xen, &ignored);
	xt_tbuf_set_cpus(tracing->xen, &tracing->applied.cpus, &ignored);
}

static uint32_t choose_mode(const struct xt_tracing *tracing, const struct xt_demand *demand)
{
	bool filters = !demand->wants_all_domains && tracing->features & XT_FEATURE_FILTER;

	return (filters ? XT_TBUF_MODE_FILTER : 0) |
	       (demand->overwrites ? XT_TBUF_MODE_OVERWRITE : 0);
}

static int switch_on(struct xt_tracing *tracing, const struct xt_demand *demand,
		     struct xt_error *err)
{
	uint32_t mode = choose_mode(tracing, demand);

	if (!mode)
		return xt_tbuf_switch(tracing->xen, true, err);
	int result = mode & XT_TBUF_MODE_FILTER
			     ? xt_tbuf_set_domains(tracing->xen, demand->domains, err)
			     : 0;
	return result ? result : xt_tbuf_start(tracing->xen, mode, err);
}

int xt_tracing_apply(struct xt_tracing *tracing, const struct xt_demand *demand,
		     struct xt_error *err)
{
	tracing->applied = *demand;
	int result =
		xt_tbuf_set_event_mask(tracing->xen, xt_selection_to_mask(demand->selection), err);
	if (result == 0)
		result = xt_tbuf_set_cpus(tracing->xen, &demand->cpus, err);
	/* A session that only listens must not inherit another's filter. */
	if (result == 0 && (demand->on || read_mode(tracing) & XT_TBUF_MODE_FILTER))
		result = switch_on(tracing, demand, err);
	return result;
}

int xt_tracing_discard(struct xt_tracing *tracing, const struct xt_notes *notes,
		       struct xt_error *err)
{
	struct xt_drain *drain = &tracing->drain;
	struct xt_error damage;

	if (xt_drain_discard(drain, &damage) == 0)
		return 0;

	int result = xt_tbuf_switch(tracing->xen, false, err);
	for (uint32_t cpu = 0; result == 0 && cpu < drain->cpu_count; cpu++) {
		struct xt_ring *ring = &drain->cpus[cpu].ring;

		if (ring->shared && xt_ring_sample(ring, &damage)) {
			xt_ring_reset(ring);
			xt_note(notes, "ring-reset",
				"CPU %u's ring had impossible indices, and was reset", cpu);
		}
	}
	return result ? result : xt_drain_discard(drain, err);
}

bool xt_tracing_defend(struct xt_tracing *tracing)
{
	struct xt_demand wanted = tracing->applied;
	struct xt_tbuf_state found;
	struct xt_error ignored;

	/* Whoever switches tracing on for a listening session may choose the masks too. */
	if (!wanted.on || xt_tbuf_query(tracing->xen, &found, &ignored))
		return false;

	bool has_changed = found.event_mask != xt_selection_to_mask(wanted.selection);
	bool can_read_all = tracing->features & XT_FEATURE_GET_STATE;
	if (can_read_all)
		has_changed |= found.mode != (XT_TBUF_MODE_ON | choose_mode(tracing, &wanted)) ||
			       memcmp(&found.cpus, &wanted.cpus, sizeof(found.cpus)) != 0;
	/* A stock Xen's switch and CPU mask cannot be read, so they are set again regardless. */
	if (has_changed || !can_read_all)
		xt_tracing_apply(tracing, &wanted, &ignored);
	return has_changed;
}

int xt_tracing_probe(struct xt_tracing *tracing, struct xt_error *err)
{
	struct xt_drain *drain = &tracing->drain;
	struct xt_demand all = { xt_selection_of_mask(XT_MASK_ALL),
				 xt_cpuset_first(drain->cpu_count), false };

	if (tracing->features & XT_FEATURE_GET_STATE) {
		tracing->was_found_on = xt_tracing_is_on(tracing) && !tracing->follows_killed_owner;
		return 0;
	}

	int result = xt_tracing_apply(tracing, &all, err);
	xt_sleep_ns(PROBE_NS);
	for (uint32_t cpu = 0; result == 0 && cpu < drain->cpu_count; cpu++) {
		struct xt_ring *ring = &drain->cpus[cpu].ring;

		if (ring->shared)
			result = xt_ring_sample(ring, err);
		tracing->was_found_on |= ring->unread && !tracing->follows_killed_owner;
	}
	return result;
}

int xt_tracing_stop(struct xt_tracing *tracing, struct xt_error *err)
{
	return tracing->was_found_on ? 0 : xt_tbuf_switch(tracing->xen, false, err);
}

void xt_tracing_trust_counts(struct xt_tracing *tracing)
{
	if (!(tracing->features & XT_FEATURE_FLUSH_LOST) || xt_tracing_is_on(tracing))
		return;
	for (uint32_t cpu = 0; cpu < tracing->drain.cpu_count; cpu++)
		tracing->drain.cpus[cpu].ring.may_have_lost = false;
}

int xt_tracing_give_back(struct xt_tracing *tracing, const struct xt_demand *left_on,
			 struct xt_error *err)
{
	int result;

	if (left_on) {
		result = xt_tracing_apply(tracing, left_on, err);
	} else {
		result = xt_tracing_stop(tracing, err);
		if (result == 0)
			result = xt_tbuf_set_event_mask(tracing->xen, tracing->original_mask, err);
		if (result == 0)
			result = xt_tbuf_set_cpus(tracing->xen, &tracing->original_cpus, err);
	}
	if (result == 0 && ftruncate(tracing->state_fd, 0))
		result = XT_FAIL_ERRNO(err, "write-failed", "cannot clear the owner's lock file");
	release(tracing);
	return result;
}
