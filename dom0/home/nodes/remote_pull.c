/* A run's data: taking packets, storing them safely, and only then letting the node delete them. */
#include <stdio.h>

#include "dom0/home/nodes/remote_parts.h"
#include "formats/base/clock.h"

#define COMMIT_INTERVAL_NS (2 * XT_NS_PER_S)
/* A paused guest must not keep a snapshot of the others for long. */
#define SNAPSHOT_PATIENCE_NS (5 * XT_NS_PER_S)
/* However much it sends, it gets so many times --node-timeout for a snapshot. */
#define SNAPSHOT_TIMEOUTS 3
/* At the end, so much data earns another --node-timeout. So a trickle cannot hold home for long. */
#define BYTES_PER_TIMEOUT (64 * XT_MIB)
/* That is shared among the nodes, down to 64 KB/s, which also does for a snapshot. */
#define MOST_NS_PER_BYTE 15000
/* Past the limit there may still be packets that carry only counts. */
#define SLACK_BYTES (64 * XT_KIB + XT_PACKET_HEAD_BYTES * (uint64_t)XT_MAX_VCPUS)

static uint64_t find_patience(const struct xt_remote *run)
{
	return run->snapshot.recording ? xt_min(run->plan->patience_ns, SNAPSHOT_PATIENCE_NS)
				       : run->plan->patience_ns;
}

static void ask_for_packets(struct xt_remote *run, uint64_t from)
{
	struct xt_item item = { 0 };

	xt_item_add_number(&item, "from", from);
	xt_channel_send_item(&run->channel, XT_WIRE_PULL, &item);
	/* A flight recorder goes on making packets while it is pulled. */
	run->pull_credit = (run->pulls_given_up + 2) * (run->facts.max_bytes + SLACK_BYTES);
	run->deadline_ns = xt_monotonic_ns() + find_patience(run);
}

void xt_remote_begin_ending(struct xt_remote *run)
{
	/* A follower may get each packet twice. */
	run->earning_bytes = (1 + run->plan->follows) * (run->facts.max_bytes + SLACK_BYTES);
}

void xt_remote_begin_pull(struct xt_remote *run)
{
	xt_remote_say(run,
		      run->depot.next_serial ? "pulling the rest of its data" : "pulling its data");
	xt_remote_enter(run, XT_STAGE_PULLING);
	run->pull_began_ns = xt_monotonic_ns();
	run->bytes_before_pull = run->depot.bytes;
	run->commit_due_ns = run->pull_began_ns + COMMIT_INTERVAL_NS;
	ask_for_packets(run, run->depot.next_serial);
}

void xt_remote_begin_snapshot(struct xt_remote *run, struct xt_archive *snapshot)
{
	struct xt_error err;

	if (xt_depot_create(&run->snapshot, snapshot, &run->facts, &run->papers, &err)) {
		xt_log_error(run->plan->log, &err);
		xt_depot_release(&run->snapshot);
	} else if (run->stage == XT_STAGE_RUNNING) {
		run->snapshot_deadline_ns =
			xt_monotonic_ns() + SNAPSHOT_TIMEOUTS * run->plan->patience_ns;
		ask_for_packets(run, 0);
	} else {
		xt_remote_end_snapshot(run, run->facts.ending);
	}
}

void xt_remote_end_snapshot(struct xt_remote *run, const char *ending)
{
	struct xt_depot_facts facts = run->facts;
	struct xt_error err;

	if (!run->snapshot.recording)
		return;
	snprintf(facts.ending, sizeof(facts.ending), "%s", ending);
	facts.is_pulled = strcmp(ending, "snapshot") == 0;
	facts.ended_tsc = facts.ended_tsc ?: xt_read_tsc();
	if (!facts.is_pulled && xt_echo_pour(&run->echo, &run->snapshot, &err))
		xt_log_error(run->plan->log, &err);
	if (xt_depot_commit(&run->snapshot, &facts, &run->papers, &err))
		xt_log_error(run->plan->log, &err);
	xt_depot_release(&run->snapshot);
	if (run->stage != XT_STAGE_RUNNING)
		return;
	run->pulls_given_up += !facts.is_pulled;
	run->deadline_ns = UINT64_MAX;
}

