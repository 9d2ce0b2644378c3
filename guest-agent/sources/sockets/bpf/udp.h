/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* UDP. Each end sees the whole datagram with its headers, so the addresses are the wire's. */
#pragma once

#include "guest-agent/sources/sockets/bpf/ring.h"
#include "guest-agent/sources/sockets/bpf/tags.h"

struct ip_header {
	__u8 version_and_more;
	__u8 unused[7];
	union {
		struct {
			__u32 checks, source, destination;
		} v4;
		struct {
			__u32 source[4], destination[4];
		} v6;
	};
};

struct udp_header {
	__u16 source, destination, len, checksum;
};

static __always_inline bool is_udp(struct sock *sk)
{
	return sk && sk->sk_type == SOCK_DGRAM && sk->sk_protocol == IPPROTO_UDP;
}

static __always_inline void read_addresses(struct xt_bpf_record *record, struct sk_buff *skb,
					   bool is_receive)
{
	unsigned char *head = BPF_CORE_READ(skb, head);
	__u32 *source = is_receive ? record->remote : record->local;
	__u32 *destination = is_receive ? record->local : record->remote;
	struct ip_header ip;
	struct udp_header udp;

	bpf_probe_read_kernel(&ip, sizeof(ip), head + BPF_CORE_READ(skb, network_header));
	bpf_probe_read_kernel(&udp, sizeof(udp), head + BPF_CORE_READ(skb, transport_header));
	record->local_port = bpf_ntohs(is_receive ? udp.destination : udp.source);
	record->remote_port = bpf_ntohs(is_receive ? udp.source : udp.destination);
	if (ip.version_and_more >> 4 == 4) {
		map_ipv4(source, ip.v4.source);
		map_ipv4(destination, ip.v4.destination);
	} else {
		__builtin_memcpy(source, ip.v6.source, sizeof(ip.v6.source));
		__builtin_memcpy(destination, ip.v6.destination, sizeof(ip.v6.destination));
	}
}

/* Returns how many bytes it took of the @rest, at most @most. */
__noinline int submit_udp(struct thread *thread, __u64 skb, __u32 offset, __u32 rest, __u32 most)
{
	__u32 len = rest < most ? rest : most;

	if (!thread)
		return 0;
	thread->record.bytes = len;
	keep_data(thread, 0, skb, offset, len, settings.datagram_data_bytes);
	submit(thread, false, settings.datagram_data_bytes);
	return (int)len;
}

/* With UDP_SEGMENT or UDP_GRO, one buffer is several datagrams on the wire. */
static __always_inline void record_datagrams(struct thread *thread, struct sk_buff *skb,
					     __u32 offset)
{
	struct skb_shared_info *shared = find_shared_info(skb);
	bool is_several = BPF_CORE_READ(shared, gso_type) & SKB_GSO_UDP_L4;
	__u32 end = BPF_CORE_READ(skb, len);
	__u32 size = (is_several ? BPF_CORE_READ(shared, gso_size) : 0) ?: end;

	if (!has_chosen_port(thread->record.local_port, thread->record.remote_port))
		return;
	for (int i = 0; i < UDP_MAX_SEGMENTS; i++) {
		offset += submit_udp(thread, (__u64)skb, offset, end - offset, size);
		if (offset >= end)
			return;
	}
	count_loss();
}

static __always_inline int record_udp_send(struct sk_buff *sent)
{
	struct thread *thread = is_udp(sent->sk) ? take_thread() : NULL;

	if (!thread)
		return 0;

	struct sk_buff *skb = (void *)address_of(sent);
	unsigned char *header = BPF_CORE_READ(skb, head) + BPF_CORE_READ(skb, transport_header);
	begin_record(thread, XT_BPF_UDP, false);
	read_addresses(&thread->record, skb, false);
	record_datagrams(thread, skb,
			 header + sizeof(struct udp_header) - BPF_CORE_READ(skb, data));
	return 0;
}

SEC("fentry/ip_send_skb")
int BPF_PROG(udp_sending, void *net, struct sk_buff *skb)
{
	return record_udp_send(skb);
}

SEC("fentry/ip6_send_skb")
int BPF_PROG(udp_sending_v6, struct sk_buff *skb)
{
	return record_udp_send(skb);
}

SEC("fentry/__udp_enqueue_schedule_skb")
int BPF_PROG(udp_arrived, struct sock *sk, struct sk_buff *skb)
{
	__u64 now_tsc = read_tsc();
	struct tag tag = { 0 };

	tag.receiver = bpf_get_socket_cookie(sk);
	tag.len = skb->len;
	tag.first_arrived_tsc = now_tsc;
	set_tag(address_of(skb), &tag);
	return 0;
}

SEC("fentry/skb_consume_udp")
int BPF_PROG(udp_received, struct sock *sk, struct sk_buff *skb, int len)
{
	struct thread *thread = is_udp(sk) ? take_thread() : NULL;
	struct tag tag;

	if (!thread)
		return 0;

	/* A peek gives a negative length. If it took no byte, the buffer is still in its queue. */
	bool peeks = len < 0 || (!len && skb->next);
	__u64 address = address_of(skb);
	thread->has_datagram = true;
	begin_record(thread, XT_BPF_UDP, true);
	thread->record.flags = peeks ? XT_BPF_PEEKS : 0;
	if (read_tag(address, bpf_get_socket_cookie(sk), skb->len, !peeks, &tag)) {
		thread->record.first_arrived_tsc = tag.first_arrived_tsc;
		thread->record.last_arrived_tsc = tag.first_arrived_tsc;
	}
	read_addresses(&thread->record, (void *)address, true);
	record_datagrams(thread, (void *)address, 0);
	return 0;
}

/* A compiler may have put skb_consume_udp() inside this function, where no hook sees it. */
SEC("fexit/udp_recvmsg")
int BPF_PROG(udp_check_receive, struct sock *sk, void *message, __u64 len, int flags)
{
	__u64 result = 0;

	/* Kernels differ in how many arguments precede it. */
	bpf_get_func_ret(ctx, &result);

	struct thread *thread = (int)result >= 0 && is_udp(sk) ? take_thread() : NULL;

	if (!thread)
		return 0;
	if (!thread->has_datagram && !(flags & MSG_ERRQUEUE))
		count_loss();
	thread->has_datagram = false;
	return 0;
}
