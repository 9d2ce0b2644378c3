/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * TCP
 *
 * We watch the socket's lock, and not the calls. Whatever write_seq or copied_seq gains while a
 * thread holds it, that thread has sent or received. This is exact with several writers or readers,
 * covers every way in, and sees a call that was already waiting when we came. A send is recorded
 * before its bytes can leave, so that no receive precedes it.
 */
#pragma once

#include "guest-agent/sources/sockets/bpf/ring.h"

enum {
	KEPT_ARRIVALS = 16,
	MAX_SKBS_OF_SEND = 4,
};

struct arrival {
	__u32 seq;
	__u32 len;
	__u64 tsc;
};

struct arrivals {
	__u32 count;
	struct arrival latest[KEPT_ARRIVALS];
};

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct arrivals);
} tcp_arrivals SEC(".maps");

static __always_inline __u32 find_seq(__u64 skb)
{
	struct tcp_skb_cb *control = (void *)(skb + bpf_core_field_offset(struct sk_buff, cb));

	return BPF_CORE_READ(control, seq);
}

static __always_inline bool is_chosen_connection(struct sock *sk, struct tcp_sock *tcp)
{
	return has_chosen_port(bpf_ntohs(tcp->inet_conn.icsk_inet.inet_sport),
			       bpf_ntohs(sk->__sk_common.skc_dport));
}

/* Otherwise write_seq moves for a SYN, a FIN or a new connection. */
static __always_inline bool can_send(struct sock *sk)
{
	__u8 state = sk->__sk_common.skc_state;

	return !(sk->sk_shutdown & SEND_SHUTDOWN) &&
	       (state == TCP_ESTABLISHED || state == TCP_CLOSE_WAIT || state == TCP_SYN_RECV);
}

static __always_inline void describe_connection(struct xt_bpf_record *record, struct sock *sk,
						struct tcp_sock *tcp)
{
	struct sock_common *common = &sk->__sk_common;

	record->socket = tcp->rcv_nxt - (__u32)tcp->bytes_received;
	record->peer = tcp->snd_una - (__u32)tcp->bytes_acked;
	record->local_port = bpf_ntohs(tcp->inet_conn.icsk_inet.inet_sport);
	record->remote_port = bpf_ntohs(common->skc_dport);
	if (common->skc_family == AF_INET || !bpf_core_field_exists(common->skc_v6_daddr)) {
		map_ipv4(record->local, common->skc_rcv_saddr);
		map_ipv4(record->remote, common->skc_daddr);
	} else {
		bpf_core_read(record->local, sizeof(record->local), &common->skc_v6_rcv_saddr);
		bpf_core_read(record->remote, sizeof(record->remote), &common->skc_v6_daddr);
	}
}

__noinline int submit_tcp(struct thread *thread)
{
	return thread ? submit(thread, false, settings.stream_data_bytes) : 0;
}

/* Nothing from @seq on has left, so it is in the last few buffers of the queue. */
__noinline int keep_unsent_data(struct thread *thread, __u64 queue, __u32 seq)
{
	struct sk_buff *skb = BPF_CORE_READ((struct sk_buff_head *)queue, prev);

	if (!thread)
		return 0;
	for (int i = 1; i < MAX_SKBS_OF_SEND && (__u64)skb != queue; i++) {
		if ((__s32)(seq - find_seq((__u64)skb)) >= 0)
			break;
		skb = BPF_CORE_READ(skb, prev);
	}
	for (int i = 0; i < MAX_SKBS_OF_SEND && (__u64)skb != queue; i++) {
		__u32 kept = thread->record.data_bytes;
		__u32 offset = seq + kept - find_seq((__u64)skb);
		__u32 len = BPF_CORE_READ(skb, len);

		if (offset > len)
			break;
		keep_data(thread, kept, (__u64)skb, offset, len - offset,
			  settings.stream_data_bytes);
		skb = BPF_CORE_READ(skb, next);
	}
	return 0;
}

