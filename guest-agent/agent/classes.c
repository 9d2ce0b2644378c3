#include "guest-agent/agent/classes.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/filter/tree.h"

struct trial {
	const struct xt_run_class *class;
	const struct xt_packet_event *event;
	struct xt_values values;
	struct xt_value list[XT_CLASS_MAX_FIELDS];
};

static const struct xt_member byte_member = { .kind = XT_INTEGER, .width = 8 };

static bool has_name(const struct xt_classes *classes, const char *name)
{
	for (size_t i = 0; i < classes->count; i++) {
		if (strcasecmp(classes->list[i].name, name) == 0)
			return true;
	}
	return false;
}

static void choose_name(const struct xt_classes *classes, const char *wanted,
			char name[XT_MAX_NAME_BYTES + 1])
{
	size_t len = strnlen(wanted, XT_MAX_NAME_BYTES);

	for (size_t i = 0; i < len; i++) {
		bool is_dot = wanted[i] == '.' && i && i + 1 < len && name[i - 1] != '.';

		name[i] = (char)(isalnum((uint8_t)wanted[i]) || is_dot ? wanted[i] : '_');
	}
	name[len] = '\0';
	for (unsigned int number = 2; has_name(classes, name); number++) {
		char suffix[16];
		size_t suffix_len = snprintf(suffix, sizeof(suffix), "_%u", number);

		memcpy(name + xt_min(len, XT_MAX_NAME_BYTES - suffix_len), suffix, suffix_len + 1);
	}
}

static bool describe(struct xt_arena *arena, const struct xt_class *class,
		     struct xt_event_type *type)
{
	struct xt_layout *layout = xt_arena_allocate(arena, 1, sizeof(*layout));
	struct xt_member *members = xt_arena_allocate(arena, class->field_count, sizeof(*members));

	*type = (struct xt_event_type){
		.name = xt_arena_copy_text(arena, class->name, strlen(class->name)),
		.layout_count = 1,
		.layouts = layout,
	};
	if (!layout || !members || !type->name)
		return false;
	layout->payload = (struct xt_member){ .kind = XT_STRUCT,
					      .member_count = class->field_count,
					      .members = members };
	for (size_t i = 0; i < class->field_count; i++) {
		const struct xt_class_field *field = &class->fields[i];

		members[i] = (struct xt_member){
			.name = xt_arena_copy_text(arena, field->name, strlen(field->name)),
			.name_len = strlen(field->name),
			.kind = field->type->kind,
			.is_signed = field->type->is_signed,
			.width = 8 * field->type->bytes,
			/* A filter cannot look into bytes, so to it they are not there. */
			.is_hidden = field->type->kind == XT_ARRAY,
			.members = &byte_member,
		};
		if (!members[i].name)
			return false;
	}
	return true;
}

int xt_classes_add(struct xt_classes *classes, const char *wanted, const char *fields,
		   struct xt_error *err)
{
	char name[XT_MAX_NAME_BYTES + 1];
	struct xt_class class;

	choose_name(classes, wanted, name);
	if (xt_class_parse(&class, classes->count, name, fields, err))
		return -EINVAL;

	struct xt_run_class *added = xt_array_grow(&classes->list, classes->count, sizeof(*added));
	if (!added || !describe(&classes->arena, &class, &added->type))
		return XT_FAIL_MEMORY(err);
	added->name = added->type.name;
	added->fields = xt_arena_copy_text(&classes->arena, fields, strlen(fields));
	return added->fields ? (int)classes->count++ : XT_FAIL_MEMORY(err);
}

static bool is_known_here(enum xt_origin origin)
{
	return origin <= XT_FROM_PAYLOAD || origin == XT_FROM_CPU || origin == XT_FROM_EVENT;
}

/* The first name that only home could give a value, or NULL. */
static const char *find_foreign_name(const struct xt_node *node)
{
	const char *name = NULL;

	if (!is_known_here(node->left.origin))
		return xt_origin_names[node->left.origin];
	if (!is_known_here(node->right.origin))
		return xt_origin_names[node->right.origin];
	for (const struct xt_node *child = node->first_child; child && !name; child = child->next)
		name = find_foreign_name(child);
	return name;
}

