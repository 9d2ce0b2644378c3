/*
 * Shapes: how a class of CTF fields lies in one of our payloads
 *
 * One walk over a class writes its description and makes its shape, which the encoder follows, so
 * the two cannot disagree. All is packed. A list has a hidden length of its own, so that it can be
 * shortened, and a variant a hidden tag.
 */
#pragma once

#include <babeltrace2/babeltrace.h>

#include "dom0/trace/foreign/source_plugin.h"
#include "formats/base/arena.h"
#include "formats/base/buffer.h"

enum {
	XT_CTF_COUNT_BYTES = 2, /* of a hidden length or tag */
};

enum xt_ctf_kind {
	XT_CTF_NOTHING,
	XT_CTF_UNSIGNED,
	XT_CTF_SIGNED,
	XT_CTF_BOOLEAN,
	XT_CTF_BIT_ARRAY,
	XT_CTF_FLOAT,
	XT_CTF_DOUBLE,
	XT_CTF_STRING,
	XT_CTF_STRUCTURE,
	XT_CTF_VARIANT,
	XT_CTF_FIXED_LIST,
	XT_CTF_COUNTED_LIST,
};

struct xt_ctf_shape {
	enum xt_ctf_kind kind;
	size_t reserved_bytes; /* the most it takes if its strings and counted lists are empty */
	size_t part_count;
	struct xt_ctf_shape *parts; /* members, options, or the element */
};

/* In the order in which they are written. */
enum xt_ctf_root {
	XT_CTF_PACKET_CONTEXT,
	XT_CTF_COMMON_CONTEXT,
	XT_CTF_SPECIFIC_CONTEXT,
	XT_CTF_PAYLOAD,
	XT_CTF_ROOT_COUNT,
};

struct xt_ctf_event_shape {
	const bt_event_class *class;
	uint32_t id;
	struct xt_ctf_shape roots[XT_CTF_ROOT_COUNT];
};

/* What had to change. */
enum xt_ctf_change {
	XT_CTF_RENAMED,
	XT_CTF_LEFT_OUT,
	XT_CTF_WRAPPED,
	XT_CTF_UNLABELLED,
	XT_CTF_SHORTENED,
	XT_CTF_NO_SUCH_CPU,
	XT_CTF_TIMELESS,
	XT_CTF_CHANGE_COUNT,
};

struct xt_ctf_changes {
	uint64_t counts[XT_CTF_CHANGE_COUNT];
	char examples[XT_CTF_CHANGE_COUNT][128]; /* the event in which each was first met */
};

/* Start it zeroed. */
struct xt_ctf_class_table {
	struct xt_arena arena;
	struct xt_ctf_event_shape *events; /* by the address of their class */
	size_t event_count;
	struct xt_ctf_changes changes;
};

void xt_ctf_count_change(struct xt_ctf_changes *changes, enum xt_ctf_change change,
			 const bt_event_class *class);

/* Describe every class of events to @conversion. */
int xt_ctf_class_table_fill(struct xt_ctf_class_table *class_table, const bt_trace_class *trace,
			    struct xt_conversion *conversion);
const struct xt_ctf_event_shape *
xt_ctf_class_table_find(const struct xt_ctf_class_table *class_table, const bt_event_class *class);
void xt_ctf_class_table_release(struct xt_ctf_class_table *class_table);

struct xt_ctf_payload {
	size_t len;
	size_t spare_bytes;
	bool was_shortened;
	uint8_t bytes[XT_FOREIGN_PAYLOAD_BYTES];
};

void xt_ctf_encode(const struct xt_ctf_event_shape *shape, const bt_event *event,
		   struct xt_ctf_payload *payload);

/* The packet of @event, or NULL if its stream has none. */
const bt_packet *xt_ctf_borrow_packet(const bt_event *event);
