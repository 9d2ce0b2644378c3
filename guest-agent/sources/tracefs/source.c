/*
 * The source of the kernel's tracepoints, kprobes and uprobes, in a tracefs instance of the run
 *
 * These outlive the process, so their names have its id, by which another can remove them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <tracefs.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "guest-agent/sources/tracefs/dynamic.h"
#include "guest-agent/sources/tracefs/instance.h"

enum {
	RECORDS_IN_ROUND = 4096,
};

/*
 * Xen on Arm ignores a guest's writes to MDSCR_EL1. So the single step after a probe's hit never
 * ends, and runs on into whatever follows the copied instruction.
 */
static int check_single_steps(enum xt_probe_kind kind, struct xt_error *err)
{
	bool is_user = kind == XT_PROBE_UPROBE || kind == XT_PROBE_URETPROBE;
	bool is_kernel = kind == XT_PROBE_KPROBE || kind == XT_PROBE_KRETPROBE;
	struct utsname system = { 0 };
	char hypervisor[64];

	uname(&system);
	if (strcmp(system.machine, "aarch64") != 0 ||
	    !xt_read_word("/sys/hypervisor/type", hypervisor) || strcmp(hypervisor, "xen") != 0)
		return 0;
	/* Since Linux 5.10, a kprobe ends its step with a second breakpoint. */
	if (is_user || (is_kernel && strverscmp(system.release, "5.10") < 0))
		return XT_FAIL(
			err, ENOTSUP, "probe-unsupported",
			"Xen lets no Arm guest step through an instruction, so a %s would crash what it probes; use tracepoints",
			xt_probe_kinds[kind]);
	return 0;
}

static int check(enum xt_probe_kind kind, struct xt_error *err)
{
	static const char *const needed[XT_PROBE_KINDS] = {
		[XT_PROBE_TRACEPOINT] = "events",    [XT_PROBE_SYSCALL] = "events/syscalls",
		[XT_PROBE_KPROBE] = "kprobe_events", [XT_PROBE_KRETPROBE] = "kprobe_events",
		[XT_PROBE_UPROBE] = "uprobe_events", [XT_PROBE_URETPROBE] = "uprobe_events",
	};

	tep_set_loglevel(TEP_LOG_NONE);
	tracefs_set_loglevel(TEP_LOG_NONE);
	/* The first call mounts tracefs if need be. */
	if (tracefs_tracing_dir() && tracefs_dir_exists(NULL, "instances") &&
	    (tracefs_dir_exists(NULL, needed[kind]) || tracefs_file_exists(NULL, needed[kind])))
		return check_single_steps(kind, err);
	return XT_FAIL(err, ENOTSUP, "probe-unsupported",
		       "this kernel's tracefs offers no %s, or the agent is not root",
		       xt_probe_kinds[kind]);
}

/* The kernel refuses while its rings are open, so a living run's instance is safe. */
static int remove_instance(const char *name, void *context)
{
	pid_t pid = *(pid_t *)context;
	size_t len = strlen(XT_TRACEFS_PREFIX);

	if (strncmp(name, XT_TRACEFS_PREFIX, len) != 0)
		return 0;

	char *end;
	long owner = strtol(name + len, &end, 10);
	if (owner <= 0 || (pid && owner != pid) ||
	    (*end && strcmp(end, XT_EPROBE_CHECK_SUFFIX) != 0))
		return 0;

	struct tracefs_instance *instance = tracefs_instance_alloc(NULL, name);
	if (instance)
		tracefs_instance_destroy(instance);
	tracefs_instance_free(instance);
	return 0;
}

static void clean_up(XT_UNUSED const struct xt_config *config, pid_t pid)
{
	struct xt_error unused;

	if (check(XT_PROBE_TRACEPOINT, &unused))
		return;
	tracefs_instances_walk(remove_instance, &pid);
	xt_dynamic_sweep(pid);
}

static int set(const struct xt_tracefs *tracefs, const char *file, const char *value,
	       struct xt_error *err)
{
	if (tracefs_instance_file_write(tracefs->instance, file, value) < 0)
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot set tracefs's %s to %s", file,
				     value);
	return 0;
}

static int init(void *self, struct xt_error *err)
{
	struct xt_tracefs *tracefs = self;
	const struct xt_source_env *env = tracefs->source.env;
	struct xt_error unused;
	char kib[32];

	tracefs->latest_bindings = calloc(UINT16_MAX + 1, sizeof(*tracefs->latest_bindings));
	if (!tracefs->latest_bindings)
		return XT_FAIL_MEMORY(err);
	/* A process that had our id may have left something. */
	clean_up(NULL, getpid());
	tracefs->instance = tracefs_instance_create(xt_dynamic_group(getpid()).text);
	if (!tracefs->instance)
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot make an instance in tracefs");
	snprintf(kib, sizeof(kib), "%ju", (uintmax_t)(env->config->buffer_bytes / XT_KIB));
	/* A full ring drops the newest, so that what is read has no holes within it. */
	if (set(tracefs, "tracing_on", "0", err) || set(tracefs, "options/overwrite", "0", err) ||
	    set(tracefs, "trace_clock", env->clock->tracefs_name, err) ||
	    set(tracefs, "buffer_size_kb", kib, err) || xt_threads_init(&tracefs->threads, err))
		return -EIO;
	set(tracefs, "buffer_percent", "25", &unused);
	/* We never record the user memory that Linux 6.19 copies at system calls. */
	set(tracefs, "syscall_user_buf_size", "0", &unused);
	if (xt_tracefs_switch_event(tracefs, XT_THREADS_SYSTEM, XT_THREADS_BIRTH, true) ||
	    xt_tracefs_switch_event(tracefs, XT_THREADS_SYSTEM, XT_THREADS_RENAME, true))
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot follow the names of threads");
	return xt_rings_open(tracefs->instance, env->cpu_count, &tracefs->rings, err);
}

