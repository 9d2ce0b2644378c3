#include "dom0/session/agents/agent_pull.h"

#include "formats/base/clock.h"

#define COMMIT_INTERVAL_NS (2 * XT_NS_PER_S)
/* A paused guest must not keep a snapshot of the others for long. */
#define SNAPSHOT_TIMEOUT_NS (5 * XT_NS_PER_S)
/* However much it sends, it gets so many times --node-timeout for a snapshot. */
#define SNAPSHOT_TIMEOUTS 3
/* At the end, so much data earns another --node-timeout. So a trickle cannot hold home for long. */
#define BYTES_PER_TIMEOUT (64 * XT_MIB)
/* That is shared among the nodes, down to 64 KB/s, which also does for a snapshot. */
#define MAX_NS_PER_BYTE 15000
/* Past the limit there may still be packets that carry only counts. */
#define SLACK_BYTES (64 * XT_KIB + XT_PACKET_HEAD_BYTES * (uint64_t)XT_MAX_VCPUS)

static uint64_t find_timeout(const struct xt_agent_conn *run)
{
	return run->snapshot.recording ? xt_min(run->plan->timeout_ns, SNAPSHOT_TIMEOUT_NS)
				       : run->plan->timeout_ns;
}

static void ask_for_packets(struct xt_agent_conn *run, uint64_t from)
{
	struct xt_kv item = { 0 };

	xt_kv_add_number(&item, "from", from);
	xt_channel_send_item(&run->channel, XT_WIRE_PULL, &item);
	/* A flight recorder goes on making packets while it is pulled. */
	run->pull_credit = (run->pulls_given_up + 2) * (run->facts.max_bytes + SLACK_BYTES);
	run->deadline_ns = xt_monotonic_ns() + find_timeout(run);
}

void xt_agent_pull_begin_ending(struct xt_agent_conn *run)
{
	/* A follower may get each packet twice. */
	run->earning_bytes = (1 + run->plan->follows) * (run->facts.max_bytes + SLACK_BYTES);
}

void xt_agent_pull_begin(struct xt_agent_conn *run)
{
	xt_agent_conn_log(run, run->node_dir.next_serial ? "pulling the rest of its data"
							 : "pulling its data");
	xt_agent_conn_enter(run, XT_STAGE_PULLING);
	run->pull_began_ns = xt_monotonic_ns();
	run->bytes_before_pull = run->node_dir.bytes;
	run->commit_due_ns = run->pull_began_ns + COMMIT_INTERVAL_NS;
	ask_for_packets(run, run->node_dir.next_serial);
}

void xt_agent_pull_begin_snapshot(struct xt_agent_conn *run, struct xt_recording_writer *snapshot)
{
	struct xt_error err;

	if (xt_node_dir_create(&run->snapshot, snapshot, &run->facts, &run->node_metadata, &err)) {
		xt_log_error(run->plan->log, &err);
		xt_node_dir_release(&run->snapshot);
	} else if (run->stage == XT_STAGE_RUNNING) {
		run->snapshot_deadline_ns =
			xt_monotonic_ns() + SNAPSHOT_TIMEOUTS * run->plan->timeout_ns;
		ask_for_packets(run, 0);
	} else {
		xt_agent_conn_end_snapshot(run, run->facts.ending);
	}
}

/* Our own disk's slowness is not the node's. */
static void excuse_time_since(struct xt_agent_conn *run, uint64_t began_ns)
{
	if (run->deadline_ns != UINT64_MAX)
		run->deadline_ns += xt_monotonic_ns() - began_ns;
}

