/* Programs and libraries, as a uprobe needs them: where the file is, and its functions in it. */
#pragma once

#include <libelf.h>
#include <limits.h>

#include "formats/base/error.h"

struct xt_symbol {
	const char *name;
	uint64_t offset; /* in the file, which is the same whatever address it is loaded at */
	uint64_t size;
	bool is_indirect; /* it only chooses the function, once, as the program starts */
};

struct xt_binary {
	char path[PATH_MAX];
	int fd;
	Elf *elf;
	bool is_go;
	bool is_native;		   /* of the agent's own architecture and word size */
	struct xt_symbol *symbols; /* by name; no two have both the same name and offset */
	size_t symbol_count;
	bool oom;
};

/* @name is a whole path, a program's name, or a library's such as "libc". Close it in any case. */
int xt_binary_open(struct xt_binary *binary, const char *name, struct xt_error *err);
void xt_binary_close(struct xt_binary *binary);

bool xt_binary_is_native(const char *path);
