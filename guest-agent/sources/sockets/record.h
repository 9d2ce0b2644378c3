/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the BPF programs and the agent share. They are built together, so it has no version.
 *
 * The ring holds:   | record | paths, if it is of Unix | data | stack, if stacks are wanted |
 *
 * The data takes its whole room, however much of it is used. Times are the TSC's.
 */
#pragma once

#include <linux/types.h>

enum {
	XT_BPF_MAX_CHOICES = 16,
	XT_BPF_COMM_BYTES = 16,
	XT_BPF_PATH_BYTES = 108,
	XT_BPF_MAX_DATA_BYTES = 4096,
	XT_BPF_STACK_BYTES = 8192,
	XT_BPF_MAX_LINKS = 32,
};

/* As in formats/ctf/socket.h, which BPF cannot include. */
enum {
	XT_BPF_TCP,
	XT_BPF_UDP,
	XT_BPF_UNIX_STREAM,
	XT_BPF_UNIX_DATAGRAM,
};

enum {
	XT_BPF_PEEKS = 1,
	XT_BPF_UNPLACED = 2,
};

union xt_bpf_comm {
	char text[XT_BPF_COMM_BYTES]; /* padded with zeros */
	__u64 words[2];
};

/* Constant once it is loaded, so the verifier removes what a run does not use. */
struct xt_bpf_settings {
	__u32 agent_pid;
	__u32 stream_data_bytes; /* the room for data, a multiple of 8 */
	__u32 datagram_data_bytes;
	__u32 waking_bytes; /* in the ring, at which the agent is woken */
	__u8 wants_stacks;
	__u8 chooses_processes;
	__u8 name_count;
	__u8 port_count;
	__u16 ports[XT_BPF_MAX_CHOICES];
	union xt_bpf_comm names[XT_BPF_MAX_CHOICES];
};

/* A perf counter of the TSC, which the agent has open. */
struct xt_bpf_counter {
	__u32 cpu;
	__u32 fd;
};

/* A guess is right if it finds @token, which the agent has written to a new pipe. */
struct xt_bpf_memory_guess {
	__u64 pages_base;
	__u64 memory_base;
	__u64 token;
	__u32 pipe_fd;
};

struct xt_bpf_record {
	/* These six are 0 if they are not known. */
	__u64 tsc;
	__u64 began_tsc;
	__u64 first_arrived_tsc;
	__u64 last_arrived_tsc;
	__u64 woken_tsc;
	__u64 resumed_tsc;
	__u64 socket;
	__u64 peer;
	__u64 first;
	__u32 bytes;
	__u32 data_bytes;
	__u32 cpu;
	__u32 tid;
	__u32 pid;
	__s32 syscall;	  /* -1 in a thread of the kernel's */
	__u32 socketcall; /* the first argument of a 32-bit call */
	__u16 local_port;
	__u16 remote_port;
	__u32 local[4]; /* IPv4 is mapped into IPv6 */
	__u32 remote[4];
	char comm[XT_BPF_COMM_BYTES];
	__u8 is_receive;
	__u8 is_32_bit;
	__u8 protocol;
	__u8 flags;
};

struct xt_bpf_path {
	__u32 len;
	char bytes[XT_BPF_PATH_BYTES];
};

struct xt_bpf_paths {
	struct xt_bpf_path local;
	struct xt_bpf_path remote;
};

/* Where a frame pointer points, and the two words there. */
struct xt_bpf_link {
	__u64 address;
	__u8 bytes[16];
};

/* The top of a thread's stack, and what its frame pointers lead to, which may lie deeper. */
struct xt_bpf_stack {
	__u64 ip;
	__u64 sp;
	__u64 bp;
	__u32 len;
	__u32 link_count;
	struct xt_bpf_link links[XT_BPF_MAX_LINKS];
	__u8 bytes[XT_BPF_STACK_BYTES];
};
