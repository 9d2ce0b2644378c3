/* The source plugin for CTF: a graph of libbabeltrace2's reader, its muxer, and our sink. */
#include <inttypes.h>
#include <stdio.h>

#include "dom0/trace/foreign/babeltrace/messages.h"
#include "dom0/trace/foreign/babeltrace/metadata.h"

struct graph {
	bool is_ctf_2;
	const bt_plugin *ctf;
	const bt_plugin *utils;
	bt_value *parameters;
	bt_graph *graph;
	const bt_component_source *source;
	const bt_component_filter *muxer;
	const bt_component_sink *sink;
};

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator,
								  void *context)
{
	struct xt_ctf_reader *reader = context;
	bt_message_array_const messages = NULL;
	uint64_t count = 0;

	switch (bt_message_iterator_next(iterator, &messages, &count)) {
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_OK:
		break;
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_END:
		return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_END;
	default:
		return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_ERROR;
	}
	for (uint64_t i = 0; i < count; i++) {
		reader->has_failed = reader->has_failed || xt_ctf_reader_take(reader, messages[i]);
		bt_message_put_ref(messages[i]);
	}
	return reader->has_failed ? BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_ERROR
				  : BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK;
}

/* Not in the user's own folder of plugins: we often run as root. */
static bool find_plugin(const char *name, const bt_plugin **plugin)
{
	return bt_plugin_find(name, BT_TRUE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, plugin) ==
	       BT_PLUGIN_FIND_STATUS_OK;
}

static bool add_components(struct graph *graph, struct xt_ctf_reader *reader)
{
	const bt_component_class_source *files =
		bt_plugin_borrow_source_component_class_by_name_const(graph->ctf, "fs");
	const bt_component_class_filter *muxer =
		bt_plugin_borrow_filter_component_class_by_name_const(graph->utils, "muxer");
	bt_value *inputs = NULL;

	/* CTF 2 needs version 1 of the protocol between the components. */
	graph->graph = bt_graph_create(graph->is_ctf_2 ? 1 : 0);
	graph->parameters = graph->graph ? bt_value_map_create() : NULL;
	return files && muxer && graph->parameters &&
	       !bt_value_map_insert_empty_array_entry(graph->parameters, "inputs", &inputs) &&
	       !bt_value_array_append_string_element(inputs, reader->conversion->dir) &&
	       !bt_graph_add_source_component(graph->graph, files, "files", graph->parameters,
					      BT_LOGGING_LEVEL_NONE, &graph->source) &&
	       !bt_graph_add_filter_component(graph->graph, muxer, "muxer", NULL,
					      BT_LOGGING_LEVEL_NONE, &graph->muxer) &&
	       !bt_graph_add_simple_sink_component(graph->graph, "sink", NULL, consume, NULL,
						   reader, &graph->sink);
}

static bool connect_components(const struct graph *graph)
{
	/* The muxer adds a port whenever its last is taken. */
	for (uint64_t i = 0; i < bt_component_source_get_output_port_count(graph->source); i++) {
		if (bt_graph_connect_ports(
			    graph->graph,
			    bt_component_source_borrow_output_port_by_index_const(graph->source, i),
			    bt_component_filter_borrow_input_port_by_index_const(graph->muxer, i),
			    NULL))
			return false;
	}
	return !bt_graph_connect_ports(
		graph->graph,
		bt_component_filter_borrow_output_port_by_index_const(graph->muxer, 0),
		bt_component_sink_borrow_input_port_by_index_const(graph->sink, 0), NULL);
}

/* What was read before the failure is kept. */
static int explain_failure(struct xt_ctf_reader *reader)
{
	struct xt_conversion *conversion = reader->conversion;
	const bt_error *error = bt_current_thread_take_error();
	char cause[400] = "it gives no cause";

	if (error && bt_error_get_cause_count(error))
		snprintf(cause, sizeof(cause), "%s",
			 bt_error_cause_get_message(bt_error_borrow_cause_by_index(error, 0)));
	if (error)
		bt_error_release(error);
	if (reader->has_failed)
		return -EIO;
	if (!reader->event_count)
		return XT_FAIL(
			conversion->err, EBADMSG, "bad-ctf",
			"libbabeltrace2 cannot read %s (%s); the command babeltrace2 says more about it",
			conversion->dir, cause);
	xt_note(conversion->notes, "damaged",
		"libbabeltrace2 cannot read %s beyond event %" PRIu64 " (%s); the rest is lost",
		conversion->dir, reader->event_count, cause);
	return xt_ctf_reader_break_off(reader);
}

static void explain_changes(const struct xt_conversion *conversion,
			    const struct xt_ctf_changes *changes)
{
	static const struct {
		const char *tag;
		const char *what;
	} explanations[XT_CTF_CHANGE_COUNT] = {
		[XT_CTF_RENAMED] = { "ctf-renamed", "names that are respelled or numbered" },
		[XT_CTF_LEFT_OUT] = { "ctf-left-out",
				      "fields that are left out as too deep, too large, optional or BLOBs" },
		[XT_CTF_WRAPPED] = { "ctf-wrapped", "lists that are put into a member \"items\"" },
		[XT_CTF_UNLABELLED] = { "ctf-unlabelled",
					"labels that are shown as numbers, having no one value of their own" },
		[XT_CTF_SHORTENED] = { "ctf-shortened",
				       "events whose strings or lists are cut short" },
		[XT_CTF_NO_SUCH_CPU] = { "ctf-cpu",
					 "events that are put on CPU 0, since their cpu_id is past the limit" },
		[XT_CTF_TIMELESS] = { "ctf-timeless",
				      "events that have no usable time, and take the one before" },
	};

	for (size_t i = 0; i < XT_CTF_CHANGE_COUNT; i++) {
		if (changes->counts[i])
			xt_note(conversion->notes, explanations[i].tag,
				"%s: %s: %" PRIu64
				", the first in %s; babeltrace2 shows the originals",
				conversion->dir, explanations[i].what, changes->counts[i],
				changes->examples[i]);
	}
}

static int convert(struct xt_conversion *conversion)
{
	struct xt_ctf_reader reader = { conversion };
	struct graph graph = { 0 };
	int result = 0;

	if (xt_ctf_check_metadata(conversion->dir, &graph.is_ctf_2, conversion->err))
		return -EBADMSG;
	if (!find_plugin("ctf", &graph.ctf) || !find_plugin("utils", &graph.utils))
		result = XT_FAIL(
			conversion->err, ENOENT, "missing-plugin",
			"%s needs libbabeltrace2's own plugins \"ctf\" and \"utils\"; install babeltrace2",
			conversion->dir);
	else if (!add_components(&graph, &reader) || !connect_components(&graph) ||
		 bt_graph_run(graph.graph) != BT_GRAPH_RUN_STATUS_OK)
		result = explain_failure(&reader);
	if (result == 0)
		explain_changes(conversion, &reader.class_table.changes);

	bt_current_thread_clear_error();
	bt_graph_put_ref(graph.graph);
	bt_value_put_ref(graph.parameters);
	bt_plugin_put_ref(graph.utils);
	bt_plugin_put_ref(graph.ctf);
	xt_ctf_reader_release(&reader);
	return result;
}

__attribute__((visibility("default")))
const struct xt_source_plugin xentrail_source = { XT_SOURCE_PLUGIN_VERSION, convert };
