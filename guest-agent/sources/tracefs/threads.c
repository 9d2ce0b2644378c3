#include "guest-agent/sources/tracefs/threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/io.h"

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

static void read_text(uint32_t tid, const char *name, char *text, size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/%s", tid, name);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd < 0 ? 0 : read(fd, text, size - 1);
	text[len > 0 ? len - (text[len - 1] == '\n') : 0] = '\0';
	xt_close(&fd);
}

static struct xt_thread *learn(struct xt_threads *threads, uint32_t tid, uint32_t pid)
{
	struct xt_thread *thread = &threads->table[tid % TABLE_PLACES];

	*thread = (struct xt_thread){ tid, pid, .era = threads->era };
	read_text(tid, "comm", thread->comm, sizeof(thread->comm));
	/* /proc adds what a worker is doing, which is not part of its name. */
	if (strncmp(thread->comm, "kworker/", strlen("kworker/")) == 0)
		thread->comm[strcspn(thread->comm, "+-")] = '\0';
	return thread;
}

/* Skips what is not a number. Returns 0 at the end. */
static uint32_t read_id(DIR *dir)
{
	uint32_t id = 0;

	for (const struct dirent *entry; !id && dir && (entry = readdir(dir));)
		id = strtoul(entry->d_name, NULL, 10);
	return id;
}

void xt_threads_scan(struct xt_threads *threads)
{
	DIR *processes = opendir("/proc");

	for (uint32_t pid; (pid = read_id(processes));) {
		char path[64];

		snprintf(path, sizeof(path), "/proc/%u/task", pid);

		DIR *tasks = opendir(path);
		for (uint32_t tid; (tid = read_id(tasks));)
			learn(threads, tid, pid);
		if (tasks)
			closedir(tasks);
	}
	if (processes)
		closedir(processes);
}

static struct xt_thread *find(struct xt_threads *threads, uint32_t tid)
{
	struct xt_thread *thread = &threads->table[tid % TABLE_PLACES];
	char status[512];

	if (thread->tid == tid && thread->era == threads->era)
		return thread;
	read_text(tid, "status", status, sizeof(status));

	const char *line = strstr(status, "\nTgid:");
	thread->era = threads->era;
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

		*thread = (struct xt_thread){ tid, pid, .era = threads->era };
		set_comm(thread, &threads->birth, "comm", record);
	} else if (head->id == threads->rename.id) {
		/* Some kernels do not say whose name it is. It is nearly always the caller's. */
		uint32_t tid = get_number(&threads->rename, "pid", record, head->tid);

		set_comm(find(threads, tid), &threads->rename, "newcomm", record);
	}
}
