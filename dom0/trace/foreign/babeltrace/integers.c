/* Describing integers and enums. Ours have one name for one value, where CTF's have ranges. */
#include <inttypes.h>
#include <stdio.h>

#include "dom0/trace/foreign/babeltrace/fields.h"
#include "dom0/trace/foreign/babeltrace/names.h"

struct label {
	const char *text;
	bool has_one_value;
	char value[24];
};

static struct label read_signed_label(const bt_field_class *class, uint64_t index)
{
	const bt_field_class_enumeration_signed_mapping *mapping =
		bt_field_class_enumeration_signed_borrow_mapping_by_index_const(class, index);
	const bt_integer_range_set_signed *ranges =
		bt_field_class_enumeration_signed_mapping_borrow_ranges_const(mapping);
	struct label label = { bt_field_class_enumeration_mapping_get_label(
		bt_field_class_enumeration_signed_mapping_as_mapping_const(mapping)) };

	if (bt_integer_range_set_get_range_count(
		    bt_integer_range_set_signed_as_range_set_const(ranges)) != 1)
		return label;

	const bt_integer_range_signed *range =
		bt_integer_range_set_signed_borrow_range_by_index_const(ranges, 0);
	int64_t lower = bt_integer_range_signed_get_lower(range);
	label.has_one_value = lower == bt_integer_range_signed_get_upper(range);
	snprintf(label.value, sizeof(label.value), "%" PRId64, lower);
	return label;
}

static struct label read_unsigned_label(const bt_field_class *class, uint64_t index)
{
	const bt_field_class_enumeration_unsigned_mapping *mapping =
		bt_field_class_enumeration_unsigned_borrow_mapping_by_index_const(class, index);
	const bt_integer_range_set_unsigned *ranges =
		bt_field_class_enumeration_unsigned_mapping_borrow_ranges_const(mapping);
	struct label label = { bt_field_class_enumeration_mapping_get_label(
		bt_field_class_enumeration_unsigned_mapping_as_mapping_const(mapping)) };

	if (bt_integer_range_set_get_range_count(
		    bt_integer_range_set_unsigned_as_range_set_const(ranges)) != 1)
		return label;

	const bt_integer_range_unsigned *range =
		bt_integer_range_set_unsigned_borrow_range_by_index_const(ranges, 0);
	uint64_t lower = bt_integer_range_unsigned_get_lower(range);
	label.has_one_value = lower == bt_integer_range_unsigned_get_upper(range);
	snprintf(label.value, sizeof(label.value), "%" PRIu64, lower);
	return label;
}

/* Returns how many values it named. */
static size_t describe_labels(struct xt_ctf_describer *describer, const bt_field_class *class,
			      bool is_signed)
{
	struct xt_ctf_scope names = { 0 };
	struct xt_ctf_scope values = { 0 };
	size_t count = 0;

	for (uint64_t i = 0; i < bt_field_class_enumeration_get_mapping_count(class); i++) {
		struct label label =
			is_signed ? read_signed_label(class, i) : read_unsigned_label(class, i);

		if (!label.has_one_value || !xt_ctf_scope_enter(&values, label.value)) {
			xt_ctf_note_change(describer, XT_CTF_UNLABELLED);
			continue;
		}

		struct xt_ctf_name name = xt_ctf_scope_claim(&names, label.text);
		if (name.was_changed)
			xt_ctf_note_change(describer, XT_CTF_RENAMED);
		xt_buffer_printf(&describer->enums, "<value name='%s' value='%s'/>", name.text,
				 label.value);
		count++;
	}
	describer->oom |= xt_ctf_scope_release(&names);
	describer->oom |= xt_ctf_scope_release(&values);
	return count;
}

struct xt_ctf_shape xt_ctf_describe_integer(struct xt_ctf_describer *describer,
					    const bt_field_class *class, const char *name)
{
	bool is_signed = xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER);
	bool is_hex = !is_signed && bt_field_class_integer_get_preferred_display_base(class) == 16;
	size_t enums_before = describer->enums.len;
	size_t bytes = 1;
	char type[32];

	while (8 * bytes < bt_field_class_integer_get_field_value_range(class))
		bytes *= 2;
	snprintf(type, sizeof(type), "%c%zu", is_signed ? 's' : 'u', 8 * bytes);
	if (xt_ctf_class_is(class, BT_FIELD_CLASS_TYPE_ENUMERATION)) {
		xt_buffer_printf(&describer->enums, "<enum name='ctf_enum_%zu' type='%s'>",
				 ++describer->enum_count, type);
		if (describe_labels(describer, class, is_signed)) {
			xt_buffer_printf(&describer->enums, "</enum>\n");
			snprintf(type, sizeof(type), "ctf_enum_%zu", describer->enum_count);
		} else {
			describer->enums.len = enums_before;
		}
	}
	xt_buffer_printf(&describer->events, "<field name='%s' type='%s'%s/>", name, type,
			 is_hex ? " show='hex'" : "");
	return (struct xt_ctf_shape){ is_signed ? XT_CTF_SIGNED : XT_CTF_UNSIGNED, bytes };
}
