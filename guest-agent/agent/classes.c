#include "guest-agent/agent/classes.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/units.h"
#include "formats/filter/tree.h"

struct trial {
	const struct xt_class *class;
	const struct xt_packet_event *event;
	struct xt_values *values;
	bool is_decoded;
};

/* Returns 1 if @other is @name, N if it is @name with the suffix _N, and otherwise 0. */
static unsigned long find_number(const char *other, const char *name, size_t len)
{
	const char *suffix = strrchr(other, '_');
	char *end = NULL;

	if (strcasecmp(other, name) == 0)
		return 1;
	if (!suffix || suffix[1] < '1' || suffix[1] > '9' ||
	    (size_t)(suffix - other) != xt_min(len, XT_MAX_NAME_BYTES - strlen(suffix)) ||
	    strncasecmp(other, name, suffix - other) != 0)
		return 0;

	unsigned long number = strtoul(suffix + 1, &end, 10);
	return *end || number == 1 ? 0 : number;
}

/* Add the lowest free suffix. One pass, since a program may offer 1,000 events of one name. */
static void make_unique(const struct xt_classes *classes, char *name, size_t len)
{
	bool is_taken[XT_MAX_CLASSES + 2] = { false };
	unsigned int number = 1;
	char suffix[16];

	for (size_t i = 0; i < classes->count; i++) {
		unsigned long taken = find_number(classes->list[i].class.name, name, len);

		if (taken <= XT_MAX_CLASSES)
			is_taken[taken] = true;
	}
	while (is_taken[number])
		number++;
	if (number == 1)
		return;

	size_t suffix_len = snprintf(suffix, sizeof(suffix), "_%u", number);
	memcpy(name + xt_min(len, XT_MAX_NAME_BYTES - suffix_len), suffix, suffix_len + 1);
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
	make_unique(classes, name, len);
}

static uint64_t measure_metadata(const struct xt_class *class)
{
	struct xt_buffer metadata = { 0 };

	xt_class_describe(&metadata, class);
	xt_class_declare(&metadata, class);

	uint64_t bytes = metadata.failed ? XT_CLASSES_MAX_METADATA_BYTES + 1 : metadata.len;
	xt_buffer_release(&metadata);
	return bytes;
}

/* Enforce the limit on metadata here, since home would end the whole run for it. */
static int prepare(const struct xt_classes *classes, struct xt_run_class *added, const char *name,
		   const char *fields, struct xt_error *err)
{
	if (xt_class_parse(&added->class, &added->arena, classes->count, name, fields, err))
		return -EINVAL;
	added->metadata_bytes = measure_metadata(&added->class);
	if (classes->metadata_bytes + added->metadata_bytes > XT_CLASSES_MAX_METADATA_BYTES)
		return XT_FAIL(err, E2BIG, "limit",
			       "the events' descriptions pass the limit of %s; use fewer wildcards",
			       xt_format_size(XT_CLASSES_MAX_METADATA_BYTES).text);
	added->fields = xt_arena_copy_text(&added->arena, fields, strlen(fields));
	return added->fields ? 0 : XT_FAIL_MEMORY(err);
}

int xt_classes_add(struct xt_classes *classes, const char *wanted, const char *fields,
		   struct xt_error *err)
{
	struct xt_run_class *added = xt_array_grow(&classes->list, classes->count, sizeof(*added));
	char name[XT_MAX_NAME_BYTES + 1];

	if (!added)
		return XT_FAIL_MEMORY(err);
	choose_name(classes, wanted, name);
	if (prepare(classes, added, name, fields, err)) {
		xt_arena_release(&added->arena);
		return -EINVAL;
	}
	classes->metadata_bytes += added->metadata_bytes;
	return (int)classes->count++;
}

static bool is_known_here(enum xt_origin origin)
{
	return origin <= XT_FROM_PAYLOAD || origin == XT_FROM_CPU || origin == XT_FROM_EVENT;
}

/* The first name in the filter whose value only home knows, or NULL. */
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

int xt_probe_filter_compile(const char *text, const struct xt_schema_registry *schemas,
			    struct xt_filter **filter, struct xt_error *err)
{
	size_t fault_at = 0;
	int result = xt_filter_compile(text, schemas, filter, &fault_at, err);

	if (result == -EINVAL)
		xt_error_prefix(err, "at column %zu of the filter", fault_at + 1);
	if (result)
		return result;

