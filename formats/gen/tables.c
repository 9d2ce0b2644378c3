/* Descriptions as constant C tables, so that starting a command parses no XML. */
#include <inttypes.h>

#include "formats/base/hash_map.h"
#include "formats/gen/gen.h"

struct writer {
	struct xt_buffer *out;
	struct xt_hash_map numbers; /* by address, since all uses of a type share its tables */
};

/* Returns 0 if the table at @address has not been written. */
static unsigned int find_table(struct writer *writer, const void *address)
{
	const union xt_hash_value *found =
		xt_hash_map_find(&writer->numbers, XT_HASH_KEY((uintptr_t)address));

	return found ? found->number : 0;
}

static void begin_table(struct writer *writer, const char *type, const void *address)
{
	union xt_hash_value next = { writer->numbers.count + 1 };

	writer->out->failed |=
		!xt_hash_map_add(&writer->numbers, XT_HASH_KEY((uintptr_t)address), next);
	xt_buffer_printf(writer->out, "\nstatic const %s table%" PRIu64 "[] = {\n", type,
			 next.number);
}

static void end_table(struct writer *writer)
{
	xt_buffer_printf(writer->out, "};\n");
}

static void set_text(struct writer *writer, const char *field, const char *text)
{
	if (!text)
		return;
	xt_buffer_printf(writer->out, " .%s = \"", field);
	for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
		if (*at < ' ' || *at > '~' || strchr("\"\\?", *at))
			xt_buffer_printf(writer->out, "\\%03o", *at);
		else
			xt_buffer_add(writer->out, at, 1);
	}
	xt_buffer_printf(writer->out, "\",");
}

static void set_number(struct writer *writer, const char *field, uint64_t number)
{
	if (number)
		xt_buffer_printf(writer->out, " .%s = %" PRIu64 "U,", field, number);
}

static void set_table(struct writer *writer, const char *field, const void *address)
{
	unsigned int number = find_table(writer, address);

	if (number)
		xt_buffer_printf(writer->out, " .%s = table%u,", field, number);
}

#define SET_TEXT(structure, field) set_text(writer, #field, (structure)->field)
#define SET_NUMBER(structure, field) set_number(writer, #field, (structure)->field)
#define SET_TABLE(structure, field) set_table(writer, #field, (structure)->field)

static void write_names(struct writer *writer, const struct xt_names *names)
{
	if (!names || find_table(writer, names))
		return;
	begin_table(writer, "struct xt_name", names->list);
	for (size_t i = 0; i < names->count; i++) {
		xt_buffer_printf(writer->out, "\t{");
		SET_TEXT(&names->list[i], text);
		SET_NUMBER(&names->list[i], value);
		SET_TEXT(&names->list[i], doc);
		xt_buffer_printf(writer->out, " },\n");
	}
	end_table(writer);

	begin_table(writer, "struct xt_names", names);
	xt_buffer_printf(writer->out, "\t{");
	SET_TEXT(names, type_name);
	SET_NUMBER(names, are_flags);
	SET_NUMBER(names, count);
	SET_TABLE(names, list);
	xt_buffer_printf(writer->out, " },\n");
	end_table(writer);
}

static void write_member(struct writer *writer, const struct xt_member *member)
{
	xt_buffer_printf(writer->out, "{ .alignments = { %u, %u },", member->alignments[0],
			 member->alignments[1]);
	SET_TEXT(member, name);
	SET_TEXT(member, doc);
	SET_NUMBER(member, kind);
	SET_NUMBER(member, show);
	SET_NUMBER(member, unit);
	SET_NUMBER(member, extent);
	SET_NUMBER(member, name_len);
	SET_NUMBER(member, is_signed);
	SET_NUMBER(member, is_hidden);
	SET_NUMBER(member, is_packed);
	SET_NUMBER(member, is_in_id);
	SET_NUMBER(member, id_shift);
	SET_NUMBER(member, width);
	SET_NUMBER(member, bits);
	SET_NUMBER(member, slot);
	SET_NUMBER(member, source.levels_up);
	SET_NUMBER(member, source.slot);
	SET_NUMBER(member, count);
	SET_NUMBER(member, member_count);
	SET_TABLE(member, members);
	SET_TABLE(member, names);
	SET_NUMBER(member, tag_count);
	SET_TABLE(member, tags);
	SET_NUMBER(member, is_variable);
	SET_NUMBER(member, depth);
	SET_NUMBER(member, total_members);
	SET_NUMBER(member, least_bits);
	xt_buffer_printf(writer->out, " },\n");
}

