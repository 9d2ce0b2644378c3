/* What a debugger may see and change of a process: its memory, and the files that it runs. */
#pragma once

#include <sys/types.h>

#include "formats/base/error.h"
#include "guest-agent/os/maps.h"

bool xt_memory_is_code(pid_t pid, uint64_t address);

/* As it would be without any trap. Returns how many bytes it got. */
size_t xt_memory_read(pid_t pid, uint64_t address, uint8_t *bytes, size_t len);

/* Only what the process could write itself, so no trap can be left in its code. */
int xt_memory_write(pid_t pid, uint64_t address, struct xt_span bytes, struct xt_error *err);

/*
 * Open @path as the process sees it, if that is a file that it runs, or its own auxv or maps; or
 * else the agent's file of debugging data with that path. Returns a descriptor, or an error.
 */
int xt_memory_open_file(pid_t pid, const char *path, struct xt_error *err);
