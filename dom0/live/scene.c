#include "dom0/live/scene.h"

#include <stdio.h>
#include <stdlib.h>

#include "dom0/export/event_format.h"
#include "dom0/trace/cursor.h"
#include "formats/base/text.h"
#include "formats/base/units.h"

/* Columns are made wide enough for so long, and shift after it. */
#define DEFAULT_SPAN_NS (999 * XT_NS_PER_S)

struct xt_scene {
	const struct xt_live_reader_options *given;
	struct xt_notes notes;
	struct xt_schema_registry schemas;
	struct xt_node_catalog catalog;
	/* Filters remember texts by their address, so no name is freed before they are. */
	struct xt_arena arena;

	struct xt_trace trace;
	struct xt_traced_host host;
	struct xt_segment segment;
	struct xt_capture capture; /* empty, but for what the widths of columns go by */

	struct xt_cursor *cursors; /* one for each filter: those for printing, then the triggers */
	size_t filter_count;
	struct xt_event_format *formatter;
	bool is_prepared;
	bool has_been_prepared;
};

/* What a cursor says of a capture that lacks something is no news later, or of a ring client. */
static void on_cursor(void *context, const struct xt_error *note)
{
	const struct xt_scene *scene = context;

	if (!scene->has_been_prepared && strcmp(note->tag, "no-such-domain") == 0)
		scene->notes.deliver(scene->notes.context, note);
}

struct xt_scene *xt_scene_create(const struct xt_live_reader_options *given, uint32_t cpu_count,
				 const struct xt_platform *platform, const struct xt_notes *notes)
{
	size_t count = given->filter_count + given->trigger_count;
	struct xt_scene *scene = calloc(1, sizeof(*scene));
	if (!scene)
		return NULL;

	scene->given = given;
	scene->notes = *notes;
	scene->catalog.schemas = &scene->schemas;
	scene->host = (struct xt_traced_host){ .name = given->host_name,
					       .cpu_khz = given->cpu_khz,
					       .platform = *platform };
	scene->trace = (struct xt_trace){
		.options.capture.notes = { on_cursor, scene },
		.hosts = &scene->host,
		.host_count = 1,
		.cpu_khz = given->cpu_khz,
		.end_time = xt_ns_to_cycles(DEFAULT_SPAN_NS, given->cpu_khz),
	};
	scene->segment.capture = &scene->capture;
	scene->capture.scan.cpu_count = cpu_count;
	scene->host.domains.latest = xt_arena_allocate(&scene->arena, UINT16_MAX + 1,
						       sizeof(const struct xt_known_domain *));
	scene->cursors = calloc(count + 1, sizeof(*scene->cursors));
	if (scene->host.domains.latest && scene->cursors &&
	    xt_schema_registry_add(&scene->schemas, &xt_xen_events) == 0)
		return scene;
	xt_scene_destroy(scene);
	return NULL;
}

void xt_scene_destroy(struct xt_scene *scene)
{
	if (!scene)
		return;
	for (size_t i = 0; i < scene->filter_count; i++)
		xt_cursor_release(&scene->cursors[i]);
	xt_event_format_destroy(scene->formatter);
	free(scene->cursors);
	free(scene->trace.runs);
	free(scene->host.domains.list);
	xt_schema_registry_release(&scene->schemas);
	xt_arena_release(&scene->arena);
	free(scene);
}

/* Returns false for want of memory. */
static bool keep_text(struct xt_scene *scene, const char **text)
{
	if (!*text)
		return true;
	*text = xt_arena_copy_text(&scene->arena, *text, strlen(*text));
	return *text;
}

static bool is_same_text(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "") == 0;
}

