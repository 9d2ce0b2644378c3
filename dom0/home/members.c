#include "dom0/home/members.h"

#include <string.h>
#include <unistd.h>

#include "dom0/home/passes.h"
#include "formats/base/io.h"
#include "formats/base/units.h"
#include "formats/xentrace/classes.h"

static void connect_feeds(struct xt_members *members)
{
	struct xt_drain *drain = &members->tracing.drain;

	drain->feed_count = members->count;
	drain->window_bytes = XT_WINDOW_MAX_BYTES;
	for (size_t i = 0; i < members->count; i++) {
		drain->feeds[i] = members->all[i]->feed;
		drain->window_bytes =
			xt_min(drain->window_bytes, members->all[i]->request.window_bytes);
	}
}

static int apply_demand(struct xt_members *members, struct xt_error *err)
{
	struct xt_demand demand = members->left_on;

	for (size_t i = 0; i < members->count; i++)
		xt_demand_add(&demand, &members->all[i]->request);
	members->demand_has_changed = true;
	return xt_tracing_apply(&members->tracing, &demand, err);
}

static int remove_member(struct xt_members *members, size_t index, struct xt_error *err)
{
	xt_member_destroy(members->all[index]);
	members->all[index] = members->all[--members->count];
	connect_feeds(members);
	if (members->count)
		return apply_demand(members, err);

	int result = xt_tracing_give_back(&members->tracing,
					  members->leaves_on ? &members->left_on : NULL, err);
	/* An owner that is kept alive meets its next member as a new owner would. */
	struct xt_log *log = members->log;
	int lock_fd = members->lock_fd;
	memset(members, 0, sizeof(*members));
	members->log = log;
	members->lock_fd = lock_fd;
	return result;
}

void xt_members_tidy(struct xt_members *members)
{
	struct xt_error left_to_next_member;

	/* The killed owner had buffers, so none are allocated and their size does not matter. */
	if (!members->count && xt_tracing_was_abandoned(members->lock_fd) &&
	    xt_tracing_take(&members->tracing, members->log, members->lock_fd,
			    (struct xt_sizing){ 0 }, &left_to_next_member) == 0)
		xt_tracing_give_back(&members->tracing, NULL, &left_to_next_member);
}

/* The member's place, or members->count. */
static size_t find_member(const struct xt_members *members, int socket)
{
	size_t index = 0;

	while (index < members->count && members->all[index]->socket != socket)
		index++;
	return index;
}

struct xt_drained xt_members_drain(struct xt_members *members, int socket)
{
	const struct xt_drain *drain = &members->tracing.drain;
	size_t index = find_member(members, socket);
	struct xt_error met_again_at_next_pass;
	struct xt_drained drained = { 0 };

	if (index == members->count)
		return drained;

	const struct xt_member *member = members->all[index];
	xt_members_pass(members, &met_again_at_next_pass);
	xt_feed_flush_losses(member->feed, members->passed_ns, drain->settled_tsc, false);
	drained.newest_tsc = drain->newest_tsc;
	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		const struct xt_drain_cpu *state = &drain->cpus[cpu];

		if (state->ring.may_have_lost && xt_cpuset_has(&member->request.cpus, cpu))
			drained.doubt_tsc =
				xt_min(drained.doubt_tsc ?: UINT64_MAX, state->last_tsc);
	}
	return drained;
}

/* Pools come and go, so Xen is asked whenever a member's domains are chosen. */
static void check_granularity(const struct xt_members *members, const struct xt_member *member)
{
	if (xt_request_filters_in_dom0(&member->request) &&
	    xt_xen_has_core_scheduling(members->tracing.xen))
		xt_feed_expect_core_scheduling(member->feed);
}

int xt_members_choose(struct xt_members *members, int socket, const struct xt_domain_set *domains,
		      struct xt_error *err)
{
	size_t index = find_member(members, socket);

	if (index == members->count)
		return XT_FAIL(err, EPROTO, "protocol", "this connection has not joined");

