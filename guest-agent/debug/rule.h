/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the BPF program and the debug server share. Both are built at once, so it has no version. */
#pragma once

#include <linux/types.h>

#include "guest-agent/arch/x86_64/registers.h"

enum {
	XT_MAX_RULES = 1024,
	XT_RULE_TEXT_BYTES = 64,
	XT_RULE_MAX_READS = 4,
	XT_HIT_MAX_COOKIES = 8,
	/* SIGURG halts a thread. It is ignored by default, so it is harmless if we have died. */
	XT_HALT_SIGNAL = 23,
};

enum {
	XT_RULE_BY_TAG,
	XT_RULE_BY_UID,
	XT_RULE_BY_PEER,
	XT_RULE_BY_NUMBER,
	XT_RULE_BY_STRING,
};

/* A trap's cookie is its rule's serial, and perhaps this. The serial's low bits are its index. */
#define XT_COOKIE_OF_DEBUGGER (1ULL << 63)

/* Which requests halt a thread of one process. The debug server maps these into its memory. */
struct xt_rule {
	__u64 serial; /* 0 while it is not in force; never used twice */
	__u32 pid;
	__u32 followed_tid; /* the one thread for which a debugger's traps count, or 0 */
	__u32 by;
	__u32 argument;
	__u32 read_count;
	__s32 offsets[XT_RULE_MAX_READS];
	__u32 number_bytes;
	__u64 number;
	__u64 tag_distance_at;
	__u32 peer[4]; /* IPv4 is mapped into IPv6 */
	char text[XT_RULE_TEXT_BYTES];

	/* The BPF program writes these. */
	__u64 passed;
	__u64 missed;
	__u32 masked_tid; /* the last that was missed because it blocks the signal */
};

/* By a thread's id, from its trap until the debug server has seen its signal. */
struct xt_hit {
	__u64 ns;
	__u64 count; /* 0 means that it is being stepped, and no trap counts */
	__u64 cookies[XT_HIT_MAX_COOKIES];
	struct xt_saved_registers registers;
};
