#include "guest-agent/agent/sources.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/clock.h"

/* Old kernels wake us for every event, and our own reading may be what is traced. */
#define REST_NS (5 * XT_NS_PER_MS)

/* A bare glob is matched against the kinds that need no file or protocol to be named. */
#define BARE_KINDS                                                                    \
	(1U << XT_PROBE_TRACEPOINT | 1U << XT_PROBE_SYSCALL | 1U << XT_PROBE_KPROBE | \
	 1U << XT_PROBE_EVENT)

/* NULL if no source arms @kind. */
static const struct xt_source_ops *find_ops(enum xt_probe_kind kind)
{
	const struct xt_source_ops *const *row = xt_source_table;

	while (*row && !((*row)->kinds & 1U << kind))
		row++;
	return *row;
}

static int check_supported(enum xt_probe_kind kind, struct xt_error *err)
{
	const struct xt_source_ops *ops = find_ops(kind);

	if (!ops)
		return XT_FAIL(err, ENOTSUP, "probe-unsupported", "this agent was built without %s",
			       xt_probe_kinds[kind]);
	return ops->check ? ops->check(kind, err) : 0;
}

unsigned int xt_sources_find_kinds(const struct xt_config *config)
{
	struct xt_error unused;
	unsigned int kinds = 0;

	for (enum xt_probe_kind kind = 0; kind < XT_PROBE_KINDS; kind++)
		kinds |= (check_supported(kind, &unused) == 0) << kind;
	return kinds & config->kinds;
}

void xt_sources_init(struct xt_sources *sources, const struct xt_config *config,
		     struct xt_notes notes)
{
	*sources = (struct xt_sources){ xt_node_clock_describe() };
	sources->classes.clock_khz = sources->clock.khz;
	sources->env = (struct xt_source_env){
		.config = config,
		.clock = &sources->clock,
		.cpu_count = xt_min(xt_max(sysconf(_SC_NPROCESSORS_CONF), 1), XT_MAX_VCPUS),
		.classes = &sources->classes,
		.writer = &sources->writer,
		.notes = notes,
	};
}

static void destroy(struct xt_event_source *source)
{
	if (source->ops->release)
		source->ops->release(source);
	free(source);
}

static void *destroy_all(void *list)
{
	for (struct xt_event_source **source = list; *source; source++)
		destroy(*source);
	return NULL;
}

void xt_sources_begin_removal(struct xt_sources *sources)
{
	size_t slow_count = 0;

	assert(!sources->count || !*sources->slow);
	for (size_t i = 0; i < sources->count; i++) {
		if (sources->list[i]->ops->is_slow_to_release)
			sources->slow[slow_count++] = sources->list[i];
		else
			destroy(sources->list[i]);
	}
	sources->count = 0;
	sources->is_running = false;
	if (slow_count && pthread_create(&sources->remover, NULL, destroy_all, sources->slow)) {
		destroy_all(sources->slow);
		*sources->slow = NULL;
	}
}

void xt_sources_remove_probes(struct xt_sources *sources)
{
	xt_sources_begin_removal(sources);
	if (*sources->slow)
		pthread_join(sources->remover, NULL);
	*sources->slow = NULL;
}

void xt_sources_release(struct xt_sources *sources)
{
	xt_sources_remove_probes(sources);
	xt_packet_writer_release(&sources->writer);
	xt_classes_release(&sources->classes);
}

int xt_sources_list(struct xt_sources *sources, const char *pattern, xt_probe_lister *take,
		    void *context, struct xt_error *err)
{
	unsigned int kinds = xt_sources_find_kinds(sources->env.config);
	const char *colon = strchr(pattern, ':');

	if (!colon) {
		for (enum xt_probe_kind kind = 0; kind < XT_PROBE_KINDS; kind++) {
			/* An agent that is not root may be unable to listen for programs. */
			if (kinds & BARE_KINDS & 1U << kind &&
			    find_ops(kind)->list(&sources->env, kind, pattern, take, context,
						 err) &&
			    geteuid() == 0)
				return -EINVAL;
		}
		return 0;
	}

	enum xt_probe_kind kind = xt_probe_find_kind(pattern, colon - pattern);
	if (kind == XT_PROBE_KINDS)
		return XT_FAIL(
			err, EINVAL, "bad-probe",
			"a pattern begins with a kind, as in kprobe:tcp_*, or is a bare name such as *tcp*");
	if (!(kinds & 1U << kind))
		return XT_FAIL(
			err, EPERM, "probe-not-allowed",
			"the agent offers no %s: its kernel or its Xen lacks what they need, or its configuration does not allow them",
			xt_probe_kinds[kind]);
	return find_ops(kind)->list(&sources->env, kind, colon + 1, take, context, err);
}

