/* What an address in a file is called. */
#pragma once

#include "formats/base/buffer.h"
#include "guest-agent/probes/sockets/stack_images.h"

/*
 * Add a frame for each function that was inlined at @address, the innermost first, and one for the
 * function that has them. Their addresses are 0. Without a source line, the file is
 * "PATH+0xADDRESS", which addr2line can look up where the debugging data is.
 */
void xt_stack_name(const struct xt_image *image, uint64_t address, struct xt_buffer *frames);
