/* A run's tracefs instance: its life, and the way from its records to events. */
#include <stdio.h>
#include <stdlib.h>
#include <tracefs.h>
#include <unistd.h>

#include "guest-agent/sources/tracefs/dynamic.h"
#include "guest-agent/sources/tracefs/force_switch.h"
#include "guest-agent/sources/tracefs/instance.h"

enum {
	RECORDS_IN_TURN = 4096,
};

static int set(const struct xt_kernel_source *source, const char *file, const char *value,
	       struct xt_error *err)
{
	if (tracefs_instance_file_write(source->instance, file, value) < 0)
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot set tracefs's %s to %s", file,
				     value);
	return 0;
}

static int prepare(struct xt_kernel_source *source, struct xt_error *err)
{
	const struct xt_kernel_source_setup *setup = source->setup;
	struct xt_error unused;
	char kib[32];

	/* A process that had our id may have left something. */
	xt_kernel_source_sweep(getpid());
	source->instance = tracefs_instance_create(xt_dynamic_group(getpid()).text);
	if (!source->instance)
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot make an instance in tracefs");
	snprintf(kib, sizeof(kib), "%ju", (uintmax_t)(setup->config->buffer_bytes / XT_KIB));
	/* A full ring drops the newest, so that what is read has no holes within it. */
	if (set(source, "tracing_on", "0", err) || set(source, "options/overwrite", "0", err) ||
	    set(source, "trace_clock", setup->clock->tracefs_name, err) ||
	    set(source, "buffer_size_kb", kib, err) || xt_threads_init(&source->threads, err))
		return -EIO;
	set(source, "buffer_percent", "25", &unused);
	/* No layout has the memory that Linux 6.19 copies at system calls, so it need not be read.
	 */
	set(source, "syscall_user_buf_size", "0", &unused);
	if (xt_kernel_source_switch_event(source, XT_THREADS_SYSTEM, XT_THREADS_BIRTH, true) ||
	    xt_kernel_source_switch_event(source, XT_THREADS_SYSTEM, XT_THREADS_RENAME, true))
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot follow the names of threads");
	return xt_rings_open(source->instance, setup->cpu_count, &source->rings, err);
}

int xt_kernel_source_create(const struct xt_kernel_source_setup *setup,
			    struct xt_kernel_source **out, struct xt_error *err)
{
	struct xt_kernel_source *source = calloc(1, sizeof(*source));

	if (!source)
		return XT_FAIL_MEMORY(err);
	source->setup = setup;
	source->latest_bindings = calloc(UINT16_MAX + 1, sizeof(*source->latest_bindings));

	int result = source->latest_bindings ? prepare(source, err) : XT_FAIL_MEMORY(err);
	if (result)
		xt_kernel_source_destroy(source);
	else
		*out = source;
	return result;
}

void xt_kernel_source_destroy(struct xt_kernel_source *source)
{
	if (!source)
		return;
	xt_rings_close(source->rings);
	tracefs_instance_free(source->instance);
	xt_kernel_source_sweep(getpid());
	for (size_t i = 0; i < source->binding_count; i++)
		xt_kernel_layout_release(&source->bindings[i].layout);
	xt_threads_release(&source->threads);
	xt_buffer_release(&source->payload);
	free(source->latest_bindings);
	free(source->bindings);
	free(source);
}

/* The kernel refuses while its rings are open, so a living run's instance is safe. */
static int remove_instance(const char *name, void *context)
{
	pid_t pid = *(pid_t *)context;
	size_t len = strlen(XT_TRACEFS_PREFIX);

	if (strncmp(name, XT_TRACEFS_PREFIX, len) != 0)
		return 0;
	pid = pid ?: (pid_t)strtol(name + len, NULL, 10);
	if (strcmp(name, xt_dynamic_group(pid).text) != 0)
		return 0;

	struct tracefs_instance *instance = tracefs_instance_alloc(NULL, name);
	if (instance)
		tracefs_instance_destroy(instance);
	tracefs_instance_free(instance);
	return 0;
}

void xt_kernel_source_sweep(pid_t pid)
{
	if (!xt_kernel_source_find_kinds())
		return;
	tracefs_instances_walk(remove_instance, &pid);
	xt_dynamic_sweep(pid);
}

static void show_who_runs(const struct xt_kernel_source *source)
{
	for (size_t i = 0; i < source->binding_count; i++) {
		if (strcmp(source->bindings[i].event, "sched_switch") == 0) {
			xt_force_switch_cpus(source->setup->cpu_count);
			return;
		}
	}
}

int xt_kernel_source_start(struct xt_kernel_source *source, struct xt_error *err)
{
	source->misses_at_start = xt_dynamic_count_misses();
	if (set(source, "tracing_on", "1", err))
		return -EIO;
	/* Only now, or a thread that changed its name meanwhile would keep the old one. */
	xt_threads_scan(&source->threads);
	show_who_runs(source);
	return 0;
}

void xt_kernel_source_stop(struct xt_kernel_source *source)
{
	show_who_runs(source);
	tracefs_trace_off(source->instance);

	/* The kernel does not say on which CPU they were. */
	uint64_t misses = xt_dynamic_count_misses();
	xt_packet_writer_discard(source->setup->writer, 0,
				 misses - xt_min(misses, source->misses_at_start));
}

static void emit(struct xt_kernel_source *source, const struct xt_binding *binding,
		 const struct xt_thread *thread, const struct xt_ring_record *record)
{
	const struct xt_kernel_source_setup *setup = source->setup;
	struct xt_buffer *payload = &source->payload;

	payload->len = 0;
	xt_buffer_add(payload, &thread->tid, sizeof(thread->tid));
	xt_buffer_add(payload, &thread->pid, sizeof(thread->pid));
	xt_buffer_add(payload, thread->comm, strlen(thread->comm) + 1);
	xt_kernel_layout_encode(&binding->layout, record->bytes, payload);
	if (payload->failed) {
		payload->failed = false;
		xt_packet_writer_discard(setup->writer, record->cpu, 1);
		return;
	}

	const struct xt_packet_event event = { binding->class, record->time,
					       xt_buffer_borrow(payload) };
	xt_kernel_source_deliver(setup, record->cpu, &event);
}

static void take_record(struct xt_kernel_source *source, const struct xt_ring_record *record)
{
	struct xt_kernel_record_head head;

	if (record->bytes.len < sizeof(head))
		return;
	memcpy(&head, record->bytes.data, sizeof(head));
	for (uint32_t place = source->latest_bindings[head.id]; place;
	     place = source->bindings[place - 1].earlier)
		emit(source, &source->bindings[place - 1],
		     xt_threads_find(&source->threads, head.tid, record->cpu), record);
	xt_threads_follow(&source->threads, &head, record->bytes);
}

bool xt_kernel_source_drain(struct xt_kernel_source *source, uint64_t time)
{
	struct xt_ring_record record;
	size_t count = 0;

	xt_rings_refresh(source->rings);
	for (; count < RECORDS_IN_TURN && xt_rings_take(source->rings, time, &record); count++)
		take_record(source, &record);
	for (uint32_t cpu = 0; cpu < source->setup->cpu_count; cpu++) {
		uint64_t losses = xt_rings_take_losses(source->rings, cpu);

		xt_packet_writer_discard(source->setup->writer, cpu, losses);
		source->threads.era += losses != 0;
	}
	return count == RECORDS_IN_TURN;
}

size_t xt_kernel_source_fill_polls(const struct xt_kernel_source *source, struct pollfd *polls)
{
	return xt_rings_fill_polls(source->rings, polls);
}
