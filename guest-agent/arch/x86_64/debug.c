/* Instructions and registers of x86-64, for breakpoints. */
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "guest-agent/arch/arch.h"
#include "guest-agent/arch/x86_64/registers.h"

enum {
	/* What the kernel leaves in a call's result, to have it begun again. */
	FIRST_RESTART_CODE = 512,
	RESTART_WITHOUT_HANDLER = 514,
	LAST_RESTART_CODE = 516,
};

_Static_assert(sizeof(struct user_regs_struct) + sizeof(struct user_fpregs_struct) ==
		       XT_HALT_REGISTER_BYTES,
	       "the protocol's registers");

/* syscall, or int 0x80. */
bool xt_arch_is_system_call(const uint8_t code[XT_INSTRUCTION_START_BYTES])
{
	return (code[0] == 0x0f && code[1] == 0x05) || (code[0] == 0xcd && code[1] == 0x80);
}

bool xt_arch_can_trap(const uint8_t code[XT_INSTRUCTION_START_BYTES])
{
	size_t prefix_bytes = *code == 0xc5 ? 2 : *code == 0xc4 ? 3 : *code == 0x62 ? 4 : 0;
	uint8_t opcode = code[prefix_bytes];

	/* No signal reaches a thread until the instruction under a trap has ended. */
	if (xt_arch_is_system_call(code))
		return false;
	/* The kernel mistakes a VEX or EVEX instruction with these opcodes for a jump or a NOP. */
	return !prefix_bytes || !(opcode / 16 == 7 || opcode == 0x0f || opcode == 0x90 ||
				  opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb);
}

bool xt_arch_read_registers(pid_t tid, const struct xt_saved_registers *at_trap,
			    struct xt_thread_registers *registers)
{
	struct user_regs_struct general;

	if (ptrace(PTRACE_GETREGS, tid, NULL, &general) ||
	    ptrace(PTRACE_GETFPREGS, tid, NULL, registers->bytes + sizeof(general)))
		return false;
	if (at_trap)
		memcpy(&general, at_trap, sizeof(*at_trap));
	memcpy(registers->bytes, &general, sizeof(general));
	registers->ip = general.rip;
	registers->will_restart = (int64_t)general.orig_rax >= 0 &&
				  -general.rax >= FIRST_RESTART_CODE &&
				  -general.rax <= LAST_RESTART_CODE;
	return true;
}

/* The calls that any stop ends with EINTR, even with no handler, before they have done anything. */
static bool may_begin_again(uint64_t call)
{
	static const int calls[] = {
		SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_semop,
		SYS_semtimedop, SYS_accept,	 SYS_accept4,	   SYS_rt_sigtimedwait,
		SYS_read,	SYS_readv,	 SYS_recvfrom,	   SYS_recvmsg,
		SYS_recvmmsg,	SYS_write,	 SYS_writev,	   SYS_sendto,
		SYS_sendmsg,	SYS_sendmmsg,	 SYS_io_getevents,
	};

	for (size_t i = 0; i < XT_COUNT(calls); i++) {
		if (call == (uint64_t)calls[i])
			return true;
	}
	return false;
}

/* If a handler does run, the kernel turns this code into EINTR again. */
void xt_arch_hide_interruption(pid_t tid)
{
	struct user_regs_struct registers;

	if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) || (int64_t)registers.rax != -EINTR ||
	    !may_begin_again(registers.orig_rax))
		return;
	registers.rax = -RESTART_WITHOUT_HANDLER;
	ptrace(PTRACE_SETREGS, tid, NULL, &registers);
}
