/* The framing of gdb's remote protocol:   $ body # checksum */
#pragma once

#include "formats/base/buffer.h"

enum {
	XT_GDB_MAX_PACKET_BYTES = 0x8000,
};

enum xt_gdb_input {
	XT_GDB_NOTHING_YET,
	XT_GDB_PACKET,
	XT_GDB_DAMAGED,
	XT_GDB_INTERRUPT,
};

/* Take the next thing from the front of @in, passing over acknowledgements. @body is replaced. */
enum xt_gdb_input xt_gdb_take(struct xt_buffer *in, struct xt_buffer *body);

/* No bytes in @body can end the packet early, or be taken for a run of others. */
void xt_gdb_add_packet(struct xt_buffer *out, struct xt_span body);
