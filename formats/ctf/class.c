/* Reading a class's text. Whatever it accepts, the loader of descriptions must accept as XML. */
#include "formats/ctf/class.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "formats/base/units.h"

struct known_name {
	const char *text;
	bool is_in_other_case;
};

struct parser {
	const char *at;
	struct xt_arena *arena;
	uint16_t id;
	unsigned int depth;
	unsigned int enum_count;
	const char *fault; /* unless it is the syntax */
	bool oom;
	struct known_name *names; /* of the open structures, innermost last */
	size_t name_count;
};

/* The fields of a structure or a case, while they are being read. */
struct scope {
	struct xt_member *list;
	size_t count;
	size_t first_name;
	uint8_t *slots_used; /* of the structure */
};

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
	{ "f32", XT_FLOAT, 4 },
	{ "f64", XT_FLOAT, 8 },
	{ "string", XT_STRING },
	{ "bytes", XT_ARRAY },
};

static bool take_fields(struct parser *parser, struct scope *scope, struct xt_member *whole);

const struct xt_class_type *xt_class_find_type(const char *name)
{
	for (size_t i = 0; i < XT_COUNT(types); i++) {
		if (strcmp(types[i].name, name) == 0)
			return &types[i];
	}
	return NULL;
}

static bool refuse(struct parser *parser, const char *fault)
{
	parser->fault = fault;
	return false;
}

static void *note_memory(struct parser *parser, void *got)
{
	parser->oom |= !got;
	return got;
}

static void *allocate(struct parser *parser, size_t count, size_t element_size)
{
	return note_memory(parser, xt_arena_allocate(parser->arena, count, element_size));
}

static void *keep(struct parser *parser, const void *list, size_t count, size_t element_size)
{
	void *copy = allocate(parser, count, element_size);

	return copy && count ? memcpy(copy, list, count * element_size) : copy;
}

static bool accept_sign(struct parser *parser, char sign)
{
	bool is_next = *parser->at == sign;

	parser->at += is_next;
	return is_next;
}

static const char *take_word(struct parser *parser)
{
	size_t len = strspn(parser->at, XT_WORD_CHARACTERS);

	if (!len || len > XT_MAX_NAME_BYTES || strspn(parser->at, XT_DIGITS))
		return NULL;
	parser->at += len;
	return note_memory(parser, xt_arena_copy_text(parser->arena, parser->at - len, len));
}

static bool take_number(struct parser *parser, uint64_t max, uint64_t *number)
{
	return xt_take_decimal(&parser->at, number) && *number <= max;
}

/* Returns its place in @words, or 0. */
static unsigned int take_choice(struct parser *parser, const char *const *words, size_t count)
{
	const char *word = take_word(parser);

	while (word && --count && strcmp(words[count], word) != 0)
		continue;
	return word ? count : 0;
}

static bool take_name(struct parser *parser, const struct xt_member *integer, struct xt_name *name)
{
	uint64_t max = UINT64_MAX >> (64 - integer->width) >> integer->is_signed;

	name->text = take_word(parser);
	if (!name->text || !accept_sign(parser, '='))
		return false;
	if (integer->names->are_flags) {
		bool is_bit = take_number(parser, integer->width - 1, &name->value);

		name->value = is_bit ? (uint64_t)1 << name->value : 0;
		return is_bit;
	}

	bool is_negative = integer->is_signed && accept_sign(parser, '-');
	bool fits = take_number(parser, max + is_negative, &name->value);
	name->value = is_negative ? -name->value : name->value;
	return fits;
}

static bool are_distinct(struct xt_name *list, size_t count)
{
	XT_SORT(list, count, xt_name_compare_texts);
	while (--count && xt_name_compare_texts(&list[count - 1], &list[count]))
		continue;
	return !count;
}

static bool take_names(struct parser *parser, struct xt_member *integer, bool are_flags)
{
	struct xt_names *names = allocate(parser, 1, sizeof(*names));
	char *type_name = allocate(parser, XT_MAX_NAME_BYTES + 1, 1);
	struct xt_name *list = NULL;
	bool is_right;

	if (!names || !type_name || !accept_sign(parser, '(') || (are_flags && integer->is_signed))
		return false;
	snprintf(type_name, XT_MAX_NAME_BYTES + 1, "names_%u_%u", parser->id, parser->enum_count++);
	*names = (struct xt_names){ type_name, are_flags };
	integer->names = names;
	do {
		struct xt_name *name =
			note_memory(parser, xt_array_grow(&list, names->count, sizeof(*list)));

		is_right = name && take_name(parser, integer, name) &&
			   (!names->count++ || name[-1].value < name->value);
	} while (is_right && accept_sign(parser, ' '));
	names->list = is_right ? keep(parser, list, names->count, sizeof(*list)) : NULL;
	is_right = names->list && are_distinct(list, names->count) && accept_sign(parser, ')');
	free(list);
	return is_right;
}

static struct xt_member make_member(enum xt_kind kind, unsigned int bytes)
{
	return (struct xt_member){ .kind = kind,
				   .width = 8 * bytes,
				   .least_bits = 8 * bytes,
				   .is_packed = true,
				   .alignments = { 1, 1 } };
}

