#include "dom0/render/sock_events.h"

#include <inttypes.h>
#include <stdio.h>

#include "dom0/trace/domain_names.h"

const char *const xt_unlinked_tags[XT_UNLINKED_REASONS] = {
	[XT_UNLINKED_NOT_RECORDED] = "not-recorded",
	[XT_UNLINKED_LOST] = "lost",
	[XT_UNLINKED_SENT_EARLIER] = "sent-earlier",
	[XT_UNLINKED_NOT_READ] = "not-read",
	[XT_UNLINKED_UNPLACED] = "unplaced",
	[XT_UNLINKED_REPEATED] = "repeated",
	[XT_UNLINKED_LIMIT] = "limit",
};

int xt_require_traffic(const struct xt_cursor *cursor, struct xt_error *err)
{
	if (xt_traffic_is_recorded(cursor))
		return 0;
	return XT_FAIL(
		err, ENOENT, "no-sockets",
		"the trace has no sockets; record them with `xentrail record --on NODES --sockets`");
}

struct xt_sock_event_text xt_sock_event_name(const struct xt_trace *trace,
					     const struct xt_sock_event *end)
{
	uint64_t ns = xt_cycles_to_ns(end->time, trace->cpu_khz);
	const struct xt_run *run = trace->runs[end->run];
	struct xt_sock_event_text name;
	struct xt_error twins;
	char number[16] = "";

	bool needs_uuid = run->uuid && xt_trace_check_node_twins(trace, run->name, &twins);
	if (end->twin)
		snprintf(number, sizeof(number), "#%" PRIu32, end->twin + 1);
	snprintf(name.text, sizeof(name.text), "%.*s@%" PRIu64 ".%09" PRIu64 "%s",
		 XT_NODE_NAME_BYTES, needs_uuid ? run->uuid : run->name, ns / XT_NS_PER_S,
		 ns % XT_NS_PER_S, number);
	return name;
}

struct xt_sock_event_text xt_run_format(const struct xt_trace *trace, uint16_t run)
{
	const char *host = trace->host_count > 1 ? trace->hosts[trace->runs[run]->host].name : "";
	struct xt_sock_event_text node;

	snprintf(node.text, sizeof(node.text), "%.48s%s%.*s", host, *host ? "/" : "",
		 XT_NODE_NAME_BYTES, trace->runs[run]->name);
	return node;
}

struct xt_sock_event_text xt_format_process(const struct xt_trace *trace,
					    const struct xt_sock_event *end)
{
	struct xt_sock_event_text process;

	snprintf(process.text, sizeof(process.text), "%.*s:%s[%" PRIu32 "]",
		 XT_NODE_NAME_BYTES + 50, xt_run_format(trace, end->run).text, end->comm, end->pid);
	return process;
}

static bool has_ports(const struct xt_sock_event *end)
{
	return end->protocol == XT_SOCKET_TCP || end->protocol == XT_SOCKET_UDP;
}

struct xt_sock_event_text xt_format_address(const struct xt_sock_event *end, bool is_local)
{
	const char *host = is_local ? end->local : end->remote;
	unsigned int port = is_local ? end->local_port : end->remote_port;
	struct xt_sock_event_text address;

	if (!has_ports(end))
		snprintf(address.text, sizeof(address.text), "%s", *host ? host : "-");
	else
		snprintf(address.text, sizeof(address.text),
			 strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
	return address;
}

struct xt_sock_event_text xt_format_call(const struct xt_sock_event *end)
{
	const char *kind = end->is_receive ? "receive" : "send";
	struct xt_sock_event_text call;

