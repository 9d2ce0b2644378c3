#include "guest-agent/sources/tracefs/threads.h"

#include <sched.h>
#include <stdlib.h>

enum {
	TABLE_PLACES = 1 << 16,
};

int xt_threads_init(struct xt_threads *threads, struct xt_error *err)
{
	threads->table = calloc(TABLE_PLACES, sizeof(*threads->table));
	if (!threads->table)
		return XT_FAIL_MEMORY(err);
	return xt_kernel_layout_read(&threads->birth, XT_THREADS_SYSTEM, XT_THREADS_BIRTH, err)
		       ?: xt_kernel_layout_read(&threads->rename, XT_THREADS_SYSTEM,
						XT_THREADS_RENAME, err);
}

void xt_threads_release(struct xt_threads *threads)
{
	free(threads->table);
	xt_kernel_layout_release(&threads->birth);
	xt_kernel_layout_release(&threads->rename);
}

static struct xt_thread *learn(struct xt_threads *threads, uint32_t tid, uint32_t pid)
{
	struct xt_thread *thread = &threads->table[tid % TABLE_PLACES];

	*thread = (struct xt_thread){ tid, pid, .generation = threads->generation };
	xt_proc_read(xt_proc_path("%u/comm", tid), thread->comm, sizeof(thread->comm));
	/* /proc adds what a worker is doing, which is not part of its name. */
	if (strncmp(thread->comm, "kworker/", strlen("kworker/")) == 0)
		thread->comm[strcspn(thread->comm, "+-")] = '\0';
	return thread;
}

void xt_threads_scan(struct xt_threads *threads)
{
	DIR *processes = opendir("/proc");

	for (int pid; (pid = xt_proc_next_number(processes)) >= 0;) {
		DIR *tasks = opendir(xt_proc_path("%d/task", pid).text);

		for (int tid; (tid = xt_proc_next_number(tasks)) >= 0;)
			learn(threads, tid, pid);
	}
}

static struct xt_thread *find(struct xt_threads *threads, uint32_t tid)
{
	struct xt_thread *thread = &threads->table[tid % TABLE_PLACES];

	if (thread->tid == tid && thread->generation == threads->generation)
		return thread;

	char status[512] = "";
	xt_proc_read(xt_proc_path("%u/status", tid), status, sizeof(status));

	const char *line = strstr(status, "\nTgid:");
	thread->generation = threads->generation;
	if (!line && thread->tid == tid)
		return thread;
	return learn(threads, tid, line ? strtoul(line + strlen("\nTgid:"), NULL, 10) : 0);
}

const struct xt_thread *xt_threads_find(struct xt_threads *threads, uint32_t tid, uint32_t cpu)
{
	if (tid)
		return find(threads, tid);
	snprintf(threads->idle.comm, sizeof(threads->idle.comm), "swapper/%u", cpu % XT_MAX_VCPUS);
	return &threads->idle;
}

static uint64_t get_number(const struct xt_kernel_layout *layout, const char *name,
			   struct xt_span record, uint64_t absent)
{
	const struct xt_kernel_field *field = xt_kernel_layout_find(layout, name);

	return field ? xt_kernel_field_number(field, record) : absent;
}

static void set_comm(struct xt_thread *thread, const struct xt_kernel_layout *layout,
		     const char *name, struct xt_span record)
{
	const struct xt_kernel_field *field = xt_kernel_layout_find(layout, name);

	if (field) {
		struct xt_span text = xt_kernel_field_borrow(field, record);

		*(char *)mempcpy(thread->comm, text.data, xt_min(text.len, XT_COMM_BYTES - 1)) =
			'\0';
	}
}

void xt_threads_follow(struct xt_threads *threads, const struct xt_kernel_record_head *head,
		       struct xt_span record)
{
	if (head->id == threads->birth.id) {
		uint32_t tid = get_number(&threads->birth, "pid", record, 0);
		bool is_thread =
			get_number(&threads->birth, "clone_flags", record, 0) & CLONE_THREAD;
		uint32_t pid = is_thread ? find(threads, head->tid)->pid : tid;
		struct xt_thread *thread = &threads->table[tid % TABLE_PLACES];

		*thread = (struct xt_thread){ tid, pid, .generation = threads->generation };
		set_comm(thread, &threads->birth, "comm", record);
	} else if (head->id == threads->rename.id) {
		/* Some kernels do not say whose name it is. It is nearly always the caller's. */
		uint32_t tid = get_number(&threads->rename, "pid", record, head->tid);

		set_comm(find(threads, tid), &threads->rename, "newcomm", record);
	}
}
