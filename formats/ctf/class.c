#include "formats/ctf/class.h"

#include <stdio.h>
#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define WORD LETTERS "0123456789_"

static const struct xt_class_type types[] = {
	{ "u8", XT_INTEGER, 1 },
	{ "u16", XT_INTEGER, 2 },
	{ "u32", XT_INTEGER, 4 },
	{ "u64", XT_INTEGER, 8 },
	{ "s8", XT_INTEGER, 1, true },
	{ "s16", XT_INTEGER, 2, true },
	{ "s32", XT_INTEGER, 4, true },
	{ "s64", XT_INTEGER, 8, true },
	{ "x8", XT_INTEGER, 1, false, XT_SHOW_HEX },
	{ "x16", XT_INTEGER, 2, false, XT_SHOW_HEX },
	{ "x32", XT_INTEGER, 4, false, XT_SHOW_HEX },
	{ "x64", XT_INTEGER, 8, false, XT_SHOW_HEX },
	{ "address", XT_INTEGER, 8, false, XT_SHOW_ADDRESS },
	{ "string", XT_STRING },
	{ "bytes", XT_ARRAY },
};

const struct xt_class_type *xt_class_find_type(const char *name)
{
	for (size_t i = 0; i < XT_COUNT(types); i++) {
		if (strcmp(types[i].name, name) == 0)
			return &types[i];
	}
	return NULL;
}

static bool is_class_name(const char *name)
{
	size_t len = strspn(name, WORD ".");

	return strspn(name, LETTERS) && !name[len] && len <= XT_MAX_NAME_BYTES &&
	       name[len - 1] != '.' && !strstr(name, "..");
}

static bool take_field(struct xt_class *class, const char **text)
{
	struct xt_class_field *field = &class->fields[class->field_count];
	size_t name_len = strspn(*text, WORD);
	char type[16];

	if (class->field_count == XT_CLASS_MAX_FIELDS || !strspn(*text, LETTERS) ||
	    name_len > XT_MAX_NAME_BYTES || (*text)[name_len] != ':')
		return false;
	snprintf(field->name, sizeof(field->name), "%.*s", (int)name_len, *text);
	*text += name_len + 1;

	size_t type_len = strcspn(*text, " ");
	snprintf(type, sizeof(type), "%.*s", (int)type_len, *text);
	*text += type_len;
	field->type = xt_class_find_type(type);
	for (size_t i = 0; i < class->field_count; i++) {
		if (strcasecmp(class->fields[i].name, field->name) == 0)
			return false;
	}
	class->field_count++;
	return field->type;
}

int xt_class_parse(struct xt_class *class, uint64_t id, const char *name, const char *fields,
		   struct xt_error *err)
{
	if (id >= XT_MAX_CLASSES)
		return XT_FAIL(err, EBADMSG, "limit",
			       "it has more than the limit of %d kinds of event", XT_MAX_CLASSES);
	if (!name || !fields || !is_class_name(name))
		return XT_FAIL(err, EBADMSG, "bad-class", "it gave an event the name \"%.80s\"",
			       name ?: "");
	class->id = id;
	class->field_count = 0;
	snprintf(class->name, sizeof(class->name), "%s", name);
	for (const char *at = fields; *at; at += *at == ' ') {
		if (!take_field(class, &at))
			return XT_FAIL(err, EBADMSG, "bad-class",
				       "it gave the event %s the fields \"%.200s\"", name, fields);
	}
	return 0;
}

static void describe_field(struct xt_buffer *xml, const struct xt_class *class, size_t place)
{
	static const char *const shows[XT_SHOW_COUNT] = {
		[XT_SHOW_HEX] = " show=\"hex\"", [XT_SHOW_ADDRESS] = " show=\"address\""
	};
	const char *name = class->fields[place].name;
	const struct xt_class_type *type = class->fields[place].type;

	if (type->kind == XT_INTEGER)
		xt_buffer_printf(xml, "    <field name=\"%s\" type=\"%c%d\"%s/>\n", name,
				 type->is_signed ? 's' : 'u', 8 * type->bytes,
				 shows[type->show] ?: "");
	else if (type->kind == XT_STRING)
		xt_buffer_printf(xml, "    <field name=\"%s\" type=\"string\"/>\n", name);
	else
		xt_buffer_printf(xml,
				 "    <field name=\"_length%zu\" type=\"u16\" hidden=\"true\"/>\n"
				 "    <sequence name=\"%s\" type=\"u8\" length=\"_length%zu\"/>\n",
				 place, name, place);
}

void xt_class_describe(struct xt_buffer *xml, const struct xt_class *class)
{
	xt_buffer_printf(xml, "  <event name=\"%s\" id=\"%u\">\n", class->name, class->id);
	for (size_t i = 0; i < class->field_count; i++)
		describe_field(xml, class, i);
	xt_buffer_printf(xml, "  </event>\n");
}

/* Readers take one underscore off a name, which keeps it from being a keyword. */
static void declare_field(struct xt_buffer *metadata, const struct xt_class *class, size_t place)
{
	const char *name = class->fields[place].name;
	const struct xt_class_type *type = class->fields[place].type;

	if (type->kind == XT_INTEGER)
		xt_buffer_printf(
			metadata,
			"\t\tinteger { size = %d; align = 8; signed = %s; base = %d; } _%s;\n",
			8 * type->bytes, type->is_signed ? "true" : "false",
			type->show == XT_SHOW_DECIMAL ? 10 : 16, name);
	else if (type->kind == XT_STRING)
		xt_buffer_printf(metadata, "\t\tstring _%s;\n", name);
	else
		xt_buffer_printf(metadata,
				 "\t\tuint16_t __length%zu;\n"
				 "\t\tinteger { size = 8; align = 8; } _%s[__length%zu];\n",
				 place, name, place);
}

void xt_class_declare(struct xt_buffer *metadata, const struct xt_class *class)
{
	xt_buffer_printf(metadata,
			 "\nevent {\n\tname = \"%s\";\n\tid = %u;\n\tfields := struct {\n",
			 class->name, class->id);
	for (size_t i = 0; i < class->field_count; i++)
		declare_field(metadata, class, i);
	xt_buffer_printf(metadata, "\t};\n};\n");
}
