/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Multipath TCP is not recorded. Each call that moves its bytes is counted as a lost event. */
#pragma once

#include "guest-agent/sources/sockets/bpf/threads.h"

__u32 has_seen_mptcp SEC(".data.mptcp");

static __always_inline int count_mptcp(void *context, struct sock *sk)
{
	struct sock_common *common = &sk->__sk_common;
	__u64 result = 0;

	/* Kernels differ in how many arguments precede it. */
	bpf_get_func_ret(context, &result);
	if ((int)result > 0 && is_recording &&
	    has_chosen_port(common->skc_num, bpf_ntohs(common->skc_dport)) && take_thread()) {
		has_seen_mptcp = true;
		count_loss();
	}
	return 0;
}

SEC("fexit/mptcp_sendmsg")
int BPF_PROG(mptcp_sent, struct sock *sk)
{
	return count_mptcp(ctx, sk);
}

SEC("fexit/mptcp_recvmsg")
int BPF_PROG(mptcp_received, struct sock *sk)
{
	return count_mptcp(ctx, sk);
}

/* Older kernels splice through mptcp_recvmsg(). */
SEC("fexit/mptcp_splice_read")
int BPF_PROG(mptcp_spliced, struct socket *socket)
{
	struct sock *sk = socket->sk;

	return sk ? count_mptcp(ctx, sk) : 0;
}
