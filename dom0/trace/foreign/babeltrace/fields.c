#include "dom0/trace/foreign/babeltrace/fields.h"

#include "dom0/trace/foreign/babeltrace/names.h"

#define LOG_LINE(describer, ...) xt_buffer_printf(&(describer)->events, __VA_ARGS__)

enum {
	/* One level of nesting in CTF can need two in our descriptions. */
	DEEPEST = XT_MAX_NESTING / 2 - 2,
	/* For each of an event's three contexts. The rest is its payload's. */
	CONTEXT_BYTES = 256,
	MAX_FIXED_ELEMENTS = 128,
};

/* The structure, in our description, that a member goes into. */
struct holder {
	struct xt_ctf_scope names;
	unsigned int slots_used;
	bool is_list; /* it has one element, and so no place for that one's length */
};

static struct xt_ctf_shape describe(struct xt_ctf_describer *describer, struct holder *holder,
				    const bt_field_class *class, const char *name);

static void release_holder(struct xt_ctf_describer *describer, struct holder *holder)
{
	describer->oom |= xt_ctf_scope_release(&holder->names);
}

static struct xt_ctf_shape make_whole(struct xt_ctf_describer *describer, enum xt_ctf_kind kind,
				      size_t part_count)
{
	struct xt_ctf_shape *parts =
		xt_arena_allocate(&describer->class_table->arena, part_count + 1, sizeof(*parts));

	describer->oom |= !parts;
	return (struct xt_ctf_shape){ kind, 0, parts ? part_count : 0, parts };
}

static struct xt_ctf_shape describe_named(struct xt_ctf_describer *describer, struct holder *holder,
					  const bt_field_class *class, const char *original)
{
	struct xt_ctf_name name = xt_ctf_scope_claim(&holder->names, original);

	if (name.was_changed)
		xt_ctf_note_change(describer, XT_CTF_RENAMED);
	return describe(describer, holder, class, name.text);
}

/* Our structures cannot be empty, but what they hold can be hidden. */
static struct xt_ctf_shape describe_nothing(struct xt_ctf_describer *describer, const char *name)
{
	LOG_LINE(describer, "<struct name='%s'><field name='_' type='u8' hidden='true'/></struct>",
		 name);
	return (struct xt_ctf_shape){ XT_CTF_NOTHING, 1 };
}

/* A member that does not fit @space is left out. So is one called @unwanted, but uncounted. */
static struct xt_ctf_shape describe_members(struct xt_ctf_describer *describer,
					    struct holder *holder, const bt_field_class *class,
					    size_t space, const char *unwanted)
{
	struct xt_ctf_shape shape =
		make_whole(describer, XT_CTF_STRUCTURE,
			   class ? bt_field_class_structure_get_member_count(class) : 0);

	for (size_t i = 0; i < shape.part_count; i++) {
		const bt_field_class_structure_member *member =
			bt_field_class_structure_borrow_member_by_index_const(class, i);
		const char *name = bt_field_class_structure_member_get_name(member);
		size_t len_before = describer->events.len;

		if (unwanted && strcmp(name, unwanted) == 0)
			continue;

		struct xt_ctf_shape part = describe_named(
			describer, holder,
			bt_field_class_structure_member_borrow_field_class_const(member), name);
		if (shape.reserved_bytes + part.reserved_bytes > space) {
			xt_ctf_note_change(describer, XT_CTF_LEFT_OUT);
			describer->events.len = len_before;
			continue;
		}
		shape.parts[i] = part;
		shape.reserved_bytes += part.reserved_bytes;
	}
	return shape;
}

static struct xt_ctf_shape describe_structure(struct xt_ctf_describer *describer,
					      const bt_field_class *class, const char *name)
{
	size_t len_before = describer->events.len;
	struct holder holder = { 0 };

	LOG_LINE(describer, "<struct name='%s'>", name);
	struct xt_ctf_shape shape =
		describe_members(describer, &holder, class, XT_FOREIGN_PAYLOAD_BYTES, NULL);
	LOG_LINE(describer, "</struct>");
	release_holder(describer, &holder);
	if (shape.reserved_bytes)
		return shape;
	describer->events.len = len_before;
	return describe_nothing(describer, name);
}

