/* Loading types: the basic ones, enums and flags, and the attributes that refine a type. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/nearest.h"
#include "formats/types/loader.h"

static const struct xt_member basic_types[] = {
	{ .name = "long", .is_signed = true },
	{ .name = "ulong" },
	{ .name = "ssize_t", .is_signed = true },
	{ .name = "size_t" },
	{ .name = "pointer", .show = XT_SHOW_ADDRESS },
	{ .name = "bool", .width = 8, .show = XT_SHOW_BOOL },
	{ .name = "f32", .kind = XT_FLOAT, .width = 32 },
	{ .name = "f64", .kind = XT_FLOAT, .width = 64 },
	{ .name = "string", .kind = XT_STRING, .width = 8, .extent = XT_EXTENT_TO_NUL },
};

static const char *const usual_integers[] = {
	"u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64"
};

int xt_compare_member_names(const void *first, const void *second)
{
	return strcasecmp(((const struct xt_member *)first)->name,
			  ((const struct xt_member *)second)->name);
}

static bool find_integer_type(const char *name, struct xt_member *type)
{
	char *end = NULL;

	if (!*name || !strchr("uUsS", *name) || name[1] < '1' || name[1] > '9')
		return false;

	unsigned long width = strtoul(name + 1, &end, 10);
	if (*end || width > 64)
		return false;
	*type = (struct xt_member){ .is_signed = *name == 's' || *name == 'S', .width = width };
	/* An odd width is a bit field that belongs to no larger unit. */
	if (width < 8 || width & (width - 1))
		type->bits = width;
	return true;
}

static bool find_basic_type(const char *name, struct xt_member *type)
{
	bool is_found = find_integer_type(name, type);

	for (size_t i = 0; !is_found && i < XT_COUNT(basic_types); i++) {
		*type = basic_types[i];
		is_found = strcasecmp(type->name, name) == 0;
	}
	type->alignments[0] = type->bits ? 1 : type->width ? type->width / 8 : 4;
	type->alignments[1] = type->width ? type->alignments[0] : 8;
	type->least_bits = type->width ? type->width : 32;
	type->is_variable = type->kind == XT_STRING;
	type->total_members = 1;
	type->type_name = type->name;
	return is_found;
}

bool xt_is_basic_type(const char *name)
{
	struct xt_member type;

	return find_basic_type(name, &type);
}

static void offer_type(const void *node, VISIT visit, void *nearest)
{
	if (visit == postorder || visit == leaf)
		xt_nearest_offer(nearest, (*(const struct xt_member *const *)node)->name);
}

static int find_type(struct xt_loader *loader, const xmlNode *node, const char *name,
		     struct xt_member *type)
{
	struct xt_nearest nearest = { .typed = name };

	if (find_basic_type(name, type))
		return 0;

	const struct xt_member *const *found =
		tfind(&(struct xt_member){ .name = name }, &loader->types, xt_compare_member_names);
	if (found) {
		*type = **found;
		return 0;
	}
	twalk_r(loader->types, offer_type, &nearest);
	for (size_t i = 0; i < XT_COUNT(basic_types); i++)
		xt_nearest_offer(&nearest, basic_types[i].name);
	for (size_t i = 0; i < XT_COUNT(usual_integers); i++)
		xt_nearest_offer(&nearest, usual_integers[i]);
	return XT_XML_FAIL(&loader->xml, node, "no type \"%.80s\" is defined before this line%s",
			   name,
			   *nearest.best ? xt_nearest_hint(&nearest).text
					 : "; integers are u1 to u64, and s1 to s64");
}

static int refuse_attribute(struct xt_xml *xml, const xmlNode *node, const char *attribute,
			    bool is_allowed, const char *allowed_for)
{
	if (is_allowed || !xt_xml_has(node, attribute))
		return 0;
	return XT_XML_FAIL(xml, node, "\"%s\" is only for %s; remove it", attribute, allowed_for);
}

static int refine(struct xt_xml *xml, const xmlNode *node, struct xt_member *member)
{
	bool is_integer = member->kind == XT_INTEGER;
	unsigned int show = member->show;
	unsigned int unit = member->unit;
	uint32_t bits = member->bits;
	uint32_t size = 0;

	if (refuse_attribute(xml, node, "bits", is_integer, "integers") ||
	    refuse_attribute(xml, node, "show", is_integer, "integers") ||
	    refuse_attribute(xml, node, "unit", is_integer || member->kind == XT_FLOAT,
			     "numbers") ||
	    refuse_attribute(xml, node, "size", member->kind == XT_STRING, "strings") ||
	    xt_xml_get_number(xml, node, "bits", 1, member->width ? member->width : 32, &bits) ||
	    xt_xml_get_number(xml, node, "size", 1, XT_MAX_EVENT_BYTES, &size) ||
	    xt_xml_get_choice(xml, node, "show", xt_show_words, XT_SHOW_COUNT, &show) ||
	    xt_xml_get_choice(xml, node, "unit", xt_unit_words, XT_UNIT_COUNT, &unit) ||
	    xt_xml_get_text(xml, node, "doc", &member->doc))
		return -EINVAL;

	member->show = show;
	member->unit = unit;
	if (bits) {
		/* An odd width stays free of any unit. */
		if (member->bits == member->width && member->bits)
			member->width = bits;
		member->bits = bits;
		member->least_bits = bits;
	}
	if (size) {
		member->extent = XT_EXTENT_FIXED;
		member->count = size;
		member->least_bits = 8 * size;
		member->is_variable = false;
	}
	return 0;
}

