/*
 * What the agent needs of an architecture, apart from its clock
 *
 * Each has a folder here. The build links only the one that the compiler targets.
 */
#pragma once

#include <sys/types.h>

#include "formats/wire/halt.h"

#ifdef __x86_64__
#define XT_HAS_BREAKPOINTS 1
#else
#define XT_HAS_BREAKPOINTS 0
#endif

enum {
	XT_INSTRUCTION_START_BYTES = 5, /* enough to find the opcode */
};

struct xt_arch {
	const char *name;
	uint16_t elf_machine;
	/* The registers that pass arguments, by the names that tracefs has for them. */
	struct xt_argument_registers {
		size_t count;
		const char *names[9];
	} c, go;
	size_t first_stack_word; /* where the next argument is, at a function's entry */
	/*
	 * The kernel's function for a system call has this prefix, and gets a struct pt_regs. These
	 * are the offsets in it of the call's number, and then of its arguments.
	 */
	const char *syscall_prefix;
	uint16_t syscall_offsets[7];
	/* DWARF's numbers for the stack pointer and the frame pointer; 0 if we cannot unwind. */
	struct xt_dwarf_registers {
		uint64_t sp;
		uint64_t bp;
	} dwarf, dwarf_32_bit;
	/* Where a kernel that does not say may have its struct pages and all memory, up to a 0. */
	struct xt_memory_map {
		uint64_t pages_base;
		uint64_t memory_base;
	} memory_maps[4];
	uint8_t trap_byte; /* that a uprobe puts in the code */
};

extern const struct xt_arch xt_arch;

/* The XT_CALL_ value of a system call. @socketcall is the first argument of a 32-bit one. */
uint8_t xt_arch_find_socket_call(bool is_32_bit, int32_t syscall, uint32_t socketcall);

/* The rest is for breakpoints. @tid is a thread that is stopped under ptrace. */
bool xt_arch_is_system_call(const uint8_t code[XT_INSTRUCTION_START_BYTES]);

/* False for instructions on which the kernel accepts a uprobe that would harm the program. */
bool xt_arch_can_trap(const uint8_t code[XT_INSTRUCTION_START_BYTES]);

struct xt_saved_registers;

struct xt_thread_registers {
	uint8_t bytes[XT_HALT_REGISTER_BYTES]; /* as SHOWN has them */
	uint64_t ip;
	bool will_restart; /* it was stopped in a system call, which it will begin again */
};

/* Unless @at_trap is NULL, it replaces the general registers. */
bool xt_arch_read_registers(pid_t tid, const struct xt_saved_registers *at_trap,
			    struct xt_thread_registers *registers);

/* If our stop made a system call fail with EINTR, have the kernel restart it. */
void xt_arch_hide_interruption(pid_t tid);
