/*
 * A class: the name and fields of one kind of a node's events
 *
 *   kprobe.tcp_sendmsg   "tid:u32 pid:u32 comm:string size:u64"
 *
 * An agent sends only this much. Home checks it and writes the XML and the CTF metadata itself, so
 * that no text of a guest's reaches the parsers of those.
 *
 * Fields follow each other with no padding. The types are u8 to u64, s8 to s64, x8 to x64 (shown in
 * hexadecimal), address (64 bits), string (up to a NUL), and bytes (a u16, and so many bytes).
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/types/types.h"

enum {
	XT_MAX_CLASSES = 4096, /* of one node, with ids from 0 in the order in which they come */
	XT_CLASS_MAX_FIELDS = 64,
};

struct xt_class_type {
	const char *name;
	enum xt_kind kind; /* an integer, a string, or an array of bytes */
	uint8_t bytes;
	bool is_signed;
	enum xt_show show;
};

struct xt_class {
	uint16_t id;
	char name[XT_MAX_NAME_BYTES + 1];
	size_t field_count;
	struct xt_class_field {
		char name[XT_MAX_NAME_BYTES + 1];
		const struct xt_class_type *type;
	} fields[XT_CLASS_MAX_FIELDS];
};

const struct xt_class_type *xt_class_find_type(const char *name); /* or NULL */

/*
 * Names are letters, digits and _, and begin with a letter; a class's has dots too. No two fields
 * have one name, in either case. Returns 0 or -EBADMSG.
 */
int xt_class_parse(struct xt_class *class, uint64_t id, const char *name, const char *fields,
		   struct xt_error *err);

/* An <event>, which belongs between XT_CLASS_XML_BEGIN and XT_CLASS_XML_END. */
void xt_class_describe(struct xt_buffer *xml, const struct xt_class *class);
#define XT_CLASS_XML_BEGIN "<events version=\"1\" align=\"packed\">\n"
#define XT_CLASS_XML_END "</events>\n"

/* The same in CTF's metadata. */
void xt_class_declare(struct xt_buffer *metadata, const struct xt_class *class);