	snprintf(call.text, sizeof(call.text), "%s%s of %.16s %s, %s %.56s > %.56s",
		 xt_sock_event_peeks(end) ? "peeking " : "",
		 end->call == XT_CALL_OTHER ? kind : xt_socket_calls[end->call],
		 xt_format_count(end->bytes).text, end->bytes == 1 ? "byte" : "bytes",
		 xt_socket_protocols[end->protocol], xt_format_address(end, !end->is_receive).text,
		 xt_format_address(end, end->is_receive).text);
	return call;
}

static const char *explain_absence(const struct xt_trace *trace, const struct xt_sock_event *end)
{
	bool has_losses = trace->node_counts.tally.lost || trace->node_counts.tally.gaps;

	if (!end->is_receive && xt_sock_event_is_datagram(end))
		return has_losses
			       ? "it was dropped on the way, or its receive was not recorded or was lost"
			       : "it was dropped on the way, or its receive was not recorded";
	return has_losses ? "the other end was not recorded, or was among the events that were lost"
			  : "the other end was not recorded";
}

const char *xt_unlinked_explain(const struct xt_trace *trace, const struct xt_sock_event *end,
				enum xt_unlinked reason)
{
	switch (reason) {
	case XT_UNLINKED_LOST:
		return "the other end's node lost events at that time";
	case XT_UNLINKED_SENT_EARLIER:
		return "they were sent before the first send that was recorded";
	case XT_UNLINKED_NOT_READ:
		return "they had not been read by the last receive that was recorded";
	case XT_UNLINKED_UNPLACED:
		return "the agent could not tell their place in the stream";
	case XT_UNLINKED_REPEATED:
		return "another event has the same bytes, as when two recordings overlap";
	case XT_UNLINKED_LIMIT:
		return "too many others were waiting for their other end";
	default:
		return explain_absence(trace, end);
	}
}

int64_t xt_latency_to_ns(const struct xt_trace *trace, int64_t cycles)
{
	uint64_t size = cycles < 0 ? -(uint64_t)cycles : (uint64_t)cycles;
	int64_t ns = (int64_t)xt_min(xt_cycles_to_ns(size, trace->cpu_khz), INT64_MAX);

	return cycles < 0 ? -ns : ns;
}

struct xt_label xt_format_latency(const struct xt_trace *trace, int64_t cycles)
{
	int64_t ns = xt_latency_to_ns(trace, cycles);
	struct xt_label label;

	snprintf(label.text, sizeof(label.text), "%s%.40s", ns < 0 ? "-" : "",
		 xt_format_duration(ns < 0 ? -ns : ns).text);
	return label;
}

struct xt_answer *xt_render_sock_event(struct xt_answer *parent, const char *key,
				       const struct xt_trace *trace,
				       const struct xt_sock_event *end)
{
	struct xt_answer *object = xt_answer_add_object(parent, key);

	if (xt_answer_is_text(object))
		return object;
	xt_answer_set(object, "event", XT_AS_TEXT(xt_sock_event_name(trace, end).text));
	xt_answer_set(object, "host", XT_AS_TEXT(trace->hosts[end->host].name));
	xt_answer_set(object, "node", XT_AS_TEXT(trace->runs[end->run]->name));
	xt_answer_set(object, "time_ns", xt_cycles_as_ns(trace, end->time));
	xt_answer_set(object, "began_ns", xt_cycles_as_ns(trace, end->began));
	xt_answer_set(object, "pid", XT_AS_ID(end->pid));
	xt_answer_set(object, "tid", XT_AS_ID(end->tid));
	xt_answer_set(object, "comm", XT_AS_TEXT(end->comm));
	xt_answer_set(object, "protocol", XT_AS_TEXT(xt_socket_protocols[end->protocol]));
	xt_answer_set(object, "call", XT_AS_TEXT(xt_socket_calls[end->call]));
	xt_answer_set(object, "peek", XT_AS_BOOL(xt_sock_event_peeks(end)));
	xt_answer_set(object, "local", XT_AS_TEXT(xt_format_address(end, true).text));
	xt_answer_set(object, "remote", XT_AS_TEXT(xt_format_address(end, false).text));
	xt_answer_set(object, "first", XT_AS_COUNT(end->first));
	xt_answer_set(object, "bytes", XT_AS_BYTES(end->bytes));
	return object;
}

void xt_render_link(struct xt_answer *object, const struct xt_trace *trace,
		    const struct xt_link *link)
{
	uint64_t bound = xt_link_bound(link);

	xt_answer_set(object, "bytes", XT_AS_BYTES(link->bytes));
	xt_answer_set(object, "latency_ns",
		      XT_AS_NS(xt_latency_to_ns(trace, xt_link_latency(link))));
	xt_answer_set(object, "clock_bound_ns",
		      XT_IF_KNOWN(bound != UINT64_MAX, xt_cycles_as_ns(trace, bound)));
	xt_answer_set(object, "inferred", XT_AS_BOOL(link->is_inferred));
}

void xt_render_message(struct xt_answer *object, const struct xt_trace *trace,
		       const struct xt_link *link)
{
	xt_render_sock_event(object, "send", trace, link->send);
	xt_render_sock_event(object, "receive", trace, link->receive);
	xt_render_link(object, trace, link);
}