int xt_load_type_use(struct xt_loader *loader, const xmlNode *node, const char *fallback,
		     struct xt_member *member)
{
	const char *name = fallback;

	if (xt_xml_get_text(&loader->xml, node, "type", &name))
		return -ENOMEM;
	if (!name)
		return xt_negative(xt_xml_require(&loader->xml, node, "type"));
	if (find_type(loader, node, name, member))
		return -EINVAL;
	member->name = NULL;
	member->name_len = 0;
	member->doc = NULL;
	return refine(&loader->xml, node, member);
}

static unsigned int count_value_bits(const struct xt_member *type)
{
	return type->bits ? type->bits : type->width ? type->width : 64;
}

bool xt_type_holds(const struct xt_member *type, uint64_t value, bool is_negative)
{
	uint64_t max = UINT64_MAX >> (64 - count_value_bits(type)) >> type->is_signed;

	return is_negative ? type->is_signed && ~value <= max : value <= max;
}

static int load_value(struct xt_xml *xml, const xmlNode *node, const struct xt_member *type,
		      struct xt_name *name)
{
	const char *text = "";
	bool is_negative = false;

	if (xt_xml_require(xml, node, "value") || xt_xml_get_text(xml, node, "value", &text))
		return -EINVAL;
	if (!xt_xml_parse_integer(text, &name->value, &is_negative))
		return XT_XML_FAIL(xml, node, "value=\"%.80s\" must be a number, such as 12 or 0xc",
				   text);
	if (!xt_type_holds(type, name->value, is_negative))
		return XT_XML_FAIL(xml, node, "%s does not fit %c%u; give the enum another type",
				   text, type->is_signed ? 's' : 'u', count_value_bits(type));
	return 0;
}

static int load_name(struct xt_xml *xml, xmlNode *node, const struct xt_member *type,
		     struct xt_name *name)
{
	bool is_flag = type->names->are_flags;
	uint32_t bit = 0;

	if (xt_xml_expect(xml, node, is_flag ? "name bit doc" : "name value doc", "") ||
	    xt_xml_require(xml, node, "name") || xt_xml_get_name(xml, node, false, &name->text) ||
	    xt_xml_get_text(xml, node, "doc", &name->doc))
		return -EINVAL;
	if (!is_flag)
		return load_value(xml, node, type, name);
	if (xt_xml_require(xml, node, "bit") ||
	    xt_xml_get_number(xml, node, "bit", 0, count_value_bits(type) - 1, &bit))
		return -EINVAL;
	name->value = (uint64_t)1 << bit;
	return 0;
}

static int compare_values(const void *first, const void *second)
{
	uint64_t a = ((const struct xt_name *)first)->value;
	uint64_t b = ((const struct xt_name *)second)->value;

	return XT_COMPARE(a, b);
}

/* Leaves the list in the order of values. */
static int refuse_repeats(struct xt_xml *xml, const xmlNode *node, struct xt_name *list,
			  size_t count)
{
	XT_SORT(list, count, xt_name_compare_texts);
	for (size_t i = 1; i < count; i++) {
		if (xt_name_compare_texts(&list[i - 1], &list[i]) == 0)
			return XT_XML_FAIL(xml, node,
					   "this <%s> has the name \"%s\" twice; rename one",
					   node->name, list[i].text);
	}
	XT_SORT(list, count, compare_values);
	for (size_t i = 1; i < count; i++) {
		if (list[i - 1].value == list[i].value)
			return XT_XML_FAIL(xml, node,
					   "\"%s\" and \"%s\" have the same value; remove one",
					   list[i - 1].text, list[i].text);
	}
	return 0;
}

int xt_load_named_values(struct xt_loader *loader, xmlNode *node, struct xt_member *type)
{
	struct xt_xml *xml = &loader->xml;
	bool are_flags = xt_xml_is(node, "flags");
	const char *child_name = are_flags ? "flag" : "value";
	size_t count = xt_xml_count_children(node);
	struct xt_names *names = xt_loader_allocate(loader, 1, sizeof(*names));
	struct xt_name *list = xt_loader_allocate(loader, count, sizeof(*list));

	if (!names || !list)
		return -ENOMEM;
	if (xt_xml_expect(xml, node, "name " XT_TYPE_ATTRIBUTES, child_name) ||
	    xt_load_type_use(loader, node, "u32", type) ||
	    xt_xml_get_name(xml, node, false, &names->type_name))
		return -EINVAL;
	if (type->kind != XT_INTEGER || (are_flags && type->is_signed))
		return XT_XML_FAIL(xml, node, "the type of <%s> must be an %sinteger, such as u32",
				   node->name, are_flags ? "unsigned " : "");
	if (!count)
		return XT_XML_FAIL(xml, node, "<%s> is empty; give it a <%s>", node->name,
				   child_name);

	names->are_flags = are_flags;
	names->list = list;
	type->names = names;
	for (xmlNode *child = xt_xml_first_child(node); child; child = xt_xml_next(child)) {
		if (load_name(xml, child, type, &list[names->count++]))
			return -EINVAL;
	}
	return refuse_repeats(xml, node, list, count);
}
