#include "guest-agent/sources/tracefs/dynamic.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracefs.h>
#include <unistd.h>

#include "formats/base/nearest.h"
#include "guest-agent/arch/arch.h"

/* Where a value starts from, in the kernel's words, and its type unless the user gave one. */
struct origin {
	char text[XT_MAX_NAME_BYTES + 2];
	const char *type;
};

struct xt_label xt_dynamic_group(pid_t pid)
{
	struct xt_label group;

	snprintf(group.text, sizeof(group.text), XT_TRACEFS_PREFIX "%d", pid);
	return group;
}

/* Of a system call, the exit has retval and the entry the rest. */
static bool applies(const struct xt_probe *probe, const struct xt_probe_target *target,
		    const struct xt_probe_argument *argument)
{
	bool is_exit = strncmp(target->name, "sys_exit_", strlen("sys_exit_")) == 0;

	return probe->kind != XT_PROBE_SYSCALL ||
	       is_exit == (argument->origin == XT_PROBE_FROM_RETVAL);
}

bool xt_dynamic_is_needed(const struct xt_probe *probe, const struct xt_probe_target *target)
{
	for (size_t i = 0; i < probe->argument_count; i++) {
		if (applies(probe, target, &probe->arguments[i]))
			return true;
	}
	return probe->kind > XT_PROBE_SYSCALL;
}

static int explain_no_field(const struct xt_probe_target *target,
			    const struct xt_kernel_layout *layout,
			    const struct xt_probe_argument *argument, struct xt_error *err)
{
	struct xt_nearest nearest = { .typed = argument->field };

	for (size_t i = 0; i < layout->field_count; i++)
		xt_nearest_offer(&nearest, layout->fields[i].name);
	return XT_FAIL(err, EINVAL, "probe-no-field", "%s has no \"%s\"%s", target->name,
		       argument->field, xt_nearest_hint(&nearest).text);
}

/* Or NULL. */
static const struct xt_kernel_field *look_up_field(const struct xt_kernel_layout *layout,
						   const struct xt_probe_argument *argument)
{
	size_t place = argument->index + !!xt_kernel_layout_find(layout, "__syscall_nr");

	if (argument->origin == XT_PROBE_FROM_ARGUMENT)
		return place < layout->field_count ? &layout->fields[place] : NULL;
	return xt_kernel_layout_find(
		layout, argument->origin == XT_PROBE_FROM_RETVAL ? "ret" : argument->field);
}

static int find_field(const struct xt_definition *definition, const struct xt_kernel_layout *layout,
		      const struct xt_probe_argument *argument, struct origin *origin,
		      struct xt_error *err)
{
	const struct xt_kernel_field *field = look_up_field(layout, argument);

	if (!field)
		return explain_no_field(definition->target, layout, argument, err);
	if (field->type->kind == XT_ARRAY)
		return XT_FAIL(err, EINVAL, "probe-no-field",
			       "\"%s\" is an array, which only a probe with no values records",
			       field->name);
	if (definition->is_syscall_by_kprobe)
		snprintf(origin->text, sizeof(origin->text), "+%u(%%%s)",
			 xt_arch.syscall_offsets[field - layout->fields], xt_arch.c.names[0]);
	else
		snprintf(origin->text, sizeof(origin->text), "$%s", field->name);
	origin->type = field->type->name;
	return 0;
}

/* Where an event probe would misread a value, a system call gets a kprobe on its function. */
static int avoid_misreading(struct xt_definition *definition, const struct xt_kernel_layout *layout,
			    struct xt_error *err)
{
	const struct xt_probe *probe = definition->probe;
	const struct xt_probe_target *target = definition->target;

	XT_EACH (argument, probe->arguments, probe->argument_count) {
		const struct xt_kernel_field *field = look_up_field(layout, argument);

		if (!field || !field->is_char_pointer ||
		    xt_eprobe_check_passes(definition->eprobe_check))
			continue;
		if (strcmp(target->system, "syscalls") != 0 ||
		    layout->field_count > XT_COUNT(xt_arch.syscall_offsets))
			return XT_FAIL(
				err, ENOTSUP, "probe-unsupported",
				"this kernel's event probes cannot read \"%s\" of %.300s, which is a char *; use a kprobe, or a kernel with the fix of June 2026",
				field->name, target->name);
		definition->is_syscall_by_kprobe = true;
	}
	return 0;
}

/* Not $argN, which came with Linux 4.20. */
static int find_register(const struct xt_argument_registers *registers, unsigned int index,
			 struct origin *origin)
{
	if (index < registers->count)
		snprintf(origin->text, sizeof(origin->text), "%%%s", registers->names[index]);
	else
		snprintf(origin->text, sizeof(origin->text), "$stack%zu",
			 index - registers->count + xt_arch.first_stack_word);
	return 0;
}

