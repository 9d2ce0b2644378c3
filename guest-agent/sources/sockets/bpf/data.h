/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Copying a packet's data, however it is laid out
 *
 * It comes from the kernel's buffers, and never from the program's, which sendfile lacks and a
 * short read leaves unfilled. The functions are global, so that each is verified only once.
 */
#pragma once

#include "guest-agent/sources/sockets/bpf/threads.h"

enum {
	COPY_BYTES = XT_BPF_MAX_DATA_BYTES / 2,
	MAX_CHAINED_SKBS = 8,
};

struct data {
	__u32 len;
	__u32 wanted; /* lowered to @len where bytes cannot be read, so that there are no holes */
	__u32 skip;
	/* The verifier bounds a copy's place and its length apart. */
	__u8 bytes[XT_BPF_MAX_DATA_BYTES + COPY_BYTES];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct data);
} datas SEC(".maps");

static __always_inline struct data *find_data(void)
{
	return bpf_task_storage_get(&datas, bpf_get_current_task_btf(), NULL,
				    BPF_LOCAL_STORAGE_GET_F_CREATE);
}

__noinline int copy_stretch(struct data *data, __u64 address, __u32 len)
{
	if (!data)
		return 0;

	__u32 skipped = len < data->skip ? len : data->skip;
	data->skip -= skipped;
	address += skipped;
	len -= skipped;
	for (int i = 0; i < XT_BPF_MAX_DATA_BYTES / COPY_BYTES; i++) {
		__u32 space = data->wanted - data->len;
		__u64 size = AT_MAX(len < space ? len : space, COPY_BYTES);

		if (!size)
			break;
		if (bpf_probe_read_kernel(data->bytes + AT_MAX(data->len, XT_BPF_MAX_DATA_BYTES),
					  size, (void *)address)) {
			data->wanted = data->len;
			break;
		}
		data->len += size;
		address += size;
		len -= size;
	}
	return 0;
}

/* Where the kernel has its array of struct page, and its map of all memory; or 0. */
__u64 pages_base;
__u64 memory_base;

static __always_inline void read_variable(__u64 *value, const char *name, int name_size)
{
	__u64 address = 0;

	if (bpf_kallsyms_lookup_name(name, name_size, 0, &address) == 0)
		bpf_probe_read_kernel(value, sizeof(*value), (void *)address);
}

/* The agent runs it once. Reading /proc/kallsyms would take it far longer. */
SEC("syscall")
int find_memory(void *context)
{
	static const char pages_name[] = "vmemmap_base";
	static const char memory_name[] = "page_offset_base";

	read_variable(&pages_base, pages_name, sizeof(pages_name));
	read_variable(&memory_base, memory_name, sizeof(memory_name));
	return pages_base && memory_base;
}

/* An address that cannot be read, if we do not know where the kernel maps its pages. */
static __always_inline __u64 locate_page(__u64 page)
{
	if (!pages_base || !memory_base)
		return 0;
	return memory_base + (page - pages_base) / bpf_core_type_size(struct page) * PAGE_SIZE;
}

/* Where no variable tells those two, the agent offers what they may be. */
SEC("syscall")
int try_memory(const struct xt_bpf_memory_guess *guess)
{
	struct pipe_inode_info *pipe = find_private_data(guess->pipe_fd);
	__u64 found = 0;

	pages_base = guess->pages_base;
	memory_base = guess->memory_base;
	bpf_probe_read_kernel(&found, sizeof(found),
			      (void *)locate_page((__u64)BPF_CORE_READ(pipe, bufs, page)));
	if (found != guess->token)
		pages_base = 0;
	return pages_base != 0;
}

static __always_inline struct skb_shared_info *find_shared_info(struct sk_buff *skb)
{
	return (void *)(BPF_CORE_READ(skb, head) + BPF_CORE_READ(skb, end));
}

__noinline int copy_fragment(struct data *data, __u64 address)
{
	struct fragment fragment;

	bpf_probe_read_kernel(&fragment, sizeof(fragment), (void *)address);
	return copy_stretch(data, locate_page(fragment.page) + fragment.offset, fragment.len);
}

__noinline int copy_one_skb(struct data *data, __u64 address)
{
	struct sk_buff *skb = (void *)address;

	if (!data)
		return 0;
	copy_stretch(data, (__u64)BPF_CORE_READ(skb, data),
		     BPF_CORE_READ(skb, len) - BPF_CORE_READ(skb, data_len));
	if (data->len >= data->wanted)
		return 0;

	struct skb_shared_info *shared = find_shared_info(skb);
	__u64 fragments = (__u64)shared + bpf_core_field_offset(shared->frags);
	__u32 count = BPF_CORE_READ(shared, nr_frags);
	for (__u32 i = 0; i < MAX_SKB_FRAGS && i < count && data->len < data->wanted; i++)
		copy_fragment(data, fragments + i * sizeof(struct fragment));
	if (count > MAX_SKB_FRAGS)
		data->wanted = data->len;
	return 0;
}

/* Add @len bytes from @offset on, as far as @most in all. */
__noinline int copy_skb(struct data *data, __u64 address, __u32 offset, __u32 len, __u32 most)
{
	struct sk_buff *skb = (void *)address;

	if (!data)
		return 0;
	data->skip = offset;
	data->wanted = data->len + len < most ? data->len + len : most;
	copy_one_skb(data, address);
	if (data->len >= data->wanted)
		return 0;

	struct skb_shared_info *shared = find_shared_info(skb);
	skb = BPF_CORE_READ(shared, frag_list);
	for (int i = 0; i < MAX_CHAINED_SKBS && skb && data->len < data->wanted; i++) {
		copy_one_skb(data, (__u64)skb);
		skb = BPF_CORE_READ(skb, next);
	}
	return 0;
}

/* Keep a part of @skb that follows the first @earlier bytes of the thread's record. */
static __always_inline void keep_data(struct thread *thread, __u32 earlier, __u64 skb, __u32 offset,
				      __u32 len, __u32 most)
{
	if (!earlier)
		thread->record.data_bytes = 0;
	if (!most || earlier >= most || thread->record.data_bytes != earlier)
		return;

	struct data *data = find_data();
	if (!data)
		return;
	data->len = earlier;
	copy_skb(data, skb, offset, len, most);
	thread->record.data_bytes = data->len;
}
