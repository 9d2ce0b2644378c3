/* What the parts of the plugins' host share. */
#pragma once

#include "dom0/analysis/analysis.h"
#include "dom0/analysis/map.h"

/* One plugin at work. A plugin's pointer to its run is a pointer to this. */
struct xt_plugin_instance {
	struct xtp_run run;
	struct xt_analysis_run *pass;
	const struct xtp_plugin *plugin;
	struct xt_section *section;
	struct xtp_map *maps;
	bool has_begun;
};

/* One host's part. */
struct xt_host_state {
	struct xt_analysis_run *pass;
	uint16_t host;
	struct xtp_host told;
	uint64_t *silent_until;	    /* by CPU */
	uint64_t *last_change_tscs; /* by domain, once a plugin has asked */
	uint64_t silence_end;
	uint32_t *open_gaps; /* by CPU */
};

struct xt_analysis_run {
	struct xt_cursor *cursor;
	const struct xt_analysis_request *request;
	struct xtp_trace trace;
	uint64_t plain_cycles; /* the range's length, or 0 with filters */
	struct xt_plugin_instance instances[XT_MAX_PLUGINS];
	size_t instance_count;
	struct xt_host_state *host_states;
	struct xt_open_node_gap *node_gaps;
	size_t node_gap_count;
	struct xt_router *router;
	struct xt_results results;
	struct xt_arena arena;
	struct xt_buffer notes_given; /* so that intervals do not repeat them */
	bool has_failed;
	struct xt_error *err;
};

extern const struct xtp_api xt_plugin_api;

/* Fill in the nodes of pass->trace. Returns false for want of memory. */
bool xt_analysis_run_describe_nodes(struct xt_analysis_run *pass);
void xt_analysis_run_on_node_gap(struct xt_analysis_run *pass, const struct xt_event *event);

/* Tell a new range's plugins of the nodes' gaps that go on into it. */
void xt_analysis_run_notify_node_gaps(struct xt_analysis_run *pass);

/* The first of its wants that an event of that name fits, or NULL. */
const struct xtp_want *xt_plugin_find_want(const struct xtp_plugin *plugin, const char *name);

/* The router brings each event to the plugins that want it, with the fields that they want. */
struct xt_router *xt_router_create(struct xt_analysis_run *pass);
void xt_router_destroy(struct xt_router *router); /* accepts NULL */

void xt_router_mark_interest(const struct xt_router *router, struct xt_interest *interest);
bool xt_router_wants_of_node(const struct xt_router *router, uint32_t id);
void xt_router_deliver(struct xt_router *router, const struct xt_event *event, bool is_chosen);
void xt_router_deliver_ctf(struct xt_router *router, const struct xt_event *event, bool is_chosen);

/* Of the event that is being delivered. */
const char *xt_router_borrow_label(struct xt_router *router, unsigned int field);
void xt_router_add_decode_stats(const struct xt_router *router, struct xt_decode_stats *sum);
