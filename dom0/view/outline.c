/* The answers that read no events: what a trace has, and whether a filter suits it. */
#include "dom0/view/answers.h"
#include "formats/base/text.h"

enum {
	MAX_VALUES_OF_FIELD = 512,
};

static void add_lane(struct xt_json *json, json_t *list, const struct xt_trace *trace,
		     const struct xt_view_lane *lane)
{
	static const char *const kinds[] = { "cpu", "vcpu", "guest" };
	json_t *object = xt_json_append(json, list, json_object());

	xt_json_set(json, object, "kind", json_string(kinds[lane->kind]));
	xt_json_set(json, object, "host", json_integer(lane->host));
	xt_json_set(json, object, "number", json_integer(lane->number));
	if (lane->kind == XT_LANE_OF_CPU)
		return;
	xt_json_set(json, object, "domain", json_integer(lane->domain));
	xt_json_set(json, object, "colour", json_integer(lane->colour));
	xt_json_set(json, object, "name", xt_json_text(xt_view_lane_borrow_name(lane, trace)));
}

static void add_hosts(struct xt_json *json, json_t *root, const struct xt_trace *trace)
{
	json_t *hosts = xt_json_set(json, root, "hosts", json_array());
	json_t *nodes = xt_json_set(json, root, "nodes", json_array());

	XT_EACH (host, trace->hosts, trace->host_count)
		xt_json_append(json, hosts, xt_json_text(xt_traced_host_borrow_label(host)));
	for (size_t i = 0; i < trace->run_count; i++)
		xt_json_append(json, nodes, xt_json_text(trace->runs[i]->name));
}

/* Those of unions and structures too, which a filter may name without what is around them. */
static void add_fields(struct xt_json *json, json_t *own, json_t *values,
		       const struct xt_member *structure)
{
	XT_EACH (member, structure->members, structure->member_count) {
		if (!member->name)
			add_fields(json, own, values, member);
		if (!member->name || member->is_hidden)
			continue;
		xt_json_set(json, own, member->name, xt_json_text(xt_unit_words[member->unit]));
		if (!member->names)
			continue;

		json_t *names = json_object_get(values, member->name)
					?: xt_json_set(json, values, member->name, json_object());
		for (size_t i = 0; i < xt_min(member->names->count, MAX_VALUES_OF_FIELD); i++)
			xt_json_set(json, names, member->names->list[i].text, json_true());
	}
}

static void add_vocabulary(struct xt_json *json, json_t *root,
			   const struct xt_schema_registry *schemas)
{
	json_t *events = xt_json_set(json, root, "events", json_object());
	json_t *values = xt_json_set(json, root, "values", json_object());

	XT_EACH_EVENT_TYPE (type, schemas) {
		json_t *event = xt_json_set(json, events, type->name, json_object());
		json_t *fields = xt_json_set(json, event, "fields", json_object());

		xt_json_set(json, event, "doc", xt_json_text(type->doc));
		for (size_t i = 0; i < type->layout_count; i++)
			add_fields(json, fields, values, &type->layouts[i].payload);
	}
}

int xt_answer_outline(const struct xt_view_ctx *view, XT_UNUSED const struct xt_question *question,
		      struct xt_json *json, json_t *root, XT_UNUSED struct xt_error *err)
{
	const struct xt_trace *trace = view->whole->trace;
	struct xt_counts tally = xt_trace_sum_tallies(trace);

	xt_json_set(json, root, "end", xt_json_count(trace->end_time));
	xt_json_set(json, root, "from", xt_json_count(xt_range_start(view->whole->range)));
	xt_json_set(json, root, "to", xt_json_count(view->whole->range.to_time));
	xt_json_set(json, root, "cpu_khz", json_integer(trace->cpu_khz));
	xt_json_set(json, root, "records", xt_json_count(tally.records));
	xt_json_set(json, root, "lost_records", xt_json_count(tally.lost));
	xt_json_set(json, root, "lost_records_exact", json_boolean(!tally.gaps && !trace->breaks));
	xt_json_set(json, root, "ending", xt_json_text(xt_ending_name(trace->ending)));
	add_hosts(json, root, trace);

	json_t *lanes = xt_json_set(json, root, "lanes", json_array());
	for (size_t i = 0; i < view->lanes.count; i++)
		add_lane(json, lanes, trace, &view->lanes.list[i]);
	xt_view_tracks_describe(&view->tracks, json, root);
	add_vocabulary(json, root, view->whole->schemas);
	return 0;
}

int xt_answer_filter(const struct xt_view_ctx *view, const struct xt_question *question,
		     struct xt_json *json, json_t *root, struct xt_error *err)
{
	struct xt_cursor cursor = xt_cursor_within(view->whole, 0, UINT64_MAX);
	size_t fault_at = 0;
	int result = xt_view_set_filter(&cursor, question->filter, &fault_at, err);

	xt_json_set(json, root, "fault", xt_json_text(result ? err->text : NULL));
	xt_json_set(json, root, "column",
		    xt_json_count(xt_text_count_characters(question->filter, fault_at)));
	xt_cursor_release(&cursor);
	return 0;
}