static __always_inline void record_tcp_send(struct thread *thread, struct sock *sk,
					    struct tcp_sock *tcp)
{
	struct xt_bpf_record *record = &thread->record;
	/* Fast Open puts bytes in the SYN, when the other end's numbers are not yet known. */
	bool is_in_syn = thread->was_closed && sk->__sk_common.skc_state == TCP_SYN_SENT;
	__u32 seq = is_in_syn ? tcp->snd_una + 1 : thread->write_seq;
	__s32 bytes = (__s32)(tcp->write_seq - seq);

	if (bytes <= 0 || !(is_in_syn ? tcp->write_seq : thread->could_send && can_send(sk)))
		return;
	thread->write_seq = tcp->write_seq;
	thread->was_closed = false;
	if (!is_chosen_connection(sk, tcp))
		return;
	begin_record(thread, XT_BPF_TCP, false);
	describe_connection(record, sk, tcp);
	record->flags = is_in_syn ? XT_BPF_UNPLACED : 0;
	record->first = record->peer + tcp->bytes_acked + (__s32)(seq - tcp->snd_una);
	record->bytes = bytes;
	record->data_bytes = 0;
	if (settings.stream_data_bytes)
		keep_unsent_data(thread, address_of(&sk->sk_write_queue), seq);
	submit_tcp(thread);
}

__noinline __u64 find_arrival(const struct arrivals *arrivals, __u32 seq)
{
	for (__u32 age = 1; arrivals && age <= KEPT_ARRIVALS; age++) {
		const struct arrival *arrival =
			&arrivals->latest[(arrivals->count - age) % KEPT_ARRIVALS];

		if (seq - arrival->seq < arrival->len)
			return arrival->tsc;
	}
	return 0;
}

/* A FIN has a number too. And copied_seq jumps, with nothing received, as a connection begins. */
static __always_inline __u32 count_consumed(struct thread *thread, struct sock *sk,
					    struct tcp_sock *tcp)
{
	__u32 count = tcp->copied_seq - thread->copied_seq;
	bool has_fin =
		sk->__sk_common.skc_flags >> bpf_core_enum_value(enum sock_flags, SOCK_DONE) & 1;

	if (!count || count > tcp->bytes_received)
		return 0;
	return count - (has_fin && tcp->copied_seq == tcp->rcv_nxt);
}

static __always_inline void record_tcp_receive(struct thread *thread, struct sock *sk,
					       struct tcp_sock *tcp)
{
	struct xt_bpf_record *record = &thread->record;
	__u32 consumed = count_consumed(thread, sk, tcp);
	__u32 seq = consumed ? thread->copied_seq : thread->seen_seq;
	__u32 bytes = consumed ?: thread->seen_bytes;

	if (!bytes || !is_chosen_connection(sk, tcp))
		return;
	begin_record(thread, XT_BPF_TCP, true);
	describe_connection(record, sk, tcp);
	record->flags = consumed ? 0 : XT_BPF_PEEKS;
	record->first = record->socket + tcp->bytes_received - (tcp->rcv_nxt - seq);
	record->bytes = bytes;
	if (!thread->seen_bytes || thread->seen_seq != seq)
		record->data_bytes = 0;

	struct arrivals *arrivals = bpf_sk_storage_get(&tcp_arrivals, sk, NULL, 0);
	if (arrivals) {
		record->first_arrived_tsc = find_arrival(arrivals, seq);
		record->last_arrived_tsc = find_arrival(arrivals, seq + bytes - 1);
	}
	submit_tcp(thread);
}

/* A subflow's numbers move in interrupts, and for bytes that any of its siblings may carry too. */
static __always_inline bool is_subflow(struct tcp_sock *tcp)
{
	return bpf_core_field_exists(tcp->is_mptcp) && tcp->is_mptcp;
}

