/* Loading a file: its types, and its events with their layouts. */
#include "formats/types/load.h"

#include <search.h>
#include <string.h>

#include "formats/base/hash_map.h"
#include "formats/base/typed_file.h"
#include "formats/types/loader.h"

#define CONDITIONS "id id-mask since before vendor bytes align doc"

enum {
	MAX_ID = 0x0fffffff,
};

struct file {
	struct xt_loader loader;
	bool is_packed;
	struct xt_event_set set;
	struct xt_member *types;
	struct xt_event_type *events;
	/* tsearch() trees. */
	void *type_names;
	void *event_names;
	struct xt_hash_map id_owners; /* the event that has each id and mask */
};

void *xt_loader_allocate(struct xt_loader *loader, size_t count, size_t element_size)
{
	void *space = xt_arena_allocate(&loader->schemas->arena, count, element_size);

	if (!space)
		(void)XT_FAIL_MEMORY(loader->xml.err);
	return space;
}

static int compare_event_names(const void *first, const void *second)
{
	return strcasecmp(((const struct xt_event_type *)first)->name,
			  ((const struct xt_event_type *)second)->name);
}

/* It takes the place of a type of the same name from an earlier file. */
static int offer_type(struct xt_loader *loader, const struct xt_member *type)
{
	const struct xt_member **place = tsearch(type, &loader->types, xt_compare_member_names);
	if (!place)
		return XT_FAIL_MEMORY(loader->xml.err);

	*place = type;
	return 0;
}

static int load_type(struct file *file, xmlNode *node)
{
	struct xt_loader *loader = &file->loader;
	struct xt_xml *xml = &loader->xml;
	struct xt_member *type = &file->types[file->set.type_count++];
	int result = 0;

	if (xt_xml_is(node, "struct"))
		result = xt_load_structure(loader, node, file->is_packed, type);
	else if (xt_xml_is(node, "typedef"))
		result = xt_xml_expect(xml, node, "name " XT_TYPE_ATTRIBUTES, "") ||
			 xt_load_type_use(loader, node, NULL, type);
	else
		result = xt_load_named_values(loader, node, type);
	if (result || xt_xml_require(xml, node, "name") ||
	    xt_xml_get_name(xml, node, false, &type->name))
		return -EINVAL;

	if (xt_xml_is(node, "struct"))
		type->type_name = type->name;

	struct xt_member **place = tsearch(type, &file->type_names, xt_compare_member_names);
	if (!place)
		return XT_FAIL_MEMORY(xml->err);
	if (*place != type || xt_is_basic_type(type->name))
		return XT_XML_FAIL(xml, node, "there is already a type \"%s\"; rename this one",
				   type->name);
	return offer_type(loader, type);
}

static int load_ids(struct xt_loader *loader, const xmlNode *node, struct xt_layout *layout)
{
	struct xt_xml_words words;

	if (xt_xml_get_words(&loader->xml, node, "id", &words))
		return -EINVAL;
	if (!words.count)
		return 0;

	uint32_t *ids = xt_loader_allocate(loader, words.count, sizeof(*ids));
	if (!ids)
		return -ENOMEM;
	for (size_t i = 0; i < words.count; i++) {
		uint64_t id = 0;
		bool is_negative = false;

		if (!xt_xml_parse_integer(words.list[i], &id, &is_negative) || id > MAX_ID)
			return XT_XML_FAIL(
				&loader->xml, node,
				"the id \"%.80s\" must be a number of up to 28 bits, such as 0x0100f001",
				words.list[i]);
		ids[i] = id;
	}
	layout->ids = ids;
	layout->id_count = words.count;
	return 0;
}

static int load_release(struct xt_xml *xml, const xmlNode *node, const char *attribute,
			uint32_t *release)
{
	const char *text = NULL;

	if (xt_xml_get_text(xml, node, attribute, &text))
		return -ENOMEM;
	return text && xt_parse_release(text, release, xml->err) ? xt_xml_locate(xml, node) : 0;
}

