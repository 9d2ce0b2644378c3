/* What an address in a file is called. */
#pragma once

#include "formats/base/buffer.h"
#include "guest-agent/os/images.h"

struct xt_function {
	const char *name;
	uint64_t address;
	uint64_t size;
	bool is_indirect; /* it only chooses the function, once, as the program starts */
};

typedef void xt_function_taker(void *context, const struct xt_function *function);

/* One may come several times. Returns false if the file is stripped of all but its exports. */
bool xt_elf_walk_functions(Elf *elf, xt_function_taker *take, void *context);
bool xt_image_walk_functions(const struct xt_image *image, xt_function_taker *take, void *context);

/* Its name is NULL if no symbol covers @address. */
struct xt_function xt_image_find_function(const struct xt_image *image, uint64_t address);

/* The unit of DWARF that covers @address. */
bool xt_image_find_unit(const struct xt_image *image, uint64_t address, Dwarf_Die *unit);

/*
 * Add a frame for each function that was inlined at @address, the innermost first, and one for the
 * function that has them. Their addresses are 0. Without a source line, the file is
 * "PATH+0xADDRESS", which addr2line can look up where the debugging data is.
 */
void xt_image_name(const struct xt_image *image, uint64_t address, struct xt_buffer *frames);
