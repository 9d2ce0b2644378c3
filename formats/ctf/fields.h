/*
 * An event's fields in CTF: a declaration from its layout, and bytes from its values
 *
 * CTF cannot describe Xen's own bytes: some fields lie in the id, and some lengths are "the rest".
 * So values are encoded afresh, and each sequence and union gets a length or a tag of its own.
 *
 * Readers take one underscore off the front of a name. Every field is given one, so that none is a
 * keyword; those that we add have two, so that none is also a description's.
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/types/values.h"

void xt_ctf_declare_event(struct xt_buffer *out, uint32_t class, const char *name,
			  const struct xt_member *structure);

/* Returns false, perhaps after appending some, if @values did not come from @structure. */
bool xt_ctf_encode_fields(struct xt_buffer *out, const struct xt_member *structure,
			  const struct xt_values *values);

/* What follows holds for nodes' events too. */

static inline bool xt_ctf_has_member(const struct xt_member *member)
{
	return member->kind != XT_PADDING && !member->is_hidden;
}

/* The host's long is always given 64 bits, so that one declaration serves all hosts. */
static inline unsigned int xt_ctf_count_bytes(const struct xt_member *integer)
{
	unsigned int bits = xt_member_bits(integer, sizeof(uint64_t));

	return bits <= 8 ? 1 : bits <= 16 ? 2 : bits <= 32 ? 4 : 8;
}

/* A bit field may be too narrow for some of its enum's values. */
static inline bool xt_ctf_can_hold(const struct xt_member *member, uint64_t value)
{
	unsigned int spare = 64 - 8 * xt_ctf_count_bytes(member);

	if (member->is_signed)
		return (uint64_t)((int64_t)(value << spare) >> spare) == value;
	return value << spare >> spare == value;
}
