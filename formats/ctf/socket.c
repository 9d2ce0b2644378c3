#include "formats/ctf/socket.h"

#define HEAD_FIELDS                                                                               \
	XT_COMMON_FIELDS                                                                          \
	" protocol:u8=(tcp=0 udp=1 unix_stream=2 unix_datagram=3)"                                \
	" call:u8=(other=0 read=1 readv=2 recvfrom=3 recvmsg=4 recvmmsg=5 write=6 writev=7"       \
	" sendto=8 sendmsg=9 sendmmsg=10 sendfile=11 splice=12)"                                  \
	" flags:u8&(peek=0 unplaced=1) local:string local_port:u16 remote:string remote_port:u16" \
	" socket:u64 peer:u64 first:u64 bytes:u32 hash:x32 took:u64@ns blur:u32@ns"
#define WAIT_FIELDS " first_arrived:u64@ns last_arrived:u64@ns woken:u64@ns resumed:u64@ns"
#define TAIL_FIELDS " stack:[]{address:address function:string file:string line:u32} payload:bytes"

#define ADD(out, field) xt_buffer_add(out, &(field), sizeof(field))
#define TAKE(in, field) xt_span_take(in, &(field), sizeof(field))

const char *const xt_socket_protocols[XT_SOCKET_PROTOCOLS] = {
	"tcp",
	"udp",
	"unix_stream",
	"unix_datagram",
};

const char *const xt_socket_calls[XT_SOCKET_CALLS] = {
	"other",  "read",   "readv",   "recvfrom", "recvmsg",  "recvmmsg", "write",
	"writev", "sendto", "sendmsg", "sendmmsg", "sendfile", "splice",
};

const char *xt_socket_fields(bool is_receive)
{
	return is_receive ? HEAD_FIELDS WAIT_FIELDS TAIL_FIELDS : HEAD_FIELDS TAIL_FIELDS;
}

static bool is_same_field(const struct xt_member *a, const struct xt_member *b)
{
	if (a->kind != b->kind || a->is_hidden != b->is_hidden ||
	    (a->kind == XT_INTEGER && a->width != b->width))
		return false;
	return a->is_hidden || (a->name && b->name && strcmp(a->name, b->name) == 0);
}

bool xt_socket_has_fields(const struct xt_member *payload, bool is_receive)
{
	struct xt_arena arena = { 0 };
	struct xt_class ours;
	struct xt_error unused;
	bool has_them = xt_class_parse(&ours, &arena, 0, XT_SOCKET_SEND_CLASS,
				       xt_socket_fields(is_receive), &unused) == 0 &&
			payload->member_count >= ours.payload.member_count;

	for (size_t i = 0; has_them && i < ours.payload.member_count; i++)
		has_them = is_same_field(&payload->members[i], &ours.payload.members[i]);
	xt_arena_release(&arena);
	return has_them;
}

static void add_text(struct xt_buffer *out, const char *text)
{
	xt_buffer_add(out, text, strlen(text) + 1);
}

static inline bool take_text(struct xt_span *in, const char **text)
{
	const uint8_t *end = in->len ? memchr(in->data, 0, in->len) : NULL;

	if (!end)
		return false;
	*text = (const char *)in->data;
	*in = (struct xt_span){ end + 1, in->len - (end + 1 - in->data) };
	return true;
}

void xt_socket_add_frame(struct xt_buffer *frames, const struct xt_socket_frame *frame)
{
	ADD(frames, frame->address);
	add_text(frames, frame->function);
	add_text(frames, frame->file);
	ADD(frames, frame->line);
}

bool xt_socket_take_frame(struct xt_span *frames, struct xt_socket_frame *frame)
{
	return TAKE(frames, frame->address) && take_text(frames, &frame->function) &&
	       take_text(frames, &frame->file) && TAKE(frames, frame->line);
}

void xt_socket_encode(struct xt_buffer *out, const struct xt_socket_event *event)
{
	uint16_t payload_bytes = event->payload.len;

	ADD(out, event->tid);
	ADD(out, event->pid);
	add_text(out, event->comm);
	ADD(out, event->protocol);
	ADD(out, event->call);
	ADD(out, event->flags);
	add_text(out, event->local);
	ADD(out, event->local_port);
	add_text(out, event->remote);
	ADD(out, event->remote_port);
	ADD(out, event->socket);
	ADD(out, event->peer);
	ADD(out, event->first);
	ADD(out, event->bytes);
	ADD(out, event->hash);
	ADD(out, event->took_ns);
	ADD(out, event->blur_ns);
	if (event->is_receive)
		ADD(out, event->waits);
	ADD(out, event->frame_count);
	xt_buffer_add(out, event->frames.data, event->frames.len);
	ADD(out, payload_bytes);
	xt_buffer_add(out, event->payload.data, payload_bytes);
}

static bool take_ends(struct xt_span *in, struct xt_socket_event *event)
{
	return TAKE(in, event->tid) && TAKE(in, event->pid) && take_text(in, &event->comm) &&
	       TAKE(in, event->protocol) && TAKE(in, event->call) && TAKE(in, event->flags) &&
	       take_text(in, &event->local) && TAKE(in, event->local_port) &&
	       take_text(in, &event->remote) && TAKE(in, event->remote_port) &&
	       TAKE(in, event->socket) && TAKE(in, event->peer);
}

static bool take_amounts(struct xt_span *in, struct xt_socket_event *event)
{
	event->waits = (struct xt_socket_waits){ 0 };
	return TAKE(in, event->first) && TAKE(in, event->bytes) && TAKE(in, event->hash) &&
	       TAKE(in, event->took_ns) && TAKE(in, event->blur_ns) &&
	       (!event->is_receive || TAKE(in, event->waits));
}

static bool take_stack_and_payload(struct xt_span *in, struct xt_socket_event *event)
{
	struct xt_socket_frame frame;
	uint16_t payload_bytes;

	if (!TAKE(in, event->frame_count))
		return false;
	event->frames = *in;
	for (size_t i = 0; i < event->frame_count; i++) {
		if (!xt_socket_take_frame(in, &frame))
			return false;
	}
	event->frames.len -= in->len;
	if (!TAKE(in, payload_bytes) || in->len < payload_bytes)
		return false;
	event->payload = (struct xt_span){ in->data, payload_bytes };
	return true;
}

bool xt_socket_decode(struct xt_span payload, bool is_receive, struct xt_socket_event *event)
{
	event->is_receive = is_receive;
	if (!take_ends(&payload, event) || !take_amounts(&payload, event) ||
	    !take_stack_and_payload(&payload, event))
		return false;
	/* A later release may know more calls. */
	if (event->call >= XT_SOCKET_CALLS)
		event->call = XT_CALL_OTHER;
	return event->protocol < XT_SOCKET_PROTOCOLS;
}
