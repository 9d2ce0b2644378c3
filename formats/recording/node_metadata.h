/* What is known of a run's classes and clock, as it goes into files. */
#pragma once

#include "formats/ctf/anchor.h"
#include "formats/ctf/class.h"

/* Start it zeroed. */
struct xt_node_metadata {
	uint32_t class_count;
	struct xt_buffer xml_events;
	struct xt_buffer ctf_events;
	struct xt_anchor *anchors;
	size_t anchor_count;
};

/* Add the next class. Returns 0, -EBADMSG or -ENOMEM. */
int xt_node_metadata_add_class(struct xt_node_metadata *metadata, const char *name,
			       const char *fields, struct xt_error *err);

/* A whole events.xml, of the classes from byte @from of @xml_events on. */
void xt_node_metadata_describe(const struct xt_node_metadata *metadata, size_t from,
			       struct xt_buffer *xml);

void xt_node_metadata_release(struct xt_node_metadata *metadata);
