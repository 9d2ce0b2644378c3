/* Pieces of TSDL, the language of CTF's metadata. @depth is the indentation. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/types/types.h"

#define XT_CTF_PACKET_MAGIC 0xc1fc1fc1

#define XT_TSDL_UNSIGNED_TYPES                                                       \
	"/* CTF 1.8 */\n\n"                                                          \
	"typealias integer { size = 16; align = 8; signed = false; } := uint16_t;\n" \
	"typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n" \
	"typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n"

#define XT_TSDL_TRACE                                                   \
	"\ntrace {\n\tmajor = 1;\n\tminor = 8;\n\tbyte_order = le;\n"   \
	"\tpacket.header := struct {\n"                                 \
	"\t\tuint32_t magic;\n\t\tuint32_t stream_instance_id;\n\t};\n" \
	"};\n\n"

void xt_tsdl_begin_line(struct xt_buffer *out, unsigned int depth);
void xt_tsdl_end_block(struct xt_buffer *out, unsigned int depth);

/* An integer without its names. */
void xt_tsdl_declare_number(struct xt_buffer *out, const struct xt_member *member, bool is_hex);

/* A string, a float, an integer or an enum. Flags are a number in hexadecimal. */
void xt_tsdl_declare_scalar(struct xt_buffer *out, const struct xt_member *member,
			    unsigned int depth);

typedef void xt_tsdl_declarer(struct xt_buffer *out, const struct xt_member *structure,
			      unsigned int depth);

/* The field @tag, and then the type of the variant that it selects, with case0, case1 and so on. */
void xt_tsdl_declare_variant(struct xt_buffer *out, const struct xt_member *choices,
			     const char *tag, xt_tsdl_declarer *declare_case, unsigned int depth);
