/* Checking a payload against its class. Readers of CTF lose a whole stream at one that is wrong. */
#include "formats/ctf/class.h"

static bool pass_members(struct xt_span *bytes, uint16_t *slots, const struct xt_member *whole,
			 size_t first);

static inline bool pass_bytes(struct xt_span *bytes, size_t len)
{
	if (len > bytes->len)
		return false;
	bytes->data += len;
	bytes->len -= len;
	return true;
}

static bool pass_member(struct xt_span *bytes, uint16_t *slots, const struct xt_member *member)
{
	uint16_t own_slots[XT_MAX_SLOTS + 1];

	if (member->kind == XT_STRING)
		return pass_bytes(bytes, strnlen((const char *)bytes->data, bytes->len) + 1);
	if (member->kind == XT_STRUCT)
		return pass_members(bytes, own_slots, member, 0);

	/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): its hidden field came first */
	size_t count = member->source.slot ? slots[member->source.slot] : member->count;
	if (member->kind == XT_UNION)
		return count < member->member_count &&
		       pass_members(bytes, slots, &member->members[count], 0);
	if (member->members->kind <= XT_FLOAT)
		return pass_bytes(bytes, count * (member->members->width / 8));
	while (count && pass_member(bytes, slots, member->members))
		count--;
	return !count;
}

static bool pass_members(struct xt_span *bytes, uint16_t *slots, const struct xt_member *whole,
			 size_t first)
{
	for (size_t i = first; i < whole->member_count; i++) {
		const struct xt_member *member = &whole->members[i];
		const uint8_t *at = bytes->data;

		if (member->kind <= XT_FLOAT ? !pass_bytes(bytes, member->width / 8)
					     : !pass_member(bytes, slots, member))
			return false;
		if (member->is_hidden)
			slots[member->slot] = at[0] | at[1] << 8;
	}
	return true;
}

bool xt_class_fits(const struct xt_class *class, size_t first_field, struct xt_span bytes)
{
	uint16_t slots[XT_MAX_SLOTS + 1];

	return pass_members(&bytes, slots, &class->payload, first_field) && !bytes.len;
}
