/*
 * Dynamic events: the kprobes, uprobes and event probes that we define in tracefs
 *
 * The kernel takes a definition as a line of text, in which nothing is as home sent it but a
 * function's name that is letters and digits. Values get names of our own, fields are spelled as
 * the kernel gave them, and a file is named by its descriptor.
 */
#pragma once

#include <sys/types.h>

#include "formats/base/units.h"
#include "guest-agent/sources/tracefs/eprobe_check.h"
#include "guest-agent/sources/tracefs/layout.h"
#include "guest-agent/sources/tracefs/targets.h"

struct xt_definition {
	const struct xt_probe *probe;
	const struct xt_probe_target *target;
	const struct xt_binary *binary;
	struct xt_eprobe_check *eprobe_check;
	bool is_syscall_by_kprobe; /* filled in, where an event probe would misread a value */
	/* Filled in: the values that apply to this target, in the order of the event's fields. */
	size_t value_count;
	struct xt_defined_value {
		const char *name;
		const struct xt_class_type *type;
	} values[XT_PROBE_MAX_ARGUMENTS];
};

/* The group of the process @pid's events, and the name of its instance too. */
struct xt_label xt_dynamic_group(pid_t pid);

/* Whether @target needs one. A tracepoint does if it has values of the user's choosing. */
bool xt_dynamic_is_needed(const struct xt_probe *probe, const struct xt_probe_target *target);

/* Define this process's @event. -ENOENT means that the kernel has no such function. */
int xt_dynamic_create(const char *event, struct xt_definition *definition, struct xt_error *err);
void xt_dynamic_remove(const char *group, const char *event);

/* Remove the events of the process @pid; or with 0, of any. Those that are in use stay. */
void xt_dynamic_sweep(pid_t pid);

/* How often the kernel could not run this process's kprobes when they were hit. */
uint64_t xt_dynamic_count_misses(void);