/* The tables that @member points to. */
static void write_below(struct writer *writer, const struct xt_member *member)
{
	write_names(writer, member->names);
	if (member->tag_count && !find_table(writer, member->tags)) {
		begin_table(writer, "uint64_t", member->tags);
		for (size_t i = 0; i < member->tag_count; i++)
			xt_buffer_printf(writer->out, "\t%" PRIu64 "U,\n", member->tags[i]);
		end_table(writer);
	}
	if (!member->member_count || find_table(writer, member->members))
		return;

	for (size_t i = 0; i < member->member_count; i++)
		write_below(writer, &member->members[i]);
	begin_table(writer, "struct xt_member", member->members);
	for (size_t i = 0; i < member->member_count; i++) {
		xt_buffer_printf(writer->out, "\t");
		write_member(writer, &member->members[i]);
	}
	end_table(writer);
}

static void write_layouts(struct writer *writer, const struct xt_event_type *event)
{
	XT_EACH (layout, event->layouts, event->layout_count) {
		write_below(writer, &layout->payload);
		if (find_table(writer, layout->ids))
			continue;
		begin_table(writer, "uint32_t", layout->ids);
		for (size_t k = 0; k < layout->id_count; k++)
			xt_buffer_printf(writer->out, "\t%#x,\n", layout->ids[k]);
		end_table(writer);
	}

	begin_table(writer, "struct xt_layout", event->layouts);
	XT_EACH (layout, event->layouts, event->layout_count) {
		xt_buffer_printf(writer->out, "\t{");
		SET_NUMBER(layout, id_count);
		SET_TABLE(layout, ids);
		SET_NUMBER(layout, id_mask);
		SET_NUMBER(layout, since);
		SET_NUMBER(layout, before);
		SET_NUMBER(layout, vendor);
		SET_NUMBER(layout, has_bytes);
		SET_NUMBER(layout, bytes);
		xt_buffer_printf(writer->out, " .payload = ");
		write_member(writer, &layout->payload);
		xt_buffer_printf(writer->out, "\t},\n");
	}
	end_table(writer);
}

/* The lists end with an entry that is not counted, since C has no empty ones. */
static size_t write_types(struct writer *writer, const struct xt_schema_registry *schemas)
{
	size_t count = 0;

	for (size_t set = 0; set < schemas->set_count; set++) {
		for (size_t i = 0; i < schemas->sets[set].type_count; i++)
			write_below(writer, &schemas->sets[set].types[i]);
	}
	xt_buffer_printf(writer->out, "\nstatic const struct xt_member types[] = {\n");
	for (size_t set = 0; set < schemas->set_count; set++) {
		for (size_t i = 0; i < schemas->sets[set].type_count; i++, count++) {
			xt_buffer_printf(writer->out, "\t");
			write_member(writer, &schemas->sets[set].types[i]);
		}
	}
	xt_buffer_printf(writer->out, "\t{ 0 },\n};\n");
	return count;
}

static size_t write_events(struct writer *writer, const struct xt_schema_registry *schemas)
{
	const struct xt_event_type *event;
	size_t count = 0;

	for (size_t position = 0; (event = xt_schema_registry_next_event(schemas, &position));)
		write_layouts(writer, event);
	xt_buffer_printf(writer->out, "\nstatic const struct xt_event_type events[] = {\n");
	for (size_t position = 0; (event = xt_schema_registry_next_event(schemas, &position));
	     count++) {
		xt_buffer_printf(writer->out, "\t{");
		SET_TEXT(event, name);
		SET_TEXT(event, doc);
		SET_NUMBER(event, layout_count);
		SET_TABLE(event, layouts);
		xt_buffer_printf(writer->out, " },\n");
	}
	xt_buffer_printf(writer->out, "\t{ 0 },\n};\n");
	return count;
}

void xt_gen_tables(const struct xt_schema_registry *schemas, struct xt_buffer *out)
{
	struct writer writer = { .out = out };

	xt_buffer_printf(out, "/* Made by `xentrail-gen tables`. Edit the XML instead. */\n"
			      "#include \"formats/types/types.h\"\n");
	size_t type_count = write_types(&writer, schemas);
	size_t event_count = write_events(&writer, schemas);
	xt_buffer_printf(
		out, "\nconst struct xt_event_set xt_xen_events = { %zu, types, %zu, events };\n",
		type_count, event_count);
	xt_hash_map_release(&writer.numbers);
}
