/* Loading members: fields, padding, structures, unions, arrays and sequences. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/nearest.h"
#include "formats/types/loader.h"

enum {
	ID_BITS = 28,
	MAX_EVENT_BITS = 8 * XT_MAX_EVENT_BYTES,
};

/* The members of a structure or a case, while they are being loaded. */
struct scope {
	struct scope *outer;
	struct scope *structure; /* itself, unless it is a case */
	struct scope *object;	 /* where its names must be unique: beyond a union with no name */
	struct xt_member *members;
	size_t count; /* that are complete */
	void *names;  /* a tsearch() tree */
	bool is_packed;
	uint8_t slots_used;
};

static int load_member(struct xt_loader *loader, xmlNode *node, struct scope *scope,
		       struct xt_member *member);

int xt_load_alignment(struct xt_loader *loader, const xmlNode *node, bool *is_packed)
{
	static const char *const words[] = { "natural", "packed" };
	unsigned int choice = *is_packed;

	int result =
		xt_xml_get_choice(&loader->xml, node, "align", words, XT_COUNT(words), &choice);
	*is_packed = choice;
	return result;
}

/* Add @part, which @whole holds at least @times, to the totals of @whole. */
static int absorb(struct xt_loader *loader, const xmlNode *node, struct xt_member *whole,
		  const struct xt_member *part, uint64_t times)
{
	uint64_t least_bits = whole->least_bits + times * part->least_bits;

	for (size_t i = 0; i < XT_COUNT(whole->alignments); i++)
		whole->alignments[i] =
			xt_max(whole->alignments[i], part->is_packed ? 1 : part->alignments[i]);
	whole->is_variable |= part->is_variable;
	whole->depth = xt_max(whole->depth, part->depth + (part->kind != XT_CASE));
	whole->total_members += part->total_members;
	whole->least_bits = least_bits;
	if (whole->depth > XT_MAX_NESTING)
		return XT_XML_FAIL(&loader->xml, node, "types nest deeper than the limit of %d",
				   XT_MAX_NESTING);
	if (whole->total_members > XT_MAX_MEMBERS)
		return XT_XML_FAIL(&loader->xml, node,
				   "this has more than the limit of %d members, with all below it",
				   XT_MAX_MEMBERS);
	if (least_bits > MAX_EVENT_BITS)
		return XT_XML_FAIL(&loader->xml, node,
				   "this is longer than an event's limit of %d bytes",
				   XT_MAX_EVENT_BYTES);
	return 0;
}

static struct xt_member make_container(enum xt_kind kind)
{
	return (struct xt_member){ .kind = kind, .alignments = { 1, 1 }, .total_members = 1 };
}

static int keep_value(struct xt_loader *loader, const xmlNode *node, struct scope *scope,
		      struct xt_member *field)
{
	if (field->kind != XT_INTEGER)
		return XT_XML_FAIL(
			&loader->xml, node, "\"%s\" cannot be a tag or a length, since it is %s",
			field->name,
			field->kind == XT_CASE ? "only in some cases" : "not an integer");
	if (field->slot)
		return 0;
	if (scope->structure->slots_used == XT_MAX_SLOTS)
		return XT_XML_FAIL(&loader->xml, node,
				   "one structure has more than the limit of %d tags and lengths",
				   XT_MAX_SLOTS);
	field->slot = ++scope->structure->slots_used;
	return 0;
}

/* Make @user depend on the earlier field called @name. Returns that field, or NULL. */
static const struct xt_member *refer(struct xt_loader *loader, const xmlNode *node,
				     struct scope *innermost, const char *name,
				     struct xt_member *user)
{
	struct xt_nearest nearest = { .typed = name };
	uint8_t levels_up = 0;

	for (struct scope *scope = innermost; scope; scope = scope->outer) {
		struct xt_member *const *found = tfind(&(struct xt_member){ .name = name },
						       &scope->names, xt_compare_member_names);

		if (found && keep_value(loader, node, scope, *found))
			return NULL;
		if (found) {
			user->source = (struct xt_reference){ levels_up, (*found)->slot };
			user->is_variable = true;
			return *found;
		}
		levels_up += scope->structure == scope;
	}
	for (const struct scope *scope = innermost; scope; scope = scope->outer) {
		for (size_t i = 0; i < scope->count; i++)
			xt_nearest_offer(&nearest, scope->members[i].name ?: "");
	}
	xt_xml_complain(&loader->xml, node, "no field \"%.80s\" comes before this%s", name,
			xt_nearest_hint(&nearest).text);
	return NULL;
}

