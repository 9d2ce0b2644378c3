// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* At a trap: signal the thread if it is serving the user that the rule names. */
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "guest-agent/debug/rule.h"

enum {
	AF_INET = 2,
	ARGUMENTS_IN_REGISTERS = 6,
	MAX_HITS = 4096,
	MAX_PEERS = 16384,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	unsigned long sig[1];
} sigset_t;

typedef struct {
	unsigned int val;
} kuid_t;

struct cred {
	kuid_t fsuid;
};

struct thread_struct {
	unsigned long fsbase;
};

struct task_struct {
	__u64 start_time;
	const struct cred *cred;
	sigset_t blocked;
	struct thread_struct thread;
};

struct in6_addr {
	union {
		__u32 u6_addr32[4];
	} in6_u;
};

struct sock_common {
	__u32 skc_daddr;
	unsigned short skc_family;
	struct in6_addr skc_v6_daddr;
};

struct sock {
	struct sock_common __sk_common; /* NOLINT(bugprone-reserved-identifier) */
};

#pragma clang attribute pop

/* A thread's id may come again, but not with the same time. */
struct thread_key {
	__u64 ids;
	__u64 start_time;
};

struct peer {
	__u32 address[4];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, XT_MAX_RULES);
	__type(key, __u32);
	__type(value, struct xt_rule);
} rules SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_HITS);
	__type(key, __u32);
	__type(value, struct xt_hit);
} hits SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_PEERS);
	__type(key, struct thread_key);
	__type(value, struct peer);
} peers SEC(".maps");

/* Before Linux 5.15 an attachment has no cookie, so each gets a copy of the program with its own.
 */
const volatile __u64 fixed_cookie SEC(".rodata.cookie");

static __always_inline struct thread_key find_thread_key(struct task_struct *task)
{
	return (struct thread_key){ bpf_get_current_pid_tgid(), BPF_CORE_READ(task, start_time) };
}

/* This runs whenever TCP has given a program bytes, so an empty read does not count. */
SEC("tp_btf/tcp_rcv_space_adjust")
int BPF_PROG(note_peer, struct sock *sk)
{
	struct thread_key key = find_thread_key((void *)bpf_get_current_task());
	struct peer peer = { { 0, 0, bpf_htonl(0xffff), sk->__sk_common.skc_daddr } };

	if (sk->__sk_common.skc_family != AF_INET)
		bpf_probe_read_kernel(&peer, sizeof(peer), &sk->__sk_common.skc_v6_daddr);
	if (bpf_map_update_elem(&peers, &key, &peer, BPF_ANY))
		bpf_map_delete_elem(&peers, &key);
	return 0;
}

static __always_inline bool has_peer(const struct xt_rule *rule, struct task_struct *task)
{
	struct thread_key key = find_thread_key(task);
	const struct peer *peer = bpf_map_lookup_elem(&peers, &key);

	return peer && peer->address[0] == rule->peer[0] && peer->address[1] == rule->peer[1] &&
	       peer->address[2] == rule->peer[2] && peer->address[3] == rule->peer[3];
}

static __always_inline bool has_text(const struct xt_rule *rule, __u64 address)
{
	/* With a byte more, so that a longer text is not cut down to the rule's. */
	char text[XT_RULE_TEXT_BYTES + 1];

	if (bpf_probe_read_user_str(text, sizeof(text), (void *)address) <= 0)
		return false;
	for (int i = 0; i < XT_RULE_TEXT_BYTES && text[i] == rule->text[i]; i++) {
		if (!text[i])
			return true;
	}
	return false;
}

static __always_inline bool read_word(__u64 *word, __u64 bytes, __u64 address)
{
	*word = 0;
	barrier_var(bytes);
	return bytes <= sizeof(*word) && bpf_probe_read_user(word, bytes, (void *)address) == 0;
}

static __always_inline bool has_tag(const struct xt_rule *rule, struct task_struct *task)
{
	__u64 distance;

	return read_word(&distance, sizeof(distance), rule->tag_distance_at) && distance &&
	       has_text(rule, BPF_CORE_READ(task, thread.fsbase) + distance);
}