	/* The rings may still hold the last records of a domain that is chosen no more. */
	int result = xt_members_pass(members, err);
	if (result == 0)
		result = xt_member_choose(members->all[index], domains, err);
	check_granularity(members, members->all[index]);
	return result ? result : apply_demand(members, err);
}

static int drain_for_leaving(struct xt_members *members, const struct xt_member *member,
			     struct xt_error *err)
{
	struct xt_tracing *tracing = &members->tracing;
	bool leaves_on = member->request.flags & XT_REQUEST_LEAVE_ON;
	bool stops = members->count == 1 && !members->leaves_on && !leaves_on;

	if (tracing->applied.overwrites)
		return xt_members_harvest(members, true, err);

	bool will_flush =
		stops && tracing->features & XT_FEATURE_FLUSH_LOST && !tracing->was_found_on;
	int result = will_flush ? xt_members_pass_and_check(members, err)
				: xt_members_settle(members, err);
	if (result == 0 && leaves_on) {
		members->leaves_on = true;
		xt_demand_add(&members->left_on, &member->request);
	}
	if (result || !stops)
		return result;

	result = xt_tracing_stop(tracing, err);
	if (result == 0)
		result = xt_members_pass(members, err);
	if (result == 0)
		xt_tracing_trust_counts(tracing);
	return result;
}

int xt_members_leave(struct xt_members *members, int socket, struct xt_error *err)
{
	size_t index = find_member(members, socket);
	struct xt_error second;

	if (index == members->count)
		return -ENOENT;

	struct xt_member *member = members->all[index];
	int result = drain_for_leaving(members, member, err);
	xt_members_flush_losses(members, member, members->tracing.drain.newest_tsc);

	int removed = remove_member(members, index, result ? &second : err);
	return result ? result : removed;
}

/* Deliver what the rings held before us. Whether tracing ran on after it, nothing can tell. */
static int keep_stale_records(struct xt_members *members, struct xt_member *member,
			      struct xt_error *err)
{
	const struct xt_drain *drain = &members->tracing.drain;
	struct xt_notes notes = xt_member_borrow_notes(member);

	int result = xt_members_pass(members, err);
	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		if (drain->cpus[cpu].windows)
			xt_feed_mark_gap(member->feed, cpu, XT_GAP_UNLESS_COUNTED, 0);
	}
	if (result == 0 && member->spool.header->records)
		xt_note(&notes, "stale-records",
			"the capture begins with %s records from before it started, and then a marked gap; -D discards those",
			xt_format_count(member->spool.header->records).text);
	return result;
}

static int start_first(struct xt_members *members, struct xt_member *member, struct xt_error *err)
{
	struct xt_notes notes = xt_member_borrow_notes(member);

	if (member->request.flags & XT_REQUEST_REJOIN)
		return 0;
	if (members->tracing.follows_killed_owner)
		xt_note(&notes, "cleaned-up",
			"the last collector was killed and left tracing on; this one will put Xen back as that one found it");
	if (members->tracing.has_resized && !(member->request.flags & XT_REQUEST_DISCARD))
		xt_note(&notes, "resized",
			"Xen's buffers were made anew for -S, so any records from before are gone");

	/* Xen's counts of overwritten records start again only after tracing has been off. */
	if (member->request.flags & XT_REQUEST_OVERWRITE && xt_tracing_stop(&members->tracing, err))
		return -EIO;

	int result = member->request.flags & XT_REQUEST_DISCARD
			     ? xt_tracing_discard(&members->tracing, &notes, err)
			     : keep_stale_records(members, member, err);
	if (result == 0 && member->request.flags & XT_REQUEST_ONLY_LISTEN)
		result = xt_tracing_probe(&members->tracing, err);
	return result;
}

