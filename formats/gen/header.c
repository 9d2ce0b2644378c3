/* A header of tracepoints: its types, its provider, and the functions of each event. */
#include "formats/gen/header.h"
#include "formats/base/hash.h"

#include <inttypes.h>

#include "formats/ctf/class.h"

enum {
	TEXT_LINE_BYTES = 88,
};

struct parts {
	struct xt_buffer table;
	struct xt_buffer functions;
	size_t event_count;
	uint64_t hash; /* names the provider, which two different headers must not share */
};

static const char *name_in_c(struct xt_header *header, const char *event)
{
	char *name = (char *)xt_header_text(header, "%s", event);

	for (char *dot = name; (dot = strchr(dot, '.'));)
		*dot = '_';
	return name;
}

static void check_event(struct xt_header *header, const struct xt_event_type *event,
			const char *fields)
{
	const struct xt_layout *layout = event->layouts;
	struct xt_class class;
	struct xt_error err;

	if (event->layout_count != 1 || layout->since || layout->before || layout->vendor)
		xt_header_refuse(
			header,
			"layouts, releases and vendors are for Xen's events; use a <union>");
	if (xt_class_name_is_reserved(event->name))
		xt_header_refuse(header, "probes' events begin like this; choose another name");
	if (xt_class_parse(
		    &class, &header->arena, 0, event->name,
		    xt_header_text(header, XT_COMMON_FIELDS "%s%s", *fields ? " " : "", fields),
		    &err))
		xt_header_refuse(header, "%.480s", err.text);
}

static void add_to_table(struct xt_header *header, struct parts *parts,
			 const struct xt_event_type *event)
{
	struct xt_buffer text = { 0 };

	xt_header_add_fields(header, &event->layouts->payload, true, &text);

	const char *fields = xt_buffer_borrow_text(&text);
	size_t at = 0;
	check_event(header, event, fields);
	parts->hash = xt_fnv1a(parts->hash, event->name, strlen(event->name) + 1);
	parts->hash = xt_fnv1a(parts->hash, fields, strlen(fields) + 1);
	xt_buffer_printf(&parts->table, "\t{ NULL, \"%s\",", event->name);
	do
		xt_buffer_printf(&parts->table, "\n\t  \"%.*s\"", TEXT_LINE_BYTES, fields + at);
	while (!text.failed && (at += TEXT_LINE_BYTES) < text.len);
	xt_buffer_printf(&parts->table, " },\n");
	parts->table.failed |= text.failed;
	xt_buffer_release(&text);
}

/* @arguments begin with a comma, unless there are none. */
static void add_writer(struct xt_buffer *out, const char *name, const char *own_parameters,
		       const char *arguments, const char *event)
{
	xt_buffer_printf(
		out,
		"XENTRAIL_OUT_OF_LINE void xentrail_write_%s(%s)\n"
		"{\n"
		"\tstruct xentrail_pen xt_measure = xentrail_pen_to_measure();\n"
		"\tstruct xentrail_write xt_write;\n\n"
		"\txentrail_fill_%s(&xt_measure%s);\n"
		"\tfor (void *xt_room = xentrail_begin(&xt_write, %s, xt_measure.used); xt_room;) {\n"
		"\t\tstruct xentrail_pen xt_pen = xentrail_pen_to_write(xt_room, xt_measure.used);\n\n"
		"\t\txentrail_fill_%s(&xt_pen%s);\n"
		"\t\txt_room = xentrail_next(&xt_write, xt_pen.used == xt_measure.used);\n"
		"\t}\n"
		"}\n\n",
		name, own_parameters, name, arguments, event, name, arguments);
}

