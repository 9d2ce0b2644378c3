#include "dom0/export/packets.h"

#include <inttypes.h>
#include <search.h>

#include "dom0/export/protobuf.h"
#include "formats/base/arena.h"
#include "formats/base/text.h"
#include "formats/base/units.h"

/* The numbers of fields, from protos/perfetto/trace in Perfetto's source. */
enum {
	TRACE_PACKET = 1,

	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE = 10,
	PACKET_EVENT = 11,
	PACKET_INTERNED = 12,
	PACKET_FLAGS = 13,
	PACKET_TRACK = 60,

	TRACK_UUID = 1,
	TRACK_NAME = 2,
	TRACK_PARENT = 5,
	TRACK_COUNTER = 8,
	TRACK_CHILD_ORDERING = 11,
	TRACK_RANK = 12,

	EVENT_ANNOTATION = 4,
	EVENT_TYPE = 9,
	EVENT_NAME_IID = 10,
	EVENT_TRACK = 11,
	EVENT_NAME = 23,
	EVENT_COUNTER_VALUE = 30,
	EVENT_REAL_COUNTER_VALUE = 44,
	EVENT_FLOW = 47,
	EVENT_TERMINATING_FLOW = 48,

	ANNOTATION_NAME_IID = 1,
	ANNOTATION_BOOL = 2,
	ANNOTATION_UNSIGNED = 3,
	ANNOTATION_SIGNED = 4,
	ANNOTATION_DOUBLE = 5,
	ANNOTATION_STRING = 6,
	ANNOTATION_POINTER = 7,
	ANNOTATION_MEMBER = 11,
	ANNOTATION_ELEMENT = 12,

	INTERNED_EVENT_NAME = 2,
	INTERNED_ANNOTATION_NAME = 3,
	INTERNED_IID = 1,
	INTERNED_TEXT = 2,
};

enum {
	ONLY_SEQUENCE = 1,
	CLEARS_INTERNED = 1,
	NEEDS_INTERNED = 2,
	ORDERED_BY_RANK = 3,
};

static void add_text(struct xt_buffer *out, uint32_t field, const char *text, size_t len)
{
	size_t start = xt_protobuf_begin(out, field);

	xt_text_escape(out, text, len, XT_TEXT_FOR_TERMINAL);
	xt_protobuf_end(out, start);
}

/* Equal texts share a number, or the output would depend on which strings the linker merged. */
static uint32_t intern(struct xt_packets *packets, uint32_t table, const char *name)
{
	struct xt_hash_key key = XT_HASH_KEY((uintptr_t)name, table);
	const union xt_hash_value *known = xt_hash_map_find(&packets->iids, key);
	if (known)
		return known->number;

	const char **first = tsearch(name, &packets->texts, (comparison_fn_t)strcmp);
	bool is_new = !first || *first == name;
	union xt_hash_value iid = { is_new ? ++packets->last_iid : intern(packets, table, *first) };
	if (is_new) {
		size_t start = xt_protobuf_begin(&packets->new_names, table);
		xt_protobuf_add_number(&packets->new_names, INTERNED_IID, iid.number);
		add_text(&packets->new_names, INTERNED_TEXT, name, strlen(name));
		xt_protobuf_end(&packets->new_names, start);
	}
	if (!first || !xt_hash_map_add(&packets->iids, key, iid) || packets->new_names.failed)
		xt_writer_fail(&packets->writer, ENOMEM);
	return iid.number;
}

static void begin_packet(struct xt_packets *packets)
{
	struct xt_buffer *out = &packets->writer.pending;

	packets->packet_start = xt_protobuf_begin(out, TRACE_PACKET);
	xt_protobuf_add_number(out, PACKET_SEQUENCE, ONLY_SEQUENCE);
	xt_protobuf_add_number(out, PACKET_FLAGS,
			       packets->has_begun ? NEEDS_INTERNED : CLEARS_INTERNED);
	packets->has_begun = true;
}

static void end_packet(struct xt_packets *packets)
{
	struct xt_buffer *out = &packets->writer.pending;

	if (packets->new_names.len) {
		size_t start = xt_protobuf_begin(out, PACKET_INTERNED);

		xt_buffer_add(out, packets->new_names.data, packets->new_names.len);
		xt_protobuf_end(out, start);
		packets->new_names.len = 0;
	}
	xt_protobuf_end(out, packets->packet_start);
	xt_writer_drain(&packets->writer);
}

void xt_packets_describe(struct xt_packets *packets, const struct xt_track *track)
{
	struct xt_buffer *out = &packets->writer.pending;

	begin_packet(packets);
	size_t start = xt_protobuf_begin(out, PACKET_TRACK);
	xt_protobuf_add_number(out, TRACK_UUID, track->number);
	add_text(out, TRACK_NAME, track->name, strlen(track->name));
	if (track->parent)
		xt_protobuf_add_number(out, TRACK_PARENT, track->parent);
	if (track->is_counter)
		xt_protobuf_end(out, xt_protobuf_begin(out, TRACK_COUNTER));
	else
		xt_protobuf_add_number(out, TRACK_CHILD_ORDERING, ORDERED_BY_RANK);
	xt_protobuf_add_number(out, TRACK_RANK, track->rank);
	xt_protobuf_end(out, start);
	end_packet(packets);
}

void xt_packets_open(struct xt_packets *packets, enum xt_packet_type type, uint32_t track,
		     uint64_t time)
{
	struct xt_buffer *out = &packets->writer.pending;

	begin_packet(packets);
	xt_protobuf_add_number(out, PACKET_TIMESTAMP, xt_cycles_to_ns(time, packets->cpu_khz));
	packets->event_start = xt_protobuf_begin(out, PACKET_EVENT);
	xt_protobuf_add_number(out, EVENT_TYPE, type);
	xt_protobuf_add_number(out, EVENT_TRACK, track);
}