static int load_length(struct xt_loader *loader, const xmlNode *node, struct scope *scope,
		       struct xt_member *member)
{
	const char *length = "";

	if (xt_xml_require(&loader->xml, node, "length") ||
	    xt_xml_get_text(&loader->xml, node, "length", &length))
		return -EINVAL;
	member->least_bits = 0;
	member->is_variable = true;
	member->extent = strcmp(length, "*") == 0 ? XT_EXTENT_REST : XT_EXTENT_FROM_FIELD;
	if (member->extent == XT_EXTENT_REST)
		return 0;
	return refer(loader, node, scope, length, member) ? 0 : -EINVAL;
}

static int load_id_bits(struct xt_xml *xml, const xmlNode *node, struct xt_member *field)
{
	const char *text = "";
	char *end = NULL;

	if (xt_xml_get_text(xml, node, "id-bits", &text))
		return -ENOMEM;

	unsigned long low = strtoul(text, &end, 10);
	unsigned long high = end != text && *end == '-' ? strtoul(end + 1, &end, 10) : low;
	if (end == text || *end || low > high || high >= ID_BITS || field->kind != XT_INTEGER)
		return XT_XML_FAIL(
			xml, node,
			"id-bits=\"%.80s\" must be bits from 0 to %d, such as 8-9, of an integer field",
			text, ID_BITS - 1);
	field->is_in_id = true;
	field->id_shift = low;
	field->bits = high - low + 1;
	field->least_bits = 0;
	field->alignments[0] = 1;
	field->alignments[1] = 1;
	return 0;
}

static int load_field(struct xt_loader *loader, xmlNode *node, struct scope *scope,
		      struct xt_member *field)
{
	static const char *const truths[] = { "false", "true", "0", "1" };
	struct xt_xml *xml = &loader->xml;
	unsigned int hidden = 0;

	if (xt_xml_expect(xml, node, "name " XT_TYPE_ATTRIBUTES " length id-bits hidden", "") ||
	    xt_load_type_use(loader, node, NULL, field) ||
	    xt_xml_get_choice(xml, node, "hidden", truths, XT_COUNT(truths), &hidden) ||
	    (xt_xml_has(node, "id-bits") && load_id_bits(xml, node, field)))
		return -EINVAL;
	field->is_hidden = hidden % 2;
	if (!xt_xml_has(node, "length"))
		return 0;
	if (field->kind != XT_STRING || field->extent == XT_EXTENT_FIXED)
		return XT_XML_FAIL(xml, node,
				   "\"length\" is for a string with no size; use a <sequence>");
	return load_length(loader, node, scope, field);
}

static int load_padding(struct xt_xml *xml, xmlNode *node, struct xt_member *padding)
{
	uint32_t bytes = 0;
	uint32_t bits = 0;

	if (xt_xml_expect(xml, node, "bytes bits", "") ||
	    xt_xml_get_number(xml, node, "bytes", 1, XT_MAX_EVENT_BYTES, &bytes) ||
	    xt_xml_get_number(xml, node, "bits", 1, MAX_EVENT_BITS, &bits))
		return -EINVAL;
	if (!bytes == !bits)
		return XT_XML_FAIL(xml, node, "<pad> needs either \"bytes\" or \"bits\"");
	*padding = make_container(XT_PADDING);
	padding->width = bytes ? 8 : 1;
	padding->count = 8 * bytes + bits;
	padding->least_bits = padding->count;
	return 0;
}

static int refuse_name_twice(struct xt_loader *loader, const xmlNode *node, struct scope *scope,
			     const struct xt_member *member)
{
	for (; scope; scope = scope == scope->object ? NULL : scope->outer) {
		if (tfind(member, &scope->names, xt_compare_member_names))
			return XT_XML_FAIL(&loader->xml, node,
					   "there is already a member \"%s\"; rename one",
					   member->name);
	}
	return 0;
}

/*
 * Enter @member's name. An unnamed union enters its cases' names, which may repeat each other, as
 * placeholders that no tag or length may refer to.
 */
static int enter_names(struct xt_loader *loader, struct scope *scope, struct xt_member *member)
{
	if (member->name) {
		if (!tsearch(member, &scope->names, xt_compare_member_names))
			return XT_FAIL_MEMORY(loader->xml.err);
		return 0;
	}
	for (size_t i = 0; i < member->member_count; i++) {
		struct xt_member *stand_in = xt_loader_allocate(loader, 1, sizeof(*stand_in));
		if (!stand_in)
			return -ENOMEM;

		*stand_in = member->members[i];
		stand_in->kind = XT_CASE;
		if (enter_names(loader, scope, stand_in))
			return -ENOMEM;
	}
	return 0;
}