static bool take_scalar(struct parser *parser, struct xt_member *member)
{
	const struct xt_class_type *type = xt_class_find_type(take_word(parser) ?: "");

	if (!type || type->kind == XT_ARRAY)
		return false;
	*member = make_member(type->kind, type->bytes ?: 1);
	member->is_signed = type->is_signed;
	member->show = type->show;
	if (type->kind == XT_STRING) {
		member->extent = XT_EXTENT_TO_NUL;
		return true;
	}
	if (type->kind == XT_INTEGER && accept_sign(parser, '/') &&
	    !(member->show = take_choice(parser, xt_show_words, XT_SHOW_COUNT)))
		return false;
	if (accept_sign(parser, '@') &&
	    !(member->unit = take_choice(parser, xt_unit_words, XT_UNIT_COUNT)))
		return false;
	if (type->kind == XT_INTEGER && (accept_sign(parser, '=') || accept_sign(parser, '&')))
		return take_names(parser, member, parser->at[-1] == '&');
	return true;
}

static bool add_member(struct parser *parser, struct scope *scope, const struct xt_member *member)
{
	parser->oom |= !XT_APPEND(scope->list, scope->count, *member);
	return !parser->oom;
}

/* The length or the case of @user. */
static bool add_hidden(struct parser *parser, struct scope *scope, struct xt_member *user)
{
	struct xt_member hidden = make_member(XT_INTEGER, sizeof(uint16_t));

	if (*scope->slots_used == XT_MAX_SLOTS)
		return refuse(parser, "a structure has more than 32 sequences and unions");
	hidden.is_hidden = true;
	hidden.slot = ++*scope->slots_used;
	user->source.slot = hidden.slot;
	return add_member(parser, scope, &hidden);
}

static bool take_structure(struct parser *parser, struct xt_member *structure)
{
	uint8_t slots_used = 0;
	struct scope scope = { .first_name = parser->name_count, .slots_used = &slots_used };

	*structure = make_member(XT_STRUCT, 0);

	bool is_right = take_fields(parser, &scope, structure);
	parser->name_count = scope.first_name;
	return is_right;
}

/* An unnamed union's fields share the outer scope, but its cases may repeat each other's names. */
static bool take_union(struct parser *parser, struct scope *outer, struct xt_member *member,
		       bool has_name)
{
	size_t first_name = parser->name_count;
	struct scope cases = { 0 };
	bool is_right;

	*member = make_member(XT_UNION, 0);
	member->least_bits = UINT32_MAX;
	is_right = add_hidden(parser, outer, member);
	do {
		struct scope scope = { .first_name = has_name ? first_name : outer->first_name,
				       .slots_used = outer->slots_used };
		struct xt_member choice = make_member(XT_CASE, 0);

		choice.tags = keep(parser, &(uint64_t){ cases.count }, 1, sizeof(uint64_t));
		choice.tag_count = 1;
		is_right = is_right && take_fields(parser, &scope, &choice) &&
			   add_member(parser, &cases, &choice);
		member->least_bits = xt_min(member->least_bits, choice.least_bits);
		for (size_t i = first_name; i < parser->name_count; i++)
			parser->names[i].is_in_other_case = true;
	} while (is_right && accept_sign(parser, '|'));
	for (size_t i = first_name; i < parser->name_count; i++)
		parser->names[i].is_in_other_case = false;
	parser->name_count = has_name ? first_name : parser->name_count;
	member->members = keep(parser, cases.list, cases.count, sizeof(*cases.list));
	member->member_count = cases.count;
	free(cases.list);
	return is_right && accept_sign(parser, '>');
}

static bool take_type(struct parser *parser, struct scope *scope, struct xt_member *member,
		      bool has_name);

static bool begin_array(struct parser *parser, struct scope *scope, struct xt_member *array,
			uint64_t count, struct xt_member **element)
{
	*array = make_member(XT_ARRAY, 0);
	array->count = count;
	array->extent = count ? XT_EXTENT_FIXED : XT_EXTENT_FROM_FIELD;
	array->members = *element = allocate(parser, 1, sizeof(**element));
	array->member_count = 1;
	return *element && (count || add_hidden(parser, scope, array));
}

static bool take_array(struct parser *parser, struct scope *scope, struct xt_member *array)
{
	struct xt_member *element = NULL;
	uint64_t count = 0;

	if ((*parser->at != ']' && (!take_number(parser, UINT16_MAX, &count) || !count)) ||
	    !accept_sign(parser, ']') || !begin_array(parser, scope, array, count, &element) ||
	    !take_type(parser, scope, element, true))
		return false;
	if (!element->least_bits)
		return refuse(parser, "an array's elements must always take room");
	array->least_bits = xt_min(count * element->least_bits, 8 * XT_MAX_EVENT_BYTES + 1);
	return true;
}

static bool take_bytes(struct parser *parser, struct scope *scope, struct xt_member *array)
{
	struct xt_member *element = NULL;

	parser->at += strlen("bytes");
	if (!begin_array(parser, scope, array, 0, &element))
		return false;
	*element = make_member(XT_INTEGER, 1);
	return true;
}

