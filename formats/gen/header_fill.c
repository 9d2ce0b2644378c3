/* The statements that put an event's parameters into a pen. See xentrail/tracepoint.h. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/ctf/fields.h"
#include "formats/gen/header.h"

/* A structure that is being put, with the expressions for its tags and lengths. */
struct frame {
	const struct frame *outer;
	const char *slots[XT_MAX_SLOTS + 1];
	bool is_signed[XT_MAX_SLOTS + 1];
};

/* Where we are, in the output and in the data. */
struct place {
	struct xt_header *header;
	struct xt_buffer *out;
	struct frame *frame;
	int indent;
	const char *value; /* an expression */
	bool is_parameter; /* so a pointer, unless it is a scalar */
	const char *count; /* these two are locals that hold what has been put before the value */
	const char *choice;
};

static void put_members(struct place place, const struct xt_member *whole, const char *access);
static void put_value(struct place place, const struct xt_member *member);

XT_PRINTF(2, 3) static void add_line(const struct place *place, const char *format, ...)
{
	char *line = NULL;
	va_list arguments;

	va_start(arguments, format);
	int len = vasprintf(&line, format, arguments);
	va_end(arguments);
	place->out->failed |= len < 0;
	if (len < 0)
		return;
	for (int i = 0; i < place->indent; i++)
		xt_buffer_add(place->out, "\t", 1);
	xt_buffer_printf(place->out, "%s\n", line);
	free(line);
}

static const char *make_local(const struct place *place, const char *purpose)
{
	return xt_header_text(place->header, "xt_%s%u", purpose, ++place->header->local_count);
}

static const struct frame *find_frame(const struct frame *frame, struct xt_reference source)
{
	for (size_t level = 0; level < source.levels_up && frame->outer; level++)
		frame = frame->outer;
	return frame;
}

static const char *recall(const struct frame *frame, struct xt_reference source)
{
	return find_frame(frame, source)->slots[source.slot];
}

static const char *format_integer(const struct place *place, const struct xt_member *integer)
{
	const char *wide = xt_header_text(place->header, "(uint64_t)%s%s",
					  integer->width || integer->is_signed ? "" : "(uintptr_t)",
					  place->value);

	return integer->bits ? xt_header_text(place->header, "xentrail_narrow(%s, %u, %s)", wide,
					      integer->bits, integer->is_signed ? "true" : "false")
			     : wide;
}

static void put_string(const struct place *place, const struct xt_member *string)
{
	const char *most = "UINT64_MAX";

	if (string->extent == XT_EXTENT_FIXED)
		most = xt_header_text(place->header, "%u", string->count);
	else if (string->extent == XT_EXTENT_FROM_FIELD)
		most = recall(place->frame, string->source);

	bool needs_check = string->extent == XT_EXTENT_FROM_FIELD &&
			   find_frame(place->frame, string->source)->is_signed[string->source.slot];
	if (needs_check)
		add_line(place, "if (xentrail_require(xt_pen, %s <= INT64_MAX))", most);
	add_line(place, "%sxentrail_put_string(xt_pen, %s, %s);", needs_check ? "\t" : "",
		 place->value, most);
}

static const char *access_members(const struct place *place)
{
	return xt_header_text(place->header, "%s%s", place->value,
			      place->is_parameter ? "->" : ".");
}

static void put_union(struct place place, const struct xt_member *choices)
{
	const char *access = access_members(&place);
	struct place inside = place;

	inside.indent++;
	for (size_t i = 0; i < choices->member_count; i++) {
		const char *name = xt_header_name_member(place.header, choices, i);

		if (!xt_header_has_data(&choices->members[i]))
			continue;
		if (place.is_parameter)
			add_line(&place, "if (%s == %zu && xentrail_require(xt_pen, %s != NULL)) {",
				 place.choice, i, place.value);
		else
			add_line(&place, "if (%s == %zu) {", place.choice, i);
		put_members(inside, &choices->members[i],
			    xt_header_text(place.header, "%s%s.", access, name));
		add_line(&place, "}");
	}
}

static void put_elements(struct place place, const struct xt_member *array)
{
	const struct xt_member *element = array->members;
	const char *count = array->extent == XT_EXTENT_FIXED
				    ? xt_header_text(place.header, "%u", array->count)
				    : place.count;
	struct place inside = place;

	if (element->kind <= XT_FLOAT && element->width && !element->bits) {
		add_line(&place, "xentrail_put_numbers(xt_pen, %s, %s, %u);", place.value, count,
			 element->width / 8);
		return;
	}

	const char *index = make_local(&place, "i");
	inside.indent++;
	inside.is_parameter = false;
	inside.value = xt_header_text(place.header, "%s[%s]", place.value, index);
	add_line(&place, "for (size_t %s = 0; %s < %s; %s++) {", index, index, count, index);
	put_value(inside, element);
	add_line(&place, "}");
}

