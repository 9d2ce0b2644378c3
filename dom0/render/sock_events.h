/* Sends, receives and messages as commands show them. Guests' text is made safe when printed. */
#pragma once

#include "dom0/analysis/flows/traffic.h"
#include "dom0/render/basics.h"
#include "formats/base/units.h"

struct xt_sock_event_text {
	char text[XT_NODE_NAME_BYTES + 96];
};

/* The reasons as JSON and `flows --messages` name them. */
extern const char *const xt_unlinked_tags[XT_UNLINKED_REASONS];

/* It fails, with the remedy, if the trace has no sockets. */
int xt_require_traffic(const struct xt_cursor *cursor, struct xt_error *err);

/* web@1.204518330, as --event takes it. */
struct xt_sock_event_text xt_sock_event_name(const struct xt_trace *trace,
					     const struct xt_sock_event *end);

/* web; or among several hosts, xen1/web. */
struct xt_sock_event_text xt_run_format(const struct xt_trace *trace, uint16_t run);

/* web:nginx[412] */
struct xt_sock_event_text xt_format_process(const struct xt_trace *trace,
					    const struct xt_sock_event *end);

/* 10.0.0.1:80, [::1]:80, or a path; and "-" for none. */
struct xt_sock_event_text xt_format_address(const struct xt_sock_event *end, bool is_local);

/* "writev of 120 bytes, tcp 10.0.0.1:41000 > 10.0.0.2:80" */
struct xt_sock_event_text xt_format_call(const struct xt_sock_event *end);

/* Why bytes have no link, as a clause that follows "because". */
const char *xt_unlinked_explain(const struct xt_trace *trace, const struct xt_sock_event *end,
				enum xt_unlinked reason);

struct xt_label xt_format_latency(const struct xt_trace *trace, int64_t cycles);
int64_t xt_latency_to_ns(const struct xt_trace *trace, int64_t cycles);

/* Text has nothing of these three. The first returns the object that it adds. */
struct xt_answer *xt_render_sock_event(struct xt_answer *parent, const char *key,
				       const struct xt_trace *trace,
				       const struct xt_sock_event *end);
/* Set "bytes", "latency_ns", "clock_bound_ns" and "inferred". */
void xt_render_link(struct xt_answer *object, const struct xt_trace *trace,
		    const struct xt_link *link);
/* Set "send", "receive", and those. */
void xt_render_message(struct xt_answer *object, const struct xt_trace *trace,
		       const struct xt_link *link);
