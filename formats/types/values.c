#include "formats/types/values.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_VALUES = 1024 * 1024,
};

/* A structure that is being decoded. Alignment counts from its beginning. */
struct frame {
	const struct frame *outer;
	uint32_t first_bit;
	uint64_t slots[XT_MAX_SLOTS + 1]; /* 0 takes the values that nothing refers to */
};

struct cursor {
	const struct xt_payload *payload;
	struct xt_values *values;
	uint32_t bit;
	uint32_t end_bit;
	bool oom;
};

static bool decode_member(struct cursor *cursor, struct frame *frame,
			  const struct xt_member *member, bool is_element);

static bool grow(struct cursor *cursor)
{
	struct xt_values *values = cursor->values;
	size_t capacity = xt_max(2 * values->capacity, 64);

	if (capacity > MAX_VALUES)
		return false;

	struct xt_value *list = reallocarray(values->list, capacity, sizeof(*list));
	cursor->oom = !list;
	if (list)
		*values = (struct xt_values){ list, values->count, capacity };
	return list;
}

static inline struct xt_value *add_value(struct cursor *cursor, const struct xt_member *member)
{
	struct xt_values *values = cursor->values;

	if (values->count == values->capacity && !grow(cursor))
		return NULL;

	struct xt_value *value = &values->list[values->count++];
	*value = (struct xt_value){ .member = member, .first_bit = cursor->bit };
	return value;
}

/* @bits is a power of two. */
static inline void align(struct cursor *cursor, const struct frame *frame, uint32_t bits)
{
	cursor->bit += (frame->first_bit - cursor->bit) & (bits - 1);
}

static uint32_t alignment_bits(const struct cursor *cursor, const struct xt_member *member)
{
	return 8U * member->alignments[cursor->payload->long_bytes == 8];
}

static inline void place(struct cursor *cursor, const struct frame *frame,
			 const struct xt_member *member)
{
	if (!member->bits) {
		align(cursor, frame, member->is_packed ? 8 : alignment_bits(cursor, member));
		return;
	}

	/* As in C, a bit field does not cross the boundary of its type. */
	uint32_t unit = alignment_bits(cursor, member);
	bool has_unit = !member->is_packed && (!member->width || member->width == unit);
	if (has_unit && ((cursor->bit - frame->first_bit) & (unit - 1)) + member->bits > unit)
		align(cursor, frame, unit);
}

static inline uint64_t read_bits(const uint8_t *bytes, uint32_t first, unsigned int count)
{
	const uint8_t *at = bytes + first / 8;
	unsigned int skip = first % 8;
	uint64_t value = 0;
	uint32_t word = 0;

	if (!skip && count > 24 && count <= 32) {
		memcpy(&word, at, sizeof(word));
		return le32toh(word);
	}
	if (!skip && count == 64) {
		memcpy(&value, at, sizeof(value));
		return le64toh(value);
	}
	value = *at++ >> skip;
	for (unsigned int have = 8 - skip; have < count; have += 8)
		value |= (uint64_t)*at++ << have;
	return value;
}

static double make_real(uint64_t bits, unsigned int width)
{
	uint32_t low = (uint32_t)bits;
	double wide = 0;
	float narrow = 0;

	memcpy(&wide, &bits, sizeof(wide));
	memcpy(&narrow, &low, sizeof(narrow));
	return width == 64 ? wide : narrow;
}

static inline uint64_t fetch(const struct xt_payload *payload, const struct xt_member *member,
			     uint32_t first_bit, unsigned int bits)
{
	unsigned int spare = 64 - bits;
	uint64_t number = member->is_in_id ? payload->id >> member->id_shift
					   : read_bits(payload->bytes.data, first_bit, bits);

	number <<= spare;
	return member->is_signed ? (uint64_t)((int64_t)number >> spare) : number >> spare;
}

static inline bool decode_number(struct cursor *cursor, struct frame *frame,
				 const struct xt_member *member)
{
	unsigned int bits = xt_member_bits(member, cursor->payload->long_bytes);

	if (!member->is_in_id) {
		place(cursor, frame, member);
		if (cursor->bit + bits > cursor->end_bit)
			return false;
	}

	uint64_t number = fetch(cursor->payload, member, cursor->bit, bits);
	frame->slots[member->slot] = number;

	struct xt_value *value = add_value(cursor, member);
	if (!value)
		return false;
	value->integer = number;
	if (member->kind == XT_FLOAT)
		value->real = make_real(number, bits);
	cursor->values->count -= member->is_hidden;
	cursor->bit += member->is_in_id ? 0 : bits;
	return true;
}

static uint64_t recall(const struct frame *frame, struct xt_reference source)
{
	for (size_t level = 0; level < source.levels_up && frame->outer; level++)
		frame = frame->outer;
	return frame->slots[source.slot];
}

static bool decode_string(struct cursor *cursor, const struct frame *frame,
			  const struct xt_member *member)
{
	align(cursor, frame, 8);
	if (cursor->bit > cursor->end_bit)
		return false;

	const char *text = (const char *)cursor->payload->bytes.data + cursor->bit / 8;
	uint64_t left = (cursor->end_bit - cursor->bit) / 8;
	uint64_t space = member->extent == XT_EXTENT_FIXED	  ? member->count
			 : member->extent == XT_EXTENT_FROM_FIELD ? recall(frame, member->source)
			 : member->extent == XT_EXTENT_REST	  ? left
								  : strnlen(text, left) + 1;
	struct xt_value *value = space <= left ? add_value(cursor, member) : NULL;
	if (!value)
		return false;
	value->text = text;
	value->size = strnlen(text, space);
	cursor->bit += 8 * space;
	return true;
}

