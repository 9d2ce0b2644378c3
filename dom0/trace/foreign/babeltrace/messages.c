#include "dom0/trace/foreign/babeltrace/messages.h"

#include <stdio.h>
#include <stdlib.h>

/*
 * A loss is told before the packet that says which CPU it was on. Lost packets end where that
 * begins. Lost events lie anywhere up to its end.
 */
struct xt_ctf_pending_loss {
	const bt_stream *stream;
	bool is_of_packets;
	uint64_t first_clock_ns;
	uint64_t count; /* 0 if unknown */
};

/* Returns false if @snapshot is NULL, or has no place on the first stream's clock. */
static bool read_clock(const struct xt_ctf_reader *reader, const bt_clock_snapshot *snapshot,
		       uint64_t *clock_ns)
{
	int64_t zero_ns = reader->conversion->wall_ns_at_zero;
	int64_t ns = 0;

	if (!snapshot || bt_clock_snapshot_get_ns_from_origin(snapshot, &ns) || ns < zero_ns)
		return false;
	*clock_ns = (uint64_t)ns - (uint64_t)zero_ns;
	return true;
}

static bool advance(struct xt_ctf_reader *reader, const bt_clock_snapshot *snapshot)
{
	uint64_t clock_ns = 0;

	if (!read_clock(reader, snapshot, &clock_ns) || clock_ns < reader->latest.clock_ns)
		return false;
	reader->latest.clock_ns = clock_ns;
	return true;
}