static int load_named_member(struct xt_loader *loader, xmlNode *node, struct scope *scope,
			     struct xt_member *member)
{
	if (load_member(loader, node, scope, member))
		return -EINVAL;
	if (member->kind != XT_PADDING && member->kind != XT_UNION && !member->name)
		return xt_negative(xt_xml_require(&loader->xml, node, "name"));
	if (member->name && refuse_name_twice(loader, node, scope, member))
		return -EINVAL;
	return enter_names(loader, scope, member);
}

static int load_scope(struct xt_loader *loader, xmlNode *node, struct scope *scope,
		      struct xt_member *whole)
{
	int result = 0;

	whole->member_count = xt_xml_count_children(node);
	scope->members = xt_loader_allocate(loader, whole->member_count, sizeof(*scope->members));
	if (!scope->members)
		return -ENOMEM;
	whole->members = scope->members;
	for (xmlNode *child = xt_xml_first_child(node); child && result == 0;
	     child = xt_xml_next(child)) {
		struct xt_member *member = &scope->members[scope->count];

		result = load_named_member(loader, child, scope, member);
		if (result == 0)
			result = absorb(loader, child, whole, member, 1);
		scope->count++;
	}
	tdestroy(scope->names, xt_arena_keep);
	return result;
}

static int load_structure(struct xt_loader *loader, xmlNode *node, struct scope *outer,
			  bool is_packed, struct xt_member *structure)
{
	struct scope scope = { outer, &scope, &scope, .is_packed = is_packed };

	*structure = make_container(XT_STRUCT);
	if (xt_load_alignment(loader, node, &scope.is_packed) ||
	    xt_xml_get_text(&loader->xml, node, "doc", &structure->doc))
		return -EINVAL;
	if (!xt_xml_is(node, "struct"))
		return load_scope(loader, node, &scope, structure);
	if (xt_xml_expect(&loader->xml, node, "name align doc", XT_MEMBER_ELEMENTS))
		return -EINVAL;
	if (!xt_xml_first_child(node))
		return XT_XML_FAIL(&loader->xml, node, "<struct> is empty; give it a <field>");
	return load_scope(loader, node, &scope, structure);
}

int xt_load_structure(struct xt_loader *loader, xmlNode *node, bool is_packed,
		      struct xt_member *structure)
{
	return load_structure(loader, node, NULL, is_packed, structure);
}

static int parse_tag(struct xt_xml *xml, const xmlNode *node, const struct xt_member *tag,
		     const char *word, uint64_t *value)
{
	struct xt_nearest nearest = { .typed = word };
	bool is_negative = false;

	if (xt_xml_parse_integer(word, value, &is_negative) &&
	    xt_type_holds(tag, *value, is_negative))
		return 0;

	const struct xt_name *name = tag->names ? xt_names_find_text(tag->names, word) : NULL;
	if (name) {
		*value = name->value;
		return 0;
	}
	for (size_t i = 0; tag->names && i < tag->names->count; i++)
		xt_nearest_offer(&nearest, tag->names->list[i].text);
	return XT_XML_FAIL(xml, node, "\"%s\" cannot have the value \"%.80s\"%s", tag->name, word,
			   xt_nearest_hint(&nearest).text);
}

static int load_tags(struct xt_loader *loader, xmlNode *node, const struct xt_member *tag,
		     struct xt_member *choice)
{
	struct xt_xml *xml = &loader->xml;
	bool is_default = xt_xml_is(node, "default");
	struct xt_xml_words words;

	if (xt_xml_expect(xml, node, is_default ? "" : "value", XT_MEMBER_ELEMENTS))
		return -EINVAL;
	if (is_default && xt_xml_next(node))
		return XT_XML_FAIL(xml, node, "<default> must be last in its <union>");
	if (is_default)
		return 0;
	if (xt_xml_require(xml, node, "value") || xt_xml_get_words(xml, node, "value", &words))
		return -EINVAL;

	uint64_t *tags = xt_loader_allocate(loader, words.count, sizeof(*tags));
	if (!tags)
		return -ENOMEM;
	choice->tags = tags;
	choice->tag_count = words.count;
	for (size_t i = 0; i < words.count; i++) {
		if (parse_tag(xml, node, tag, words.list[i], &tags[i]))
			return -EINVAL;
	}
	return 0;
}

static int load_union(struct xt_loader *loader, xmlNode *node, struct scope *scope,
		      struct xt_member *member)
{
	struct xt_xml *xml = &loader->xml;
	const char *tag_name = "";
	uint32_t least_bits = MAX_EVENT_BITS;