/* Change in @layout what @node says. */
static int load_conditions(struct xt_loader *loader, const xmlNode *node, struct xt_layout *layout)
{
	struct xt_xml *xml = &loader->xml;
	unsigned int vendor = layout->vendor;

	if (load_ids(loader, node, layout) ||
	    xt_xml_get_number(xml, node, "id-mask", 0, MAX_ID, &layout->id_mask) ||
	    load_release(xml, node, "since", &layout->since) ||
	    load_release(xml, node, "before", &layout->before) ||
	    xt_xml_get_choice(xml, node, "vendor", xt_vendor_words, XT_VENDOR_COUNT, &vendor) ||
	    xt_xml_get_number(xml, node, "bytes", 0, XT_MAX_EVENT_BYTES, &layout->bytes))
		return -EINVAL;
	layout->vendor = vendor;
	layout->has_bytes |= xt_xml_has(node, "bytes");
	if (layout->before && layout->before <= layout->since)
		return XT_XML_FAIL(xml, node, "no release is both \"since\" and \"before\" these");
	return 0;
}

static int claim_ids(struct file *file, const xmlNode *node, struct xt_event_type *event,
		     const struct xt_layout *layout)
{
	struct xt_xml *xml = &file->loader.xml;

	if (!layout->id_count && !file->loader.schemas->is_for_programs)
		return XT_XML_FAIL(
			xml, node,
			"<%s> needs the attribute \"id\", unless it is for `xentrail-gen header`",
			node->name);
	for (size_t i = 0; i < layout->id_count; i++) {
		struct xt_hash_key key =
			XT_HASH_KEY(layout->ids[i] & ~layout->id_mask, layout->id_mask);
		const union xt_hash_value *found = xt_hash_map_find(&file->id_owners, key);
		const struct xt_event_type *owner = found ? found->pointer : event;

		if (!found && !xt_hash_map_add(&file->id_owners, key,
					       (union xt_hash_value){ .pointer = event }))
			return XT_FAIL_MEMORY(xml->err);
		if (owner != event)
			return XT_XML_FAIL(
				xml, node,
				"\"%s\" already has the id %#x; for two forms of one event, use <layout>",
				owner->name, layout->ids[i]);
	}
	return 0;
}

static int load_layouts(struct file *file, xmlNode *node, struct xt_event_type *event,
			bool has_layouts)
{
	struct xt_loader *loader = &file->loader;
	size_t count = has_layouts ? xt_xml_count_children(node) : 1;
	struct xt_layout *layouts = xt_loader_allocate(loader, count, sizeof(*layouts));
	struct xt_layout shared = { 0 };
	bool is_packed = file->is_packed;

	if (!layouts)
		return -ENOMEM;
	if (count > XT_MAX_LAYOUTS)
		return XT_XML_FAIL(&loader->xml, node, "this has more than the limit of %d layouts",
				   XT_MAX_LAYOUTS);
	if (load_conditions(loader, node, &shared) || xt_load_alignment(loader, node, &is_packed))
		return -EINVAL;

	event->layouts = layouts;
	for (xmlNode *own = has_layouts ? xt_xml_first_child(node) : node;
	     event->layout_count < count; own = xt_xml_next(own)) {
		struct xt_layout *layout = &layouts[event->layout_count++];

		*layout = shared;
		if (has_layouts &&
		    (xt_xml_expect(&loader->xml, own, CONDITIONS, XT_MEMBER_ELEMENTS) ||
		     load_conditions(loader, own, layout)))
			return -EINVAL;
		if (claim_ids(file, own, event, layout) ||
		    xt_load_structure(loader, own, is_packed, &layout->payload))
			return -EINVAL;
		if (!has_layouts)
			layout->payload.doc = NULL;
	}
	return 0;
}