void xt_packets_close(struct xt_packets *packets)
{
	xt_protobuf_end(&packets->writer.pending, packets->event_start);
	end_packet(packets);
}

void xt_packets_count(struct xt_packets *packets, uint32_t track, uint64_t time, uint64_t value)
{
	xt_packets_open(packets, XT_COUNTER, track, time);
	xt_protobuf_add_number(&packets->writer.pending, EVENT_COUNTER_VALUE, value);
	xt_packets_close(packets);
}

void xt_packets_count_real(struct xt_packets *packets, uint32_t track, uint64_t time, double value)
{
	xt_packets_open(packets, XT_COUNTER, track, time);
	xt_protobuf_add_double(&packets->writer.pending, EVENT_REAL_COUNTER_VALUE, value);
	xt_packets_close(packets);
}

void xt_packets_join_arrow(struct xt_packets *packets, uint64_t arrow, bool is_head)
{
	xt_protobuf_add_fixed64(&packets->writer.pending,
				is_head ? EVENT_TERMINATING_FLOW : EVENT_FLOW, arrow);
}

void xt_packets_name_lasting(struct xt_packets *packets, const char *name)
{
	xt_protobuf_add_number(&packets->writer.pending, EVENT_NAME_IID,
			       intern(packets, INTERNED_EVENT_NAME, name));
}

void xt_packets_name(struct xt_packets *packets, const char *name)
{
	add_text(&packets->writer.pending, EVENT_NAME, name, strlen(name));
}

/* An array's element has no key. */
static size_t begin_annotation(struct xt_packets *packets, uint32_t field, const char *key)
{
	size_t start = xt_protobuf_begin(&packets->writer.pending, field);

	if (field != ANNOTATION_ELEMENT)
		xt_protobuf_add_number(&packets->writer.pending, ANNOTATION_NAME_IID,
				       intern(packets, INTERNED_ANNOTATION_NAME, key));
	return start;
}

void xt_packets_annotate_text(struct xt_packets *packets, const char *key, const char *text)
{
	size_t start = begin_annotation(packets, EVENT_ANNOTATION, key);

	add_text(&packets->writer.pending, ANNOTATION_STRING, text, strlen(text));
	xt_protobuf_end(&packets->writer.pending, start);
}

void xt_packets_annotate_number(struct xt_packets *packets, const char *key, uint64_t number)
{
	size_t start = begin_annotation(packets, EVENT_ANNOTATION, key);

	xt_protobuf_add_number(&packets->writer.pending, ANNOTATION_UNSIGNED, number);
	xt_protobuf_end(&packets->writer.pending, start);
}

/* "read|write|0x40", which is empty if no bit is set. */
static void add_flags(struct xt_buffer *out, const struct xt_value *value)
{
	const struct xt_names *names = value->member->names;
	size_t start = xt_protobuf_begin(out, ANNOTATION_STRING);
	uint64_t left = value->integer;

	XT_EACH (flag, names->list, names->count) {
		if (!(left & flag->value))
			continue;
		left &= ~flag->value;
		xt_buffer_add(out, flag->text, strlen(flag->text));
		xt_buffer_add(out, "|", left != 0);
	}
	if (left)
		xt_buffer_printf(out, "0x%" PRIx64, left);
	xt_protobuf_end(out, start);
}

static void add_integer(struct xt_buffer *out, const struct xt_value *value)
{
	const struct xt_member *member = value->member;
	const struct xt_name *name =
		member->names ? xt_names_find(member->names, value->integer) : NULL;

	if (member->names && member->names->are_flags)
		add_flags(out, value);
	else if (name)
		add_text(out, ANNOTATION_STRING, name->text, strlen(name->text));
	else if (member->show == XT_SHOW_BOOL)
		xt_protobuf_add_number(out, ANNOTATION_BOOL, value->integer != 0);
	else if (member->is_signed)
		xt_protobuf_add_number(out, ANNOTATION_SIGNED, value->integer);
	else if (member->show == XT_SHOW_HEX || member->show == XT_SHOW_ADDRESS)
		xt_protobuf_add_number(out, ANNOTATION_POINTER, value->integer);
	else
		xt_protobuf_add_number(out, ANNOTATION_UNSIGNED, value->integer);
}

static void add_values(struct xt_packets *packets, uint32_t field, const struct xt_value *first,
		       const struct xt_value *end)
{
	struct xt_buffer *out = &packets->writer.pending;

	for (const struct xt_value *value = first; value < end; value = xt_value_next(value)) {
		enum xt_kind kind = value->member->kind;
		size_t start = begin_annotation(packets, field, value->member->name);

		if (kind == XT_INTEGER)
			add_integer(out, value);
		else if (kind == XT_FLOAT)
			xt_protobuf_add_double(out, ANNOTATION_DOUBLE, value->real);
		else if (kind == XT_STRING)
			add_text(out, ANNOTATION_STRING, value->text, value->size);
		else
			add_values(packets,
				   kind == XT_ARRAY ? ANNOTATION_ELEMENT : ANNOTATION_MEMBER,
				   value + 1, xt_value_next(value));
		xt_protobuf_end(out, start);
	}
}

void xt_packets_annotate_values(struct xt_packets *packets, const struct xt_values *values)
{
	if (values->count)
		add_values(packets, EVENT_ANNOTATION, values->list, values->list + values->count);
}

int xt_packets_finish(struct xt_packets *packets, int result, struct xt_error *err)
{
	xt_hash_map_release(&packets->iids);
	tdestroy(packets->texts, xt_arena_keep);
	xt_buffer_release(&packets->new_names);
	return xt_writer_finish(&packets->writer, result, err);
}
