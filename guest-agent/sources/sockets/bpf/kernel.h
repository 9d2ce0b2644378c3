/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What we use of the kernel's structures. libbpf finds each member's true place by its name. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

enum {
	AF_UNIX = 1,
	AF_INET = 2,
	SOCK_STREAM = 1,
	SOCK_DGRAM = 2,
	IPPROTO_TCP = 6,
	IPPROTO_UDP = 17,
	MSG_PEEK = 2,
	MSG_ERRQUEUE = 0x2000,
	RCV_SHUTDOWN = 1,
	SEND_SHUTDOWN = 2,
	TCP_ESTABLISHED = 1,
	TCP_SYN_SENT = 2,
	TCP_SYN_RECV = 3,
	TCP_CLOSE = 7,
	TCP_CLOSE_WAIT = 8,
	TCP_LISTEN = 10,
	SKB_GSO_UDP_L4 = 1 << 17,
	MAX_SKB_FRAGS = 17,
	UDP_MAX_SEGMENTS = 128,
	PAGE_SIZE = 4096,
	PF_IO_WORKER = 0x10,
	PF_KTHREAD = 0x200000,
	TS_COMPAT = 2,
	ARM_TIF_32BIT = 22,
	MAX_ERRNO = 4095,
};

enum sock_flags {
	SOCK_DONE = 1
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	int counter;
} atomic_t;

typedef struct {
	__s64 counter;
} atomic64_t;

struct pt_regs {
	unsigned long bp, bx, orig_ax, ip, sp;
	__s32 syscallno; /* on Arm */
};

struct thread_info {
	unsigned long flags;
	__u32 status;
};

struct thread_struct {
	unsigned long fsbase;
};

struct mm_struct {
	unsigned long start_stack, exec_vm;
};

struct file {
	void *private_data;
};

struct fdtable {
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct signal_struct {
	atomic_t live;
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int flags;
	int pid, tgid;
	struct task_struct *group_leader;
	struct mm_struct *mm;
	struct files_struct *files;
	struct signal_struct *signal;
	char comm[16];
	struct thread_struct thread;
};

struct page {
	unsigned long flags;
};

struct pipe_buffer {
	struct page *page;
};

struct pipe_inode_info {
	struct pipe_buffer *bufs;
};

struct sk_buff {
	struct sk_buff *next, *prev;
	struct sock *sk;
	char cb[48];
	unsigned int len, data_len, end;
	__u16 transport_header, network_header;
	unsigned char *head, *data;
};

struct sk_buff_head {
	struct sk_buff *next, *prev;
};

struct bio_vec {
	struct page *bv_page;
};

struct skb_shared_info {
	__u8 nr_frags;
	unsigned short gso_size;
	unsigned int gso_type;
	struct sk_buff *frag_list;
	struct bio_vec frags[MAX_SKB_FRAGS];
};

struct in6_addr {
	union {
		__u32 u6_addr32[4];
	} in6_u;
};

struct sock_common {
	__u32 skc_daddr, skc_rcv_saddr;
	__u16 skc_dport, skc_num;
	unsigned short skc_family;
	unsigned char skc_state;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
	atomic64_t skc_cookie;
	unsigned long skc_flags;
};

typedef struct {
	int owned;
} socket_lock_t;

struct sock {
	struct sock_common __sk_common; /* NOLINT(bugprone-reserved-identifier) */
	struct sk_buff_head sk_receive_queue, sk_write_queue;
	socket_lock_t sk_lock;
	__u16 sk_type, sk_protocol;
	__u8 sk_shutdown;
	__u8 sk_scm_rights : 1;
};

struct socket {
	struct sock *sk;
};

struct inet_sock {
	__u16 inet_sport;
};

struct inet_connection_sock {
	struct inet_sock icsk_inet;
};

struct tcp_sock {
	struct inet_connection_sock inet_conn;
	__u64 bytes_received, bytes_acked;
	__u32 rcv_nxt, copied_seq, snd_una, write_seq;
	bool is_mptcp;
};

struct tcp_skb_cb {
	__u32 seq;
};

struct sockaddr_un {
	char sun_path[108];
};

struct unix_address {
	int len;
	struct sockaddr_un name[];
};

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
	int inq_len;
};

struct unix_skb_parms {
	struct scm_fp_list *fp;
	__u32 consumed;
};

struct unix_stream_read_state {
	struct socket *socket;
	unsigned long size;
	int flags;
};

typedef struct {
	long value;
} local64_t;

struct hw_perf_event {
	local64_t prev_count;
};

struct perf_event {
	struct hw_perf_event hw;
};

#pragma clang attribute pop

/* A skb_frag_t. Its names have changed between kernels, and its layout has not. */
struct fragment {
	__u64 page;
	__u32 len;
	__u32 offset;
};

/* libbpf makes this a constant, so one object serves both architectures. */
static __always_inline bool is_arm(void)
{
	return bpf_core_field_exists(struct pt_regs, syscallno);
}

/* What the driver keeps for the current process's descriptor @fd. */
static __always_inline void *find_private_data(__u32 fd)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct file **files = BPF_CORE_READ(task, files, fdt, fd);
	struct file *file = NULL;

	bpf_probe_read_kernel(&file, sizeof(void *), files + fd);
	return BPF_CORE_READ(file, private_data);
}

/* The verifier then takes a pointer for a number, which any function may be given. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

/* Keep the compiler from testing one copy of a number and using another. */
#define AT_MAX(value, most)               \
	({                                \
		__u64 bounded = (value);  \
		barrier_var(bounded);     \
		if (bounded > (most))     \
			bounded = (most); \
		barrier_var(bounded);     \
		bounded;                  \
	})
