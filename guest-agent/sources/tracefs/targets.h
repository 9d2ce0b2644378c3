/* What a probe's target stands for in this kernel, once its wildcards are expanded. */
#pragma once

#include "formats/base/arena.h"
#include "formats/wire/probe.h"
#include "guest-agent/os/symbols.h"

/* What we create in tracefs is named with this, and a process id. */
#define XT_TRACEFS_PREFIX "xentrail_"

struct xt_probe_target {
	const char *system; /* of a tracepoint, or a kernel function's module; else NULL */
	const char *name;
	const struct xt_symbol *symbol; /* of a uprobe */
};

struct xt_targets {
	struct xt_probe_target *list; /* by system and name */
	size_t count;
	struct xt_binary binary; /* of a uprobe */
	struct xt_arena arena;
};

bool xt_probe_has_wildcards(const struct xt_probe *probe);

/*
 * Everything of @probe's kind that its scope and name match; for a system call, its tracepoints.
 * Release @targets in any case. Matching nothing is no error.
 */
int xt_targets_find(struct xt_targets *targets, const struct xt_probe *probe, struct xt_error *err);

/* One kernel function, taken on trust: the kernel checks it much faster than we can. */
int xt_targets_assume(struct xt_targets *targets, const struct xt_probe *probe,
		      struct xt_error *err);
void xt_targets_release(struct xt_targets *targets);

/* Fill in why nothing matches, with the nearest name. Returns -ENOENT. */
int xt_targets_explain_none(const struct xt_probe *probe, struct xt_error *err);

/* The system call of a tracepoint such as sys_enter_read, or NULL. */
const char *xt_syscall_of(const char *tracepoint);
