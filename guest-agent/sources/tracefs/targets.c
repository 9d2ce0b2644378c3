#include "guest-agent/sources/tracefs/targets.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracefs.h>

#include "formats/base/buffer.h"
#include "formats/base/nearest.h"

#define WILDCARDS "*?["
#define KERNEL_NAME XT_WORD_CHARACTERS "."

/* A walk over all targets of one kind. With @nearest, it only looks for a similar name. */
struct search {
	const struct xt_probe *probe;
	struct xt_targets *targets;
	struct xt_nearest *nearest;
	bool has_failed;
};

bool xt_probe_has_wildcards(const struct xt_probe *probe)
{
	return (!probe->is_literal && strpbrk(probe->name, WILDCARDS)) ||
	       (probe->kind < XT_PROBE_UPROBE && strpbrk(probe->scope, WILDCARDS));
}

const char *xt_syscall_of(const char *tracepoint)
{
	static const char *const prefixes[] = { "sys_enter_", "sys_exit_" };

	for (size_t i = 0; i < XT_COUNT(prefixes); i++) {
		if (strncmp(tracepoint, prefixes[i], strlen(prefixes[i])) == 0)
			return tracepoint + strlen(prefixes[i]);
	}
	return NULL;
}

static void gather(struct search *search, const struct xt_probe_target *target)
{
	struct xt_targets *targets = search->targets;
	struct xt_probe_target copy = *target;

	copy.name = xt_arena_copy_text(&targets->arena, target->name, strlen(target->name));
	if (target->system)
		copy.system =
			xt_arena_copy_text(&targets->arena, target->system, strlen(target->system));
	if (!copy.name || (target->system && !copy.system) ||
	    !XT_APPEND(targets->list, targets->count, copy))
		search->has_failed = true;
}

/* @name is what people call @target. */
static void consider(struct search *search, const char *name, const struct xt_probe_target *target)
{
	const struct xt_probe *probe = search->probe;

	if (!search->nearest) {
		if (probe->is_literal ? !strcmp(probe->name, name) : !fnmatch(probe->name, name, 0))
			gather(search, target);
		return;
	}
	/* Measuring a distance is slow, and a kernel has 50,000 names. */
	if (labs((long)strlen(name) - (long)strlen(probe->name)) <= 2 || strstr(name, probe->name))
		xt_nearest_offer(search->nearest, name);
}

static void search_system(struct search *search, const char *system)
{
	char **events = tracefs_system_events(NULL, system);
	bool is_syscall = search->probe->kind == XT_PROBE_SYSCALL;

	for (size_t i = 0; events && events[i]; i++) {
		const char *name = is_syscall ? xt_syscall_of(events[i]) : events[i];

		if (name)
			consider(search, name, &(struct xt_probe_target){ system, events[i] });
	}
	tracefs_list_free(events);
}

static void search_tracepoints(struct search *search)
{
	const char *scope = search->probe->scope;
	char **systems = tracefs_event_systems(NULL);

	for (size_t i = 0; systems && systems[i]; i++) {
		/* Those are other runs' probes, of kinds that may not be allowed to this one. */
		if (strncmp(systems[i], XT_TRACEFS_PREFIX, strlen(XT_TRACEFS_PREFIX)) != 0 &&
		    fnmatch(scope, systems[i], 0) == 0)
			search_system(search, systems[i]);
	}
	tracefs_list_free(systems);
}

/* A line is "NAME" or "NAME [MODULE]". */
static void consider_function(struct search *search, char *line)
{
	const char *scope = search->probe->scope;
	char *rest = NULL;
	const char *name = strtok_r(line, " \t\n", &rest);
	const char *module = strtok_r(NULL, " \t\n[]", &rest);

	if (name && strncmp(name, "__ftrace_invalid", strlen("__ftrace_invalid")) != 0 &&
	    (!*scope || (module && fnmatch(scope, module, 0) == 0)))
		consider(search, name, &(struct xt_probe_target){ *scope ? module : NULL, name });
}

static int search_functions(struct search *search, struct xt_error *err)
{
	int fd = tracefs_instance_file_open(NULL, "available_filter_functions", O_RDONLY);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	char line[1024];

	if (!file)
		return XT_FAIL_ERRNO(err, "probe-unsupported",
				     "cannot read this kernel's list of functions");
	while (fgets(line, sizeof(line), file))
		consider_function(search, line);
	fclose(file);
	return 0;
}