/* Returns false, and takes CPU 0, if the packet names one that we cannot have. */
static bool enter_cpu(struct xt_ctf_reader *reader, const bt_packet *packet)
{
	const bt_field *context = packet ? bt_packet_borrow_context_field_const(packet) : NULL;
	const bt_field *field =
		context ? bt_field_structure_borrow_member_field_by_name_const(context, "cpu_id")
			: NULL;
	uint64_t cpu = field ? XT_MAX_CPUS : 0;

	if (field && bt_field_class_type_is(bt_field_get_class_type(field),
					    BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER))
		cpu = bt_field_integer_unsigned_get_value(field);
	else if (field && bt_field_class_type_is(bt_field_get_class_type(field),
						 BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
		cpu = bt_field_integer_signed_get_value(field);
	reader->latest.cpu = cpu < XT_MAX_CPUS ? cpu : 0;
	return cpu < XT_MAX_CPUS;
}

static int begin_stream(struct xt_ctf_reader *reader, const bt_stream *stream)
{
	struct xt_conversion *conversion = reader->conversion;
	const bt_trace *trace = bt_stream_borrow_trace_const(stream);
	const bt_value *host =
		bt_trace_borrow_environment_entry_value_by_name_const(trace, "hostname");
	const bt_clock_class *clock = bt_stream_class_borrow_default_clock_class_const(
		bt_stream_borrow_class_const(stream));

	if (clock && !reader->has_clock &&
	    !bt_clock_class_cycles_to_ns_from_origin(clock, 0, &conversion->wall_ns_at_zero)) {
		reader->has_clock = true;
		conversion->has_wall_time = bt_clock_class_origin_is_unix_epoch(clock);
	}
	if (reader->has_begun)
		return 0;
	reader->has_begun = true;
	if (host && bt_value_is_string(host))
		snprintf(conversion->host_name, sizeof(conversion->host_name), "%s",
			 bt_value_string_get(host));
	return xt_ctf_class_table_fill(&reader->class_table, bt_trace_borrow_class_const(trace),
				       conversion);
}

static int take_event(struct xt_ctf_reader *reader, const bt_message *message)
{
	struct xt_conversion *conversion = reader->conversion;
	struct xt_ctf_changes *changes = &reader->class_table.changes;
	const bt_event *event = bt_message_event_borrow_event_const(message);
	const bt_event_class *class = bt_event_borrow_class_const(event);
	const struct xt_ctf_event_shape *shape =
		xt_ctf_class_table_find(&reader->class_table, class);

	if (!shape)
		return XT_FAIL(conversion->err, EBADMSG, "bad-ctf",
			       "%s has an event that its metadata did not declare; copy it again",
			       conversion->dir);
	if (!bt_message_event_borrow_stream_class_default_clock_class_const(message) ||
	    !advance(reader, bt_message_event_borrow_default_clock_snapshot_const(message)))
		xt_ctf_count_change(changes, XT_CTF_TIMELESS, class);
	if (!enter_cpu(reader, xt_ctf_borrow_packet(event)))
		xt_ctf_count_change(changes, XT_CTF_NO_SUCH_CPU, class);
	xt_ctf_encode(shape, event, &reader->payload);
	if (reader->payload.was_shortened)
		xt_ctf_count_change(changes, XT_CTF_SHORTENED, class);
	reader->event_count++;
	return conversion->add_event(
		conversion->context, reader->latest, shape->id,
		(struct xt_span){ reader->payload.bytes, reader->payload.len });
}

static int keep_loss(struct xt_ctf_reader *reader, struct xt_ctf_pending_loss loss,
		     const bt_clock_snapshot *beginning)
{
	if (!read_clock(reader, beginning, &loss.first_clock_ns))
		loss.first_clock_ns = reader->latest.clock_ns;
	return XT_APPEND(reader->losses, reader->loss_count, loss)
		       ? 0
		       : XT_FAIL_MEMORY(reader->conversion->err);
}

static int take_lost_events(struct xt_ctf_reader *reader, const bt_message *message)
{
	struct xt_ctf_pending_loss loss = { bt_message_discarded_events_borrow_stream_const(
		message) };
	const bt_clock_snapshot *beginning = NULL;

	if (bt_message_discarded_events_get_count(message, &loss.count) !=
	    BT_PROPERTY_AVAILABILITY_AVAILABLE)
		loss.count = 0;
	if (bt_stream_class_discarded_events_have_default_clock_snapshots(
		    bt_stream_borrow_class_const(loss.stream)))
		beginning =
			bt_message_discarded_events_borrow_beginning_default_clock_snapshot_const(
				message);
	return keep_loss(reader, loss, beginning);
}

static int take_lost_packets(struct xt_ctf_reader *reader, const bt_message *message)
{
	struct xt_ctf_pending_loss loss = {
		bt_message_discarded_packets_borrow_stream_const(message), .is_of_packets = true
	};
	const bt_clock_snapshot *beginning = NULL;

	if (bt_stream_class_discarded_packets_have_default_clock_snapshots(
		    bt_stream_borrow_class_const(loss.stream)))
		beginning =
			bt_message_discarded_packets_borrow_beginning_default_clock_snapshot_const(
				message);
	return keep_loss(reader, loss, beginning);
}

static int give_loss(struct xt_ctf_reader *reader, const struct xt_ctf_pending_loss *loss)
{
	struct xt_conversion *conversion = reader->conversion;
	uint64_t first_ns = xt_min(loss->first_clock_ns, reader->latest.clock_ns);

	/* What a LOST record cannot count becomes a gap of unknown size. */
	if (loss->count > UINT32_MAX &&
	    conversion->add_loss(conversion->context, reader->latest, reader->latest.clock_ns, 0))
		return -EIO;
	return conversion->add_loss(conversion->context, reader->latest, first_ns,
				    xt_min(loss->count, UINT32_MAX));
}

static int take_packet_edge(struct xt_ctf_reader *reader, const bt_message *message, bool is_end)
{
	const bt_packet *packet = is_end ? bt_message_packet_end_borrow_packet_const(message)
					 : bt_message_packet_beginning_borrow_packet_const(message);
	const bt_stream *stream = bt_packet_borrow_stream_const(packet);
	const bt_stream_class *class = bt_stream_borrow_class_const(stream);

	if (is_end && bt_stream_class_packets_have_end_default_clock_snapshot(class))
		advance(reader, bt_message_packet_end_borrow_default_clock_snapshot_const(message));
	if (!is_end && bt_stream_class_packets_have_beginning_default_clock_snapshot(class))
		advance(reader,
			bt_message_packet_beginning_borrow_default_clock_snapshot_const(message));
	enter_cpu(reader, packet);
	for (size_t i = reader->loss_count; i--;) {
		struct xt_ctf_pending_loss loss = reader->losses[i];

		if (loss.stream != stream || !(is_end || loss.is_of_packets))
			continue;
		reader->losses[i] = reader->losses[--reader->loss_count];
		if (give_loss(reader, &loss))
			return -EIO;
	}
	return 0;
}

int xt_ctf_reader_take(struct xt_ctf_reader *reader, const bt_message *message)
{
	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_STREAM_BEGINNING:
		return begin_stream(reader,
				    bt_message_stream_beginning_borrow_stream_const(message));
	case BT_MESSAGE_TYPE_EVENT:
		return take_event(reader, message);
	case BT_MESSAGE_TYPE_PACKET_BEGINNING:
		return take_packet_edge(reader, message, false);
	case BT_MESSAGE_TYPE_PACKET_END:
		return take_packet_edge(reader, message, true);
	case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
		return take_lost_events(reader, message);
	case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
		return take_lost_packets(reader, message);
	default:
		return 0;
	}
}

int xt_ctf_reader_break_off(struct xt_ctf_reader *reader)
{
	while (reader->loss_count) {
		if (give_loss(reader, &reader->losses[--reader->loss_count]))
			return -EIO;
	}
	return give_loss(reader, &(struct xt_ctf_pending_loss){ .first_clock_ns = UINT64_MAX });
}

void xt_ctf_reader_release(struct xt_ctf_reader *reader)
{
	xt_ctf_class_table_release(&reader->class_table);
	free(reader->losses);
}
