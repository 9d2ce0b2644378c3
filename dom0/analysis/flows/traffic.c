#include "dom0/analysis/flows/traffic.h"

#include <stdlib.h>

#include "formats/base/units.h"

struct socket_class {
	uint32_t id;
	bool is_receive;
};

struct traffic {
	struct xt_cursor *cursor;
	const struct xt_traffic_listener *listener;
	uint64_t from_time;
	struct socket_class *classes; /* by id */
	size_t class_count;
	double cycles_per_ns;
	struct xt_sock_event sock;
};

static bool is_class(const struct xt_event_type *type, bool is_receive)
{
	const char *name = is_receive ? XT_SOCKET_RECEIVE_CLASS : XT_SOCKET_SEND_CLASS;

	/* An agent adds a number to a name that is taken. */
	return strncmp(type->name, name, strlen(name)) == 0 && type->layout_count == 1 &&
	       type->layouts->id_count == 1 &&
	       xt_socket_has_fields(&type->layouts->payload, is_receive);
}

bool xt_traffic_is_recorded(const struct xt_cursor *cursor)
{
	XT_EACH_EVENT_TYPE (type, cursor->schemas) {
		if (cursor->trace->run_count && (is_class(type, false) || is_class(type, true)))
			return true;
	}
	return false;
}

static int compare_classes(const void *a, const void *b)
{
	const struct socket_class *first = a;
	const struct socket_class *second = b;

	return (first->id > second->id) - (first->id < second->id);
}

static int find_classes(struct traffic *traffic)
{
	XT_EACH_EVENT_TYPE (type, traffic->cursor->schemas) {
		bool is_receive = is_class(type, true);

		if ((is_receive || is_class(type, false)) &&
		    !XT_APPEND(traffic->classes, traffic->class_count,
			       (struct socket_class){ type->layouts->ids[0], is_receive }))
			return -ENOMEM;
	}
	XT_SORT(traffic->classes, traffic->class_count, compare_classes);
	return 0;
}

static bool decode(const struct traffic *traffic, const struct xt_event *event,
		   struct xt_socket_event *details)
{
	const struct socket_class wanted = { event->ctf->id };

	if (event->kind != XT_EVENT_IS_RECORD || !traffic->class_count)
		return false;

	const struct socket_class *class = bsearch(&wanted, traffic->classes, traffic->class_count,
						   sizeof(wanted), compare_classes);
	return class && xt_socket_decode(event->ctf->payload, class->is_receive, details);
}

static void copy_text(char *space, size_t space_bytes, const char *text)
{
	size_t len = strnlen(text, space_bytes - 1);

	memcpy(space, text, len);
	space[len] = '\0';
}

/* A guest may claim any duration, so it is cut to what a time can hold. */
static uint64_t to_cycles(const struct traffic *traffic, uint64_t ns)
{
	double cycles = (double)ns * traffic->cycles_per_ns;

	return cycles < 0x1p60 ? (uint64_t)cycles : (uint64_t)1 << 60;
}

static bool is_same_ns(const struct traffic *traffic, uint64_t earlier, uint64_t later)
{
	uint32_t khz = traffic->cursor->trace->cpu_khz;

	return (double)(later - earlier) <= traffic->cycles_per_ns &&
	       xt_cycles_to_ns(earlier, khz) == xt_cycles_to_ns(later, khz);
}

static void set_times(struct traffic *traffic, const struct xt_event *event,
		      const struct xt_socket_event *details)
{
	const struct xt_trace *trace = traffic->cursor->trace;
	uint64_t bound = xt_min(event->ctf->bound_cycles, (uint64_t)1 << 60);
	uint32_t host_khz = trace->hosts[event->host].cpu_khz;
	struct xt_sock_event *sock = &traffic->sock;

	if (host_khz && host_khz != trace->cpu_khz)
		bound = to_cycles(traffic, xt_cycles_to_ns(bound, host_khz));
	sock->twin =
		sock->exists && is_same_ns(traffic, sock->time, event->time) ? sock->twin + 1 : 0;
	sock->exists = true;
	sock->time = event->time;
	sock->tsc = event->tsc;
	sock->began = event->time - xt_min(to_cycles(traffic, details->took_ns), event->time);
	sock->bound = bound + to_cycles(traffic, details->blur_ns);
	sock->pool = trace->hosts[event->host].pool;
	sock->pool_bound =
		sock->pool ? to_cycles(traffic, trace->hosts[event->host].pool_bound_ns) : 0;
	sock->waits = details->waits;
}

