#include "guest-agent/sources/tracefs/layout.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracefs.h>

static bool is_among(const char *word, const char *const *words)
{
	while (*words && strcasecmp(*words, word) != 0)
		words++;
	return *words;
}

/* A system call's arguments are whole registers, of which a narrow one has only the low half. */
static const char *find_narrow_type(const struct tep_format_field *field)
{
	static const char *const signed_words[] = { "int",   "pid_t", "clockid_t", "timer_t",
						    "key_t", "mqd_t", "__s32",	   NULL };
	static const char *const unsigned_words[] = { "unsigned int", "unsigned", "uid_t", "gid_t",
						      "u32",	      "__u32",	  NULL };
	const char *type = field->type + (strncmp(field->type, "const ", 6) == 0 ? 6 : 0);

	if (is_among(type, signed_words))
		return "s32";
	if (is_among(type, unsigned_words))
		return "u32";
	return strcmp(type, "umode_t") == 0 ? "u16" : NULL;
}

static const struct xt_class_type *choose_type(const struct tep_format_field *field)
{
	char name[16];

	/* libtraceevent takes any array of bytes for a string, even an IP address. */
	if (field->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC) || !field->size) {
		bool is_text = strstr(field->type, "char") && !strstr(field->type, "unsigned") &&
			       !strchr(field->type, '*');

		return xt_class_find_type(is_text ? "string" : "bytes");
	}
	if (field->size == sizeof(uint64_t) && field->flags & TEP_FIELD_IS_POINTER)
		return xt_class_find_type("address");
	if (field->size == sizeof(uint64_t) && find_narrow_type(field))
		return xt_class_find_type(find_narrow_type(field));
	snprintf(name, sizeof(name), "%c%d", field->flags & TEP_FIELD_IS_SIGNED ? 's' : 'u',
		 8 * field->size);
	return xt_class_find_type(name) ?: xt_class_find_type("bytes");
}

static enum xt_placement choose_placement(const struct tep_format_field *field)
{
	if (field->flags & TEP_FIELD_IS_DYNAMIC)
		return field->flags & TEP_FIELD_IS_RELATIVE ? XT_ELSEWHERE_RELATIVE : XT_ELSEWHERE;
	return field->size ? XT_IN_PLACE : XT_TO_THE_END;
}

/*
 * From Linux 6.19, a system call's tracepoint also has the memory that its arguments point to, such
 * as the bytes written. The arguments themselves all lie in place.
 */
static bool is_copy_of_user_memory(const struct tep_format_field *field)
{
	return strcmp(field->event->system, "syscalls") == 0 &&
	       choose_placement(field) != XT_IN_PLACE;
}

static int take_field(struct xt_kernel_layout *layout, const struct tep_format_field *field,
		      struct xt_error *err)
{
	struct xt_kernel_field *ours = &layout->fields[layout->field_count];

	if (layout->field_count++ == XT_LAYOUT_MAX_FIELDS)
		return XT_FAIL(err, E2BIG, "limit", "%s has more than the limit of %d fields",
			       field->event->name, XT_LAYOUT_MAX_FIELDS);
	*ours = (struct xt_kernel_field){ "", choose_type(field), choose_placement(field),
					  field->offset, field->size };
	ours->is_char_pointer =
		strcmp(field->type, "char *") == 0 || strcmp(field->type, "const char *") == 0;
	snprintf(ours->name, sizeof(ours->name), "%s", field->name);
	return 0;
}

static int take_fields(struct xt_kernel_layout *layout, struct tep_event *event,
		       struct xt_error *err)
{
	layout->id = event->id;
	layout->fields = calloc(event->format.nr_fields + 1, sizeof(*layout->fields));
	if (!layout->fields)
		return XT_FAIL_MEMORY(err);
	for (const struct tep_format_field *field = event->format.fields; field;
	     field = field->next) {
		if (strncmp(field->name, "__probe_", strlen("__probe_")) != 0 &&
		    !is_copy_of_user_memory(field) && take_field(layout, field, err))
			return -E2BIG;
	}

	/* Only the flags tell whether the thread did the waking, or an interrupt on top of it. */
	const struct tep_format_field *flags =
		strcmp(event->system, "sched") == 0 && strcmp(event->name, "sched_waking") == 0
			? tep_find_common_field(event, "common_flags")
			: NULL;
	return flags ? take_field(layout, flags, err) : 0;
}

