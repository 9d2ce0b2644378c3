/* Listing the kernel's probes that match a glob. */
#include <stdio.h>

#include "guest-agent/sources/tracefs/instance.h"
#include "guest-agent/sources/tracefs/targets.h"

enum {
	/* Reading a format takes long enough to matter when there are thousands. */
	MAX_WITH_FIELDS = 256,
};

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

static void list_target(xt_probe_lister *take, void *context, const struct xt_probe *probe,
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
	take(context, xt_buffer_borrow_text(&name),
	     fields.len && !fields.failed ? xt_buffer_borrow_text(&fields) + 1 : NULL);
	xt_kernel_layout_release(&layout);
	xt_buffer_release(&fields);
	xt_buffer_release(&name);
}

static int list_matches(xt_probe_lister *take, void *context, const struct xt_probe *probe,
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
			list_target(take, context, probe, target, wants_fields);
	}
	xt_targets_release(&targets);
	return result;
}

/* @glob is [SCOPE:]NAME. A part that is left out matches anything. */
int xt_tracefs_list(XT_UNUSED const struct xt_source_env *env, enum xt_probe_kind kind,
		    const char *glob, xt_probe_lister *take, void *context, struct xt_error *err)
{
	struct xt_probe probe = { .kind = kind };
	const char *colon = strchr(glob, ':');

	if (colon)
		snprintf(probe.scope, sizeof(probe.scope), "%.*s", (int)(colon - glob), glob);
	else if (kind >= XT_PROBE_UPROBE)
		snprintf(probe.scope, sizeof(probe.scope), "%s", glob);
	else if (kind == XT_PROBE_TRACEPOINT)
		snprintf(probe.scope, sizeof(probe.scope), "*");

	const char *name = colon ? colon + 1 : kind >= XT_PROBE_UPROBE ? "" : glob;
	snprintf(probe.name, sizeof(probe.name), "%s", *name ? name : "*");
	return list_matches(take, context, &probe, err);
}
