/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Unix sockets
 *
 * Their streams have no numbers, so we count. Each buffer is tagged with its place as it is queued,
 * whoever wrote it. A reader takes its place from the tag, so bytes that were queued before we came
 * shift nothing: they have no tag, and are unplaced.
 */
#pragma once

#include "guest-agent/sources/sockets/bpf/ring.h"
#include "guest-agent/sources/sockets/bpf/tags.h"

/* Counts do not start at 0, since sendfile may add to a buffer that is older than our hooks. */
#define FIRST_PLACE (1ULL << 32)

/* How many bytes have been queued for each socket. */
struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, __u64);
} unix_counts SEC(".maps");

static __always_inline bool is_unix(struct sock *sk)
{
	return sk && sk->__sk_common.skc_family == AF_UNIX;
}

static __always_inline struct sock *find_peer(struct sock *sk)
{
	struct unix_sock *socket = bpf_skc_to_unix_sock(sk);

	return socket ? socket->peer : NULL;
}

static __always_inline __u64 find_id(struct sock *sk)
{
	return sk ? bpf_get_socket_cookie(sk) : 0;
}

static __always_inline void read_path(struct xt_bpf_path *path, __u64 socket)
{
	struct unix_address *name = socket ? BPF_CORE_READ((struct unix_sock *)socket, addr) : NULL;

	path->len = 0;
	if (!name)
		return;

	__u64 len = AT_MAX(BPF_CORE_READ(name, len) - sizeof(short), XT_BPF_PATH_BYTES);
	char *text = (char *)name + bpf_core_field_offset(name->name) + sizeof(short);
	if (!bpf_probe_read_kernel(path->bytes, len, text))
		path->len = len;
}

/* The ids must have been asked for before, since the kernel makes them on demand. */
__noinline int describe_ends(struct thread *thread, __u64 socket, __u64 peer)
{
	if (!thread)
		return 0;

	struct xt_bpf_record *record = &thread->record;
	record->socket = BPF_CORE_READ((struct sock *)socket, __sk_common.skc_cookie.counter);
	record->peer =
		peer ? BPF_CORE_READ((struct sock *)peer, __sk_common.skc_cookie.counter) : 0;
	if (!record->socket || !record->peer)
		record->flags |= XT_BPF_UNPLACED;
	read_path(&thread->paths.local, socket);
	read_path(&thread->paths.remote, peer);
	return 0;
}

__noinline int submit_unix_stream(struct thread *thread)
{
	if (!thread)
		return 0;
	thread->has_unix_run = false;
	return submit(thread, true, settings.stream_data_bytes);
}

__noinline int submit_unix_datagram(struct thread *thread)
{
	return thread ? submit(thread, true, settings.datagram_data_bytes) : 0;
}

