/* The calling convention of 64-bit Arm, as far as kprobes and uprobes need it. */
#include <elf.h>

#include "guest-agent/arch/arch.h"

const struct xt_arch xt_arch = {
	.name = "AArch64",
	.elf_machine = EM_AARCH64,
	.c = { 8, { "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7" } },
	.go = { 8, { "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7" } },
	.syscall_prefix = "__arm64_sys_",
	.syscall_offsets = { 280, 0, 8, 16, 24, 32, 40 }, /* syscallno, x0 to x5 */
};