static bool follows_pointers(const struct xt_probe *probe)
{
	for (size_t i = 0; i < probe->argument_count; i++) {
		if (probe->arguments[i].read_count)
			return true;
	}
	return false;
}

static int check_allowed(const struct xt_config *config, const struct xt_probe *probe,
			 struct xt_error *err)
{
	const char *kind = xt_probe_kinds[probe->kind];

	if (*probe->node)
		return XT_FAIL(err, EINVAL, "bad-probe", "a probe names at most one node");
	if (!(config->kinds & 1U << probe->kind))
		return XT_FAIL(
			err, EPERM, "probe-not-allowed",
			"the agent's configuration allows no %s; its owner can add that to \"allow\"",
			kind);
	if (follows_pointers(probe) && !config->allows_pointers)
		return XT_FAIL(
			err, EPERM, "probe-not-allowed",
			"the agent's configuration has \"follow-pointers = no\", which forbids strings and *");
	if ((probe->sockets.wants_stacks || probe->sockets.payload_bytes) &&
	    !config->allows_pointers)
		return XT_FAIL(
			err, EPERM, "probe-not-allowed",
			"the agent's configuration has \"follow-pointers = no\", which forbids stacks and payload");
	if (probe->kind == XT_PROBE_UPROBE && probe->offset && !config->allows_uprobe_offsets)
		return XT_FAIL(
			err, EPERM, "probe-not-allowed",
			"an offset that is inside an instruction would crash the program; the agent's owner can set \"uprobe-offsets = yes\"");
	return check_supported(probe->kind, err);
}

/* Where the source of @ops is in the list, or where it belongs. */
static size_t find_index(const struct xt_sources *sources, const struct xt_source_ops *ops)
{
	size_t index = 0;

	for (const struct xt_source_ops *const *row = xt_source_table; *row != ops; row++)
		index += index < sources->count && sources->list[index]->ops == *row;
	return index;
}

/* Create the source of @ops unless it exists, and arm @probe unless that is NULL. */
static int use_source(struct xt_sources *sources, const struct xt_source_ops *ops,
		      const struct xt_probe *probe, struct xt_error *err)
{
	size_t index = find_index(sources, ops);
	struct xt_event_source **slot = &sources->list[index];

	if (index < sources->count && (*slot)->ops == ops)
		return probe ? ops->arm(*slot, probe, err) : 0;

	struct xt_event_source *source = calloc(1, ops->size);
	if (!source)
		return XT_FAIL_MEMORY(err);
	*source = (struct xt_event_source){ ops, &sources->env, UINT64_MAX, UINT64_MAX, -1 };
	if ((ops->init && ops->init(source, err)) || (probe && ops->arm(source, probe, err))) {
		destroy(source);
		return -EINVAL;
	}
	assert(sources->count < XT_COUNT(sources->list));
	memmove(slot + 1, slot, (sources->count++ - index) * sizeof(struct xt_event_source *));
	*slot = source;
	return 0;
}

int xt_sources_add_probe(struct xt_sources *sources, const char *text, struct xt_error *err)
{
	size_t first = sources->classes.count;
	struct xt_probe probe;

	assert(!sources->is_running);
	if (xt_probe_parse(text, &probe, err) || check_allowed(sources->env.config, &probe, err))
		return -EINVAL;

	int result = use_source(sources, find_ops(probe.kind), &probe, err);
	if (result)
		xt_classes_cut(&sources->classes, first);
	return result;
}