static int find_origin(const struct xt_definition *definition,
		       const struct xt_kernel_layout *layout,
		       const struct xt_probe_argument *argument, struct origin *origin,
		       struct xt_error *err)
{
	enum xt_probe_kind kind = definition->probe->kind;
	const struct xt_binary *binary = definition->binary;

	*origin = (struct origin){ "$retval", "s64" };
	if (kind <= XT_PROBE_SYSCALL)
		return find_field(definition, layout, argument, origin, err);
	if (argument->origin == XT_PROBE_FROM_RETVAL)
		return 0;
	origin->type = "u64";
	if (definition->probe->offset)
		return XT_FAIL(
			err, EINVAL, "bad-probe",
			"arguments are known only at a function's entry, and not at an offset");
	if (kind != XT_PROBE_UPROBE)
		return find_register(&xt_arch.c, argument->index, origin);
	if (!binary->is_native)
		return XT_FAIL(err, ENOTSUP, "probe-unsupported",
			       "%.500s is not a 64-bit program, so its arguments cannot be read",
			       binary->path);
	return find_register(binary->is_go ? &xt_arch.go : &xt_arch.c, argument->index, origin);
}

/* Append such as " v0=+8(+0(%di)):u32", and note the value. */
static void add_fetch(struct xt_definition *definition, const struct xt_probe_argument *argument,
		      const struct origin *origin, struct xt_buffer *out)
{
	enum xt_probe_kind kind = definition->probe->kind;
	const char *type = argument->type ?: argument->read_count ? "u64" : origin->type;
	bool is_string = strstr(type, "string");
	/* A tracepoint's own string, with no type given, still has to be read. */
	unsigned int reads = xt_max(argument->read_count, is_string);
	bool is_user = kind == XT_PROBE_SYSCALL;

	xt_buffer_printf(out, " v%zu=", definition->value_count);
	for (unsigned int i = reads; i--;)
		xt_buffer_printf(out, "%c%s%d(", argument->offsets[i] < 0 ? '-' : '+',
				 is_user ? "u" : "", abs(argument->offsets[i]));
	xt_buffer_printf(out, "%s%.*s:", origin->text, (int)reads, "))))");
	if (is_string)
		xt_buffer_printf(out, "%s", kind >= XT_PROBE_UPROBE ? "string" : type);
	else
		xt_buffer_printf(out, "%s", strcmp(type, "address") == 0 ? "x64" : type);
	definition->values[definition->value_count++] =
		(struct xt_defined_value){ argument->name,
					   xt_class_find_type(is_string ? "string" : type) };
}

static int format_fetches(struct xt_definition *definition, struct xt_buffer *out,
			  struct xt_error *err)
{
	const struct xt_probe *probe = definition->probe;
	const struct xt_probe_target *target = definition->target;
	struct xt_kernel_layout layout = { 0 };
	struct origin origin;
	int result = probe->kind <= XT_PROBE_SYSCALL
			     ? xt_kernel_layout_read(&layout, target->system, target->name, err)
			     : 0;

	result = result ?: avoid_misreading(definition, &layout, err);
	for (size_t i = 0; i < probe->argument_count && !result; i++) {
		if (!applies(probe, target, &probe->arguments[i]))
			continue;
		result = find_origin(definition, &layout, &probe->arguments[i], &origin, err);
		if (!result)
			add_fetch(definition, &probe->arguments[i], &origin, out);
	}
	xt_kernel_layout_release(&layout);
	return result ?: out->failed ? XT_FAIL_MEMORY(err) : 0;
}

/* Not tracefs_dynevent_create(): version 1.6 misspells a kretprobe that has a number of slots. */
static void format_target(const char *event, const struct xt_definition *definition,
			  struct xt_buffer *out)
{
	/* r512 lets 512 calls be under way, or asleep, before a return is missed. */
	static const char *const types[XT_PROBE_KINDS] = { "e", "e", "p", "r512", "p", "r" };
	const struct xt_probe *probe = definition->probe;
	const struct xt_probe_target *target = definition->target;