static int store(struct xt_agent_conn *run, struct xt_node_dir *node_dir,
		 const struct xt_packet *head, struct xt_span packet, struct xt_error *err)
{
	uint64_t max_bytes =
		(node_dir == &run->snapshot ? 2 : 1) * run->facts.max_bytes + SLACK_BYTES;

	if (head->serial >= node_dir->next_serial && node_dir->bytes > max_bytes)
		return XT_FAIL(err, EBADMSG, "flood", "it sends more than the %s that it agreed on",
			       xt_format_size(run->facts.max_bytes).text);
	if (head->serial < node_dir->next_serial)
		return 0;

	uint64_t began_ns = xt_monotonic_ns();
	int result = xt_node_dir_add_packet(node_dir, head, packet, err);
	excuse_time_since(run, began_ns);
	if (result >= 0 || result == -EBADMSG)
		return result < 0 ? result : 0;
	if (node_dir == &run->snapshot) {
		xt_log_error(run->plan->log, err);
		xt_agent_conn_end_snapshot(run, "disk-full");
	} else {
		xt_agent_conn_fail_at_home(run, err);
	}
	return 0;
}

static int cache(struct xt_agent_conn *run, bool is_ahead, const struct xt_packet *head,
		 struct xt_span packet, struct xt_error *err)
{
	uint64_t max_bytes = xt_min(run->facts.max_bytes, run->plan->tail_cache_bytes);

	return xt_tail_cache_add(&run->tail_cache, is_ahead, head, packet, max_bytes)
		       ? XT_FAIL_MEMORY(err)
		       : 0;
}

static int on_newest(struct xt_agent_conn *run, const struct xt_packet *head, struct xt_span packet,
		     struct xt_error *err)
{
	if (!run->plan->follows || !run->facts.overwrites || !run->is_announced ||
	    run->stage < XT_STAGE_STARTING)
		return XT_MISBEHAVED(err, "it sent a packet that nobody asked for");
	return cache(run, true, head, packet, err);
}

static int on_fresh(struct xt_agent_conn *run, const struct xt_packet *head, struct xt_span packet,
		    struct xt_error *err)
{
	const struct xt_agent_conn_listener *listener = &run->plan->listener;

	if (!run->plan->follows || !run->is_announced || run->stage < XT_STAGE_STARTING)
		return XT_MISBEHAVED(err, "it sent a packet that nobody asked for");
	/* It would count against no limit, and yet be printed and matched. */
	if (head->serial < run->node_dir.next_serial)
		return XT_FAIL(err, EBADMSG, "flood", "it sends old packets as new ones");
	if (listener->packet)
		listener->packet(listener->context, run, packet);
	if (run->stage == XT_STAGE_LEAVING)
		return 0;
	if (!run->facts.overwrites)
		return store(run, &run->node_dir, head, packet, err);
	return cache(run, false, head, packet, err);
}

static uint64_t earn_time(struct xt_agent_conn *run, uint64_t bytes)
{
	uint64_t shared_ns = run->plan->timeout_ns / (BYTES_PER_TIMEOUT / XT_KIB) *
			     xt_max(run->plan->ending_count, 1);

	if (run->snapshot.recording)
		return bytes * MAX_NS_PER_BYTE;
	bytes = xt_min(bytes, run->earning_bytes);
	run->earning_bytes -= bytes;
	return bytes * xt_min(shared_ns, MAX_NS_PER_BYTE * XT_KIB) / XT_KIB;
}

/* Only what brings a pull forward earns time. A snapshot waits behind a follower's backlog. */
static void extend_deadline(struct xt_agent_conn *run, bool is_fresh, const struct xt_packet *head)
{
	const struct xt_node_dir *node_dir =
		run->snapshot.recording ? &run->snapshot : &run->node_dir;

	if (run->deadline_ns == UINT64_MAX ||
	    (is_fresh && run->facts.overwrites && !run->snapshot.recording) ||
	    (head->serial < node_dir->next_serial && (is_fresh || !run->plan->follows)))
		return;
	run->deadline_ns = xt_min(run->deadline_ns + earn_time(run, head->bytes),
				  xt_monotonic_ns() + find_timeout(run));
	if (run->snapshot.recording)
		run->deadline_ns = xt_min(run->deadline_ns, run->snapshot_deadline_ns);
}

