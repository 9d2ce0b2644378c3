/*
 * The streams of two nodes that exchange requests and replies:
 *
 *   bench-chatter lasting|brief|datagrams MESSAGES START_TIME CLIENT_STREAM SERVER_STREAM
 *
 * Sixty-four requests are under way at once. Brief connections carry one each. It prints the
 * nodes' events.xml.
 */
#include <stdio.h>
#include <stdlib.h>

#include "formats/ctf/packet.h"
#include "formats/ctf/socket.h"

enum {
	AT_ONCE = 64,
	STEP_CYCLES = 200,
	PACKET_BYTES = 256 * 1024,
	REQUEST_BYTES = 120,
	REPLY_BYTES = 900,
};

struct node {
	FILE *stream;
	struct xt_packet head;
	struct xt_buffer events;
};

struct chatter {
	bool is_brief;
	bool uses_datagrams;
	uint64_t time;
	struct node nodes[2]; /* the client, and the server */
	struct xt_buffer payload;
};

static void flush(struct node *node)
{
	uint8_t head[XT_PACKET_HEAD_BYTES];

	if (!node->events.len)
		return;
	node->head.bytes = sizeof(head) + node->events.len;
	xt_packet_encode_head(head, &node->head);
	fwrite(head, sizeof(head), 1, node->stream);
	fwrite(node->events.data, node->events.len, 1, node->stream);
	node->head = (struct xt_packet){
		.number = node->head.number + 1,
		.events_before = node->head.events_before + node->head.event_count,
		.serial = node->head.serial + 1,
	};
	node->events.len = 0;
}

static void emit(struct chatter *chatter, struct node *node, const struct xt_socket_event *event)
{
	chatter->payload.len = 0;
	xt_socket_encode(&chatter->payload, event);
	chatter->time += STEP_CYCLES;
	xt_packet_add_event(&node->events,
			    &(struct xt_packet_event){ event->is_receive, chatter->time,
						       xt_buffer_borrow(&chatter->payload) });
	if (!node->head.event_count++)
		node->head.begin_time = chatter->time;
	node->head.end_time = chatter->time;
	if (node->events.len >= PACKET_BYTES)
		flush(node);
}

static void add_end(struct chatter *chatter, uint64_t request, bool is_server, bool is_receive)
{
	static const char *const addresses[] = { "192.168.10.11", "192.168.10.12" };
	bool is_reply = is_server != is_receive;
	uint64_t connection = chatter->is_brief ? request : request % AT_ONCE;
	uint64_t mixed = (connection + 1) * 0x9e3779b97f4a7c15;
	uint32_t origins[] = { mixed >> 32, mixed }; /* of requests, and of replies */
	uint16_t ports[] = { 32768 + connection % 28000, 80 };
	uint32_t bytes = is_reply ? REPLY_BYTES : REQUEST_BYTES;
	const struct xt_socket_event event = {
		.is_receive = is_receive,
		.tid = 100 + request % 4,
		.pid = 100,
		.comm = is_server ? "postgres" : "nginx",
		.protocol = chatter->uses_datagrams ? XT_SOCKET_UDP : XT_SOCKET_TCP,
		.local = addresses[is_server],
		.remote = addresses[!is_server],
		.local_port = ports[is_server],
		.remote_port = ports[!is_server],
		.socket = origins[!is_server],
		.peer = origins[is_server] - !is_server,
		.first = origins[is_reply] + (chatter->is_brief ? 0 : request / AT_ONCE * bytes),
		.bytes = bytes,
		.hash = chatter->uses_datagrams ? request : 0,
		.took_ns = STEP_CYCLES / 2,
	};

	emit(chatter, &chatter->nodes[is_server], &event);
}

static bool print_description(void)
{
	const char *const names[] = { XT_SOCKET_SEND_CLASS, XT_SOCKET_RECEIVE_CLASS };
	struct xt_arena arena = { 0 };
	struct xt_buffer xml = { 0 };
	struct xt_class class;
	struct xt_error err;
	size_t id = 0;

	for (; id < 2 &&
	       xt_class_parse(&class, &arena, id, names[id], xt_socket_fields(id), &err) == 0;
	     id++)
		xt_class_describe(&xml, &class);
	printf(XT_CLASS_XML_BEGIN "%s" XT_CLASS_XML_END, xt_buffer_borrow_text(&xml));
	xt_buffer_release(&xml);
	xt_arena_release(&arena);
	return id == 2;
}

int main(int argc, char **argv)
{
	if (argc != 6)
		return 2;

	struct chatter chatter = { strcmp(argv[1], "brief") == 0, strcmp(argv[1], "datagrams") == 0,
				   strtoull(argv[3], NULL, 10) };
	uint64_t requests = strtoull(argv[2], NULL, 10) / 2;
	bool has_failed = !print_description();

	for (size_t i = 0; i < 2; i++) {
		chatter.nodes[i].stream = fopen(argv[4 + i], "wb");
		if (!chatter.nodes[i].stream) {
			perror(argv[4 + i]);
			exit(1);
		}
	}
	for (uint64_t first = 0; first < requests; first += AT_ONCE) {
		for (int leg = 0; leg < 4; leg++) {
			for (uint64_t i = first; i < xt_min(first + AT_ONCE, requests); i++)
				add_end(&chatter, i, leg == 1 || leg == 2, leg % 2);
		}
	}
	for (struct node *node = chatter.nodes; node < chatter.nodes + 2; node++) {
		flush(node);
		has_failed |= node->events.failed || ferror(node->stream);
		has_failed |= fclose(node->stream) != 0;
		xt_buffer_release(&node->events);
	}
	xt_buffer_release(&chatter.payload);
	return has_failed;
}