int xt_kernel_layout_read(struct xt_kernel_layout *layout, const char *system, const char *event,
			  struct xt_error *err)
{
	int size = 0;
	char *format = tracefs_event_file_read(NULL, system, event, "format", &size);
	struct tep_handle *parser = tep_alloc();
	struct tep_event *parsed = NULL;
	int result;

	*layout = (struct xt_kernel_layout){ 0 };
	/* The event is returned even if its print format cannot be parsed, so ignore the result. */
	if (format && parser) {
		tep_set_long_size(parser, sizeof(long));
		tep_parse_format(parser, &parsed, format, size, system);
	}
	if (parsed)
		result = take_fields(layout, parsed, err);
	else
		result = XT_FAIL(err, EIO, "probe-failed", "cannot read the format of %s:%s",
				 system, event);
	tep_free(parser);
	free(format);
	return result;
}

void xt_kernel_layout_release(struct xt_kernel_layout *layout)
{
	free(layout->fields);
	*layout = (struct xt_kernel_layout){ 0 };
}

const struct xt_kernel_field *xt_kernel_layout_find(const struct xt_kernel_layout *layout,
						    const char *name)
{
	for (size_t i = 0; i < layout->field_count; i++) {
		if (strcmp(layout->fields[i].name, name) == 0)
			return &layout->fields[i];
	}
	return NULL;
}

void xt_kernel_layout_format(const struct xt_kernel_layout *layout, struct xt_buffer *out)
{
	char names[XT_LAYOUT_MAX_FIELDS][XT_MAX_NAME_BYTES + 1];
	const char *taken[XT_COMMON_FIELD_COUNT + XT_LAYOUT_MAX_FIELDS + 1] = { "tid", "pid",
										"comm" };

	for (size_t i = 0; i < layout->field_count; i++) {
		const char *bare = layout->fields[i].name + strspn(layout->fields[i].name, "_");
		bool is_usable = isalpha((uint8_t)*bare) && !is_among(bare, taken);

		snprintf(names[i], sizeof(names[i]), "%s%.59s", is_usable ? "" : "arg_", bare);
		if (is_among(names[i], taken))
			snprintf(names[i], sizeof(names[i]), "arg%zu_%.32s", i, bare);
		taken[3 + i] = names[i];
		xt_buffer_printf(out, " %s:%s", names[i], layout->fields[i].type->name);
	}
}

static struct xt_span cut(struct xt_span record, size_t offset, size_t len)
{
	offset = xt_min(offset, record.len);
	return (struct xt_span){ record.data + offset, xt_min(len, record.len - offset) };
}

struct xt_span xt_kernel_field_borrow(const struct xt_kernel_field *field, struct xt_span record)
{
	struct xt_span bytes = cut(record, field->offset,
				   field->placement == XT_TO_THE_END ? SIZE_MAX : field->size);

	if (field->placement >= XT_ELSEWHERE) {
		size_t base = field->placement == XT_ELSEWHERE ? 0 : field->offset + field->size;
		uint32_t place = 0;

		memcpy(&place, bytes.data, xt_min(bytes.len, sizeof(place)));
		bytes = cut(record, base + (place & 0xffff), place >> 16);
	}
	if (field->type->kind == XT_STRING)
		bytes.len = strnlen((const char *)bytes.data, bytes.len);
	return bytes;
}

/* Xen's hosts are little-endian, as packets are. */
uint64_t xt_kernel_field_number(const struct xt_kernel_field *field, struct xt_span record)
{
	struct xt_span bytes = cut(record, field->offset, xt_min(field->size, sizeof(uint64_t)));
	uint64_t number = 0;

	memcpy(&number, bytes.data, bytes.len);
	return number;
}

void xt_kernel_layout_encode(const struct xt_kernel_layout *layout, struct xt_span record,
			     struct xt_buffer *out)
{
	XT_EACH (field, layout->fields, layout->field_count) {
		if (field->type->kind == XT_INTEGER) {
			uint64_t number = xt_kernel_field_number(field, record);

			xt_buffer_add(out, &number, field->type->bytes);
			continue;
		}

		struct xt_span bytes = xt_kernel_field_borrow(field, record);
		uint16_t len = bytes.len;
		if (field->type->kind == XT_ARRAY)
			xt_buffer_add(out, &len, sizeof(len));
		xt_buffer_add(out, bytes.data, len);
		if (field->type->kind == XT_STRING)
			xt_buffer_add(out, "", 1);
	}
}
