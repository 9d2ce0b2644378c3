/* Names for guests' addresses, from an ELF file, a System.map or the output of nm. */
#pragma once

#include "formats/base/error.h"

struct xt_symbols;

int xt_symbols_load(const char *path, struct xt_symbols **out, struct xt_error *err);
void xt_symbols_destroy(struct xt_symbols *symbols); /* accepts NULL */

/* The symbol in which @address lies, and how far into it; or NULL. */
const char *xt_symbols_find(const struct xt_symbols *symbols, uint64_t address, uint64_t *offset);
