#include "formats/ctf/tsdl.h"

#include <inttypes.h>

#include "formats/ctf/fields.h"

void xt_tsdl_begin_line(struct xt_buffer *out, unsigned int depth)
{
	xt_buffer_add(out, "\n", 1);
	for (unsigned int i = 0; i < depth; i++)
		xt_buffer_add(out, "\t", 1);
}

void xt_tsdl_end_block(struct xt_buffer *out, unsigned int depth)
{
	xt_tsdl_begin_line(out, depth);
	xt_buffer_add(out, "}", 1);
}

void xt_tsdl_declare_number(struct xt_buffer *out, const struct xt_member *member, bool is_hex)
{
	xt_buffer_printf(out, "integer { size = %u; align = 8; signed = %s; base = %d; }",
			 8 * xt_ctf_count_bytes(member), member->is_signed ? "true" : "false",
			 is_hex ? 16 : 10);
}

static void declare_integer(struct xt_buffer *out, const struct xt_member *member,
			    unsigned int depth)
{
	const struct xt_names *names = member->names;
	bool are_flags = names && names->are_flags;
	bool is_hex = are_flags || member->show == XT_SHOW_HEX || member->show == XT_SHOW_ADDRESS;
	bool is_enum = false;

	for (size_t i = 0; names && !are_flags && i < names->count; i++) {
		const struct xt_name *name = &names->list[i];

		if (!xt_ctf_can_hold(member, name->value))
			continue;
		if (!is_enum) {
			xt_buffer_printf(out, "enum : ");
			xt_tsdl_declare_number(out, member, is_hex);
		}
		xt_buffer_printf(out, "%s", is_enum ? "," : " {");
		is_enum = true;
		xt_tsdl_begin_line(out, depth + 1);
		if (member->is_signed)
			xt_buffer_printf(out, "\"%s\" = %" PRId64, name->text,
					 (int64_t)name->value);
		else
			xt_buffer_printf(out, "\"%s\" = %" PRIu64, name->text, name->value);
	}
	if (is_enum)
		xt_tsdl_end_block(out, depth);
	else
		xt_tsdl_declare_number(out, member, is_hex);
}

void xt_tsdl_declare_scalar(struct xt_buffer *out, const struct xt_member *member,
			    unsigned int depth)
{
	if (member->kind == XT_STRING)
		xt_buffer_printf(out, "string");
	else if (member->kind == XT_FLOAT)
		xt_buffer_printf(out, "floating_point { exp_dig = %d; mant_dig = %d; align = 8; }",
				 member->width == 32 ? 8 : 11, member->width == 32 ? 24 : 53);
	else
		declare_integer(out, member, depth);
}

void xt_tsdl_declare_variant(struct xt_buffer *out, const struct xt_member *choices,
			     const char *tag, xt_tsdl_declarer *declare_case, unsigned int depth)
{
	xt_buffer_printf(out, "enum : uint16_t {");
	for (uint32_t i = 0; i < choices->member_count; i++)
		xt_buffer_printf(out, "%s case%u = %u", i ? "," : "", i, i);
	xt_buffer_printf(out, " } %s;", tag);
	xt_tsdl_begin_line(out, depth);
	xt_buffer_printf(out, "variant <%s> {", tag);
	for (uint32_t i = 0; i < choices->member_count; i++) {
		xt_tsdl_begin_line(out, depth + 1);
		declare_case(out, &choices->members[i], depth + 1);
		xt_buffer_printf(out, " case%u;", i);
	}
	xt_tsdl_end_block(out, depth);
}