static int compile(const struct xt_classes *classes, size_t first, const char *text,
		   struct xt_filter **filter, struct xt_error *err)
{
	struct xt_lexicon lexicon = { 0 };
	size_t fault_at = 0;
	int result = 0;

	for (size_t i = first; i < classes->count && !result; i++)
		result = xt_lexicon_add(&lexicon,
					&(struct xt_event_set){ .event_count = 1,
								.events = &classes->list[i].type });
	result = result ? XT_FAIL_MEMORY(err)
			: xt_filter_compile(text, &lexicon, filter, &fault_at, err);
	xt_lexicon_release(&lexicon);
	if (result == -EINVAL)
		xt_error_prefix(err, "at column %zu of the filter", fault_at + 1);
	return result;
}

int xt_classes_set_filter(struct xt_classes *classes, size_t first, const char *text,
			  struct xt_error *err)
{
	struct xt_filter *filter = NULL;

	if (!*text || first == classes->count)
		return 0;
	if (compile(classes, first, text, &filter, err))
		return -EINVAL;

	const char *foreign = find_foreign_name(filter->root);
	if (foreign) {
		xt_filter_destroy(filter);
		return XT_FAIL(
			err, EINVAL, "bad-filter",
			"a probe's filter can test fields, cpu and event, but not \"%s\"; a field of that name is fields.%s",
			foreign, foreign);
	}
	for (size_t i = first; i < classes->count; i++)
		classes->list[i].filter = filter;
	return 0;
}

void xt_classes_cut(struct xt_classes *classes, size_t first)
{
	for (size_t i = first; i < classes->count; i++) {
		if (i + 1 == classes->count ||
		    classes->list[i + 1].filter != classes->list[i].filter)
			xt_filter_destroy(classes->list[i].filter);
	}
	classes->count = first;
}

void xt_classes_release(struct xt_classes *classes)
{
	xt_classes_cut(classes, 0);
	free(classes->list);
	xt_arena_release(&classes->arena);
	*classes = (struct xt_classes){ 0 };
}

static uint64_t load_integer(const uint8_t *data, unsigned int bits, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < bits / 8; i++)
		value |= (uint64_t)data[i] << 8 * i;
	if (is_signed && bits && bits < 64 && value >> (bits - 1))
		value |= UINT64_MAX << bits;
	return value;
}

/* The payload is our own work, so it fits its class. */
static const struct xt_values *borrow_values(void *context)
{
	struct trial *trial = context;
	const struct xt_member *whole = &trial->class->type.layouts->payload;
	const uint8_t *at = trial->event->payload.data;

	if (trial->values.list)
		return &trial->values;
	trial->values.list = trial->list;
	for (size_t i = 0; i < whole->member_count; i++) {
		struct xt_value value = { .member = &whole->members[i] };

		if (value.member->kind == XT_ARRAY) {
			at += sizeof(uint16_t) + load_integer(at, 16, false);
			continue;
		}
		if (value.member->kind == XT_STRING) {
			value.text = (const char *)at;
			value.size = strlen(value.text);
			at += value.size + 1;
		} else {
			value.integer =
				load_integer(at, value.member->width, value.member->is_signed);
			at += value.member->width / 8;
		}
		trial->list[trial->values.count++] = value;
	}
	return &trial->values;
}

static const char *borrow_event_name(void *context)
{
	const struct trial *trial = context;

	return trial->class->name;
}

bool xt_classes_keep(const struct xt_classes *classes, uint32_t cpu,
		     const struct xt_packet_event *event)
{
	struct trial trial;

	trial.class = &classes->list[event->class];
	if (!trial.class->filter)
		return true;
	trial.event = event;
	trial.values = (struct xt_values){ 0 };

	const struct xt_subject subject = {
		.id = event->class,
		.cpu = cpu,
		.domain = XT_SUBJECT_UNKNOWN,
		.vcpu = XT_SUBJECT_UNKNOWN,
		.context = &trial,
		.borrow_event_name = borrow_event_name,
		.borrow_values = borrow_values,
	};
	return xt_filter_matches(trial.class->filter, &subject);
}