static int make_way(struct xt_members *members, const struct xt_member *member,
		    struct xt_error *err)
{
	uint32_t flags = member->request.flags;
	struct xt_sizing sizing = {
		.pages = member->request.pages,
		.resizes = flags & XT_REQUEST_RESIZE && !(flags & XT_REQUEST_REJOIN),
		.may_stop = !(flags & XT_REQUEST_ONLY_LISTEN),
	};

	if (find_member(members, member->socket) != members->count)
		return XT_FAIL(err, EPROTO, "protocol", "this connection has joined already");
	if (members->count == XT_MAX_SESSIONS)
		return XT_FAIL(err, EBUSY, "limit",
			       "%d captures are running, which is the limit; stop one",
			       XT_MAX_SESSIONS);
	if (members->tracing.applied.overwrites)
		return XT_FAIL(
			err, EBUSY, "rings-exclusive",
			"a flight recorder with --overwrite has Xen's buffers to itself; stop it (see `xentrail sessions`), or start it with -M instead");
	if (members->count && flags & XT_REQUEST_OVERWRITE)
		return XT_FAIL(
			err, EBUSY, "rings-exclusive",
			"--overwrite needs Xen's buffers to itself, and a capture or `top` is reading them; stop that (see `xentrail sessions`), or give -M instead");
	/* What the rings hold now is from before the newcomer's time. */
	if (members->count)
		return xt_members_pass(members, err);
	return xt_tracing_take(&members->tracing, members->log, members->lock_fd, sizing, err);
}

/* Xen logs the vCPUs' states as tracing starts, if the CPU that we are on is traced. */
static int start_with_states(struct xt_members *members, struct xt_member *member,
			     struct xt_error *err)
{
	struct xt_tracing *tracing = &members->tracing;
	bool must_ask = xt_tracing_is_on(tracing) ||
			xt_cpuset_count(&member->request.cpus) < tracing->drain.cpu_count;
	bool needs_states = xt_selection_has(member->request.selection, XT_EVENT_VCPU_STATE) ||
			    xt_request_filters_in_dom0(&member->request);

	int result = apply_demand(members, err);
	if (result)
		return result;
	if (must_ask && needs_states)
		xt_tracing_log_state(tracing);
	xt_feed_expect_states(member->feed, true);
	result = xt_members_pass_and_check(members, err);
	xt_feed_expect_states(member->feed, false);
	return result;
}

static int admit(struct xt_members *members, struct xt_member *member, struct xt_error *err)
{
	struct xt_cpuset all = xt_cpuset_first(members->tracing.drain.cpu_count);

	if (member->spool.shape.cpu_count != members->tracing.drain.cpu_count)
		return XT_FAIL(err, EPROTO, "protocol",
			       "the session and the owner disagree about the host's CPUs");
	connect_feeds(members);
	if (member->request.flags & XT_REQUEST_REJOIN)
		xt_members_mark_gap_everywhere(members, member->feed, XT_GAP_CERTAIN, 0);
	xt_members_explain_cpus(members, member, &all);

	int result = members->count == 1 ? start_first(members, member, err) : 0;
	return result ? result : start_with_states(members, member, err);
}

int xt_members_join(struct xt_members *members, int socket, const struct xt_request *request,
		    int fds[XT_CONTROL_MAX_FDS], struct xt_welcome *welcome, struct xt_error *err)
{
	struct xt_member *member = NULL;
	struct xt_error second;

	int result = xt_member_create(request, fds, &member, err);
	if (result)
		return result;
	member->socket = socket;
	result = make_way(members, member, err);
	if (result) {
		xt_member_destroy(member);
		return result;
	}
	check_granularity(members, member);

	*welcome = (struct xt_welcome){
		.pages = members->tracing.map.pages,
		.has_allocated = members->tracing.has_allocated,
		.other_sessions = members->count,
		.owner_pid = getpid(),
		.flags = request->flags,
	};
	members->tracing.has_allocated = false;
	members->all[members->count++] = member;
	result = admit(members, member, err);
	if (result)
		remove_member(members, members->count - 1, &second);
	return result;
}
