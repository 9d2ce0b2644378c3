/* Pieces of TSDL, the language of CTF's metadata. @depth is the indentation. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/types/types.h"

void xt_tsdl_begin_line(struct xt_buffer *out, unsigned int depth);
void xt_tsdl_end_block(struct xt_buffer *out, unsigned int depth);

/* An integer without its names. */
void xt_tsdl_declare_number(struct xt_buffer *out, const struct xt_member *member, bool is_hex);

/* A string, a float, an integer or an enum. Flags are a number in hexadecimal. */
void xt_tsdl_declare_scalar(struct xt_buffer *out, const struct xt_member *member,
			    unsigned int depth);

/* The type of a variant's tag, whose labels are case0, case1 and so on. */
void xt_tsdl_declare_cases(struct xt_buffer *out, uint32_t count);
