/* What this kernel has: its kinds of probe, and the probes that match a pattern. */
#include <stdio.h>
#include <tracefs.h>

#include "guest-agent/agent/kernel_source.h"
#include "guest-agent/sources/tracefs/layout.h"
#include "guest-agent/sources/tracefs/targets.h"

enum {
	/* Reading a format takes long enough to matter when there are thousands. */
	MAX_WITH_FIELDS = 256,
};

struct listing {
	xt_name_taker *take;
	void *context;
};

unsigned int xt_kernel_source_find_kinds(void)
{
	unsigned int kinds = 0;

	tep_set_loglevel(TEP_LOG_NONE);
	tracefs_set_loglevel(TEP_LOG_NONE);
	/* It mounts tracefs if need be. */
	if (!tracefs_tracing_dir() || !tracefs_dir_exists(NULL, "instances"))
		return 0;
	kinds |= 1U << XT_PROBE_TRACEPOINT;
	if (tracefs_dir_exists(NULL, "events/syscalls"))
		kinds |= 1U << XT_PROBE_SYSCALL;
	if (tracefs_file_exists(NULL, "kprobe_events"))
		kinds |= 1U << XT_PROBE_KPROBE | 1U << XT_PROBE_KRETPROBE;
	if (tracefs_file_exists(NULL, "uprobe_events"))
		kinds |= 1U << XT_PROBE_UPROBE | 1U << XT_PROBE_URETPROBE;
	return kinds;
}

static void format_probe(const struct xt_probe *probe, const struct xt_probe_target *target,
			 struct xt_buffer *out)
{
	const char *scope = probe->kind >= XT_PROBE_UPROBE ? probe->scope : target->system;
	const char *quote = strpbrk(target->name, " ()*/+[],") ? "\"" : "";

	xt_buffer_printf(out, "%s:", xt_probe_kinds[probe->kind]);
	if (probe->kind == XT_PROBE_SYSCALL)
		xt_buffer_printf(out, "%s", xt_syscall_of(target->name));
	else
		xt_buffer_printf(out, "%s%s%s%s%s", scope ?: "", scope ? ":" : "", quote,
				 target->name, quote);
}

static void list_target(const struct listing *listing, const struct xt_probe *probe,
			const struct xt_probe_target *target, bool wants_fields)
{
	struct xt_kernel_layout layout = { 0 };
	struct xt_buffer name = { 0 };
	struct xt_buffer fields = { 0 };
	struct xt_error unused;

	format_probe(probe, target, &name);
	if (wants_fields &&
	    xt_kernel_layout_read(&layout, target->system, target->name, &unused) == 0)
		xt_kernel_layout_format(&layout, &fields);
	listing->take(listing->context, xt_buffer_borrow_text(&name),
		      fields.len && !fields.failed ? xt_buffer_borrow_text(&fields) + 1 : NULL);
	xt_kernel_layout_release(&layout);
	xt_buffer_release(&fields);
	xt_buffer_release(&name);
}

static int list_matches(const struct listing *listing, const struct xt_probe *probe,
			struct xt_error *err)
{
	struct xt_targets targets;
	int result = xt_targets_find(&targets, probe, err);
	bool wants_fields = probe->kind <= XT_PROBE_SYSCALL && targets.count <= MAX_WITH_FIELDS;

	for (size_t i = 0; i < targets.count && !result; i++) {
		const struct xt_probe_target *target = &targets.list[i];
		bool is_repeat = target->symbol && i && strcmp(target->name, target[-1].name) == 0;
		bool is_exit = probe->kind == XT_PROBE_SYSCALL &&
			       strncmp(target->name, "sys_exit_", strlen("sys_exit_")) == 0;

		if (!is_repeat && !is_exit && !(target->symbol && target->symbol->is_indirect))
			list_target(listing, probe, target, wants_fields);
	}
	xt_targets_release(&targets);
	return result;
}

/* What follows the kind: [SCOPE:]NAME, with the part that is left out matching anything. */
static int list_kind(const struct listing *listing, enum xt_probe_kind kind, const char *rest,
		     struct xt_error *err)
{
	struct xt_probe probe = { .kind = kind };
	const char *colon = strchr(rest, ':');

	if (colon)
		snprintf(probe.scope, sizeof(probe.scope), "%.*s", (int)(colon - rest), rest);
	else if (kind >= XT_PROBE_UPROBE)
		snprintf(probe.scope, sizeof(probe.scope), "%s", rest);
	else if (kind == XT_PROBE_TRACEPOINT)
		snprintf(probe.scope, sizeof(probe.scope), "*");

	const char *name = colon ? colon + 1 : kind >= XT_PROBE_UPROBE ? "" : rest;
	snprintf(probe.name, sizeof(probe.name), "%s", *name ? name : "*");
	return list_matches(listing, &probe, err);
}

int xt_kernel_source_list(const char *pattern, unsigned int kinds, xt_name_taker *take,
			  void *context, struct xt_error *err)
{
	const struct listing listing = { take, context };
	size_t len = strcspn(pattern, ":");
	enum xt_probe_kind kind = pattern[len] ? xt_probe_find_kind(pattern, len) : XT_PROBE_KINDS;

	if (kind != XT_PROBE_KINDS && !(kinds & 1U << kind))
		return XT_FAIL(
			err, EPERM, "probe-not-allowed",
			"the agent offers no %s: its kernel lacks them, or its configuration does not allow them",
			xt_probe_kinds[kind]);
	if (kind != XT_PROBE_KINDS)
		return list_kind(&listing, kind, pattern + len + 1, err);
	if (pattern[len])
		return XT_FAIL(
			err, EINVAL, "bad-probe",
			"a pattern begins with a kind, as in kprobe:tcp_*, or is a bare name such as *tcp*");
	for (kind = 0; kind <= XT_PROBE_KPROBE; kind++) {
		if (kinds & 1U << kind && list_kind(&listing, kind, pattern, err))
			return -EINVAL;
	}
	return 0;
}