static struct xt_ctf_shape describe_variant(struct xt_ctf_describer *describer,
					    const bt_field_class *class, const char *name)
{
	struct xt_ctf_shape shape = make_whole(describer, XT_CTF_VARIANT,
					       bt_field_class_variant_get_option_count(class));
	struct holder holder = { .slots_used = 1 };

	xt_ctf_scope_enter(&holder.names, "_xt_tag");
	LOG_LINE(describer, "<struct name='%s'><field name='_xt_tag' type='u16' hidden='true'/>",
		 name);
	LOG_LINE(describer, "<union tag='_xt_tag'>");
	for (size_t i = 0; i < shape.part_count; i++) {
		const bt_field_class_variant_option *option =
			bt_field_class_variant_borrow_option_by_index_const(class, i);

		LOG_LINE(describer, "<case value='%zu'>", i);
		shape.parts[i] = describe_named(
			describer, &holder,
			bt_field_class_variant_option_borrow_field_class_const(option),
			bt_field_class_variant_option_get_name(option) ?: "option");
		LOG_LINE(describer, "</case>");
		shape.reserved_bytes = xt_max(shape.reserved_bytes, shape.parts[i].reserved_bytes);
	}
	LOG_LINE(describer, "</union></struct>");
	release_holder(describer, &holder);
	shape.reserved_bytes += XT_CTF_COUNT_BYTES;
	return shape;
}

static struct xt_ctf_shape describe_element(struct xt_ctf_describer *describer,
					    const bt_field_class *list, enum xt_ctf_kind kind)
{
	struct xt_ctf_shape shape = make_whole(describer, kind, 1);

	if (shape.parts)
		shape.parts[0] = describe(
			describer, &(struct holder){ .is_list = true },
			bt_field_class_array_borrow_element_field_class_const(list), "element");
	return shape;
}

static struct xt_ctf_shape describe_counted_list(struct xt_ctf_describer *describer,
						 struct holder *holder, const bt_field_class *class,
						 const char *name)
{
	struct xt_ctf_name length = xt_ctf_scope_claim(&holder->names, "_xt_length");

	holder->slots_used++;
	LOG_LINE(describer, "<field name='%s' type='u16' hidden='true'/>", length.text);
	LOG_LINE(describer, "<sequence name='%s' length='%s'>", name, length.text);
	struct xt_ctf_shape shape = describe_element(describer, class, XT_CTF_COUNTED_LIST);
	LOG_LINE(describer, "</sequence>");
	shape.reserved_bytes = XT_CTF_COUNT_BYTES;
	return shape;
}

/* The elements of a list that is fixed and short, with all the lists in it; else 0. */
static uint64_t count_fixed_elements(const bt_field_class *class)
{
	const uint64_t most = MAX_FIXED_ELEMENTS;
	uint64_t all = 1;
	const bt_field_class *inner = class;

	for (; xt_ctf_class_is(inner, BT_FIELD_CLASS_TYPE_STATIC_ARRAY);
	     inner = bt_field_class_array_borrow_element_field_class_const(inner))
		all = xt_min(all * xt_min(bt_field_class_array_static_get_length(inner), most + 1),
			     most + 1);
	return all && inner != class && all <= most ? bt_field_class_array_static_get_length(class)
						    : 0;
}

static struct xt_ctf_shape describe_list(struct xt_ctf_describer *describer, struct holder *holder,
					 const bt_field_class *class, const char *name)
{
	uint64_t count = count_fixed_elements(class);
	struct holder wrapper = { 0 };
	struct xt_ctf_shape shape;

	if (!holder->is_list && holder->slots_used < XT_MAX_SLOTS)
		return describe_counted_list(describer, holder, class, name);
	if (count) {
		LOG_LINE(describer, "<array name='%s' count='%zu'>", name, (size_t)count);
		shape = describe_element(describer, class, XT_CTF_FIXED_LIST);
		LOG_LINE(describer, "</array>");
		shape.reserved_bytes = shape.parts ? count * shape.parts->reserved_bytes : 0;
		return shape;
	}
	xt_ctf_note_change(describer, XT_CTF_WRAPPED);
	LOG_LINE(describer, "<struct name='%s'>", name);
	shape = describe_counted_list(describer, &wrapper, class, "items");
	LOG_LINE(describer, "</struct>");
	release_holder(describer, &wrapper);
	return shape;
}

