/* x86-64's registers, from the order in which Linux gives them to that of gdb's packet. */
#pragma once

#include "formats/wire/halt.h"

void xt_gdb_add_registers(struct xt_buffer *out, const uint8_t registers[XT_HALT_REGISTER_BYTES]);

uint64_t xt_gdb_find_pc(const uint8_t registers[XT_HALT_REGISTER_BYTES]);
