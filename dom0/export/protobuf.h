/* As much of the wire format of protocol buffers as Perfetto needs. Each appends one field. */
#pragma once

#include "formats/base/buffer.h"

void xt_protobuf_add_number(struct xt_buffer *out, uint32_t field, uint64_t number);
void xt_protobuf_add_fixed64(struct xt_buffer *out, uint32_t field, uint64_t number);
void xt_protobuf_add_double(struct xt_buffer *out, uint32_t field, double real);

/* Begin a message or a string. Append its contents, and give the result to xt_protobuf_end(). */
size_t xt_protobuf_begin(struct xt_buffer *out, uint32_t field);
void xt_protobuf_end(struct xt_buffer *out, size_t start);
