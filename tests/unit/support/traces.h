/* Making and opening captures. */
#pragma once

#include "dom0/trace/trace.h"
#include "tests/unit/support/testing.h"

void add_window(struct xt_buffer *file, uint32_t cpu, const void *records, size_t len);

/* At 1 MHz, with a checkpoint every few windows, and no index. */
struct xt_trace_options make_trace_options(struct heard *heard);
struct xt_trace *open_trace(const char *path, struct heard *heard);
