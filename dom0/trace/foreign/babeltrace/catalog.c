/* All the classes of events in a trace: their ids, names and shapes. */
#include <stdio.h>
#include <stdlib.h>

#include "dom0/trace/foreign/babeltrace/fields.h"
#include "dom0/trace/foreign/babeltrace/names.h"

struct filling {
	struct xt_conversion *conversion;
	struct xt_ctf_describer describer;
	struct xt_ctf_scope names; /* of the events in the current file */
};

static const char *borrow_name(const bt_event_class *class)
{
	return bt_event_class_get_name(class) ?: "";
}

void xt_ctf_count_change(struct xt_ctf_changes *changes, enum xt_ctf_change change,
			 const bt_event_class *class)
{
	if (!changes->counts[change]++)
		snprintf(changes->examples[change], sizeof(changes->examples[change]), "%s",
			 xt_ctf_format(borrow_name(class), true).text);
}

static int end_file(struct filling *filling)
{
	struct xt_conversion *conversion = filling->conversion;
	struct xt_ctf_describer *describer = &filling->describer;
	struct xt_buffer xml = { 0 };

	xt_buffer_printf(&xml, "<events version='1' align='packed'>\n");
	xt_buffer_add(&xml, describer->enums.data, describer->enums.len);
	xt_buffer_add(&xml, describer->events.data, describer->events.len);
	xt_buffer_printf(&xml, "</events>\n");
	describer->enums.len = 0;
	describer->events.len = 0;

	bool oom = xt_ctf_scope_release(&filling->names) || describer->oom ||
		   describer->enums.failed || describer->events.failed || xml.failed;
	int result = oom ? XT_FAIL_MEMORY(conversion->err)
			 : conversion->describe(conversion->context, xt_buffer_borrow(&xml));
	xt_buffer_release(&xml);
	return result;
}

static int add_class(struct filling *filling, const bt_event_class *class)
{
	struct xt_conversion *conversion = filling->conversion;
	struct xt_ctf_describer *describer = &filling->describer;
	struct xt_ctf_class_table *class_table = describer->class_table;
	struct xt_ctf_name name = xt_ctf_format(borrow_name(class), true);

	if (conversion->next_id == XT_FOREIGN_ID_END)
		return XT_FAIL(
			conversion->err, E2BIG, "limit",
			"%s: the CTF traces have more than the limit of %d kinds of event; name fewer",
			conversion->dir, XT_FOREIGN_ID_END - XT_FOREIGN_CLASS);
	/* Two channels may have one event. A name can be used once in a file, so begin another. */
	while (!xt_ctf_scope_enter(&filling->names, name.text)) {
		if (end_file(filling))
			return -EINVAL;
	}

	struct xt_ctf_event_shape *shape =
		xt_array_grow(&class_table->events, class_table->event_count, sizeof(*shape));
	if (!shape)
		return XT_FAIL_MEMORY(conversion->err);
	class_table->event_count++;
	*shape = (struct xt_ctf_event_shape){ class, conversion->next_id++ };
	if (name.was_changed)
		xt_ctf_count_change(&class_table->changes, XT_CTF_RENAMED, class);
	xt_buffer_printf(&describer->events, "<event name='%s' id='%#x'>", name.text, shape->id);
	xt_ctf_describe_fields(describer, shape);
	xt_buffer_printf(&describer->events, "</event>\n");
	return 0;
}

static int compare_classes(const void *first, const void *second)
{
	uintptr_t a = (uintptr_t)((const struct xt_ctf_event_shape *)first)->class;
	uintptr_t b = (uintptr_t)((const struct xt_ctf_event_shape *)second)->class;

	return XT_COMPARE(a, b);
}

int xt_ctf_class_table_fill(struct xt_ctf_class_table *class_table, const bt_trace_class *trace,
			    struct xt_conversion *conversion)
{
	struct filling filling = { conversion, { class_table } };
	int result = 0;

	for (uint64_t i = 0; i < bt_trace_class_get_stream_class_count(trace); i++) {
		const bt_stream_class *stream =
			bt_trace_class_borrow_stream_class_by_index_const(trace, i);
		uint64_t count = bt_stream_class_get_event_class_count(stream);

		for (uint64_t k = 0; result == 0 && k < count; k++)
			result = add_class(
				&filling,
				bt_stream_class_borrow_event_class_by_index_const(stream, k));
	}
	if (result == 0 && class_table->event_count) {
		result = end_file(&filling);
		XT_SORT(class_table->events, class_table->event_count, compare_classes);
	}
	xt_ctf_scope_release(&filling.names);
	xt_buffer_release(&filling.describer.enums);
	xt_buffer_release(&filling.describer.events);
	return result;
}

const struct xt_ctf_event_shape *
xt_ctf_class_table_find(const struct xt_ctf_class_table *class_table, const bt_event_class *class)
{
	return bsearch(&(struct xt_ctf_event_shape){ class }, class_table->events,
		       class_table->event_count, sizeof(*class_table->events), compare_classes);
}

void xt_ctf_class_table_release(struct xt_ctf_class_table *class_table)
{
	free(class_table->events);
	xt_arena_release(&class_table->arena);
}