int xt_remote_save_echo(struct xt_remote *run, struct xt_error *err)
{
	if (!run->echo.oldest || !run->depot.recording)
		return 0;
	return xt_echo_pour(&run->echo, &run->depot, err)
		       ?: xt_depot_commit(&run->depot, &run->facts, &run->papers, err);
}

/* Our own disk's slowness is not the node's. */
static void excuse_time_since(struct xt_remote *run, uint64_t began_ns)
{
	if (run->deadline_ns != UINT64_MAX)
		run->deadline_ns += xt_monotonic_ns() - began_ns;
}

static int store(struct xt_remote *run, struct xt_depot *depot, const struct xt_packet *head,
		 struct xt_span packet, struct xt_error *err)
{
	uint64_t most_bytes =
		(depot == &run->snapshot ? 2 : 1) * run->facts.max_bytes + SLACK_BYTES;

	if (head->serial >= depot->next_serial && depot->bytes > most_bytes)
		return XT_FAIL(err, EBADMSG, "flood", "it sends more than the %s that it agreed on",
			       xt_format_size(run->facts.max_bytes).text);
	if (head->serial < depot->next_serial)
		return 0;

	uint64_t began_ns = xt_monotonic_ns();
	int result = xt_depot_add_packet(depot, head, packet, err);
	excuse_time_since(run, began_ns);
	if (result >= 0 || result == -EBADMSG)
		return result < 0 ? result : 0;
	if (depot == &run->snapshot) {
		xt_log_error(run->plan->log, err);
		xt_remote_end_snapshot(run, "disk-full");
	} else {
		xt_remote_fail_at_home(run, err);
	}
	return 0;
}

static int hear_fresh(struct xt_remote *run, const struct xt_packet *head, struct xt_span packet,
		      struct xt_error *err)
{
	const struct xt_remote_listener *listener = &run->plan->listener;

	if (!run->plan->follows || !run->is_heard || run->stage < XT_STAGE_STARTING)
		return XT_MISBEHAVED(err, "it sent a packet that nobody asked for");
	/* It would count against no limit, and yet be printed and matched. */
	if (head->serial < run->depot.next_serial)
		return XT_FAIL(err, EBADMSG, "flood", "it sends old packets as new ones");
	if (listener->packet)
		listener->packet(listener->context, run, packet);
	if (run->stage == XT_STAGE_LEAVING)
		return 0;
	if (!run->facts.overwrites)
		return store(run, &run->depot, head, packet, err);
	return xt_echo_add(&run->echo, head, packet,
			   xt_min(run->facts.max_bytes, run->plan->echo_bytes))
		       ? XT_FAIL_MEMORY(err)
		       : 0;
}

static uint64_t earn_time(struct xt_remote *run, uint64_t bytes)
{
	uint64_t shared_ns = run->plan->patience_ns / (BYTES_PER_TIMEOUT / XT_KIB) *
			     xt_max(run->plan->ending_count, 1);

	if (run->snapshot.recording)
		return bytes * MOST_NS_PER_BYTE;
	bytes = xt_min(bytes, run->earning_bytes);
	run->earning_bytes -= bytes;
	return bytes * xt_min(shared_ns, MOST_NS_PER_BYTE * XT_KIB) / XT_KIB;
}

/* Only what brings a pull forward earns time. */
static void extend_deadline(struct xt_remote *run, bool is_fresh, const struct xt_packet *head)
{
	const struct xt_depot *depot = run->snapshot.recording ? &run->snapshot : &run->depot;

	if (run->deadline_ns == UINT64_MAX || (is_fresh && run->facts.overwrites) ||
	    (head->serial < depot->next_serial && (is_fresh || !run->plan->follows)))
		return;
	run->deadline_ns = xt_min(run->deadline_ns + earn_time(run, head->bytes),
				  xt_monotonic_ns() + find_patience(run));
	if (run->snapshot.recording)
		run->deadline_ns = xt_min(run->deadline_ns, run->snapshot_deadline_ns);
}

