/* Arming probes: they are enabled in the run's instance, which records nothing until the start. */
#include <stdio.h>
#include <tracefs.h>
#include <unistd.h>

#include "guest-agent/sources/tracefs/dynamic.h"
#include "guest-agent/sources/tracefs/instance.h"

enum {
	/* Of one probe. The kernel takes up to a tenth of a second to remove each. */
	MAX_DYNAMIC_TARGETS = 512,
	/* The C library has no name or text for it. */
	KERNEL_ENOTSUPP = 524,
};

/* Not tracefs_event_enable(), which takes its names for regular expressions. */
int xt_tracefs_switch_event(const struct xt_tracefs *tracefs, const char *system, const char *event,
			    bool is_on)
{
	const char *text = is_on ? "1" : "0";

	return tracefs_event_file_write(tracefs->instance, system, event, "enable", text) < 0 ? -1
											      : 0;
}

static bool is_in_use(const struct xt_tracefs *tracefs, uint16_t id)
{
	return tracefs->latest_bindings[id] || id == tracefs->threads.birth.id ||
	       id == tracefs->threads.rename.id;
}

/* @binding is not in the list: it has been removed, or was never added. */
static void undo(const struct xt_tracefs *tracefs, struct xt_binding *binding)
{
	if (binding->layout.fields && !is_in_use(tracefs, binding->layout.id))
		xt_tracefs_switch_event(tracefs, binding->system, binding->event, false);
	if (binding->is_dynamic)
		xt_dynamic_remove(binding->system, binding->event);
	xt_kernel_layout_release(&binding->layout);
}

/* Remove the probes of the classes from @first on. */
static void disarm(struct xt_tracefs *tracefs, size_t first)
{
	while (tracefs->binding_count &&
	       tracefs->bindings[tracefs->binding_count - 1].class >= first) {
		struct xt_binding *binding = &tracefs->bindings[--tracefs->binding_count];

		tracefs->latest_bindings[binding->layout.id] = binding->earlier;
		undo(tracefs, binding);
	}
}

static int check_symbol(const struct xt_definition *definition, struct xt_error *err)
{
	const struct xt_symbol *symbol = definition->target->symbol;
	const struct xt_probe *probe = definition->probe;

	if (symbol->is_indirect)
		return XT_FAIL(
			err, EINVAL, "probe-indirect",
			"%.300s only chooses among several versions as a program starts; probe the one that it chooses",
			symbol->name);
	if (probe->offset && probe->offset >= symbol->size)
		return XT_FAIL(err, EINVAL, "bad-probe", "%.300s is only %ju bytes long",
			       symbol->name, (uintmax_t)symbol->size);
	/* The kernel would replace a word of the stack that is no return address. */
	if (probe->kind == XT_PROBE_URETPROBE &&
	    (strcmp(symbol->name, "_start") == 0 || strstr(symbol->name, ".cold") ||
	     strncmp(symbol->name, "_dl_runtime_", strlen("_dl_runtime_")) == 0))
		return XT_FAIL(
			err, EINVAL, "probe-unsafe",
			"%.300s is not called as a function is, so a return probe would crash it",
			symbol->name);
	return 0;
}

static int define(struct xt_tracefs *tracefs, struct xt_definition *definition,
		  struct xt_binding *binding, struct xt_error *err)
{
	struct xt_label group = xt_dynamic_group(getpid());

	snprintf(binding->system, sizeof(binding->system), "%s", group.text);
	snprintf(binding->event, sizeof(binding->event), "%s_%u", group.text,
		 tracefs->dynamic_count++);

	int result = xt_dynamic_create(binding->event, definition, err);
	binding->is_dynamic = result == 0;
	result = result ?: xt_kernel_layout_read(&binding->layout, group.text, binding->event, err);
	if (result)
		return result;
	if (binding->layout.field_count != definition->value_count)
		return XT_FAIL(err, EIO, "probe-failed", "the kernel gave a probe other fields");
	for (size_t i = 0; i < definition->value_count; i++)
		binding->layout.fields[i].type = definition->values[i].type;
	return 0;
}

static int enable(struct xt_tracefs *tracefs, struct xt_definition *definition,
		  struct xt_binding *binding, struct xt_error *err)
{
	const struct xt_probe_target *target = definition->target;
	int result = target->symbol ? check_symbol(definition, err) : 0;

	if (!result && xt_dynamic_is_needed(definition->probe, target)) {
		result = define(tracefs, definition, binding, err);
	} else if (!result) {
		snprintf(binding->system, sizeof(binding->system), "%s", target->system);
		snprintf(binding->event, sizeof(binding->event), "%s", target->name);
		result = xt_kernel_layout_read(&binding->layout, target->system, target->name, err);
	}
	if (!result && xt_tracefs_switch_event(tracefs, binding->system, binding->event, true))
		result = XT_FAIL(err, EIO, "probe-failed", "the kernel cannot arm %.300s: %s",
				 target->name,
				 errno == KERNEL_ENOTSUPP ? "it cannot probe that instruction"
							  : strerror(errno));
	return result;
}

