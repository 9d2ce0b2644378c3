/* What the parts of the loader share. Each function returns 0, or sets the error. */
#pragma once

#include "formats/types/schema_registry.h"
#include "formats/types/xml.h"

#define XT_MEMBER_ELEMENTS "field pad struct union array sequence"
#define XT_TYPE_ATTRIBUTES "type bits size show unit doc"

struct xt_loader {
	struct xt_xml xml;
	struct xt_schema_registry *schemas;
	void *types; /* a tsearch() tree of members, of this file and those before it */
};

/* Zeroed room in the schema registry. If it is NULL, the error has been set. */
void *xt_loader_allocate(struct xt_loader *loader, size_t count, size_t element_size);

/* load_types.c */

/* Orders members by name, in either case. */
int xt_compare_member_names(const void *first, const void *second);
bool xt_is_basic_type(const char *name);

/* The type that @node names, or else @fallback, with what the node's attributes add to it. */
int xt_load_type_use(struct xt_loader *loader, const xmlNode *node, const char *fallback,
		     struct xt_member *member);

/* An <enum> or <flags>. */
int xt_load_named_values(struct xt_loader *loader, xmlNode *node, struct xt_member *type);

/* Whether the integer @type can hold @value. */
bool xt_type_holds(const struct xt_member *type, uint64_t value, bool is_negative);

/* load_members.c */

/* Read align= into *@is_packed, if @node has it. */
int xt_load_alignment(struct xt_loader *loader, const xmlNode *node, bool *is_packed);

/* The children of @node, as a structure that stands on its own. */
int xt_load_structure(struct xt_loader *loader, xmlNode *node, bool is_packed,
		      struct xt_member *structure);
