/*
 * What the series in xen-patches adds to Xen's interface
 *
 * Xen's installed headers do not have it, so it is stated again here. The records' layouts are in
 * formats/events, and xen-patches/README.md says what each control does.
 */
#pragma once

#include "formats/base/common.h"

/* More commands of XEN_SYSCTL_tbuf_op, whose structure is unchanged. A stock Xen gives EINVAL. */
enum {
	XT_TBUF_GET_FEATURES = 0x5800, /* out: evt_mask */
	/* Out: evt_mask; cpu_mask, unless it is null; size, in pages; buffer_mfn, the mode. */
	XT_TBUF_GET_STATE = 0x5801,
	XT_TBUF_LOG_STATE = 0x5802,
	/* In: size, a mode. It enables, or changes the mode. The stock command is mode 0. */
	XT_TBUF_START = 0x5803,
	XT_TBUF_SET_DOMAINS = 0x5804, /* in: cpu_mask, with a bit for each domain's id */
	/* In: size. EBUSY while tracing is on, or any page is mapped. Tracing stays off. */
	XT_TBUF_RESIZE = 0x5805,
	/* In: size, a CPU. Out: buffer_mfn, its records overwritten since tracing was last off. */
	XT_TBUF_GET_OVERWRITTEN = 0x5806,
};

enum {
	XT_TBUF_MODE_ON = 1 << 0, /* only out */
	XT_TBUF_MODE_FILTER = 1 << 1,
	XT_TBUF_MODE_OVERWRITE = 1 << 2,
};

enum {
	XT_FEATURE_GET_STATE = 1 << 0,
	XT_FEATURE_FLUSH_LOST = 1 << 1, /* disabling writes the LOST records that are due */
	XT_FEATURE_HOTPLUG = 1 << 2,
	XT_FEATURE_RESIZE = 1 << 3,
	XT_FEATURE_FILTER = 1 << 4,
	XT_FEATURE_OVERWRITE = 1 << 5,
	XT_FEATURE_SIGNATURE = 1 << 6,
	XT_FEATURE_LOG_STATE = 1 << 7,
	XT_FEATURE_EVTCHN = 1 << 8,
	XT_FEATURE_GRANTS = 1 << 9,
	XT_FEATURE_HYPERCALLS = 1 << 10,
	XT_FEATURE_LIFECYCLE = 1 << 11,
	XT_FEATURE_IOREQ = 1 << 12,
	XT_FEATURE_SOFTIRQ = 1 << 13,
	XT_FEATURE_IPI = 1 << 14,
	XT_FEATURE_NMI = 1 << 15,
};

enum {
	XT_EVENT_VCPU_STATE = 0x23001,
	XT_EVENT_VCPU_TSC = 0x23002,
};

#define XT_SIGNATURE_MAGIC "XenTraceBuffers"

/* It begins a page of Xen's, from the first allocation on. */
struct xt_tbuf_signature {
	char magic[16];
	uint32_t version; /* 1 */
	uint32_t cpu_count;
	uint64_t own_frame;
	uint64_t table_frame; /* or 0 */
	uint32_t table_pages;
	uint32_t cpu_khz;
	uint16_t xen_major;
	uint16_t xen_minor;
	uint32_t features;
};
