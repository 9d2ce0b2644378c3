/*
 * Reading elements and attributes, for the loader
 *
 * We check a file ourselves, and not against the schema, since most faults (an unknown type, a
 * tag that names no field) are beyond a schema, and its messages offer no remedy. The words of
 * the language may have either case. Each function that fails gives -EINVAL or -ENOMEM.
 */
#pragma once

#include "formats/base/arena.h"
#include "formats/types/libxml.h"

struct xt_xml {
	const char *name;
	struct xt_arena *arena; /* for the texts that it hands out */
	struct xt_error *err;
	struct xt_libxml library;
	xmlDoc *document;
	xmlNode *root;
	long skipped_lines;
};

/* Fill in the first three of @xml. Release it whatever this returns. */
int xt_xml_parse(struct xt_xml *xml, struct xt_span text);
void xt_xml_release(struct xt_xml *xml);

XT_PRINTF(3, 4)
void xt_xml_complain(struct xt_xml *xml, const xmlNode *node, const char *format, ...);
#define XT_XML_FAIL(xml, node, ...) (xt_xml_complain(xml, node, __VA_ARGS__), -EINVAL)

/* Put the place of @node in front of an error that is already set. */
int xt_xml_locate(struct xt_xml *xml, const xmlNode *node);

/* These pass over all but elements. */
xmlNode *xt_xml_first_child(const xmlNode *node);
xmlNode *xt_xml_next(const xmlNode *node);
size_t xt_xml_count_children(const xmlNode *node);

bool xt_xml_is(const xmlNode *node, const char *element);
bool xt_xml_has(const xmlNode *node, const char *attribute);

/* Refuse text, and any attribute or child that is not among these words. Blanks part them. */
int xt_xml_expect(struct xt_xml *xml, xmlNode *node, const char *attributes, const char *children);

int xt_xml_require(struct xt_xml *xml, const xmlNode *node, const char *attribute);

/* Each of these leaves its result alone if the attribute is absent. Blanks are trimmed. */
int xt_xml_get_text(struct xt_xml *xml, const xmlNode *node, const char *attribute,
		    const char **text);
int xt_xml_get_name(struct xt_xml *xml, const xmlNode *node, bool may_have_dots, const char **name);
int xt_xml_get_number(struct xt_xml *xml, const xmlNode *node, const char *attribute, uint32_t min,
		      uint32_t max, uint32_t *number);
/* *@choice is a place in @words. */
int xt_xml_get_choice(struct xt_xml *xml, const xmlNode *node, const char *attribute,
		      const char *const *words, size_t count, unsigned int *choice);

/* An attribute that is a list of words. There is at least one, or the attribute is absent. */
struct xt_xml_words {
	char **list;
	size_t count;
};

int xt_xml_get_words(struct xt_xml *xml, const xmlNode *node, const char *attribute,
		     struct xt_xml_words *words);

/* Decimal or 0x hexadecimal, perhaps after a minus. Returns whether it is, and fits 64 bits. */
bool xt_xml_parse_integer(const char *text, uint64_t *value, bool *is_negative);