static void make_sock_event(struct traffic *traffic, const struct xt_event *event,
			    const struct xt_socket_event *details)
{
	struct xt_sock_event *sock = &traffic->sock;

	set_times(traffic, event, details);
	sock->socket = details->socket;
	sock->peer = details->peer;
	sock->first = details->first;
	sock->bytes = details->bytes;
	sock->hash = details->hash;
	sock->tid = details->tid;
	sock->pid = details->pid;
	sock->who = event->running;
	sock->host = event->host;
	sock->run = event->node - 1;
	sock->local_port = details->local_port;
	sock->remote_port = details->remote_port;
	sock->protocol = details->protocol;
	sock->call = details->call;
	sock->flags = details->flags;
	sock->is_receive = details->is_receive;
	sock->is_chosen = xt_cursor_has_event(traffic->cursor, event);
	memset(sock->comm, 0, sizeof(sock->comm));
	copy_text(sock->comm, sizeof(sock->comm), details->comm);
	copy_text(sock->local, sizeof(sock->local), details->local);
	copy_text(sock->remote, sizeof(sock->remote), details->remote);
}

static void callback(void *context, const struct xt_event *event)
{
	struct traffic *traffic = context;
	struct xt_flow_event flow_event = { event, .actor.run = event->node - 1 };
	struct xt_actor *actor = &flow_event.actor;
	struct xt_socket_event details;

	if (!event->node)
		return;
	if (decode(traffic, event, &details)) {
		make_sock_event(traffic, event, &details);
		flow_event.socket = &traffic->sock;
		flow_event.details = &details;
		*actor = (struct xt_actor){ details.tid, details.pid, actor->run,
					    details.is_receive ? XT_ACTOR_RECEIVES : XT_ACTOR_SENDS,
					    xt_sock_event_is_client(&traffic->sock) };
		memcpy(actor->comm, traffic->sock.comm, sizeof(actor->comm));
	} else if (event->kind == XT_EVENT_IS_RECORD &&
		   event->ctf->payload.len >= sizeof(actor->tid) + sizeof(actor->pid)) {
		/* Every class begins with XT_COMMON_FIELDS. */
		memcpy(&actor->tid, event->ctf->payload.data, sizeof(actor->tid));
		memcpy(&actor->pid, event->ctf->payload.data + sizeof(actor->tid),
		       sizeof(actor->pid));
		actor->kind = XT_ACTOR_OTHER;
	} else {
		actor->kind = XT_ACTOR_NONE;
	}
	if (event->time >= traffic->from_time)
		traffic->listener->callback(traffic->listener->context, &flow_event);
}

static bool wants_of_node(XT_UNUSED void *context, XT_UNUSED const struct xt_run *run,
			  XT_UNUSED uint32_t id)
{
	return true;
}

int xt_traffic_replay(struct xt_cursor *cursor, struct xt_range range,
		      const struct xt_traffic_listener *listener, struct xt_error *err)
{
	static const struct xt_interest nothing_of_xen = { 0 };
	struct traffic traffic = { cursor, listener, range.from_time,
				   .cycles_per_ns = cursor->trace->cpu_khz / (double)XT_NS_PER_MS };

	/* An event's twin counts those before it in its ns, which may begin before the range. */
	range.from_time -= xt_min((uint64_t)traffic.cycles_per_ns + 1, range.from_time);

	int result =
		find_classes(&traffic)
			? XT_FAIL_MEMORY(err)
			: xt_trace_replay(cursor->trace, range,
					  &(struct xt_listener){ callback, &traffic, listener->stop,
								 &nothing_of_xen, wants_of_node },
					  err);
	free(traffic.classes);
	return result == 0 && cursor->oom ? XT_FAIL_MEMORY(err) : result;
}
