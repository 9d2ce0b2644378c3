#include "dom0/cli/sock_events.h"

#include <inttypes.h>
#include <stdio.h>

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
	struct xt_sock_event_text name;
	char number[16] = "";

	if (end->twin)
		snprintf(number, sizeof(number), "#%" PRIu32, end->twin + 1);
	snprintf(name.text, sizeof(name.text), "%.*s@%" PRIu64 ".%09" PRIu64 "%s",
		 XT_NODE_NAME_BYTES, trace->runs[end->run]->name, ns / XT_NS_PER_S,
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

struct xt_sock_event_text xt_sock_event_format_process(const struct xt_trace *trace,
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

struct xt_sock_event_text xt_sock_event_format_address(const struct xt_sock_event *end,
						       bool is_local)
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

struct xt_sock_event_text xt_sock_event_format_call(const struct xt_sock_event *end)
{
	const char *kind = end->is_receive ? "receive" : "send";
	struct xt_sock_event_text call;

	snprintf(call.text, sizeof(call.text), "%s%s of %.16s %s, %s %.56s > %.56s",
		 xt_sock_event_peeks(end) ? "peeking " : "",
		 end->call == XT_CALL_OTHER ? kind : xt_socket_calls[end->call],
		 xt_format_count(end->bytes).text, end->bytes == 1 ? "byte" : "bytes",
		 xt_socket_protocols[end->protocol],
		 xt_sock_event_format_address(end, !end->is_receive).text,
		 xt_sock_event_format_address(end, end->is_receive).text);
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

static json_t *make_ns(const struct xt_trace *trace, uint64_t cycles)
{
	return xt_json_count(xt_cycles_to_ns(cycles, trace->cpu_khz));
}

json_t *xt_sock_event_json(struct xt_json *json, const struct xt_trace *trace,
			   const struct xt_sock_event *end)
{
	json_t *object = json_object();

	xt_json_set(json, object, "event", xt_json_text(xt_sock_event_name(trace, end).text));
	xt_json_set(json, object, "host", xt_json_text(trace->hosts[end->host].name));
	xt_json_set(json, object, "node", xt_json_text(trace->runs[end->run]->name));
	xt_json_set(json, object, "time_ns", make_ns(trace, end->time));
	xt_json_set(json, object, "began_ns", make_ns(trace, end->began));
	xt_json_set(json, object, "pid", xt_json_count(end->pid));
	xt_json_set(json, object, "tid", xt_json_count(end->tid));
	xt_json_set(json, object, "comm", xt_json_text(end->comm));
	xt_json_set(json, object, "protocol", json_string(xt_socket_protocols[end->protocol]));
	xt_json_set(json, object, "call", json_string(xt_socket_calls[end->call]));
	xt_json_set(json, object, "peek", json_boolean(xt_sock_event_peeks(end)));
	xt_json_set(json, object, "local",
		    xt_json_text(xt_sock_event_format_address(end, true).text));
	xt_json_set(json, object, "remote",
		    xt_json_text(xt_sock_event_format_address(end, false).text));
	xt_json_set(json, object, "first", xt_json_count(end->first));
	xt_json_set(json, object, "bytes", xt_json_count(end->bytes));
	return object;
}

void xt_link_set_json(struct xt_json *json, json_t *object, const struct xt_trace *trace,
		      const struct xt_link *link)
{
	uint64_t bound = xt_link_bound(link);

	xt_json_set(json, object, "bytes", xt_json_count(link->bytes));
	xt_json_set(json, object, "latency_ns",
		    json_integer(xt_latency_to_ns(trace, xt_link_latency(link))));
	xt_json_set(json, object, "clock_bound_ns",
		    bound == UINT64_MAX ? json_null() : make_ns(trace, bound));
	xt_json_set(json, object, "inferred", json_boolean(link->is_inferred));
}

json_t *xt_link_json(struct xt_json *json, const struct xt_trace *trace, const struct xt_link *link)
{
	json_t *object = json_object();

	xt_json_set(json, object, "send", xt_sock_event_json(json, trace, link->send));
	xt_json_set(json, object, "receive", xt_sock_event_json(json, trace, link->receive));
	xt_link_set_json(json, object, trace, link);
	return object;
}
