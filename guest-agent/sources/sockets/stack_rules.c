#include "guest-agent/sources/sockets/stack_rules.h"

#include <dwarf.h>
#include <stdlib.h>

#include "guest-agent/arch/arch.h"

static const struct xt_recipe unknown = { XT_BASE_UNKNOWN };

struct xt_stack_rules xt_stack_rules_of_frame_pointer(bool is_32_bit)
{
	int64_t word = is_32_bit ? 4 : 8;

	return (struct xt_stack_rules){
		.cfa = { XT_BASE_BP, false, 2 * word },
		.ip = { XT_BASE_BP, true, word },
		.bp = { XT_BASE_BP, true, 0 },
	};
}

static struct xt_recipe from_register(const struct xt_dwarf_registers *numbers, uint64_t number,
				      uint64_t offset)
{
	if (number != numbers->sp && number != numbers->bp)
		return unknown;
	return (struct xt_recipe){ number == numbers->sp ? XT_BASE_SP : XT_BASE_BP, false,
				   (int64_t)offset };
}

/* Compilers give no other forms, but for the stubs of a PLT, which are never on a stack. */
static struct xt_recipe translate(const struct xt_dwarf_registers *numbers, const Dwarf_Op *ops,
				  size_t count)
{
	struct xt_recipe recipe = unknown;

	XT_EACH (op, ops, count) {
		if (recipe.is_stored)
			return unknown;
		if (op->atom == DW_OP_call_frame_cfa)
			recipe = (struct xt_recipe){ XT_BASE_CFA };
		else if (op->atom == DW_OP_bregx)
			recipe = from_register(numbers, op->number, op->number2);
		else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
			recipe = from_register(numbers, op->atom - DW_OP_breg0, op->number);
		else if (op->atom == DW_OP_plus_uconst)
			recipe.offset = (int64_t)((uint64_t)recipe.offset + op->number);
		else if (op->atom == DW_OP_deref)
			recipe.is_stored = true;
		else
			return unknown;
	}
	return recipe;
}

static struct xt_recipe find_saved(Dwarf_Frame *frame, const struct xt_dwarf_registers *numbers,
				   int number)
{
	Dwarf_Op space[3];
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, space, &ops, &count))
		return unknown;
	if (!count)
		return ops ? unknown : from_register(numbers, number, 0);

	struct xt_recipe recipe = translate(numbers, ops, count);
	if (recipe.is_stored)
		return unknown;
	recipe.is_stored = true;
	return recipe;
}

struct xt_stack_rules xt_stack_rules_find(const struct xt_image *image, uint64_t address,
					  bool is_32_bit)
{
	const struct xt_dwarf_registers *numbers =
		is_32_bit ? &xt_arch.dwarf_32_bit : &xt_arch.dwarf;
	struct xt_stack_rules rules = { 0 };
	Dwarf_Frame *frame;
	Dwarf_Op *ops;
	size_t count;

	/* Go has only the second. */
	if (dwarf_cfi_addrframe(image->eh_frame, address, &frame) &&
	    dwarf_cfi_addrframe(dwarf_getcfi(image->dwarf), address, &frame))
		return xt_stack_rules_of_frame_pointer(is_32_bit);

	int return_column = dwarf_frame_info(frame, NULL, NULL, &rules.is_signal);
	if (return_column >= 0 && dwarf_frame_cfa(frame, &ops, &count) == 0) {
		rules.cfa = translate(numbers, ops, count);
		rules.ip = find_saved(frame, numbers, return_column);
		rules.bp = find_saved(frame, numbers, (int)numbers->bp);
	}
	free(frame);
	return rules;
}
