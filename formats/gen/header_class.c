/* An event's fields as the text of a class. Padding and hidden fields are not recorded. */
#include <inttypes.h>

#include "formats/ctf/fields.h"
#include "formats/gen/header.h"

static void add_names(const struct xt_member *integer, struct xt_buffer *out)
{
	const struct xt_names *names = integer->names;
	const char *before = names->are_flags ? "&(" : "=(";

	XT_EACH (name, names->list, names->count) {
		if (!xt_ctf_can_hold(integer, name->value))
			continue;
		xt_buffer_printf(out, "%s%s=", before, name->text);
		if (names->are_flags)
			xt_buffer_printf(out, "%d", __builtin_ctzll(name->value));
		else if (integer->is_signed)
			xt_buffer_printf(out, "%" PRId64, (int64_t)name->value);
		else
			xt_buffer_printf(out, "%" PRIu64, name->value);
		before = " ";
	}
	xt_buffer_add(out, ")", *before == ' ');
}

static void add_number(const struct xt_member *number, struct xt_buffer *out)
{
	const char *letter = number->kind == XT_FLOAT ? "f" : number->is_signed ? "s" : "u";

	xt_buffer_printf(out, "%s%u", letter, 8 * xt_ctf_count_bytes(number));
	if (number->show)
		xt_buffer_printf(out, "/%s", xt_show_words[number->show]);
	if (number->unit)
		xt_buffer_printf(out, "@%s", xt_unit_words[number->unit]);
	if (number->names)
		add_names(number, out);
}

/* A tag that no case has gets an empty one. An element cannot, and then the event is lost. */
static void add_union(struct xt_header *header, const struct xt_member *choices, bool is_outermost,
		      bool is_element, struct xt_buffer *out)
{
	for (size_t i = 0; i < choices->member_count; i++) {
		xt_buffer_printf(out, i ? "|" : "<");
		xt_header_add_fields(header, &choices->members[i], is_outermost && !choices->name,
				     out);
	}
	xt_buffer_printf(out, choices->members[choices->member_count - 1].tag_count && !is_element
				      ? "|>"
				      : ">");
}

static void add_type(struct xt_header *header, const struct xt_member *member, bool is_outermost,
		     struct xt_buffer *out)
{
	bool is_element = member->kind == XT_ARRAY;

	for (; member->kind == XT_ARRAY; member = member->members)
		xt_buffer_printf(out, member->extent == XT_EXTENT_FIXED ? "[%u]" : "[]",
				 member->count);
	if (member->kind == XT_STRING) {
		xt_buffer_printf(out, "string");
	} else if (member->kind == XT_UNION) {
		add_union(header, member, is_outermost && !is_element, is_element, out);
	} else if (member->kind == XT_STRUCT) {
		xt_buffer_printf(out, "{");
		xt_header_add_fields(header, member, false, out);
		xt_buffer_printf(out, "}");
	} else {
		add_number(member, out);
	}
}

/* As for the kernel's tracepoints. */
static const char *choose_prefix(const char *name, bool is_outermost)
{
	bool is_common =
		!strcasecmp(name, "tid") || !strcasecmp(name, "pid") || !strcasecmp(name, "comm");

	return *name == '_' ? "arg" : is_outermost && is_common ? "arg_" : "";
}

void xt_header_add_fields(struct xt_header *header, const struct xt_member *whole,
			  bool is_outermost, struct xt_buffer *out)
{
	const char *before = "";

	XT_EACH (member, whole->members, whole->member_count) {
		const char *name = member->name ?: "";

		if (member->is_in_id)
			xt_header_refuse(header,
					 "\"%s\" has id-bits, and a program's events have no ids",
					 name);
		if (!xt_ctf_has_member(member))
			continue;
		xt_buffer_printf(out, "%s%s%s:", before, choose_prefix(name, is_outermost), name);
		add_type(header, member, is_outermost, out);
		before = " ";
	}
}
