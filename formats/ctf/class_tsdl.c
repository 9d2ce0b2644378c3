/* A class in TSDL. Readers strip one underscore from a name, so each gets one to avoid keywords. */
#include <stdio.h>

#include "formats/ctf/class.h"
#include "formats/ctf/tsdl.h"

static void declare_structure(struct xt_buffer *out, const struct xt_member *whole,
			      unsigned int depth);

static void declare_member(struct xt_buffer *out, const struct xt_member *member,
			   unsigned int depth)
{
	const struct xt_member *base = member;

	while (base->kind == XT_ARRAY)
		base = base->members;
	xt_tsdl_begin_line(out, depth);
	if (member->extent == XT_EXTENT_FROM_FIELD) {
		xt_buffer_printf(out, "uint16_t __n%u;", member->source.slot);
		xt_tsdl_begin_line(out, depth);
	}
	if (base->kind == XT_UNION) {
		char tag[16];

		snprintf(tag, sizeof(tag), "__n%u", base->source.slot);
		xt_tsdl_declare_variant(out, base, tag, declare_structure, depth);
	} else if (base->kind == XT_STRUCT) {
		declare_structure(out, base, depth);
	} else {
		xt_tsdl_declare_scalar(out, base, depth);
	}

	if (member->name)
		xt_buffer_printf(out, " _%s", member->name);
	else
		xt_buffer_printf(out, " __union%u", member->source.slot);
	for (const struct xt_member *array = member; array != base; array = array->members)
		xt_buffer_printf(out, array->count ? "[%u]" : "[__n%u]",
				 array->count ?: array->source.slot);
	xt_buffer_printf(out, ";");
}

static void declare_structure(struct xt_buffer *out, const struct xt_member *whole,
			      unsigned int depth)
{
	xt_buffer_printf(out, "struct {");
	for (size_t i = 0; i < whole->member_count; i++) {
		if (!whole->members[i].is_hidden)
			declare_member(out, &whole->members[i], depth + 1);
	}
	xt_tsdl_end_block(out, depth);
}

void xt_class_declare(struct xt_buffer *metadata, const struct xt_class *class)
{
	xt_buffer_printf(metadata,
			 XT_CLASS_CTF_BEGIN "\n\tname = \"%s\";\n\tid = %u;\n\tfields := ",
			 class->name, class->id);
	declare_structure(metadata, &class->payload, 1);
	xt_buffer_printf(metadata, ";\n};\n");
}
