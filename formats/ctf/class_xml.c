/* A class in the language of descriptions. The hidden field in slot N is called _nN. */
#include <inttypes.h>

#include "formats/ctf/class.h"

static void describe_names(struct xt_buffer *xml, const struct xt_member *member)
{
	const struct xt_names *names = member->names;

	for (size_t i = 0; i < member->member_count; i++)
		describe_names(xml, &member->members[i]);
	if (!names)
		return;

	const char *element = names->are_flags ? "flags" : "enum";
	xt_buffer_printf(xml, "  <%s name=\"%s\" type=\"%c%u\">\n", element, names->type_name,
			 member->is_signed ? 's' : 'u', member->width);
	XT_EACH (name, names->list, names->count) {
		bool is_negative = member->is_signed && (int64_t)name->value < 0;

		if (names->are_flags)
			xt_buffer_printf(xml, "    <flag name=\"%s\" bit=\"%d\"/>\n", name->text,
					 __builtin_ctzll(name->value));
		else
			xt_buffer_printf(xml, "    <value name=\"%s\" value=\"%s%" PRIu64 "\"/>\n",
					 name->text, is_negative ? "-" : "",
					 is_negative ? -name->value : name->value);
	}
	xt_buffer_printf(xml, "  </%s>\n", element);
}

static void describe_field(struct xt_buffer *xml, const struct xt_member *field)
{
	const char *letter = field->kind == XT_FLOAT ? "f" : field->is_signed ? "s" : "u";

	if (field->is_hidden)
		xt_buffer_printf(xml, " name=\"_n%u\" hidden=\"true\"", field->slot);
	if (field->names || field->kind == XT_STRING)
		xt_buffer_printf(xml, " type=\"%s\"",
				 field->names ? field->names->type_name : "string");
	else
		xt_buffer_printf(xml, " type=\"%s%u\"", letter, field->width);
	if (field->show)
		xt_buffer_printf(xml, " show=\"%s\"", xt_show_words[field->show]);
	if (field->unit)
		xt_buffer_printf(xml, " unit=\"%s\"", xt_unit_words[field->unit]);
	xt_buffer_printf(xml, "/>\n");
}

static void describe_member(struct xt_buffer *xml, const struct xt_member *member, int indent)
{
	static const char *const elements[] = { [XT_STRUCT] = "struct",
						[XT_UNION] = "union",
						[XT_CASE] = "case",
						[XT_ARRAY] = "array" };
	bool is_sequence = member->extent == XT_EXTENT_FROM_FIELD;
	const char *element = is_sequence ? "sequence" : elements[member->kind] ?: "field";

	xt_buffer_printf(xml, "%*s<%s", indent, "", element);
	if (member->name)
		xt_buffer_printf(xml, " name=\"%s\"", member->name);
	if (member->kind < XT_STRUCT) {
		describe_field(xml, member);
		return;
	}
	if (member->source.slot)
		xt_buffer_printf(xml, " %s=\"_n%u\"", is_sequence ? "length" : "tag",
				 member->source.slot);
	else if (member->kind == XT_ARRAY)
		xt_buffer_printf(xml, " count=\"%u\"", member->count);
	else if (member->kind == XT_CASE)
		xt_buffer_printf(xml, " value=\"%" PRIu64 "\"", *member->tags);
	xt_buffer_printf(xml, ">\n");
	for (size_t i = 0; i < member->member_count; i++)
		describe_member(xml, &member->members[i], indent + 2);
	xt_buffer_printf(xml, "%*s</%s>\n", indent, "", element);
}

void xt_class_describe(struct xt_buffer *xml, const struct xt_class *class)
{
	describe_names(xml, &class->payload);
	xt_buffer_printf(xml, "  <event name=\"%s\" id=\"%u\">\n", class->name, class->id);
	for (size_t i = 0; i < class->payload.member_count; i++)
		describe_member(xml, &class->payload.members[i], 4);
	xt_buffer_printf(xml, "  </event>\n");
}