static int add_class(struct xt_tracefs *tracefs, const struct xt_definition *definition,
		     const struct xt_binding *binding, struct xt_error *err)
{
	const struct xt_probe_target *target = definition->target;
	enum xt_probe_kind kind = definition->probe->kind;
	struct xt_buffer fields = { 0 };
	char name[2 * XT_MAX_NAME_BYTES];

	if (kind <= XT_PROBE_SYSCALL)
		snprintf(name, sizeof(name), "tracepoint.%s.%s", target->system, target->name);
	else if (definition->probe->offset)
		snprintf(name, sizeof(name), "%s.%s_%u", xt_probe_kinds[kind], target->name,
			 definition->probe->offset);
	else
		snprintf(name, sizeof(name), "%s.%s", xt_probe_kinds[kind], target->name);
	xt_buffer_printf(&fields, XT_COMMON_FIELDS);
	if (!binding->is_dynamic)
		xt_kernel_layout_format(&binding->layout, &fields);
	for (size_t i = 0; i < definition->value_count; i++)
		xt_buffer_printf(&fields, " %s:%s", definition->values[i].name,
				 definition->values[i].type->name);

	const char *text = xt_buffer_borrow_text(&fields);
	int class = fields.failed ? XT_FAIL_MEMORY(err)
				  : xt_classes_add(tracefs->source.env->classes, name, text, err);
	xt_buffer_release(&fields);
	return class;
}

/* With @shares_class, it joins the latest class and adds none. */
static int bind_target(struct xt_tracefs *tracefs, struct xt_definition *definition,
		       bool shares_class, struct xt_error *err)
{
	struct xt_binding *binding =
		xt_array_grow(&tracefs->bindings, tracefs->binding_count, sizeof(*binding));

	if (!binding)
		return XT_FAIL_MEMORY(err);

	int class = enable(tracefs, definition, binding, err);
	if (class == 0)
		class = shares_class ? binding[-1].class
				     : add_class(tracefs, definition, binding, err);
	if (class < 0) {
		undo(tracefs, binding);
		return class;
	}
	binding->class = class;
	binding->earlier = tracefs->latest_bindings[binding->layout.id];
	tracefs->latest_bindings[binding->layout.id] = ++tracefs->binding_count;
	return 0;
}

/* A wildcard skips what cannot be probed, with a note. It fails only if nothing can be. */
static int bind_all(struct xt_tracefs *tracefs, const struct xt_probe *probe,
		    const struct xt_targets *targets, struct xt_error *err)
{
	const char *bound = NULL;
	struct xt_error later;
	size_t refused = 0;

	XT_EACH (target, targets->list, targets->count) {
		struct xt_definition definition = { probe, target, &targets->binary,
						    &tracefs->eprobe_check };
		/* Several functions of a program can have one name. */
		bool shares_class = target->symbol && bound && strcmp(bound, target->name) == 0;
		struct xt_error *why = refused ? &later : err;
		int result = bind_target(tracefs, &definition, shares_class, why);

		if (result && (!xt_probe_has_wildcards(probe) || strcmp(why->tag, "limit") == 0)) {
			*err = *why;
			return result;
		}
		bound = result ? bound : target->name;
		refused += result != 0;
	}
	if (bound && refused)
		xt_note(&tracefs->source.env->notes, "probe-skipped",
			"%zu of the %zu matches of \"%s\" cannot be probed; the first: %.500s",
			refused, targets->count, probe->name, err->text);
	return bound ? 0 : -EINVAL;
}

static int check_targets(const struct xt_probe *probe, const struct xt_targets *targets,
			 struct xt_error *err)
{
	if (probe->kind == XT_PROBE_URETPROBE && targets->binary.is_go)
		return XT_FAIL(
			err, EINVAL, "probe-go-return",
			"%.500s is a Go program, which a return probe would crash when it moves a stack; use a uprobe",
			targets->binary.path);
	if (!targets->count)
		return xt_targets_explain_none(probe, err);
	if (targets->count > MAX_DYNAMIC_TARGETS &&
	    (probe->kind > XT_PROBE_SYSCALL || probe->argument_count))
		return XT_FAIL(err, E2BIG, "limit",
			       "\"%s\" has %zu matches, and the limit is %d; narrow it",
			       probe->name, targets->count, MAX_DYNAMIC_TARGETS);
	return 0;
}

int xt_tracefs_arm(void *self, const struct xt_probe *probe, struct xt_error *err)
{
	struct xt_tracefs *tracefs = self;
	struct xt_classes *classes = tracefs->source.env->classes;
	size_t first = classes->count;
	bool is_assumed = (probe->kind == XT_PROBE_KPROBE || probe->kind == XT_PROBE_KRETPROBE) &&
			  !*probe->scope && !xt_probe_has_wildcards(probe);
	struct xt_targets targets;
	int result = (is_assumed ? xt_targets_assume : xt_targets_find)(&targets, probe, err);

	result = result ?: check_targets(probe, &targets, err);
	if (!result && (result = bind_all(tracefs, probe, &targets, err)) == -ENOENT && is_assumed)
		xt_targets_explain_none(probe, err);
	xt_targets_release(&targets);
	result = result ?: xt_classes_set_filter(classes, first, probe->filter, err);
	if (result)
		disarm(tracefs, first);
	return result;
}
