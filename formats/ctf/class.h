/*
 * A class: the name and fields of one kind of a node's events
 *
 *   kprobe.tcp_sendmsg   "tid:u32 pid:u32 comm:string size:u64"
 *   shop.order           "... state:u8=(new=0 paid=1) items:[]{sku:string price:f64}"
 *
 * An agent sends only this much. Home checks it and writes the XML and the CTF metadata itself, so
 * that no text of a guest's reaches the parsers of those.
 *
 *   fields   NAME:type, with one space between. A union may have no NAME
 *   type     number | string | {fields} | [COUNT]type | []type | <fields|fields|...>
 *   number   u8 to u64, s8 to s64, f32 or f64; then perhaps /SHOW, @UNIT, and the values of an
 *            enum as =(NAME=VALUE ...) or the bits of flags as &(NAME=BIT ...), in rising order
 *
 * x8 to x64, address and bytes are short for u8/hex to u64/hex, u64/address and []u8.
 *
 * Values are little-endian, and follow each other with no padding. A string ends with a NUL. Before
 * a field that is a sequence comes its length, and then, before one that is or holds unions, their
 * case, from 0. Each is a u16. An element cannot have either, so it is never a sequence.
 */
#pragma once

#include "formats/base/arena.h"
#include "formats/base/buffer.h"
#include "formats/types/types.h"

enum {
	XT_MAX_CLASSES = 4096, /* of one node, with ids from 0 in the order in which they come */
	XT_CLASS_MAX_FIELDS = 1024, /* of one structure */
	XT_CLASS_MAX_TEXT_BYTES = 60000,
};

/* Every class begins with these, of the thread that made the event. */
#define XT_COMMON_FIELDS "tid:u32 pid:u32 comm:string"
#define XT_COMMON_FIELD_COUNT 3

struct xt_class_type {
	const char *name;
	enum xt_kind kind; /* a number, a string, or an array of bytes */
	uint8_t bytes;
	bool is_signed;
	enum xt_show show;
};

struct xt_class {
	uint16_t id;
	const char *name;
	struct xt_member payload; /* in which lengths and cases are hidden fields */
};

const struct xt_class_type *xt_class_find_type(const char *name); /* or NULL */

/*
 * Names are letters, digits and _, and begin with a letter; a class's has dots too. No two fields
 * have one name, in either case. What it makes is in @arena. Returns 0, -EBADMSG or -ENOMEM.
 */
int xt_class_parse(struct xt_class *class, struct xt_arena *arena, uint64_t id, const char *name,
		   const char *fields, struct xt_error *err);

/* Whether it begins as the names of probes' events do, which no program may take. */
bool xt_class_name_is_reserved(const char *name);

/* Whether @bytes are exactly the fields of @class from @first_field on. */
bool xt_class_fits(const struct xt_class *class, size_t first_field, struct xt_span bytes);

/* An <event> and its types, which belong between XT_CLASS_XML_BEGIN and XT_CLASS_XML_END. */
void xt_class_describe(struct xt_buffer *xml, const struct xt_class *class);
#define XT_CLASS_XML_BEGIN "<events version=\"1\" align=\"packed\">\n"
#define XT_CLASS_XML_END "</events>\n"

/* The same in CTF's metadata. */
void xt_class_declare(struct xt_buffer *metadata, const struct xt_class *class);
#define XT_CLASS_CTF_BEGIN "\nevent {"

/* The limit on a node's classes, in XML and TSDL together. */
#define XT_CLASSES_MAX_METADATA_BYTES (8 * XT_MIB)
