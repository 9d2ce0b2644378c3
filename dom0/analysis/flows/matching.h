/* What the matcher's two halves share: streams.c, and datagrams.c. */
#pragma once

#include "dom0/analysis/flows/link_file.h"
#include "dom0/analysis/flows/matcher.h"

/* When one run lost events, so far. */
struct xt_run_losses {
	bool has_any;
	uint32_t open_gaps;
	uint64_t first_time;
	uint64_t last_time;
};

struct xt_matching {
	const struct xt_trace *trace;
	const struct xt_match_listener *listener;
	struct xt_run_losses *losses;  /* by run */
	struct xt_link_writer *writer; /* or NULL */
	uint64_t given_up;	       /* events that were let go early, to make room */
	bool oom;
};

static inline void xt_matching_link(const struct xt_matching *matching, const struct xt_link *link)
{
	if (matching->writer)
		xt_link_writer_add_link(matching->writer, link);
	if (matching->listener->link)
		matching->listener->link(matching->listener->context, link);
}

static inline void xt_matching_unlinked(const struct xt_matching *matching,
					const struct xt_sock_event *sock, uint32_t bytes,
					enum xt_unlinked reason)
{
	if (matching->writer)
		xt_link_writer_add_unlinked(matching->writer, sock, bytes, reason);
	if (matching->listener->unlinked)
		matching->listener->unlinked(matching->listener->context, sock, bytes, reason);
}

/* Creating gives NULL for want of memory. Finishing settles what is held, and accepts NULL. */
struct xt_streams *xt_streams_create(struct xt_matching *matching);
void xt_streams_add(struct xt_streams *streams, const struct xt_sock_event *sock);
void xt_streams_finish(struct xt_streams *streams);

struct xt_datagrams *xt_datagrams_create(struct xt_matching *matching);
void xt_datagrams_add(struct xt_datagrams *datagrams, const struct xt_sock_event *sock);
void xt_datagrams_finish(struct xt_datagrams *datagrams);

/* Whether two of TCP's origins may be one. */
static inline bool xt_origins_are_near(uint64_t a, uint64_t b)
{
	return (uint32_t)(a - b + 1) <= 2;
}