int xt_sources_start(struct xt_sources *sources, struct xt_error *err)
{
	assert(sources->writer.streams && !sources->is_running);
	for (const struct xt_source_ops *const *row = xt_source_table; *row; row++) {
		if ((*row)->starts_without_probes && (*row)->kinds & sources->env.config->kinds &&
		    use_source(sources, *row, NULL, err))
			return -EIO;
	}
	for (size_t i = 0; i < sources->count; i++) {
		if (sources->list[i]->ops->start(sources->list[i], err))
			return -EIO;
	}
	sources->is_running = true;
	return 0;
}

uint64_t xt_sources_due_ns(const struct xt_sources *sources)
{
	uint64_t due_ns = sources->is_urgent ? 0 : UINT64_MAX;

	for (size_t i = 0; i < sources->count; i++)
		due_ns = xt_min(due_ns, sources->list[i]->due_ns);
	return sources->is_running ? due_ns : UINT64_MAX;
}

void xt_sources_wait(struct xt_sources *sources, struct pollfd *polls, size_t count,
		     uint64_t deadline_ns)
{
	size_t running = sources->is_running ? sources->count : 0;
	uint64_t rested_ns = sources->drained_ns + REST_NS;
	bool has_rested = xt_monotonic_ns() >= rested_ns;
	/* The caller's, then each source's request_fd, and then those that ask for a round. */
	struct pollfd all[count + running * (1 + sources->env.cpu_count)];
	size_t total = count + running;

	memcpy(all, polls, count * sizeof(*polls));
	for (size_t i = 0; i < running; i++) {
		struct xt_event_source *source = sources->list[i];

		all[count + i] = (struct pollfd){ source->request_fd, POLLIN };
		if (source->ops->fill_polls && has_rested)
			total += source->ops->fill_polls(source, all + total);
		else if (source->ops->fill_polls)
			deadline_ns = xt_min(deadline_ns, rested_ns);
	}
	poll(all, total, xt_poll_timeout_ms(xt_min(deadline_ns, xt_sources_due_ns(sources))));
	memcpy(polls, all, count * sizeof(*polls));
	for (size_t i = 0; i < running; i++) {
		if (all[count + i].revents)
			sources->list[i]->ops->serve(sources->list[i]);
	}
	for (size_t i = count + running; i < total; i++)
		sources->is_urgent |= all[i].revents != 0;
}

/* Returns true if a source ended the round early. */
static bool merge(struct xt_event_source *const *list, size_t count, uint64_t time)
{
	for (;;) {
		struct xt_event_source *earliest = NULL;
		uint64_t first = UINT64_MAX;
		uint64_t until = time;

		for (size_t i = 0; i < count; i++) {
			uint64_t watermark = list[i]->watermark;

			until = xt_min(until, xt_max(first, watermark));
			earliest = watermark < first ? list[i] : earliest;
			first = xt_min(first, watermark);
		}
		if (!earliest || first > until)
			return false;
		if (earliest->ops->advance(earliest, until))
			return true;
		assert(earliest->watermark > until);
	}
}

bool xt_sources_drain(struct xt_sources *sources, uint64_t time)
{
	assert(sources->is_running && time < UINT64_MAX);
	for (size_t i = 0; i < sources->count; i++)
		sources->list[i]->ops->begin_round(sources->list[i], time);
	sources->is_urgent = merge(sources->list, sources->count, time);
	for (size_t i = 0; i < sources->count; i++) {
		if (sources->list[i]->ops->end_round)
			sources->list[i]->ops->end_round(sources->list[i]);
	}
	sources->drained_ns = xt_monotonic_ns();
	return sources->is_urgent;
}

void xt_sources_stop(struct xt_sources *sources)
{
	for (size_t i = sources->count; i--;)
		sources->list[i]->ops->stop(sources->list[i]);
	while (xt_sources_drain(sources, UINT64_MAX - 1))
		continue;
	for (size_t i = 0; i < sources->count; i++) {
		if (sources->list[i]->ops->finish)
			sources->list[i]->ops->finish(sources->list[i]);
	}
	sources->is_running = false;
}

void xt_sources_clean_up(unsigned int kinds, const struct xt_config *config, pid_t pid)
{
	for (const struct xt_source_ops *const *row = xt_source_table; *row; row++) {
		if ((*row)->kinds & kinds && (*row)->clean_up)
			(*row)->clean_up(config, pid);
	}
}
