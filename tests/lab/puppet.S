/* A 32-bit PVH kernel, without paging. puppet.py puts a scenario's instructions in script.s. */

	/* tools/device.c has these too. */
	.set DEVICE_PORT, 0x5000
	.set TELLING_PORT, 0x50f0
	.set LAST_PORT, 0x50ff
	.set DEVICE_MEMORY, 0xe0000000

	.set XEN_ELFNOTE_PHYS32_ENTRY, 18

	.macro hypercall op, first, second=0
	mov $\op, %eax
	mov $\first, %ebx
	mov $\second, %ecx
	vmmcall
	.endm

	/* Give the scenario a value, through the device model. */
	.macro tell value=%eax
	mov \value, %eax
	mov $TELLING_PORT, %dx
	out %eax, %dx
	.endm

	.macro tell_tsc
	rdtsc
	mov %edx, %esi
	tell %eax
	tell %esi
	.endm

	/* Let the device model end. */
	.macro finish
	mov $LAST_PORT, %dx
	out %al, %dx
	.endm

	.section .note.Xen, "a", @note
	.balign 4
	.long 4, 4, XEN_ELFNOTE_PHYS32_ENTRY
	.asciz "Xen"
	.long _start

	.text
	.globl _start
_start:
	.include "script.s"

	.text
	finish
	/* Xen takes a halt with interrupts off for a shutdown. */
	sti
1:	hlt
	jmp 1b