static int load_event(struct file *file, xmlNode *node)
{
	struct xt_xml *xml = &file->loader.xml;
	struct xt_event_type *event = &file->events[file->set.event_count++];
	xmlNode *first = xt_xml_first_child(node);
	bool has_layouts = first && xt_xml_is(first, "layout");

	if (xt_xml_expect(xml, node, "name " CONDITIONS, "layout " XT_MEMBER_ELEMENTS) ||
	    xt_xml_require(xml, node, "name") || xt_xml_get_name(xml, node, true, &event->name) ||
	    xt_xml_get_text(xml, node, "doc", &event->doc))
		return -EINVAL;
	for (xmlNode *child = first; child; child = xt_xml_next(child)) {
		if (xt_xml_is(child, "layout") != has_layouts)
			return XT_XML_FAIL(
				xml, child,
				"an event has either members or layouts; put the members in a <layout>");
	}

	struct xt_event_type **place = tsearch(event, &file->event_names, compare_event_names);
	if (!place)
		return XT_FAIL_MEMORY(xml->err);
	if (*place != event)
		return XT_XML_FAIL(xml, node,
				   "there is already an event \"%s\"; rename one, or use <layout>",
				   event->name);
	return load_layouts(file, node, event, has_layouts);
}

static int check_root(struct file *file, xmlNode *root)
{
	struct xt_xml *xml = &file->loader.xml;
	const char *version = "";

	if (!xt_xml_is(root, "events"))
		return XT_XML_FAIL(xml, root,
				   "a description begins with <events version=\"1\">, not <%s>",
				   root->name);
	if (xt_xml_get_text(xml, root, "version", &version))
		return -ENOMEM;
	if (strcmp(version, "1") != 0)
		return XT_XML_FAIL(
			xml, root,
			"this xentrail reads version 1 of the language; write version=\"1\", or use a later xentrail");
	if (xt_xml_expect(xml, root, "version align doc", "event enum flags struct typedef"))
		return -EINVAL;
	return xt_load_alignment(&file->loader, root, &file->is_packed);
}

static int load_root(struct file *file, xmlNode *root)
{
	struct xt_loader *loader = &file->loader;
	struct xt_schema_registry *schemas = loader->schemas;
	size_t count = xt_xml_count_children(root);
	int result = check_root(file, root);

	for (size_t set = 0; set < schemas->set_count; set++) {
		for (size_t i = 0; result == 0 && i < schemas->sets[set].type_count; i++)
			result = offer_type(loader, &schemas->sets[set].types[i]);
	}
	if (result)
		return result;

	file->types = xt_loader_allocate(loader, count, sizeof(*file->types));
	file->events = xt_loader_allocate(loader, count, sizeof(*file->events));
	if (!file->types || !file->events)
		return -ENOMEM;
	file->set = (struct xt_event_set){ .types = file->types, .events = file->events };
	for (xmlNode *node = xt_xml_first_child(root); node; node = xt_xml_next(node)) {
		result = xt_xml_is(node, "event") ? load_event(file, node) : load_type(file, node);
		if (result)
			return result;
	}
	return xt_schema_registry_add(schemas, &file->set) ? XT_FAIL_MEMORY(loader->xml.err) : 0;
}

int xt_schema_registry_load(struct xt_schema_registry *schemas, const char *name,
			    struct xt_span xml, struct xt_error *err)
{
	struct file file = { .loader = { .xml = { name, &schemas->arena, err },
					 .schemas = schemas } };

	int result = xt_xml_parse(&file.loader.xml, xml);
	if (result == 0)
		result = load_root(&file, file.loader.xml.root);
	tdestroy(file.loader.types, xt_arena_keep);
	tdestroy(file.type_names, xt_arena_keep);
	tdestroy(file.event_names, xt_arena_keep);
	xt_hash_map_release(&file.id_owners);
	xt_xml_release(&file.loader.xml);
	return result;
}

int xt_schema_registry_load_file(struct xt_schema_registry *schemas, const char *path,
				 struct xt_error *err)
{
	struct xt_buffer contents = { 0 };

	int result = xt_typed_file_read(path, &contents, err);
	if (result == 0)
		result = xt_schema_registry_load(schemas, path, xt_buffer_borrow(&contents), err);
	xt_buffer_release(&contents);
	return result;
}