static void release(void *self)
{
	struct xt_tracefs *tracefs = self;

	xt_rings_close(tracefs->rings);
	tracefs_instance_free(tracefs->instance);
	clean_up(NULL, getpid());
	for (size_t i = 0; i < tracefs->binding_count; i++)
		xt_kernel_layout_release(&tracefs->bindings[i].layout);
	xt_threads_release(&tracefs->threads);
	xt_buffer_release(&tracefs->payload);
	free(tracefs->latest_bindings);
	free(tracefs->bindings);
}

static void force_switches(const struct xt_tracefs *tracefs)
{
	for (size_t i = 0; i < tracefs->binding_count; i++) {
		if (strcmp(tracefs->bindings[i].event, "sched_switch") == 0) {
			xt_force_switch_cpus(tracefs->source.env->cpu_count);
			return;
		}
	}
}

static int start(void *self, struct xt_error *err)
{
	struct xt_tracefs *tracefs = self;

	tracefs->misses_at_start = xt_dynamic_count_misses();
	if (set(tracefs, "tracing_on", "1", err))
		return -EIO;
	/* Scan after enabling, or a thread that was renamed in between would keep its old name. */
	xt_threads_scan(&tracefs->threads);
	force_switches(tracefs);
	return 0;
}

static void stop(void *self)
{
	struct xt_tracefs *tracefs = self;

	force_switches(tracefs);
	tracefs_trace_off(tracefs->instance);

	/* The kernel does not say on which CPU they were. */
	uint64_t misses = xt_dynamic_count_misses();
	xt_packet_writer_discard(tracefs->source.env->writer, 0,
				 misses - xt_min(misses, tracefs->misses_at_start));
}

static void emit(struct xt_tracefs *tracefs, const struct xt_binding *binding,
		 const struct xt_thread *thread, const struct xt_ring_record *record)
{
	const struct xt_source_env *env = tracefs->source.env;
	struct xt_buffer *payload = &tracefs->payload;

	payload->len = 0;
	xt_buffer_add(payload, &thread->tid, sizeof(thread->tid));
	xt_buffer_add(payload, &thread->pid, sizeof(thread->pid));
	xt_buffer_add(payload, thread->comm, strlen(thread->comm) + 1);
	xt_kernel_layout_encode(&binding->layout, record->bytes, payload);
	if (payload->failed) {
		payload->failed = false;
		xt_packet_writer_discard(env->writer, record->cpu, 1);
		return;
	}

	const struct xt_packet_event event = { binding->class, record->time,
					       xt_buffer_borrow(payload) };
	xt_source_deliver(env, record->cpu, &event);
}

static void take_record(struct xt_tracefs *tracefs, const struct xt_ring_record *record)
{
	struct xt_kernel_record_head head;

	if (record->bytes.len < sizeof(head))
		return;
	memcpy(&head, record->bytes.data, sizeof(head));
	for (uint32_t place = tracefs->latest_bindings[head.id]; place;
	     place = tracefs->bindings[place - 1].earlier)
		emit(tracefs, &tracefs->bindings[place - 1],
		     xt_threads_find(&tracefs->threads, head.tid, record->cpu), record);
	xt_threads_follow(&tracefs->threads, &head, record->bytes);
}

static void begin_round(void *self, XT_UNUSED uint64_t time)
{
	struct xt_tracefs *tracefs = self;

	tracefs->records_left = RECORDS_IN_ROUND;
	tracefs->source.watermark = xt_rings_refresh(tracefs->rings);
}

static bool advance(void *self, uint64_t time)
{
	struct xt_tracefs *tracefs = self;

	do {
		struct xt_ring_record record = xt_rings_peek(tracefs->rings);

		take_record(tracefs, &record);
		tracefs->source.watermark = xt_rings_next(tracefs->rings);
	} while (--tracefs->records_left && tracefs->source.watermark <= time);
	return !tracefs->records_left;
}

static void end_round(void *self)
{
	struct xt_tracefs *tracefs = self;

	for (uint32_t cpu = 0; cpu < tracefs->source.env->cpu_count; cpu++) {
		uint64_t losses = xt_rings_take_losses(tracefs->rings, cpu);

		xt_packet_writer_discard(tracefs->source.env->writer, cpu, losses);
		tracefs->threads.generation += losses != 0;
	}
}

static size_t fill_polls(void *self, struct pollfd *polls)
{
	return xt_rings_fill_polls(((struct xt_tracefs *)self)->rings, polls);
}

const struct xt_source_ops xt_tracefs_source = {
	.kinds = (1U << (XT_PROBE_URETPROBE + 1)) - 1,
	.size = sizeof(struct xt_tracefs),
	.is_slow_to_release = true,
	.check = check,
	.list = xt_tracefs_list,
	.clean_up = clean_up,
	.init = init,
	.release = release,
	.arm = xt_tracefs_arm,
	.start = start,
	.fill_polls = fill_polls,
	.begin_round = begin_round,
	.advance = advance,
	.end_round = end_round,
	.stop = stop,
};