static void add_functions(struct xt_header *header, const struct xt_event_type *event,
			  const char *entry, struct xt_buffer *out)
{
	const struct xt_member *payload = &event->layouts->payload;
	const char *name = name_in_c(header, event->name);
	struct xt_buffer parameters = { 0 };
	struct xt_buffer arguments = { 0 };

	xt_header_claim(header, xt_header_text(header, "trace_%s", name), event);
	xt_header_claim(header, xt_header_text(header, "trace_%s_enabled", name), event);
	xt_header_add_parameters(header, payload, name, &parameters, &arguments);

	const char *later = xt_buffer_borrow_text(&parameters);
	const char *passed = xt_buffer_borrow_text(&arguments);
	const char *own = *later ? later + strlen(", ") : "void";
	xt_buffer_printf(
		out, "XENTRAIL_INLINE void xentrail_fill_%s(struct xentrail_pen *xt_pen%s)\n{\n",
		name, later);
	xt_header_add_fill(header, payload, out);
	xt_buffer_printf(out, "}\n\n");
	add_writer(out, name, own, passed, entry);
	xt_buffer_printf(out,
			 "XENTRAIL_INLINE bool trace_%s_enabled(void)\n"
			 "{\n\treturn xentrail_is_enabled(%s);\n}\n\n",
			 name, entry);
	xt_header_add_comment(out, event->doc, "", "\n");
	xt_buffer_printf(out,
			 "XENTRAIL_INLINE void trace_%s(%s)\n"
			 "{\n\tif (xentrail_is_enabled(%s))\n\t\txentrail_write_%s(%s);\n}\n\n",
			 name, own, entry, name, *passed ? passed + strlen(", ") : "");
	out->failed |= parameters.failed || arguments.failed;
	xt_buffer_release(&arguments);
	xt_buffer_release(&parameters);
}

static void define_types(struct xt_header *header, const struct xt_event_set *set)
{
	XT_EACH (type, set->types, set->type_count) {
		if (type->kind == XT_INTEGER && type->names)
			xt_header_define_names(header, type);
		else if (type->kind == XT_STRUCT)
			xt_header_define_structure(header, type, type->name);
	}
}

static void add_provider(struct xt_buffer *out, const char *id, struct parts *parts)
{
	xt_buffer_printf(out,
			 "XENTRAIL_ONCE struct xentrail_event xentrail_events_%s[] = {\n%s};\n\n"
			 "XENTRAIL_ONCE struct xentrail_provider xentrail_provider_%s = {\n"
			 "\t1, %zu, xentrail_events_%s, { 0, 0 }, NULL\n};\n\n"
			 "XENTRAIL_FIRST void xentrail_add_%s(void)\n"
			 "{\n\txentrail_register(&xentrail_provider_%s);\n}\n\n"
			 "XENTRAIL_LAST void xentrail_remove_%s(void)\n"
			 "{\n\txentrail_unregister(&xentrail_provider_%s);\n}\n\n",
			 id, xt_buffer_borrow_text(&parts->table), id, parts->event_count, id, id,
			 id, id, id);
}

int xt_gen_header(const struct xt_schema_registry *schemas, const char *prefix,
		  struct xt_buffer *out, struct xt_error *err)
{
	struct xt_header header = { prefix, .err = err };
	struct parts parts = { .hash = XT_FNV1A_START };
	const struct xt_event_type *event;

	for (size_t i = 0; i < schemas->set_count; i++)
		define_types(&header, &schemas->sets[i]);
	for (size_t position = 0; (event = xt_schema_registry_next_event(schemas, &position));) {
		header.event = event->name;
		add_to_table(&header, &parts, event);
	}

	const char *id = xt_header_text(&header, "%s_%016" PRIx64, prefix, parts.hash);
	for (size_t position = 0;
	     !header.result && (event = xt_schema_registry_next_event(schemas, &position));) {
		header.event = event->name;
		add_functions(&header, event,
			      xt_header_text(&header, "&xentrail_events_%s[%zu]", id,
					     parts.event_count++),
			      &parts.functions);
	}
	if (!parts.event_count)
		xt_header_refuse(&header, "there is no <event> to make a tracepoint of");

	xt_buffer_printf(
		out,
		"/* Written by `xentrail-gen header`. Change the description, and not this. */\n"
		"#ifndef XENTRAIL_HEADER_%s\n#define XENTRAIL_HEADER_%s\n\n"
		"#include <xentrail/tracepoint.h>\n\n%s",
		id, id, xt_buffer_borrow_text(&header.types));
	add_provider(out, id, &parts);
	xt_buffer_printf(out, "%s#endif\n", xt_buffer_borrow_text(&parts.functions));
	out->failed |= header.types.failed || parts.table.failed || parts.functions.failed;

	int result = header.result;
	xt_buffer_release(&parts.functions);
	xt_buffer_release(&parts.table);
	xt_header_release(&header);
	return result;
}