static __always_inline int note_lock(struct sock *sk)
{
	struct tcp_sock *tcp = sk->sk_type == SOCK_STREAM ? bpf_skc_to_tcp_sock(sk) : NULL;
	struct thread *thread = tcp && !is_subflow(tcp) ? take_thread() : NULL;

	if (!thread)
		return 0;
	/* One lock within another, as when a page must come from NFS, hides what the first did. */
	if (thread->locked && thread->could_send)
		count_loss();
	thread->locked = sk;
	thread->could_send = can_send(sk);
	thread->was_closed = sk->__sk_common.skc_state == TCP_CLOSE ||
			     (sk->__sk_common.skc_state == TCP_SYN_SENT && !tcp->snd_una);
	thread->write_seq = tcp->write_seq;
	thread->copied_seq = tcp->copied_seq;
	thread->seen_bytes = 0;
	return 0;
}

SEC("fexit/lock_sock_nested")
int BPF_PROG(tcp_locked, struct sock *sk)
{
	return note_lock(sk);
}

/* It takes the lock again, and the compiler may have put lock_sock_nested() inside it. */
SEC("fexit/sk_wait_data")
int BPF_PROG(tcp_waited, struct sock *sk)
{
	struct thread *thread = find_thread();

	return thread && thread->locked == sk ? 0 : note_lock(sk);
}

/* An interrupt may come here too, but never for a socket that the thread has locked. */
SEC("fentry/tcp_write_xmit")
int BPF_PROG(tcp_transmitting, struct sock *sk)
{
	struct thread *thread = find_thread();
	struct tcp_sock *tcp = thread && thread->locked == sk ? bpf_skc_to_tcp_sock(sk) : NULL;

	if (tcp)
		record_tcp_send(thread, sk, tcp);
	return 0;
}

SEC("fentry/release_sock")
int BPF_PROG(tcp_unlocking, struct sock *sk)
{
	struct thread *thread = sk->sk_protocol == IPPROTO_TCP ? find_thread() : NULL;

	if (!thread || thread->locked != sk)
		return 0;
	thread->locked = NULL;

	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	if (tcp) {
		record_tcp_receive(thread, sk, tcp);
		record_tcp_send(thread, sk, tcp);
	}
	return 0;
}

/* We missed the entry of a call that slept before we attached. It must hold the lock by now. */
static __always_inline void adopt_lock(struct sock *sk, __u32 seq)
{
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);

	if (tcp && sk->sk_lock.owned && seq - tcp->copied_seq < tcp->rcv_nxt - tcp->copied_seq)
		note_lock(sk);
}

/* No other hook sees a peek. */
static __always_inline int see_bytes(struct sk_buff *skb, __u32 offset, __u32 len)
{
	struct sock *sk = skb->sk;

	if (!sk || sk->sk_protocol != IPPROTO_TCP)
		return 0;

	__u64 address = address_of(skb);
	struct thread *thread = find_thread();
	if (!thread || !thread->locked) {
		adopt_lock(sk, find_seq(address) + offset);
		thread = find_thread();
	}
	if (!thread || thread->locked != sk)
		return 0;
	if (!thread->seen_bytes)
		thread->seen_seq = find_seq(address) + offset;
	keep_data(thread, thread->seen_bytes, address, offset, len, settings.stream_data_bytes);
	thread->seen_bytes += len;
	return 0;
}

SEC("fexit/skb_copy_datagram_iter")
int BPF_PROG(tcp_copied, struct sk_buff *skb, int offset, void *to, int len, int result)
{
	return result ? 0 : see_bytes(skb, offset, len);
}

SEC("fexit/skb_splice_bits")
int BPF_PROG(tcp_spliced, struct sk_buff *skb, struct sock *sk, __u32 offset, void *pipe, __u32 len,
	     __u32 flags, int result)
{
	return result <= 0 ? 0 : see_bytes(skb, offset, result);
}

SEC("fentry/tcp_event_data_recv")
int BPF_PROG(tcp_arrived, struct sock *sk, struct sk_buff *skb)
{
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);

	if (!tcp || !is_chosen_connection(sk, tcp))
		return 0;

	struct arrivals *arrivals =
		bpf_sk_storage_get(&tcp_arrivals, sk, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!arrivals)
		return 0;

	__u32 seq = find_seq(address_of(skb));
	arrivals->latest[arrivals->count++ % KEPT_ARRIVALS] =
		(struct arrival){ seq, tcp->rcv_nxt - seq, read_tsc() };
	return 0;
}