static int add_domain(struct xt_scene *scene, const struct xt_known_domain *fresh)
{
	struct xt_domains *domains = &scene->host.domains;
	const struct xt_known_domain *known = domains->latest[fresh->id];
	struct xt_vcpu_id *highest = &scene->capture.scan.facts.highest_ids;
	uint64_t vcpus = 0;

	if (known && is_same_text(known->name, fresh->name) &&
	    is_same_text(known->uuid, fresh->uuid))
		return 0;

	struct xt_known_domain *domain = xt_arena_allocate(&scene->arena, 1, sizeof(*domain));
	if (!domain || !xt_array_grow(&domains->list, domains->count, sizeof(*domain)))
		return -ENOMEM;
	*domain = (struct xt_known_domain){ fresh->id, fresh->name, fresh->uuid, fresh->shown };
	if (!keep_text(scene, &domain->name) || !keep_text(scene, &domain->uuid) ||
	    !keep_text(scene, &domain->shown))
		return -ENOMEM;
	domains->list[domains->count++] = *domain;
	domains->latest[domain->id] = domain;

	xt_kv_get_number(fresh->item, "vcpus", &vcpus);
	highest->domain = xt_max(highest->domain, domain->id);
	highest->vcpu = xt_max(highest->vcpu, xt_max(vcpus, 1) - 1);
	scene->is_prepared = false;
	return 0;
}

int xt_scene_add_domains(struct xt_scene *scene, const struct xt_description *description)
{
	struct xt_domains fresh = { 0 };
	int result = xt_domains_gather(&fresh, description);

	for (size_t i = 0; result == 0 && i < fresh.count; i++) {
		if (fresh.latest[fresh.list[i].id] == &fresh.list[i])
			result = add_domain(scene, &fresh.list[i]);
	}
	xt_domains_release(&fresh);
	return result;
}

/* A home that is not dom0 has no domain watcher. */
static int add_nodes_domain(struct xt_scene *scene, const struct xt_live_reader_node *node)
{
	struct xt_kv item = { 0 };
	uint64_t mention_tsc = 0;

	if (scene->capture.scan.cpu_count)
		return 0;
	xt_kv_add_text(&item, "kind", "domain");
	xt_kv_add_number(&item, "domain", node->domain);
	xt_kv_add_text(&item, "name", node->name);
	if (node->uuid)
		xt_kv_add_text(&item, "uuid", node->uuid);

	int result =
		xt_scene_add_domains(scene, &(struct xt_description){ &item, &mention_tsc, 1 });
	xt_kv_release(&item);
	return result;
}

int xt_scene_add_node(struct xt_scene *scene, const struct xt_live_reader_node *node,
		      struct xt_node_source *source, struct xt_error *err)
{
	struct xt_trace *trace = &scene->trace;

	if (trace->run_count == UINT16_MAX)
		return XT_FAIL(err, E2BIG, "limit",
			       "nodes have started %d times, which is the limit", UINT16_MAX);
	if (xt_node_catalog_load(&scene->catalog, node->name, node->events_xml, &source->classes,
				 err))
		return -EINVAL;

	struct xt_run *run = xt_arena_allocate(&scene->arena, 1, sizeof(*run));
	const char *name = node->name;
	if (!run || !keep_text(scene, &name) || add_nodes_domain(scene, node) ||
	    !xt_array_grow(&trace->runs, trace->run_count, sizeof(struct xt_run *)))
		return XT_FAIL_MEMORY(err);
	trace->runs[trace->run_count++] = run;
	source->number = trace->run_count;
	run->name = name;
	run->source = *source;
	scene->is_prepared = false;
	return 0;
}

int xt_scene_add_classes(struct xt_scene *scene, struct xt_span events_xml,
			 struct xt_node_source *source, struct xt_error *err)
{
	struct xt_run *run = scene->trace.runs[source->number - 1];
	int result = xt_node_catalog_extend(&scene->catalog, run->name, events_xml,
					    &source->classes, err);

	run->source.classes = source->classes;
	scene->is_prepared = false;
	return result;
}

int xt_scene_compile(struct xt_scene *scene, struct xt_filter_fault *fault, struct xt_error *err)
{
	const struct xt_live_reader_options *given = scene->given;

	for (size_t i = 0; i < given->filter_count + given->trigger_count; i++) {
		bool is_trigger = i >= given->filter_count;

		fault->option = is_trigger ? "--trigger" : "--filter";
		fault->text =
			is_trigger ? given->triggers[i - given->filter_count] : given->filters[i];

		scene->cursors[scene->filter_count++] =
			(struct xt_cursor){ &scene->trace, &scene->schemas, { 0, UINT64_MAX } };

		int result = xt_cursor_add_filter(&scene->cursors[i], fault->text, &fault->at, err);
		if (result)
			return result;
	}
	return 0;
}

