/* Layouts in TSDL, the language of CTF's metadata. encode.c makes the bytes that they declare. */
#include <stdio.h>

#include "formats/ctf/fields.h"
#include "formats/ctf/tsdl.h"

enum {
	NAME_SPACE = XT_MAX_NAME_BYTES + 2,
};

struct field_name {
	char text[NAME_SPACE];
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

/* CTF 1.8 has no flags, so each is a bit of a structure that ends with the whole number. */
static void declare_flags(struct xt_buffer *out, const struct xt_member *member, unsigned int depth)
{
	xt_buffer_printf(out, "struct {");
	for (size_t i = 0; i < member->names->count; i++) {
		xt_tsdl_begin_line(out, depth + 1);
		xt_buffer_printf(out, "integer { size = 1; align = 1; signed = false; } _%s;",
				 adapt_name(member->names->list[i].text).text);
	}
	xt_tsdl_begin_line(out, depth + 1);
	xt_tsdl_declare_number(out, member, true);
	xt_buffer_printf(out, " __bits;");
	xt_tsdl_end_block(out, depth);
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
	xt_tsdl_end_block(out, depth);
}

/* For all but unions and arrays, which take two declarations. */
static void declare_type(struct xt_buffer *out, const struct xt_member *member, unsigned int depth)
{
	if (member->kind == XT_STRUCT)
		declare_structure(out, member, depth);
	else if (member->names && member->names->are_flags)
		declare_flags(out, member, depth);
	else
		xt_tsdl_declare_scalar(out, member, depth);
}

static void declare_union(struct xt_buffer *out, const struct xt_member *member, const char *name,
			  unsigned int depth)
{
	char tag[NAME_SPACE + sizeof("___case")];

	snprintf(tag, sizeof(tag), "__%s_case", name);
	xt_tsdl_declare_variant(out, member, tag, declare_structure, depth);
	xt_buffer_printf(out, " _%s;", name);
}

static void declare_array(struct xt_buffer *out, const struct xt_member *array, const char *name,
			  unsigned int depth)
{
	const struct xt_member *element = array->members;

	if (array->extent != XT_EXTENT_FIXED) {
		xt_buffer_printf(out, "uint32_t __%s_length;", name);
		xt_tsdl_begin_line(out, depth);
	}
	if (element->kind == XT_UNION || element->kind == XT_ARRAY) {
		xt_buffer_printf(out, "struct {");
		declare_member(out, element, "_item", depth + 1);
		xt_tsdl_end_block(out, depth);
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
	xt_tsdl_begin_line(out, depth);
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
