#include "dom0/home/passes.h"

#include "dom0/home/harvest.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/xentrace/classes.h"

#define CHECK_INTERVAL_NS XT_NS_PER_S
/* While Xen overwrites, a check only sees that its settings are still ours. */
#define OVERWRITING_CHECK_INTERVAL_NS (5 * XT_NS_PER_S)
/* How long we give Xen, at the end, to write the record that brings its count of losses. */
#define SETTLE_NS (250 * XT_NS_PER_MS)
#define SETTLE_STEP_NS (2 * XT_NS_PER_MS)

static void send_note(void *socket, const struct xt_error *note)
{
	struct xt_message message = { .type = XT_MESSAGE_NOTE, .error = *note };

	xt_control_send(*(int *)socket, &message, NULL, 0);
}

struct xt_notes xt_member_borrow_notes(struct xt_member *member)
{
	return (struct xt_notes){ send_note, &member->socket };
}

static void send_note_to_all(void *context, const struct xt_error *note)
{
	struct xt_members *members = context;

	for (size_t i = 0; i < members->count; i++)
		send_note(&members->all[i]->socket, note);
}

void xt_members_mark_gap_everywhere(struct xt_members *members, struct xt_feed *feed,
				    enum xt_gap kind, uint64_t since_tsc)
{
	for (uint32_t cpu = 0; cpu < members->tracing.drain.cpu_count; cpu++)
		xt_feed_mark_gap(feed, cpu, kind, since_tsc);
}

/* A long write costs dom0 its credit with Xen's scheduler, and small rings overflow meanwhile. */
static uint64_t choose_bell_bytes(const struct xt_members *members, const struct xt_member *member)
{
	uint64_t ring_bytes = (uint64_t)members->tracing.map.pages * XT_PAGE_BYTES;

	return xt_min(xt_min(XT_BELL_BYTES, 2 * ring_bytes), member->spool.shape.capacity / 8);
}

static void ring_bells(struct xt_members *members, uint64_t now_ns)
{
	for (size_t i = 0; i < members->count; i++) {
		struct xt_member *member = members->all[i];
		uint64_t waiting = member->spool.header->bytes - member->rang_at_bytes;
		bool is_due = now_ns - member->rang_ns >= member->request.latency_ns ||
			      waiting >= choose_bell_bytes(members, member);

		if (member->bell >= 0 && waiting && is_due) {
			xt_bell_ring(member->bell);
			member->rang_ns = now_ns;
			member->rang_at_bytes += waiting;
		}
	}
}

static int pass_at(struct xt_members *members, uint64_t now_ns, struct xt_error *err)
{
	int result = xt_tracing_adopt_cpus(&members->tracing, err);

	if (result == 0 && !members->tracing.applied.overwrites)
		result = xt_drain_pass(&members->tracing.drain, now_ns, err);
	members->passed_ns = now_ns;
	ring_bells(members, now_ns);
	return result;
}

int xt_members_pass(struct xt_members *members, struct xt_error *err)
{
	return pass_at(members, xt_monotonic_ns(), err);
}

static void watch_for_rivals(struct xt_members *members)
{
	struct xt_notes everyone = { send_note_to_all, members };
	struct xt_drain *drain = &members->tracing.drain;

	if (xt_tracing_defend(&members->tracing)) {
		xt_note(&everyone, "mask-changed",
			"another program changed Xen's %s; it is restored, and a gap is marked",
			members->tracing.features & XT_FEATURE_GET_STATE ? "tracing"
									 : "event mask");
		for (size_t i = 0; i < members->count; i++)
			xt_members_mark_gap_everywhere(members, members->all[i]->feed,
						       XT_GAP_AMONG_RECORDS, members->defended_tsc);
	}
	members->defended_tsc = drain->newest_tsc;
	if (!members->has_seen_rival && xt_cpuset_next(&drain->disturbed, 0) != XT_MAX_CPUS) {
		xt_note(&everyone, "rival-reader",
			"another program, such as xenmon, is taking records from the rings; stop it. The gaps are marked");
		members->has_seen_rival = true;
	}
}

void xt_members_explain_cpus(struct xt_members *members, struct xt_member *member,
			     const struct xt_cpuset *cpus)
{
	struct xt_cpuset its_own = *cpus;

	xt_cpuset_intersect(&its_own, &member->request.cpus);
	xt_health_explain(&members->health, &its_own,
			  &(struct xt_notes){ send_note, &member->socket });
}

