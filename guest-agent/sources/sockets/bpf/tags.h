/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What we know of each buffer that waits in a Unix or UDP socket, by its address. */
#pragma once

#include "guest-agent/sources/sockets/bpf/kernel.h"

enum {
	MAX_TAGS = 32768,
};

/* A buffer that is dropped leaves its tag behind, so each says which buffer it is meant for. */
struct tag {
	__u64 receiver;
	__u32 len;
	__u64 first; /* its place in a stream */
	__u64 first_arrived_tsc;
	__u64 last_arrived_tsc; /* sendfile can add to one that is waiting */
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_TAGS);
	__type(key, __u64);
	__type(value, struct tag);
} tags SEC(".maps");

static __always_inline void set_tag(__u64 skb, const struct tag *tag)
{
	if (bpf_map_update_elem(&tags, &skb, tag, BPF_ANY))
		bpf_map_delete_elem(&tags, &skb);
}

/* Returns whether there is one. It is copied, since the map may give its place to another. */
static __always_inline bool read_tag(__u64 skb, __u64 receiver, __u32 len, bool is_last_use,
				     struct tag *tag)
{
	const struct tag *found = bpf_map_lookup_elem(&tags, &skb);

	if (!found)
		return false;
	*tag = *found;
	if (is_last_use)
		bpf_map_delete_elem(&tags, &skb);
	return tag->receiver == receiver && tag->len == len;
}
