/* Checking a payload against its class. Readers of CTF lose a whole stream at one that is wrong. */
#include "formats/ctf/class.h"

static bool skip_members(struct xt_span *bytes, uint16_t *slots, const struct xt_member *whole,
			 size_t first);

static bool skip_member(struct xt_span *bytes, uint16_t *slots, const struct xt_member *member)
{
	uint16_t own_slots[XT_MAX_SLOTS + 1];

	if (member->kind == XT_STRING)
		return xt_span_skip(bytes, strnlen((const char *)bytes->data, bytes->len) + 1);
	if (member->kind == XT_STRUCT)
		return skip_members(bytes, own_slots, member, 0);

	/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): its hidden field came first */
	size_t count = member->source.slot ? slots[member->source.slot] : member->count;
	if (member->kind == XT_UNION)
		return count < member->member_count &&
		       skip_members(bytes, slots, &member->members[count], 0);
	if (member->members->kind <= XT_FLOAT)
		return xt_span_skip(bytes, count * (member->members->width / 8));
	while (count && skip_member(bytes, slots, member->members))
		count--;
	return !count;
}

static bool skip_members(struct xt_span *bytes, uint16_t *slots, const struct xt_member *whole,
			 size_t first)
{
	for (size_t i = first; i < whole->member_count; i++) {
		const struct xt_member *member = &whole->members[i];
		const uint8_t *at = bytes->data;

		if (member->kind <= XT_FLOAT ? !xt_span_skip(bytes, member->width / 8)
					     : !skip_member(bytes, slots, member))
			return false;
		if (member->is_hidden)
			slots[member->slot] = at[0] | at[1] << 8;
	}
	return true;
}

bool xt_class_fits(const struct xt_class *class, size_t first_field, struct xt_span bytes)
{
	uint16_t slots[XT_MAX_SLOTS + 1];

	return skip_members(&bytes, slots, &class->payload, first_field) && !bytes.len;
}
