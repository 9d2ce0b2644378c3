/*
 * Descriptions in memory
 *
 * A type and a member are one structure: using a type copies it and gives the copy a name, while
 * what lies below stays shared. Nothing here changes once it is loaded, and nothing depends on
 * the host that recorded, so the same structures serve as constant tables built into a program.
 * docs/descriptions.md has the language.
 */
#pragma once

#include "formats/base/error.h"

enum {
	XT_MAX_NAME_BYTES = 63,
	XT_MAX_NESTING = 64,
	XT_MAX_EVENT_BYTES = 64 * 1024,
	XT_MAX_LAYOUTS = 64,
	/* The fields of one structure that others may name as their tag or length. */
	XT_MAX_SLOTS = 32,
	/* Members of one type, with every use of another type counted in full. */
	XT_MAX_MEMBERS = 64 * 1024,
};

enum xt_kind {
	XT_INTEGER,
	XT_FLOAT,
	XT_STRING,
	XT_PADDING,
	XT_STRUCT,
	XT_UNION, /* its members are cases */
	XT_CASE,
	XT_ARRAY, /* or a sequence; its one member is the element */
};

enum xt_show {
	XT_SHOW_DECIMAL,
	XT_SHOW_HEX,
	XT_SHOW_ADDRESS,
	XT_SHOW_TSC,
	XT_SHOW_DOMAIN,
	XT_SHOW_BOOL,
	XT_SHOW_COUNT,
};

enum xt_unit {
	XT_UNIT_NONE,
	XT_UNIT_NS,
	XT_UNIT_US,
	XT_UNIT_MS,
	XT_UNIT_CYCLES,
	XT_UNIT_BYTES,
	XT_UNIT_HZ,
	XT_UNIT_KHZ,
	XT_UNIT_MHZ,
	XT_UNIT_COUNT,
};

/* How long a string or an array is. */
enum xt_extent {
	XT_EXTENT_FIXED,
	XT_EXTENT_FROM_FIELD,
	XT_EXTENT_REST,
	XT_EXTENT_TO_NUL,
};

enum xt_vendor {
	XT_VENDOR_UNKNOWN,
	XT_VENDOR_INTEL,
	XT_VENDOR_AMD,
	XT_VENDOR_COUNT,
};

/* The words of the language for each, with "" where there is none. */
extern const char *const xt_show_words[XT_SHOW_COUNT];
extern const char *const xt_unit_words[XT_UNIT_COUNT];
extern const char *const xt_vendor_words[XT_VENDOR_COUNT];

struct xt_name {
	const char *text;
	uint64_t value; /* of a flag, its bit's value */
	const char *doc;
};

/* An enum's values, or flags. */
struct xt_names {
	const char *type_name;
	bool are_flags;
	uint32_t count;
	const struct xt_name *list; /* by value, as unsigned */
};

/* An earlier field, whose value the decoder has kept. */
struct xt_reference {
	uint8_t levels_up; /* of structures */
	uint8_t slot;
};

struct xt_member {
	const char *name; /* NULL for an element, padding, a case, and some unions */
	const char *doc;
	enum xt_kind kind;
	enum xt_show show;
	enum xt_unit unit;
	enum xt_extent extent;
	uint8_t name_len;
	bool is_signed;
	bool is_hidden;
	bool is_packed; /* it is placed with no padding before it */
	bool is_in_id;
	uint8_t id_shift;
	uint8_t width; /* in bits; 0 is the host's long */
	uint8_t bits;  /* of a bit field, which takes only part of its width; else 0 */
	uint8_t slot;  /* where its value is kept for later members, from 1; else 0 */
	/* In bytes, on hosts whose long has 4 and 8. */
	uint8_t alignments[2];
	struct xt_reference source; /* of its tag or length */
	uint32_t count;		    /* an array's elements; a string's bytes; the bits of padding */
	uint32_t member_count;
	const struct xt_member *members;
	const struct xt_names *names; /* of an integer's values, or a union's tag's */
	uint32_t tag_count;	      /* a case with none is the default */
	const uint64_t *tags;
	const char *type_name; /* of a basic type or a structure, if it was loaded with one */

	/* These sum up the member and all below it. */
	bool is_variable; /* where its parts lie depends on their values */
	uint8_t depth;
	uint32_t total_members;
	uint32_t least_bits;
};

/* A release of Xen, such as 4.17, as one number that orders them. */
#define XT_RELEASE(major, minor) ((uint32_t)(major) << 16 | (minor))
#define XT_RELEASE_NEWEST UINT32_MAX

struct xt_layout {
	uint32_t id_count;
	const uint32_t *ids;
	uint32_t id_mask; /* the bits that may have any value */
	uint32_t since;	  /* or 0 */
	uint32_t before;  /* or 0 */
	enum xt_vendor vendor;
	bool has_bytes;
	uint32_t bytes;
	struct xt_member payload; /* a structure */
};

struct xt_event_type {
	const char *name;
	const char *doc;
	uint32_t layout_count;
	const struct xt_layout *layouts;
};

/* What one file describes, or all the files that are built in. */
struct xt_event_set {
	uint32_t type_count;
	const struct xt_member *types;
	uint32_t event_count;
	const struct xt_event_type *events;
};

/* Made by xentrail-gen from formats/events. */
extern const struct xt_event_set xt_xen_events;

/* The name of @value, or NULL. */
const struct xt_name *xt_names_find(const struct xt_names *names, uint64_t value);

/* The value that is called @text, in either case, or NULL. */
const struct xt_name *xt_names_find_text(const struct xt_names *names, const char *text);

/* For qsort(): orders names by their texts, in either case. */
int xt_name_compare_texts(const void *first, const void *second);

bool xt_layout_has_id(const struct xt_layout *layout, uint32_t id);

/* Read "4.17", which may go on as in "4.17.5-pre". */
int xt_parse_release(const char *text, uint32_t *release, struct xt_error *err);

/* Read "intel" or "amd", or their names in CPUID. */
int xt_parse_vendor(const char *text, enum xt_vendor *vendor, struct xt_error *err);
