/*
 * A node's classes, in a schema registry
 *
 * Each node numbers its own classes from 0, so they are given ids that nothing else has. Nodes
 * whose descriptions are the same text share them. A class that is named like Xen's events gets
 * "node." in front, so that a guest cannot speak for the hypervisor.
 */
#pragma once

#include "formats/types/schema_registry.h"

enum {
	/* In each of those ids. Xen has no such class. */
	XT_NODE_CLASS = 0x06000000,
};

struct xt_node_classes {
	size_t count;
	const struct xt_layout *const *layouts; /* by class; each has one id, or is NULL */
	const struct xt_layout **space; /* the same, once they are a node's own and can grow */
	/* The guest's context switch, which tells which thread runs. Its id is 0 if it has none. */
	uint32_t switch_id;
	uint16_t switch_class;
	uint64_t digest; /* of their first description */
};

/* Fill in the schema registry, which owns all that is made, and zero the rest. */
struct xt_node_catalog {
	struct xt_schema_registry *schemas;
	struct xt_node_description *descriptions;
	uint32_t ids_used;
	uint64_t long_bytes; /* of those descriptions that are longer than usual */
};

/* @xml is as formats/ctf/class.h writes it, and @name is for messages. */
int xt_node_catalog_load(struct xt_node_catalog *catalog, const char *name, struct xt_span xml,
			 struct xt_node_classes *classes, struct xt_error *err);

/* Add those of @xml to @classes. */
int xt_node_catalog_extend(struct xt_node_catalog *catalog, const char *name, struct xt_span xml,
			   struct xt_node_classes *classes, struct xt_error *err);
