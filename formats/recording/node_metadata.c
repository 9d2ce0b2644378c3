#include "formats/recording/node_metadata.h"

#include <stdlib.h>

#include "formats/base/units.h"

int xt_node_metadata_add_class(struct xt_node_metadata *metadata, const char *name,
			       const char *fields, struct xt_error *err)
{
	struct xt_arena arena = { 0 };
	struct xt_class class;

	int result = xt_class_parse(&class, &arena, metadata->class_count, name, fields, err);
	if (result == 0) {
		metadata->class_count++;
		xt_class_describe(&metadata->xml_events, &class);
		xt_class_declare(&metadata->ctf_events, &class);
	}
	xt_arena_release(&arena);
	if (metadata->xml_events.len + metadata->ctf_events.len > XT_CLASSES_MAX_METADATA_BYTES)
		return XT_FAIL(err, EBADMSG, "limit",
			       "its events' descriptions pass the limit of %s; use fewer wildcards",
			       xt_format_size(XT_CLASSES_MAX_METADATA_BYTES).text);
	return metadata->xml_events.failed || metadata->ctf_events.failed ? XT_FAIL_MEMORY(err)
									  : result;
}

void xt_node_metadata_describe(const struct xt_node_metadata *metadata, size_t from,
			       struct xt_buffer *xml)
{
	xt_buffer_printf(xml, XT_CLASS_XML_BEGIN);
	if (from < metadata->xml_events.len)
		xt_buffer_add(xml, metadata->xml_events.data + from,
			      metadata->xml_events.len - from);
	xt_buffer_printf(xml, XT_CLASS_XML_END);
}

void xt_node_metadata_release(struct xt_node_metadata *metadata)
{
	xt_buffer_release(&metadata->xml_events);
	xt_buffer_release(&metadata->ctf_events);
	free(metadata->anchors);
	*metadata = (struct xt_node_metadata){ 0 };
}
