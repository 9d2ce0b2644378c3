/*
 * What the parts of `xentrail-gen header` share
 *
 * Each event becomes three things that must agree: its parameters in C, the text of its class (see
 * formats/ctf/class.h), and the code that turns the first into the bytes that the second describes.
 */
#pragma once

#include "formats/gen/gen.h"

/* After a failure generation continues harmlessly, and the first error is kept. */
struct xt_header {
	const char *prefix; /* of types and constants */
	struct xt_arena arena;
	struct xt_buffer types;
	void *names; /* a tsearch() tree of those that the header defines */
	unsigned int local_count;
	const char *event;
	struct xt_error *err;
	int result;
};

/* header_names.c */
XT_PRINTF(2, 3) const char *xt_header_text(struct xt_header *header, const char *format, ...);
XT_PRINTF(2, 3) void xt_header_refuse(struct xt_header *header, const char *format, ...);

/* Returns whether @name is new. It is an error if something other than @owner has it. */
bool xt_header_claim(struct xt_header *header, const char *name, const void *owner);
void xt_header_release(struct xt_header *header);

/* The name in C of the member at @place in @whole. */
const char *xt_header_name_member(struct xt_header *header, const struct xt_member *whole,
				  size_t place);
void xt_header_add_comment(struct xt_buffer *out, const char *text, const char *before,
			   const char *after);

/* header_types.c */
void xt_header_define_names(struct xt_header *header, const struct xt_member *integer);
void xt_header_define_structure(struct xt_header *header, const struct xt_member *structure,
				const char *path);

/* Whether it has anything that a caller could give. */
bool xt_header_has_data(const struct xt_member *member);

/* Each goes after others, so begins with a comma. @path names the types that have no name. */
void xt_header_add_parameters(struct xt_header *header, const struct xt_member *payload,
			      const char *path, struct xt_buffer *parameters,
			      struct xt_buffer *arguments);

/* header_class.c */
void xt_header_add_fields(struct xt_header *header, const struct xt_member *whole,
			  bool is_outermost, struct xt_buffer *out);

/* header_fill.c */
void xt_header_add_fill(struct xt_header *header, const struct xt_member *payload,
			struct xt_buffer *out);