int xt_remote_hear_packet(struct xt_remote *run, const struct xt_wire_message *message,
			  struct xt_error *err)
{
	struct xt_span packet = message->body;
	struct xt_packet head;

	if (packet.len < XT_PACKET_HEAD_BYTES)
		return XT_MISBEHAVED(err, "it sent a packet with no head");
	if (xt_packet_decode_head(packet.data, &head, err))
		return -EBADMSG;
	if (head.bytes != packet.len)
		return XT_MISBEHAVED(err, "it sent a packet whose head has another length");
	/* Each stream is a file, to be made and flushed. */
	if (run->guest.vcpus && head.stream >= run->guest.vcpus)
		return XT_MISBEHAVED(err, "it sent a packet of a vCPU that it does not have");
	extend_deadline(run, message->type == XT_WIRE_FRESH, &head);
	if (message->type == XT_WIRE_FRESH)
		return hear_fresh(run, &head, packet, err);

	bool is_awaited =
		run->pulls_given_up || run->snapshot.recording || run->stage == XT_STAGE_PULLING;
	if (!is_awaited || packet.len > run->pull_credit)
		return XT_FAIL(err, EBADMSG, "flood", "it sends packets that nobody asked for");
	run->pull_credit -= packet.len;
	if (run->pulls_given_up)
		return 0;
	return store(run, run->snapshot.recording ? &run->snapshot : &run->depot, &head, packet,
		     err);
}

static bool commit(struct xt_remote *run)
{
	struct xt_item item = { 0 };
	struct xt_error err;
	uint64_t began_ns = xt_monotonic_ns();

	if (xt_depot_commit(&run->depot, &run->facts, &run->papers, &err)) {
		run->facts.is_pulled = false;
		xt_remote_fail_at_home(run, &err);
		return false;
	}
	xt_item_add_number(&item, "next", run->facts.stored);
	xt_channel_send_item(&run->channel, XT_WIRE_STORED, &item);
	run->commit_due_ns = xt_monotonic_ns() + COMMIT_INTERVAL_NS;
	excuse_time_since(run, began_ns);
	return true;
}

uint64_t xt_remote_step_storing(struct xt_remote *run)
{
	if (!run->depot.is_dirty || run->stage == XT_STAGE_LEAVING ||
	    run->stage < XT_STAGE_STARTING || run->stage == XT_STAGE_RESUMING)
		return UINT64_MAX;
	if (xt_monotonic_ns() < run->commit_due_ns)
		return run->commit_due_ns;
	commit(run);
	return UINT64_MAX;
}

/* No later packet tells of the last ones. Readers find the gap by what is said to be stored. */
static void note_missing_end(struct xt_remote *run, const struct xt_item *item)
{
	uint64_t next = xt_min(xt_wire_number(item, "next"), INT64_MAX);

	if (run->facts.overwrites || next <= run->depot.next_serial)
		return;
	xt_note(&run->plan->notes, "node-losses",
		"%s no longer has its last %s packets, as after a crash; the recording marks the gap",
		run->facts.name, xt_format_count(next - run->depot.next_serial).text);
	run->depot.next_serial = next;
	run->lacks_last_packets = true;
}

int xt_remote_hear_pulled(struct xt_remote *run, const struct xt_item *item, struct xt_error *err)
{
	if (run->pulls_given_up) {
		run->pulls_given_up--;
	} else if (run->snapshot.recording) {
		xt_remote_end_snapshot(run, "snapshot");
	} else if (run->stage != XT_STAGE_PULLING) {
		return XT_MISBEHAVED(err, "it ended a pull that nobody asked for");
	} else {
		xt_remote_say(run, "pulled %s in %s",
			      xt_format_size(run->depot.bytes - run->bytes_before_pull).text,
			      xt_format_duration(xt_monotonic_ns() - run->pull_began_ns).text);
		note_missing_end(run, item);
		run->facts.is_pulled = true;
		if (!commit(run))
			return 0;
		xt_remote_say(run, "its data is safely stored, and it may delete its copy");
		xt_channel_send_item(&run->channel, XT_WIRE_BYE, NULL);
		xt_remote_enter(run, XT_STAGE_LEAVING);
	}
	return 0;
}