	const char *foreign = find_foreign_name((*filter)->root);
	if (!foreign)
		return 0;
	xt_filter_destroy(*filter);
	*filter = NULL;
	return XT_FAIL(
		err, EINVAL, "bad-filter",
		"a probe's filter can test fields, cpu and event, but not \"%s\"; a field of that name is fields.%s",
		foreign, foreign);
}

static int compile(const struct xt_classes *classes, const uint16_t *ids, size_t count,
		   const char *text, struct xt_filter **filter, struct xt_error *err)
{
	struct xt_event_type *types = calloc(count, sizeof(*types));
	struct xt_layout *layouts = calloc(count, sizeof(*layouts));
	struct xt_event_set set = { .event_count = count, .events = types };

	for (size_t i = 0; types && layouts && i < count; i++) {
		const struct xt_class *class = &classes->list[ids[i]].class;

		layouts[i].payload = class->payload;
		types[i] = (struct xt_event_type){ class->name, NULL, 1, &layouts[i] };
	}

	int result = types && layouts
			     ? xt_probe_filter_compile(
				       text, &(struct xt_schema_registry){ &set, 1 }, filter, err)
			     : XT_FAIL_MEMORY(err);
	free(layouts);
	free(types);
	return result;
}

int xt_classes_check_filter(const struct xt_classes *classes, const uint16_t *ids, size_t count,
			    const char *text, struct xt_error *err)
{
	struct xt_filter *filter = NULL;
	int result = compile(classes, ids, count, text, &filter, err);

	xt_filter_destroy(filter);
	return result;
}

int xt_classes_set_filter(struct xt_classes *classes, size_t first, const char *text,
			  struct xt_error *err)
{
	struct xt_filter *filter = NULL;
	uint16_t ids[XT_MAX_CLASSES];
	size_t count = 0;

	for (size_t id = first; id < classes->count; id++)
		ids[count++] = id;
	if (!*text || !count)
		return 0;
	if (compile(classes, ids, count, text, &filter, err))
		return -EINVAL;
	for (size_t i = first; i < classes->count; i++)
		classes->list[i].filter = filter;
	return 0;
}

void xt_classes_cut(struct xt_classes *classes, size_t first)
{
	assert(first <= classes->count);
	for (size_t i = first; i < classes->count; i++) {
		if (i + 1 == classes->count ||
		    classes->list[i + 1].filter != classes->list[i].filter)
			xt_filter_destroy(classes->list[i].filter);
		classes->metadata_bytes -= classes->list[i].metadata_bytes;
		xt_arena_release(&classes->list[i].arena);
	}
	classes->count = first;
}

void xt_classes_release(struct xt_classes *classes)
{
	xt_classes_cut(classes, 0);
	free(classes->list);
	xt_values_release(&classes->values);
	*classes = (struct xt_classes){ 0 };
}

static const struct xt_values *borrow_values(void *context)
{
	struct trial *trial = context;
	const struct xt_payload payload = { .bytes = trial->event->payload, .long_bytes = 8 };

	if (!trial->is_decoded)
		trial->is_decoded =
			xt_values_decode(trial->values, &trial->class->payload, &payload) == 0;
	return trial->is_decoded ? trial->values : NULL;
}

static const char *borrow_event_name(void *context)
{
	const struct trial *trial = context;

	return trial->class->name;
}

/* A node knows nothing of domains. */
static const char *borrow_no_name(XT_UNUSED void *context, XT_UNUSED uint64_t domain)
{
	return NULL;
}

bool xt_classes_test(struct xt_classes *classes, struct xt_filter *const *filters, size_t count,
		     uint32_t cpu, const struct xt_packet_event *event)
{
	struct trial trial = { &classes->list[event->class].class, event, &classes->values };
	const struct xt_subject subject = {
		.id = event->class,
		.cpu = cpu,
		.domain = XT_SUBJECT_UNKNOWN,
		.vcpu = XT_SUBJECT_UNKNOWN,
		.host_khz = classes->clock_khz,
		.context = &trial,
		.borrow_event_name = borrow_event_name,
		.borrow_values = borrow_values,
		.borrow_domain_name = borrow_no_name,
		.borrow_domain_uuid = borrow_no_name,
	};

	for (size_t i = 0; i < count; i++) {
		if (xt_filter_matches(filters[i], &subject))
			return true;
	}
	return false;
}