	*member = make_container(XT_UNION);
	if (xt_xml_expect(xml, node, "name tag doc", "case default") ||
	    xt_xml_require(xml, node, "tag") || xt_xml_get_text(xml, node, "tag", &tag_name) ||
	    xt_xml_get_text(xml, node, "doc", &member->doc))
		return -EINVAL;
	if (!xt_xml_first_child(node))
		return XT_XML_FAIL(xml, node, "<union> is empty; give it a <case>");

	const struct xt_member *tag = refer(loader, node, scope, tag_name, member);
	struct xt_member *cases =
		xt_loader_allocate(loader, xt_xml_count_children(node), sizeof(*cases));
	if (!tag || !cases)
		return -EINVAL;
	member->members = cases;
	member->names = tag->names;
	member->is_signed = tag->is_signed;
	for (xmlNode *child = xt_xml_first_child(node); child; child = xt_xml_next(child)) {
		struct xt_member *choice = &cases[member->member_count++];
		struct scope inner = { scope, scope->structure, .is_packed = scope->is_packed };

		inner.object = xt_xml_has(node, "name") ? &inner : scope->object;
		*choice = make_container(XT_CASE);
		if (load_tags(loader, child, tag, choice) ||
		    load_scope(loader, child, &inner, choice) ||
		    absorb(loader, child, member, choice, 0))
			return -EINVAL;
		least_bits = xt_min(least_bits, choice->least_bits);
	}
	member->least_bits = least_bits;
	return 0;
}

static int load_element(struct xt_loader *loader, xmlNode *node, struct scope *scope,
			struct xt_member *element)
{
	xmlNode *child = xt_xml_first_child(node);
	/* It keeps the names in a union's cases from clashing with those beside the array. */
	struct scope inner = { scope, scope->structure, &inner, .is_packed = scope->is_packed };

	if (xt_xml_count_children(node) + xt_xml_has(node, "type") != 1)
		return XT_XML_FAIL(&loader->xml, node, "<%s> needs either a type or one member",
				   node->name);
	if (child ? load_member(loader, child, &inner, element)
		  : xt_load_type_use(loader, node, NULL, element))
		return -EINVAL;
	if (!element->least_bits || element->kind == XT_PADDING || element->is_hidden)
		return XT_XML_FAIL(&loader->xml, node,
				   "the elements of <%s> must be shown, and must always take room",
				   node->name);
	element->name = NULL;
	element->name_len = 0;
	element->is_packed = scope->is_packed;
	return 0;
}

static int load_array(struct xt_loader *loader, xmlNode *node, struct scope *scope,
		      struct xt_member *array)
{
	struct xt_xml *xml = &loader->xml;
	bool is_sequence = xt_xml_is(node, "sequence");
	const char *with_type =
		is_sequence ? "name length " XT_TYPE_ATTRIBUTES : "name count " XT_TYPE_ATTRIBUTES;
	const char *with_member = is_sequence ? "name length type doc" : "name count type doc";
	struct xt_member *element = xt_loader_allocate(loader, 1, sizeof(*element));

	if (!element)
		return -ENOMEM;
	*array = make_container(XT_ARRAY);
	array->members = element;
	array->member_count = 1;
	if (xt_xml_expect(xml, node, xt_xml_first_child(node) ? with_member : with_type,
			  XT_MEMBER_ELEMENTS) ||
	    xt_xml_get_text(xml, node, "doc", &array->doc) ||
	    load_element(loader, node, scope, element))
		return -EINVAL;
	if (is_sequence ? load_length(loader, node, scope, array)
			: xt_xml_require(xml, node, "count") ||
				  xt_xml_get_number(xml, node, "count", 1, MAX_EVENT_BITS,
						    &array->count))
		return -EINVAL;
	return absorb(loader, node, array, element, array->count);
}

static int load_member(struct xt_loader *loader, xmlNode *node, struct scope *scope,
		       struct xt_member *member)
{
	int result = 0;

	if (xt_xml_is(node, "field"))
		result = load_field(loader, node, scope, member);
	else if (xt_xml_is(node, "pad"))
		result = load_padding(&loader->xml, node, member);
	else if (xt_xml_is(node, "struct"))
		result = load_structure(loader, node, scope, scope->is_packed, member);
	else if (xt_xml_is(node, "union"))
		result = load_union(loader, node, scope, member);
	else
		result = load_array(loader, node, scope, member);
	if (result || xt_xml_get_name(&loader->xml, node, false, &member->name))
		return -EINVAL;
	member->name_len = member->name ? strlen(member->name) : 0;
	member->is_packed = scope->is_packed;
	return 0;
}
