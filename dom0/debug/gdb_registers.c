#include "dom0/debug/gdb_registers.h"

/* The words of user_regs_struct. */
enum {
	R15,
	R14,
	R13,
	R12,
	RBP,
	RBX,
	R11,
	R10,
	R9,
	R8,
	RAX,
	RCX,
	RDX,
	RSI,
	RDI,
	ORIG_RAX,
	RIP,
	CS,
	EFLAGS,
	RSP,
	SS,
	FS_BASE,
	GS_BASE,
	DS,
	ES,
	FS,
	GS
};

/* Offsets into the area of FXSAVE. */
enum {
	CONTROL = 0,
	STATUS = 2,
	TAGS = 4,
	OPCODE = 6,
	INSTRUCTION = 8,
	OPERAND = 16,
	MXCSR = 24,
	FLOATS = 32,
	VECTORS = 160,
};

enum {
	WORD_BYTES = 8,
	FLOAT_COUNT = 8,
	FLOAT_BYTES = 10,
	SLOT_BYTES = 16,
	VECTOR_COUNT = 16,
	EMPTY_TAG = 3,
};

static void add_words(struct xt_buffer *out, const uint8_t *registers, const uint8_t *which,
		      size_t count, size_t bytes)
{
	for (size_t i = 0; i < count; i++)
		xt_hex_add(out, registers + (size_t)which[i] * WORD_BYTES, bytes);
}

static void add_half(struct xt_buffer *out, const uint8_t half[2])
{
	xt_hex_add(out, (uint8_t[]){ half[0], half[1], 0, 0 }, 4);
}

/* FXSAVE keeps only whether each is empty. The others are called valid. */
static void add_tags(struct xt_buffer *out, uint8_t in_use)
{
	uint16_t tags = 0;

	for (int i = 0; i < FLOAT_COUNT; i++)
		tags |= (in_use >> i & 1 ? 0 : EMPTY_TAG) << 2 * i;
	add_half(out, (uint8_t[]){ tags % 256, tags / 256 });
}

static void add_floating(struct xt_buffer *out, const uint8_t *area)
{
	for (size_t i = 0; i < FLOAT_COUNT; i++)
		xt_hex_add(out, area + FLOATS + i * SLOT_BYTES, FLOAT_BYTES);
	add_half(out, area + CONTROL);
	add_half(out, area + STATUS);
	add_tags(out, area[TAGS]);
	/* The upper half of each address stands where its segment once did. */
	xt_hex_add(out, area + INSTRUCTION + 4, 4);
	xt_hex_add(out, area + INSTRUCTION, 4);
	xt_hex_add(out, area + OPERAND + 4, 4);
	xt_hex_add(out, area + OPERAND, 4);
	add_half(out, area + OPCODE);
	xt_hex_add(out, area + VECTORS, (size_t)VECTOR_COUNT * SLOT_BYTES);
	xt_hex_add(out, area + MXCSR, 4);
}

void xt_gdb_add_registers(struct xt_buffer *out, const uint8_t registers[XT_HALT_REGISTER_BYTES])
{
	static const uint8_t wide[] = { RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, R8,
					R9,  R10, R11, R12, R13, R14, R15, RIP };
	static const uint8_t narrow[] = { EFLAGS, CS, SS, DS, ES, FS, GS };
	static const uint8_t last[] = { ORIG_RAX, FS_BASE, GS_BASE };

	add_words(out, registers, wide, sizeof(wide), WORD_BYTES);
	add_words(out, registers, narrow, sizeof(narrow), WORD_BYTES / 2);
	add_floating(out, registers + (size_t)XT_HALT_WORDS * WORD_BYTES);
	add_words(out, registers, last, sizeof(last), WORD_BYTES);
}

uint64_t xt_gdb_find_pc(const uint8_t registers[XT_HALT_REGISTER_BYTES])
{
	uint64_t pc;

	memcpy(&pc, registers + (size_t)RIP * WORD_BYTES, sizeof(pc));
	return pc;
}
