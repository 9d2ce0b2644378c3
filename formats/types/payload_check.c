#include "formats/types/payload_check.h"

#include <string.h>

enum step_kind {
	END,
	STRING,
	LENGTH, /* of 16 bits, for the sequences that follow */
	SEQUENCE,
};

static bool is_plain_number(const struct xt_member *member)
{
	return member->kind <= XT_FLOAT && member->is_packed && !member->bits &&
	       !member->is_in_id && member->width && member->width % 8 == 0;
}

/* @length_slot is that of the last LENGTH. Returns END for what a payload check cannot know. */
static enum step_kind classify(const struct xt_member *member, uint8_t length_slot)
{
	if (is_plain_number(member) && member->slot && member->width == 16 && !member->is_signed)
		return LENGTH;
	if (member->kind == XT_STRING && member->extent == XT_EXTENT_TO_NUL)
		return STRING;
	if (member->kind == XT_ARRAY && member->is_packed &&
	    member->extent == XT_EXTENT_FROM_FIELD && !member->source.levels_up &&
	    member->source.slot == length_slot)
		return SEQUENCE;
	return END;
}

struct xt_payload_check xt_payload_check_make(const struct xt_member *structure)
{
	struct xt_payload_check check = { 1 };
	uint8_t length_slot = 0;

	XT_EACH (member, structure->members, structure->member_count) {
		struct xt_payload_check_step *step = &check.steps[check.count - 1];

		step->kind = classify(member, length_slot);
		if (step->kind == END && is_plain_number(member) &&
		    step->skipped_bytes < INT16_MAX) {
			step->skipped_bytes += member->width / 8;
			continue;
		}
		if (step->kind == END || check.count++ == XT_PAYLOAD_CHECK_STEPS)
			return (struct xt_payload_check){ 0 };
		if (step->kind == LENGTH)
			length_slot = member->slot;
		if (step->kind == SEQUENCE && is_plain_number(member->members))
			step->element_bytes = member->members->width / 8;
	}
	return check;
}

bool xt_payload_check_fits(const struct xt_payload_check *check, struct xt_span bytes)
{
	uint16_t length = 0;
	size_t at = 0;

	XT_EACH (step, check->steps, check->count) {
		at += step->skipped_bytes;
		if (step->kind == STRING && at < bytes.len) {
			at += strnlen((const char *)bytes.data + at, bytes.len - at) + 1;
		} else if (step->kind == LENGTH && at + sizeof(length) <= bytes.len) {
			length = bytes.data[at] | bytes.data[at + 1] << 8;
			at += sizeof(length);
		} else if (step->kind == SEQUENCE && (!length || step->element_bytes)) {
			at += (size_t)length * step->element_bytes;
		} else {
			return step->kind == END && at == bytes.len;
		}
	}
	return false;
}