static inline bool decode_members(struct cursor *cursor, struct frame *frame,
				  const struct xt_member *whole)
{
	XT_EACH (member, whole->members, whole->member_count) {
		if (member->kind == XT_INTEGER ? !decode_number(cursor, frame, member)
					       : !decode_member(cursor, frame, member, false))
			return false;
	}
	return true;
}

static bool decode_structure(struct cursor *cursor, const struct frame *outer,
			     const struct xt_member *structure)
{
	struct frame frame;

	place(cursor, outer, structure);
	frame.outer = outer;
	frame.first_bit = cursor->bit;
	if (!decode_members(cursor, &frame, structure))
		return false;
	align(cursor, &frame, alignment_bits(cursor, structure));
	return true;
}

static bool decode_union(struct cursor *cursor, struct frame *frame, const struct xt_member *member)
{
	uint64_t tag = recall(frame, member->source);

	XT_EACH (choice, member->members, member->member_count) {
		bool is_chosen = !choice->tag_count;

		for (size_t k = 0; k < choice->tag_count; k++)
			is_chosen |= choice->tags[k] == tag;
		if (is_chosen)
			return decode_members(cursor, frame, choice);
	}
	return false;
}

static bool decode_array(struct cursor *cursor, struct frame *frame, const struct xt_member *array)
{
	const struct xt_member *element = array->members;
	uint64_t count = array->extent == XT_EXTENT_FIXED  ? array->count
			 : array->extent == XT_EXTENT_REST ? UINT64_MAX
							   : recall(frame, array->source);

	/* Each element takes room, so the payload's end stops a count that is absurd. */
	for (; count; count--) {
		if (cursor->bit + element->least_bits > cursor->end_bit)
			return array->extent == XT_EXTENT_REST;
		if (!decode_member(cursor, frame, element, true))
			return false;
	}
	return true;
}

static bool decode_container(struct cursor *cursor, struct frame *frame,
			     const struct xt_member *member)
{
	size_t at = cursor->values->count;

	if (!add_value(cursor, member))
		return false;

	bool fits = member->kind == XT_STRUCT  ? decode_structure(cursor, frame, member)
		    : member->kind == XT_UNION ? decode_union(cursor, frame, member)
					       : decode_array(cursor, frame, member);
	cursor->values->list[at].size = cursor->values->count - at - 1;
	return fits;
}

static bool decode_member(struct cursor *cursor, struct frame *frame,
			  const struct xt_member *member, bool is_element)
{
	size_t count = cursor->values->count;
	bool fits = false;

	if (member->kind == XT_PADDING) {
		align(cursor, frame, member->width);
		cursor->bit += member->count;
		return cursor->bit <= cursor->end_bit;
	}
	if (member->kind == XT_UNION && !member->name && !is_element)
		return decode_union(cursor, frame, member);

	if (member->kind == XT_STRING)
		fits = decode_string(cursor, frame, member);
	else if (member->kind >= XT_STRUCT)
		fits = decode_container(cursor, frame, member);
	else
		fits = decode_number(cursor, frame, member);
	if (member->is_hidden)
		cursor->values->count = count;
	return fits;
}

int xt_values_decode(struct xt_values *values, const struct xt_member *structure,
		     const struct xt_payload *payload)
{
	struct cursor cursor = { payload, values, .end_bit = 8 * payload->bytes.len };
	struct frame frame;

	frame.outer = NULL;
	frame.first_bit = 0;
	values->count = 0;
	if (!decode_members(&cursor, &frame, structure))
		return cursor.oom ? -ENOMEM : -EBADMSG;

	/* Xen rounds a payload up to a word, and sizeof() rounds it up to its alignment. */
	const uint32_t endings[] = { 8, 32, alignment_bits(&cursor, structure) };
	for (size_t i = 0; i < XT_COUNT(endings); i++) {
		align(&cursor, &frame, endings[i]);
		if (cursor.bit == cursor.end_bit)
			return 0;
	}
	return -EBADMSG;
}

bool xt_plan_make(struct xt_plan *plan, const struct xt_member *structure,
		  const struct xt_values *values, const struct xt_payload *payload)
{
	if (structure->is_variable || values->count > XT_PLAN_STEPS ||
	    payload->bytes.len > UINT16_MAX / 8)
		return false;
	plan->count = values->count;
	for (size_t i = 0; i < values->count; i++) {
		const struct xt_value *value = &values->list[i];

		if (value->member->kind != XT_INTEGER)
			return false;
		plan->steps[i] =
			(struct xt_plan_step){ value->member, value->first_bit,
					       xt_member_bits(value->member, payload->long_bytes) };
	}
	return true;
}

void xt_plan_follow(const struct xt_plan *plan, const struct xt_payload *payload,
		    struct xt_values *values)
{
	struct xt_value *value = values->list;

	values->count = plan->count;
	for (size_t i = 0; i < plan->count; i++, value++) {
		const struct xt_plan_step *step = &plan->steps[i];

		value->member = step->member;
		value->integer = fetch(payload, step->member, step->first_bit, step->bits);
		value->first_bit = step->first_bit;
	}
}

void xt_values_release(struct xt_values *values)
{
	free(values->list);
	*values = (struct xt_values){ 0 };
}

const struct xt_value *xt_values_find(const struct xt_values *values, const char *name)
{
	for (size_t i = 0; i < values->count; i = xt_value_next(&values->list[i]) - values->list) {
		const char *own = values->list[i].member->name;

		if (*own == *name && strcmp(own, name) == 0)
			return &values->list[i];
	}
	return NULL;
}
