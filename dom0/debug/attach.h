/* gdb on stdin and stdout, and a breakpoint's agent at the other end. */
#pragma once

#include "dom0/xen/log.h"

/* Serve until gdb leaves. @word is as for xt_break_find(). A thread remains, so exit afterwards. */
int xt_attach(const char *word, struct xt_log *log, struct xt_error *err);