static struct xt_ctf_shape describe_plain(struct xt_ctf_describer *describer, const char *name,
					  const char *type, struct xt_ctf_shape shape)
{
	LOG_LINE(describer, "<field name='%s' type='%s'/>", name, type);
	return shape;
}

static struct xt_ctf_shape describe_container(struct xt_ctf_describer *describer,
					      struct holder *holder, const bt_field_class *class,
					      const char *name)
{
	if (describer->depth <= DEEPEST) {
		if (xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_STRUCTURE))
			return describe_structure(describer, class, name);
		if (xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_VARIANT))
			return describe_variant(describer, class, name);
		if (xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_ARRAY))
			return describe_list(describer, holder, class, name);
	}
	xt_ctf_note_change(describer, XT_CTF_LEFT_OUT);
	return describe_nothing(describer, name);
}

static struct xt_ctf_shape describe(struct xt_ctf_describer *describer, struct holder *holder,
				    const bt_field_class *class, const char *name)
{
	if (xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_INTEGER))
		return xt_ctf_describe_integer(describer, class, name);
	if (xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_BOOL))
		return describe_plain(describer, name, "u8",
				      (struct xt_ctf_shape){ XT_CTF_BOOLEAN, 1 });
	if (xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_BIT_ARRAY))
		return describe_plain(describer, name, "u64",
				      (struct xt_ctf_shape){ XT_CTF_BIT_ARRAY, sizeof(uint64_t) });
	if (xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL))
		return describe_plain(describer, name, "f32",
				      (struct xt_ctf_shape){ XT_CTF_FLOAT, sizeof(float) });
	if (xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_DOUBLE_PRECISION_REAL))
		return describe_plain(describer, name, "f64",
				      (struct xt_ctf_shape){ XT_CTF_DOUBLE, sizeof(double) });
	if (xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_STRING))
		return describe_plain(describer, name, "string",
				      (struct xt_ctf_shape){ XT_CTF_STRING, 1 });

	describer->depth++;
	struct xt_ctf_shape shape = describe_container(describer, holder, class, name);
	describer->depth--;
	return shape;
}

/* Returns the bytes that the contexts reserve. */
static size_t describe_contexts(struct xt_ctf_describer *describer,
				struct xt_ctf_event_shape *shape)
{
	const bt_stream_class *stream = bt_event_class_borrow_stream_class_const(shape->class);
	const bt_field_class *classes[] = {
		bt_stream_class_borrow_packet_context_field_class_const(stream),
		bt_stream_class_borrow_event_common_context_field_class_const(stream),
		bt_event_class_borrow_specific_context_field_class_const(shape->class),
	};
	size_t len_before = describer->events.len;
	struct holder holder = { 0 };
	size_t bytes = 0;

	LOG_LINE(describer, "<struct name='context'>");
	for (size_t i = 0; i < XT_COUNT(classes); i++) {
		shape->roots[i] = describe_members(describer, &holder, classes[i], CONTEXT_BYTES,
						   i == XT_CTF_PACKET_CONTEXT ? "cpu_id" : NULL);
		bytes += shape->roots[i].reserved_bytes;
	}
	LOG_LINE(describer, "</struct>");
	release_holder(describer, &holder);
	if (!bytes)
		describer->events.len = len_before;
	return bytes;
}

void xt_ctf_describe_fields(struct xt_ctf_describer *describer, struct xt_ctf_event_shape *shape)
{
	struct holder holder = { 0 };

	describer->event = shape->class;
	size_t context_bytes = describe_contexts(describer, shape);
	if (context_bytes)
		xt_ctf_scope_enter(&holder.names, "context");
	shape->roots[XT_CTF_PAYLOAD] = describe_members(
		describer, &holder, bt_event_class_borrow_payload_field_class_const(shape->class),
		XT_FOREIGN_PAYLOAD_BYTES - context_bytes, NULL);
	release_holder(describer, &holder);
}