static int search_symbols(struct search *search, struct xt_error *err)
{
	struct xt_binary *binary = &search->targets->binary;

	if (xt_binary_open(binary, search->probe->scope, err))
		return -EINVAL;
	XT_EACH (symbol, binary->symbols, binary->symbol_count) {
		consider(search, symbol->name,
			 &(struct xt_probe_target){ NULL, symbol->name, symbol });
	}
	return 0;
}

static int search_all(struct search *search, struct xt_error *err)
{
	enum xt_probe_kind kind = search->probe->kind;

	*search->targets = (struct xt_targets){ .binary.fd = -1 };
	if (kind >= XT_PROBE_UPROBE)
		return search_symbols(search, err);
	if (kind >= XT_PROBE_KPROBE)
		return search_functions(search, err);
	if (kind == XT_PROBE_SYSCALL)
		search_system(search, "syscalls");
	else
		search_tracepoints(search);
	return 0;
}

static int compare_targets(const void *first, const void *second)
{
	const struct xt_probe_target *a = first;
	const struct xt_probe_target *b = second;

	return strcmp(a->system ?: "", b->system ?: "")
		       ?: strcmp(a->name, b->name) ?: XT_COMPARE(a->symbol, b->symbol);
}

int xt_targets_find(struct xt_targets *targets, const struct xt_probe *probe, struct xt_error *err)
{
	struct search search = { probe, targets };

	if (search_all(&search, err))
		return -EINVAL;
	if (search.has_failed)
		return XT_FAIL_MEMORY(err);
	targets->count = xt_array_sort_unique(targets->list, targets->count, sizeof(*targets->list),
					      compare_targets);
	return 0;
}

int xt_targets_assume(struct xt_targets *targets, const struct xt_probe *probe,
		      struct xt_error *err)
{
	struct search search = { probe, targets };

	*targets = (struct xt_targets){ .binary.fd = -1 };
	/* To the kernel, a number would be an address. */
	if (probe->name[strspn(probe->name, KERNEL_NAME)] || strchr("0123456789", *probe->name))
		return 0;
	gather(&search, &(struct xt_probe_target){ NULL, probe->name });
	return search.has_failed ? XT_FAIL_MEMORY(err) : 0;
}

void xt_targets_release(struct xt_targets *targets)
{
	free(targets->list);
	xt_binary_close(&targets->binary);
	xt_arena_release(&targets->arena);
}

/* Returns false if the system exists. */
static bool explain_no_system(const struct xt_probe *probe, struct xt_error *err)
{
	struct xt_nearest nearest = { .typed = probe->scope };
	char **systems = tracefs_event_systems(NULL);
	bool exists = false;

	for (size_t i = 0; systems && systems[i]; i++) {
		exists |= fnmatch(probe->scope, systems[i], 0) == 0;
		xt_nearest_offer(&nearest, systems[i]);
	}
	tracefs_list_free(systems);
	xt_error_set(err, "probe-no-event", "the kernel has no tracepoints in \"%s\"%s",
		     probe->scope, xt_nearest_hint(&nearest).text);
	return !exists;
}

int xt_targets_explain_none(const struct xt_probe *probe, struct xt_error *err)
{
	struct xt_nearest nearest = { .typed = probe->name };
	struct xt_targets targets;
	const char *verb = xt_probe_has_wildcards(probe) ? "that matches " : "";

	if (probe->kind == XT_PROBE_TRACEPOINT && explain_no_system(probe, err))
		return -ENOENT;
	search_all(&(struct search){ probe, &targets, &nearest }, err);

	struct xt_hint hint = xt_nearest_hint(&nearest);
	if (probe->kind == XT_PROBE_TRACEPOINT)
		xt_error_set(err, "probe-no-event", "%s has no tracepoint %s\"%s\"%s", probe->scope,
			     verb, probe->name, hint.text);
	else if (probe->kind == XT_PROBE_SYSCALL)
		xt_error_set(err, "probe-no-event", "the kernel has no system call %s\"%s\"%s",
			     verb, probe->name, hint.text);
	else if (probe->kind < XT_PROBE_UPROBE)
		xt_error_set(err, "probe-no-symbol", "%s has no function %s\"%s\"%s",
			     *probe->scope ? probe->scope : "the kernel", verb, probe->name,
			     hint.text);
	else
		xt_error_set(err, "probe-no-symbol", "no symbol %s\"%s\" in %.500s%s", verb,
			     probe->name, targets.binary.path,
			     targets.binary.symbol_count ? hint.text : ", which has been stripped");
	xt_targets_release(&targets);
	return -ENOENT;
}
