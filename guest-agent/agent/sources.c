#include "guest-agent/agent/sources.h"

#include <fnmatch.h>
#include <unistd.h>

#include "guest-agent/agent/socket_source.h"
#include "guest-agent/sources/programs/app_listener.h"
#include "guest-agent/sources/programs/programs.h"

#define OF_PROGRAMS (1U << XT_PROBE_EVENT)
#define OF_SOCKETS (1U << XT_PROBE_SOCKET)

unsigned int xt_sources_find_kinds(const struct xt_config *config)
{
	struct xt_error unused;
	unsigned int sockets = xt_sockets_check_node(&unused) ? 0 : OF_SOCKETS;

	return (xt_kernel_source_find_kinds() | OF_PROGRAMS | sockets) & config->kinds;
}

void xt_sources_init(struct xt_sources *sources, const struct xt_config *config,
		     struct xt_notes notes)
{
	*sources = (struct xt_sources){ xt_node_clock_describe() };
	sources->classes.clock_khz = sources->clock.khz;
	sources->setup = (struct xt_kernel_source_setup){
		.config = config,
		.clock = &sources->clock,
		.cpu_count = xt_min(xt_max(sysconf(_SC_NPROCESSORS_CONF), 1), XT_MAX_VCPUS),
		.classes = &sources->classes,
		.writer = &sources->writer,
		.notes = notes,
	};
}

static void *destroy_source(void *source)
{
	xt_kernel_source_destroy(source);
	return NULL;
}

void xt_sources_begin_removal(struct xt_sources *sources)
{
	xt_programs_destroy(sources->setup.programs);
	sources->setup.programs = NULL;
	xt_sockets_destroy(sources->setup.sockets);
	sources->setup.sockets = NULL;
	if (!sources->source)
		return;
	sources->is_removing =
		pthread_create(&sources->remover, NULL, destroy_source, sources->source) == 0;
	if (!sources->is_removing)
		xt_kernel_source_destroy(sources->source);
	sources->source = NULL;
}

void xt_sources_remove_probes(struct xt_sources *sources)
{
	xt_sources_begin_removal(sources);
	if (sources->is_removing)
		pthread_join(sources->remover, NULL);
	sources->is_removing = false;
}

void xt_sources_release(struct xt_sources *sources)
{
	xt_sources_remove_probes(sources);
	xt_packet_writer_release(&sources->writer);
	xt_classes_release(&sources->classes);
}

static int prepare_programs(struct xt_sources *sources, struct xt_error *err)
{
	sources->setup.programs = sources->setup.programs ?: xt_programs_create(&sources->setup);
	return sources->setup.programs ? 0 : XT_FAIL_MEMORY(err);
}

static int list_sockets(const char *pattern, xt_name_taker *take, void *context)
{
	static const char *const probes[] = { "socket:tcp", "socket:udp", "socket:unix" };

	for (size_t i = 0; i < XT_COUNT(probes); i++) {
		if (!*pattern || fnmatch(pattern, strchr(probes[i], ':') + 1, FNM_CASEFOLD) == 0)
			take(context, probes[i], NULL);
	}
	return 0;
}

int xt_sources_list(struct xt_sources *sources, const char *pattern, xt_name_taker *take,
		    void *context, struct xt_error *err)
{
	unsigned int kinds = xt_sources_find_kinds(sources->setup.config);
	size_t len = strcspn(pattern, ":");
	bool is_of_programs = kinds & OF_PROGRAMS && pattern[len] &&
			      xt_probe_find_kind(pattern, len) == XT_PROBE_EVENT;

	if (kinds & OF_SOCKETS && pattern[len] &&
	    xt_probe_find_kind(pattern, len) == XT_PROBE_SOCKET)
		return list_sockets(pattern + len + 1, take, context);
	if (!is_of_programs && xt_kernel_source_list(pattern, kinds, take, context, err))
		return -EINVAL;
	if (!is_of_programs && (pattern[len] || !(kinds & OF_PROGRAMS)))
		return 0;

	/* Those of the run itself may be at work. */
	struct xt_programs *programs = xt_programs_create(&sources->setup);
	const char *names = is_of_programs ? pattern + len + 1 : pattern;
	int result = programs ? xt_programs_list(programs, *names ? names : "*", take, context, err)
			      : XT_FAIL_MEMORY(err);
	xt_programs_destroy(programs);
	return is_of_programs || geteuid() == 0 ? result : 0;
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
	if (probe->kind == XT_PROBE_SOCKET)
		return xt_sockets_check_node(err);
	if (probe->kind == XT_PROBE_UPROBE && probe->offset && !config->allows_uprobe_offsets)
		return XT_FAIL(
			err, EPERM, "probe-not-allowed",
			"an offset that is inside an instruction would crash the program; the agent's owner can set \"uprobe-offsets = yes\"");
	if (probe->kind != XT_PROBE_EVENT && !(xt_kernel_source_find_kinds() & 1U << probe->kind))
		return XT_FAIL(err, ENOTSUP, "probe-unsupported",
			       "this kernel's tracefs offers no %s, or the agent is not root",
			       kind);
	return 0;
}

static int add_kernel_probe(struct xt_sources *sources, const struct xt_probe *probe,
			    struct xt_error *err)
{
	size_t first = sources->classes.count;