static __always_inline bool find_argument(const struct xt_saved_registers *registers, __u64 index,
					  __u64 *value)
{
	const __u64 passed[ARGUMENTS_IN_REGISTERS] = {
		registers->di, registers->si, registers->dx,
		registers->cx, registers->r8, registers->r9
	};

	if (index >= ARGUMENTS_IN_REGISTERS)
		return read_word(value, sizeof(*value),
				 registers->sp +
					 (index - ARGUMENTS_IN_REGISTERS + 1) * sizeof(*value));
	*value = passed[index];
	return true;
}

static __always_inline bool has_value(const struct xt_rule *rule,
				      const struct xt_saved_registers *registers)
{
	__u64 value;

	if (!find_argument(registers, rule->argument, &value))
		return false;
	for (__u32 i = 0; i < XT_RULE_MAX_READS && i < rule->read_count; i++) {
		__u64 address = value + rule->offsets[i];
		bool is_last = i + 1 == rule->read_count;

		if (is_last && rule->by == XT_RULE_BY_STRING)
			return has_text(rule, address);
		if (!read_word(&value, is_last ? rule->number_bytes : sizeof(value), address))
			return false;
	}
	return (value ^ rule->number) << (64 - 8 * rule->number_bytes) == 0;
}

static __always_inline bool serves_user(const struct xt_rule *rule, struct task_struct *task,
					const struct xt_saved_registers *registers,
					bool is_debuggers)
{
	switch (rule->by) {
	case XT_RULE_BY_TAG:
		return has_tag(rule, task);
	case XT_RULE_BY_UID:
		/* It follows the effective uid, and setfsuid() too. */
		return BPF_CORE_READ(task, cred, fsuid.val) == rule->number;
	case XT_RULE_BY_PEER:
		return has_peer(rule, task);
	default:
		/*
		 * Arguments are known only at the entry, so a debugger's trap keeps the verdict
		 * from there.
		 */
		return is_debuggers || has_value(rule, registers);
	}
}

/* Returns whether the thread will halt, or need not. */
static __always_inline bool halt(__u32 tid, __u64 cookie,
				 const struct xt_saved_registers *registers)
{
	struct xt_hit *earlier = bpf_map_lookup_elem(&hits, &tid);

	if (earlier) {
		__u64 count = earlier->count;

		if (!count)
			return true;
		if (count >= XT_HIT_MAX_COOKIES || earlier->registers.ip != registers->ip)
			return false;
		/* Another rule has a trap at this address too. */
		earlier->cookies[count] = cookie;
		earlier->count = count + 1;
		return true;
	}

	struct xt_hit hit = { bpf_ktime_get_ns(), 1, { cookie } };
	bpf_probe_read_kernel(&hit.registers, sizeof(hit.registers), registers);
	if (bpf_map_update_elem(&hits, &tid, &hit, BPF_NOEXIST))
		return false;
	if (bpf_send_signal_thread(XT_HALT_SIGNAL) == 0)
		return true;
	bpf_map_delete_elem(&hits, &tid);
	return false;
}

SEC("uprobe")
int at_trap(struct xt_saved_registers *registers)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	__u64 ids = bpf_get_current_pid_tgid();
	__u64 cookie = fixed_cookie ?: bpf_get_attach_cookie(registers);
	bool is_debuggers = cookie & XT_COOKIE_OF_DEBUGGER;
	__u32 index = cookie % XT_MAX_RULES;
	__u32 tid = ids;
	struct xt_rule *rule = bpf_map_lookup_elem(&rules, &index);

	if (!rule || rule->serial != (cookie & ~XT_COOKIE_OF_DEBUGGER) || rule->pid != ids >> 32 ||
	    (is_debuggers && rule->followed_tid != tid))
		return 0;
	if (!serves_user(rule, task, registers, is_debuggers)) {
		if (is_debuggers)
			return 0;
		if (rule->followed_tid == tid && rule->by >= XT_RULE_BY_NUMBER)
			rule->followed_tid = 0;
		__sync_fetch_and_add(&rule->passed, 1);
		return 0;
	}

	bool is_masked = BPF_CORE_READ(task, blocked.sig[0]) & 1UL << (XT_HALT_SIGNAL - 1);
	if (is_masked)
		rule->masked_tid = tid;
	if (is_masked || !halt(tid, cookie, registers))
		__sync_fetch_and_add(&rule->missed, 1);
	return 0;
}

char licence[] SEC("license") = "Dual BSD/GPL";
