#include "guest-agent/sources/sockets/events.h"

#include <arpa/inet.h>

#include "formats/base/units.h"
#include "guest-agent/arch/arch.h"

_Static_assert((int)XT_BPF_TCP == XT_SOCKET_TCP && (int)XT_BPF_UDP == XT_SOCKET_UDP &&
		       (int)XT_BPF_UNIX_STREAM == XT_SOCKET_UNIX_STREAM &&
		       (int)XT_BPF_UNIX_DATAGRAM == XT_SOCKET_UNIX_DATAGRAM &&
		       (int)XT_BPF_PEEKS == XT_SOCKET_PEEKS &&
		       (int)XT_BPF_UNPLACED == XT_SOCKET_UNPLACED,
	       "the programs number protocols and flags as the format does");

static const char *format_address(struct xt_formatted_address *address, const uint32_t words[4])
{
	bool is_ipv4 = !words[0] && !words[1] && words[2] == htonl(0xffff);

	if (*address->text && memcmp(address->words, words, sizeof(address->words)) == 0)
		return address->text;
	memcpy(address->words, words, sizeof(address->words));
	inet_ntop(is_ipv4 ? AF_INET : AF_INET6, is_ipv4 ? &words[3] : words, address->text,
		  sizeof(address->text));
	return address->text;
}

/* An abstract name begins with a zero byte and may have more. Each is shown as @, as ss does. */
static const char *format_path(char text[XT_BPF_PATH_BYTES + 1], const struct xt_bpf_path *path)
{
	size_t len = xt_min(path->len, XT_BPF_PATH_BYTES);

	memcpy(text, path->bytes, len);
	text[len] = '\0';
	if (*text)
		return text;
	for (size_t i = 0; i < len; i++) {
		if (!text[i])
			text[i] = '@';
	}
	return text;
}

/* Returns what follows the ends in the record. */
static const uint8_t *translate_ends(struct xt_socket_translator *translator,
				     const struct xt_bpf_record *record,
				     struct xt_socket_event *event)
{
	if (record->protocol == XT_BPF_TCP || record->protocol == XT_BPF_UDP) {
		event->local = format_address(&translator->addresses[0], record->local);
		event->remote = format_address(&translator->addresses[1], record->remote);
		event->local_port = record->local_port;
		event->remote_port = record->remote_port;
		return (const uint8_t *)(record + 1);
	}

	const struct xt_bpf_paths *paths = (const void *)(record + 1);
	event->local = format_path(translator->paths[0], &paths->local);
	event->remote = format_path(translator->paths[1], &paths->remote);
	return (const uint8_t *)(paths + 1);
}

/* FNV-1a. The two ends may have different releases of the agent, so it can never change. */
static uint32_t hash_bytes(const uint8_t *data, size_t len)
{
	uint32_t hash = 0x811c9dc5;

	for (size_t i = 0; i < len; i++)
		hash = (hash ^ data[i]) * 0x01000193;
	return hash;
}

static uint64_t find_age_ns(const struct xt_socket_translator *translator,
			    const struct xt_bpf_record *record, uint64_t then_tsc)
{
	return then_tsc && then_tsc < record->tsc
		       ? xt_cycles_to_ns(record->tsc - then_tsc, translator->khz)
		       : 0;
}

const struct xt_bpf_stack *xt_socket_translate(struct xt_socket_translator *translator,
					       const struct xt_bpf_record *record,
					       struct xt_socket_event *event)
{
	bool is_datagram =
		record->protocol == XT_BPF_UDP || record->protocol == XT_BPF_UNIX_DATAGRAM;
	size_t hashed_bytes = xt_min(record->bytes, XT_SOCKET_HASHED_BYTES);

	memcpy(translator->comm, record->comm, sizeof(record->comm));
	*event = (struct xt_socket_event){
		.is_receive = record->is_receive,
		.tid = record->tid,
		.pid = record->pid,
		.comm = translator->comm,
		.protocol = record->protocol,
		.call = xt_arch_find_socket_call(record->is_32_bit, record->syscall,
						 record->socketcall),
		.flags = record->flags,
		.socket = record->socket,
		.peer = record->peer,
		.first = record->first,
		.bytes = record->bytes,
		.took_ns = find_age_ns(translator, record, record->began_tsc),
		.waits = { find_age_ns(translator, record, record->first_arrived_tsc),
			   find_age_ns(translator, record, record->last_arrived_tsc),
			   find_age_ns(translator, record, record->woken_tsc),
			   find_age_ns(translator, record, record->resumed_tsc) },
	};

	const uint8_t *data = translate_ends(translator, record, event);
	event->payload.data = data;
	event->payload.len =
		xt_min(xt_min(record->data_bytes, record->bytes), translator->payload_bytes);
	if (is_datagram && record->data_bytes >= hashed_bytes)
		event->hash = hash_bytes(data, hashed_bytes);
	else if (is_datagram)
		event->flags |= XT_SOCKET_UNPLACED;
	return (const void *)(data + (is_datagram ? translator->datagram_data_bytes
						  : translator->stream_data_bytes));
}
