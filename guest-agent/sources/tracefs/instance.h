/* What the files of the tracefs source share. arm.c sets probes, and source.c reads them. */
#pragma once

#include "guest-agent/agent/source.h"
#include "guest-agent/sources/tracefs/eprobe_check.h"
#include "guest-agent/sources/tracefs/layout.h"
#include "guest-agent/sources/tracefs/rings.h"
#include "guest-agent/sources/tracefs/threads.h"

/* One of the kernel's events, recorded as one class. Either may have others. */
struct xt_binding {
	char system[128];
	char event[128];
	bool is_dynamic;
	struct xt_kernel_layout layout;
	uint16_t class;
	uint32_t earlier; /* the binding before it of the same event, from 1; or 0 */
};

struct xt_tracefs {
	struct xt_event_source source;
	struct tracefs_instance *instance;
	struct xt_rings *rings;
	struct xt_threads threads;
	struct xt_binding *bindings; /* in the order of their classes */
	size_t binding_count;
	uint32_t *latest_bindings; /* for each id of the kernel's, as in @earlier */
	unsigned int dynamic_count;
	struct xt_eprobe_check eprobe_check;
	uint64_t misses_at_start;
	struct xt_buffer payload;
	size_t records_left; /* in this round */
};

/* Returns 0, or -1 with errno set. */
int xt_tracefs_switch_event(const struct xt_tracefs *tracefs, const char *system, const char *event,
			    bool is_on);

/* Operations of the source, from arm.c and list.c. */
int xt_tracefs_arm(void *self, const struct xt_probe *probe, struct xt_error *err);
int xt_tracefs_list(const struct xt_source_env *env, enum xt_probe_kind kind, const char *glob,
		    xt_probe_lister *take, void *context, struct xt_error *err);

/*
 * Make every CPU switch once: only a switch tells who runs, and a spinning thread may cause none in
 * a whole trace. It waits only briefly for a CPU that a real-time thread holds.
 */
void xt_force_switch_cpus(uint32_t cpu_count);