int xt_agent_pull_on_packet(struct xt_agent_conn *run, const struct xt_wire_message *message,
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
	if (message->type == XT_WIRE_NEWEST)
		return on_newest(run, &head, packet, err);
	extend_deadline(run, message->type == XT_WIRE_FRESH, &head);
	if (message->type == XT_WIRE_FRESH)
		return on_fresh(run, &head, packet, err);

	bool is_awaited =
		run->pulls_given_up || run->snapshot.recording || run->stage == XT_STAGE_PULLING;
	if (!is_awaited || packet.len > run->pull_credit)
		return XT_FAIL(err, EBADMSG, "flood", "it sends packets that nobody asked for");
	run->pull_credit -= packet.len;
	if (run->pulls_given_up)
		return 0;
	return store(run, run->snapshot.recording ? &run->snapshot : &run->node_dir, &head, packet,
		     err);
}

static bool commit(struct xt_agent_conn *run)
{
	struct xt_kv item = { 0 };
	struct xt_error err;
	uint64_t began_ns = xt_monotonic_ns();

	if (xt_node_dir_commit(&run->node_dir, &run->facts, &run->node_metadata, &err)) {
		run->facts.is_pulled = false;
		xt_agent_conn_fail_at_home(run, &err);
		return false;
	}
	xt_kv_add_number(&item, "next", run->facts.stored);
	xt_channel_send_item(&run->channel, XT_WIRE_STORED, &item);
	run->commit_due_ns = xt_monotonic_ns() + COMMIT_INTERVAL_NS;
	excuse_time_since(run, began_ns);
	return true;
}

uint64_t xt_agent_pull_step(struct xt_agent_conn *run)
{
	if (!run->node_dir.is_dirty || run->stage == XT_STAGE_LEAVING ||
	    run->stage < XT_STAGE_STARTING || run->stage == XT_STAGE_RESUMING)
		return UINT64_MAX;
	if (xt_monotonic_ns() < run->commit_due_ns)
		return run->commit_due_ns;
	commit(run);
	return UINT64_MAX;
}

/* No later packet tells of the last ones. Readers find the gap by what is said to be stored. */
static void note_missing_end(struct xt_agent_conn *run, const struct xt_kv *item)
{
	uint64_t next = xt_min(xt_kv_number(item, "next"), INT64_MAX);

	if (run->facts.overwrites || next <= run->node_dir.next_serial)
		return;
	xt_note(&run->plan->notes, "node-losses",
		"%s no longer has its last %s packets, as after a crash; the recording marks the gap",
		run->facts.name, xt_format_count(next - run->node_dir.next_serial).text);
	run->node_dir.next_serial = next;
	run->lacks_last_packets = true;
}

int xt_agent_pull_on_pulled(struct xt_agent_conn *run, const struct xt_kv *item,
			    struct xt_error *err)
{
	if (run->pulls_given_up) {
		run->pulls_given_up--;
	} else if (run->snapshot.recording) {
		xt_agent_conn_end_snapshot(run, "snapshot");
	} else if (run->stage != XT_STAGE_PULLING) {
		return XT_MISBEHAVED(err, "it ended a pull that nobody asked for");
	} else {
		xt_agent_conn_log(run, "pulled %s in %s",
				  xt_format_size(run->node_dir.bytes - run->bytes_before_pull).text,
				  xt_format_duration(xt_monotonic_ns() - run->pull_began_ns).text);
		note_missing_end(run, item);
		run->facts.is_pulled = true;
		if (!commit(run))
			return 0;
		xt_agent_conn_log(run, "its data is safely stored, and it may delete its copy");
		xt_channel_send_item(&run->channel, XT_WIRE_BYE, NULL);
		xt_agent_conn_enter(run, XT_STAGE_LEAVING);
	}
	return 0;
}
