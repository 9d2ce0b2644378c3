/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Which threads are recorded, what is kept for each, and when each was woken. */
#pragma once

#include "guest-agent/sources/sockets/bpf/clock.h"

enum {
	MAX_CHOSEN_PROCESSES = 32768,
	WAKE_SLOTS = 8192,
};

/* Only the thread itself changes it, and never from an interrupt. */
struct thread {
	struct xt_bpf_record record; /* that is being made */
	struct xt_bpf_paths paths;
	__u64 began_tsc;
	__s32 began_syscall;
	__u32 call_bytes; /* that this call's records have had so far */
	bool has_datagram;

	/* The TCP socket whose lock it holds, and that socket as it was. */
	bool could_send;
	bool was_closed;
	struct sock *locked;
	__u32 write_seq;
	__u32 copied_seq;
	__u32 seen_seq; /* of the bytes that it has been given meanwhile */
	__u32 seen_bytes;

	bool has_unix_run; /* @record is a receive that may yet grow */
};

struct wake {
	__u32 tid;
	__u64 woken_tsc;
	__u64 resumed_tsc;
};

const volatile struct xt_bpf_settings settings SEC(".rodata.settings");

/* The hooks are attached one by one, and follow the sockets from then on. This starts them all. */
volatile __u32 is_recording SEC(".data.switch");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_CHOSEN_PROCESSES);
	__type(key, __u32);
	__type(value, __u8);
} chosen SEC(".maps");

/* By a thread's id, modulo their number: under the scheduler's locks we may not allocate. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, WAKE_SLOTS);
	__type(key, __u32);
	__type(value, struct wake);
} wakes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} losses SEC(".maps");

static __always_inline void count_loss(void)
{
	__u32 key = 0;
	__u64 *count = bpf_map_lookup_elem(&losses, &key);

	if (count && is_recording)
		__sync_fetch_and_add(count, 1);
}

static __always_inline bool is_chosen_name(const char *name)
{
	union xt_bpf_comm comm = { .words = { 0, 0 } };

	if (!settings.name_count)
		return false;
	bpf_probe_read_kernel_str(comm.text, sizeof(comm.text), name);
	for (int i = 0; i < XT_BPF_MAX_CHOICES && i < settings.name_count; i++) {
		if (comm.words[0] == settings.names[i].words[0] &&
		    comm.words[1] == settings.names[i].words[1])
			return true;
	}
	return false;
}

static __always_inline bool is_chosen(struct task_struct *task)
{
	__u32 pid = task->tgid;

	return !settings.chooses_processes || bpf_map_lookup_elem(&chosen, &pid) ||
	       is_chosen_name(task->group_leader->comm);
}

static __always_inline bool has_chosen_port(__u16 local, __u16 remote)
{
	for (int i = 0; i < XT_BPF_MAX_CHOICES && i < settings.port_count; i++) {
		if (settings.ports[i] == local || settings.ports[i] == remote)
			return true;
	}
	return !settings.port_count;
}

/* The state of the current thread, if it has one already. */
static __always_inline struct thread *find_thread(void)
{
	return bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
}

/* The current thread, if it is to be recorded. */
static __always_inline struct thread *take_thread(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if ((__u32)task->tgid == settings.agent_pid || !is_chosen(task))
		return NULL;

	struct thread *thread =
		bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread)
		count_loss();
	return thread;
}

static __always_inline struct pt_regs *find_registers(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

static __always_inline __s32 find_syscall(struct task_struct *task)
{
	if (task->flags & (PF_KTHREAD | PF_IO_WORKER))
		return -1;
	if (is_arm())
		return find_registers(task)->syscallno;
	return (__s32)find_registers(task)->orig_ax;
}

static __always_inline int begin_call(void)
{
	struct thread *thread = take_thread();

	if (thread) {
		thread->began_tsc = read_tsc();
		thread->began_syscall = find_syscall(bpf_get_current_task_btf());
		thread->call_bytes = 0;
	}
	return 0;
}

SEC("fentry/security_socket_sendmsg")
int begin_send(void *context)
{
	return begin_call();
}

SEC("fentry/security_socket_recvmsg")
int begin_receive(void *context)
{
	return begin_call();
}

SEC("fentry/generic_splice_sendpage")
int begin_splice_to(void *context)
{
	return begin_call();
}

SEC("fentry/sock_splice_read")
int begin_splice_from(void *context)
{
	return begin_call();
}

static __always_inline struct wake *find_wake_slot(__u32 tid)
{
	__u32 slot = tid % WAKE_SLOTS;

	return tid ? bpf_map_lookup_elem(&wakes, &slot) : NULL;
}

/* Not sched_wakeup, which may come only once Xen has run the vCPU that was chosen. */
SEC("tp_btf/sched_waking")
int BPF_PROG(note_waking, struct task_struct *task)
{
	struct wake *wake = find_wake_slot(task->pid);

	if (wake)
		*wake = (struct wake){ task->pid, read_tsc(), 0 };
	return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(note_switch, bool is_preempted, struct task_struct *from, struct task_struct *to)
{
	struct wake *wake = find_wake_slot(from->pid);

	/* It was woken before it had slept. */
	if (wake && wake->tid == (__u32)from->pid && !wake->resumed_tsc)
		wake->tid = 0;
	wake = find_wake_slot(to->pid);
	if (wake && wake->tid == (__u32)to->pid && !wake->resumed_tsc)
		wake->resumed_tsc = read_tsc();
	return 0;
}

static __always_inline void choose(__u32 pid)
{
	__u8 yes = 1;

	if (bpf_map_update_elem(&chosen, &pid, &yes, BPF_ANY))
		count_loss();
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(choose_child, struct task_struct *parent, struct task_struct *child)
{
	if (child->tgid != parent->tgid && is_chosen(parent))
		choose(child->tgid);
	return 0;
}

/* A launcher stays chosen when it becomes another program. */
SEC("tp_btf/task_rename")
int BPF_PROG(choose_launcher, struct task_struct *task, const char *name)
{
	if (task->pid == task->tgid && is_chosen_name(name))
		choose(task->tgid);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(forget_process, struct task_struct *task)
{
	__u32 pid = task->tgid;

	if (!task->signal->live.counter)
		bpf_map_delete_elem(&chosen, &pid);
	return 0;
}