bool xt_scene_needs_running(const struct xt_scene *scene)
{
	bool needs = scene->given->prints;

	for (size_t i = 0; i < scene->filter_count; i++)
		needs |= xt_filter_borrow_needs(*scene->cursors[i].filters)->running;
	return needs;
}

static int make_formatter(struct xt_scene *scene)
{
	xt_event_format_destroy(scene->formatter);
	/* Only the formatter may see the capture. A cursor would look for records in it. */
	scene->host.segments = &scene->segment;
	scene->host.segment_count = 1;
	scene->formatter =
		xt_event_format_create(&scene->trace, &scene->schemas, scene->given->style);
	scene->host.segment_count = 0;
	return scene->formatter ? 0 : -ENOMEM;
}

int xt_scene_prepare(struct xt_scene *scene)
{
	struct xt_error err;

	if (scene->is_prepared)
		return 0;
	for (size_t i = 0; i < scene->filter_count; i++) {
		if (xt_cursor_prepare(&scene->cursors[i], &err))
			return -ENOMEM;
	}
	if (scene->given->prints && make_formatter(scene))
		return -ENOMEM;
	scene->is_prepared = true;
	scene->has_been_prepared = true;
	return 0;
}

bool xt_scene_oom(const struct xt_scene *scene)
{
	bool lacked = false;

	for (size_t i = 0; i < scene->filter_count; i++)
		lacked |= scene->cursors[i].oom;
	return lacked;
}

void xt_scene_print(struct xt_scene *scene, const struct xt_event *event, struct xt_buffer *out)
{
	bool passes = scene->formatter;

	for (size_t i = 0; passes && i < scene->given->filter_count; i++)
		passes = xt_cursor_has_event(&scene->cursors[i], event);
	if (passes)
		xt_event_format_add(scene->formatter, event, out);
}

bool xt_scene_is_trigger(struct xt_scene *scene, const struct xt_event *event)
{
	for (size_t i = scene->given->filter_count; i < scene->filter_count; i++) {
		if (xt_cursor_has_event(&scene->cursors[i], event))
			return true;
	}
	return false;
}

struct xt_vcpu_name xt_scene_name_vcpu(const struct xt_scene *scene, struct xt_vcpu_id who)
{
	const struct xt_known_domain *domain = scene->host.domains.latest[who.domain];
	struct xt_vcpu_name name;

	if (domain && domain->shown)
		snprintf(name.text, sizeof(name.text), "d%uv%u (%.100s)", who.domain, who.vcpu,
			 domain->shown);
	else
		snprintf(name.text, sizeof(name.text), "d%uv%u", who.domain, who.vcpu);
	return name;
}

void xt_scene_name_event(struct xt_scene *scene, const struct xt_event *event, char *text,
			 size_t size)
{
	struct xt_cursor *any = &scene->cursors[scene->given->filter_count];
	const char *node = xt_trace_borrow_node(&scene->trace, event);
	struct xt_buffer words = { 0 };

	xt_buffer_printf(&words, "%s ", xt_event_decoder_find(&any->decoder, event)->name);
	if (node) {
		xt_buffer_printf(&words, "in node ");
		xt_text_escape(&words, node, strlen(node), XT_TEXT_FOR_TERMINAL);
	} else {
		xt_buffer_printf(&words, "on CPU %u", event->cpu);
		if (event->running.domain < XT_DOMAIN_IDLE)
			xt_buffer_printf(&words, ", in %s",
					 xt_scene_name_vcpu(scene, event->running).text);
	}
	snprintf(text, size, "%s, at %s", xt_buffer_borrow_text(&words),
		 xt_format_cycles(event->time, scene->trace.cpu_khz).text);
	xt_buffer_release(&words);
}
