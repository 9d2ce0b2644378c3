/* Totals of a trace's traffic: by process, by connection, and the messages that stand out. */
#pragma once

#include "dom0/analysis/flows/link_table.h"
#include "dom0/analysis/flows/requests.h"
#include "dom0/analysis/histogram.h"
#include "dom0/analysis/map.h"

enum {
	XT_TOTALS_MAX_ROWS = 1 << 14, /* of processes, and of connections */
	XT_TOTALS_MAX_EXTREMES = 1000,
};

struct xt_amount {
	uint64_t count;
	uint64_t bytes;
};

/* Each of these two begins with the sum of its bytes, by which rows are ranked. */
struct xt_process_totals {
	uint64_t all_bytes;
	uint16_t run;
	uint32_t pid;
	char comm[XT_SOCK_EVENT_COMM_BYTES];
	struct xt_amount moved[2]; /* by is_receive */
};

/* One direction, between two processes. */
struct xt_connection_totals {
	uint64_t all_bytes;
	struct xt_sock_event ends[2]; /* its first, by is_receive. One of them may not exist */
	struct xt_amount linked;
	uint64_t inferred;
	double latency_sum;
	int64_t worst_latency;
};

/* The messages with the greatest weight, the heaviest first. */
struct xt_extremes {
	size_t count;
	struct xt_extreme {
		int64_t weight;
		struct xt_message message;
	} * list;
};

/*
 * Fill in how many extremes to keep, and zero the rest. It counts socket events that are chosen,
 * and messages with such an event. Peeks are left out.
 */
struct xt_totals {
	size_t most_extremes;
	struct xt_requests *requests; /* if it is set, they are paired in the same pass */

	struct xt_amount linked;
	uint64_t inferred;
	struct xt_amount unlinked[2]; /* by is_receive */
	uint64_t reasons[2][XT_UNLINKED_REASONS];
	struct xtp_histogram latencies; /* a negative one counts as 0 */
	struct xt_extremes slowest;
	/* Received before they were sent, by more than the bound. The weight is that excess. */
	uint64_t early;
	struct xt_extremes earliest;
	/* Their refusals are the events and the messages that found no row. */
	struct xtp_map processes;
	/* A bit for each connection that has a row, by hash, which spares the others a search. */
	uint8_t connection_marks[32 * 1024];
	struct xtp_map connections;
	struct xt_arena arena;
	bool oom;
};

/* Release @totals whatever this returns. */
int xt_totals_gather(struct xt_totals *totals, struct xt_cursor *cursor, struct xt_error *err);
void xt_totals_release(struct xt_totals *totals);