/* Tag @skb, which had @earlier bytes and gains @len. Returns their place, or 0. */
static __always_inline __u64 place_bytes(struct sock *receiver, __u64 skb, __u32 earlier, __u32 len)
{
	__u64 *count =
		bpf_sk_storage_get(&unix_counts, receiver, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	__u64 id = find_id(receiver);
	__u64 now_tsc = read_tsc();
	struct tag tag = { 0 };

	if (!count)
		return 0;

	__u64 place = FIRST_PLACE + __sync_fetch_and_add(count, len);
	if (!earlier || !read_tag(skb, id, earlier, false, &tag))
		tag.first_arrived_tsc = earlier ? 0 : now_tsc;
	tag.receiver = id;
	tag.len = earlier + len;
	tag.first = place - earlier;
	tag.last_arrived_tsc = now_tsc;
	set_tag(skb, &tag);
	return place;
}

/* The caller keeps the data, and submits it. */
static __always_inline struct thread *begin_stream_send(struct sk_buff *skb, __u32 earlier,
							__u32 len)
{
	struct sock *sender = skb->sk;
	struct sock *receiver = find_peer(sender);

	if (!receiver)
		return NULL;

	__u64 place = place_bytes(receiver, address_of(skb), earlier, len);
	struct thread *thread = take_thread();
	if (!thread)
		return NULL;
	begin_record(thread, XT_BPF_UNIX_STREAM, false);
	thread->record.flags = place ? 0 : XT_BPF_UNPLACED;
	thread->record.first = place;
	thread->record.bytes = len;
	thread->record.data_bytes = 0;
	find_id(sender);
	describe_ends(thread, address_of(sender), address_of(receiver));
	return thread;
}

static __always_inline void record_stream_send(struct sk_buff *skb)
{
	struct thread *thread = begin_stream_send(skb, 0, skb->len);

	if (thread) {
		keep_data(thread, 0, address_of(skb), 0, skb->len, settings.stream_data_bytes);
		submit_unix_stream(thread);
	}
}

static __always_inline void record_datagram_send(struct sk_buff *skb, struct sock *receiver)
{
	__u64 address = address_of(skb);
	struct tag tag = { 0 };

	find_id(skb->sk);
	find_id(find_peer(skb->sk));
	tag.receiver = BPF_CORE_READ(receiver, __sk_common.skc_cookie.counter);
	tag.len = skb->len;
	tag.first_arrived_tsc = read_tsc();
	set_tag(address, &tag);

	struct thread *thread = take_thread();
	if (!thread)
		return;
	begin_record(thread, XT_BPF_UNIX_DATAGRAM, false);
	describe_ends(thread, address_of(skb->sk), (__u64)receiver);
	thread->record.bytes = skb->len;
	keep_data(thread, 0, address, 0, skb->len, settings.datagram_data_bytes);
	submit_unix_datagram(thread);
}

SEC("fentry/skb_queue_tail")
int BPF_PROG(unix_queueing, struct sk_buff_head *queue, struct sk_buff *skb)
{
	if (!is_unix(skb->sk))
		return 0;

	struct sock *receiver =
		(void *)(address_of(queue) - bpf_core_field_offset(struct sock, sk_receive_queue));
	/* A connection waits for accept() as an empty buffer, and an error queue is not ours. */
	if (BPF_CORE_READ(receiver, __sk_common.skc_state) == TCP_LISTEN ||
	    BPF_CORE_READ(receiver, __sk_common.skc_family) != AF_UNIX)
		return 0;
	if (skb->sk->sk_type != SOCK_STREAM) {
		record_datagram_send(skb, receiver);
		return 0;
	}
	record_stream_send(skb);
	return 0;
}

/* Whether the kernel is about to drop @skb, and fail the send. */
static __always_inline bool is_refused(struct sk_buff *skb, struct sock *receiver)
{
	struct unix_skb_parms *parms =
		(void *)(address_of(skb) + bpf_core_field_offset(struct sk_buff, cb));

	return receiver->sk_shutdown & RCV_SHUTDOWN ||
	       (bpf_core_field_exists(receiver->sk_scm_rights) && BPF_CORE_READ(parms, fp) &&
		!BPF_CORE_READ_BITFIELD_PROBED(receiver, sk_scm_rights));
}

/*
 * Since Linux counts a stream's bytes in inq_len, it queues them with no call that we can hook. So
 * a buffer is tagged once it is filled, just before the lock is taken. Two writers' buffers may
 * then be queued in the other order, which only splits the reader's run.
 */
static __always_inline int record_filled(struct sk_buff *skb)
{
	if (!bpf_core_field_exists(((struct unix_sock *)0)->inq_len) || !is_unix(skb->sk) ||
	    skb->sk->sk_type != SOCK_STREAM)
		return 0;

	struct sock *receiver = find_peer(skb->sk);
	if (receiver && !is_refused(skb, receiver))
		record_stream_send(skb);
	return 0;
}

SEC("fexit/skb_copy_datagram_from_iter")
int BPF_PROG(unix_filled, struct sk_buff *skb, int offset, void *from, int len, int result)
{
	return result ? 0 : record_filled(skb);
}

/* The number of its arguments differs between kernels. */
SEC("fexit/skb_splice_from_iter")
int BPF_PROG(unix_filled_by_splice, struct sk_buff *skb)
{
	__u64 result = 0;

	bpf_get_func_ret(ctx, &result);
	return (__s64)result > 0 ? record_filled(skb) : 0;
}

/* Before Linux 6.5, sendfile and splice add their pages to the last buffer, under all its locks. */
SEC("fexit/skb_append_pagefrags")
int BPF_PROG(unix_appended, struct sk_buff *skb, struct page *page, int offset, __u64 len,
	     int result)
{
	struct thread *thread =
		!result && is_unix(skb->sk) ? begin_stream_send(skb, skb->len, len) : NULL;
	struct data *data = thread && settings.stream_data_bytes ? find_data() : NULL;

	if (data) {
		data->len = 0;
		data->skip = 0;
		data->wanted = settings.stream_data_bytes;
		copy_stretch(data, locate_page(address_of(page)) + offset, len);
		thread->record.data_bytes = data->len;
	}
	return submit_unix_stream(thread);
}

/* Give the receiver of a datagram its id, which we can only read where it is queued. */
SEC("fentry/security_unix_may_send")
int BPF_PROG(unix_addressed, struct socket *sender, struct socket *receiver)
{
	find_id(receiver->sk);
	return 0;
}

/* What was sent by a way that we do not watch, as a byte out of band is, is still recorded. */
SEC("fexit/unix_stream_sendmsg")
int BPF_PROG(unix_check_send, struct socket *socket, void *message, __u64 len, int result)
{
	struct thread *thread = result > 0 ? take_thread() : NULL;
	struct sock *sk = socket->sk;

	if (!thread || !sk)
		return 0;
	if (thread->call_bytes < (__u32)result) {
		begin_record(thread, XT_BPF_UNIX_STREAM, false);
		thread->record.flags = XT_BPF_UNPLACED;
		thread->record.bytes = result - thread->call_bytes;
		thread->record.data_bytes = 0;
		find_id(sk);
		describe_ends(thread, address_of(sk), address_of(find_peer(sk)));
		submit_unix_stream(thread);
	}
	thread->call_bytes = 0;
	return 0;
}

SEC("fentry/skb_free_datagram")
int BPF_PROG(unix_received, struct sock *sk, struct sk_buff *skb)
{
	if (!is_unix(sk) || sk->__sk_common.skc_state == TCP_LISTEN || sk->sk_type == SOCK_STREAM)
		return 0;

	/* What was only peeked at is still in its queue. */
	bool peeks = skb->next;
	__u64 address = address_of(skb);
	struct tag tag;
	bool has_tag = read_tag(address, find_id(sk), skb->len, !peeks, &tag);
	struct thread *thread = take_thread();

	if (!thread)
		return 0;
	begin_record(thread, XT_BPF_UNIX_DATAGRAM, true);
	thread->record.flags = peeks ? XT_BPF_PEEKS : 0;
	thread->record.first_arrived_tsc = has_tag ? tag.first_arrived_tsc : 0;
	thread->record.last_arrived_tsc = thread->record.first_arrived_tsc;
	thread->record.bytes = skb->len;
	find_id(skb->sk);
	describe_ends(thread, address_of(sk), address_of(skb->sk));
	keep_data(thread, 0, address, 0, skb->len, settings.datagram_data_bytes);
	return submit_unix_datagram(thread);
}

/* What a reader has just been given from one buffer. */
struct chunk {
	__u64 skb;
	__u64 socket;
	__u64 peer;
	__u32 offset;
	__u32 len;
	__u8 flags;
	struct tag tag; /* zeros if it is unplaced */
};

__noinline int add_to_run(struct thread *thread, const struct chunk *chunk)
{
	if (!thread || !chunk)
		return 0;

	struct xt_bpf_record *record = &thread->record;
	bool is_placed = !(chunk->flags & XT_BPF_UNPLACED);
	__u64 first = is_placed ? chunk->tag.first + chunk->offset : 0;

	if (thread->has_unix_run && (record->flags != chunk->flags ||
				     (is_placed && record->first + record->bytes != first)))
		submit_unix_stream(thread);
	if (!thread->has_unix_run) {
		begin_record(thread, XT_BPF_UNIX_STREAM, true);
		record->flags = chunk->flags;
		record->first = first;
		record->bytes = 0;
		describe_ends(thread, chunk->socket, chunk->peer);
		/* Of a buffer that grew, we know when only its first and last bytes came. */
		if (!chunk->offset || chunk->tag.first_arrived_tsc == chunk->tag.last_arrived_tsc)
			record->first_arrived_tsc = chunk->tag.first_arrived_tsc;
	}
	keep_data(thread, record->bytes, chunk->skb, chunk->offset, chunk->len,
		  settings.stream_data_bytes);
	record->bytes += chunk->len;
	record->last_arrived_tsc = chunk->tag.last_arrived_tsc;
	if (chunk->offset + chunk->len != chunk->tag.len &&
	    chunk->tag.first_arrived_tsc != chunk->tag.last_arrived_tsc)
		record->last_arrived_tsc = 0;
	thread->has_unix_run = true;
	return 0;
}

static __always_inline int take_chunk(struct sk_buff *skb, __u32 skip,
				      struct unix_stream_read_state *state, int len)
{
	struct sock *sk = state->socket->sk;
	struct chunk chunk = { 0 };

	if (len <= 0 || !sk)
		return 0;
	chunk.skb = address_of(skb);
	chunk.socket = address_of(sk);
	chunk.len = len;
	chunk.flags = state->flags & MSG_PEEK ? XT_BPF_PEEKS : 0;

	struct unix_skb_parms *parms =
		(void *)(chunk.skb + bpf_core_field_offset(struct sk_buff, cb));
	chunk.offset = BPF_CORE_READ(parms, consumed) + skip;

	bool is_used_up = !chunk.flags && chunk.offset + len == skb->len;
	if (!read_tag(chunk.skb, find_id(sk), skb->len, is_used_up, &chunk.tag)) {
		chunk.tag = (struct tag){ 0 };
		chunk.flags |= XT_BPF_UNPLACED;
	}

	struct thread *thread = take_thread();
	if (!thread)
		return 0;
	find_id(skb->sk);
	chunk.peer = address_of(skb->sk);
	add_to_run(thread, &chunk);
	/* It is about to let go of the lock; or its call began before we could hook its end. */
	if (address_of(skb->next) == address_of(&sk->sk_receive_queue) || !thread->began_tsc ||
	    thread->call_bytes + thread->record.bytes >= state->size)
		submit_unix_stream(thread);
	return 0;
}

SEC("fexit/unix_stream_read_actor")
int BPF_PROG(unix_copied, struct sk_buff *skb, int skip, int len,
	     struct unix_stream_read_state *state, int result)
{
	return take_chunk(skb, skip, state, result);
}

SEC("fexit/unix_stream_splice_actor")
int BPF_PROG(unix_spliced, struct sk_buff *skb, int skip, int len,
	     struct unix_stream_read_state *state, int result)
{
	return take_chunk(skb, skip, state, result);
}

SEC("fexit/unix_stream_read_generic")
int unix_read_ended(void *context)
{
	struct thread *thread = find_thread();

	if (!thread)
		return 0;
	if (thread->has_unix_run)
		submit_unix_stream(thread);
	/* The later messages of a recvmmsg do not pass begin_receive(). */
	thread->call_bytes = 0;
	return 0;
}
