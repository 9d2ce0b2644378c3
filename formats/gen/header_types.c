/* A description's types in C. Each is defined where it is first needed, before what needs it. */
#include <ctype.h>
#include <inttypes.h>

#include "formats/ctf/fields.h"
#include "formats/gen/header.h"

static const char *declare(struct xt_header *header, const struct xt_member *member,
			   const char *path, const char *inner, bool is_const);

bool xt_header_has_data(const struct xt_member *member)
{
	for (size_t i = 0; i < member->member_count; i++) {
		if (xt_header_has_data(&member->members[i]))
			return true;
	}
	return member->kind < XT_PADDING;
}

static bool has_type_name(const struct xt_member *member, const char *name)
{
	return member->type_name && strcmp(member->type_name, name) == 0;
}

static const char *name_integer(struct xt_header *header, const struct xt_member *member)
{
	const struct xt_member whole = { .width = member->width };

	if (has_type_name(member, "bool") && !member->bits && !member->names)
		return "bool";
	if (member->width)
		return xt_header_text(header, "%sint%u_t", member->is_signed ? "" : "u",
				      8 * xt_ctf_count_bytes(&whole));
	return has_type_name(member, "ulong")	  ? "unsigned long"
	       : has_type_name(member, "pointer") ? "uintptr_t"
						  : member->type_name;
}

