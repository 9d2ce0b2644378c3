/* Layouts in TSDL, the language of CTF's metadata. encode.c makes the bytes that they declare. */
#include <inttypes.h>
#include <stdio.h>

#include "formats/ctf/fields.h"

enum {
	NAME_ROOM = XT_MAX_NAME_BYTES + 2,
};

struct field_name {
	char text[NAME_ROOM];
};

static void declare_member(struct xt_buffer *out, const struct xt_member *member, const char *name,
			   unsigned int depth);

/* An underscore in front marks the names that we add, and no description's begins with a digit. */
static struct field_name adapt_name(const char *name)
{
	struct field_name adapted;

	snprintf(adapted.text, sizeof(adapted.text), "%s%s", *name == '_' ? "0" : "", name);
	return adapted;
}

static void begin_line(struct xt_buffer *out, unsigned int depth)
{
	xt_buffer_add(out, "\n", 1);
	for (unsigned int i = 0; i < depth; i++)
		xt_buffer_add(out, "\t", 1);
}

static void end_block(struct xt_buffer *out, unsigned int depth)
{
	begin_line(out, depth);
	xt_buffer_add(out, "}", 1);
}

static void declare_number(struct xt_buffer *out, const struct xt_member *member, bool is_hex)
{
	xt_buffer_printf(out, "integer { size = %u; align = 8; signed = %s; base = %d; }",
			 8 * xt_ctf_count_bytes(member), member->is_signed ? "true" : "false",
			 is_hex ? 16 : 10);
}

/* CTF 1.8 has no flags, so each is a bit of a structure that ends with the whole number. */
static void declare_flags(struct xt_buffer *out, const struct xt_member *member, unsigned int depth)
{
	xt_buffer_printf(out, "struct {");
	for (size_t i = 0; i < member->names->count; i++) {
		begin_line(out, depth + 1);
		xt_buffer_printf(out, "integer { size = 1; align = 1; signed = false; } _%s;",
				 adapt_name(member->names->list[i].text).text);
	}
	begin_line(out, depth + 1);
	declare_number(out, member, true);
	xt_buffer_printf(out, " __bits;");
	end_block(out, depth);
}

/* A bit field may be too narrow for some of its enum's values. */
static bool can_hold(const struct xt_member *member, uint64_t value)
{
	unsigned int spare = 64 - 8 * xt_ctf_count_bytes(member);

	if (member->is_signed)
		return (uint64_t)((int64_t)(value << spare) >> spare) == value;
	return value << spare >> spare == value;
}

static void declare_integer(struct xt_buffer *out, const struct xt_member *member,
			    unsigned int depth)
{
	const struct xt_names *names = member->names;
	bool is_hex = member->show == XT_SHOW_HEX || member->show == XT_SHOW_ADDRESS;
	bool is_enum = false;

	for (size_t i = 0; names && i < names->count; i++) {
		const struct xt_name *name = &names->list[i];

		if (!can_hold(member, name->value))
			continue;
		if (!is_enum) {
			xt_buffer_printf(out, "enum : ");
			declare_number(out, member, is_hex);
		}
		xt_buffer_printf(out, "%s", is_enum ? "," : " {");
		is_enum = true;
		begin_line(out, depth + 1);
		if (member->is_signed)
			xt_buffer_printf(out, "\"%s\" = %" PRId64, name->text,
					 (int64_t)name->value);
		else
			xt_buffer_printf(out, "\"%s\" = %" PRIu64, name->text, name->value);
	}
	if (is_enum)
		end_block(out, depth);
	else
		declare_number(out, member, is_hex);
}

/* Of a structure, or of a union's case. */
static void declare_structure(struct xt_buffer *out, const struct xt_member *whole,
			      unsigned int depth)
{
	xt_buffer_printf(out, "struct {");
	for (uint32_t i = 0; i < whole->member_count; i++) {
		const struct xt_member *member = &whole->members[i];
		struct field_name name;

		if (member->name)
			name = adapt_name(member->name);
		else
			snprintf(name.text, sizeof(name.text), "_union%u", i);
		if (xt_ctf_has_member(member))
			declare_member(out, member, name.text, depth + 1);
	}
	end_block(out, depth);
}

/* For all but unions and arrays, which take two declarations. */
static void declare_type(struct xt_buffer *out, const struct xt_member *member, unsigned int depth)
{
	if (member->kind == XT_STRUCT)
		declare_structure(out, member, depth);
	else if (member->kind == XT_STRING)
		xt_buffer_printf(out, "string");
	else if (member->kind == XT_FLOAT)
		xt_buffer_printf(out, "floating_point { exp_dig = %d; mant_dig = %d; align = 8; }",
				 member->width == 32 ? 8 : 11, member->width == 32 ? 24 : 53);
	else if (member->names && member->names->are_flags)
		declare_flags(out, member, depth);
	else
		declare_integer(out, member, depth);
}

static void declare_union(struct xt_buffer *out, const struct xt_member *member, const char *name,
			  unsigned int depth)
{
	xt_buffer_printf(out, "enum : uint16_t {");
	for (uint32_t i = 0; i < member->member_count; i++)
		xt_buffer_printf(out, "%s case%u = %u", i ? "," : "", i, i);
	xt_buffer_printf(out, " } __%s_case;", name);
	begin_line(out, depth);
	xt_buffer_printf(out, "variant <__%s_case> {", name);
	for (uint32_t i = 0; i < member->member_count; i++) {
		begin_line(out, depth + 1);
		declare_structure(out, &member->members[i], depth + 1);
		xt_buffer_printf(out, " case%u;", i);
	}
	end_block(out, depth);
	xt_buffer_printf(out, " _%s;", name);
}

static void declare_array(struct xt_buffer *out, const struct xt_member *array, const char *name,
			  unsigned int depth)
{
	const struct xt_member *element = array->members;

	if (array->extent != XT_EXTENT_FIXED) {
		xt_buffer_printf(out, "uint32_t __%s_length;", name);
		begin_line(out, depth);
	}
	if (element->kind == XT_UNION || element->kind == XT_ARRAY) {
		xt_buffer_printf(out, "struct {");
		declare_member(out, element, "_item", depth + 1);
		end_block(out, depth);
	} else {
		declare_type(out, element, depth);
	}
	if (array->extent == XT_EXTENT_FIXED)
		xt_buffer_printf(out, " _%s[%u];", name, array->count);
	else
		xt_buffer_printf(out, " _%s[__%s_length];", name, name);
}

static void declare_member(struct xt_buffer *out, const struct xt_member *member, const char *name,
			   unsigned int depth)
{
	begin_line(out, depth);
	if (member->kind == XT_UNION) {
		declare_union(out, member, name, depth);
	} else if (member->kind == XT_ARRAY) {
		declare_array(out, member, name, depth);
	} else {
		declare_type(out, member, depth);
		xt_buffer_printf(out, " _%s;", name);
	}
}

void xt_ctf_declare_event(struct xt_buffer *out, uint32_t class, const char *name,
			  const struct xt_member *structure)
{
	xt_buffer_printf(out, "\nevent {\n\tname = \"%s\";\n\tid = %u;\n\tfields := ", name, class);
	declare_structure(out, structure, 1);
	xt_buffer_printf(out, ";\n};\n");
}
