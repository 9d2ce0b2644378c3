/*
 * What a socket probe records:   socket:PROTOCOL(stacks, payload=64, process="nginx", port=80)
 *
 * The options of `record --sockets` have the same names, and are spelled as such a probe.
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

enum {
	XT_MAX_SOCKET_CHOICES = 16, /* of each: names, pids and ports */
	XT_MAX_SOCKET_PAYLOAD_BYTES = 4096,
	XT_PROCESS_NAME_BYTES = 16, /* as the kernel keeps it */
};

/* Zeroed, it means every process and port, with neither stacks nor payload. */
struct xt_socket_choice {
	bool wants_stacks;
	bool wants_children;
	uint32_t payload_bytes;
	size_t name_count;
	size_t pid_count;
	size_t port_count;
	char names[XT_MAX_SOCKET_CHOICES][XT_PROCESS_NAME_BYTES]; /* padded with zeros */
	uint32_t pids[XT_MAX_SOCKET_CHOICES];
	uint16_t ports[XT_MAX_SOCKET_CHOICES];
};

/* @value is NULL if there is none. Those of process, pid and port may be lists, with commas. */
int xt_socket_choice_set(struct xt_socket_choice *choice, const char *name, const char *value,
			 struct xt_error *err);

/* Refuse what is valid piece by piece, and not as a whole. */
int xt_socket_choice_check(const struct xt_socket_choice *choice, struct xt_error *err);

/* Add it as a probe of every protocol. */
void xt_socket_choice_format(const struct xt_socket_choice *choice, struct xt_buffer *out);