static bool take_type(struct parser *parser, struct scope *scope, struct xt_member *member,
		      bool has_name)
{
	bool is_bytes = strncmp(parser->at, "bytes", strlen("bytes")) == 0;
	bool is_right;

	if (!is_bytes && !(*parser->at && strchr("{<[", *parser->at)))
		return take_scalar(parser, member);
	if (++parser->depth == XT_MAX_NESTING)
		return refuse(parser, "its types nest deeper than the limit of 64");
	if (is_bytes)
		is_right = take_bytes(parser, scope, member);
	else if (accept_sign(parser, '['))
		is_right = take_array(parser, scope, member);
	else if (accept_sign(parser, '<'))
		is_right = take_union(parser, scope, member, has_name);
	else
		is_right = accept_sign(parser, '{') && take_structure(parser, member) &&
			   accept_sign(parser, '}') &&
			   (member->member_count || refuse(parser, "a structure shows no field"));
	parser->depth--;
	return is_right &&
	       (member->least_bits <= 8 * XT_MAX_EVENT_BYTES || refuse(parser, "it is too long"));
}

static bool enter_name(struct parser *parser, const struct scope *scope, const char *name)
{
	if (parser->name_count - scope->first_name == XT_CLASS_MAX_FIELDS)
		return refuse(parser, "a structure has more than the limit of 1,024 fields");
	for (size_t i = scope->first_name; i < parser->name_count; i++) {
		if (!parser->names[i].is_in_other_case &&
		    strcasecmp(parser->names[i].text, name) == 0)
			return refuse(parser, "two fields have one name");
	}
	parser->oom |= !XT_APPEND(parser->names, parser->name_count, (struct known_name){ name });
	return !parser->oom;
}

static bool take_field(struct parser *parser, struct scope *scope)
{
	const char *name = strspn(parser->at, XT_LETTERS) ? take_word(parser) : NULL;
	struct xt_member member;

	if (!accept_sign(parser, ':') ||
	    (name ? !enter_name(parser, scope, name) : *parser->at != '<') ||
	    !take_type(parser, scope, &member, name))
		return false;
	member.name = name;
	member.name_len = name ? strlen(name) : 0;
	return add_member(parser, scope, &member);
}

static bool take_fields(struct parser *parser, struct scope *scope, struct xt_member *whole)
{
	bool is_right = true;
	uint64_t least_bits = 0;

	if (!strchr("}|>", *parser->at)) {
		do
			is_right = take_field(parser, scope);
		while (is_right && accept_sign(parser, ' '));
	}
	for (size_t i = 0; i < scope->count; i++)
		least_bits += scope->list[i].least_bits;
	whole->least_bits = least_bits;
	whole->members = keep(parser, scope->list, scope->count, sizeof(*scope->list));
	whole->member_count = scope->count;
	free(scope->list);
	return is_right &&
	       (least_bits <= 8 * XT_MAX_EVENT_BYTES || refuse(parser, "it is too long"));
}

static bool is_class_name(const char *name)
{
	size_t len = strspn(name, XT_WORD_CHARACTERS ".");

	return strspn(name, XT_LETTERS) && !name[len] && len <= XT_MAX_NAME_BYTES &&
	       name[len - 1] != '.' && !strstr(name, "..");
}

int xt_class_parse(struct xt_class *class, struct xt_arena *arena, uint64_t id, const char *name,
		   const char *fields, struct xt_error *err)
{
	struct parser parser = { fields, arena, id };

	if (id >= XT_MAX_CLASSES)
		return XT_FAIL(err, EBADMSG, "limit",
			       "it has more than the limit of %d kinds of event", XT_MAX_CLASSES);
	if (!name || !fields || !is_class_name(name))
		return XT_FAIL(err, EBADMSG, "bad-class", "an event cannot have the name \"%.80s\"",
			       name ?: "");
	if (strlen(fields) > XT_CLASS_MAX_TEXT_BYTES)
		return XT_FAIL(err, EBADMSG, "limit",
			       "the description of %s is longer than the limit of %d bytes", name,
			       XT_CLASS_MAX_TEXT_BYTES);
	class->id = id;
	class->name = keep(&parser, name, strlen(name) + 1, 1);

	bool is_right = take_structure(&parser, &class->payload) && !*parser.at;
	free(parser.names);
	if (parser.oom)
		return XT_FAIL_MEMORY(err);
	return is_right ? 0
			: XT_FAIL(err, EBADMSG, "bad-class",
				  "the event %s cannot have the fields \"%.200s\"%s%s", name,
				  fields, parser.fault ? ": " : "", parser.fault ?: "");
}

bool xt_class_name_is_reserved(const char *name)
{
	static const char *const kinds[] = { "tracepoint.", "kprobe.", "kretprobe.", "uprobe.",
					     "uretprobe." };

	for (size_t i = 0; i < XT_COUNT(kinds); i++) {
		if (strncasecmp(name, kinds[i], strlen(kinds[i])) == 0)
			return true;
	}
	return false;
}