	xt_buffer_printf(out, "%s:%s/%s ",
			 types[definition->is_syscall_by_kprobe ? XT_PROBE_KPROBE : probe->kind],
			 xt_dynamic_group(getpid()).text, event);
	if (definition->is_syscall_by_kprobe)
		xt_buffer_printf(out, "%s%s", xt_arch.syscall_prefix, xt_syscall_of(target->name));
	else if (probe->kind <= XT_PROBE_SYSCALL)
		xt_buffer_printf(out, "%s.%s", target->system, target->name);
	else if (probe->kind >= XT_PROBE_UPROBE)
		xt_buffer_printf(out, "/proc/self/fd/%d:0x%" PRIx64, definition->binary->fd,
				 target->symbol->offset + probe->offset);
	else
		xt_buffer_printf(out, "%s%s%s+%" PRIu32, target->system ?: "",
				 target->system ? ":" : "", target->name, probe->offset);
}

/* An entry of the log is "[TIME] PART: error: CAUSE", with the command on the next line. */
static int explain_refusal(const char *event, const struct xt_definition *definition, int code,
			   struct xt_error *err)
{
	char *entry = tracefs_error_last(NULL);
	const char *cause = entry && strstr(entry, event) ? strstr(entry, "error: ") : NULL;

	cause = cause ? cause + strlen("error: ") : strerror(code);
	xt_error_set(err, "probe-failed", "the kernel refuses to probe %.300s: %.*s%s",
		     definition->target->name, (int)strcspn(cause, "\n"), cause,
		     definition->probe->kind <= XT_PROBE_SYSCALL
			     ? "; values of a tracepoint need Linux 5.15"
			     : "");
	free(entry);
	return code == ENOENT && definition->probe->kind > XT_PROBE_SYSCALL ? -ENOENT : -EINVAL;
}

int xt_dynamic_create(const char *event, struct xt_definition *definition, struct xt_error *err)
{
	enum xt_probe_kind kind = definition->probe->kind;
	const char *file = kind <= XT_PROBE_SYSCALL ? "dynamic_events"
			   : kind < XT_PROBE_UPROBE ? "kprobe_events"
						    : "uprobe_events";
	struct xt_buffer fetches = { 0 };
	struct xt_buffer line = { 0 };
	int result = format_fetches(definition, &fetches, err);

	format_target(event, definition, &line);
	xt_buffer_printf(&line, "%s", xt_buffer_borrow_text(&fetches));
	xt_buffer_release(&fetches);
	if (!result && line.failed)
		result = XT_FAIL_MEMORY(err);
	if (!result && tracefs_instance_file_append(NULL, file, xt_buffer_borrow_text(&line)) < 0)
		result = explain_refusal(event, definition, errno, err);
	xt_buffer_release(&line);
	return result;
}

static void remove_from(const char *file, const char *group_and_event)
{
	char line[256];

	snprintf(line, sizeof(line), "-:%s", group_and_event);
	tracefs_instance_file_append(NULL, file, line);
}

/* Before Linux 5.0 each kind had only its own file. */
static const char *const *find_files(void)
{
	static const char *const one[] = { "dynamic_events", NULL };
	static const char *const two[] = { "kprobe_events", "uprobe_events", NULL };

	return tracefs_file_exists(NULL, one[0]) ? one : two;
}

void xt_dynamic_remove(const char *group, const char *event)
{
	char name[128];

	snprintf(name, sizeof(name), "%s/%s", group, event);
	for (const char *const *file = find_files(); *file; file++)
		remove_from(*file, name);
}

static bool is_of_process(const char *name, pid_t pid)
{
	char *end;

	if (strncmp(name, XT_TRACEFS_PREFIX, strlen(XT_TRACEFS_PREFIX)) != 0)
		return false;

	long owner = strtol(name + strlen(XT_TRACEFS_PREFIX), &end, 10);
	return owner > 0 && *end == '/' && (!pid || owner == pid);
}

/* A line is "TYPE:GROUP/EVENT ...". */
void xt_dynamic_sweep(pid_t pid)
{
	for (const char *const *file = find_files(); *file; file++) {
		char *text = tracefs_instance_file_read(NULL, *file, NULL);

		for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
			const char *name = strchr(strsep(&line, " "), ':');

			if (name && is_of_process(name + 1, pid))
				remove_from(*file, name + 1);
		}
		free(text);
	}
}

/* A line is "EVENT HITS MISSES", and our events' names begin as their group's does. */
uint64_t xt_dynamic_count_misses(void)
{
	struct xt_label group = xt_dynamic_group(getpid());
	char *text = tracefs_instance_file_read(NULL, "kprobe_profile", NULL);
	size_t len = strlen(group.text);
	uint64_t misses = 0;

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		line += strspn(line, " ");
		if (strncmp(line, group.text, len) == 0 && line[len] == '_' && strchr(line, ' '))
			misses += strtoull(strrchr(line, ' '), NULL, 10);
	}
	free(text);
	return misses;
}
