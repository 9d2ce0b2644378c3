/* The calling convention and the system call numbers of 64-bit Arm. */
#include <elf.h>

#include "formats/ctf/socket.h"
#include "guest-agent/arch/arch.h"

const struct xt_arch xt_arch = {
	.name = "AArch64",
	.elf_machine = EM_AARCH64,
	.c = { 8, { "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7" } },
	.go = { 8, { "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7" } },
	.syscall_prefix = "__arm64_sys_",
	.syscall_offsets = { 280, 0, 8, 16, 24, 32, 40 }, /* syscallno, x0 to x5 */
	/* With pages of 4 KiB: 48 address bits from Linux 6.9 on, 48 before that, and 52. */
	.memory_maps = { { 0xfffffdffc0000000, 0xffff000000000000 },
			 { 0xfffffc0000000000, 0xffff000000000000 },
			 { 0xffffc1ffc0000000, 0xfff0000000000000 } },
};

/* By system call number. preadv2 and pwritev2 count as readv and writev. */
static const uint8_t calls[] = {
	[63] = XT_CALL_READ,	 [64] = XT_CALL_WRITE,	   [65] = XT_CALL_READV,
	[66] = XT_CALL_WRITEV,	 [71] = XT_CALL_SENDFILE,  [76] = XT_CALL_SPLICE,
	[206] = XT_CALL_SENDTO,	 [207] = XT_CALL_RECVFROM, [211] = XT_CALL_SENDMSG,
	[212] = XT_CALL_RECVMSG, [243] = XT_CALL_RECVMMSG, [269] = XT_CALL_SENDMMSG,
	[286] = XT_CALL_READV,	 [287] = XT_CALL_WRITEV,
};

uint8_t xt_arch_find_socket_call(bool is_32_bit, int32_t syscall, XT_UNUSED uint32_t socketcall)
{
	return !is_32_bit && (uint32_t)syscall < sizeof(calls) ? calls[syscall] : XT_CALL_OTHER;
}
