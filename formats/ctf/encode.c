/*
 * Values as the bytes that declare.c declares
 *
 * Values do not say which layout or which case they came from, and a tag may be hidden. But each
 * points to its member, so walking the layout beside them tells.
 */
#include "formats/ctf/fields.h"
#include "formats/ctf/frame.h"

/* The values of one container that are still to be encoded. */
struct cursor {
	const struct xt_value *next;
	const struct xt_value *end;
};

static bool encode_members(struct xt_buffer *out, const struct xt_member *whole,
			   struct cursor *cursor);
static bool encode_value(struct xt_buffer *out, const struct xt_member *member,
			 struct cursor *cursor);

static bool joins_its_neighbours(const struct xt_member *member)
{
	return member->kind == XT_UNION && !member->name;
}

/* Whether the values of the case @choice can begin with @first or, if that is NULL, be none. */
static bool can_begin_with(const struct xt_member *choice, const struct xt_member *first)
{
	XT_EACH (member, choice->members, choice->member_count) {
		bool can_be_empty = false;

		if (!xt_ctf_has_member(member))
			continue;
		if (!joins_its_neighbours(member))
			return member == first;
		for (size_t k = 0; k < member->member_count; k++) {
			if (first && can_begin_with(&member->members[k], first))
				return true;
			can_be_empty = can_be_empty || can_begin_with(&member->members[k], NULL);
		}
		if (!can_be_empty)
			return false;
	}
	return !first;
}

/* It is the count of cases if there is none. */
static size_t find_case(const struct xt_member *member, const struct xt_member *first)
{
	size_t at = 0;

	while (at < member->member_count && !can_begin_with(&member->members[at], first))
		at++;
	return at;
}

static bool encode_union(struct xt_buffer *out, const struct xt_member *member,
			 struct cursor *cursor)
{
	size_t chosen = find_case(member, cursor->next < cursor->end ? cursor->next->member : NULL);

	if (chosen == member->member_count)
		chosen = find_case(member, NULL);
	if (chosen == member->member_count)
		return false;
	xt_ctf_add_integer(out, chosen, sizeof(uint16_t));
	return encode_members(out, &member->members[chosen], cursor);
}

static bool encode_array(struct xt_buffer *out, const struct xt_member *array,
			 struct cursor *cursor)
{
	uint32_t count = 0;

	for (const struct xt_value *at = cursor->next; at < cursor->end; at = xt_value_next(at))
		count++;
	if (array->extent != XT_EXTENT_FIXED)
		xt_ctf_add_integer(out, count, sizeof(count));
	for (; count; count--) {
		if (!encode_value(out, array->members, cursor))
			return false;
	}
	return true;
}

static void encode_integer(struct xt_buffer *out, const struct xt_value *value)
{
	const struct xt_names *names = value->member->names;

	for (size_t first = 0; names && names->are_flags && first < names->count; first += 8) {
		uint64_t byte = 0;

		for (size_t i = first; i < xt_min(first + 8, names->count); i++)
			byte |= (uint64_t)((value->integer & names->list[i].value) != 0) << i % 8;
		xt_ctf_add_integer(out, byte, 1);
	}
	xt_ctf_add_integer(out, value->integer, xt_ctf_count_bytes(value->member));
}

static void encode_float(struct xt_buffer *out, const struct xt_value *value)
{
	float narrow = (float)value->real;
	uint32_t narrow_bits = 0;
	uint64_t wide_bits = 0;

	memcpy(&narrow_bits, &narrow, sizeof(narrow));
	memcpy(&wide_bits, &value->real, sizeof(wide_bits));
	xt_ctf_add_integer(out, value->member->width == 32 ? narrow_bits : wide_bits,
			   value->member->width / 8);
}

static bool encode_container(struct xt_buffer *out, const struct xt_value *value)
{
	const struct xt_member *member = value->member;
	struct cursor inside = { value + 1, xt_value_next(value) };

	if (member->kind == XT_STRUCT)
		return encode_members(out, member, &inside);
	if (member->kind == XT_UNION)
		return encode_union(out, member, &inside);
	return encode_array(out, member, &inside);
}

static bool encode_value(struct xt_buffer *out, const struct xt_member *member,
			 struct cursor *cursor)
{
	const struct xt_value *value = cursor->next;

	if (value == cursor->end || value->member != member)
		return false;
	cursor->next = xt_value_next(value);
	if (xt_value_is_container(value))
		return encode_container(out, value);

	if (member->kind == XT_STRING)
		xt_ctf_add_string(out, value->text, value->size);
	else if (member->kind == XT_FLOAT)
		encode_float(out, value);
	else
		encode_integer(out, value);
	return true;
}

static bool encode_members(struct xt_buffer *out, const struct xt_member *whole,
			   struct cursor *cursor)
{
	XT_EACH (member, whole->members, whole->member_count) {
		if (!xt_ctf_has_member(member))
			continue;
		if (joins_its_neighbours(member) ? !encode_union(out, member, cursor)
						 : !encode_value(out, member, cursor))
			return false;
	}
	return true;
}

bool xt_ctf_encode_fields(struct xt_buffer *out, const struct xt_member *structure,
			  const struct xt_values *values)
{
	struct cursor cursor = { values->list,
				 values->count ? values->list + values->count : values->list };

	return encode_members(out, structure, &cursor) && cursor.next == cursor.end;
}