static const char *to_upper_case(const char *own_text)
{
	for (char *at = (char *)own_text; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	return own_text;
}

void xt_header_define_names(struct xt_header *header, const struct xt_member *integer)
{
	const struct xt_names *names = integer->names;
	const char *type = xt_header_text(header, "%s_%s", header->prefix, names->type_name);

	if (!xt_header_claim(header, type, names))
		return;
	XT_EACH (name, names->list, names->count) {
		const char *constant =
			to_upper_case(xt_header_text(header, "%s_%s", type, name->text));
		bool is_negative = integer->is_signed && (int64_t)name->value < 0;

		xt_header_claim(header, constant, name);
		/* C has no negative literals, and the most negative value cannot be negated. */
		if (is_negative)
			xt_buffer_printf(&header->types, "#define %s (-%" PRIu64 " - 1)", constant,
					 ~name->value);
		else
			xt_buffer_printf(&header->types,
					 names->are_flags ? "#define %s 0x%" PRIx64 "%s"
							  : "#define %s %" PRIu64 "%s",
					 constant, name->value, integer->is_signed ? "" : "U");
		xt_header_add_comment(&header->types, name->doc, " ", "");
		xt_buffer_printf(&header->types, "\n");
	}
	xt_buffer_printf(&header->types, "\n");
}

static void claim_member(struct xt_header *header, const char *path, const char *name,
			 const struct xt_member *member)
{
	xt_header_claim(header, xt_header_text(header, "%s.%s", path, name), member);
	/* One of our own constants would replace it. */
	if (!strpbrk(name, "abcdefghijklmnopqrstuvwxyz"))
		xt_header_claim(header, name, header);
}

static void add_padding(const struct xt_member *padding, const char *name, struct xt_buffer *out)
{
	if (padding->width == 8) {
		xt_buffer_printf(out, "\tuint8_t %s[%u];\n", name, padding->count / 8);
		return;
	}
	for (uint32_t left = padding->count; left; left -= xt_min(left, 8))
		xt_buffer_printf(out, "\tuint8_t : %ju;\n", (uintmax_t)xt_min(left, 8));
}

/* For a sequence that takes the rest; else NULL. */
static const char *name_count(struct xt_header *header, const struct xt_member *member,
			      const char *path, const char *name)
{
	if (member->kind != XT_ARRAY || member->extent != XT_EXTENT_REST)
		return NULL;

	const char *count = xt_header_text(header, "%s_count", name);
	claim_member(header, path, count, member);
	return count;
}

static void add_member(struct xt_header *header, const struct xt_member *whole, size_t place,
		       const char *path, struct xt_buffer *out)
{
	const struct xt_member *member = &whole->members[place];
	const char *name = xt_header_name_member(header, whole, place);

	if (member->kind == XT_PADDING)
		add_padding(member, name, out);
	if (!xt_header_has_data(member))
		return;
	claim_member(header, path, name, member);
	xt_buffer_printf(
		out, "\t%s",
		declare(header, member, xt_header_text(header, "%s_%s", path, name), name, false));
	if (member->bits)
		xt_buffer_printf(out, " : %u", member->bits);
	xt_buffer_printf(out, ";");
	xt_header_add_comment(out, member->doc, " ", "");
	xt_buffer_printf(out, "\n");

	const char *count = name_count(header, member, path, name);
	if (count)
		xt_buffer_printf(out, "\tsize_t %s;\n", count);
}

static const char *define(struct xt_header *header, const struct xt_member *whole, const char *path)
{
	const char *keyword = whole->kind == XT_UNION ? "union" : "struct";
	struct xt_buffer body = { 0 };

	if (whole->kind == XT_STRUCT && whole->type_name)
		path = xt_header_text(header, "%s_%s", header->prefix, whole->type_name);
	if (xt_header_claim(header, path, whole->members)) {
		for (size_t i = 0; i < whole->member_count; i++)
			add_member(header, whole, i, path, &body);
		xt_buffer_printf(&header->types, "%s %s%s {\n%s};\n\n", keyword,
				 whole->members->is_packed ? "__attribute__((packed)) " : "", path,
				 xt_buffer_borrow_text(&body));
	}
	header->types.failed |= body.failed;
	xt_buffer_release(&body);
	return xt_header_text(header, "%s %s", keyword, path);
}

void xt_header_define_structure(struct xt_header *header, const struct xt_member *structure,
				const char *path)
{
	if (xt_header_has_data(structure))
		define(header, structure, path);
}

static const char *point_to(struct xt_header *header, const char *inner, bool is_const)
{
	return xt_header_text(header, "*%s%s", is_const ? "const " : "", inner);
}

static const char *add_bound(struct xt_header *header, const char *inner, uint32_t count)
{
	return xt_header_text(header, *inner == '*' ? "(%s)[%u]" : "%s[%u]", inner, count);
}

/* @inner is the declarator so far. */
static const char *declare(struct xt_header *header, const struct xt_member *member,
			   const char *path, const char *inner, bool is_const)
{
	const char *base = member->width == 32 ? "float" : "double";

	if (member->kind == XT_ARRAY && member->extent == XT_EXTENT_FIXED)
		return declare(header, member->members, path,
			       add_bound(header, inner, member->count), is_const);
	if (member->kind == XT_ARRAY)
		return declare(header, member->members, path, point_to(header, inner, is_const),
			       true);
	if (member->kind == XT_STRING && member->extent != XT_EXTENT_FIXED)
		return xt_header_text(header, "const char %s", point_to(header, inner, is_const));
	if (has_type_name(member, "pointer") && member->kind == XT_INTEGER && !member->bits &&
	    !member->names)
		return xt_header_text(header, "const void %s", point_to(header, inner, is_const));

	if (member->kind == XT_STRING) {
		base = "char";
		inner = add_bound(header, inner, member->count);
	} else if (member->kind == XT_INTEGER) {
		base = name_integer(header, member);
	} else if (member->kind != XT_FLOAT) {
		base = define(header, member, path);
	}
	if (member->kind == XT_INTEGER && member->names)
		xt_header_define_names(header, member);
	return xt_header_text(header, "%s%s %s", is_const ? "const " : "", base, inner);
}

static const char *declare_parameter(struct xt_header *header, const struct xt_member *member,
				     const char *path, const char *name)
{
	if (member->kind == XT_STRING)
		return xt_header_text(header, "const char *%s", name);
	if (member->kind == XT_STRUCT || member->kind == XT_UNION)
		return declare(header, member, path, point_to(header, name, false), true);
	return declare(header, member, path, name,
		       member->kind == XT_ARRAY && member->extent == XT_EXTENT_FIXED);
}

void xt_header_add_parameters(struct xt_header *header, const struct xt_member *payload,
			      const char *path, struct xt_buffer *parameters,
			      struct xt_buffer *arguments)
{
	const char *scope = xt_header_text(header, "%s()", path);

	for (size_t i = 0; i < payload->member_count; i++) {
		const struct xt_member *member = &payload->members[i];
		const char *name = xt_header_name_member(header, payload, i);

		if (!xt_header_has_data(member))
			continue;
		claim_member(header, scope, name, member);
		xt_buffer_printf(parameters, ", %s",
				 declare_parameter(header, member,
						   xt_header_text(header, "%s_%s", path, name),
						   name));
		xt_buffer_printf(arguments, ", %s", name);

		const char *count = name_count(header, member, scope, name);
		if (count) {
			xt_buffer_printf(parameters, ", size_t %s", count);
			xt_buffer_printf(arguments, ", %s", count);
		}
	}
}
