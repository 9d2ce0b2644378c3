#include <assert.h>
#include <stdlib.h>

#include "dom0/trace/live/live_run.h"

struct cpu_stream {
	struct xt_stream stream;
	struct xt_buffer lent; /* to the merger */
	struct xt_buffer waiting;
};

static int next_batch(struct xt_stream *stream, struct xt_replay *replay,
		      const struct xt_wait *wait)
{
	struct cpu_stream *own = (struct cpu_stream *)stream;

	assert(!wait->unused_bytes);
	xt_buffer_release(&own->lent);
	own->lent = own->waiting;
	own->waiting = (struct xt_buffer){ 0 };
	if (own->lent.len)
		xt_merger_push(replay->merger, (const uint32_t *)own->lent.data, own->lent.len,
			       XT_RECORDED);
	else
		xt_merger_set_watermark(replay->merger, replay->range.to_time + 1);
	return 0;
}

static void release(struct xt_stream *stream)
{
	xt_buffer_release(&((struct cpu_stream *)stream)->lent);
	xt_buffer_release(&((struct cpu_stream *)stream)->waiting);
}

struct xt_live_trace *xt_live_trace_create(const struct xt_traced_host *host,
					   const struct xt_listener *listener,
					   const struct xt_notes *notes)
{
	struct xt_live_trace *live = calloc(1, sizeof(*live));
	if (!live)
		return NULL;

	live->trace = (struct xt_trace){ .options.capture.notes = *notes,
					 .hosts = &live->host,
					 .host_count = 1,
					 .cpu_khz = host->cpu_khz,
					 .end_time = XT_STREAM_ENDED };
	live->host = *host;
	live->catalog.schemas = &live->schemas;
	live->listener = *listener;
	live->edition = 1;
	live->replay =
		xt_replay_open(&live->trace, (struct xt_range){ 0 }, &live->listener, &live->err);
	live->oom = !live->replay || xt_schema_registry_add(&live->schemas, &xt_xen_events);
	for (uint32_t cpu = 0; !live->oom && cpu < host->cpu_count; cpu++) {
		struct cpu_stream *own = xt_replay_add_stream(live->replay, sizeof(*own));

		live->oom = !own;
		if (own)
			own->stream = (struct xt_stream){ next_batch,
							  release,
							  { .cpu = cpu, .follows_running = true } };
	}
	if (!live->oom)
		return live;
	xt_live_trace_destroy(live);
	return NULL;
}

void xt_live_trace_destroy(struct xt_live_trace *live)
{
	if (!live)
		return;
	for (size_t i = 0; i < live->trace.run_count; i++)
		xt_clock_map_destroy(live->trace.runs[i]->source.clock_map);
	xt_replay_close(live->replay);
	free(live->trace.runs);
	xt_values_release(&live->scratch);
	xt_schema_registry_release(&live->schemas);
	xt_traced_host_release(&live->host);
	free(live);
}

struct xt_cursor xt_live_trace_cursor(const struct xt_live_trace *live)
{
	return (struct xt_cursor){ &live->trace, &live->schemas, xt_trace_range(&live->trace) };
}

uint64_t xt_live_trace_edition(const struct xt_live_trace *live)
{
	return live->edition;
}

/* It releases @item. The domains borrow from the description, so gather_domains() must follow. */
static void describe_domain(struct xt_live_trace *live, struct xt_kv *item)
{
	struct xt_vcpu_id highest = { xt_kv_number(item, "domain"),
				      xt_max(xt_kv_number(item, "vcpus"), 1) - 1 };

	xt_traced_host_note_ids(&live->host, highest);
	live->oom |= xt_description_add(&live->host.description, item, 0) != 0;
	xt_kv_release(item);
}

static void gather_domains(struct xt_live_trace *live)
{
	xt_domains_release(&live->host.domains);
	live->oom |= xt_domains_gather(&live->host.domains, &live->host.description) != 0;
	live->edition++;
}

void xt_live_trace_set_domains(struct xt_live_trace *live, const struct xt_buffer *records)
{
	const uint32_t *words = (const uint32_t *)records->data;
	size_t count = records->len / sizeof(*words);

	xt_description_release(&live->host.description);
	live->oom |= records->failed;
	for (size_t at = 0; !live->oom && at < count; at += xt_header_total_words(words[at])) {
		struct xt_kv item = { 0 };

		if (xt_header_event(words[at]) != XT_EVENT_KV_BEGIN)
			continue;
		live->oom = xt_kv_decode(words + at, (count - at) * sizeof(*words), &item);
		describe_domain(live, &item);
	}
	gather_domains(live);
}

/* Without the hypervisor there is no domain watcher, and only the nodes name their domains. */
static void add_domain_of_node(struct xt_live_trace *live, const struct xt_live_node *node)
{
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "kind", "domain");
	xt_kv_add_number(&item, "domain", node->domain);
	xt_kv_add_text(&item, "name", node->name);
	if (node->uuid)
		xt_kv_add_text(&item, "uuid", node->uuid);
	describe_domain(live, &item);
	gather_domains(live);
}

struct xt_live_run *xt_live_trace_add_run(struct xt_live_trace *live,
					  const struct xt_live_node *node, uint64_t started_tsc,
					  struct xt_error *err)
{
	struct xt_trace *trace = &live->trace;
	struct xt_node_source source = { trace->run_count + 1, node->domain,
					 .to_tsc = XT_STREAM_ENDED, .started_tsc = started_tsc };

	if (trace->run_count == UINT16_MAX) {
		xt_error_set(err, "limit", "nodes have started %d times, which is the limit",
			     UINT16_MAX);
		return NULL;
	}
	if (xt_node_catalog_load(&live->catalog, node->name, node->events_xml, &source.classes,
				 err))
		return NULL;

	struct xt_live_run *run = xt_arena_allocate(&live->replay->arena, 1, sizeof(*run));
	const char *name = xt_arena_copy_text(&live->replay->arena, node->name, strlen(node->name));
	source.clock_map = xt_clock_map_create(node->clock_khz, trace->cpu_khz);
	if (!run || !name || !source.clock_map ||
	    !xt_array_grow(&trace->runs, trace->run_count, sizeof(struct xt_run *))) {
		xt_clock_map_destroy(source.clock_map);
		live->oom = true;
		(void)XT_FAIL_MEMORY(err);
		return NULL;
	}
	*run = (struct xt_live_run){ { .name = name, .source = source }, live };
	trace->runs[trace->run_count++] = &run->run;
	live->edition++;
	if (!live->host.cpu_count)
		add_domain_of_node(live, node);
	return run;
}

void xt_live_trace_add_window(void *context, uint32_t cpu, const uint32_t *records, size_t len)
{
	struct xt_live_trace *live = context;

	assert(cpu < live->host.cpu_count);

	struct cpu_stream *own = (struct cpu_stream *)live->replay->streams[cpu];
	xt_buffer_add(&own->waiting, records, len);
	live->oom |= own->waiting.failed;
}

void xt_live_trace_set_xen_watermark(struct xt_live_trace *live, uint64_t tsc)
{
	assert(tsc && tsc != XT_STREAM_ENDED);
	live->host.coverage.whole_from_time = live->host.coverage.whole_from_time ?: tsc;
	live->host.xen_last_tsc = tsc - 1;
}

int xt_live_trace_advance(struct xt_live_trace *live, uint64_t tsc)
{
	return live->oom || (tsc && xt_replay_advance(live->replay, tsc - 1)) ? -ENOMEM : 0;
}
