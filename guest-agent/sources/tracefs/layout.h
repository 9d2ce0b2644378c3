/* Where the fields of one of the kernel's events lie in its records, and what we make of them. */
#pragma once

#include "formats/ctf/class.h"

enum {
	/* Those of a class, less the common ones. */
	XT_LAYOUT_MAX_FIELDS = 61,
};

enum xt_placement {
	XT_IN_PLACE,
	XT_TO_THE_END,
	/* The field has an offset and a length, from the record's start or from the field's end. */
	XT_ELSEWHERE,
	XT_ELSEWHERE_RELATIVE,
};

struct xt_kernel_field {
	char name[XT_MAX_NAME_BYTES + 1]; /* the kernel's */
	const struct xt_class_type *type;
	enum xt_placement placement;
	uint16_t offset;
	uint16_t size;
	bool is_char_pointer;
};

/* It leaves out the fields that every event has, a probe's own addresses, and users' memory. */
struct xt_kernel_layout {
	uint16_t id;
	size_t field_count;
	struct xt_kernel_field *fields;
};

/* What every record begins with. */
struct xt_kernel_record_head {
	uint16_t id;
	uint8_t flags;
	uint8_t preempt_count;
	int32_t tid;
};

/* Release it in any case. */
int xt_kernel_layout_read(struct xt_kernel_layout *layout, const char *system, const char *event,
			  struct xt_error *err);
void xt_kernel_layout_release(struct xt_kernel_layout *layout);

/* Or NULL. */
const struct xt_kernel_field *xt_kernel_layout_find(const struct xt_kernel_layout *layout,
						    const char *name);

/* Append " NAME:TYPE" for each field, with names that a class can have beside the common ones. */
void xt_kernel_layout_format(const struct xt_kernel_layout *layout, struct xt_buffer *out);

/* The field's bytes, as far as @record has them. A string's are without the NUL. */
struct xt_span xt_kernel_field_borrow(const struct xt_kernel_field *field, struct xt_span record);
uint64_t xt_kernel_field_number(const struct xt_kernel_field *field, struct xt_span record);

/* Append the fields of @record as a class has them. */
void xt_kernel_layout_encode(const struct xt_kernel_layout *layout, struct xt_span record,
			     struct xt_buffer *out);
