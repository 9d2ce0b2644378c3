#include "guest-agent/sources/tracefs/eprobe_check.h"

#include <stdio.h>
#include <stdlib.h>
#include <tracefs.h>
#include <unistd.h>

#include "guest-agent/sources/tracefs/dynamic.h"

static bool sees_our_pointer(struct tracefs_instance *instance, const char *group,
			     const char *event)
{
	static const char no_path[] = "";
	char expected[32];

	if (tracefs_event_file_write(instance, group, event, "enable", "1") < 0)
		return false;
	if (chdir(no_path) == 0)
		return false;

	char *trace = tracefs_instance_file_read(instance, "trace", NULL);
	snprintf(expected, sizeof(expected), " v0=%p\n", (const void *)no_path);

	bool is_seen = trace && strstr(trace, expected);
	free(trace);
	return is_seen;
}

/* It has an instance of its own, since the run's other probes could fill the run's. */
static bool try_event_probe(void)
{
	struct xt_label group = xt_dynamic_group(getpid());
	char name[sizeof(group) + 8];
	char line[3 * sizeof(name) + 64];

	snprintf(name, sizeof(name), "%s" XT_EPROBE_CHECK_SUFFIX, group.text);
	snprintf(line, sizeof(line), "e:%s/%s syscalls.sys_enter_chdir v0=$filename:x64",
		 group.text, name);
	if (tracefs_instance_file_append(NULL, "dynamic_events", line) < 0)
		return false;

	struct tracefs_instance *instance = tracefs_instance_create(name);
	bool has_passed = instance && sees_our_pointer(instance, group.text, name);

	if (instance) {
		tracefs_event_file_write(instance, group.text, name, "enable", "0");
		tracefs_instance_destroy(instance);
	}
	tracefs_instance_free(instance);
	xt_dynamic_remove(group.text, name);
	return has_passed;
}

bool xt_eprobe_check_passes(struct xt_eprobe_check *check)
{
	if (!check->is_made)
		*check = (struct xt_eprobe_check){ true, try_event_probe() };
	return check->has_passed;
}
