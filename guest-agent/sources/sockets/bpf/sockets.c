// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The BPF programs, as one object. ../hooks.c says which of them a run and a kernel get. */
#include "guest-agent/sources/sockets/bpf/mptcp.h"
#include "guest-agent/sources/sockets/bpf/tcp.h"
#include "guest-agent/sources/sockets/bpf/udp.h"
#include "guest-agent/sources/sockets/bpf/unix.h"

char program_license[] SEC("license") = "Dual BSD/GPL";
