/*
 * From the copy of a thread's stack to its functions, files and lines
 *
 * libdwfl would unwind too, but it parses each library again for every process, and may ask a
 * debuginfod server. We parse each file once, and remember what libdw said of each address.
 */
#pragma once

#include "formats/base/buffer.h"
#include "guest-agent/sources/sockets/record.h"

struct xt_stacks;

struct xt_stacks *xt_stacks_new(void);	       /* NULL means no memory */
void xt_stacks_free(struct xt_stacks *stacks); /* accepts NULL */

/*
 * Add @stack's frames by xt_socket_add_frame(), and return their number. A process that has ended
 * before its first event comes here has addresses only, and only from frame pointers.
 */
uint16_t xt_stacks_describe(struct xt_stacks *stacks, uint32_t pid, const char *comm,
			    bool is_32_bit, const struct xt_bpf_stack *stack,
			    struct xt_buffer *frames);
