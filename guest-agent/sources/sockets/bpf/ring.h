/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* From a thread's finished record to the ring, with who made it, and from where. */
#pragma once

#include "guest-agent/sources/sockets/bpf/data.h"

enum {
	/* A frame pointer that is further from the top is taken for some other number. */
	DEEPEST_STACK_BYTES = 8 << 20,
	SITE_BITS = 12,
};

#define SPREAD 0x9e3779b97f4a7c15

/* The agent sets its size. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, PAGE_SIZE);
} ring SEC(".maps");

/* A direct-mapped cache of the hashes of call sites. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << SITE_BITS);
	__type(key, __u32);
	__type(value, __u64);
} sites SEC(".maps");

/* Reading past a stack's end would cost a fault. A thread's own data lies just beyond it. */
static __always_inline __u64 find_stack_end(struct task_struct *task, __u64 sp)
{
	if (task->mm->start_stack - sp < DEEPEST_STACK_BYTES)
		return task->mm->start_stack + sizeof(__u64);
	if (task->thread.fsbase - sp < DEEPEST_STACK_BYTES)
		return task->thread.fsbase;
	return sp + DEEPEST_STACK_BYTES;
}

__noinline int copy_stack_top(struct xt_bpf_stack *stack, __u64 end)
{
	if (!stack)
		return 0;

	__u64 len = AT_MAX(end - stack->sp, XT_BPF_STACK_BYTES);
	/* A page that was never touched, or is swapped out, fails all: so try a page less. */
	for (int i = 0; i <= XT_BPF_STACK_BYTES / PAGE_SIZE && len; i++) {
		if (!bpf_probe_read_user(stack->bytes, AT_MAX(len, XT_BPF_STACK_BYTES),
					 (void *)stack->sp)) {
			stack->len = len;
			break;
		}

		__u64 in_last_page = (stack->sp + len - 1) % PAGE_SIZE + 1;
		len = len > in_last_page ? len - in_last_page : 0;
	}
	return 0;
}

__noinline int follow_frame_pointers(struct xt_bpf_stack *stack, __u64 end, bool is_32_bit)
{
	if (!stack)
		return 0;

	__u64 least = stack->sp;
	__u64 address = stack->bp;
	for (int i = 0; i < XT_BPF_MAX_LINKS && address >= least && address < end; i++) {
		struct xt_bpf_link *link = &stack->links[i];

		if (bpf_probe_read_user(link->bytes, sizeof(link->bytes), (void *)address))
			break;
		link->address = address;
		stack->link_count = i + 1;
		least = address + 1;
		address = is_32_bit ? *(__u32 *)link->bytes : *(__u64 *)link->bytes;
	}
	return 0;
}

static __always_inline void copy_stack(struct xt_bpf_stack *stack,
				       const struct xt_bpf_record *record)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *registers = find_registers(task);

	stack->ip = record->syscall < 0 ? 0 : registers->ip;
	stack->sp = registers->sp;
	stack->bp = registers->bp;
	stack->len = 0;
	stack->link_count = 0;
	if (!stack->ip)
		return;

	__u64 end = find_stack_end(task, stack->sp);
	copy_stack_top(stack, end);
	follow_frame_pointers(stack, end, record->is_32_bit);
}

static __always_inline void add_caller(struct thread *thread)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct xt_bpf_record *record = &thread->record;
	struct wake *wake = record->is_receive ? find_wake_slot(task->pid) : NULL;
	bool has_slept = wake && wake->tid == (__u32)task->pid && wake->resumed_tsc;

	record->cpu = bpf_get_smp_processor_id();
	record->tid = task->pid;
	record->pid = task->tgid;
	bpf_get_current_comm(record->comm, sizeof(record->comm));
	record->syscall = find_syscall(task);
	if (is_arm()) {
		record->is_32_bit = task->thread_info.flags >> ARM_TIF_32BIT & 1;
	} else {
		record->socketcall = find_registers(task)->bx;
		record->is_32_bit = task->thread_info.status & TS_COMPAT;
	}
	record->began_tsc = record->syscall == thread->began_syscall ? thread->began_tsc : 0;
	record->woken_tsc = has_slept ? wake->woken_tsc : 0;
	record->resumed_tsc = has_slept ? wake->resumed_tsc : 0;
}

/* Whether this process has not yet called from here, at this depth, with this much code mapped. */
static __always_inline bool is_new_site(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *registers = find_registers(task);
	__u64 hash = ((__u64)task->tgid << 32 ^ task->mm->exec_vm) * SPREAD;

	hash = ((hash ^ registers->ip) * SPREAD ^ registers->sp) * SPREAD;

	__u32 slot = hash >> (64 - SITE_BITS);
	__u64 *site = bpf_map_lookup_elem(&sites, &slot);
	if (!site || *site == hash)
		return false;
	*site = hash;
	return true;
}

/* A new site's files must be opened while its process lives, and a CPU given its counter soon. */
static __always_inline __u64 choose_waking(const struct xt_bpf_record *record)
{
	if (!record->tsc || (settings.wants_stacks && is_new_site()))
		return BPF_RB_FORCE_WAKEUP;
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >= settings.waking_bytes
		       ? BPF_RB_FORCE_WAKEUP
		       : BPF_RB_NO_WAKEUP;
}

/* The verifier must know @has_paths and @space, since they make the size. */
static __always_inline int submit(struct thread *thread, bool has_paths, __u32 space)
{
	const __u32 data_at = sizeof(thread->record) + (has_paths ? sizeof(thread->paths) : 0);
	__u32 size = data_at + space + (settings.wants_stacks ? sizeof(struct xt_bpf_stack) : 0);

	thread->call_bytes += thread->record.bytes;
	if (!is_recording)
		return 0;

	struct xt_bpf_record *record = bpf_ringbuf_reserve(&ring, size, 0);
	if (!record) {
		count_loss();
		return 0;
	}
	add_caller(thread);
	*record = thread->record;
	record->tsc = read_tsc();
	if (has_paths)
		bpf_probe_read_kernel(record + 1, sizeof(thread->paths), &thread->paths);

	struct data *data = space && record->data_bytes ? find_data() : NULL;
	if (data)
		bpf_probe_read_kernel((char *)record + data_at, AT_MAX(record->data_bytes, space),
				      data->bytes);
	else
		record->data_bytes = 0;
	if (settings.wants_stacks)
		copy_stack((void *)((char *)record + data_at + space), record);

	bpf_ringbuf_submit(record, choose_waking(record));
	return 0;
}

static __always_inline void begin_record(struct thread *thread, __u8 protocol, bool is_receive)
{
	struct xt_bpf_record *record = &thread->record;

	record->protocol = protocol;
	record->is_receive = is_receive;
	record->flags = 0;
	record->first_arrived_tsc = 0;
	record->last_arrived_tsc = 0;
	record->socket = 0;
	record->peer = 0;
	record->first = 0;
}

static __always_inline void map_ipv4(__u32 mapped[4], __u32 address)
{
	mapped[0] = 0;
	mapped[1] = 0;
	mapped[2] = bpf_htonl(0xffff);
	mapped[3] = address;
}
