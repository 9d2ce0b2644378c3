/* The server's children, none of which outlives it. */
#pragma once

#include <sys/types.h>

#include "formats/base/error.h"

/* As fork(). The child has no signal blocked, and gets @death_signal when we end. */
pid_t xt_child_fork(int death_signal);

/* Run this program with @words, which end with NULL. Returns the child's id, or -1. */
pid_t xt_child_run(const char *const *words, const int outputs[2], bool may_wait_for_others);
