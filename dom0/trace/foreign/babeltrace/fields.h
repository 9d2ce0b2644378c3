/* The fields of one class of events: their description, and their shapes. */
#pragma once

#include "dom0/trace/foreign/babeltrace/shape.h"

/* One XML file in the making. Fill in the class table, and zero the rest. */
struct xt_ctf_describer {
	struct xt_ctf_class_table *class_table;
	const bt_event_class *event; /* that is being described */
	struct xt_buffer enums;
	struct xt_buffer events;
	size_t enum_count;
	unsigned int depth;
	bool oom;
};

/* Add the members of shape->class to describer->events, and fill in shape->roots. */
void xt_ctf_describe_fields(struct xt_ctf_describer *describer, struct xt_ctf_event_shape *shape);

/* Add a <field> for an integer or an enum, and whatever type that needs. */
struct xt_ctf_shape xt_ctf_describe_integer(struct xt_ctf_describer *describer,
					    const bt_field_class *class, const char *name);

static inline void xt_ctf_note_change(struct xt_ctf_describer *describer, enum xt_ctf_change change)
{
	xt_ctf_count_change(&describer->class_table->changes, change, describer->event);
}

static inline bool xt_ctf_class_is(const bt_field_class *class, bt_field_class_type type)
{
	return bt_field_class_type_is(bt_field_class_get_type(class), type);
}
