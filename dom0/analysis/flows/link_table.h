/*
 * The link table: what one run of the matcher found, so that a question need not read the trace
 *
 * It has the links, the bytes that have none, and when each thread was active. It is kept in the
 * user's cache under the rules of the index: one that is missing, stale, damaged or unwritable is
 * passed over in silence, and is made afresh. Where there is no cache it is a temporary file, so
 * the same code gives every answer.
 */
#pragma once

#include "dom0/analysis/flows/link_file.h"
#include "dom0/analysis/flows/matcher.h"

struct xt_link_table;

/*
 * Give @listener every event and link in full. That needs a pass over the trace whatever is stored,
 * so this runs the matcher, and leaves the table in the cache for later questions.
 */
int xt_links_stream(struct xt_cursor *cursor, const struct xt_match_listener *listener,
		    struct xt_error *err);

/* It borrows @cursor, which says what events are chosen. The table itself has all the trace. */
int xt_link_table_open(struct xt_cursor *cursor, struct xt_link_table **out, struct xt_error *err);
void xt_link_table_close(struct xt_link_table *table); /* accepts NULL */
struct xt_cursor *xt_link_table_borrow_cursor(const struct xt_link_table *table);

/* The slowest of each kind. Unless they are those of the whole trace, it reads every event. */
int xt_link_table_find_requests(struct xt_link_table *table, struct xt_requests *requests,
				struct xt_error *err);

/* If the matcher had to give up on events for want of room, say so in the trace's notes. */
void xt_link_table_explain(const struct xt_link_table *table);
bool xt_link_table_has_given_up(const struct xt_link_table *table);

/* The block of that kind after @block, or the first if that is NULL, whose span meets @range. */
const struct xt_link_block *xt_link_table_next(const struct xt_link_table *table,
					       const struct xt_link_block *block,
					       enum xt_link_block_kind kind, struct xt_range range);
int xt_link_table_read(struct xt_link_table *table, const struct xt_link_block *block,
		       const struct xt_row_listener *listener, struct xt_error *err);

/* Read all the blocks of that kind whose span meets @range. */
int xt_link_table_scan(struct xt_link_table *table, enum xt_link_block_kind kind,
		       struct xt_range range, const struct xt_row_listener *listener,
		       struct xt_error *err);

struct xt_link_search {
	struct xt_range range;
	/* Slices then come from the last to the first, and each is replayed to its end. */
	bool goes_back;
	bool (*wants)(void *context, const struct xt_actor *actor);
	struct xt_traffic_listener listener;
};

/* Replay the slices in which a wanted actor is active, until told to stop. Others come too. */
int xt_link_table_search(struct xt_link_table *table, const struct xt_link_search *search,
			 struct xt_error *err);

/* Replace a stub with the whole event. */
int xt_link_table_fetch(struct xt_link_table *table, struct xt_sock_event *stub,
			struct xt_error *err);
