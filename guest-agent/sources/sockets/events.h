/* From a record of the BPF programs to a socket event. */
#pragma once

#include <netinet/in.h>

#include "formats/ctf/socket.h"
#include "guest-agent/sources/sockets/record.h"

/* Its text is kept, since the next record is likely to have the same address. */
struct xt_formatted_address {
	uint32_t words[4];
	char text[INET6_ADDRSTRLEN]; /* or empty */
};

/* Fill in the first four, and zero the rest. The texts of an event are borrowed from here. */
struct xt_socket_translator {
	uint32_t stream_data_bytes;
	uint32_t datagram_data_bytes;
	uint32_t payload_bytes;
	uint32_t khz;
	char comm[XT_BPF_COMM_BYTES + 1];
	char paths[2][XT_BPF_PATH_BYTES + 1];
	struct xt_formatted_address addresses[2];
};

/* All but its blur and its frames. Returns where the record's stack is, if it has one. */
const struct xt_bpf_stack *xt_socket_translate(struct xt_socket_translator *translator,
					       const struct xt_bpf_record *record,
					       struct xt_socket_event *event);