	if (!sources->source && xt_kernel_source_create(&sources->setup, &sources->source, err))
		return -EINVAL;
	if (xt_kernel_source_add(sources->source, probe, err) == 0 &&
	    xt_classes_set_filter(&sources->classes, first, probe->filter, err) == 0)
		return 0;
	xt_kernel_source_cut(sources->source, first);
	return -EINVAL;
}

static int add_socket_probe(struct xt_sources *sources, const struct xt_probe *probe,
			    struct xt_error *err)
{
	size_t first = sources->classes.count;
	struct xt_sockets *sockets = NULL;

	if (sources->setup.sockets)
		return XT_FAIL(err, EINVAL, "bad-probe",
			       "a node takes one socket probe in a session; join the two");
	if (xt_sockets_create(&sources->setup, probe, &sockets, err) ||
	    xt_classes_set_filter(&sources->classes, first, probe->filter, err)) {
		xt_sockets_destroy(sockets);
		return -EINVAL;
	}
	sources->setup.sockets = sockets;
	return 0;
}

static int add_by_kind(struct xt_sources *sources, const struct xt_probe *probe,
		       struct xt_error *err)
{
	if (probe->kind == XT_PROBE_SOCKET)
		return add_socket_probe(sources, probe, err);
	if (probe->kind != XT_PROBE_EVENT)
		return add_kernel_probe(sources, probe, err);
	return prepare_programs(sources, err)
		       ?: xt_programs_add_probe(sources->setup.programs, probe, err);
}

int xt_sources_add_probe(struct xt_sources *sources, const char *text, struct xt_error *err)
{
	size_t first = sources->classes.count;
	struct xt_probe probe;

	if (xt_probe_parse(text, &probe, err) || check_allowed(sources->setup.config, &probe, err))
		return -EINVAL;

	int result = add_by_kind(sources, &probe, err);
	if (result)
		xt_classes_cut(&sources->classes, first);
	return result;
}

/* Programs come first, since we may have to wait for one, and read the others meanwhile. */
int xt_sources_start(struct xt_sources *sources, struct xt_error *err)
{
	if (sources->setup.config->kinds & OF_PROGRAMS &&
	    (prepare_programs(sources, err) || xt_programs_start(sources->setup.programs, err)))
		return -EIO;
	if (sources->source && xt_kernel_source_start(sources->source, err))
		return -EIO;
	return sources->setup.sockets ? xt_sockets_start(sources->setup.sockets, err) : 0;
}

int xt_sources_fd(const struct xt_sources *sources)
{
	return sources->setup.programs ? xt_programs_fd(sources->setup.programs) : -1;
}

void xt_sources_serve(struct xt_sources *sources)
{
	xt_programs_serve(sources->setup.programs);
}

uint64_t xt_sources_due_ns(const struct xt_sources *sources)
{
	const struct xt_kernel_source_setup *setup = &sources->setup;

	return xt_min(setup->programs ? xt_programs_due_ns(setup->programs) : UINT64_MAX,
		      setup->sockets ? xt_sockets_due_ns(setup->sockets) : UINT64_MAX);
}

size_t xt_sources_fill_polls(const struct xt_sources *sources, struct pollfd *polls)
{
	size_t count = sources->source ? xt_kernel_source_fill_polls(sources->source, polls) : 0;

	if (sources->setup.sockets)
		polls[count++] = (struct pollfd){ xt_sockets_fd(sources->setup.sockets), POLLIN };
	return count;
}

void xt_kernel_source_deliver_after_sockets(const struct xt_kernel_source_setup *setup,
					    uint32_t cpu, const struct xt_packet_event *event)
{
	if (!xt_classes_keep(setup->classes, cpu, event))
		return;
	if (setup->programs)
		xt_programs_advance(setup->programs, event->time);
	xt_packet_writer_add(setup->writer, cpu, event);
}

void xt_kernel_source_deliver(const struct xt_kernel_source_setup *setup, uint32_t cpu,
			      const struct xt_packet_event *event)
{
	if (setup->sockets)
		xt_sockets_advance(setup->sockets, event->time);
	xt_kernel_source_deliver_after_sockets(setup, cpu, event);
}

bool xt_sources_drain(struct xt_sources *sources, uint64_t time)
{
	struct xt_programs *programs = sources->setup.programs;
	struct xt_sockets *sockets = sources->setup.sockets;

	if (programs)
		xt_programs_begin_round(programs, time);
	if (sockets)
		xt_sockets_begin_round(sockets);

	bool has_broken_off = sources->source && xt_kernel_source_drain(sources->source, time);
	if (sockets && !has_broken_off)
		xt_sockets_advance(sockets, time);
	if (programs && !has_broken_off)
		xt_programs_advance(programs, time);
	if (programs)
		xt_programs_end_round(programs);
	return has_broken_off;
}

void xt_sources_stop(struct xt_sources *sources)
{
	struct xt_programs *programs = sources->setup.programs;

	if (sources->setup.sockets)
		xt_sockets_stop(sources->setup.sockets);
	if (sources->source)
		xt_kernel_source_stop(sources->source);
	if (programs)
		xt_programs_stop(programs);
	while (xt_sources_drain(sources, UINT64_MAX))
		continue;
	if (programs)
		xt_programs_finish(programs);
}

void xt_sources_sweep(const struct xt_config *config, pid_t pid)
{
	xt_app_listener_sweep(config->sockets, pid);
	xt_kernel_source_sweep(pid);
}
