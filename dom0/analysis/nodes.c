/* What plugins are told of a recording's nodes. */
#include "dom0/analysis/analysis_run.h"

_Static_assert((int)XTP_ALL_VCPUS == (int)XT_NO_VCPU && (int)XTP_NO_CPU == (int)XT_NO_CPU,
	       "they are passed on as they are");

struct xt_open_node_gap {
	uint16_t node;
	uint16_t vcpu;
};

bool xt_plugin_set_spans_nodes(const struct xt_plugin_set *plugins,
			       const struct xt_schema_registry *schemas)
{
	XT_EACH_EVENT_TYPE (type, schemas) {
		XT_EACH (plugin, plugins->plugins, plugins->count) {
			if ((type->layouts->ids[0] & XT_NODE_CLASS) == XT_NODE_CLASS &&
			    !plugin->definition.keeps_to_xen &&
			    xt_plugin_find_want(&plugin->definition, type->name))
				return true;
		}
	}
	return false;
}

static struct xtp_node describe(const struct xt_trace *trace, const struct xt_run *run)
{
	const struct xt_time_scale *clock = &trace->hosts[run->host].clock;
	const struct xt_counts *tally = &run->counts.tally;

	return (struct xtp_node){
		.name = run->name,
		.place = run->source.number - 1,
		.who = { run->host, run->source.domain },
		.events = run->counts.events,
		.lost_events = tally->lost,
		.uncounted_gaps = tally->gaps,
		.ending = run->ending,
		.is_cut = xt_run_is_cut(run),
		.whole_from =
			xt_time_scale_apply(clock, xt_max(run->first_tsc, run->whole_from_tsc)),
		.whole_to = xt_time_scale_apply(clock, run->last_tsc),
		.clock_bound = run->clock.bound_cycles,
	};
}

bool xt_analysis_run_describe_nodes(struct xt_analysis_run *pass)
{
	const struct xt_trace *trace = pass->cursor->trace;
	struct xtp_node *nodes = xt_arena_allocate(&pass->arena, trace->run_count, sizeof(*nodes));
	const struct xtp_node **list =
		xt_arena_allocate(&pass->arena, trace->run_count, sizeof(const struct xtp_node *));

	if (!nodes || !list)
		return false;
	for (size_t i = 0; i < trace->run_count; i++) {
		nodes[i] = describe(trace, trace->runs[i]);
		list[i] = &nodes[i];
	}
	pass->trace.nodes = list;
	pass->trace.node_count = trace->run_count;
	return true;
}

static void notify(struct xt_analysis_run *pass, struct xt_open_node_gap gap, uint64_t time,
		   bool begins)
{
	XT_EACH (instance, pass->instances, pass->instance_count) {
		if (instance->plugin->node_gap)
			instance->plugin->node_gap(&instance->run, pass->trace.nodes[gap.node - 1],
						   gap.vcpu, xt_max(time, pass->trace.from),
						   begins);
	}
}

void xt_analysis_run_on_node_gap(struct xt_analysis_run *pass, const struct xt_event *event)
{
	const struct xt_open_node_gap gap = { event->node, event->running.vcpu };
	bool begins = event->kind == XT_EVENT_BEGINS_GAP;

	notify(pass, gap, event->time, begins);
	if (!pass->trace.is_interval)
		return;
	if (begins) {
		pass->results.oom |= !XT_APPEND(pass->node_gaps, pass->node_gap_count, gap);
		return;
	}
	for (size_t i = pass->node_gap_count; i--;) {
		if (pass->node_gaps[i].node == gap.node && pass->node_gaps[i].vcpu == gap.vcpu) {
			pass->node_gaps[i] = pass->node_gaps[--pass->node_gap_count];
			return;
		}
	}
}

void xt_analysis_run_notify_node_gaps(struct xt_analysis_run *pass)
{
	for (size_t i = 0; i < pass->node_gap_count; i++)
		notify(pass, pass->node_gaps[i], pass->trace.from, true);
}