int xt_members_pass_and_check(struct xt_members *members, struct xt_error *err)
{
	struct xt_tracing *tracing = &members->tracing;
	uint64_t idle_ns[XT_MAX_CPUS];
	struct xt_cpuset switching = { 0 };

	bool has_sample = xt_xen_read_idle_ns(tracing->xen, idle_ns) == 0;
	members->checked_ns = xt_monotonic_ns();
	if (has_sample)
		xt_health_sample(&members->health, &tracing->drain, idle_ns, members->checked_ns);
	int result = pass_at(members, members->checked_ns, err);
	if (result)
		return result;
	watch_for_rivals(members);
	if (!has_sample)
		return 0;

	if (tracing->applied.on && !members->demand_has_changed &&
	    xt_selection_has(tracing->applied.selection, XT_EVENT_RUNSTATE))
		switching = tracing->applied.cpus;
	members->demand_has_changed = false;

	members->health.has_hotplug = tracing->features & XT_FEATURE_HOTPLUG;
	struct xt_cpuset changed = xt_health_judge(&members->health, &tracing->drain, &switching);
	if (xt_cpuset_next(&changed, 0) != XT_MAX_CPUS) {
		for (size_t i = 0; i < members->count; i++)
			xt_members_explain_cpus(members, members->all[i], &changed);
	}
	/* Such a CPU has no next record to bring its gap, and each part of a capture must show it.
	 */
	for (size_t i = 0; members->health.is_losing_records && i < members->count; i++)
		xt_feed_flush_losses(members->all[i]->feed, members->passed_ns,
				     tracing->drain.settled_tsc, false);
	return 0;
}

uint64_t xt_members_deadline_ns(const struct xt_members *members)
{
	uint64_t poll_ns = members->tracing.drain.needs_pass ? 0 : CHECK_INTERVAL_NS;

	if (members->tracing.applied.overwrites)
		return members->passed_ns + OVERWRITING_CHECK_INTERVAL_NS;
	for (size_t i = 0; i < members->count; i++)
		poll_ns = xt_min(poll_ns, members->all[i]->request.poll_ns);
	return members->count ? members->passed_ns + poll_ns : UINT64_MAX;
}

int xt_members_work(struct xt_members *members, struct xt_error *err)
{
	/* In a PV dom0, reading the clock can be a system call. */
	uint64_t now_ns = xt_monotonic_ns();

	/* Draining comes first, since the rings fill while we check. */
	int result = pass_at(members, now_ns, err);
	if (result == 0 && now_ns - members->checked_ns >= CHECK_INTERVAL_NS)
		result = xt_members_pass_and_check(members, err);
	return result;
}

int xt_members_settle(struct xt_members *members, struct xt_error *err)
{
	uint64_t deadline_ns = xt_monotonic_ns() + SETTLE_NS;
	int result = xt_members_pass_and_check(members, err);

	while (result == 0 && xt_drain_may_have_lost(&members->tracing.drain) &&
	       xt_monotonic_ns() < deadline_ns) {
		xt_sleep_ns(SETTLE_STEP_NS);
		result = xt_members_pass(members, err);
	}
	return result;
}

void xt_members_flush_losses(struct xt_members *members, struct xt_member *member, uint64_t now_tsc)
{
	const struct xt_drain *drain = &members->tracing.drain;

	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		if (drain->cpus[cpu].ring.may_have_lost)
			xt_feed_mark_gap(member->feed, cpu, XT_GAP_CERTAIN, 0);
	}
	xt_feed_flush_losses(member->feed, xt_monotonic_ns(), now_tsc, true);
}

int xt_members_harvest(struct xt_members *members, bool is_last, struct xt_error *err)
{
	int result = xt_members_pass_and_check(members, err);

	return result ? result
		      : xt_harvest(&members->tracing, &members->all[0]->spool, is_last, err);
}

static void sync_overwritten(struct xt_members *members)
{
	struct xt_error err;

	if (xt_members_harvest(members, false, &err))
		send_note_to_all(members, &err);
}

void xt_members_sync(struct xt_members *members)
{
	struct xt_error met_again_at_next_pass;

	if (!members->count)
		return;
	if (members->tracing.applied.overwrites) {
		sync_overwritten(members);
		return;
	}
	xt_members_settle(members, &met_again_at_next_pass);
	/* A second pass, so that the settled time is as good as now. */
	xt_members_pass(members, &met_again_at_next_pass);
	for (size_t i = 0; i < members->count; i++) {
		if (members->all[i]->spool.shape.limit)
			xt_members_flush_losses(members, members->all[i],
						members->tracing.drain.settled_tsc);
	}
}
