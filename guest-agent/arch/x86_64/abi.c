/* The calling conventions and the system call numbers of x86-64 and i386. */
#include <elf.h>

#include "formats/ctf/socket.h"
#include "guest-agent/arch/arch.h"

enum {
	X32_BIT = 1 << 30,
	I386_SOCKETCALL = 102,
};

const struct xt_arch xt_arch = {
	.name = "x86-64",
	.elf_machine = EM_X86_64,
	.c = { 6, { "di", "si", "dx", "cx", "r8", "r9" } },
	.go = { 9, { "ax", "bx", "cx", "di", "si", "r8", "r9", "r10", "r11" } },
	.first_stack_word = 1, /* after the return address */
	.syscall_prefix = "__x64_sys_",
	.syscall_offsets = { 120, 112, 104, 96, 56, 72, 64 }, /* orig_ax, di, si, dx, r10, r8, r9 */
	.dwarf = { .sp = 7, .bp = 6 },
	.dwarf_32_bit = { .sp = 4, .bp = 5 },
	.trap_byte = 0xcc, /* int3 */
};

/* By system call number. preadv2 and pwritev2 count as readv and writev, and send as sendto. */
static const uint8_t calls_of_64_bits[] = {
	[0] = XT_CALL_READ,	 [1] = XT_CALL_WRITE,	   [19] = XT_CALL_READV,
	[20] = XT_CALL_WRITEV,	 [40] = XT_CALL_SENDFILE,  [44] = XT_CALL_SENDTO,
	[45] = XT_CALL_RECVFROM, [46] = XT_CALL_SENDMSG,   [47] = XT_CALL_RECVMSG,
	[275] = XT_CALL_SPLICE,	 [299] = XT_CALL_RECVMMSG, [307] = XT_CALL_SENDMMSG,
	[327] = XT_CALL_READV,	 [328] = XT_CALL_WRITEV,
};
static const uint8_t calls_of_32_bits[] = {
	[3] = XT_CALL_READ,	  [4] = XT_CALL_WRITE,	    [145] = XT_CALL_READV,
	[146] = XT_CALL_WRITEV,	  [187] = XT_CALL_SENDFILE, [239] = XT_CALL_SENDFILE,
	[313] = XT_CALL_SPLICE,	  [337] = XT_CALL_RECVMMSG, [345] = XT_CALL_SENDMMSG,
	[369] = XT_CALL_SENDTO,	  [370] = XT_CALL_SENDMSG,  [371] = XT_CALL_RECVFROM,
	[372] = XT_CALL_RECVMSG,  [378] = XT_CALL_READV,    [379] = XT_CALL_WRITEV,
	[417] = XT_CALL_RECVMMSG,
};
static const uint8_t calls_of_socketcall[] = {
	[9] = XT_CALL_SENDTO,	 [10] = XT_CALL_RECVFROM, [11] = XT_CALL_SENDTO,
	[12] = XT_CALL_RECVFROM, [16] = XT_CALL_SENDMSG,  [17] = XT_CALL_RECVMSG,
	[19] = XT_CALL_RECVMMSG, [20] = XT_CALL_SENDMMSG,
};

#define LOOK_UP(calls, number) \
	((uint32_t)(number) < sizeof(calls) ? (calls)[number] : XT_CALL_OTHER)

uint8_t xt_arch_find_socket_call(bool is_32_bit, int32_t syscall, uint32_t socketcall)
{
	if (!is_32_bit)
		return LOOK_UP(calls_of_64_bits, syscall & ~X32_BIT);
	if (syscall == I386_SOCKETCALL)
		return LOOK_UP(calls_of_socketcall, socketcall);
	return LOOK_UP(calls_of_32_bits, syscall);
}