static void put_container(struct place place, const struct xt_member *member)
{
	bool needs_check = place.is_parameter && member->extent == XT_EXTENT_FIXED;
	struct frame frame = { place.frame };
	struct place inside = place;

	inside.indent += needs_check;
	if (needs_check)
		add_line(&place, "if (xentrail_require(xt_pen, %s != NULL)) {", place.value);
	if (member->kind == XT_STRUCT) {
		inside.frame = &frame;
		put_members(inside, member, access_members(&place));
	} else {
		put_elements(inside, member);
	}
	if (needs_check)
		add_line(&place, "}");
}

static void put_value(struct place place, const struct xt_member *member)
{
	if (member->kind == XT_INTEGER)
		add_line(&place, "xentrail_put_integer(xt_pen, %s, %u);",
			 format_integer(&place, member), xt_ctf_count_bytes(member));
	else if (member->kind == XT_FLOAT)
		add_line(&place, "xentrail_put_f%u(xt_pen, %s);", member->width, place.value);
	else if (member->kind == XT_STRING)
		put_string(&place, member);
	else if (member->kind == XT_UNION)
		put_union(place, member);
	else
		put_container(place, member);
}

static const char *put_count(const struct place *place, const struct xt_member *sequence)
{
	const char *count = make_local(place, "count");

	add_line(place, "const size_t %s = xentrail_put_count(xt_pen, %s, %s);", count,
		 place->value,
		 sequence->extent == XT_EXTENT_REST
			 ? xt_header_text(place->header, "%s_count", place->value)
			 : recall(place->frame, sequence->source));
	return count;
}

static const char *put_choice(const struct place *place, const struct xt_member *choices)
{
	const char *choice = make_local(place, "case");
	const char *tag = recall(place->frame, choices->source);
	struct xt_buffer tests = { 0 };
	size_t i = 0;

	for (; i < choices->member_count && choices->members[i].tag_count; i++) {
		for (size_t k = 0; k < choices->members[i].tag_count; k++)
			xt_buffer_printf(&tests, "%s%s == UINT64_C(%" PRIu64 ")", k ? " || " : "",
					 tag, choices->members[i].tags[k]);
		xt_buffer_printf(&tests, " ? %zuU : ", i);
	}
	add_line(place, "const unsigned int %s = %s%zuU;", choice, xt_buffer_borrow_text(&tests),
		 i);
	add_line(place, "xentrail_put_integer(xt_pen, %s, 2);", choice);
	place->out->failed |= tests.failed;
	xt_buffer_release(&tests);
	return choice;
}

static void put_member(struct place place, const struct xt_member *member)
{
	const struct xt_member *base = member;

	if (member->slot) {
		place.frame->slots[member->slot] = format_integer(&place, member);
		place.frame->is_signed[member->slot] = member->is_signed;
	}
	if (member->is_hidden && place.is_parameter)
		add_line(&place, "(void)%s;", place.value);
	if (!xt_ctf_has_member(member))
		return;
	while (base->kind == XT_ARRAY)
		base = base->members;
	if (member != base && !xt_header_has_data(member))
		xt_header_refuse(place.header, "the elements of \"%s\" have nothing to record",
				 member->name);
	if (member->kind == XT_ARRAY && member->extent != XT_EXTENT_FIXED)
		place.count = put_count(&place, member);
	if (base->kind == XT_UNION)
		place.choice = put_choice(&place, base);
	place.is_parameter &= xt_header_has_data(member);
	put_value(place, member);
}

static void put_members(struct place place, const struct xt_member *whole, const char *access)
{
	place.is_parameter = !*access;
	for (size_t i = 0; i < whole->member_count; i++) {
		place.value = xt_header_text(place.header, "%s%s", access,
					     xt_header_name_member(place.header, whole, i));
		put_member(place, &whole->members[i]);
	}
}

void xt_header_add_fill(struct xt_header *header, const struct xt_member *payload,
			struct xt_buffer *out)
{
	struct frame frame = { 0 };

	header->local_count = 0;
	xt_buffer_printf(out, "\t(void)xt_pen;\n");
	put_members((struct place){ header, out, &frame, 1 }, payload, "");
}
