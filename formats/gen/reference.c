/* Descriptions as a reference in Markdown. */
#include <inttypes.h>

#include "formats/base/text.h"
#include "formats/gen/gen.h"

static void write_members(struct xt_buffer *out, const struct xt_member *whole);

/* A description's author chose the text, and it must not become markup. */
static void write_doc(struct xt_buffer *out, const char *before, const char *doc)
{
	if (!doc)
		return;
	xt_buffer_printf(out, "%s", before);
	while (*doc) {
		size_t len = strcspn(doc, "\\`*[]<>|&");

		xt_text_escape(out, doc, len, XT_TEXT_FOR_TERMINAL);
		doc += len;
		if (*doc)
			xt_buffer_printf(out, "\\%c", *doc++);
	}
}

static void write_number(struct xt_buffer *out, uint64_t number, bool is_signed)
{
	if (is_signed)
		xt_buffer_printf(out, "%" PRId64, (int64_t)number);
	else
		xt_buffer_printf(out, number > UINT16_MAX ? "%#" PRIx64 : "%" PRIu64, number);
}

static void write_cases(struct xt_buffer *out, const struct xt_member *member)
{
	for (size_t i = 0; i < member->member_count; i++) {
		const struct xt_member *choice = &member->members[i];

		xt_buffer_printf(out, "%s%s", i ? "; " : "{ ", choice->tag_count ? "for" : "else");
		for (size_t k = 0; k < choice->tag_count; k++) {
			const struct xt_name *name =
				member->names ? xt_names_find(member->names, choice->tags[k])
					      : NULL;

			xt_buffer_printf(out, "%s%s", k ? " or " : " ", name ? name->text : "");
			if (!name)
				write_number(out, choice->tags[k], member->is_signed);
		}
		xt_buffer_printf(out, ": ");
		write_members(out, choice);
	}
	xt_buffer_printf(out, " }");
}

static void write_number_type(struct xt_buffer *out, const struct xt_member *member)
{
	unsigned int bits = member->bits ? member->bits : member->width;
	const char *letter = member->kind == XT_FLOAT ? "f" : member->is_signed ? "s" : "u";

	if (member->names)
		xt_buffer_printf(out, "%s", member->names->type_name);
	else if (member->show != XT_SHOW_DECIMAL && member->show != XT_SHOW_HEX)
		xt_buffer_printf(out, "%s", xt_show_words[member->show]);
	else if (bits)
		xt_buffer_printf(out, "%s%u", letter, bits);
	else
		xt_buffer_printf(out, "%s", member->is_signed ? "long" : "ulong");
	if (member->unit)
		xt_buffer_printf(out, " %s", xt_unit_words[member->unit]);
}

static void write_type(struct xt_buffer *out, const struct xt_member *member)
{
	if (member->kind == XT_STRING) {
		xt_buffer_printf(out, "string");
	} else if (member->kind == XT_UNION) {
		write_cases(out, member);
	} else if (member->kind == XT_STRUCT) {
		xt_buffer_printf(out, "{ ");
		write_members(out, member);
		xt_buffer_printf(out, " }");
	} else if (member->kind == XT_ARRAY) {
		if (member->count)
			xt_buffer_printf(out, "%u of ", member->count);
		else
			xt_buffer_printf(out, "list of ");
		write_type(out, member->members);
	} else {
		write_number_type(out, member);
	}
}

static void write_members(struct xt_buffer *out, const struct xt_member *whole)
{
	size_t shown = 0;

	XT_EACH (member, whole->members, whole->member_count) {
		if (member->kind == XT_PADDING || member->is_hidden)
			continue;
		xt_buffer_printf(out, "%s", shown++ ? ", " : "");
		if (member->name)
			xt_buffer_printf(out, "`%s` ", member->name);
		write_type(out, member);
		write_doc(out, " (", member->doc);
		xt_buffer_printf(out, "%s", member->doc ? ")" : "");
	}
	if (!shown)
		xt_buffer_printf(out, "no fields");
}

static void write_layout(struct xt_buffer *out, const struct xt_layout *layout)
{
	xt_buffer_printf(out, "-");
	for (size_t i = 0; i < layout->id_count; i++)
		xt_buffer_printf(out, " %#x", layout->ids[i]);
	if (layout->id_mask)
		xt_buffer_printf(out, " with any of %#x", layout->id_mask);
	if (layout->since)
		xt_buffer_printf(out, ", since %u.%u", layout->since >> 16, layout->since & 0xffff);
	if (layout->before)
		xt_buffer_printf(out, ", before %u.%u", layout->before >> 16,
				 layout->before & 0xffff);
	if (layout->vendor)
		xt_buffer_printf(out, ", on %s", layout->vendor == XT_VENDOR_AMD ? "AMD" : "Intel");
	if (layout->has_bytes)
		xt_buffer_printf(out, ", of %u bytes", layout->bytes);
	xt_buffer_printf(out, ": ");
	write_members(out, &layout->payload);
	write_doc(out, ". ", layout->payload.doc);
	xt_buffer_printf(out, "\n");
}

static void write_events(struct xt_buffer *out, const struct xt_schema_registry *schemas)
{
	const struct xt_event_type *event;
	const char *previous = "";

	for (size_t position = 0; (event = xt_schema_registry_next_event(schemas, &position));) {
		size_t class_len = strcspn(event->name, ".");

		if (strcspn(previous, ".") != class_len ||
		    memcmp(previous, event->name, class_len) != 0)
			xt_buffer_printf(out, "\n## %.*s\n", (int)class_len, event->name);
		previous = event->name;
		xt_buffer_printf(out, "\n**`%s`**", event->name);
		write_doc(out, " ", event->doc);
		xt_buffer_printf(out, "\n");
		for (size_t i = 0; i < event->layout_count; i++)
			write_layout(out, &event->layouts[i]);
	}
}

static void write_names(struct xt_buffer *out, const struct xt_member *type)
{
	const struct xt_names *names = type->names;

	xt_buffer_printf(out, "\n**%s**%s", type->name, names->are_flags ? " (bits)" : "");
	write_doc(out, " ", type->doc);
	for (size_t i = 0; i < names->count; i++) {
		const struct xt_name *name = &names->list[i];

		xt_buffer_printf(out, "%s", i ? ", " : "\n- ");
		write_number(out,
			     names->are_flags ? (uint64_t)__builtin_ctzll(name->value)
					      : name->value,
			     type->is_signed);
		xt_buffer_printf(out, " `%s`", name->text);
		write_doc(out, " (", name->doc);
		xt_buffer_printf(out, "%s", name->doc ? ")" : "");
	}
	xt_buffer_printf(out, "\n");
}

void xt_gen_reference(const struct xt_schema_registry *schemas, struct xt_buffer *out)
{
	const char *heading = "\n## Names of values\n";

	xt_buffer_printf(
		out,
		"# Event reference\n\n"
		"Made by `xentrail-gen reference`. Under each event are its layouts, in the order in which they\n"
		"are tried: the ids, what else must hold, and the fields with their types.\n");
	write_events(out, schemas);
	for (size_t set = 0; set < schemas->set_count; set++) {
		for (size_t i = 0; i < schemas->sets[set].type_count; i++) {
			const struct xt_member *type = &schemas->sets[set].types[i];

			if (!type->names || strcmp(type->names->type_name, type->name) != 0)
				continue;
			xt_buffer_printf(out, "%s", heading);
			heading = "";
			write_names(out, type);
		}
	}
}
