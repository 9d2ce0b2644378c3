/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The registers that a BPF program gets at a uprobe. */
#pragma once

#include <linux/types.h>

/* In the order of the kernel's pt_regs, with which user_regs_struct begins. */
struct xt_saved_registers {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};
